package kruise

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/openkruise/rollouts/api/v1beta1"
	"github.com/openkruise/rollouts/pkg/trafficrouting"
	"github.com/openkruise/rollouts/pkg/util/configuration"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trafficshift/trafficshift/keeper"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/routing"
)

// defaultGrace is what Kruise's CRD fills in, and so is no choice of the user's.
const defaultGrace = 3

// release is what one task knows of a Rollout.
type release struct {
	*trafficrouting.TrafficRoutingContext
	manager *Manager
	ref     v1beta1.TrafficRoutingRef
	spec    routing.Spec
	goal    keeper.Goal
	// asked is the recorded Traffic, or nil.
	asked *router.Traffic
	// isTakenOver is set for a release in which Kruise's own manager has routed.
	isTakenOver bool
}

// routesOf returns none for what only Kruise's own manager can do.
func routesOf(c *trafficrouting.TrafficRoutingContext) (routes []routing.Route) {
	if len(c.ObjectRef) == 0 || c.OnlyTrafficRouting {
		return nil
	}
	ref := c.ObjectRef[0]
	if c.DisableGenerateCanaryService && (ref.Ingress != nil || ref.Gateway != nil) {
		return nil // Without a second Service, only Istio can tell revisions apart.
	}
	if ref.Ingress != nil {
		if ref.Ingress.ClassType != "" && ref.Ingress.ClassType != "nginx" {
			return nil
		}
		routes = append(routes, routing.Route{Kind: "Ingress", Name: ref.Ingress.Name})
	}
	if ref.Gateway != nil && ref.Gateway.HTTPRouteName != nil {
		routes = append(routes, routing.Route{Kind: "HTTPRoute", Name: *ref.Gateway.HTTPRouteName})
	}
	for _, custom := range ref.CustomNetworkRefs {
		switch isIstio := strings.HasPrefix(custom.APIVersion, "networking.istio.io/"); {
		case isIstio && custom.Kind == "VirtualService":
			routes = append(routes, routing.Route{Kind: custom.Kind, Name: custom.Name})
		case !isIstio || custom.Kind != "DestinationRule": // A router finds the Service's rule by itself.
			return nil
		}
	}
	return routes
}

// releaseOf returns nil for a Rollout that is left to Kruise's own manager. One that has our records never is.
func (m *Manager) releaseOf(ctx context.Context, c *trafficrouting.TrafficRoutingContext) (*release, error) {
	r := &release{TrafficRoutingContext: c, manager: m, spec: m.options.Spec}
	if r.spec.Routes = routesOf(c); len(r.spec.Routes) == 0 {
		return nil, nil
	}
	if r.ref = c.ObjectRef[0]; r.ref.GracePeriodSeconds > 0 && r.ref.GracePeriodSeconds != defaultGrace {
		r.spec.Settle = fmt.Sprintf("%ds", r.ref.GracePeriodSeconds)
	}
	// The options are for all Rollouts, and a Spec may have no setting for a provider that it does not use.
	if r.ref.Gateway == nil {
		r.spec.Gateway, r.spec.GatewayStatus, r.spec.BackendGroups = "", "", nil
	}
	if r.ref.Ingress == nil {
		r.spec.IngressController, r.spec.Labels = "", nil
	}
	r.goal = keeper.Goal{Kinds: r.spec.Kinds(m.options.Scope.Providers...), Owner: ownership.Owner{
		APIVersion: c.OwnerRef.APIVersion, Kind: c.OwnerRef.Kind, Namespace: c.Namespace, Name: c.OwnerRef.Name, UID: string(c.OwnerRef.UID), Installation: installation,
	}}
	for _, isTakenOver := range []bool{false, true} {
		if err := r.useRouter(isTakenOver); err != nil {
			return nil, err
		}
		seen, err := r.goal.Router.Observe(ctx)
		// The records of two providers differ if a process has died between their writes. Nothing then counts as asked.
		if r.asked = seen.Asked; r.asked != nil || slices.ContainsFunc(seen.Routes, func(route router.Route) bool { return route.Managed }) {
			return r, nil
		}
		if err != nil && !errors.Is(err, router.ErrNoRoute) {
			return nil, err
		}
	}
	hasRouted, err := r.stockHasRouted(ctx)
	if err == nil {
		err = r.useRouter(hasRouted)
	}
	if err != nil || hasRouted && r.usesSubsets() {
		return nil, err
	}
	if can, err := r.canBeExpressed(ctx); !can {
		return nil, err
	}
	return r, nil
}

