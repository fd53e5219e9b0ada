package keeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

const (
	callTimeout = 30 * time.Second
	// resyncInterval bounds how long a change goes unnoticed if a watch is down. With the watches up, a resync makes no request.
	resyncInterval = 30 * time.Second
	// maxBackoff is short, since a canary may die while an error lasts.
	minBackoff, maxBackoff = 100 * time.Millisecond, 10 * time.Second
)

// kept is the state of one owner.
type kept struct {
	key ownership.Owner
	// goal is nil before the first, and once it has been dropped.
	goal atomic.Pointer[Goal]
	// isDue is set while a call of the Keeper's own waits for its turn, so that many events make one call.
	isDue atomic.Bool
	// waiting counts the host's calls that wait for their turn. They go first.
	waiting atomic.Int32
	// interrupt cancels the last call of the Keeper's own.
	interrupt atomic.Pointer[context.CancelFunc]

	// turn is held during a call, and guards what follows.
	turn      sync.Mutex
	forgotten bool
	timer     *time.Timer
	backoff   time.Duration
	outcome   string
}

func keyOf(owner ownership.Owner) ownership.Owner {
	owner.UID, owner.APIVersion = "", schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).Group
	return owner
}

// hold takes an owner's turn. A call that works toward another goal than next is cut short, so that an abort never waits for a step.
func (k *Keeper) hold(owner ownership.Owner, next *Goal) *kept {
	for key := keyOf(owner); ; {
		k.mu.Lock()
		one := cmp.Or(k.kept[key], &kept{key: key})
		k.kept[key] = one
		k.mu.Unlock()
		one.waiting.Add(1)
		goal, interrupt := one.goal.Load(), one.interrupt.Load()
		if goal != nil && interrupt != nil && (next == nil || next.Finalize != goal.Finalize || !next.Traffic.Equal(goal.Traffic)) {
			(*interrupt)()
		}
		one.turn.Lock()
		if one.waiting.Add(-1); !one.forgotten {
			return one
		}
		one.turn.Unlock()
	}
}

// forget needs the owner's turn.
func (k *Keeper) forget(one *kept) {
	if one.forgotten = true; one.timer != nil {
		one.timer.Stop()
	}
	one.goal.Store(nil)
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.kept, one.key)
}

func (k *Keeper) wake(owner ownership.Owner) {
	k.mu.Lock()
	one := k.kept[keyOf(owner)]
	k.mu.Unlock()
	if one != nil && !one.isDue.Swap(true) {
		go k.callByItself(one)
	}
}

func (k *Keeper) callByItself(one *kept) {
	one.turn.Lock()
	defer one.turn.Unlock()
	one.isDue.Store(false)
	stored := one.goal.Load()
	if stored == nil || k.lifetime.Err() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(k.lifetime, callTimeout)
	defer cancel()
	if one.interrupt.Store(&cancel); one.waiting.Load() > 0 {
		time.AfterFunc(minBackoff, func() { k.wake(stored.Owner) })
		return
	}
	goal := *stored
	if k.config.Gone != nil && !goal.Finalize {
		gone, err := k.config.Gone(ctx, goal.Owner)
		goal.Finalize = gone && err == nil
	}
	_, _ = k.call(ctx, one, goal) // Config.Changed is told, and an error is retried.
}

// call needs the owner's turn. It calls the router, and sets the time of the next call.
func (k *Keeper) call(ctx context.Context, one *kept, goal Goal) (result router.Result, err error) {
	watchErr := k.watches.start(ctx, goal)
	if goal.Finalize {
		result, err = goal.Router.Finalize(ctx)
	} else {
		result, err = goal.Router.Apply(ctx, goal.Traffic)
	}
	k.watches.startPolicies(ctx)
	next := cmp.Or(result.RequeueAfter, resyncInterval)
	if err != nil || watchErr != nil {
		one.backoff = min(max(2*one.backoff, minBackoff), maxBackoff)
		next = min(next, one.backoff)
	} else {
		one.backoff = 0
	}
	if one.timer != nil {
		one.timer.Stop()
	}
	one.timer = time.AfterFunc(next, func() { k.wake(goal.Owner) })
	if goal.Finalize && result.Done && err == nil {
		// A host may finalize in every reconcile. To wake it when there was nothing to do would have it spin.
		if k.forget(one); one.outcome == "" && len(result.Changes) == 0 {
			return result, nil
		}
	}
	outcome, wasCutShort := fmt.Sprint(result.Done, result.Reason, result.Message, err), errors.Is(ctx.Err(), context.Canceled)
	if (outcome != one.outcome || len(result.Drift) > 0) && !wasCutShort && k.config.Changed != nil {
		one.outcome = outcome
		k.config.Changed(goal.Owner, result, err)
	}
	return result, err
}
