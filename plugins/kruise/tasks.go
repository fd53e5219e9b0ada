package kruise

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/openkruise/rollouts/api/v1beta1"
	"github.com/openkruise/rollouts/pkg/trafficrouting"

	"github.com/trafficshift/trafficshift/router"
)

// taskTimeout stands in for the context that Kruise does not pass.
const taskTimeout = 30 * time.Second

// InitializeTrafficRouting checks that the routes exist and can be shifted. With subsets it also pins stable, which Kruise would not.
// Until that is in effect it returns router.ErrRetry, since nothing else keeps Kruise from starting new pods, which would get requests.
func (m *Manager) InitializeTrafficRouting(c *trafficrouting.TrafficRoutingContext) error {
	retry, err := m.run(c, func(c *trafficrouting.TrafficRoutingContext) (bool, error) {
		return false, m.stock.InitializeTrafficRouting(c)
	},
		func(ctx context.Context, r *release) (bool, error) {
			if _, err := r.goal.Router.Plan(ctx, router.Traffic{Stable: r.pinned()}); err != nil || !r.usesSubsets() || !routesTraffic(c.Strategy) {
				return false, err
			}
			return r.pin(ctx)
		})
	if retry && err == nil {
		return &router.Error{Kind: router.ErrRetry, Message: "the release begins once proxies have learnt of stable's subset"}
	}
	return err
}

// PatchStableService confines stable's requests to the pods of the stable revision.
func (m *Manager) PatchStableService(c *trafficrouting.TrafficRoutingContext) (retry bool, err error) {
	return m.run(c, m.stock.PatchStableService, func(ctx context.Context, r *release) (bool, error) { return r.pin(ctx) })
}

// DoTrafficRouting is done once the canary has the step's requests, and serves them.
func (m *Manager) DoTrafficRouting(c *trafficrouting.TrafficRoutingContext) (done bool, err error) {
	if !routesTraffic(c.Strategy) {
		return true, nil
	}
	return m.run(c, m.stock.DoTrafficRouting, func(ctx context.Context, r *release) (bool, error) { return r.route(ctx, c.Strategy) })
}

// RouteAllTrafficToNewVersion gives the canary every request.
func (m *Manager) RouteAllTrafficToNewVersion(c *trafficrouting.TrafficRoutingContext) (retry bool, err error) {
	return m.run(c, m.stock.RouteAllTrafficToNewVersion, func(ctx context.Context, r *release) (bool, error) {
		all := "100%"
		done, err := r.route(ctx, v1beta1.TrafficRoutingStrategy{Traffic: &all})
		return !done, err
	})
}

// RestoreStableService lets stable's requests reach the pods of any revision.
func (m *Manager) RestoreStableService(c *trafficrouting.TrafficRoutingContext) (retry bool, err error) {
	// If the first step replaces every pod, Kruise goes on to pin with this same context, and would then unpin and pin for ever.
	defer func() {
		if !retry && err == nil {
			c.StableRevision = ""
		}
	}()
	return m.run(c, m.stock.RestoreStableService, func(ctx context.Context, r *release) (bool, error) {
		if r.asked == nil { // The pin may be all that Kruise's own manager has done.
			if retry, err := m.stock.RestoreStableService(c); retry || err != nil {
				return true, err
			}
		}
		return r.undo(ctx, r.unpin)
	})
}

// RestoreGateway sends all requests to stable. If stable has no pods, it ends all the same, since a rollback brings them back only
// afterwards. The canary then keeps its requests until they are ready.
func (m *Manager) RestoreGateway(c *trafficrouting.TrafficRoutingContext) (retry bool, err error) {
	return m.run(c, m.stock.RestoreGateway, func(ctx context.Context, r *release) (bool, error) {
		if r.isLeftByStock() {
			return m.stock.RestoreGateway(c)
		}
		return r.undo(ctx, r.unroute)
	})
}

// RemoveCanaryService hands the user's objects back. If stable is still pinned, another revision is coming, and only the canary goes.
func (m *Manager) RemoveCanaryService(c *trafficrouting.TrafficRoutingContext) (retry bool, err error) {
	return m.run(c, m.stock.RemoveCanaryService, func(ctx context.Context, r *release) (bool, error) {
		if r.asked == nil || !r.isPinned(r.asked.Stable) {
			return r.finalize(ctx)
		}
		return r.undo(ctx, func(want *router.Traffic) {
			if r.unroute(want); !r.isTakenOver {
				want.Canaries = nil
			}
		})
	})
}

// FinalisingTrafficRouting unroutes, unpins and removes, in an order that keeps serving.
func (m *Manager) FinalisingTrafficRouting(c *trafficrouting.TrafficRoutingContext) (done bool, err error) {
	return m.run(c, m.stock.FinalisingTrafficRouting, func(ctx context.Context, r *release) (bool, error) {
		retry, err := r.finalize(ctx)
		if !retry && err == nil {
			retry, err = m.stock.RestoreStableService(c)
		}
		return !retry && err == nil, err
	})
}

