package kubeclient

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/trafficshift/trafficshift/router"
)

// Freshness says which earlier reads will do.
type Freshness struct {
	// Now is by the router's clock, and Lifetime is how old a read may be by that.
	Now      time.Time
	Lifetime time.Duration
	// Since, unless it is zero, is when a read must have begun at the earliest, by the system's clock.
	Since time.Time
}

// SharedReads has the last result of each read that all the routers of a Cluster need. Those that ask
// at the same time wait for one request.
type SharedReads[K comparable, V any] struct {
	mu      sync.Mutex
	reads   map[K]*sharedRead[V]
	sweptAt time.Time
	// longest is the longest lifetime that has been asked for.
	longest time.Duration
}

type sharedRead[V any] struct {
	// began is by the system's clock, and at by the router's.
	began, at time.Time
	// done is closed once value and err are set.
	done  chan struct{}
	value V
	err   error
}

func (r *sharedRead[V]) isFresh(f Freshness) bool {
	age := f.Now.Sub(r.at)
	return age > -f.Lifetime && age < f.Lifetime && !r.began.Before(f.Since)
}

// Get calls read unless an earlier result will do. Of errors, only a missing right is remembered.
func (s *SharedReads[K, V]) Get(ctx context.Context, key K, f Freshness, read func() (V, error)) (V, error) {
	for {
		r, isOurs := s.join(key, f)
		if isOurs {
			if r.value, r.err = read(); r.err != nil && !errors.Is(r.err, router.ErrForbidden) {
				s.Forget(func(other K) bool { return other == key })
			}
			close(r.done)
			return r.value, r.err
		}
		select {
		case <-ctx.Done():
			return *new(V), &router.Error{Kind: router.ErrRetry, Cause: ctx.Err()}
		case <-r.done:
		}
		if r.err == nil || errors.Is(r.err, router.ErrForbidden) {
			return r.value, r.err
		}
	}
}

// join returns a read that will do. If isOurs is set, the caller has to make it.
func (s *SharedReads[K, V]) join(key K, f Freshness) (_ *sharedRead[V], isOurs bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.reads[key]; r != nil && r.isFresh(f) {
		return r, false
	}
	if s.reads == nil {
		s.reads = map[K]*sharedRead[V]{}
	}
	now := time.Now()
	if s.longest = max(s.longest, f.Lifetime); now.Sub(s.sweptAt) > s.longest {
		s.sweptAt = now
		maps.DeleteFunc(s.reads, func(_ K, r *sharedRead[V]) bool { return now.Sub(r.began) > s.longest })
	}
	s.reads[key] = &sharedRead[V]{began: now, at: f.Now, done: make(chan struct{})}
	return s.reads[key], true
}

// Forget has the next Get read again, for the keys that are stale.
func (s *SharedReads[K, V]) Forget(isStale func(K) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.reads, func(key K, _ *sharedRead[V]) bool { return isStale(key) })
}
