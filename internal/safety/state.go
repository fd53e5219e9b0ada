// Package safety decides what may change now without losing a request: which shares a route may
// have, which Services may select other pods, and which destinations may be removed.
//
// It writes nothing. What it cannot know from its arguments it asks of Lookups.
package safety

import (
	"context"
	"slices"
	"time"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/router"
)

// Lookups answers the questions that cost a request. They are asked only when the answer matters.
type Lookups interface {
	// Health says whether a backend can serve. It fills in the probe's Namespace.
	Health(ctx context.Context, probe router.Probe) (router.Health, error)
	// References lists where anyone's routes lead to a Service.
	References(ctx context.Context, service string) ([]Reference, error)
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

// HasCapacity reports whether a backend of this health may be sent more requests than it has.
func HasCapacity(health router.Health) bool { return Serves(health) && health != router.Limited }

// State is what is known of one destination: the pods that an address reaches, on one port.
type State struct {
	// Index is its place in Guard.States.
	Index int
	// Backend is the wanted backend that has this address, and otherwise just the address.
	Backend router.Backend
	Port    int32
	// Health is empty for a destination that neither has traffic nor is to get any.
	Health router.Health
	// Seen is nil unless it has been seen with ready pods, now or in an earlier call.
	Seen *record.Serving
	// Settling is how long proxies may yet need to learn of it.
	Settling time.Duration
	// AwaitsRetarget is set for a backend whose Service must lose its traffic before it may select
	// the new revision.
	AwaitsRetarget bool

	// routed is set if a route leads there or would, and wanted if it would for a wanted backend.
	routed, wanted bool
	// undefined is set for a subset that does not exist.
	undefined bool
	// othersServe is set on the worst of the destinations that carry one backend's share, if any other serves.
	othersServe bool
}

// partlyServes reports whether any of the requests that the backend gets are served.
func (s State) partlyServes() bool { return s.Serves() || s.othersServe }

// worse returns the state that holds more up, of two destinations that carry one backend's share.
func worse(a, b State) State {
	anyServes := a.partlyServes() || b.partlyServes()
	if a.CanGain() || a.Serves() && !b.Serves() || b.emptied() && !a.emptied() {
		a = b
	}
	a.othersServe = anyServes
	return a
}

// Serves reports whether the backend may be sent requests.
func (s State) Serves() bool { return Serves(s.Health) }

// routable reports whether proxies know the backend as what it is meant to be.
func (s State) routable() bool { return s.Settling == 0 && !s.AwaitsRetarget }

// CanGain reports whether the backend may be given more traffic.
func (s State) CanGain() bool { return s.routable() && HasCapacity(s.Health) }

// emptied reports whether the backend was seen serving, and does so no longer.
func (s State) emptied() bool { return s.Seen != nil && s.Health != "" && !s.Serves() }

// needsDiverting reports whether the backend's share belongs elsewhere for now: it has emptied,
// or is back but has not settled.
func (s State) needsDiverting() bool {
	return s.emptied() || s.wasDiverted() && s.Settling > 0
}

func (s State) wasDiverted() bool { return s.Seen != nil && s.Seen.Diverted }

// States begins with one State for each backend, in the order of pool.Backends.
type States []State

// stable returns the state of the stable backend, which is always the first.
func (all States) stable() State { return all[0] }

// Outage reports whether nothing serves.
func (all States) Outage() bool { return !slices.ContainsFunc(all, State.Serves) }
