package main

import (
	"context"
	"errors"

	"github.com/argoproj/argo-rollouts/pkg/apis/rollouts/v1alpha1"

	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/routing"
)

// recoverGoal gives a goal to a Rollout that has none in this process, if it has ever had one. The records have
// the last that was applied, and Argo's status the last that it has stored, which may be a step older.
func (c *controller) recoverGoal(ctx context.Context, t *tracked, rollout *v1alpha1.Rollout) (err error) {
	if t.goal != nil && t.goal.Owner.UID == string(rollout.UID) {
		return nil
	}
	t.goal = nil
	c.dropGoal(t)
	if rollout.Status.StableRS == "" {
		return nil
	}
	g, wrong := c.newGoal(rollout)
	if wrong != nil {
		t.goal, err = c.goalFromRecords(ctx, rollout)
		return err
	}
	seen, err := g.Router.Observe(ctx)
	if errors.Is(err, router.ErrRetry) {
		return err
	}
	d, stored := demandInStatus(rollout)
	switch {
	case seen.Asked != nil && !stored && isPromoted(rollout):
		// This Rollout has only just begun, so the records may be those of a deleted one of its name.
		g, err = c.goalFor(ctx, nil, rollout, demand{stableHash: rollout.Status.StableRS})
	case seen.Asked != nil:
		g.Traffic, err = *seen.Asked, nil
	case stored && d.stableHash != "":
		g, err = c.goalFor(ctx, nil, rollout, d)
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
func (c *controller) goalFromRecords(ctx context.Context, rollout *v1alpha1.Rollout) (*goal, error) {
	recorded, err := c.keeper.Recorded(ctx, router.ClaimQuery{Namespace: rollout.Namespace, Settings: defaults(), Match: func(owner ownership.Owner) bool {
		return c.owns(owner) && owner.Namespace == rollout.Namespace && owner.Name == rollout.Name
	}})
	if err != nil || len(recorded) == 0 || recorded[0].Finalize {
		return nil, err
	}
	g := &goal{Goal: recorded[0]}
	g.Owner.UID = string(rollout.UID)
	for _, kind := range g.Kinds {
		g.settings.Routes = append(g.settings.Routes, routing.Route{Kind: kind.Kind})
	}
	if len(g.Traffic.Stable.Revision) > 0 {
		g.settings.Service = g.Traffic.Stable.Service
	}
	return g, nil
}
