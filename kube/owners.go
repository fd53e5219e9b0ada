package kube

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/trafficshift/trafficshift/internal/jsontree"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/ownership"
)

// Watch maps the objects that a controller watches back to the owners that it should wake.
// It lists for every event, so its clusters should have caches.
type Watch struct {
	Cluster *Cluster
	// Workloads is the cluster of the Services and Pods, if that is not Cluster.
	Workloads *Cluster
	// Kinds are those of the provider's that are watched in Cluster.
	Kinds []Kind
}

// Owners returns all who have a claim on an object, however it is owned. For a Service, or an
// EndpointSlice or Pod of one, it adds those whose Traffic names the Service. Call it for both
// sides of an update, so that an edit which wipes a claim still wakes its owner.
func (w Watch) Owners(ctx context.Context, kind string, object metav1.Object) ([]ownership.Owner, error) {
	if err := checkCluster(w.Cluster, w.Workloads); err != nil || object == nil {
		return nil, err
	}
	owners := record.Owners(marksOf(jsontree.Tree{"annotations": jsontree.FromStrings(object.GetAnnotations())}))
	services, err := w.servicesOf(ctx, kind, object)
	if err != nil || len(services) == 0 {
		return owners, err
	}
	claimed := labels.ValidatedSetSelector{ownership.ClaimedLabel: "true"}
	holders, err := cmp.Or(w.Workloads, w.Cluster).list(ctx, address{kind: serviceKind(), namespace: object.GetNamespace()}, claimed, false)
	for i := 0; i < len(w.Kinds) && err == nil; i++ {
		var more []Tree
		more, err = w.Cluster.list(ctx, address{kind: w.Kinds[i]}, claimed, false)
		holders = append(holders, more...)
	}
	for _, holder := range holders {
		marks := marksOf(jsontree.Map(holder, "metadata"))
		for _, service := range services {
			for _, owner := range record.OwnersOfBackend(marks, object.GetNamespace(), service) {
				if !slices.Contains(owners, owner) {
					owners = append(owners, owner)
				}
			}
		}
	}
	return owners, err
}

// servicesOf names the Services whose readiness depends on an object.
func (w Watch) servicesOf(ctx context.Context, kind string, object metav1.Object) (names []string, _ error) {
	switch kind {
	case serviceKind().Kind:
		return []string{object.GetName()}, nil
	case sliceKind().Kind:
		return []string{object.GetLabels()[serviceNameLabel]}, nil
	case podKind().Kind:
		services, err := cmp.Or(w.Workloads, w.Cluster).list(ctx, address{kind: serviceKind(), namespace: object.GetNamespace()}, labels.Everything(), false)
		for _, service := range services {
			// A pinned Service waits for pods that it does not select yet.
			selector := unpinnedSelector(objectOf(serviceKind().Kind, service))
			if len(selector) > 0 && labels.ValidatedSetSelector(selector).Matches(labels.Set(object.GetLabels())) {
				names = append(names, jsontree.String(service, "metadata", "name"))
			}
		}
		return names, err
	}
	return nil, nil
}
