package kubeclient

import (
	"context"
	"sync"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/router"
)

// Locks makes the routers of one process take turns on an object.
type Locks struct {
	mu       sync.Mutex
	byObject map[diff.Ref]*objectLock
}

// objectLock is a mutex whose wait can be cancelled. Whoever has put a value in token holds it.
type objectLock struct {
	token chan struct{}
	// users counts the holder and the waiters, so that an idle lock can be deleted.
	users int
}

// Acquire waits for an object's turn, or for the context to end.
func (l *Locks) Acquire(ctx context.Context, ref diff.Ref) error {
	l.mu.Lock()
	if l.byObject == nil {
		l.byObject = map[diff.Ref]*objectLock{}
	}
	lock := l.byObject[ref]
	if lock == nil {
		lock = &objectLock{token: make(chan struct{}, 1)}
		l.byObject[ref] = lock
	}
	lock.users++
	l.mu.Unlock()
	select {
	case lock.token <- struct{}{}:
		return nil
	case <-ctx.Done():
		l.removeUser(ref)
		return &router.Error{Kind: router.ErrRetry, Object: ref, Message: "another router is writing it", Cause: ctx.Err()}
	}
}

// Release ends a turn.
func (l *Locks) Release(ref diff.Ref) {
	lock := l.removeUser(ref)
	<-lock.token
}

func (l *Locks) removeUser(ref diff.Ref) *objectLock {
	l.mu.Lock()
	defer l.mu.Unlock()
	lock := l.byObject[ref]
	lock.users--
	if lock.users == 0 {
		delete(l.byObject, ref)
	}
	return lock
}
