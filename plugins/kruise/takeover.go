package kruise

import (
	"context"
	"errors"
	"maps"
	"slices"

	custom "github.com/openkruise/rollouts/pkg/trafficrouting/network/customNetworkProvider"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// A release that Kruise's own manager has half done goes on from that manager's weights, so that no share changes on the way. To a router,
// those edits are the user's. So once the canary gets nothing, it drops its claims, and that manager undoes what only it knows.

// isLeftByStock is true before such a release has been taken over, and after it has been handed back.
func (r *release) isLeftByStock() bool { return r.isTakenOver && r.asked == nil }

// stockHasRouted looks for that manager's canary Service or, with subsets, for its copy of the user's VirtualService.
func (r *release) stockHasRouted(ctx context.Context) (bool, error) {
	if r.usesSubsets() {
		routes, err := r.weightedRoutes(ctx)
		return slices.ContainsFunc(routes, func(route *unstructured.Unstructured) bool {
			return route.GetAnnotations()[custom.OriginalSpecAnnotation] != ""
		}), err
	}
	var canary corev1.Service
	if err := r.manager.live.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: r.canaryService()}, &canary); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	controller := metav1.GetControllerOf(&canary)
	selectsARevision := canary.Spec.Selector[r.RevisionLabelKey] != "" || r.CanaryRevision != "" && slices.Contains(slices.Collect(maps.Values(canary.Spec.Selector)), r.CanaryRevision)
	return canary.Labels[ownership.ClaimedLabel] == "" && (selectsARevision || controller != nil && controller.UID == r.OwnerRef.UID), nil
}

// weightedRoutes returns the Rollout's HTTPRoute and VirtualServices.
func (r *release) weightedRoutes(ctx context.Context) (routes []*unstructured.Unstructured, _ error) {
	kinds, err := r.manager.keeper.Cluster().Served(ctx, r.goal.Kinds...)
	if err != nil {
		return nil, err
	}
	for _, route := range r.spec.Routes {
		for _, kind := range kinds {
			if kind.Kind != route.Kind || kind.Kind == "Ingress" {
				continue
			}
			object := &unstructured.Unstructured{}
			object.SetGroupVersionKind(kind.GroupVersionKind)
			if err := r.manager.live.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: route.Name}, object); err == nil {
				routes = append(routes, object)
			} else if client.IgnoreNotFound(err) != nil {
				return nil, err
			}
		}
	}
	return routes, nil
}

// dropStocksMatches removes the rules that the former step made for its matches. They have no name, and lead only to the canary.
func (r *release) dropStocksMatches(ctx context.Context) error {
	routes, err := r.weightedRoutes(ctx)
	for _, route := range routes {
		section, targets, name := "rules", "backendRefs", []string{"name"}
		if route.GetKind() == "VirtualService" {
			section, targets, name = "http", "route", []string{"destination", "host"}
		}
		rules := jsontree.List(route.Object, "spec", section)
		kept := slices.DeleteFunc(slices.Clone(rules), func(rule any) bool {
			to := jsontree.List(rule, targets)
			return jsontree.String(rule, "name") == "" && len(to) == 1 && jsontree.String(to[0], name...) == r.canaryService()
		})
		if err == nil && len(kept) < len(rules) {
			route.Object = jsontree.With(route.Object, kept, "spec", section)
			err = r.manager.client.Update(ctx, route)
		}
	}
	return err
}

func (r *release) handBackToStock(ctx context.Context) (retry bool, _ error) {
	if r.asked != nil {
		want := router.Traffic{Stable: router.Backend{Service: r.ref.Service}, Canaries: slices.Clone(r.asked.Canaries)}
		r.unroute(&want)
		if result, err := r.apply(ctx, want); !errors.Is(err, router.ErrNoRoute) && (err != nil || !hasEnded(result, want)) {
			return true, err
		}
	}
	r.manager.keeper.Drop(r.goal.Owner)
	result, err := r.goal.Router.Finalize(ctx, router.Keep())
	if err != nil || !result.Done {
		return true, err
	}
	if retry, err := r.manager.stock.RestoreGateway(r.TrafficRoutingContext); retry || err != nil {
		return true, err
	}
	return r.manager.stock.RemoveCanaryService(r.TrafficRoutingContext)
}
