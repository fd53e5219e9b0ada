package engine

import (
	"context"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/binding"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/view"
	"github.com/trafficshift/trafficshift/internal/wait"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

func (e *engine[B]) Observe(ctx context.Context) (router.Observation, error) {
	return e.observe(ctx, e.newView(goal{}, view.Mode{}))
}

func (e *engine[B]) observe(ctx context.Context, view *view.View[B]) (router.Observation, error) {
	timer := e.timer(goal{}, 0)
	// All are read first, since a dialect may need one object's record to make sense of another.
	refs, err := observedRefs(ctx, view)
	if err != nil {
		return router.Observation{}, err
	}
	var seen router.Observation
	for i, ref := range refs {
		inConfig := i < len(e.config.Objects)
		if view.Loaded(ref) == nil || !inConfig && (view.ClaimsOn(ref).ID == "" || view.IsCompanion(ref)) {
			continue
		}
		seen = withRecorded(seen, view, ref, timer)
		if !e.config.HoldsRoutes(ref.Kind) {
			continue
		}
		o, err := readRouteObject(ctx, view, nil, foundObject{ref: ref}, pool.Wanted{Limits: e.config.Limits})
		if err != nil {
			return router.Observation{}, err
		}
		seen.Routes = append(seen.Routes, describeRoutes(o, e.config.Limits)...)
	}
	if binding.HasQualified(seen.Asked) {
		seen = binding.WithBackends(seen, e.config.Parsed)
		seen.Asked = binding.Renamed(seen.Asked, e.config.Unspell)
	}
	return seen, nil
}

// observedRefs reads the configured objects, and the route objects that their records name.
// Beside an error, it returns those that it knew of by then.
func observedRefs[B any](ctx context.Context, view *view.View[B]) ([]diff.Ref, error) {
	refs, err := startingRefs(ctx, view)
	if err != nil {
		return nil, err
	}
	for i := 0; i < len(refs); i++ { // refs grows as records name more
		_, claims, err := getClaimed(ctx, view, goal{mode: modeApply}, refs[i])
		if err != nil {
			return refs, err
		}
		if mine := claims.Original(); mine != nil {
			for _, related := range mine.Related {
				if view.Config.WritesKind(related.Kind) && view.Config.HoldsRoutes(related.Kind) {
					refs = pool.AppendNew(refs, related)
				}
			}
		}
	}
	return refs, nil
}

// withRecorded adds what our record on an object says was asked for, and is still draining.
func withRecorded[B any](seen router.Observation, view *view.View[B], ref diff.Ref, timer wait.Timer) router.Observation {
	mine := view.ClaimsOn(ref).Mine
	if mine != nil && seen.Asked == nil {
		seen.Asked = mine.Asked
	}
	if mine != nil {
		timer.Settle = settleOf(withOwnersSettle(view.Config.Settings, mine), goal{}, view.Config.Proxy)
	}
	for _, d := range mine.GetDraining() {
		if (d.Unaccepted || timer.Remaining(d.Since) > 0) && !slices.ContainsFunc(seen.Draining, d.Backend.Equal) {
			seen.Draining = append(seen.Draining, d.Backend)
		}
	}
	return seen
}

func describeRoutes[B any](o *routeObject[B], limits pool.Limits) []router.Route {
	described := make([]router.Route, len(o.liveRoutes))
	for i, route := range o.liveRoutes {
		described[i] = router.Route{Object: o.ref, Name: route.String(), Shares: sharesOf(route.Targets, limits)}
		for _, mirror := range route.Mirrors {
			if mirror.Percent > 0 {
				described[i].Mirrors = append(described[i].Mirrors, router.Share{Backend: mirror.Target.Backend, Percent: mirror.Percent})
			}
		}
	}
	for _, m := range o.managed {
		described[m.Route.Place].Managed = true
	}
	for _, c := range o.reading.Copies {
		described[c.Place].Managed, described[c.Place].Generated = true, true
	}
	return described
}

func sharesOf(targets []driver.Target, limits pool.Limits) (shares []router.Share) {
	var total float64
	for _, target := range targets {
		weight := float64(limits.Effective(target.Weight, len(targets)))
		total += weight
		if at := slices.IndexFunc(shares, func(s router.Share) bool { return s.Backend.Equal(target.Backend) }); at >= 0 {
			shares[at].Percent += weight
		} else if weight > 0 {
			shares = append(shares, router.Share{Backend: target.Backend, Percent: weight})
		}
	}
	for i := range shares {
		shares[i].Percent = shares[i].Percent * 100 / total
	}
	return shares
}
