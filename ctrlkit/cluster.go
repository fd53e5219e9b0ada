// Package ctrlkit connects trafficshift to controller-runtime: a manager's cluster and cache, watches
// that wake the right owners, a result or an error as a requeue and a condition, Events and metrics.
//
// Package ctrlkittest runs real routers on controller-runtime's fake client.
package ctrlkit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// Connection is a cluster whose routers read from controller-runtime's cache.
type Connection struct {
	// Cluster is what a provider's New takes.
	Cluster *kube.Cluster

	informers cache.Cache
	cache     *managerCache
	// meshKinds are those of the caller's that the cluster serves.
	meshKinds []kube.Kind
}

// Connect returns the Connection to a manager's cluster, or to any other cluster.Cluster. kinds are
// those of the providers in use, such as istio.Kinds(). They are cached, and so are kube.WorkloadKinds.
//
// Call it before the manager starts. A kind that is not installed by then is neither cached nor watched.
// The cache may be kept to some namespaces, but must not select objects of these kinds by label or field.
func Connect(ctx context.Context, c cluster.Cluster, kinds ...kube.Kind) (*Connection, error) {
	if c == nil {
		return nil, &router.Error{Kind: router.ErrInvalid, Message: "the cluster is nil"}
	}
	connection := &Connection{informers: c.GetCache(), cache: &managerCache{reader: c.GetCache()}}
	var err error
	if connection.Cluster, err = kube.Connect(c.GetConfig(), kube.WithHTTPClient(c.GetHTTPClient()), kube.WithCache(connection.cache)); err != nil {
		return nil, err
	}
	kinds = slices.DeleteFunc(slices.Clone(kinds), func(kind kube.Kind) bool { return slices.Contains(kube.WorkloadKinds(), kind) })
	if connection.meshKinds, err = connection.Cluster.Served(ctx, kinds...); err != nil {
		return nil, err
	}
	connection.cache.kinds = emptyKinds(c.GetScheme(), connection.meshKinds)
	return connection, nil
}

// Owners says which owners a controller reconciles.
type Owners struct {
	Kind schema.GroupKind
	// Installation is that of their ownership.Owner.
	Installation string
}

func (o Owners) include(owner ownership.Owner) bool {
	return schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind() == o.Kind && owner.Installation == o.Installation
}

// Source is for a builder's WatchesRawSource. It wakes an owner when an object that it has claimed
// changes, and when the Service, the endpoints or the pods of one of its backends do.
func (c *Connection) Source(owners Owners) source.SyncingSource {
	var all sources
	for kind, empty := range c.cache.kinds {
		all = append(all, source.Kind(c.informers, empty.object, handler.EnqueueRequestsFromMapFunc(c.requestsFor(kind.Kind, owners))))
	}
	return all
}

func (c *Connection) requestsFor(kind string, wanted Owners) handler.MapFunc {
	watch := kube.Watch{Cluster: c.Cluster, Kinds: c.meshKinds}
	return func(ctx context.Context, object client.Object) (requests []reconcile.Request) {
		owners, err := watch.Owners(ctx, kind, object)
		if err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Cannot find the owners of an object", "kind", kind, "namespace", object.GetNamespace(), "name", object.GetName())
		}
		for _, owner := range owners {
			if wanted.include(owner) {
				requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKey{Namespace: owner.Namespace, Name: owner.Name}})
			}
		}
		return requests
	}
}

// sources is several as one.
type sources []source.SyncingSource

func (all sources) Start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) (err error) {
	for _, s := range all {
		err = errors.Join(err, s.Start(ctx, queue))
	}
	return err
}

func (all sources) WaitForSync(ctx context.Context) (err error) {
	for _, s := range all {
		err = errors.Join(err, s.WaitForSync(ctx))
	}
	return err
}

// String is what the controller logs as it starts.
func (all sources) String() string { return fmt.Sprintf("trafficshift source: %d kinds", len(all)) }
