package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/tools/cache"

	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/routing"
)

// Argo has no hook for deletion and the plugin adds no finalizer, so cleanup goes by the claims in the cluster.

const (
	sweepInterval = 5 * time.Minute
	// podGrace is how long the garbage collector is given to delete the pods of a deleted Rollout.
	podGrace = 10 * time.Second
	// maxAbort is how long a deleted Rollout's abort may fail, or wait for a gateway.
	maxAbort = 2 * time.Minute
)

// sweepForever finds what was left while no plugin ran, and what an event that was missed has left since.
func (c *controller) sweepForever(ctx context.Context) {
	if !cache.WaitForCacheSync(ctx.Done(), c.rollouts.informer.HasSynced) {
		return
	}
	sweptOnce := false
	for {
		// Each claim that matches costs requests, so those of live Rollouts are looked at only once.
		claims, err := c.claims(ctx, c.namespace, defaults(), func(key cache.ObjectName) bool { return !sweptOnce || c.rollouts.cached(key) == nil })
		pause := sweepInterval
		if err == nil {
			sweptOnce = true
		} else {
			logr.FromContextOrDiscard(ctx).Error(err, "Cannot look for the claims of deleted Rollouts")
			pause = maxBackoff
		}
		for _, claim := range claims {
			c.noteIfStale(claim)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func (c *controller) noteIfStale(claim router.Claim) {
	key := cache.NewObjectName(claim.Owner.Namespace, claim.Owner.Name)
	if rollout := c.rollouts.cached(key); rollout != nil {
		if s, err := readSettings(rollout, c.name); err != nil || s.usesProvider(claim.Provider) {
			return
		}
	}
	t, unlock := c.lock(key)
	defer unlock()
	t.mayHaveStaleClaims = true
	c.queue.Add(key)
}

// claims passes over a kind that may not be listed. The plugin cannot have written one, and its users
// need not grant the rights of providers that they do not have.
func (c *controller) claims(ctx context.Context, namespace string, settings router.Settings, match func(cache.ObjectName) bool) ([]router.Claim, error) {
	claims, err := routing.Claims(ctx, c.keeper.Cluster(), c.scope, router.ClaimQuery{
		Namespace: namespace, Settings: settings,
		Match: func(owner ownership.Owner) bool {
			return c.owns(owner) && match(cache.NewObjectName(owner.Namespace, owner.Name))
		},
	})
	if !errors.Is(err, router.ErrRetry) {
		err = nil
	}
	return claims, err
}

func (c *controller) claimsOf(ctx context.Context, t *tracked) ([]router.Claim, error) {
	settings := defaults()
	if t.goal != nil {
		settings = t.goal.settings.Settings(settings)
	}
	return c.claims(ctx, t.key.Namespace, settings, func(key cache.ObjectName) bool { return key == t.key })
}

// abort sends a claim's requests to the stable that it was last asked for.
func abort(ctx context.Context, claim router.Claim) (router.Result, error) {
	if claim.Finalizing || claim.Observation.Asked == nil {
		return router.Result{Done: true, Settled: true}, nil
	}
	return claim.Handle.Apply(ctx, router.Traffic{Stable: claim.Observation.Asked.Stable})
}

// releaseStale restores the routes of the providers that a live Rollout no longer uses. One that
// has stopped using the plugin has no goal, and all its routes are restored.
func (c *controller) releaseStale(ctx context.Context, t *tracked) error {
	return c.cleanUp(ctx, t, func(claim router.Claim) (router.Result, error) {
		if t.goal != nil && t.goal.settings.usesProvider(claim.Provider) {
			return router.Result{Done: true}, nil
		}
		return claim.Handle.Finalize(ctx)
	})
}

// cleanUpDeleted first ends a release that was under way. If the pods have outlived their Rollout, the routes then stay
// on the stable revision, since restoring them could undo a promotion. Otherwise they are restored, for whatever comes next.
func (c *controller) cleanUpDeleted(ctx context.Context, t *tracked) error {
	if t.goneSince.IsZero() {
		t.goneSince = time.Now()
	}
	goneFor := time.Since(t.goneSince)
	return c.cleanUp(ctx, t, func(claim router.Claim) (router.Result, error) {
		result, failure := abort(ctx, claim)
		served, err := c.isServed(ctx, claim)
		isOnItsWay := slices.Contains([]router.Reason{router.ReasonSettling, router.ReasonDraining, router.ReasonPending}, result.Reason)
		switch {
		case err != nil:
			return result, err
		case !served:
			return claim.Handle.Finalize(ctx)
		case failure != nil && goneFor < maxAbort:
			return result, failure
		case goneFor < podGrace || isOnItsWay && goneFor < maxAbort:
			return router.Result{RequeueAfter: time.Second}, nil
		}
		return claim.Handle.Finalize(ctx, router.Keep())
	})
}

// isServed reports whether any backend that a claim's routes lead to has a ready pod.
func (c *controller) isServed(ctx context.Context, claim router.Claim) (bool, error) {
	if claim.Finalizing {
		return false, nil
	}
	for _, route := range claim.Observation.Routes {
		if !route.Managed {
			continue
		}
		for _, share := range route.Shares {
			health, err := c.keeper.Cluster().Readiness().Check(ctx, router.Probe{Namespace: claim.Namespace, Backend: share.Backend})
			if err != nil || health == router.Ready {
				return err == nil, err
			}
		}
	}
	return false, nil
}

// cleanUp takes one step for each of a Rollout's claims, and comes back until all are Done.
func (c *controller) cleanUp(ctx context.Context, t *tracked, step func(router.Claim) (router.Result, error)) error {
	claims, err := c.claimsOf(ctx, t)
	done := true
	for _, claim := range claims {
		// A claim that could not be read might seem to have no pods.
		failure, result := claim.Err, router.Result{}
		if !errors.Is(failure, router.ErrRetry) {
			result, failure = step(claim)
		}
		if err = errors.Join(err, failure); failure == nil && !result.Done {
			done = false
			c.queue.AddAfter(t.key, cmp.Or(result.RequeueAfter, time.Second))
		}
	}
	if err != nil || !done {
		return err
	}
	t.mayHaveStaleClaims = false
	if t.goal == nil || !t.goneSince.IsZero() {
		c.forget(t)
	}
	return nil
}
