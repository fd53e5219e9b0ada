// Package istiomesh has what both providers that Istio can serve need: what a mesh reaches beyond a cluster's pods, and its EnvoyFilters.
package istiomesh

import (
	"context"
	"errors"
	"slices"
	"time"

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

// Settle is how long Istio's proxies are given to learn of a change. istiod may hold a push back for 10 seconds.
const Settle = 15 * time.Second

// Rights returns what Beyond and CheckEnvoyFilters need for a Traffic, as for a kube.RightsLister.
func Rights(want router.Traffic, namespace string) []kube.Access {
	rights := []kube.Access{{Kind: Kinds()[0], Namespace: namespace, Verbs: []string{"list"}}}
	hasMatch := slices.ContainsFunc(want.Canaries, func(c router.Canary) bool { return len(c.Match) > 0 || c.Mirror != nil })
	if hasMatch || want.Sticky != nil || slices.ContainsFunc(want.Backends(), func(b router.Backend) bool { return len(b.Revision) > 0 }) {
		rights = append(rights, kube.Access{Kind: envoyFilterKind(), Verbs: []string{"list"}})
	}
	return rights
}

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
