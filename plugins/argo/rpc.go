package main

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/argoproj/argo-rollouts/pkg/apis/rollouts/v1alpha1"
	"github.com/argoproj/argo-rollouts/utils/plugin/types"
	"github.com/go-logr/logr"

	"github.com/trafficshift/trafficshift/routing"
)

// plugin answers Argo's calls. Argo makes several in one reconcile, and only SetWeight completes
// the picture, so the others mostly take notes.
type plugin struct {
	// ctx lasts as long as the process. Argo's calls bring none.
	ctx        context.Context
	controller func() (*controller, error)
}

func newPlugin(ctx context.Context, start func() (*controller, error)) *plugin {
	return &plugin{ctx: ctx, controller: sync.OnceValues(start)}
}

// Type is the plugin's name in Argo's log.
func (p *plugin) Type() string { return "trafficshift" }

// InitPlugin starts the watches, and does not wait for them.
func (p *plugin) InitPlugin() types.RpcError {
	_, err := p.controller()
	return rpcError(err)
}

// UpdateHash notes the hashes. Applying them now would pair a new revision with the old weight.
func (p *plugin) UpdateHash(rollout *v1alpha1.Rollout, canaryHash, stableHash string, _ []v1alpha1.WeightDestination) types.RpcError {
	return p.call(rollout, func(_ context.Context, _ *controller, t *tracked) error {
		t.notesOn(rollout).stableHash, t.notes.canaryHash = stableHash, canaryHash
		return nil
	})
}

// SetHeaderRoute does nothing: SetWeight, which follows, reads the route from the Rollout's steps.
func (p *plugin) SetHeaderRoute(*v1alpha1.Rollout, *v1alpha1.SetHeaderRoute) types.RpcError {
	return types.RpcError{}
}

// SetMirrorRoute is like SetHeaderRoute.
func (p *plugin) SetMirrorRoute(*v1alpha1.Rollout, *v1alpha1.SetMirrorRoute) types.RpcError {
	return types.RpcError{}
}

// RemoveManagedRoutes acts at once, since no SetWeight follows while stable is short of pods.
func (p *plugin) RemoveManagedRoutes(rollout *v1alpha1.Rollout) types.RpcError {
	return p.call(rollout, func(ctx context.Context, c *controller, t *tracked) error {
		t.notesOn(rollout).withoutRoutes = true
		// A failure here must not keep an abort from its SetWeight, which will meet it again and report it.
		if c.recoverGoal(ctx, t, rollout) != nil || t.goal == nil {
			return nil //nolint:nilerr // See above.
		}
		if bare := withoutManagedRoutes(t.goal.Traffic); !bare.Equal(t.goal.Traffic) {
			t.goal.Traffic = bare
			_, _ = c.apply(ctx, t)
		}
		return nil
	})
}

// SetWeight takes the demand as the Rollout's goal, and makes the changes that are safe now.
func (p *plugin) SetWeight(rollout *v1alpha1.Rollout, weight int32, experiments []v1alpha1.WeightDestination) types.RpcError {
	return p.call(rollout, func(ctx context.Context, c *controller, t *tracked) error {
		d := t.notesOn(rollout).demand
		d.weight, d.experiments = weight, experiments
		err := c.setWeight(ctx, t, rollout, d)
		if err != nil {
			t.notes = notes{} // An error ends Argo's reconcile.
		}
		return err
	})
}

// VerifyWeight is true only once each route gives each revision its share, and its pods serve. It returns no
// error, since Argo would then stop asking, and at the last weight would promote unverified.
func (p *plugin) VerifyWeight(rollout *v1alpha1.Rollout, weight int32, experiments []v1alpha1.WeightDestination) (types.RpcVerified, types.RpcError) {
	verified := types.NotVerified
	failure := p.call(rollout, func(ctx context.Context, c *controller, t *tracked) error {
		d := t.notesOn(rollout).demand
		d.weight, d.experiments = weight, experiments
		t.notes = notes{} // This is the last call of Argo's reconcile.
		isSo, err := c.verify(ctx, t, rollout, d)
		if isSo {
			verified = types.Verified
		} else if usesPlugin(rollout, c.name) && mustNotWaitForVerification(rollout, weight) {
			verified = types.NotImplemented
		}
		c.reportUnverified(ctx, t, rollout, err)
		return nil
	})
	if failure.HasError() { // SetWeight has met it too, and returned it.
		logr.FromContextOrDiscard(p.ctx).Error(failure, "The weight cannot be verified")
	}
	return verified, types.RpcError{}
}

// call runs one of Argo's calls with the Rollout locked.
func (p *plugin) call(rollout *v1alpha1.Rollout, handle func(context.Context, *controller, *tracked) error) types.RpcError {
	c, err := p.controller()
	if err == nil {
		err = c.checkScope(rollout)
	}
	if err != nil {
		return rpcError(err)
	}
	t, unlock := c.lock(keyOf(rollout))
	defer unlock()
	ctx, cancel := callContext(p.ctx, keyOf(rollout))
	defer cancel()
	return rpcError(handle(ctx, c, t))
}

// checkScope refuses a Rollout that the watches would not see, and that a sweep would take for deleted.
func (c *controller) checkScope(rollout *v1alpha1.Rollout) error {
	switch id := rollout.Labels[v1alpha1.LabelKeyControllerInstanceID]; {
	case id != c.instanceID:
		return fmt.Errorf("the Rollout is of the instance %q, and the plugin of %q; give the plugin the controller's --instance-id in its args", id, c.instanceID)
	case c.namespace != "" && c.namespace != rollout.Namespace:
		return fmt.Errorf("the plugin's --namespace is %q, so it cannot serve a Rollout in %q", c.namespace, rollout.Namespace)
	case rollout.DeletionTimestamp != nil:
		return errors.New("the Rollout is being deleted")
	}
	return nil
}

func rpcError(err error) types.RpcError {
	if err == nil {
		return types.RpcError{}
	}
	return types.RpcError{ErrorString: routing.Reword(err.Error())}
}
