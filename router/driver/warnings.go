package driver

import (
	"context"
	"fmt"

	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/router"
)

// selectorWarnings reports each canary all of whose pods are selected for stable too.
func selectorWarnings[B any](ctx context.Context, snap *snapshot[B]) (warnings []router.Warning, _ error) {
	wanted := snap.backends.Wanted
	stable := wanted.Backends[0]
	// With a subset, a pin or a clone, stable is told apart by its revision.
	if len(wanted.Backends) == 1 || wanted.Limits.IsSubset(stable) || stable.CloneOf != "" || stable.Pin && len(stable.Revision) > 0 {
		return nil, nil
	}
	stableService, err := snap.view.service(ctx, stable.Service)
	if err != nil || len(stableService.Selector) == 0 {
		return nil, err
	}
	for _, canary := range wanted.Backends[1:] {
		service, err := snap.view.service(ctx, canary.Service)
		if err != nil {
			return nil, err
		}
		pods := service.Selector
		if len(canary.Revision) > 0 {
			pods = pool.Merged(pods, canary.Revision)
		}
		if pool.Contains(pods, stableService.Selector) && stableReaches(snap, pods) {
			warnings = append(warnings, router.Warning{Kind: router.WarningStableSelectsCanary, Message: fmt.Sprintf(
				"Service %s also selects the pods of %s, which get part of stable's share too. Give stable a Revision and Pin.", stable.Service, canary)})
		}
	}
	return warnings, nil
}

// stableReaches reports whether some route to stable has no subset that leaves the pods out.
func stableReaches[B any](snap *snapshot[B], pods map[string]string) bool {
	for _, o := range snap.routeObjects {
		for _, route := range o.managed {
			for _, e := range route.Entries {
				toStable := e.InPool && e.BackendIndex == 0
				if route.Selected && toStable && pool.Contains(pods, e.Backend.Revision) {
					return true
				}
			}
		}
	}
	return len(snap.routeObjects) == 0
}
