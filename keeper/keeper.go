// Package keeper keeps traffic at its goal between a host's calls.
//
// A router acts only when it is called, and rollout controllers make no call while a rollout is paused. A Keeper makes
// those calls: it ends waits, repairs drift, and diverts from a backend that has died. It needs only client-go.
package keeper

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/routing"
)

// Config configures New. The zero value works.
type Config struct {
	// Namespace limits the watches to one.
	Namespace string
	// Scope is for the routers that are made from records.
	Scope routing.Scope
	// Recover has Run take up the recorded goals of the owners that it matches. Without a Match, none is.
	Recover router.ClaimQuery
	// Gone is asked before each call that the Keeper makes by itself. An owner that is gone is finalized. After an error it counts as there.
	Gone func(ctx context.Context, owner ownership.Owner) (bool, error)
	// Changed is told of each call whose outcome differs from the one before, or that repairs drift. It is for waking the host, and must not call the Keeper.
	Changed func(owner ownership.Owner, result router.Result, err error)
}

// Goal is where an owner's traffic is to be.
type Goal struct {
	Owner ownership.Owner
	// Router should be made on the Keeper's Cluster.
	Router  router.Router
	Traffic router.Traffic
	// Finalize hands the routes back, in place of Traffic. Once that is Done, the goal is dropped.
	Finalize bool
	// Kinds are those of the router's providers, such as istio.Kinds(). Each is watched from the first goal that names it.
	Kinds []kube.Kind
}

// Keeper has at most one Goal for each owner, whatever its UID. It is safe for concurrent use, and no owner waits for another.
type Keeper struct {
	config  Config
	watches *watches
	// lifetime ends when Run does.
	lifetime context.Context
	stop     context.CancelFunc

	mu   sync.Mutex
	kept map[ownership.Owner]*kept
}

// New does no I/O.
func New(config *rest.Config, options Config) (_ *Keeper, err error) {
	if config == nil {
		return nil, &router.Error{Kind: router.ErrInvalid, Message: "the rest.Config is nil"}
	}
	k := &Keeper{config: options, kept: map[ownership.Owner]*kept{}}
	k.lifetime, k.stop = context.WithCancel(context.Background())
	if k.watches, err = newWatches(k.lifetime, config, options.Namespace, k.wake); err != nil {
		return nil, err
	}
	return k, nil
}

// Cluster is for the routers of goals. It reads from the Keeper's watches.
func (k *Keeper) Cluster() *kube.Cluster { return k.watches.cluster }

// Run recovers goals, and returns once ctx has ended and the Keeper has stopped for good. Among several replicas, only the leader may use its Keeper.
func (k *Keeper) Run(ctx context.Context) {
	for k.config.Recover.Match != nil && ctx.Err() == nil && k.recover(ctx) != nil {
		select {
		case <-ctx.Done():
		case <-time.After(maxBackoff):
		}
	}
	<-ctx.Done()
	k.stop()
	k.mu.Lock()
	owners := slices.Collect(maps.Keys(k.kept))
	k.mu.Unlock()
	for _, owner := range owners {
		k.Drop(owner)
	}
}

// Apply sets an owner's goal, and calls its router once. The Keeper goes on from there, also after an error.
func (k *Keeper) Apply(ctx context.Context, goal Goal) (router.Result, error) {
	if goal.Router == nil {
		return router.Result{}, &router.Error{Kind: router.ErrInvalid, Field: "Router", Message: "it is nil"}
	}
	if k.lifetime.Err() != nil {
		return router.Result{}, &router.Error{Kind: router.ErrRetry, Message: "the keeper has stopped"}
	}
	one := k.hold(goal.Owner, &goal)
	defer one.turn.Unlock()
	one.goal.Store(&goal)
	return k.call(ctx, one, goal)
}

// Drop forgets an owner's goal, and leaves its routes as they are. When it returns, no call for that owner is under way.
func (k *Keeper) Drop(owner ownership.Owner) {
	one := k.hold(owner, nil)
	defer one.turn.Unlock()
	k.forget(one)
}
