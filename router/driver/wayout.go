package driver

import (
	"context"
	"slices"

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

// takeWayOut makes safe what can be made safe. It reports nothing: the call has an error already,
// and whatever fails here fails again in the next.
func (c *call[B]) takeWayOut(ctx context.Context) {
	view := c.lookups.view
	if view == nil || !view.mode.full || c.writeFailed {
		view = newView(c.engine, c.goal.traffic, fullRead())
		c.lookups.readThrough(view)
	}
	c.lookups.tolerant = true
	for i := range c.engine.config.Objects {
		selection := &c.engine.config.Objects[i]
		_, claims, err := getClaimed(ctx, view, c.goal, selection.Ref)
		if mine := claims.Mine; err != nil || mine == nil || mine.Namespace != c.engine.config.Namespace {
			continue
		}
		for _, g := range wayOutGoals(c.goal, selection, claims.Mine.Asked) {
			view.want = g.traffic
			if asked := view.claims(selection.Ref).Mine.Asked; g.traffic != c.goal.traffic && (asked == nil || !asked.Equal(*g.traffic)) {
				continue // The object has taken the wanted Traffic, so there is no going back.
			}
			for range maxWayOutSteps {
				if _, next, err := c.step(ctx, view, g); err != nil || len(next.batch) == 0 {
					break
				}
			}
		}
	}
}

// wayOutGoals lists what to try for one object, best first: the wanted Traffic, and then the one that
// the object last accepted. Each does nothing once there is nothing to get away from.
func wayOutGoals(g goal, selection *Selection, accepted *router.Traffic) (goals []goal) {
	aborts := !g.divertOnly && accepted != nil && g.traffic.Aborts(*accepted)
	add := func(traffic *router.Traffic, way wayOut) {
		way.selection = selection
		goals = append(goals, goal{mode: modeApply, traffic: traffic, force: g.force, peers: g.peers, wayOut: &way})
	}
	if aborts || g.divertOnly {
		add(g.traffic, wayOut{aborts: aborts})
		return goals
	}
	add(g.traffic, wayOut{providesDestinations: true})
	if accepted != nil {
		add(accepted, wayOut{})
	}
	add(g.traffic, wayOut{})
	return goals
}

// findOneObject is findObjects for a way out. It passes over the destinations that cannot be read.
func findOneObject[B any](ctx context.Context, view *View[B], g goal) (routeObjects []foundObject, destinations []*Object[B]) {
	selection := g.wayOut.selection
	for _, ref := range view.claims(selection.Ref).Mine.Related {
		if !view.engine.writesKind(ref.Kind) || view.engine.holdsRoutes(ref.Kind) {
			continue
		}
		if object, claims, err := getClaimed(ctx, view, g, ref); err == nil && claims.Original() != nil {
			destinations = append(destinations, object)
		}
	}
	return []foundObject{{ref: selection.Ref, inConfig: selection, shift: true, recordedOnly: true}}, destinations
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
	if !slices.ContainsFunc(writes, func(w write[B]) bool { return len(w.step.Changes) > 0 }) {
		return nil, nil
	}
	targets, wanted := snap.routeObjects[0].targets, snap.backends.Wanted
	aborted := snap.goal.wayOut.aborts && slices.ContainsFunc(targets, func(t pool.Target) bool { return !wanted.GetsTraffic(wanted.IndexOf(t)) })
	canDivert := !decided.guard.States.Outage() && decided.guard.Stranded(decided.guard.Destinations(targets))
	if !aborted && !canDivert {
		if empty, err := stableSelectsNoPods(ctx, snap, look); !empty || err != nil {
			return nil, err
		}
	}
	return announced(snap, nextBatch(writes)), nil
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
	withoutTraffic := withoutServing
	withoutTraffic.Asked, withoutTraffic.InEffect = nil, nil
	withoutDrains := withoutTraffic
	withoutDrains.Draining = nil
	return []*record.Record{&withoutServing, &withoutTraffic, &withoutDrains}
}
