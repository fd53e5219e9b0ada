package engine

import (
	"fmt"
	"slices"

	"github.com/trafficshift/trafficshift/internal/ptr"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/binding"
	"github.com/trafficshift/trafficshift/internal/match"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/safety"
	"github.com/trafficshift/trafficshift/internal/wait"
	"github.com/trafficshift/trafficshift/router"
)

// withRecord pairs the rendered content of snap.routeObjects[i] with its next record, and returns
// the waits for the backends that are draining. diverted lists the backends that are diverted from.
func withRecord[B any](snap *snapshot[B], decided decisions[B], i int, content rendered[B], diverted []int) (desired[B], []wait.Wait) {
	o, drift := snap.routeObjects[i], driftOf(snap.routeObjects[i], snap.config.Unversioned)
	rewrite := safety.Rewrite{
		Recorded: o.claims.Original(), Before: decided.guard.Destinations(o.targets), After: decided.guard.Destinations(content.used),
		Configured: o.configured(), Drifted: drift != "" || o.reading.RouteMoved, HasDestinations: len(snap.destinations) > 0,
	}
	if rewrite.Recorded == nil {
		rewrite.Recorded = new(record.Record)
	}
	rewrite.Draining = decided.status.drainsOf(o.ref, rewrite.Recorded, snap.timer)
	rewrite.AwaitsAcceptance = o.isReportedOn && !snap.goal.isPlan()
	next := nextRecord(snap, decided, i, content, rewrite, diverted)
	waits := append(decided.guard.DrainWaits(next.Draining, rewrite, snap.timer), stepWaits(next, snap.timer)...)

	object := desired[B]{ref: o.ref, phase: withRoutes, body: content.body, drift: drift, fromTemplate: o.generated()}
	if drift == "" && seemsReplaced(snap, o) {
		object.drift = "its destinations bear our claim and it does not: it was replaced, or our first call was cut short"
	}
	object.reliesOn = decided.guard.ReliedOn(rewrite)
	handedBack := !o.configured() && len(next.Routes) == 0 && len(waits) == 0 && len(o.companions) == 0 && !slices.Contains(decided.status.unaccepted, o.ref)
	if handedBack {
		object.reason = o.claims.Release(false).Reason
		return object, nil
	}
	object.reason = decided.claims[i].decision.Reason
	related := append(relatedObjects(snap, decided, o.ref), o.companions...)
	for _, c := range content.companions {
		related = pool.AppendNew(related, c.Ref)
	}
	related = pool.AppendNew(related, mayYetBeCreated(snap, rewrite.Recorded)...)
	slices.SortFunc(related, binding.CompareRefs)
	object.record, object.trimmed = withRelated(next, rewrite.Recorded, related, snap.timer)
	if snap.goal.alone != nil {
		// The other objects have not been read, so none of them may be forgotten.
		object.trimmed.Related = slices.SortedFunc(slices.Values(slices.Concat(rewrite.Recorded.Related, object.trimmed.Related)), binding.CompareRefs)
		object.trimmed.Related = slices.Compact(object.trimmed.Related)
		if rewrite.Recorded.Asked == nil {
			// Nothing says which they are, and only a record without a Traffic has the next call search for them.
			object.record, object.trimmed = withoutTraffic(object.record), withoutTraffic(object.trimmed)
		}
		object.smaller = smallerRecords(object.trimmed)
	}
	claimStands := o.configured() && o.claims.ID == snap.config.Identity.ID && rewrite.Recorded.Strategy == next.Strategy
	wasShortened := rewrite.Recorded.Asked == nil
	object.onlyWeights = claimStands && !wasShortened && !content.addsCopy && object.drift == "" && sameBackendsAndRoutes(rewrite, next)
	return object, waits
}

// mayYetBeCreated returns the missing objects that a record names, when it is given another Traffic. Another process
// may still be making them for the earlier one, so only a later write forgets them.
func mayYetBeCreated[B any](snap *snapshot[B], recorded *record.Record) []diff.Ref {
	if want := snap.goal.traffic; want == nil || snap.config.Unversioned || recorded.Asked != nil && recorded.Asked.Equal(*want) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(recorded.Related), func(ref diff.Ref) bool { return snap.view.Loaded(ref) != nil || snap.view.Wrote(ref) })
}

// nextRecord returns what is to be remembered of a route object once it has been rewritten.
func nextRecord[B any](snap *snapshot[B], decided decisions[B], i int, content rendered[B], rewrite safety.Rewrite, diverted []int) *record.Record {
	o, features := snap.routeObjects[i], decided.routings[i].Safe.Features
	r := newRecord(snap, o.ref, decided.claims[i])
	r.Routes, r.Copies, r.Releasing = content.routes, content.copies, !o.configured()
	r.Draining = decided.guard.Drains(rewrite, snap.timer)
	if o.configured() || len(r.Routes) > 0 {
		r.Serving = decided.guard.Serving(rewrite.After, diverted)
	}
	if o.configured() {
		r.Asked = snap.goal.traffic
	} else if o.claims.Mine != nil {
		r.Asked = o.claims.Mine.Asked
	}
	if !features.AsAsked || !o.configured() {
		inEffect := append([]router.Canary{}, features.Canaries...) // stored as [], since null means "as asked"
		r.InEffect = &inEffect
	}
	r.Left = snap.leftIn(o)
	r.Promoting = o.configured() && snap.promoting && !decided.guard.WantedServe(rewrite.After)
	if alone := snap.goal.alone; alone != nil {
		r.Withdrawn = alone.withdraws || rewrite.Recorded.Withdrawn
		if allReplaced := o.configured() && len(o.managed) == 0; allReplaced {
			r.Routes = rewrite.Recorded.Routes // Nothing else says which of the user's destinations stable stands for.
		}
	} else if since := clearedAt(snap, o); snap.timer.Remaining(since) > 0 {
		r.Withdrawn, r.ClearedAt = true, since
	}
	withGain(snap, decided, i, rewrite.Recorded, r)
	r.Changed = stepStart(snap, decided, o, rewrite, r)
	if snap.config.Unversioned {
		r.Previous = previousRoutes(o.reading.Managed, rewrite.Recorded, r.Routes)
	}
	return r
}

