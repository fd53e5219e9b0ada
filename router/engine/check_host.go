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

// inheritedHosts describes each of some backends whose targets are modelled on one that sets a Host, which may lead
// their requests to that one's pods.
func inheritedHosts[B any](ctx context.Context, snap *snapshot[B], backends ...int) (findings []string) {
	for _, o := range snap.routeObjects {
		for _, route := range o.managed {
			targets := o.baseRoutes[route.Route.Place].Targets
			if !route.Selected || !slices.ContainsFunc(targets, func(t driver.Target) bool { return t.Host != "" }) {
				continue
			}
			for _, e := range addedEntries(snap.backends, route) {
				source, b := targets[e.From], snap.backends.All[e.BackendIndex]
				hasItsOwn := e.BackendIndex > 0 && snap.goal.traffic.Canaries[e.BackendIndex-1].Host() != ""
				if slices.Contains(backends, e.BackendIndex) && source.Host != "" && !hasItsOwn && mayShareAProxy(ctx, snap.view, source.Backend.Service, b) {
					findings = pool.AppendNew(findings, fmt.Sprintf("%s gives requests to %s the Host %q, as it does those to %s, which may lead them there", o.ref, b, source.Host, source.Backend.Service))
				}
			}
		}
	}
	return findings
}

// checkHosts refuses to give canaries a share that a Host may lead back to stable.
func checkHosts[B any](ctx context.Context, snap *snapshot[B], gainers []int) error {
	if len(gainers) == 0 || snap.goal.alone != nil {
		return nil
	}
	if findings := inheritedHosts(ctx, snap, gainers...); len(findings) > 0 {
		return &router.Error{Kind: router.ErrUnsupported, Field: "RequestHeaders", Message: findings[0] + "; set the Host that the canary needs in its RequestHeaders, even if it is the same"}
	}
	return nil
}

// hostWarnings is checkHosts for a new stable. A promotion is never refused for that, and stable has no header edits.
func hostWarnings[B any](ctx context.Context, snap *snapshot[B]) (warnings []router.Warning) {
	for _, finding := range inheritedHosts(ctx, snap, 0) {
		warnings = append(warnings, router.Warning{Kind: router.WarningInheritedHost, Message: finding + ". Edit the route."})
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

// mayShareAProxy reports whether a Service and a backend could both lead to one proxy that routes by Host. They do not
// if the backend selects pods of its own, or if they are one Service that subsets divide.
func mayShareAProxy[B any](ctx context.Context, view *view.View[B], service string, backend router.Backend) bool {
	a, _ := view.Service(ctx, service) // A Service that cannot be read could be anything.
	b, _ := view.Service(ctx, backend.Service)
	hasOwnPods := backend.Pin || backend.CloneOf != "" || len(b.Selector) > 0 && !maps.Equal(a.Selector, b.Selector)
	return service != backend.Service && !hasOwnPods && !b.Missing
}
