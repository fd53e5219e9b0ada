package engine

import (
	"context"

	"github.com/trafficshift/trafficshift/internal/member"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/view"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// mode is what a call is for.
type mode int

const (
	// modeApply takes traffic to where the caller wants it.
	modeApply mode = iota
	// modeFinalize undoes our work.
	modeFinalize
	// modeKeep drops our claims and leaves the routing as it is.
	modeKeep
)

// goal is what the caller asked for.
type goal struct {
	mode mode
	// traffic is set in modeApply only.
	traffic *router.Traffic
	// force skips readiness and settling.
	force bool
	// peers is set when the router is a member of a combination.
	peers func(ctx context.Context) ([]router.Observation, error)
	// dryRun is set for a plan, which writes only to its View and waits for no gateway.
	dryRun bool
	// beforeApply is set, with dryRun, for a plan that reads as Apply does.
	beforeApply bool
	// inspect is set, with dryRun, to learn what the next call would wait for. It skips no wait.
	inspect bool
	// sweep is set when the owner is gone, and with it whatever else routed to its Services.
	sweep bool
	// alone is set once something has failed, for an evaluation of one route object by itself.
	alone *alone
}

// alone narrows an evaluation to one route object, so that no other can hold it up. An error has been met,
// so no canary gains but by diversion, no destination is removed, and no template or hook is run.
type alone struct {
	selection driver.Selection
	// urgent says that the goal is worth a write in itself. Otherwise it is followed only to get requests
	// off a backend that has emptied.
	urgent bool
	// repeats is set if the goal is the recorded Traffic. That is worth a write unless it still asks for a gain,
	// which would be held back while the match that it replaces went.
	repeats bool
	// movesStable allows the destinations that stable needs to be made or retargeted.
	movesStable bool
	// withdraws is set if the goal lacks matches or the like that could not be built.
	withdraws bool
	// ifUnsafe is set for a goal that takes a canary's share away, which only a policy or a neighbour calls for.
	ifUnsafe bool
	// rejection is set if the goal takes back a gain that a gateway has rejected.
	rejection *record.Rejection
}

// isPlan reports whether the call looks ahead to its end, and so waits for nothing.
func (g goal) isPlan() bool { return g.dryRun && !g.inspect }

// aim says what a View is to be read for.
func (g goal) aim() view.Aim {
	aim := view.Aim{Traffic: g.traffic}
	if g.alone != nil {
		aim.Alone = &g.alone.selection.Ref
	}
	return aim
}

// combined is what router.Combine has told a member. It is zero for a router that is none.
type combined = member.Role[router.Observation]

func applyGoal(want *router.Traffic, options router.Options, role combined) goal {
	return goal{mode: modeApply, traffic: want, force: options.Force, peers: role.Peers}
}

func finalizeGoal(options router.Options, role combined) goal {
	g := goal{mode: modeFinalize, force: options.Force, peers: role.Peers}
	if options.Keep {
		g.mode = modeKeep
	}
	return g
}
