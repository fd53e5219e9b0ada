package ctrlkittest

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trafficshift/trafficshift/jsontree"
)

// listAsSeen adds what the EndpointSlice controller and a gateway would have written.
func (t *transport) listAsSeen(ctx context.Context, kind schema.GroupVersionKind, to target, selectorText string) ([]unstructured.Unstructured, error) {
	selector, err := labels.Parse(selectorText)
	if err != nil {
		return nil, err
	}
	items, err := t.list(ctx, kind, to.Namespace, selector)
	service, isForService := selector.RequiresExactMatch(discoveryv1.LabelServiceName)
	if err == nil && len(items) == 0 && to.Resource == "endpointslices" && isForService {
		return t.slicesFromPods(ctx, client.ObjectKey{Namespace: to.Namespace, Name: service})
	}
	for i := range items {
		items[i] = *withGatewayStatus(&items[i])
	}
	return items, err
}

func (t *transport) slicesFromPods(ctx context.Context, key client.ObjectKey) ([]unstructured.Unstructured, error) {
	service, err := t.get(ctx, corev1.SchemeGroupVersion.WithKind("Service"), key)
	selector := jsontree.Strings(service.Object, "spec", "selector")
	if err != nil || len(selector) == 0 {
		return nil, client.IgnoreNotFound(err)
	}
	pods, err := t.list(ctx, corev1.SchemeGroupVersion.WithKind("Pod"), key.Namespace, labels.SelectorFromSet(selector))
	var endpoints []any
	for _, pod := range pods {
		ready := slices.ContainsFunc(jsontree.List(pod.Object, "status", "conditions"), func(condition any) bool {
			return jsontree.String(condition, "type") == "Ready" && jsontree.String(condition, "status") == "True"
		})
		endpoints = append(endpoints, jsontree.Tree{"conditions": jsontree.Tree{"ready": ready, "terminating": pod.GetDeletionTimestamp() != nil}})
	}
	slice := unstructured.Unstructured{Object: jsontree.Tree{"endpoints": endpoints, "ports": jsontree.List(service.Object, "spec", "ports")}}
	return []unstructured.Unstructured{slice}, err
}

// standIn is the controllerName in a status that is shown and not stored.
const standIn = "trafficshift.dev/ctrlkittest"

func withGatewayStatus(route *unstructured.Unstructured) *unstructured.Unstructured {
	if route.GroupVersionKind().Group != "gateway.networking.k8s.io" || len(jsontree.List(route.Object, "status", "parents")) > 0 {
		return route
	}
	generation := max(route.GetGeneration(), 1) // A fake client counts no generations, and a status at 0 says nothing.
	var parents []any
	for _, ref := range jsontree.List(route.Object, "spec", "parentRefs") {
		var conditions []any
		for _, kind := range []string{"Accepted", "ResolvedRefs"} {
			conditions = append(conditions, jsontree.Tree{"type": kind, "status": "True", "observedGeneration": generation})
		}
		parents = append(parents, jsontree.Tree{"parentRef": ref, "controllerName": standIn, "conditions": conditions})
	}
	if parents == nil {
		return route
	}
	return &unstructured.Unstructured{Object: jsontree.With(jsontree.With(route.Object, generation, "metadata", "generation"), jsontree.Tree{"parents": parents}, "status")}
}

func withoutGatewayStatus(route *unstructured.Unstructured) *unstructured.Unstructured {
	if parents := jsontree.List(route.Object, "status", "parents"); len(parents) > 0 && jsontree.String(parents[0], "controllerName") == standIn {
		return &unstructured.Unstructured{Object: jsontree.With(route.Object, nil, "status")}
	}
	return route
}