// useRouter gives a release that is taken over a router of another name, so that its records say so after a restart.
func (r *release) useRouter(isTakenOver bool) (err error) {
	config := routing.Config{Owner: r.goal.Owner, Namespace: r.Namespace, Spec: r.spec, Scope: r.manager.options.Scope}
	if r.isTakenOver = isTakenOver; isTakenOver {
		config.Settings = router.Settings{Name: "taken-over", Adopt: true}
	}
	r.goal.Router, err = routing.New(r.manager.keeper.Cluster(), config)
	return err
}

// canBeExpressed is false if the user has a script of their own for nginx, or if any step needs a feature that a provider lacks.
func (r *release) canBeExpressed(ctx context.Context) (bool, error) {
	if r.ref.Ingress != nil {
		if script, err := configuration.GetTrafficRoutingIngressLuaScript(r.manager.client, "nginx"); script != "" || err != nil {
			return false, err
		}
	}
	var rollout v1beta1.Rollout
	if err := r.manager.client.Get(ctx, keyOf(r.goal.Owner), &rollout); err != nil {
		return false, err
	}
	for i, step := range rollout.Spec.Strategy.GetSteps() {
		want := router.Traffic{Stable: router.Backend{Service: r.ref.Service}, Canaries: []router.Canary{{Service: r.canaryService()}}}
		if fill(&want.Canaries[0], step.TrafficRoutingStrategy, r.ref.Ingress != nil) != nil {
			continue // It is refused when it is reached.
		}
		if err := r.goal.Router.Validate(want); errors.Is(err, router.ErrUnsupported) {
			r.manager.events.Eventf(&rollout, corev1.EventTypeWarning, "TrafficUnguarded", "Kruise's own manager routes this release, because of step %d: %v", i+1, err)
			return false, nil
		}
	}
	return true, nil
}

func (r *release) usesSubsets() bool { return r.DisableGenerateCanaryService }

func (r *release) canaryService() string { return r.ref.Service + "-canary" }

func (r *release) pinned() router.Backend {
	if r.StableRevision == "" || r.RevisionLabelKey == "" {
		return router.Backend{Service: r.ref.Service}
	}
	return router.Backend{Service: r.ref.Service, Revision: map[string]string{r.RevisionLabelKey: r.StableRevision}, Pin: !r.usesSubsets()}
}

// isPinned does without the label's key, which Kruise no longer knows once the workload has been deleted.
func (r *release) isPinned(stable router.Backend) bool {
	return slices.Contains(slices.Collect(maps.Values(stable.Revision)), r.StableRevision)
}

func (r *release) trafficOf(ctx context.Context, step v1beta1.TrafficRoutingStrategy) (router.Traffic, error) {
	canary := router.Canary{Service: r.ref.Service, Revision: map[string]string{r.RevisionLabelKey: r.CanaryRevision}}
	if !r.usesSubsets() {
		canary.Service, canary.CloneOf = r.canaryService(), r.ref.Service
	}
	if len(r.CanaryServiceSelectorPatch) > 0 { // The canary's pods have other values for these labels than stable's.
		var stable corev1.Service
		if err := r.manager.client.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: r.ref.Service}, &stable); err != nil {
			return router.Traffic{}, err
		}
		for key, value := range r.CanaryServiceSelectorPatch {
			if _, isSelected := stable.Spec.Selector[key]; isSelected {
				canary.Revision[key] = value
			}
		}
	}
	err := fill(&canary, step, r.ref.Ingress != nil)
	return router.Traffic{Stable: r.pinned(), Canaries: []router.Canary{canary}}, err
}
