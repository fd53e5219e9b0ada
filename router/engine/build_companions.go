package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/ptr"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/wait"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// renderCompanions asks the provider for the companions that edits need, and reads those that exist.
func renderCompanions[B any](ctx context.Context, snap *snapshot[B], o *routeObject[B], edits []driver.Edit) ([]driver.Companion[B], error) {
	if snap.config.Accompanier == nil {
		return nil, nil
	}
	companions, err := snap.config.Companions(ctx, snap.view, o.base, edits)
	if err != nil {
		return nil, err
	}
	for _, c := range companions {
		live, _, err := getClaimed(ctx, snap.view, snap.goal, c.Ref)
		switch {
		case err != nil:
			return nil, err
		case !snap.view.Accompanies(c.Ref, o.ref) || !snap.config.WritesKind(c.Ref.Kind):
			return nil, &router.Error{Kind: router.ErrInvalid, Object: c.Ref, Message: "a companion must be named by View.CompanionRef, and be of a kind that the provider writes"}
		case live != nil && live.Deleting && !snap.config.CompanionsActAlone(): // One that acts alone does so until it is gone.
			return nil, &router.Error{Kind: router.ErrRetry, Object: c.Ref, Message: "it is being deleted"}
		}
	}
	return companions, nil
}

// accompaniedObject is a route object and its companions, in the order of writing.
type accompaniedObject[B any] struct {
	objects []desired[B]
	waits   []wait.Wait
	// held is set while the routes stay as they are, until proxies know a new companion.
	held bool
}

// accompanied adds a route object's companions to it. If urgent is set, it waits for none.
func accompanied[B any](snap *snapshot[B], o *routeObject[B], object desired[B], wanted []driver.Companion[B], urgent bool) (out accompaniedObject[B], _ error) {
	var bridges, kept, young, deleted []desired[B]
	var introduces bool
	for _, c := range wanted {
		companion, err := buildCompanion(snap, c, object)
		if err != nil {
			return out, err
		}
		isBridge := snap.view.IsBridge(c.Ref)
		if isBridge && (snap.goal.alone != nil || snap.timer.Settle == 0) {
			continue // One that cannot be written must hold up no way out.
		}
		remaining := snap.timer.Remaining(companion.record.Changed)
		if isBridge {
			bridges, introduces = append(bridges, companion), introduces || c.Introduces && remaining > 0
		} else {
			kept = append(kept, companion)
		}
		if remaining > 0 {
			young = append(young, companion)
			out.waits = append(out.waits, learnOf(c.Ref, remaining))
		}
	}
	proxiesMayNameThem := object.record != nil && snap.timer.Remaining(object.record.Changed) > 0
	var unwanted []*driver.Object[B]
	for _, live := range snap.view.Companions(o.ref) {
		isBridge, mine := snap.view.IsBridge(live.Ref), cmp.Or(snap.view.ClaimsOn(live.Ref).Mine, new(record.Record))
		switch remaining := snap.timer.Remaining(mine.Changed); {
		case slices.ContainsFunc(wanted, func(c driver.Companion[B]) bool { return c.Ref == live.Ref }):
		case isBridge && remaining > 0 && !snap.timer.IsAhead(mine.Changed):
			out.waits = append(out.waits, learnOf(live.Ref, remaining))
		case !isBridge || !proxiesMayNameThem && snap.goal.alone == nil:
			unwanted = append(unwanted, live)
		}
	}
	for _, step := range retire(snap, unwanted...) {
		step.reliesOn = object.reliesOn
		deleted = append(deleted, step)
	}
	switch {
	case introduces && !urgent:
		out.objects, out.held = append(firstClaim(snap, o, object), bridges...), true
	case snap.config.CompanionsActAlone():
		// They move requests themselves, so the record that describes them goes before all but the bridges.
		out.objects = slices.Concat(bridges, []desired[B]{object}, kept, deleted)
	case len(young) > 0 && !urgent:
		out.objects, out.held = append(firstClaim(snap, o, object), young...), true
	case proxiesMayNameThem || snap.goal.alone != nil:
		out.objects = append(kept, object)
	default:
		out.objects = slices.Concat(kept, []desired[B]{object}, deleted)
	}
	return out, nil
}

