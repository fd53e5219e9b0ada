package safety

import (
	"slices"

	"github.com/trafficshift/trafficshift/internal/match"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/router"
)

// Object is what the Guard needs to know of an object that holds routes.
type Object struct {
	Routes []*pool.Managed
	// Configured is false for an object that is being handed back.
	Configured bool
	// Spreader says which targets would carry a backend's share.
	Spreader pool.Spreader
	// Targets get requests now, and Copies are the generated routes as they are now.
	Targets []pool.Target
	Copies  []pool.Route
	// InEffect is the canaries as the generated routes have them, and UsedByCopies is the backends
	// that those routes lead to.
	InEffect     []router.Canary
	UsedByCopies []int
	// CopiesUnrecorded is set if InEffect may not describe Copies, as when the record was written
	// ahead of the routes and the call then failed.
	CopiesUnrecorded bool
	// ClaimID is in the names of the generated routes.
	ClaimID string
}

// Routing says where all the requests of an object's managed routes go.
type Routing struct {
	// Routes is in the order of Object.Routes.
	Routes   []RouteSplit
	Features Features
	// LeavesCopies is set if the generated routes are to stay just as they are.
	LeavesCopies bool
}

// RouteSplit is the split of one of the user's routes, and of each copy to make of it.
type RouteSplit struct {
	Shares []int64
	// Exact is set for the split that was asked for. One on the way there may be rounded.
	Exact  bool
	Copies []CopySplit
	// Unserved are the backends that have a share, and no pods that can be seen.
	Unserved []int
}

// CopySplit is the split of one class of a route's requests.
type CopySplit struct {
	Class  match.Class
	Shares []int64
	Exact  bool
	// SetsCookie is set if responses are to give visitors the sticky cookie.
	SetsCookie bool
}

// Decision is how far an object's routes may go now.
type Decision struct {
	// Asked is where they are to end up, and Safe is what may be written now.
	Asked, Safe Routing
	// HeldBack is set if the two differ.
	HeldBack bool
	Holdups  Holdups
}

// Decide returns the routing that is safe now for an object.
func (g Guard) Decide(object Object) (Decision, error) {
	var d Decision
	limits, count := g.Backends.Wanted.Limits, len(g.Backends.All)
	wants, splits := make([][]int64, len(object.Routes)), make([][]int64, len(object.Routes))
	asked := g.Backends.Wanted.Shares(count)
	var stranded *State
	for i, route := range object.Routes {
		move := Move{States: g.statesFor(route), Live: g.liveShares(object, route), Want: asked, Restoring: !route.Selected}
		if move.Restoring {
			move.Want = route.RestoredShares(count, limits)
		}
		if wants[i] = move.Want; g.StandIn > 0 && route.Selected {
			move.Want = slices.Clone(asked)
			move.Want[0], move.Want[g.StandIn] = 0, asked[0]+asked[g.StandIn]
		}
		shares, holdups := g.Split(move)
		splits[i] = shares
		d.Holdups.add(holdups)
		for index, s := range move.States {
			isWorst := !s.Serves() || s.Settling > 0 && stranded == nil
			if shares[index] > 0 && isWorst && !route.Route.Opaque {
				stranded = &move.States[index]
			}
		}
	}
	askedFeatures, err := g.askedFeatures(object)
	if err != nil {
		return Decision{}, err
	}
	safeFeatures, holdups, err := g.safeFeatures(object, askedFeatures, stranded)
	if err != nil {
		return Decision{}, err
	}
	d.Holdups.add(holdups)
	leavesCopies := stranded != nil && object.CopiesUnrecorded && g.anyCopyServes(object)
	if leavesCopies {
		// They serve requests that would otherwise be lost, and nothing says how to make them again.
		safeFeatures = Features{}
		d.Holdups.add(g.cannotGain(*stranded))
	}
	d.Safe, holdups = g.routing(object, splits, wants, safeFeatures)
	d.Safe.LeavesCopies = leavesCopies
	d.Holdups.add(holdups)
	d.Asked, d.HeldBack = d.Safe, len(holdups.Waits) > 0 || !safeFeatures.AsAsked || !slices.EqualFunc(wants, splits, slices.Equal)
	if d.HeldBack {
		d.Asked, _ = g.allReady().routing(object, wants, wants, askedFeatures)
	}
	return d, nil
}

func (g Guard) anyCopyServes(object Object) bool {
	return slices.ContainsFunc(g.Destinations(object.Spreader.CopyTargets), func(i int) bool { return g.States[i].Serves() })
}

// allReady returns a Guard for which every backend can gain traffic.
func (g Guard) allReady() Guard {
	ready := Guard{Backends: g.Backends, States: make(States, len(g.Backends.All))}
	for i := range ready.States {
		ready.States[i] = State{Index: i, Health: router.Ready}
	}
	return ready
}

func (g Guard) routing(object Object, splits, wants [][]int64, f Features) (routing Routing, holdups Holdups) {
	routing = Routing{Routes: make([]RouteSplit, len(object.Routes)), Features: f}
	for i, route := range object.Routes {
		split := RouteSplit{Shares: splits[i], Exact: route.Selected && slices.Equal(splits[i], wants[i])}
		if (route.Selected || g.keepsCopies(object, route, split.Shares)) && !route.Route.Opaque {
			var why Holdups
			split.Copies, why = g.copySplits(object, route, split, f)
			holdups.add(why)
		}
		for backend, s := range g.statesFor(route) {
			if split.Shares[backend] > 0 && !s.Serves() {
				split.Unserved = append(split.Unserved, backend)
			}
		}
		routing.Routes[i] = split
	}
	return routing, holdups
}
