package safety

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/trafficshift/trafficshift/internal/ptr"

	"github.com/trafficshift/trafficshift/internal/match"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/wait"
	"github.com/trafficshift/trafficshift/router"
)

// Survey resolves the managed routes' destinations, and finds the state of each.
type Survey struct {
	Backends pool.Backends
	// NotRetargeted lists the wanted backends whose Service does not select their revision yet.
	NotRetargeted []int
	// Seen is what our records say of destinations, and Parts are ours as they are about to be.
	Seen  []record.Serving
	Parts []record.Part
	Timer wait.Timer
	// Force, NoDivert and DivertOnlyToStable are the option and the settings.
	Force, NoDivert, DivertOnlyToStable bool
	// HoldCanaries lets a canary gain only what is diverted to it.
	HoldCanaries bool
	// Promoting and StandIn are as in Guard.
	Promoting bool
	StandIn   int
	// Withheld is how long the canaries have yet to wait, after their generated routes were withdrawn.
	Withheld time.Duration
}

// placement says that a route reaches a backend at a destination.
type placement struct {
	route                *pool.Managed
	backend, destination int
}

// Guard asks for the health of every destination that has traffic, or would get some.
func (s Survey) Guard(ctx context.Context, lookups Lookups, objects []Object) (Guard, error) {
	states, placements, err := s.resolve(objects)
	if err != nil {
		return Guard{}, err
	}
	asked := s.Backends.Wanted.Shares(len(s.Backends.All))
	for i := range states {
		state := &states[i]
		wantedAs := s.Backends.Wanted.IndexOf(pool.Target{Backend: s.Backends.Wanted.Limits.Address(state.Backend)})
		switch {
		case state.undefined && !s.Force:
			state.Health = router.Missing
		case state.routed || s.Backends.Wanted.GetsTraffic(i):
			probe := router.Probe{Backend: state.Backend, Port: state.Port}
			if wantedAs >= 0 {
				probe.Percent = float64(asked[wantedAs]) / 100
			}
			if state.Health, err = lookups.Health(ctx, probe); err != nil {
				return Guard{}, err
			}
		}
		*state = s.withHistory(*state, states.hasOtherPorts(*state))
		if wantedAs > 0 {
			state.Settling = max(state.Settling, s.Withheld)
		}
		if s.HoldCanaries && wantedAs > 0 && HasCapacity(state.Health) {
			state.Health = router.Limited
		}
	}
	return Guard{
		Backends: s.Backends, States: states, NoDivert: s.NoDivert, DivertOnlyToStable: s.DivertOnlyToStable, Promoting: s.Promoting, StandIn: s.StandIn,
		byRoute: statesByRoute(states[:len(asked)], states, placements),
	}, nil
}

// resolve lists the destinations: each backend's own, and then any other at which some route
// reaches it. It returns the placements that are not just a backend's own.
func (s Survey) resolve(objects []Object) (states States, placements []placement, err error) {
	states = make(States, len(s.Backends.All))
	for i, backend := range s.Backends.All {
		states[i] = State{Index: i, Backend: backend, wanted: s.Backends.IsWanted(i)}
		if slices.Contains(s.NotRetargeted, i) {
			// Until its selector changes, the Service is whatever it selects now.
			states[i].Backend = router.Backend{Service: backend.Service}
			// Stable keeps its traffic meanwhile, unless another backend can stand in for it.
			states[i].AwaitsRetarget = i != s.StandIn
		}
	}
	limits := s.Backends.Wanted.Limits
	var entries []pool.Entry
	for _, object := range objects {
		for _, route := range object.Routes {
			for backend := range s.Backends.All {
				mayGetTraffic := route.Selected && (s.Backends.Wanted.GetsTraffic(backend) || backend == s.StandIn) || slices.Contains(object.UsedByCopies, backend)
				if !mayGetTraffic && !route.LeadsTo(backend, limits) {
					continue
				}
				entries, err = object.Spreader.Placement(entries[:0], route, backend)
				// A target that cannot be made is refused by build, if it is really needed.
				if err != nil && !errors.Is(err, router.ErrInvalid) && !errors.Is(err, router.ErrUnsupported) {
					return nil, nil, err
				}
				for _, e := range entries {
					var at int
					states, at = states.with(e.Target, limits)
					states[at].wanted = states[at].wanted || route.Selected && s.Backends.IsWanted(backend)
					if at != backend || len(entries) > 1 {
						placements = append(placements, placement{route, backend, at})
					}
				}
			}
		}
		for _, target := range object.Targets {
			states, _ = states.with(target, limits)
		}
	}
	return states, placements, nil
}

