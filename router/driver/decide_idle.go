package driver

import (
	"context"
	"slices"
	"time"

	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/safety"
	"github.com/trafficshift/trafficshift/internal/wait"
	"github.com/trafficshift/trafficshift/router"
)

// To some proxies a target matters even while it gets no request. This file decides about those.

// idleEntry is one of the user's targets in a route.
type idleEntry struct {
	route *pool.Managed
	id    string
}

// decideIdle returns the omitted targets that cannot be listed again yet, and reports on the idle ones
// whose pods a route needs.
func decideIdle[B any](ctx context.Context, snap *snapshot[B], look *lookups[B], outage bool) (stayOut []idleEntry, waits []wait.Wait, _ error) {
	limits := snap.backends.Wanted.Limits
	for _, o := range snap.routeObjects {
		for _, route := range o.managed {
			for _, e := range route.Entries {
				returnsIdle := !route.Selected && route.ReturnsIdle(e, limits)
				neededIdle := e.Required && route.Selected && route.LiveWeight(e, limits) == 0
				if !e.InPool || !returnsIdle && !neededIdle || outage || snap.goal.force {
					continue
				}
				health, err := look.Health(ctx, router.Probe{Backend: e.Address(), Port: e.Backend.Port})
				switch {
				case err != nil:
					return nil, nil, err
				case !safety.Serves(health):
					stayOut, waits = append(stayOut, idleEntry{route, e.ID}), append(waits, wait.Pods(e.Address(), health))
				case neededIdle:
					waits = append(waits, wait.For(router.ReasonStillNeeded, e.Address(), "Backend %s gets no requests, but its route fails without its pods.", e.Address()))
				}
			}
		}
	}
	return stayOut, waits, nil
}

// timeToList returns, for each wanted backend that a route gives no traffic yet, how long proxies may still
// need to learn that the route lists it.
func timeToList[B any](snap *snapshot[B], status gatewayStatus) []time.Duration {
	if !snap.config.Limits.ListsAhead || snap.goal.force {
		return nil
	}
	limits := snap.backends.Wanted.Limits
	times := make([]time.Duration, len(snap.backends.Wanted.Backends))
	for _, o := range snap.routeObjects {
		var sinceLastStep time.Duration
		if mine := o.claims.Mine; mine != nil {
			sinceLastStep = snap.timer.Remaining(mine.Changed)
		}
		if slices.Contains(status.unaccepted, o.ref) {
			sinceLastStep = max(sinceLastStep, wait.Poll)
		}
		for _, route := range o.managed {
			for backend := range times {
				listed := slices.ContainsFunc(route.Live().Entries, func(e pool.Entry) bool { return e.InPool && e.BackendIndex == backend })
				switch {
				case !route.Selected || o.live == nil || route.LeadsTo(backend, limits):
				case listed:
					times[backend] = max(times[backend], sinceLastStep)
				default:
					times[backend] = max(snap.timer.Settle, wait.Poll)
				}
			}
		}
	}
	return times
}
