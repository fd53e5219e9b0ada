// Package driver is what a provider implements. It has no engine: package engine runs these interfaces, and
// gives every provider the promises of package router.
//
// A router is a Config, a Platform and a Provider. The Platform stores objects; for Kubernetes, kube.NewRouter
// supplies it. The Provider reads and writes the routes in an object, and says what its Proxy can do. Selection,
// weights, readiness, waits, ownership, retries and reporting are the engine's.
//
// The type parameter B is the content of an object: a raw JSON tree for Kubernetes. Otherwise it is any value that
// package diff can copy and compare. There, nil equals an empty list, but an empty object or a set pointer differs from none.
//
// docs/writing-a-provider.md builds one step by step, and routertest.Run checks it.
//
// # Rarer abilities
//
// All other interfaces are optional, and are found by a type assertion. Assert at compile time that you implement
// those that you mean to.
//
//	a Provider    Templater, StatusReporter, Accompanier, StandaloneAccompanier, OmissionKeeper, Prefilter, Naming, Mesh
//	a Platform    ReadinessChecker, ServiceResolver, OwnerProver, SharedPlatform, OriginFinder
//	either one    Validator, Destinations, Deriver, UseChecker, AdditionChecker
//
// If both have one of the last row, both are called.
//
// # The order of calls
//
// Apply, Finalize and Plan evaluate, write the batch that is due, and evaluate again, until nothing more is due.
// One evaluation has these steps:
//
//  1. Read: Get for the configured objects and those that their records name, or List to search for them. Then Routes
//     for each route object, and for what Template gives.
//  2. Decide: Status, Add, and Check for each destination that has traffic or is to get some.
//  3. Build: Derive for each new target, then Render and Companions. If part of the Traffic has to wait, they are called
//     twice: for what was asked, so that it is refused now or never, and for what is safe now.
//  4. Compare: Admit for every object that differs. If none does, InUse and Remove for what is no longer wanted.
//  5. Check: CheckAdditions, and then Routes again, on a View that shows each write as if it were made.
//  6. Write: all destinations, or else all route objects and their companions, or else what points at them, or else one
//     layer of removals.
//
// Every object is built before the first is written, so an error leaves everything as it was, unless there is traffic
// to take from a canary or to divert. Each route object is then evaluated again, alone, and only that is written.
// Plan calls neither Status, Lock nor Write. Observe calls only Get, List and Routes.
//
// # What a provider may not do
//
// It is used by several calls at once.
//
//   - Change an Object or its Body. It may belong to a cache. Copy what you change, and share the rest. A change to an
//     object that the engine builds on is router.ErrInvalid, wrapping diff.ErrLiveMutated, and nothing more is written.
//   - Give different results for the same arguments. That is router.ErrInvalid, after one write at most.
//   - Do I/O other than through the View, except in a Platform, InUse and CheckAdditions. Plan would not see its own writes.
//   - Round, skip or widen what it cannot express. Return router.ErrUnsupported instead.
//
// # Errors
//
// Return a *router.Error. It ends the call and reaches the caller as it is, with three exceptions. One that wraps
// ErrConflict has the call start again from live reads, for 8 attempts in all. A refusal that may rest on a cache is
// tried once more with live reads. And in Finalize, ErrUnsupported from Get means that the kind has been uninstalled.
package driver
