package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/binding"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/safety"
	"github.com/trafficshift/trafficshift/internal/wait"
	"github.com/trafficshift/trafficshift/router"
)

// decisions is all that build needs beyond the snapshot.
type decisions[B any] struct {
	status       gatewayStatus
	usage        safety.Usage
	destinations destinationDecisions[B]
	// revived names the destinations that we had given up, and now want again.
	revived []diff.Ref
	guard   safety.Guard
	// gainers are the canaries, by their place among the backends, for which more is asked than they have.
	gainers []int
	// claims and routings are in the order of snapshot.routeObjects.
	claims   []claim
	routings []safety.Decision
	// stayOut are the omitted targets that cannot be listed again yet.
	stayOut []idleEntry
}

// decide works out what is safe now, and what the rest is waiting for.
func decide[B any](ctx context.Context, snap *snapshot[B], look *lookups[B]) (d decisions[B], waits []wait.Wait, err error) {
	if err := checkBackoff(snap); err != nil {
		return d, nil, err
	}
	if d.status, waits, err = readStatus(ctx, snap, look); err != nil {
		return d, nil, err
	}
	standsIn, err := standIn(ctx, snap, look)
	if err != nil {
		return d, nil, err
	}
	d.usage = usageOf(snap, d.status)
	d.usage.HasStandIn = standsIn > 0
	d.revived = revivedDestinations(snap, d.usage)
	d.claims = make([]claim, len(snap.routeObjects))
	for i, o := range snap.routeObjects {
		if d.claims[i], err = claimRouteObject(ctx, snap, o); err != nil {
			return d, nil, err
		}
	}
	var more []wait.Wait
	if d.destinations, more, err = decideDestinations(ctx, snap, look, d.usage, d.claims); err != nil {
		return d, nil, err
	}
	waits = append(waits, more...)

	recordGoesFirst := snap.config.Unversioned || snap.config.CompanionsActAlone()
	objects := make([]safety.Object, len(snap.routeObjects))
	for i, o := range snap.routeObjects {
		objects[i] = safety.Object{
			Routes: o.managed, Configured: o.configured(), Spreader: spreaderFor(ctx, snap, o), Targets: o.targets, Copies: o.reading.Copies,
			InEffect: o.claims.Mine.CanariesInEffect(), UsedByCopies: snap.backends.IndexesOf(o.copyTargets), ClaimID: snap.config.Identity.ID,
			CopiesUnrecorded: recordGoesFirst && !o.generated() && !o.copiesAsRecorded(),
		}
	}
	survey := safety.Survey{
		Backends: snap.backends, NotRetargeted: d.destinations.notRetargeted, Parts: d.destinations.parts, Seen: seenServing(snap),
		Timer: snap.timer, Force: snap.goal.force, HoldCanaries: snap.goal.alone != nil,
		Promoting: snap.promoting, Withheld: withheld(snap),
		NoDivert: snap.config.Settings.NoDivert, DivertOnlyToStable: snap.config.Settings.DivertOnlyToStable,
	}
	if slices.Contains(d.destinations.notRetargeted, 0) {
		survey.StandIn = standsIn
	}
	if d.guard, err = survey.Guard(ctx, look, objects); err != nil {
		return d, nil, err
	}
	d.guard.DivertOnlyToStable = d.guard.DivertOnlyToStable || look.stableMayBeElsewhere
	d.gainers = gainers(snap, d.guard, objects)
	if err := cmp.Or(checkHosts(ctx, snap, d.gainers), checkPodsApart(ctx, snap, d.gainers)); err != nil {
		return d, nil, err
	}
	if d.stayOut, more, err = decideIdle(ctx, snap, look, d.guard.States.Outage()); err != nil {
		return d, nil, err
	}
	waits = append(waits, more...)
	d.routings = make([]safety.Decision, len(snap.routeObjects))
	for i, o := range snap.routeObjects {
		if o.toBeDeleted() {
			continue
		}
		if d.routings[i], err = d.guard.Decide(objects[i]); err != nil {
			return d, nil, err
		}
		waits = append(waits, d.routings[i].Holdups.Waits...)
		if o.generated() && o.live != nil && o.live.Deleting {
			waits = append(waits, wait.For(router.ReasonPending, router.Backend{}, "Waiting for %s to be deleted, so that it can be created again.", o.ref))
		}
	}
	return d, waits, nil
}

