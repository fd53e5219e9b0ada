package kube

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/trafficshift/trafficshift/internal/attachment"
	"github.com/trafficshift/trafficshift/internal/kubeclient"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube/manifest"
	"github.com/trafficshift/trafficshift/ownership"
)

// This file says whom a policy or a stranger's route may concern. To wake one owner too many costs only a no-op.

// appendNeighbours adds the owners that an object of the mesh's cluster concerns, although they have no claim on it.
func (w Watch) appendNeighbours(ctx context.Context, owners []ownership.Owner, kind string, object metav1.Object) ([]ownership.Owner, error) {
	index, body := w.Cluster.indexFor(), contentOf(object)
	isRoute := false
	for _, watched := range w.Kinds {
		if a := (kubeclient.Address{Kind: watched, Namespace: object.GetNamespace(), Name: object.GetName()}); watched.Kind == kind {
			index.changed(ctx, a)
			if isRoute = holdsRoutes(watched); body == nil {
				body, _ = w.Cluster.api.Cached(ctx, a)
			}
		}
	}
	isPolicy := !isRoute && looksLikePolicy(kind, body)
	if isPolicy {
		w.Cluster.policies.forget(kind)
	}
	for _, watched := range w.Kinds {
		if !holdsRoutes(watched) || !isRoute && !isPolicy {
			continue
		}
		collection := kubeclient.Address{Kind: watched}
		if err := index.load(ctx, collection); err != nil {
			return owners, err
		}
		if isPolicy {
			owners = index.appendGuarded(owners, collection, nil)
		} else if watched.Kind == kind {
			owners = index.appendGuarded(owners, collection, manifest.HostsOf(body))
		}
		// Ingress controllers keep one definition of a Service for all routes.
		if sharesServices := slices.Contains([]string{"Ingress", "IngressRoute", "TraefikService"}, kind); sharesServices {
			eachService(body["spec"], "", object.GetNamespace(), func(namespace, name string) {
				owners = index.appendOwners(owners, collection, namespace, []string{name})
			})
		}
	}
	return owners, nil
}

func holdsRoutes(kind Kind) bool { return slices.Contains(routeKinds()[kind.Group], kind.Kind) }

// contentOf returns nil for an object of which there is only metadata.
func contentOf(object metav1.Object) Tree {
	body, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(object) // What cannot be converted has no content.
	if body["spec"] == nil {
		return nil
	}
	return body
}

func looksLikePolicy(kind string, body Tree) bool {
	hasTarget := slices.ContainsFunc(append(attachment.TargetFields(), "to"), func(field string) bool { return jsontree.Get(body, "spec", field) != nil })
	return hasTarget || attachment.IsNamedAsPolicy(kind) || kind == "EnvoyFilter"
}
