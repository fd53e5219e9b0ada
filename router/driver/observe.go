package driver

import (
	"context"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/wait"
	"github.com/trafficshift/trafficshift/router"
)

func (e *engine[B]) Observe(ctx context.Context) (router.Observation, error) {
	view, timer := newView(e, goal{}, readMode{}), e.timer(goal{}, 0)
	// All are read first, since a dialect may need one object's record to make sense of another.
	refs, err := observedRefs(ctx, view)
	if err != nil {
		return router.Observation{}, err
	}
	var seen router.Observation
	for i, ref := range refs {
		inConfig := i < len(e.config.Objects)
		if view.loaded(ref) == nil || !inConfig && (view.claims(ref).ID == "" || view.IsCompanion(ref)) {
			continue
		}
		seen = withRecorded(seen, view, ref, timer)
		if !e.holdsRoutes(ref.Kind) {
			continue
		}
		o, err := readRouteObject(ctx, view, nil, foundObject{ref: ref}, pool.Wanted{Limits: e.config.Limits.forPool()})
		if err != nil {
			return router.Observation{}, err
		}
		seen.Routes = append(seen.Routes, describeRoutes(o, e.config.Limits)...)
	}
	if hasQualified(seen.Asked) {
		seen = withBackends(seen, e.config.parsed)
		seen.Asked = renamed(seen.Asked, e.config.unspell)
	}
	return seen, nil
}

// observedRefs reads the configured objects, and the route objects that their records name.
// Beside an error, it returns those that it knew of by then.
func observedRefs[B any](ctx context.Context, view *View[B]) ([]diff.Ref, error) {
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
				if view.engine.writesKind(related.Kind) && view.engine.holdsRoutes(related.Kind) {
					refs = pool.AppendNew(refs, related)
				}
			}
		}
	}
	return refs, nil
}

// withRecorded adds what our record on an object says was asked for, and is still draining.
func withRecorded[B any](seen router.Observation, view *View[B], ref diff.Ref, timer wait.Timer) router.Observation {
	mine := view.claims(ref).Mine
	if mine != nil && seen.Asked == nil {
		seen.Asked = mine.Asked
	}
	for _, d := range mine.GetDraining() {
		if timer.Remaining(d.Since) > 0 && !slices.ContainsFunc(seen.Draining, d.Backend.Equal) {
			seen.Draining = append(seen.Draining, d.Backend)
		}
	}
	return seen
}

func describeRoutes[B any](o *routeObject[B], limits Limits) []router.Route {
	described := make([]router.Route, len(o.liveRoutes))
	for i, route := range o.liveRoutes {
		described[i] = router.Route{Object: o.ref, Name: route.String(), Shares: sharesOf(route.Targets, limits.forPool())}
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

func sharesOf(targets []Target, limits pool.Limits) (shares []router.Share) {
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