func learnOf(companion diff.Ref, remaining time.Duration) wait.Wait {
	return wait.For(router.ReasonSettling, router.Backend{}, "Waiting for proxies to learn of %s.", companion).Lasting(remaining)
}

// firstClaim has an untouched route object name our other objects, before any of them is written.
func firstClaim[B any](snap *snapshot[B], o *routeObject[B], object desired[B]) []desired[B] {
	hasOurWork := o.claims.ID != "" || o.reading.RecordLost || slices.ContainsFunc(o.managed, func(m *pool.Managed) bool { return m.Recorded != nil })
	if hasOurWork || o.live == nil || object.record == nil {
		return nil
	}
	r := newRecord(snap, o.ref, claim{decision: ownership.Decision{Strategy: object.record.Strategy}, proof: object.record.Proof})
	r.Related = object.record.Related
	return []desired[B]{{ref: o.ref, phase: withRoutes, body: o.live.Body, record: r, reason: object.reason, drift: object.drift}}
}

// buildCompanion claims a companion by a label alone. An owner reference would let the garbage
// collector take it from under a route, which is the user's and stays.
func buildCompanion[B any](snap *snapshot[B], c driver.Companion[B], owner desired[B]) (desired[B], error) {
	facts := ownership.Facts{Owner: snap.config.Owner, Kind: c.Ref.Kind, Namespace: c.Ref.Namespace, Name: c.Ref.Name, Created: !snap.view.Adopted(c.Ref), Outlived: true}
	decision, err := ownership.Decide(facts, nil)
	r, mine := newRecord(snap, c.Ref, claim{decision: decision, created: facts.Created}), snap.view.ClaimsOn(c.Ref).Mine
	if !facts.Created {
		r.CompanionOf = &owner.ref
	}
	companion := desired[B]{
		ref: c.Ref, phase: withRoutes, body: c.Body, record: r, reason: decision.Reason,
		onlyWeights: owner.onlyWeights && mine != nil, reliesOn: owner.reliesOn,
	}
	switch {
	case !snap.config.TimesSteps():
	case snap.view.Loaded(c.Ref) == nil:
		r.Changed = settlingStart(snap.timer)
	case mine != nil && !snap.timer.IsAhead(mine.Changed):
		r.Changed = mine.Changed
	}
	if snap.config.CompanionsActAlone() {
		// Its write may come long after its route object's, so it is timed apart.
		companion.drift, companion.trimmed = owner.drift, ptr.To(*r)
		if snap.config.TimesSteps() {
			companion.trimmed.Changed = settlingStart(snap.timer)
		}
	}
	return companion, err
}

// retire takes companions out of effect, and then deletes those that we created. All are idle before
// the first goes, since one may have been hiding another.
func retire[B any](snap *snapshot[B], companions ...*driver.Object[B]) (steps []desired[B]) {
	var deletions []desired[B]
	for _, c := range companions {
		adopted := snap.view.Adopted(c.Ref)
		if idle := snap.config.IdleCompanion; idle != nil {
			step := desired[B]{ref: c.Ref, phase: withRoutes, body: idle(c.Body), reason: "no route needs it", smaller: []*record.Record{nil}}
			if !adopted {
				step.record = snap.view.ClaimsOn(c.Ref).Mine
			}
			steps = append(steps, step)
		}
		if !adopted && !c.Deleting {
			deletions = append(deletions, desired[B]{ref: c.Ref, phase: withRoutes, delete: true, reason: "we created it, and no route needs it"})
		}
	}
	return append(steps, deletions...)
}

// orphans returns the companions whose route object is gone, or has lost all our work.
func (s *snapshot[B]) orphans() []*driver.Object[B] {
	return slices.DeleteFunc(slices.Clone(s.companions), func(c *driver.Object[B]) bool { return s.ownerOf(c.Ref) != nil })
}

// ownerOf returns the route object that a companion belongs to, or nil.
func (s *snapshot[B]) ownerOf(companion diff.Ref) *routeObject[B] {
	for _, o := range s.routeObjects {
		if s.view.Accompanies(companion, o.ref) {
			return o
		}
	}
	return nil
}
