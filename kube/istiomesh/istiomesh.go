// Package istiomesh has what both providers that Istio can serve need: what a mesh reaches beyond a cluster's pods, and its EnvoyFilters.
package istiomesh

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

const (
	kindWorkloadEntry = "WorkloadEntry"
	kindNamespace     = "Namespace"
)

// DefaultRootNamespace is where Istio is installed, unless its operator chose otherwise.
const DefaultRootNamespace = "istio-system"

// Kinds returns those that Beyond reads.
func Kinds() []kube.Kind {
	return []kube.Kind{
		{GroupVersionKind: schema.GroupVersionKind{Group: "networking.istio.io", Version: "v1", Kind: kindWorkloadEntry}, Resource: "workloadentries"},
		{GroupVersionKind: schema.GroupVersionKind{Version: "v1", Kind: kindNamespace}, Resource: "namespaces"},
	}
}

// Beyond is for a driver.Mesh. What may not be read is taken to be absent, since a diversion must not wait for a right.
func Beyond(ctx context.Context, view kube.View, query driver.BeyondQuery, rootNamespace string) (beyond driver.Beyond, _ error) {
	entries, err := view.List(ctx, kindWorkloadEntry, query.Namespace)
	if errors.Is(err, router.ErrForbidden) {
		view.Warn(router.Warning{Kind: router.WarningCannotRead, Message: "A backend without pods may still serve from machines. " +
			"Checking takes the verb \"list\" on \"workloadentries\" in API group \"networking.istio.io\"."})
	} else if err != nil {
		return beyond, err
	}
	beyond.Machines = slices.ContainsFunc(entries, func(entry *kube.Object) bool { return !entry.Deleting && serves(entry.Body, query.Selector) })
	if beyond.Machines || !query.Stable {
		return beyond, nil
	}
	root, err := view.Get(ctx, diff.Ref{Kind: kindNamespace, Name: rootNamespace})
	if errors.Is(err, router.ErrForbidden) {
		err = nil
	}
	beyond.OtherClusters = root != nil && spansClusters(root.Body)
	return beyond, err
}

// serves reports whether a WorkloadEntry has some labels, and has not failed its health check.
func serves(entry kube.Tree, selector map[string]string) bool {
	labels := pool.Merged(jsontree.Strings(entry, "spec", "labels"), jsontree.Strings(entry, "metadata", "labels"))
	unhealthy := slices.ContainsFunc(jsontree.List(entry, "status", "conditions"), func(condition any) bool {
		return jsontree.String(condition, "type") == "Healthy" && jsontree.String(condition, "status") != "True"
	})
	return pool.Contains(labels, selector) && !unhealthy
}

// spansClusters reports whether Istio's namespace has a mark that a mesh of several networks or clusters needs.
func spansClusters(namespace kube.Tree) bool {
	return jsontree.String(namespace, "metadata", "labels", "topology.istio.io/network") != "" ||
		jsontree.String(namespace, "metadata", "annotations", "topology.istio.io/controlPlaneClusters") != ""
}
