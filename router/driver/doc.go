// Package driver is what a provider implements, and the one engine that runs every provider.
//
// A provider says how its objects are stored (Store), how routes are written in them (Dialect),
// and what has to exist before a route can lead to a backend (Destinations). Selection, weights,
// readiness, waits, ownership, retries and reporting are the engine's, so a provider inherits
// every promise of package router.
//
// The type parameter B is the content of an object: a raw JSON tree for Kubernetes, where
// kube.NewRouter supplies all but the Dialect.
// Otherwise it is any value that package diff can copy and compare. There, nil equals an empty
// list, but an empty object or a set pointer differs from none.
//
// docs/writing-a-provider.md builds one step by step, and routertest.Run checks it.
//
// # The order of calls
//
// Apply first calls Config.Validate. Apply, Finalize and Plan then evaluate, write the batch that
// is due, and evaluate again, until nothing more is due. One evaluation calls, in this order:
//
//  1. Store.Get for the configured objects and for those that their records name. A search
//     first calls Store.List for each of Config.Kinds, to find the objects that bear our label.
//  2. Dialect.Routes for each live route object. For one that is generated, Config.Template
//     follows, and Dialect.Routes for its result.
//  3. Config.Status, and then Config.Confirm, for each route object that we have claimed.
//  4. Destinations.Add, for each Destinations in turn. If a Service may not select its new
//     revision yet, all are called again without that backend. Finalize calls it only to
//     restore a pinned selector ahead of the routes.
//  5. Config.Derive, to learn where each route would reach each backend, and Config.Check for
//     each such destination that has traffic or is to get some. Under router.Force, Check is
//     called only in step 2, to learn if a subset of the user's has stable's pods.
//  6. For each route object, Config.Derive for each target that the engine adds, and then
//     Dialect.Render and Config.Companions. If part of the Traffic has to wait, all are called twice: for what was
//     asked, so that it is refused now or never, and for what is safe now.
//  7. Store.Admit for every object that differs from the live one.
//  8. If none does: Config.Scan, Config.MayLeadTo, Config.InUse and Destinations.Remove, for what is no longer wanted.
//  9. Config.CheckAdditions, for what the batch adds and then, once in a call, for all that is in effect. Then the gate:
//     Dialect.Routes and Config.Resolve, on a View that shows each write as if it were made, and Config.Check for where
//     the routes would then lead.
//  10. Config.Lock, and then Store.Write for each object of the batch.
//
// Config.Check, Config.Resolve and Config.Prove may also be called earlier, and Dialect.Routes for anyone's
// objects. A batch is all the destinations (layers below 0), or else all the route objects and their companions, or
// else what points at them (layers above 0), or else one layer of removals, from the top down.
//
// Apply starts on a fast path, which passes live as false and follows the records. It searches only if
// a configured object has no record that names the others, and Config.Origin cannot stand in for one.
// If it has more to do than change weights among backends that have traffic, it goes on with a full
// read. What is missing, and the readiness that a write relies on, are then read live. After a conflict, and before a refusal is
// believed, all is. Finalize and Plan always read live, and search unless there is a Config.Origin.
// Plan calls neither Config.Status, Config.Confirm, Config.Lock nor Store.Write. Observe calls only Store.Get,
// Store.List and Dialect.Routes.
//
// # What a provider may not do
//
// One call uses a provider from one goroutine, but several calls may run at once.
//
//   - Change an Object or its Body. It may belong to a cache. Copy what you change, and share the
//     rest. A change to an object that the engine builds on is router.ErrInvalid, wrapping
//     diff.ErrLiveMutated, and nothing more is written.
//   - Give different results for the same arguments. That is router.ErrInvalid, after one write
//     at most. (What the Store changes in what it is sent, such as a default, is left alone.)
//   - Do I/O other than through the View, except in the Store, Config.Check, Config.Prove,
//     Config.Confirm, Config.InUse and Config.CheckAdditions. Plan would not see its own writes.
//   - Round, skip or widen what it cannot express. Return router.ErrUnsupported instead.
//
// # Errors
//
// Return a *router.Error. It ends the call and reaches the caller as it is, with four exceptions.
// One that wraps ErrConflict has the call start again from live reads, for 8 attempts in all.
// Config.Prove gets 3 attempts while it returns ErrRetry. A refusal
// (ErrInvalid, ErrUnsupported, ErrNoRoute, ErrOwned or ErrRecord) on the fast path is tried once
// more with a full read. And in Finalize, ErrUnsupported from Store.Get means that the kind has
// been uninstalled, and the object with it. Steps 1 to 7 are done for every object before a
// batch is written, so an error that the first evaluation meets leaves everything as it was, unless
// there is traffic to take from a canary or to divert. Apply and Finalize then evaluate each route
// object again, alone, and write only what does that. So does Apply with a Traffic that is refused.
package driver
