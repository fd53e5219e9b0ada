package engine

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router/driver"
)

const (
	// doubtLifetime is how long a write that got no answer may still be found to have landed.
	doubtLifetime = time.Hour
	// maxRemembered bounds memory. Finalize drops its claim, but some owners are never finalized.
	maxRemembered = 1 << 16
)

// Memory is what a process knows of its own writes, and no record can say: which got no answer, and which the server
// undid. The zero value is ready, and it is safe for concurrent use.
type Memory struct {
	mu     sync.Mutex
	claims map[string]*claimMemory
}

type claimMemory struct {
	// unanswered has when each such write was first seen to have landed, or 0, by the time at which it was built.
	unanswered map[int64]int64
	undone     map[diff.Ref]undoneWrites
}

// undoneWrites are those that the server would undo again, as long as their object stays in the same state.
type undoneWrites struct {
	state    jsontree.Hash
	purposes []jsontree.Hash
	err      error
}

// read calls use with what is known of a claim, if anything is. m may be nil.
func (m *Memory) read(claim string, use func(*claimMemory)) {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if known := m.claims[claim]; known != nil {
		use(known)
	}
}

// note is read for a claim of which nothing may be known yet.
func (m *Memory) note(claim string, use func(*claimMemory)) {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.claims) >= maxRemembered {
		m.claims = nil
	}
	if m.claims[claim] == nil {
		m.claims = record.With(m.claims, claim, new(claimMemory))
	}
	use(m.claims[claim])
}

func (m *Memory) forget(claim string) {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if delete(m.claims, claim); len(m.claims) == 0 {
		m.claims = nil // An emptied map would keep its memory.
	}
}

// LandedBy implements wait.Landings. A write that got no answer may have landed at any time until it was seen.
func (e *engine[B]) LandedBy(since, now int64) (landed int64) {
	landed = since
	e.memory.read(e.config.Identity.ID, func(m *claimMemory) {
		if seen, isInDoubt := m.unanswered[since]; isInDoubt && now-since < doubtLifetime.Milliseconds() {
			landed = min(cmp.Or(seen, now), now)
			m.unanswered[since] = landed
		}
	})
	return landed
}

// noteUnanswered is told when such a write was built.
func (e *engine[B]) noteUnanswered(built int64) {
	e.memory.note(e.config.Identity.ID, func(m *claimMemory) {
		maps.DeleteFunc(m.unanswered, func(earlier, _ int64) bool { return built-earlier > doubtLifetime.Milliseconds() })
		m.unanswered = record.With(m.unanswered, built, 0)
	})
}

// stateOf changes with an object's content and marks, and not with its status.
func stateOf[B any](object *driver.Object[B], claim string) jsontree.Hash {
	if object == nil {
		return 0
	}
	if object.Generation == 0 {
		return jsontree.Seed.Text(object.Version)
	}
	return jsontree.Seed.Text(object.UID).Uint(uint64(object.Generation)).Text(object.Marks.Claims[claim].Record)
}

// noteUndone is told of a write that turned one state of an object into another, and not into what was sent.
func (e *engine[B]) noteUndone(before, stored *driver.Object[B], purpose jsontree.Hash, err error) {
	e.memory.note(e.config.Identity.ID, func(m *claimMemory) {
		purposes := []jsontree.Hash{purpose}
		if earlier := m.undone[stored.Ref]; earlier.state == stateOf(before, e.config.Identity.ID) {
			purposes = append(purposes, earlier.purposes...)
		}
		m.undone = record.With(m.undone, stored.Ref, undoneWrites{stateOf(stored, e.config.Identity.ID), purposes, err})
	})
}

// wouldBeUndone returns the error of an earlier write to a live object, unless anything has changed since.
func (e *engine[B]) wouldBeUndone(live *driver.Object[B], purpose func() jsontree.Hash) (err error) {
	var earlier undoneWrites
	if live != nil {
		e.memory.read(e.config.Identity.ID, func(m *claimMemory) { earlier = m.undone[live.Ref] })
	}
	if earlier.err != nil && earlier.state == stateOf(live, e.config.Identity.ID) && slices.Contains(earlier.purposes, purpose()) {
		return earlier.err
	}
	return nil
}
