package safety

import (
	"slices"
	"strings"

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
		move := Move{States: g.statesFor(route), Live: route.LiveShares(count, limits), Want: asked, Restoring: !route.Selected}
		if move.Restoring {
			move.Want = route.RestoredShares(count, limits)
		}
		shares, holdups := g.Split(move)
		wants[i], splits[i] = move.Want, shares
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
		routing.Routes[i] = split
	}
	return routing, holdups
}

// keepsCopies reports whether a route that is being restored keeps the generated routes that are in
// effect. It does until its own targets can serve.
func (g Guard) keepsCopies(object Object, route *pool.Managed, shares []int64) bool {
	if route.RestoredTotal(g.Backends.Wanted.Limits) == 0 {
		return false
	}
	if !object.Configured {
		return true // Its features are only those that are being kept.
	}
	_, hasCopies := g.lostByCopy(object, route, 0)
	for i, s := range g.statesFor(route) {
		if hasCopies && shares[i] > 0 && !s.Serves() {
			return true
		}
	}
	return false
}

func (g Guard) copySplits(object Object, route *pool.Managed, own RouteSplit, f Features) (copies []CopySplit, holdups Holdups) {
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
			if !sticks || own.Shares[class.Backend] == 0 || g.statesFor(route)[class.Backend].emptied() {
				continue
			}
			c.Shares = g.allTo(class.Backend)
		case match.Matched:
			var why Holdups
			c.Shares, c.Exact, why = g.matchedSplit(object, route, own.Shares, f, class)
			holdups.add(why)
			if c.Shares == nil {
				continue
			}
		}
		copies = append(copies, c)
	}
	return copies, holdups
}

func (g Guard) allTo(index int) []int64 {
	shares := make([]int64, len(g.Backends.All))
	shares[index] = pool.Whole
	return shares
}

// matchedSplit says where the requests that meet a canary's Match go, or returns nil if this route
// may not have the copy yet. What MatchPercent leaves goes to stable or, if stable cannot take it,
// where the route's other requests are served.
func (g Guard) matchedSplit(object Object, route *pool.Managed, own []int64, f Features, class match.Class) (shares []int64, exact bool, holdups Holdups) {
	states, index, canary := g.statesFor(route), f.backendOf(class), f.Canaries[class.Backend-1]
	lostNow, hasCopies := g.lostByCopy(object, route, index)
	if !states[index].Serves() && lostNow < pool.Whole-restOf(canary) && !g.States.Outage() {
		return nil, false, g.cannotGain(states[index])
	}
	rest, stable := restOf(canary), states.stable()
	shares = g.allTo(index)
	if rest == 0 || g.Backends.Wanted.None() {
		return shares, true, holdups
	}
	shares[index] -= rest
	// A stable that was never seen serving may have pods elsewhere. It gets the rest if no more of
	// these requests go there than do now.
	lostThen := rest
	if !states[index].Serves() {
		lostThen = pool.Whole
	}
	noWorse := lostNow >= lostThen || !hasCopies && route.LiveShares(len(own), g.Backends.Wanted.Limits)[0] >= rest
	keepsItsShare := own[0] > 0 && !stable.needsDiverting() && (stable.Serves() || noWorse)
	if stable.CanGain() || keepsItsShare || g.States.Outage() {
		shares[0] += rest
		return shares, true, holdups
	}
	served := make([]int64, len(own))
	for i, s := range states {
		if s.Serves() {
			served[i] = own[i]
		}
	}
	if pool.Sum(served) == 0 {
		// The canary itself is the next best, and then wherever the copies lead now.
		candidates := append([]int{index}, object.UsedByCopies...)
		served[candidates[max(slices.IndexFunc(candidates, func(i int) bool { return states[i].Serves() }), 0)]] = 1
	}
	for i, part := range pool.Apportion(rest, served) {
		shares[i] += part
	}
	if stable.needsDiverting() {
		return shares, false, diverted(stable)
	}
	return shares, false, g.cannotGain(stable)
}

// restOf returns the share of the requests that meet a canary's Match, and that it leaves to stable.
func restOf(canary router.Canary) int64 {
	if canary.MatchPercent == nil {
		return 0
	}
	return pool.Whole - pool.Points(*canary.MatchPercent)
}

// lostByCopy returns the share that a route's present copy for a canary's Match sends to no pods,
// and whether the route has any copies.
func (g Guard) lostByCopy(object Object, route *pool.Managed, canary int) (lost int64, hasCopies bool) {
	if !slices.ContainsFunc(g.States, func(s State) bool { return s.routed && !s.Serves() }) {
		return 0, len(object.Copies) > 0
	}
	copies := copiesOf(object, route)
	for _, c := range copies {
		_, class, _ := pool.SplitCopyName(c.Name)
		leadsToCanary := slices.ContainsFunc(c.Targets, func(t pool.Target) bool { return g.Backends.IndexOf(t) == canary })
		if isForAMatch := strings.HasPrefix(class, "m"); !isForAMatch || !leadsToCanary {
			continue
		}
		weights := make([]int64, 2) // lost, and served
		for _, target := range c.Targets {
			weight := g.Backends.Wanted.Limits.Effective(target.Weight, len(c.Targets))
			if at := g.States.indexOf(target, g.Backends.Wanted.Limits); at >= 0 && g.States[at].Serves() {
				weights[1] += weight
			} else if at >= 0 {
				weights[0] += weight
			}
		}
		return pool.Apportion(pool.Whole, weights)[0], true
	}
	return 0, len(copies) > 0
}

// copiesOf returns a route's present copies. They are named after it, so if it has none, those that
// are named after no route may be from before it was renamed.
func copiesOf(object Object, route *pool.Managed) []pool.Route {
	namedAfter := func(c pool.Route, m *pool.Managed) bool {
		return strings.HasPrefix(c.Name, m.CopyName(object.ClaimID, ""))
	}
	if own := slices.DeleteFunc(slices.Clone(object.Copies), func(c pool.Route) bool { return !namedAfter(c, route) }); len(own) > 0 {
		return own
	}
	return slices.DeleteFunc(slices.Clone(object.Copies), func(c pool.Route) bool {
		return slices.ContainsFunc(object.Routes, func(m *pool.Managed) bool { return namedAfter(c, m) })
	})
}
