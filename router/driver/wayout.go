package driver

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/trafficshift/trafficshift/internal/match"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/router"
)

// wayOut is what is left of a goal once something stands in its way: to take requests off backends
// that have emptied and, in an abort, off the canaries. Each route object is evaluated alone, so that
// no other can hold it up. No canary gains but by diversion, and nothing is removed.
type wayOut struct {
	selection *Selection
	// aborts is set if the Traffic only takes traffic away from canaries.
	aborts bool
	// providesDestinations is set if a subset may be created, or stable's Service retargeted.
	providesDestinations bool
}

// maxWayOutSteps allows for a Service, then a subset, then the routes.
const maxWayOutSteps = 3

// takeWayOut makes safe what can be made safe. It returns only the failures that are worth another
// call. Any other is the obstacle that the call has met already, or one that the next will report.
func (c *call[B]) takeWayOut(ctx context.Context) (retry error) {
	view := c.lookups.view
	if view == nil || !view.mode.covers(c.engine.carefulRead()) || c.writeFailed {
		c.readAfresh()
	}
	c.lookups.tolerant, c.lookups.view.tolerant = true, true
	for _, selection := range wayOutObjects(ctx, c.lookups.view) {
		err := c.leaveThrough(ctx, selection)
		for attempts := 1; errors.Is(err, ErrConflict) && attempts < maxConflicts; attempts++ {
			c.readAfresh()
			err = c.leaveThrough(ctx, selection)
		}
		if errors.Is(err, router.ErrInvalid) && selection.Generate {
			// Its template or hook may be the obstacle.
			selection.Generate, c.lookups.view.withoutTemplate = false, selection.Ref
			err = c.leaveThrough(ctx, selection)
		}
		if errors.Is(err, router.ErrRetry) {
			retry = err
		}
	}
	return retry
}

func (c *call[B]) readAfresh() {
	view := newView(c.engine, c.goal.traffic, c.engine.carefulRead())
	view.tolerant = c.lookups.tolerant
	c.lookups.readThrough(view)
}

// wayOutObjects returns the configured route objects, and any others that bear our label.
func wayOutObjects[B any](ctx context.Context, view *View[B]) []Selection {
	selections := slices.Clone(view.engine.config.Objects)
	refs, _ := observedRefs(ctx, view) // If the search fails, the config is all that is known.
	for _, ref := range refs[min(len(selections), len(refs)):] {
		if view.engine.holdsRoutes(ref.Kind) && !view.IsCompanion(ref) {
			selections = append(selections, Selection{Ref: ref})
		}
	}
	return selections
}

// leaveThrough takes the way out for one route object. It stops at a conflict, and otherwise returns
// the error of the last thing that it tried.
func (c *call[B]) leaveThrough(ctx context.Context, selection Selection) (err error) {
	view := c.lookups.view
	_, claims, err := getClaimed(ctx, view, c.goal, selection.Ref)
	if err != nil || claims.Original() == nil || claims.Mine.Namespace != c.engine.config.Namespace {
		return err
	}
	for _, g := range wayOutGoals(c.goal, &selection, claims.Mine.Asked) {
		view.want = g.traffic
		for range maxWayOutSteps {
			// Once the object has taken the wanted Traffic, there is no going back to the earlier one.
			mine := view.claims(selection.Ref).Mine
			if mine == nil || g.traffic != c.goal.traffic && (mine.Asked == nil || !mine.Asked.Equal(*g.traffic)) {
				break
			}
			var next evaluation[B]
			if _, next, err = c.step(ctx, view, g); errors.Is(err, ErrConflict) {
				return err
			} else if err != nil || len(next.batch) == 0 {
				break
			}
		}
	}
	return err
}

// wayOutGoals lists what to try for one object, best first: the wanted Traffic, and then the one that
// the object last accepted. Each does nothing once there is nothing to get away from.
func wayOutGoals(g goal, selection *Selection, accepted *router.Traffic) (goals []goal) {
	add := func(traffic *router.Traffic, way wayOut) {
		if way.selection = selection; traffic != nil {
			goals = append(goals, goal{mode: modeApply, traffic: traffic, force: g.force, peers: g.peers, wayOut: &way})
		}
	}
	// A record that was shortened for want of room does not say what was accepted.
	earlier := cmp.Or(accepted, &router.Traffic{Stable: g.traffic.Stable})
	switch {
	case g.divertOnly:
		add(accepted, wayOut{})
	case g.traffic.Aborts(*earlier):
		add(g.traffic, wayOut{aborts: true, providesDestinations: accepted == nil})
	default:
		add(g.traffic, wayOut{providesDestinations: true})
		add(accepted, wayOut{})
		add(g.traffic, wayOut{})
	}
	return goals
}

