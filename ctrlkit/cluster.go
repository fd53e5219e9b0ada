// Package ctrlkit connects trafficshift to controller-runtime: a manager's cluster and cache, watches
// that wake the right owners, a result or an error as a requeue and a condition, Events and metrics.
//
// Package ctrlkittest runs real routers on controller-runtime's fake client.
package ctrlkit

import (
	"context"
	"slices"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/controller"

	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

// ControllerOptions is for a builder's WithOptions. It has so many workers that an abort does not queue behind the steps
// of other rollouts, and a deadline for each reconcile. By default a controller has one worker, and no deadline.
func ControllerOptions() controller.Options {
	return controller.Options{MaxConcurrentReconciles: 256, ReconciliationTimeout: time.Minute}
}

// Connection is a cluster whose routers read from controller-runtime's cache.
type Connection struct {
	// Cluster is what a provider's New takes.
	Cluster *kube.Cluster

	informers cache.Cache
	cache     *managerCache
	// absentAtFirst are the caller's kinds that the cluster did not serve when it was connected.
	absentAtFirst []kube.Kind
	// workloadKinds are those of kube.WorkloadKinds that are cached.
	workloadKinds []kube.Kind

	mu sync.Mutex
	// meshKinds are the caller's kinds that are cached, at the versions that the cluster serves.
	meshKinds []kube.Kind
}

// Connect returns the Connection to a manager's cluster, or to any other cluster.Cluster. kinds are those of the
// providers in use, such as istio.Kinds(), and of any owned.Set. They are cached, and so are kube.WorkloadKinds. Call it before the manager starts.
func Connect(ctx context.Context, c cluster.Cluster, kinds ...kube.Kind) (*Connection, error) {
	return connect(ctx, c, kinds, kube.WorkloadKinds())
}

// ConnectSets is Connect for a controller that has an owned.Set and no router. It caches and watches no kind but those given.
func ConnectSets(ctx context.Context, c cluster.Cluster, kinds ...kube.Kind) (*Connection, error) {
	return connect(ctx, c, kinds, slices.DeleteFunc(slices.Clone(kinds), func(kind kube.Kind) bool { return !isWorkloadKind(kind) }))
}

func connect(ctx context.Context, c cluster.Cluster, kinds, workloadKinds []kube.Kind) (*Connection, error) {
	if c == nil {
		return nil, &router.Error{Kind: router.ErrInvalid, Message: "the cluster is nil"}
	}
	kinds = slices.DeleteFunc(slices.Clone(kinds), isWorkloadKind)
	connection, withCache := &Connection{informers: c.GetCache(), cache: &managerCache{reader: c.GetCache(), scheme: c.GetScheme()}}, kube.WithCache
	if coversCluster(c.GetCache(), c.GetScheme(), slices.Concat(kinds, workloadKinds)) {
		withCache = kube.WithClusterCache
	}
	var err error
	if connection.Cluster, err = kube.Connect(c.GetConfig(), kube.WithHTTPClient(c.GetHTTPClient()), withCache(connection.cache)); err != nil {
		return nil, err
	}
	served, err := connection.Cluster.Served(ctx, kinds...)
	if err != nil {
		return nil, err
	}
	for _, kind := range slices.Concat(served, workloadKinds) {
		connection.startCaching(ctx, kind)
	}
	connection.absentAtFirst, connection.workloadKinds = without(kinds, served...), workloadKinds
	return connection, nil
}

// KindsOf returns the kinds of some typed or unstructured objects, for Connect.
func KindsOf(c cluster.Cluster, objects ...client.Object) (kinds []kube.Kind, _ error) {
	for _, object := range objects {
		kind, err := apiutil.GVKForObject(object, c.GetScheme())
		if err != nil {
			return nil, &router.Error{Kind: router.ErrInvalid, Cause: err}
		}
		mapping, err := c.GetRESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
		if err != nil {
			return nil, &router.Error{Kind: router.ErrUnsupported, Cause: err}
		}
		kinds = append(kinds, kube.Kind{GroupVersionKind: kind, Resource: mapping.Resource.Resource})
	}
	return kinds, nil
}

// without returns the kinds that are not among some others, at any version.
func without(kinds []kube.Kind, others ...kube.Kind) []kube.Kind {
	return slices.DeleteFunc(slices.Clone(kinds), func(kind kube.Kind) bool {
		return slices.ContainsFunc(others, func(other kube.Kind) bool { return other.GroupKind() == kind.GroupKind() })
	})
}

func (c *Connection) startCaching(ctx context.Context, kind kube.Kind) {
	if kind.Kind != "Pod" {
		// It fails if an earlier Connection has added the index. After any other failure, routers go through the whole kind.
		_ = c.informers.IndexField(ctx, c.cache.emptyOf(kind).object, indexName, func(object client.Object) []string { return kube.IndexKeys(object) })
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, had := c.cache.kinds.LoadOrStore(kind.GroupVersionKind, c.cache.emptyOf(kind)); !had && !isWorkloadKind(kind) {
		c.meshKinds = append(slices.Clip(c.meshKinds), kind)
	}
}

func (c *Connection) watch() kube.Watch {
	c.mu.Lock()
	defer c.mu.Unlock()
	return kube.Watch{Cluster: c.Cluster, Kinds: c.meshKinds}
}
