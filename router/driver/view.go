package driver

import (
	"context"
	"maps"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// View is what one call builds from. It reads each object at most once, and shows the writes that
// the call has made or, in a plan, would make. Only the engine makes one. It is not safe for
// concurrent use, and must not be kept after the function that was given it has returned.
type View[B any] struct {
	// alone is that of the goal. Its object is edited as it is, and no Service has to be readable.
	alone *alone
	// identity is the engine's, with what this View has learnt of our predecessors.
	identity record.Identity
	// adopted has the route object of each companion that a predecessor has left, and that we have yet to claim.
	adopted map[diff.Ref]diff.Ref
	// owners has the results of looking the owner up, by the kind of object in whose cluster that was done.
	owners map[string]ownership.Proof

	engine  *engine[B]
	mode    readMode
	want    *router.Traffic
	entries map[diff.Ref]*viewEntry[B]
	lists   map[Query][]diff.Ref
	scans   map[string]scan[B]
	found   map[findKey][]diff.Ref
	// forbidden has the lists that were refused, which are not asked for again.
	forbidden map[Query]error

	warnings []router.Warning
	// checkedAdditions names what Config.CheckAdditions has let through. checkedInEffect is set once it has seen all that is in effect.
	checkedAdditions []string
	checkedInEffect  bool
}

// viewEntry is an object, or the knowledge that there is none.
type viewEntry[B any] struct {
	object *Object[B]
	// baseline notices a provider that changes the object.
	baseline diff.Baseline[B]
	// created is set if this call created it, so that no list has it.
	created bool
	// sent is what this call last wrote, if it has written the object.
	sent *Object[B]
	// restamped has the paths that the server changed when this call wrote just a record.
	restamped []string
	// mayExist is set if it is missing, as far as a cache knows.
	mayExist bool

	// The claims are decoded on first use.
	decoded   bool
	claims    record.Claims
	claimsErr error
}

func newView[B any](e *engine[B], g goal, mode readMode) *View[B] {
	return &View[B]{engine: e, identity: e.identity, mode: mode, want: g.traffic, alone: g.alone, entries: map[diff.Ref]*viewEntry[B]{}}
}

// aimAt keeps what has been read, for another goal.
func (v *View[B]) aimAt(g goal) { v.want, v.alone, v.checkedInEffect = g.traffic, g.alone, false }

// widen changes the mode. It keeps the objects that have been read, and drops the lists that a cache may have answered.
func (v *View[B]) widen(mode readMode) {
	if mode.full != v.mode.full && !v.engine.config.AlwaysLive {
		v.scans, v.found = nil, nil
		maps.DeleteFunc(v.lists, func(query Query, _ []diff.Ref) bool { return query.Label == "" })
	}
	v.mode = mode
}

// Get returns nil if there is no such object.
func (v *View[B]) Get(ctx context.Context, ref diff.Ref) (*Object[B], error) {
	if v.entries[ref] == nil {
		live := v.mode.live || v.mode.full && !v.engine.writesKind(ref.Kind)
		object, err := v.engine.config.Store.Get(ctx, ref, live)
		if err == nil {
			err = v.remember(ref, object, false)
		}
		if err != nil {
			return nil, err
		}
		v.entries[ref].mayExist = object == nil && !live && !v.engine.config.AlwaysLive
	}
	return v.loaded(ref), v.inherit(ctx, ref)
}

// confirmMissing reads live the objects that only a cache has said are missing. If one exists, the error is errStaleCache.
// One that is about to be created needs no read, since that write would conflict.
func (v *View[B]) confirmMissing(ctx context.Context, writes []write[B]) error {
	for _, ref := range slices.SortedFunc(maps.Keys(v.entries), compareRefs) {
		if !v.entries[ref].mayExist || slices.ContainsFunc(writes, func(w write[B]) bool { return w.step.Object == ref }) {
			continue
		}
		// A failure is met again, and reported, by the live read that follows.
		if object, err := v.engine.config.Store.Get(ctx, ref, true); object != nil || err != nil {
			return errStaleCache
		}
		v.entries[ref].mayExist = false
	}
	return nil
}

// loaded returns an object that has been read, or nil.
func (v *View[B]) loaded(ref diff.Ref) *Object[B] {
	if entry := v.entries[ref]; entry != nil {
		return entry.object
	}
	return nil
}

func (v *View[B]) remember(ref diff.Ref, object *Object[B], created bool) error {
	entry := &viewEntry[B]{object: object, created: created}
	if object != nil {
		var err error
		if entry.baseline, err = diff.NewBaseline(object.Body); err != nil {
			return &router.Error{Kind: router.ErrInvalid, Object: ref, Cause: err}
		}
	}
	v.entries[ref] = entry
	return nil
}

// put shows a write of the call's. The object is nil after a deletion.
func (v *View[B]) put(w write[B], object *Object[B]) error {
	ref := w.step.Object
	before := v.entries[ref]
	if err := v.remember(ref, object, before == nil || before.object == nil || before.created); err != nil {
		return err
	}
	entry := v.entries[ref]
	if entry.sent = w.after; object != nil && object.Altered && len(w.step.Changes) == 0 {
		for _, change := range entry.alterations() {
			entry.restamped = append(entry.restamped, change.Path)
		}
	}
	return nil
}

// alterations returns the changes that would turn the stored object back into what this call has sent.
func (e *viewEntry[B]) alterations() []diff.Change {
	changes, _ := e.baseline.Compare(e.sent.Body, diff.AllPresent()) // What was sent has been compared before.
	return changes
}

// wasAltered reports whether the server has stored something else than this call last wrote.
func (v *View[B]) wasAltered(ref diff.Ref) bool { return v.loaded(ref) != nil && v.loaded(ref).Altered }

// wrote reports whether the call has created or updated an object through this View.
func (v *View[B]) wrote(ref diff.Ref) bool {
	return v.entries[ref] != nil && v.entries[ref].sent != nil
}

// suppose shows a write that has not been made, until undo is called.
func (v *View[B]) suppose(ref diff.Ref, object *Object[B]) (undo func()) {
	before := v.entries[ref]
	v.entries[ref] = &viewEntry[B]{object: object, created: before == nil || before.object == nil || before.created}
	return func() {
		v.entries[ref] = before
		if before == nil {
			delete(v.entries, ref)
		}
	}
}

// Warn adds a warning to the call's result, unless it has it already.
func (v *View[B]) Warn(warning router.Warning) { v.warnings = pool.AppendNew(v.warnings, warning) }

// service resolves a backend's Service. Without Config.Resolve, nothing is known of it.
func (v *View[B]) service(ctx context.Context, name string) (Service, error) {
	if v.engine.config.Resolve == nil {
		return Service{}, nil
	}
	service, err := v.engine.config.Resolve(ctx, v, name)
	if err != nil && v.alone != nil {
		return Service{}, nil
	}
	return service, err
}

// readClaims returns the claims on an object that has been read. One that is absent has none.
func (v *View[B]) readClaims(ref diff.Ref) (record.Claims, error) {
	entry := v.entries[ref]
	if entry == nil || entry.object == nil {
		return record.Claims{}, nil
	}
	if !entry.decoded {
		entry.claims, entry.claimsErr = record.ReadClaims(ref, entry.object.Marks, v.identity)
		entry.claims.Mine, entry.decoded = renamedRecord(entry.claims.Mine, v.engine.config.spell), true
		if entry.claims.ID != "" && entry.claims.Mine == nil {
			entry.claims.Mine = v.recordOfLostParts(entry.object)
		}
	}
	return entry.claims, entry.claimsErr
}

// recordOfLostParts stands in for a lost record on a destination of the user's. It is nil if no part shows.
func (v *View[B]) recordOfLostParts(object *Object[B]) *record.Record {
	config, us := &v.engine.config, v.identity
	if config.LostParts == nil {
		return nil
	}
	r := &record.Record{Format: record.Format, Owner: us.Owner, Router: us.Router, Provider: us.Provider, Namespace: config.Namespace, Object: object.Ref, Strategy: ownership.Shared}
	for _, part := range config.LostParts(object) {
		r.Parts = append(r.Parts, recordPart(part))
	}
	if r.Parts == nil {
		return nil
	}
	return r
}

// claims is readClaims for a caller that need not refuse a damaged record. The engine does that
// before it claims or releases the object.
func (v *View[B]) claims(ref diff.Ref) record.Claims {
	claims, _ := v.readClaims(ref)
	return claims
}

// Claimant is another router's claim on an object.
type Claimant struct {
	Owner ownership.Owner
	// Router is its Settings.Name, or that name's default.
	Router string
	// Sibling is set for another router of our own owner.
	Sibling bool
	Parts   []Part
}

// Claims returns this router's parts of an object that has been read, and the claims of others.
func (v *View[B]) Claims(ref diff.Ref) (mine []Part, others []Claimant) {
	claims := v.claims(ref)
	for _, other := range claims.Others {
		others = append(others, Claimant{Owner: other.Owner, Router: other.Router, Sibling: v.engine.identity.Owner.Is(other.Owner), Parts: publicParts(other.Parts)})
	}
	return publicParts(claims.Mine.GetParts()), others
}

// Created reports whether an object that has been read is absent, or was created by a router.
// If not, it is the user's.
func (v *View[B]) Created(ref diff.Ref) bool {
	if v.createdByRecord(ref) {
		return true
	}
	// With our record lost, an owner reference or the label may still show it.
	claims, marks := v.claims(ref), v.loaded(ref).Marks
	labelSaysSo := claims.ID != "" && record.LabelSaysCreated(marks.Claims[claims.ID].Label, ref)
	return claims.Mine == nil && (marks.ControlledBy(v.engine.identity.Owner) || labelSaysSo)
}

// createdByRecord is Created without the weaker evidence, which counts only for an object that we
// would generate.
func (v *View[B]) createdByRecord(ref diff.Ref) bool {
	claims := v.claims(ref)
	return v.loaded(ref) == nil || claims.Mine != nil && claims.Mine.Created ||
		slices.ContainsFunc(claims.Others, func(r *record.Record) bool { return r.Created })
}

// Generates reports whether this router's template applies to an object that has been read.
// It does not if the object is the user's, or while the router that made it has a claim.
func (v *View[B]) Generates(ref diff.Ref) bool {
	isEditedAsItIs := v.alone != nil && v.alone.selection.Ref == ref
	return !isEditedAsItIs && v.Created(ref) && !slices.ContainsFunc(v.claims(ref).Others, func(r *record.Record) bool { return r.Generates })
}

// Want returns the Traffic being applied. In Observe and Finalize it is nil.
func (v *View[B]) Want() *router.Traffic { return v.want }

// Backends returns the backends that are wanted or that our records name, so that a dialect
// can make sense of a target whose subset has been deleted.
func (v *View[B]) Backends() []router.Backend {
	all := record.Backends(v.want)
	for _, ref := range slices.SortedFunc(maps.Keys(v.entries), compareRefs) {
		if mine := v.claims(ref).Mine; mine != nil {
			all = append(all, record.Backends(mine.Asked)...)
			for _, part := range mine.Parts {
				all = append(all, part.Backend)
			}
		}
	}
	return all
}

// hasCreated reports whether the call has created an object of some name.
func (v *View[B]) hasCreated(name string) bool {
	for ref, entry := range v.entries {
		if entry.created && ref.Name == name {
			return true
		}
	}
	return false
}
