package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/view"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// hostWarnings reports each wanted backend whose targets are modelled on one that sets a Host.
func hostWarnings[B any](ctx context.Context, snap *snapshot[B]) (warnings []router.Warning) {
	for _, o := range snap.routeObjects {
		for _, route := range o.managed {
			targets := o.baseRoutes[route.Route.Place].Targets
			if !route.Selected || !slices.ContainsFunc(targets, func(t driver.Target) bool { return t.Host != "" }) {
				continue
			}
			for _, e := range addedEntries(snap.backends, route) {
				source, b := targets[e.From], snap.backends.All[e.BackendIndex]
				hasItsOwn := e.BackendIndex > 0 && snap.goal.traffic.Canaries[e.BackendIndex-1].Host() != ""
				if source.Host != "" && !hasItsOwn && mayShareAProxy(ctx, snap.view, source.Backend.Service, b.Service) {
					warnings = pool.AppendNew(warnings, router.Warning{Kind: router.WarningInheritedHost, Message: fmt.Sprintf(
						"Requests to %s get the Host %q, as those to %s do, which may lead them there. Set a Host in the canary's RequestHeaders, or edit the route.",
						b, source.Host, source.Backend.Service)})
				}
			}
		}
	}
	return warnings
}

// addedEntries returns the targets that a route needs from us, for the wanted backends that get traffic.
func addedEntries(backends pool.Backends, route *pool.Managed) (entries []pool.Entry) {
	for i := range backends.Wanted.Backends {
		if backends.Wanted.GetsTraffic(i) {
			entries, _ = pool.Spreader{Backends: backends}.Placement(entries, route, i) // Only Derive can fail.
		}
	}
	return slices.DeleteFunc(entries, func(e pool.Entry) bool { return !e.Added })
}

// mayShareAProxy reports whether two Services could both lead to one proxy that routes by Host. They do not
// if the second selects pods of its own, or if they are one Service that subsets divide.
func mayShareAProxy[B any](ctx context.Context, view *view.View[B], first, second string) bool {
	a, _ := view.Service(ctx, first) // A Service that cannot be read could be anything.
	b, _ := view.Service(ctx, second)
	return first != second && (len(b.Selector) == 0 || maps.Equal(a.Selector, b.Selector))
}