func gainers[B any](snap *snapshot[B], guard safety.Guard, objects []safety.Object) (all []int) {
	for _, object := range objects {
		all = pool.AppendNew(all, guard.Gainers(object)...)
	}
	if wanted := snap.backends.Wanted; len(snap.config.Objects) == 0 && !wanted.None() {
		// The routes are the caller's own, so only what was last asked says what each has.
		earlier := router.Traffic{Stable: wanted.Traffic.Stable}
		for _, d := range snap.destinations {
			if mine := snap.view.ClaimsOn(d.Ref).Mine; mine != nil && mine.Asked != nil {
				earlier.Canaries = mine.Asked.Canaries
			}
		}
		for i, canary := range wanted.Traffic.Canaries {
			if !(router.Traffic{Stable: earlier.Stable, Canaries: []router.Canary{canary}}).Aborts(earlier) {
				all = append(all, i+1)
			}
		}
	}
	return all
}

// withheld returns how long what was withdrawn from our routes has yet to stay away, if all stays well.
func withheld[B any](snap *snapshot[B]) (remaining time.Duration) {
	for _, o := range snap.routeObjects {
		remaining = max(remaining, snap.timer.Remaining(clearedAt(snap, o)))
	}
	return remaining
}

// clearedAt returns when the routes that were withdrawn from an object could first be built again, or 0.
func clearedAt[B any](snap *snapshot[B], o *routeObject[B]) int64 {
	mine := o.claims.Mine
	switch {
	case mine == nil || !mine.Withdrawn || !o.configured() || snap.goal.alone != nil:
		return 0
	case mine.ClearedAt == 0 || snap.timer.IsAhead(mine.ClearedAt):
		return snap.timer.Start()
	}
	return mine.ClearedAt
}

// spreaderFor returns what lays shares out over an object's routes.
func spreaderFor[B any](ctx context.Context, snap *snapshot[B], o *routeObject[B]) pool.Spreader {
	spreader := pool.Spreader{Backends: snap.backends, CopyTargets: o.copyTargets}
	if snap.config.Derive != nil {
		spreader.Derive = func(source, added pool.Entry) (pool.Target, error) {
			target, err := snap.config.Derive(ctx, snap.view, o.ref, binding.PublicTarget(source), binding.PublicTarget(added))
			return binding.PoolTarget(target), err
		}
	}
	return spreader
}

// toBeDeleted reports whether the object is one that we generated and no longer want.
func (o *routeObject[B]) toBeDeleted() bool { return !o.configured() && o.claims.Deletable() }

func usageOf[B any](snap *snapshot[B], status gatewayStatus) safety.Usage {
	usage := safety.Usage{
		Wanted: snap.backends.Wanted, Objects: make([]safety.ObjectUsage, len(snap.routeObjects)),
		Unaccepted: len(status.unaccepted) > 0 && !snap.goal.force, Timer: snap.timer, Force: snap.goal.force, FullRead: snap.view.Mode.Full,
	}
	for i, o := range snap.routeObjects {
		usage.Objects[i] = safety.ObjectUsage{Targets: o.targets, Draining: status.drainsOf(o.ref, o.claims.Mine, snap.timer), Routes: o.managed}
		if mine := o.claims.Mine; mine != nil {
			usage.Objects[i].Serving = mine.Serving
		}
	}
	return usage
}

func seenServing[B any](snap *snapshot[B]) (seen []record.Serving) {
	for _, o := range snap.routeObjects {
		if mine := o.claims.Mine; mine != nil {
			seen = append(seen, mine.Serving...)
		}
	}
	return seen
}

// backendWaits reports on the wanted backends that no route has reported on: a pin or a clone that
// could not be made and, for a router without routes, any backend.
func backendWaits[B any](snap *snapshot[B], d decisions[B]) (waits []wait.Wait) {
	outage := d.guard.States.Outage()
	for i, b := range snap.backends.Wanted.Backends {
		state := d.guard.States[i]
		hasSelector := slices.ContainsFunc(d.destinations.parts, func(part record.Part) bool {
			return part.SetsSelector() && part.Backend.Service == b.Service
		})
		// Stable, like any backend in an outage, holds nothing up unless its Service is missing.
		mustBeReady := i > 0 && !outage || state.Health == router.Missing
		switch {
		case slices.Contains(d.destinations.notRetargeted, i): // Retargeting has said why.
		case !hasSelector && b.CloneOf != "":
			waits = append(waits, wait.For(router.ReasonServiceMissing, b, "Service %s, of which %s is to be a clone, does not exist.", b.CloneOf, b.Service))
		case !hasSelector && b.Pin && len(b.Revision) > 0 && !outage:
			waits = append(waits, wait.Pods(b, router.Missing))
		case len(snap.config.Objects) > 0 || state.Health == "": // The routes report on it, or it is to get nothing.
		case state.Settling > 0:
			waits = append(waits, wait.Settling(b, state.Settling))
		case mustBeReady && !state.CanGain():
			waits = append(waits, wait.Pods(b, state.Health))
		case !state.Serves():
			waits = append(waits, wait.For(router.ReasonUnserved, b, "Backend %s has no ready endpoint that can be seen.", b))
		}
	}
	return waits
}
