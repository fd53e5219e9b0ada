// Package flagger shows how a controller in the style of Flagger puts a router.Router behind its own router interface.
// It imports nothing of Flagger, and has not run inside it.
package flagger

import (
	"context"
	"fmt"

	"github.com/trafficshift/trafficshift/router"
)

// Mesh has the four methods of Flagger's mesh routers, for one Canary. Make one in every tick.
type Mesh struct {
	// Router needs Name among its Settings.Aliases, since the user's routes name that Service. Set DivertOnlyToStable too.
	Router router.Router
	// Name is that of the apex Service. Flagger makes the Services Name-primary and Name-canary.
	Name string
	// Match is the analysis's. With it, the canary gets the requests that match in place of a share.
	Match []router.Match
}

// Reconcile is called first in every tick, and keeps the weights: with no canary, it would abort each step before the next.
func (m Mesh) Reconcile(ctx context.Context) error {
	want, err := m.asked(ctx)
	if err == nil {
		_, err = m.Router.Apply(ctx, want)
	}
	return err
}

// GetRoutes returns what was last asked for, since Flagger adds its step to that. The live routes include diversions:
// a canary at 0 would start the steps again, and one that holds primary's share would be promoted.
func (m Mesh) GetRoutes(ctx context.Context) (primaryWeight, canaryWeight int, mirrored bool, err error) {
	want, err := m.asked(ctx)
	for _, canary := range want.Canaries {
		if canaryWeight, mirrored = int(canary.Percent), canary.Mirror != nil; len(canary.Match) > 0 {
			canaryWeight = 100
		}
	}
	return 100 - canaryWeight, canaryWeight, mirrored, err
}

// SetRoutes fails until requests have left a Service that is to get none, since Flagger changes its pods next. It calls again in the next tick.
func (m Mesh) SetRoutes(ctx context.Context, primaryWeight, canaryWeight int, mirrored bool) error {
	want, canary := m.allToPrimary(), router.Canary{Service: m.Name + "-canary"}
	if mirrored {
		canary.Mirror = &router.Mirror{Percent: 100}
	}
	if len(m.Match) > 0 && canaryWeight > 0 {
		canary.Match = m.Match
	} else {
		canary.Percent = float64(canaryWeight)
	}
	if canaryWeight > 0 || mirrored {
		want.Canaries = []router.Canary{canary}
	}
	result, err := m.Router.Apply(ctx, want)
	if err == nil && !result.Done && (canaryWeight == 0 || primaryWeight == 0) {
		return fmt.Errorf("%w: %s", router.ErrRetry, result.Message)
	}
	return err
}

// Finalize is called only when a Canary with revertOnDeletion is deleted, and again after an error.
func (m Mesh) Finalize(ctx context.Context) error {
	result, err := m.Router.Finalize(ctx)
	if err == nil && !result.Done {
		return fmt.Errorf("%w: %s", router.ErrRetry, result.Message)
	}
	return err
}

func (m Mesh) allToPrimary() router.Traffic {
	return router.Traffic{Stable: router.Backend{Service: m.Name + "-primary"}}
}

func (m Mesh) asked(ctx context.Context) (router.Traffic, error) {
	seen, err := m.Router.Observe(ctx)
	if seen.Asked == nil {
		return m.allToPrimary(), err
	}
	return *seen.Asked, err
}