// with marks a target's destination as routed, adds it if need be, and returns its place.
func (all States) with(target pool.Target, limits pool.Limits) (States, int) {
	at := all.indexOf(target, limits)
	if at < 0 {
		state := State{Backend: target.Address()}
		// Another port of a wanted backend is that backend still.
		if same := slices.IndexFunc(all, func(s State) bool { return s.hasAddressOf(target, limits) }); same >= 0 {
			state = State{Backend: all[same].Backend, AwaitsRetarget: all[same].AwaitsRetarget}
		}
		at, state.Index = len(all), len(all)
		all = append(all, state)
	}
	all[at].Port, all[at].routed = target.Backend.Port, true
	all[at].undefined = all[at].undefined || target.Undefined
	return all, at
}

// indexOf returns the place of a target's destination, or -1. One that no route leads to has no port yet.
func (all States) indexOf(target pool.Target, limits pool.Limits) int {
	return slices.IndexFunc(all, func(s State) bool {
		return s.hasAddressOf(target, limits) && (s.Port == target.Backend.Port || !s.routed)
	})
}

func (s State) hasAddressOf(target pool.Target, limits pool.Limits) bool {
	return limits.Address(s.Backend).Equal(target.Address())
}

func (all States) hasOtherPorts(state State) bool {
	return slices.ContainsFunc(all, func(s State) bool { return s.routed && s.Port != state.Port && s.Backend.Equal(state.Backend) })
}

func statesByRoute(own, all States, placements []placement) (byRoute map[*pool.Managed]States) {
	for i, p := range placements {
		if byRoute == nil {
			byRoute = map[*pool.Managed]States{}
		}
		if byRoute[p.route] == nil {
			byRoute[p.route] = slices.Clone(own)
		}
		state := all[p.destination]
		if i > 0 && placements[i-1].route == p.route && placements[i-1].backend == p.backend {
			state = worse(byRoute[p.route][p.backend], state)
		}
		byRoute[p.route][p.backend] = state
	}
	return byRoute
}

func takesWithoutShare(c router.Canary) bool { return match.Matches(c) || match.Mirrors(c) }

// withHistory adds what records say of a destination: whether it was seen serving, and how long it
// has yet to settle after it was created or came back. Ports are told apart only if there are several.
func (s Survey) withHistory(state State, byPort bool) State {
	identity := state.Backend
	if byPort {
		identity.Port = state.Port
	}
	state.Seen = s.lastSeen(identity, byPort)
	podsSeen := state.Serves() && state.Health != router.Unknown
	switch {
	case state.Seen == nil && podsSeen:
		state.Seen = &record.Serving{Backend: identity}
	case !state.wasDiverted():
	case !state.Serves():
		state.Seen.RecoveredAt = 0
	default:
		if state.Seen.RecoveredAt == 0 || s.Timer.IsAhead(state.Seen.RecoveredAt) {
			state.Seen.RecoveredAt = s.Timer.Start()
		}
		state.Settling = s.Timer.Remaining(state.Seen.RecoveredAt)
	}
	for _, part := range s.Parts {
		if s.Backends.Wanted.Limits.Provides(part, state.Backend) && !s.Timer.IsAhead(part.Since) {
			state.Settling = max(state.Settling, s.Timer.Remaining(part.Since))
		}
	}
	return state
}

// lastSeen returns a copy of the most cautious entry about a backend, since records can disagree.
func (s Survey) lastSeen(backend router.Backend, byPort bool) (last *record.Serving) {
	setsSelector := backend.Pin || backend.CloneOf != ""
	for _, seen := range s.Seen {
		samePods := s.Backends.Wanted.Limits.SameAddress(seen.Backend, backend) &&
			(!setsSelector || maps.Equal(seen.Backend.Revision, backend.Revision))
		otherPort := byPort && seen.Backend.Port != 0 && seen.Backend.Port != backend.Port
		if !samePods || otherPort {
			continue
		}
		if last == nil || seen.Diverted && (!last.Diverted || seen.RecoveredAt > last.RecoveredAt) {
			last = ptr.To(seen)
		}
	}
	if last != nil && byPort {
		last.Backend.Port = backend.Port
	}
	return last
}