// run does a task with a router, or has Kruise's own manager do it.
func (m *Manager) run(c *trafficrouting.TrafficRoutingContext, stock func(*trafficrouting.TrafficRoutingContext) (bool, error), ours func(context.Context, *release) (bool, error)) (bool, error) {
	ctx, cancel := context.WithTimeout(context.Background(), taskTimeout)
	defer cancel()
	r, err := m.releaseOf(ctx, c)
	switch {
	case err != nil:
		return false, err
	case r == nil:
		return stock(c)
	}
	return ours(ctx, r)
}

func (r *release) pin(ctx context.Context) (retry bool, err error) {
	if r.StableRevision == "" || r.isLeftByStock() { // Kruise's own manager pins before it makes a canary Service.
		return false, nil
	}
	if isDown, err := r.isDownBeforeThePin(ctx); isDown || err != nil {
		return err != nil, err
	}
	want := router.Traffic{Stable: r.pinned()}
	if r.asked != nil && (!r.usesSubsets() || r.isPinned(r.asked.Stable)) {
		want.Canaries = r.asked.Canaries
	}
	result, err := r.apply(ctx, want)
	return err != nil || !hasEnded(result, want), err
}

func (r *release) route(ctx context.Context, step v1beta1.TrafficRoutingStrategy) (done bool, _ error) {
	if r.StableRevision == "" || r.CanaryRevision == "" {
		return false, nil
	}
	if isDown, err := r.isDownBeforeThePin(ctx); isDown || err != nil {
		return isDown, err
	}
	want, err := r.trafficOf(ctx, step)
	if r.CanaryRevision == r.StableRevision { // A rollback in batches has nothing to split.
		want.Canaries = nil
	}
	if err == nil && r.isLeftByStock() && r.goal.Router.Validate(want) == nil {
		err = r.dropStocksMatches(ctx)
	}
	if err != nil {
		return false, err
	}
	result, err := r.apply(ctx, want)
	return err == nil && (result.Done || hasEnded(result, want) && result.Backend.Equal(want.Stable) && result.Reason != router.ReasonUnserved), err
}

// isDownBeforeThePin is true of a release that is to mend a stable with no ready pod. A subset for that would take requests from the new pods, which are all that serve.
func (r *release) isDownBeforeThePin(ctx context.Context) (bool, error) {
	if !r.usesSubsets() || r.asked != nil || r.spec.AssumeReady {
		return false, nil
	}
	health, err := r.manager.keeper.Cluster().Readiness().Check(ctx, router.Probe{Namespace: r.Namespace, Backend: r.pinned()})
	return err == nil && health == router.Empty, err
}

// hasEnded does not wait for stable's pods. Only the task's end can bring them, by a rollback or by a release that mends them.
func hasEnded(result router.Result, want router.Traffic) bool {
	waitsForStable := result.Reason == router.ReasonNotReady && result.Backend.Equal(want.Stable)
	return result.Settled || waitsForStable
}

func (r *release) unpin(want *router.Traffic) {
	switch {
	case !r.usesSubsets():
		want.Stable = router.Backend{Service: want.Stable.Service}
	case !r.isPinned(want.Stable):
	case len(want.Canaries) > 0 && want.Canaries[0].Percent == 100:
		*want = router.Traffic{Stable: want.Canaries[0].Backend()} // The old pods of a blue/green release still run, and are to get nothing.
	default:
		*want = router.Traffic{Stable: router.Backend{Service: want.Stable.Service}} // A subset cannot share a route with its whole Service.
	}
}

func (r *release) unroute(want *router.Traffic) {
	if !r.isPinned(want.Stable) {
		want.Stable = router.Backend{Service: want.Stable.Service}
	}
	for i, c := range want.Canaries {
		want.Canaries[i] = router.Canary{Service: c.Service, Revision: c.Revision, CloneOf: c.CloneOf}
	}
}

// undo applies the recorded Traffic with one change. If there is none, or a route has gone, whatever is left is handed back.
func (r *release) undo(ctx context.Context, change func(*router.Traffic)) (retry bool, _ error) {
	if r.isLeftByStock() {
		return false, nil
	}
	if r.asked == nil {
		return r.finalize(ctx)
	}
	want := *r.asked
	want.Canaries = slices.Clone(want.Canaries)
	change(&want)
	result, err := r.apply(ctx, want)
	if errors.Is(err, router.ErrNoRoute) {
		r.asked = nil
		return r.finalize(ctx)
	}
	return err != nil || !hasEnded(result, want), err
}

func (r *release) finalize(ctx context.Context) (retry bool, _ error) {
	if r.isTakenOver {
		return r.handBackToStock(ctx)
	}
	r.goal.Finalize = true
	result, err := r.apply(ctx, router.Traffic{})
	return err != nil || !result.Done, err
}

func (r *release) apply(ctx context.Context, want router.Traffic) (router.Result, error) {
	r.goal.Traffic = want
	result, err := r.manager.keeper.Apply(ctx, r.goal)
	trafficrouting.UpdateRecheckDuration(r.TrafficRoutingContext, result.RequeueAfter)
	return result, err
}
