package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/argoproj/argo-rollouts/pkg/apis/rollouts/v1alpha1"
	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/routing"
)

// goal is where a Rollout's traffic is kept between Argo's calls.
type goal struct {
	uid      types.UID
	settings settings
	router   router.Router
	traffic  router.Traffic
}

// lowered returns the goal of an abort: no managed route, no experiment, and the canary at no more than a
// percentage. A router that was made from the records can only go all the way, so until then it keeps the weights.
func (g goal) lowered(percent float64) *goal {
	lower := withoutManagedRoutes(g.traffic)
	if len(lower.Canaries) > 0 {
		lower.Canaries = lower.Canaries[:1]
		lower.Canaries[0].Percent = min(lower.Canaries[0].Percent, percent)
	}
	if g.router.Validate(lower) == nil {
		g.traffic = lower
	}
	return &g
}

// newGoal returns one that has no traffic yet. It does no I/O.
func (c *controller) newGoal(rollout *v1alpha1.Rollout) (*goal, error) {
	s, err := readSettings(rollout, c.name)
	if err != nil {
		return nil, err
	}
	config := routing.Config{
		Owner:     ownership.OwnerOf(rollout, v1alpha1.SchemeGroupVersion.String(), rolloutKind),
		Namespace: rollout.Namespace, Spec: s.Spec, Scope: c.scope, Settings: defaults(),
	}
	config.Owner.Installation = c.installation()
	if usesPingPong(rollout) { // The user's route names one of the two, and stable is each in turn.
		pingPong := rollout.Spec.Strategy.Canary.PingPong
		config.Settings.Aliases = []string{pingPong.PingService, pingPong.PongService}
	}
	r, err := routing.New(c.watches.cluster, config)
	return &goal{uid: rollout.UID, settings: s, router: r}, err
}

// goalFor returns the valid goal that a demand makes.
func (c *controller) goalFor(ctx context.Context, rollout *v1alpha1.Rollout, d demand) (*goal, error) {
	g, err := c.newGoal(rollout)
	if err == nil {
		g.traffic, err = trafficOf(rollout, g.settings, d)
	}
	if err != nil {
		return nil, err
	}
	if usesPingPong(rollout) && c.stableNeedsOurPin(ctx, rollout, g.traffic.Stable.Service) {
		g.traffic.Stable.Revision, g.traffic.Stable.Pin = map[string]string{hashLabel: d.stableHash}, true
	}
	return g, g.router.Validate(g.traffic)
}

// stableNeedsOurPin reports whether a ping-pong Service would reach the canary's pods without a pin of ours. Argo
// sets its selector only on its first turn as the canary. If it cannot be read, a pin does no harm.
func (c *controller) stableNeedsOurPin(ctx context.Context, rollout *v1alpha1.Rollout, name string) bool {
	service, err := c.watches.service(ctx, rollout.Namespace, name)
	return err != nil || jsontree.String(service.Object, "spec", "selector", hashLabel) == "" || service.GetLabels()[ownership.ClaimedLabel] != ""
}

func (c *controller) setWeight(ctx context.Context, t *tracked, sent *v1alpha1.Rollout, d demand) error {
	if d.stableHash == "" {
		return nil // The first revision has no stable to shift from.
	}
	rollout, err := c.withStoredSpec(ctx, sent)
	if err != nil {
		return err
	}
	g, err := c.goalFor(ctx, rollout, d)
	if err != nil {
		// The last valid goal stays, and is kept up. Wrong settings must not stand in the way of an abort.
		if !rollout.Status.Abort || !usesPlugin(rollout, c.name) || c.recoverGoal(ctx, t, rollout) != nil || t.goal == nil {
			return err
		}
		g = t.goal.lowered(percentOf(rollout, d.weight)) // VerifyWeight reports the settings, and that stops nothing.
	}
	if t.goal != nil && slices.ContainsFunc(t.goal.settings.Routes, func(old routing.Route) bool { return !g.settings.usesProvider(old.Provider()) }) {
		t.mayHaveStaleClaims = true
		c.queue.Add(t.key)
	}
	t.goal = g
	result, err := c.apply(ctx, t)
	if err != nil {
		return err
	}
	if t.heldSince.IsZero() {
		t.heldSince = time.Now()
	}
	if why := holdReason(rollout, g, d, result, time.Since(t.heldSince)); why != "" {
		return fmt.Errorf("holding the Rollout, since %s: %s", why, result.Message)
	}
	t.heldSince = time.Time{}
	return nil
}

// apply calls the router once, and has the next call made without Argo.
func (c *controller) apply(ctx context.Context, t *tracked) (router.Result, error) {
	c.watches.start(ctx, t.goal.settings)
	result, err := t.goal.router.Apply(ctx, t.goal.traffic)
	log, state := logr.FromContextOrDiscard(ctx), result.Message
	for _, drift := range result.Drift {
		log.Info("Repaired drift", "object", drift.Object.String(), "message", drift.Message)
	}
	switch {
	case err != nil:
		state = err.Error()
		c.queue.AddRateLimited(t.key)
	case result.Done:
		c.queue.Forget(t.key)
		c.queue.AddAfter(t.key, resyncInterval)
	default:
		c.queue.AddAfter(t.key, result.RequeueAfter)
	}
	if state != t.logged {
		t.logged = state
		log.Info(routing.Reword(state), "reason", result.Reason)
		for _, warning := range result.Warnings {
			log.Info(routing.Reword(warning.Message), "warning", warning.Kind)
		}
	}
	return result, err
}

// verify judges the demand that it is given, which need not be the last that was set.
func (c *controller) verify(ctx context.Context, t *tracked, sent *v1alpha1.Rollout, d demand) (bool, error) {
	rollout, err := c.withStoredSpec(ctx, sent)
	if err != nil || d.stableHash == "" {
		return false, err
	}
	g, err := c.goalFor(ctx, rollout, d)
	if err == nil {
		err = c.recoverGoal(ctx, t, rollout)
	}
	if err != nil || t.goal == nil || !t.goal.traffic.Equal(g.traffic) {
		return false, err
	}
	result, err := c.apply(ctx, t)
	if isScaledToZero(rollout) {
		return result.Settled, err
	}
	if !result.Done || result.Reason == router.ReasonUnserved {
		return false, err
	}
	if g.settings.Service != "" {
		return true, nil
	}
	return c.servicesSelect(ctx, rollout, g.traffic, d)
}

// servicesSelect reports whether each Service that gets requests leads to its own revision. Argo delays
// a switch of selectors, and until then a share of the canary Service is not a share of the canary.
func (c *controller) servicesSelect(ctx context.Context, rollout *v1alpha1.Rollout, want router.Traffic, d demand) (bool, error) {
	canary := want.Canaries[0]
	hashes := map[string]string{}
	if canary.Percent < 100 {
		hashes[want.Stable.Service] = d.stableHash
	}
	if canary.Percent > 0 || len(canary.Match) > 0 || canary.Mirror != nil {
		hashes[canary.Service] = d.canaryHash
	}
	for name, hash := range hashes {
		service, err := c.watches.service(ctx, rollout.Namespace, name)
		if err != nil || jsontree.String(service.Object, "spec", "selector", hashLabel) != hash {
			return false, err
		}
	}
	return true, nil
}
