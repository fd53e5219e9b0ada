// Package safety decides what may change now without losing a request: which shares a route may
// have, which Services may select other pods, and which destinations may be removed.
//
// It writes nothing. What it cannot know from its arguments it asks of Lookups.
package safety

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/match"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/wait"
	"github.com/trafficshift/trafficshift/router"
)

// Lookups answers the questions that cost a request. They are asked only when the answer matters.
type Lookups interface {
	// Health says whether a backend can serve. percent is the share that is wanted for it.
	Health(ctx context.Context, backend router.Backend, percent float64) (router.Health, error)
	// References lists where everyone's routes lead.
	References(ctx context.Context) ([]Reference, error)
	// Peers returns what the other members of a combination route to, if there are any.
	Peers(ctx context.Context) ([]router.Observation, error)
}

// Reference is a target or a mirror of anyone's route.
type Reference struct {
	Target pool.Target
	Object diff.Ref
	Route  string
	// HasTraffic is set if it gets requests.
	HasTraffic bool
}

// Serves is the readiness rule: it reports whether a backend of this health may be sent requests.
// The empty Health is that of a backend which nobody has asked about.
func Serves(health router.Health) bool {
	return health != router.Empty && health != router.Missing && health != ""
}

// hasCapacity reports whether a backend of this health may be sent more requests than it has.
func hasCapacity(health router.Health) bool { return Serves(health) && health != router.Limited }

// State is what is known of one backend.
type State struct {
	// Index is the backend's place in pool.Backends.
	Index   int
	Backend router.Backend
	// Health is empty for a backend that neither has traffic nor is to get any.
	Health router.Health
	// Seen is nil unless the backend has been seen with ready pods, now or in an earlier call.
	Seen *record.Serving
	// Settling is how long proxies may yet need to learn of it.
	Settling time.Duration
	// AwaitsRetarget is set for a canary whose Service must lose its traffic before it may select
	// the new revision.
	AwaitsRetarget bool
	// UserSubset is as in pool.Backend.
	UserSubset bool
}

// Serves reports whether the backend may be sent requests.
func (s State) Serves() bool { return Serves(s.Health) }

// routable reports whether proxies know the backend as what it is meant to be.
func (s State) routable() bool { return s.Settling == 0 && !s.AwaitsRetarget }

// CanGain reports whether the backend may be given more traffic.
func (s State) CanGain() bool { return s.routable() && hasCapacity(s.Health) }

// emptied reports whether the backend was seen serving, and does so no longer.
func (s State) emptied() bool { return s.Seen != nil && s.Health != "" && !s.Serves() }

// needsDiverting reports whether the backend's share belongs elsewhere for now: it has emptied,
// or is back but has not settled.
func (s State) needsDiverting() bool {
	return s.emptied() || s.wasDiverted() && s.Settling > 0
}

func (s State) wasDiverted() bool { return s.Seen != nil && s.Seen.Diverted }

// States has the State of every backend, in the order of pool.Backends.
type States []State

// stable returns the state of the stable backend, which is always the first.
func (all States) stable() State { return all[0] }

// Outage reports whether nothing serves.
func (all States) Outage() bool { return !slices.ContainsFunc(all, State.Serves) }

// Survey is what the states of backends are worked out from, besides their health.
type Survey struct {
	Backends pool.Backends
	// NotRetargeted lists the wanted backends whose Service does not select their revision yet.
	NotRetargeted []int
	// Seen is what our records say of backends, and Parts are ours as they are about to be.
	Seen  []record.Serving
	Parts []record.Part
	Timer wait.Timer
	Force bool
}

// States asks for the health of every backend that has traffic or is to get some.
func (s Survey) States(ctx context.Context, lookups Lookups) (States, error) {
	states := make(States, len(s.Backends.All))
	asked := s.Backends.Wanted.Shares(len(states))
	for i, backend := range s.Backends.All {
		state := State{Index: i, Backend: backend.Backend, UserSubset: backend.UserSubset}
		if slices.Contains(s.NotRetargeted, i) {
			// Until its selector changes, the Service is whatever it selects now.
			state.Backend, state.AwaitsRetarget = router.Backend{Service: backend.Service}, i > 0
		}
		switch {
		case backend.Undefined && !s.Force:
			state.Health = router.Missing
		case backend.HasTraffic || asked[i] > 0 || s.isNeededWithoutShare(i):
			var err error
			if state.Health, err = lookups.Health(ctx, state.Backend, float64(asked[i])/100); err != nil {
				return nil, err
			}
		}
		states[i] = s.withHistory(state)
	}
	return states, nil
}

// isNeededWithoutShare reports whether a backend is stable, or a canary that matches or mirrors.
func (s Survey) isNeededWithoutShare(index int) bool {
	if !s.Backends.IsWanted(index) {
		return false
	}
	return index == 0 || takesWithoutShare(s.Backends.Wanted.Traffic.Canaries[index-1])
}

func takesWithoutShare(c router.Canary) bool { return match.Matches(c) || match.Mirrors(c) }

// withHistory adds what records say of a backend: whether it was seen serving, and how long it has
// yet to settle after it was created or came back.
func (s Survey) withHistory(state State) State {
	state.Seen = s.lastSeen(state.Backend)
	podsSeen := state.Serves() && state.Health != router.Unknown
	switch {
	case state.Seen == nil && podsSeen:
		state.Seen = &record.Serving{Backend: state.Backend}
	case !state.wasDiverted():
	case !state.Serves():
		state.Seen.RecoveredAt = 0
	default:
		if state.Seen.RecoveredAt == 0 {
			state.Seen.RecoveredAt = s.Timer.Start()
		}
		state.Settling = s.Timer.Remaining(state.Seen.RecoveredAt)
	}
	for _, part := range s.Parts {
		if s.Backends.Wanted.Limits.Provides(part, state.Backend) {
			state.Settling = max(state.Settling, s.Timer.Remaining(part.Since))
		}
	}
	return state
}

// lastSeen returns a copy of the most cautious entry about a backend, since records can disagree.
func (s Survey) lastSeen(backend router.Backend) (last *record.Serving) {
	setsSelector := backend.Pin || backend.CloneOf != ""
	for _, seen := range s.Seen {
		samePods := s.Backends.Wanted.Limits.SameAddress(seen.Backend, backend) &&
			(!setsSelector || maps.Equal(seen.Backend.Revision, backend.Revision))
		if !samePods {
			continue
		}
		if last == nil || seen.Diverted && (!last.Diverted || seen.RecoveredAt > last.RecoveredAt) {
			last = new(seen)
		}
	}
	return last
}
