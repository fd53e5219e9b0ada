package main

import (
	"context"
	"errors"

	"github.com/argoproj/argo-rollouts/pkg/apis/rollouts/v1alpha1"

	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/routing"
)

// recoverGoal gives a goal to a Rollout that has none in this process, if it has ever had one. The records have
// the last that was applied, and Argo's status the last that it has stored, which may be a step older.
func (c *controller) recoverGoal(ctx context.Context, t *tracked, rollout *v1alpha1.Rollout) (err error) {
	if t.goal != nil && t.goal.uid == rollout.UID {
		return nil
	}
	t.goal = nil
	if rollout.Status.StableRS == "" {
		return nil
	}
	g, wrong := c.newGoal(rollout)
	if wrong != nil {
		t.goal, err = c.goalFromRecords(ctx, t, rollout)
		return err
	}
	seen, err := g.router.Observe(ctx)
	if errors.Is(err, router.ErrRetry) {
		return err
	}
	d, stored := demandInStatus(rollout)
	switch {
	case seen.Asked != nil && !stored && isPromoted(rollout):
		// This Rollout has only just begun, so the records may be those of a deleted one of its name.
		g, err = c.goalFor(ctx, rollout, demand{stableHash: rollout.Status.StableRS})
	case seen.Asked != nil:
		g.traffic, err = *seen.Asked, nil
	case stored && d.stableHash != "":
		g, err = c.goalFor(ctx, rollout, d)
	default:
		return nil
	}
	if err == nil {
		t.goal = g
	}
	return err
}

// goalFromRecords is for a Rollout whose settings are wrong. It keeps the routes as they were last asked
// for, and so still diverts. It returns nil if there is no record of that.
func (c *controller) goalFromRecords(ctx context.Context, t *tracked, rollout *v1alpha1.Rollout) (*goal, error) {
	claims, err := c.claimsOf(ctx, t)
	g := &goal{uid: rollout.UID}
	var members []router.Member
	for _, claim := range claims {
		if claim.Finalizing || claim.Observation.Asked == nil {
			continue
		}
		g.traffic, members = *claim.Observation.Asked, append(members, router.Member{Name: claim.Provider, Router: claim.Handle})
		for _, route := range claim.Observation.Routes {
			g.settings.Routes = append(g.settings.Routes, routing.Route{Kind: route.Object.Kind, Name: route.Object.Name})
		}
	}
	if err != nil || len(members) == 0 {
		return nil, err
	}
	if len(g.traffic.Stable.Revision) > 0 {
		g.settings.Service = g.traffic.Stable.Service
	}
	g.router, err = router.Combine(members...)
	return g, err
}