// findOneObject is findObjects for a way out. It passes over the destinations that cannot be read.
func findOneObject[B any](ctx context.Context, view *View[B], g goal) (routeObjects []foundObject, destinations []*Object[B], _ error) {
	selection := g.wayOut.selection
	for _, ref := range view.claims(selection.Ref).Mine.Related {
		if view.accompanies(ref, selection.Ref) {
			if _, err := view.Get(ctx, ref); err != nil {
				return nil, nil, err // Without it, nothing says where requests go.
			}
			continue
		}
		if !view.engine.writesKind(ref.Kind) || view.engine.holdsRoutes(ref.Kind) {
			continue
		}
		if object, claims, err := getClaimed(ctx, view, g, ref); err == nil && claims.Original() != nil {
			destinations = append(destinations, object)
		}
	}
	return []foundObject{{ref: selection.Ref, inConfig: selection, shift: true, recordedOnly: true}}, destinations, nil
}

// destinationsAsTheyAre is decideDestinations for a way out that leaves them all alone.
func destinationsAsTheyAre[B any](ctx context.Context, snap *snapshot[B]) (d destinationDecisions[B], _ error) {
	d.parts = snap.backends.Wanted.Parts
	for i, b := range snap.backends.Wanted.Backends {
		selects, err := selectsRevision(ctx, snap, b)
		if err != nil {
			return d, err
		}
		if !selects {
			d.notRetargeted = append(d.notRetargeted, i)
		}
	}
	return d, nil
}

// selectsRevision reports whether a backend's pin or clone is in place, or it needs none.
func selectsRevision[B any](ctx context.Context, snap *snapshot[B], b router.Backend) (bool, error) {
	if !b.Pin && b.CloneOf == "" {
		return true, nil
	}
	if snap.config.Resolve == nil {
		return slices.ContainsFunc(snap.backends.Wanted.Parts, func(part record.Part) bool { return part.SetsSelector() && part.IsFor(b) }), nil
	}
	service, err := snap.view.service(ctx, b.Service)
	return pool.Contains(service.Selector, b.Revision), err
}

// wayOutBatch returns the next batch of writes, but only if there is something to get away from, and
// they change more than records.
func wayOutBatch[B any](ctx context.Context, snap *snapshot[B], decided decisions[B], look *lookups[B], writes []write[B]) ([]write[B], error) {
	if !slices.ContainsFunc(writes, func(w write[B]) bool { return len(w.step.Changes) > 0 || w.after == nil }) {
		return nil, nil
	}
	targets, wanted := snap.routeObjects[0].targets, snap.backends.Wanted
	aborted := snap.goal.wayOut.aborts && slices.ContainsFunc(targets, func(t pool.Target) bool { return !wanted.GetsTraffic(wanted.IndexOf(t)) })
	// In an outage there is nowhere to go, unless a destination that is about to be made will serve.
	makesDestination := slices.ContainsFunc(writes, func(w write[B]) bool { return w.phase == beforeRoutes && len(w.step.Changes) > 0 })
	canDivert := (makesDestination || !decided.guard.States.Outage()) && decided.guard.Stranded(decided.guard.Destinations(targets))
	if !aborted && !canDivert {
		if empty, err := stableSelectsNoPods(ctx, snap, look); !empty || err != nil {
			return nil, err
		}
	}
	return announced(snap, renewed(snap, decided, nextBatch(writes))), nil
}

// stableSelectsNoPods reports whether stable's Service has no pods as it is, and has yet to be given
// the wanted revision. The guard knows only of the pods that it would select then.
func stableSelectsNoPods[B any](ctx context.Context, snap *snapshot[B], look *lookups[B]) (bool, error) {
	stable := snap.goal.traffic.Stable
	if inPlace, err := selectsRevision(ctx, snap, stable); inPlace || err != nil || !snap.goal.wayOut.providesDestinations {
		return false, err
	}
	health, err := look.Health(ctx, router.Probe{Backend: router.Backend{Service: stable.Service}})
	return health == router.Empty, err
}

// smallerRecords returns a record without more and more of what undoing our edit does not need.
func smallerRecords(r *record.Record) []*record.Record {
	withoutServing := *r
	withoutServing.Serving = nil
	shorter := withoutTraffic(&withoutServing)
	withoutDrains := *shorter
	withoutDrains.Draining = nil
	return []*record.Record{&withoutServing, shorter, &withoutDrains}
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
