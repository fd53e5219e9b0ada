package engine

import (
	"context"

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
				if err != nil {
					return nil, nil, err
				}
				if !safety.Serves(health) {
					stayOut, waits = append(stayOut, idleEntry{route, e.ID}), append(waits, wait.Pods(e.Address(), health))
				}
			}
		}
	}
	return stayOut, waits, nil
}
