package ctrlkit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"
)

// discoveryInterval is how often a kind that is not installed, or a new kind of policy, is looked for.
const discoveryInterval = 10 * time.Second

// Owners says which owners a controller reconciles.
type Owners struct {
	Kind schema.GroupKind
	// Installation is that of their ownership.Owner.
	Installation string
}

func (o Owners) include(owner ownership.Owner) bool {
	return schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind() == o.Kind && owner.Installation == o.Installation
}

// Source is for a builder's WatchesRawSource. It wakes an owner when an object that it has claimed changes, when a neighbour's route
// does, and when the Service, the endpoints or the pods of one of its backends do. A kind whose CRD is installed later is watched from then on.
// With NewCache, so is each kind of policy that routers come to need, if that is allowed.
func (c *Connection) Source(owners Owners) source.SyncingSource {
	all := &sources{connection: c, owners: owners}
	for _, kind := range slices.Concat(without(c.watch().Kinds, c.absentAtFirst...), c.workloadKinds) {
		all.fromTheStart = append(all.fromTheStart, all.of(kind))
	}
	return all
}

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// sources is one for each kind.
type sources struct {
	connection   *Connection
	owners       Owners
	fromTheStart []source.SyncingSource
}

func (all *sources) of(kind kube.Kind) source.SyncingSource {
	c := all.connection
	return source.Kind(c.informers, c.cache.emptyOf(kind).object, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, object client.Object) (requests []reconcile.Request) {
		owners, err := c.watch().Owners(ctx, kind.Kind, object)
		if err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Cannot find the owners of an object", "kind", kind.Kind, "namespace", object.GetNamespace(), "name", object.GetName())
		}
		for _, owner := range owners {
			if all.owners.include(owner) {
				requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKey{Namespace: owner.Namespace, Name: owner.Name}})
			}
		}
		return requests
	}))
}

func (all *sources) Start(ctx context.Context, q queue) (err error) {
	for _, s := range all.fromTheStart {
		err = errors.Join(err, s.Start(ctx, q))
	}
	for _, kind := range all.connection.absentAtFirst {
		go all.startOnceInstalled(ctx, q, kind)
	}
	go all.followPolicies(ctx, q)
	return err
}

func (all *sources) startOnceInstalled(ctx context.Context, q queue, kind kube.Kind) {
	var served []kube.Kind
	err := wait.PollUntilContextCancel(ctx, discoveryInterval, false, func(ctx context.Context) (bool, error) {
		served, _ = all.connection.Cluster.Served(ctx, kind) // What fails is tried again.
		return len(served) > 0, nil
	})
	if err == nil && all.startLate(ctx, q, served[0]) {
		all.connection.startCaching(ctx, served[0])
	}
}

// followPolicies watches the kinds of policy that routers come to need. They list a kind that cannot be watched.
func (all *sources) followPolicies(ctx context.Context, q queue) {
	c := all.connection
	var started []kube.Kind
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		kinds, _ := c.Cluster.PolicyKinds(ctx) // What fails is tried again.
		for _, kind := range without(kinds, started...) {
			if started = append(started, kind); coversCluster(c.informers, c.cache.scheme, []kube.Kind{kind}) && all.startLate(ctx, q, kind) {
				c.cache.kinds.Store(kind.GroupVersionKind, c.cache.emptyOf(kind))
			}
		}
	}, discoveryInterval)
}

// startLate returns once a kind has synced. Routers must not read it from the cache sooner, since a read would wait for it.
func (all *sources) startLate(ctx context.Context, q queue, kind kube.Kind) (hasSynced bool) {
	late := all.of(kind)
	err := errors.Join(late.Start(ctx, q), late.WaitForSync(ctx))
	if err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Cannot watch a kind", "kind", kind.Kind)
	}
	return err == nil && ctx.Err() == nil
}

func (all *sources) WaitForSync(ctx context.Context) (err error) {
	for _, s := range all.fromTheStart {
		err = errors.Join(err, s.WaitForSync(ctx))
	}
	return err
}

// String is what the controller logs as it starts.
func (all *sources) String() string {
	return fmt.Sprintf("trafficshift source: %d kinds", len(all.fromTheStart))
}
