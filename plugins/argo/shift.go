package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/argoproj/argo-rollouts/pkg/apis/rollouts/v1alpha1"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/keeper"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/routing"
)

// goal is where a Rollout's traffic is kept between Argo's calls.
type goal struct {
	keeper.Goal
	settings settings
}

// lowered returns the goal of an abort: no managed route, no experiment, and the canary at no more than a
// percentage. A router that was made from the records can only go all the way, so until then it keeps the weights.
func (g goal) lowered(percent float64) *goal {
	lower := withoutManagedRoutes(g.Traffic)
	if len(lower.Canaries) > 0 {
		lower.Canaries = lower.Canaries[:1]
		lower.Canaries[0].Percent = min(lower.Canaries[0].Percent, percent)
	}
	if g.Router.Validate(lower) == nil {
		g.Traffic = lower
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
	r, err := routing.New(c.keeper.Cluster(), config)
	return &goal{keeper.Goal{Owner: config.Owner, Router: r, Kinds: s.Kinds()}, s}, err
}

// goalFor returns the valid goal that a demand makes. last is the one before, or nil.
func (c *controller) goalFor(ctx context.Context, last *goal, rollout *v1alpha1.Rollout, d demand) (*goal, error) {
	if stored, _ := demandInStatus(rollout); last != nil && len(last.Traffic.Canaries) > 0 && stored.canaryHash == d.canaryHash {
		d.inEffect = last.Traffic.Canaries[0]
	}
	g, err := c.newGoal(rollout)
	if err == nil {
		g.Traffic, err = trafficOf(rollout, g.settings, d)
	}
	if err != nil {
		return nil, err
	}
	if usesPingPong(rollout) && c.stableNeedsOurPin(ctx, rollout, g.Traffic.Stable.Service) {
		g.Traffic.Stable.Revision, g.Traffic.Stable.Pin = map[string]string{hashLabel: d.stableHash}, true
	}
	return g, g.Router.Validate(g.Traffic)
}

// stableNeedsOurPin reports whether a ping-pong Service would reach the canary's pods without a pin of ours. Argo
// sets its selector only on its first turn as the canary. If it cannot be read, a pin does no harm.
func (c *controller) stableNeedsOurPin(ctx context.Context, rollout *v1alpha1.Rollout, name string) bool {
	service, err := c.service(ctx, rollout.Namespace, name)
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
	if usesPlugin(rollout, c.name) && (rollout.Status.Abort || isPastLastStep(rollout)) {
		// Both go on from the last goal. No failure to find it may hold up an abort.
		if err := c.recoverGoal(ctx, t, rollout); err != nil && !rollout.Status.Abort {
			return err
		}
	}
	g, err := c.goalFor(ctx, t.goal, rollout, d)
	if err != nil {
		// The last valid goal stays, and is kept up. Wrong settings must not stand in the way of an abort.
		if !rollout.Status.Abort || !usesPlugin(rollout, c.name) || t.goal == nil {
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

func (c *controller) apply(ctx context.Context, t *tracked) (router.Result, error) {
	t.isKept = true
	return c.keeper.Apply(ctx, t.goal.Goal)
}

// verify judges the demand that it is given, which need not be the last that was set.
func (c *controller) verify(ctx context.Context, t *tracked, sent *v1alpha1.Rollout, d demand) (bool, error) {
	rollout, err := c.withStoredSpec(ctx, sent)
	if err != nil || d.stableHash == "" {
		return false, err
	}
	if usesPlugin(rollout, c.name) {
		err = c.recoverGoal(ctx, t, rollout)
	}
	g, wrong := c.goalFor(ctx, t.goal, rollout, d)
	if err = cmp.Or(wrong, err); err != nil || t.goal == nil || !t.goal.Traffic.Equal(g.Traffic) || hasUnreachableExperiment(g.settings, d) {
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
	return c.servicesSelect(ctx, rollout, g.Traffic, d)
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
		service, err := c.service(ctx, rollout.Namespace, name)
		if err != nil || jsontree.String(service.Object, "spec", "selector", hashLabel) != hash {
			return false, err
		}
	}
	return true, nil
}
