package kube

import (
	"cmp"
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trafficshift/trafficshift/internal/kubeclient"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/ownership"
)

// Watch maps the objects that a controller watches back to the owners that it should wake.
// With a cache, an event costs the same among any number of objects. Without one, each event lists.
type Watch struct {
	Cluster *Cluster
	// Workloads is the cluster of the Services and Pods, if that is not Cluster.
	Workloads *Cluster
	// Kinds are those of the provider's that are watched in Cluster.
	Kinds []Kind
}

// Owners returns all who have a claim on an object, however it is owned. For a Service, or an
// EndpointSlice or Pod of one, it adds those whose Traffic names the Service. Any Pod
// wakes those who have an InferencePool in its namespace. For a policy, or someone else's route, it
// adds those whose copies, clones or splits that may make unsafe. Call it for every event of a policy that
// you watch, so that routers read its kind again. Call it for every
// event of Services and of Kinds, which keeps its index current, and for both sides of an update, so
// that an edit which wipes a claim still wakes its owner.
func (w Watch) Owners(ctx context.Context, kind string, object metav1.Object) ([]ownership.Owner, error) {
	if err := checkCluster(w.Cluster, w.Workloads); err != nil || object == nil {
		return nil, err
	}
	owners := marksOf(jsontree.Tree{"annotations": jsontree.FromStrings(object.GetAnnotations())}).Owners()
	ownIndex, workloadIndex := w.Cluster.indexFor(), cmp.Or(w.Workloads, w.Cluster).indexFor()
	services := kubeclient.Address{Kind: kubeclient.ServiceKind(), Namespace: object.GetNamespace()}
	var names []string
	switch kind {
	case kubeclient.ServiceKind().Kind:
		workloadIndex.changed(ctx, kubeclient.Address{Kind: kubeclient.ServiceKind(), Namespace: object.GetNamespace(), Name: object.GetName()})
		names = []string{object.GetName()}
	case kubeclient.SliceKind().Kind:
		names = []string{object.GetLabels()[kubeclient.ServiceNameLabel]}
	case kubeclient.PodKind().Kind:
	default:
		return w.appendNeighbours(ctx, owners, kind, object)
	}
	if err := workloadIndex.load(ctx, services); err != nil {
		return owners, err
	}
	if kind == kubeclient.PodKind().Kind {
		names = append(workloadIndex.servicesSelecting(services, object.GetLabels()), record.AnyPool)
	}
	owners = workloadIndex.appendOwners(owners, services, object.GetNamespace(), names)
	for _, watched := range w.Kinds {
		if err := ownIndex.load(ctx, kubeclient.Address{Kind: watched}); err != nil {
			return owners, err
		}
		owners = ownIndex.appendOwners(owners, kubeclient.Address{Kind: watched}, object.GetNamespace(), names)
	}
	return owners, nil
}
