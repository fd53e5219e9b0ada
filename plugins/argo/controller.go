package main

import (
	"context"
	"sync"
	"time"

	"github.com/argoproj/argo-rollouts/pkg/apis/rollouts/v1alpha1"
	"github.com/go-logr/logr"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/trafficshift/trafficshift/keeper"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/routing"
)

const (
	rolloutKind = "Rollout"
	// workers is so many that an abort does not queue behind the steps of other Rollouts.
	workers     = 256
	callTimeout = 30 * time.Second
	maxBackoff  = 10 * time.Second
)

// controller gives the keeper each Rollout's goal, and cleans up after it. All that it holds can be read from the cluster again.
type controller struct {
	options
	keeper   *keeper.Keeper
	client   dynamic.Interface
	rollouts *rollouts
	queue    workqueue.TypedRateLimitingInterface[cache.ObjectName]

	mu      sync.Mutex
	tracked map[cache.ObjectName]*tracked
}

// tracked is what is known of one Rollout. Its lock is held for the whole of a call or a reconcile.
type tracked struct {
	mu  sync.Mutex
	key cache.ObjectName
	// forgotten is set once it has left the controller's map.
	forgotten bool

	goal *goal
	// isKept is set while the keeper has that goal.
	isKept bool
	notes  notes
	// reported is the last error of VerifyWeight that an Event was made for.
	reported string
	// heldSince is when SetWeight began to hold Argo, or else zero.
	heldSince time.Time

	mayHaveStaleClaims bool
	// goneSince is when the Rollout was first seen to be deleted.
	goneSince time.Time
}

// notes are what the earlier calls of one reconcile of Argo's have said.
type notes struct {
	resourceVersion string
	demand
}

// notesOn starts from the Rollout's status, since Argo may call SetWeight before UpdateHash.
func (t *tracked) notesOn(rollout *v1alpha1.Rollout) *notes {
	if t.notes.resourceVersion != rollout.ResourceVersion || t.notes.stableHash == "" {
		t.notes = notes{rollout.ResourceVersion, demand{stableHash: rollout.Status.StableRS, canaryHash: rollout.Status.CurrentPodHash}}
		if stored, has := demandInStatus(rollout); has && isPromoted(rollout) {
			t.notes.canaryHash = stored.canaryHash // After an undo, a weight is that of the revision that is being left.
		}
	}
	return &t.notes
}

func keyOf(rollout *v1alpha1.Rollout) cache.ObjectName { return cache.MetaObjectToName(rollout) }

func startController(ctx context.Context, config *rest.Config, o options) (*controller, error) {
	c := &controller{
		options: o, tracked: map[cache.ObjectName]*tracked{},
		queue: workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](100*time.Millisecond, maxBackoff)),
	}
	var err error
	if c.keeper, err = keeper.New(config, keeper.Config{Namespace: o.namespace, Scope: o.scope, Changed: logOutcomes(logr.FromContextOrDiscard(ctx))}); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.QPS = -1 // client-go's default of 5 a second would delay an abort. The server's own limits apply.
	if c.client, err = dynamic.NewForConfig(config); err != nil {
		return nil, err
	}
	if c.rollouts, err = watchRollouts(ctx, c.client, o, c.queue.Add); err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, c.queue.ShutDown)
	for range workers {
		go c.work(ctx)
	}
	go c.keeper.Run(ctx)
	go c.sweepForever(ctx)
	return c, nil
}

// installation is stored in every record, so it must never change. It lets a Rollout that is restored
// from a backup, under a new UID, take its routes back.
func (c *controller) installation() string {
	if c.instanceID == "" {
		return "argo-rollouts"
	}
	return "argo-rollouts/" + c.instanceID
}

func (c *controller) owns(owner ownership.Owner) bool {
	return owner.Kind == rolloutKind && owner.Installation == c.installation() && (c.namespace == "" || owner.Namespace == c.namespace)
}

// dropGoal has the keeper leave a Rollout's routes alone.
func (c *controller) dropGoal(t *tracked) {
	t.isKept = false
	c.keeper.Drop(ownership.Owner{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: rolloutKind, Namespace: t.key.Namespace, Name: t.key.Name, Installation: c.installation()})
}

func (c *controller) lock(key cache.ObjectName) (_ *tracked, unlock func()) {
	for {
		c.mu.Lock()
		t := c.tracked[key]
		if t == nil {
			t = &tracked{key: key}
			c.tracked[key] = t
		}
		c.mu.Unlock()
		if t.mu.Lock(); !t.forgotten {
			return t, t.mu.Unlock
		}
		t.mu.Unlock()
	}
}

// forget takes a Rollout that is locked.
func (c *controller) forget(t *tracked) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t.forgotten = true
	delete(c.tracked, t.key)
	c.queue.Forget(t.key)
}

func callContext(ctx context.Context, key cache.ObjectName) (context.Context, context.CancelFunc) {
	return context.WithTimeout(logr.NewContext(ctx, logr.FromContextOrDiscard(ctx).WithValues("rollout", key.String())), callTimeout)
}

func (c *controller) work(ctx context.Context) {
	for {
		key, shutDown := c.queue.Get()
		if shutDown {
			return
		}
		callCtx, cancel := callContext(ctx, key)
		if err := c.reconcile(callCtx, key); err != nil {
			logr.FromContextOrDiscard(callCtx).Error(nil, routing.Reword(err.Error()))
			c.queue.AddRateLimited(key)
		} else {
			c.queue.Forget(key)
		}
		cancel()
		c.queue.Done(key)
	}
}

func (c *controller) reconcile(ctx context.Context, key cache.ObjectName) error {
	t, unlock := c.lock(key)
	defer unlock()
	rollout, err := c.rollouts.get(ctx, key)
	switch {
	case err != nil:
		return err
	case rollout == nil || rollout.DeletionTimestamp != nil:
		c.dropGoal(t)
		return c.cleanUpDeleted(ctx, t)
	case !c.isOurs(rollout):
		t.goal = nil
		c.dropGoal(t)
		return c.releaseStale(ctx, t)
	}
	t.goneSince = time.Time{}
	if err := c.recoverGoal(ctx, t, rollout); err != nil || t.goal == nil {
		return err
	}
	if !t.isKept {
		_, _ = c.apply(ctx, t) // The keeper logs an error, and tries again.
	}
	if t.mayHaveStaleClaims {
		return c.releaseStale(ctx, t)
	}
	return nil
}
