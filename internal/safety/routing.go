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
	// InEffect is the canaries as its generated routes have them, and UsedByCopies is the backends
	// that those routes lead to.
	InEffect     []router.Canary
	UsedByCopies []int
}

// Routing says where all the requests of an object's managed routes go.
type Routing struct {
	// Routes is in the order of Object.Routes.
	Routes   []RouteSplit
	Features Features
}

// RouteSplit is the split of one of the user's routes, and of each copy to make of it.
type RouteSplit struct {
	Shares []int64
	// Exact is set for the split that was asked for. One on the way there may be rounded.
	Exact  bool
	Copies []CopySplit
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
	limits, count := g.Backends.Wanted.Limits, len(g.States)
	wants, splits := make([][]int64, len(object.Routes)), make([][]int64, len(object.Routes))
	asked := g.Backends.Wanted.Shares(count)
	var stranded *State
	for i, route := range object.Routes {
		move := Move{States: g.statesFor(route), Live: route.LiveShares(count, limits), Want: asked, Restoring: !route.Selected}
		if move.Restoring {
			move.Want = route.RestoredShares(count, limits)
		}
		shares, holdups := g.Split(move)
		wants[i], splits[i] = move.Want, shares
		d.Holdups.add(holdups)
		for index, s := range move.States {
			if shares[index] > 0 && (!s.Serves() || s.Settling > 0) && !route.Route.Opaque {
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
	d.Asked, holdups = g.routing(object, wants, wants, askedFeatures)
	d.Holdups.add(holdups)
	d.Safe, d.HeldBack = d.Asked, !safeFeatures.AsAsked || !slices.EqualFunc(wants, splits, slices.Equal)
	if d.HeldBack {
		d.Safe, holdups = g.routing(object, splits, wants, safeFeatures)
		d.Holdups.add(holdups)
	}
	return d, nil
}

func (g Guard) routing(object Object, splits, wants [][]int64, f Features) (routing Routing, holdups Holdups) {
	routing = Routing{Routes: make([]RouteSplit, len(object.Routes)), Features: f}
	for i, route := range object.Routes {
		split := RouteSplit{Shares: splits[i], Exact: route.Selected && slices.Equal(splits[i], wants[i])}
		// A route that is being handed back keeps its copies until its own targets can serve.
		hasCopies := route.Selected || !object.Configured && route.RestoredTotal(g.Backends.Wanted.Limits) > 0
		if hasCopies && !route.Route.Opaque {
			var why Holdups
			split.Copies, why = g.copySplits(route, split, f)
			holdups.add(why)
		}
		routing.Routes[i] = split
	}
	return routing, holdups
}

func (g Guard) copySplits(route *pool.Managed, own RouteSplit, f Features) (copies []CopySplit, holdups Holdups) {
	withShare := 0
	for _, share := range own.Shares[:len(g.Backends.Wanted.Backends)] {
		if share > 0 {
			withShare++
		}
	}
	// With one backend only, a cookie would tie everyone to it before there is a choice.
	sticks := f.Sticky != nil && withShare > 1 && route.Selected
	for _, class := range f.Classes {
		c := CopySplit{Class: class, Exact: true}
		switch class.Kind {
		case match.Remaining:
			c.Shares, c.Exact, c.SetsCookie = own.Shares, own.Exact, sticks
		case match.Sticky:
			if !sticks || own.Shares[class.Backend] == 0 || g.States[class.Backend].emptied() {
				continue
			}
			c.Shares = g.allTo(class.Backend)
		case match.Matched:
			var why Holdups
			c.Shares, c.Exact, why = g.matchedSplit(route, own.Shares, f.backendOf(class), f.Canaries[class.Backend-1])
			holdups.add(why)
		}
		copies = append(copies, c)
	}
	return copies, holdups
}

func (g Guard) allTo(index int) []int64 {
	shares := make([]int64, len(g.States))
	shares[index] = pool.Whole
	return shares
}

// matchedSplit says where the requests that meet a canary's Match go. What MatchPercent leaves goes
// to stable or, if stable cannot take it, where the route's other requests do.
func (g Guard) matchedSplit(route *pool.Managed, own []int64, index int, canary router.Canary) (shares []int64, exact bool, holdups Holdups) {
	if g.Backends.Wanted.None() || canary.MatchPercent == nil {
		return g.allTo(index), true, holdups
	}
	taken, stable := pool.Points(*canary.MatchPercent), g.statesFor(route)[0]
	stableTakesTheRest := stable.CanGain() || own[0] > 0 && !stable.needsDiverting() || g.States.Outage()
	if taken == pool.Whole || stableTakesTheRest {
		shares = make([]int64, len(own))
		shares[index] = taken
		shares[0] += pool.Whole - taken
		return shares, true, holdups
	}
	shares = pool.Apportion(pool.Whole-taken, own)
	shares[index] += taken
	if stable.needsDiverting() {
		return shares, false, diverted(stable)
	}
	return shares, false, g.cannotGain(stable)
}
