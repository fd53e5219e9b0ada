package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/trafficshift/trafficshift/internal/binding"
	"github.com/trafficshift/trafficshift/internal/gate"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/router/driver"
)

// checkDone reads Done from the live objects: they exist, and each selected route gives each canary its share.
func checkDone[B any](ctx context.Context, snap *snapshot[B], needed []neededObject[B]) error {
	for _, n := range needed {
		if snap.view.Loaded(n.support.Ref) == nil {
			return gateRefusal(n.support.Ref, "it does not exist")
		}
	}
	for _, o := range snap.routeObjects {
		live, routes := snap.view.Loaded(o.ref), o.liveRoutes
		switch {
		case !o.configured():
			continue
		case live == nil:
			return gateRefusal(o.ref, "it does not exist")
		case live != o.live:
			var err error
			if routes, err = snap.config.Provider.Routes(ctx, snap.view, live); err != nil {
				return err
			}
		}
		if problem := checkShares(snap.backends.Wanted, o.managed, routes); problem != "" {
			return gateRefusal(o.ref, problem)
		}
	}
	return nil
}

// checkShares finds each selected route among the live ones. They are in the same order, with
// generated routes and other people's between them.
func checkShares(wanted pool.Wanted, managed []*pool.Managed, live []driver.Route) (problem string) {
	weights := make([]int64, len(wanted.Traffic.Canaries))
	for _, m := range managed {
		at := slices.IndexFunc(live, func(route driver.Route) bool { return isLiveFormOf(route, m) })
		if at < 0 {
			continue // A webhook has given it a name, or a match.
		}
		route := live[at]
		live = live[at+1:]
		if !m.Selected {
			continue
		}
		var total int64
		clear(weights)
		for _, t := range route.Targets {
			outsidePool := slices.ContainsFunc(m.Entries, func(e pool.Entry) bool {
				return !e.InPool && e.Backend.Service == t.Backend.Service && e.Subset == t.Subset
			})
			if outsidePool {
				continue
			}
			weight := wanted.Limits.Effective(t.Weight, len(route.Targets))
			total += weight
			if index := wanted.IndexOf(binding.PoolTarget(t)); index > 0 {
				weights[index-1] += weight
			}
		}
		if problem := gate.CheckShares(weights, total, wanted.Traffic.Canaries); problem != "" {
			return fmt.Sprintf("route %s is not as asked: %s", route, problem)
		}
	}
	return ""
}

// isLiveFormOf reports whether a live route has a managed one's name and match, and a target of its pool.
func isLiveFormOf(route driver.Route, m *pool.Managed) bool {
	sameRoute := route.Section == m.Route.Section && route.Name == m.Route.Name && route.Match == m.Route.Match
	return sameRoute && slices.ContainsFunc(route.Targets, func(t driver.Target) bool {
		return slices.ContainsFunc(m.Live().Entries, func(e pool.Entry) bool {
			return e.InPool && e.Backend.Service == t.Backend.Service && e.Subset == t.Subset
		})
	})
}