// sameBackendsAndRoutes reports whether a rewrite keeps the set of backends that have traffic,
// what is known of them, and the number of managed routes.
func sameBackendsAndRoutes(rewrite safety.Rewrite, next *record.Record) bool {
	gainsABackend := slices.ContainsFunc(rewrite.After, func(i int) bool { return !slices.Contains(rewrite.Before, i) })
	return !gainsABackend && len(rewrite.Before) == len(rewrite.After) &&
		slices.EqualFunc(rewrite.Recorded.Serving, next.Serving, record.Serving.Equal) && len(rewrite.Recorded.Routes) == len(next.Routes)
}

// withRelated returns two forms of the next record. The first differs from the recorded one only
// where that needs a write. The second has also lost the objects and the drains that are over.
func withRelated(next, recorded *record.Record, related []diff.Ref, timer wait.Timer) (needed, trimmed *record.Record) {
	needed, trimmed = ptr.To(*next), ptr.To(*next)
	needed.Related, trimmed.Related = recorded.Related, related
	if slices.ContainsFunc(related, func(ref diff.Ref) bool { return !slices.Contains(recorded.Related, ref) }) {
		needed.Related = related
	}
	trimmed.Draining = slices.DeleteFunc(slices.Clone(next.Draining), func(d record.Drain) bool { return !d.Unaccepted && timer.Remaining(d.Since) == 0 })
	return needed, trimmed
}

// relatedObjects returns the objects other than self that we have claimed, or are about to.
func relatedObjects[B any](snap *snapshot[B], decided decisions[B], self diff.Ref) (refs []diff.Ref) {
	add := func(ref diff.Ref) {
		if ref != self {
			refs = pool.AppendNew(refs, ref)
		}
	}
	for _, o := range snap.routeObjects {
		add(o.ref)
	}
	for _, d := range snap.destinations {
		add(d.Ref)
	}
	for _, orphan := range snap.orphans() {
		if !orphan.Deleting {
			add(orphan.Ref)
		}
	}
	for _, needed := range decided.destinations.needed {
		add(needed.support.Ref)
	}
	slices.SortFunc(refs, binding.CompareRefs)
	return refs
}

// previousRoutes returns the records of the live routes, if they are about to change.
func previousRoutes(live []*pool.Managed, recorded *record.Record, next []record.Route) (routes []record.Route) {
	for _, m := range live {
		routes = append(routes, m.RecordAsItIs())
	}
	if slices.EqualFunc(routes, next, record.Route.SameWeights) {
		return recorded.Previous
	}
	return routes
}

// seemsReplaced reports whether an object has lost all of our work at once, while our destinations remain.
func seemsReplaced[B any](snap *snapshot[B], o *routeObject[B]) bool {
	anyClaimed := slices.ContainsFunc(snap.routeObjects, func(o *routeObject[B]) bool { return o.claims.ID != "" })
	return o.live != nil && len(snap.destinations) > 0 && !anyClaimed && !snap.afterWrite
}

// driftOf says what others have done to our work on an object, or returns "".
func driftOf[B any](o *routeObject[B], unversioned bool) string {
	mine := o.claims.Original()
	switch {
	case o.reading.RecordLost:
		return "our record was lost, and has been worked out again"
	case mine == nil:
		return ""
	}
	for _, m := range o.reading.Managed {
		// Weights that we left alone are the user's to change, unless the object is generated.
		byCompanion := slices.ContainsFunc(m.Entries, func(e pool.Entry) bool { return e.ByCompanion })
		if m.Drifted() && (m.Recorded.Total != 0 || m.Selected && o.generated() || byCompanion) {
			return fmt.Sprintf("the weights of route %s were changed", m.Route)
		}
	}
	// Where the record is written ahead of the routes, a crash in between looks the same.
	if !o.copiesAsRecorded() && !unversioned {
		return "generated routes were changed or removed"
	}
	return ""
}

// smallerRecords returns a record without more and more of what undoing our edit does not need.
func smallerRecords(r *record.Record) (smaller []*record.Record) {
	for _, shorten := range []func(*record.Record){
		func(r *record.Record) { r.Gain, r.Left, r.Serving = nil, nil, nil },
		func(r *record.Record) { *r = *withoutTraffic(r) },
		func(r *record.Record) { r.Draining, r.Rejected, r.Home, r.Settle = nil, nil, "", 0 },
		func(r *record.Record) { r.Related = nil }, // Without a Traffic, the next call searches anyway.
	} {
		r = ptr.To(*r)
		shorten(r)
		smaller = append(smaller, r)
	}
	return smaller
}

func withoutTraffic(r *record.Record) *record.Record {
	shorter := *r
	shorter.Asked, shorter.InEffect = nil, nil
	// Nothing else says how to keep a match that serves requests which the user's route cannot.
	if canaries := r.CanariesInEffect(); slices.ContainsFunc(canaries, match.Matches) {
		shorter.InEffect = &canaries
	}
	return &shorter
}
