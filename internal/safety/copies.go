package safety

import (
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/internal/match"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/router"
)

// This file decides where the generated copies of a route may send their requests.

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
			if !sticks || g.Backends.Wanted.Limits.NativeSticky || own.Shares[class.Backend] == 0 || g.statesFor(route)[class.Backend].emptied() {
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
	if g.StandIn > 0 && own[0] == 0 {
		shares[g.StandIn] += rest // Stable's Service is being drained.
		return shares, false, holdups
	}
	// A stable that was never seen serving may have pods elsewhere. It gets the rest if no more of
	// these requests go there than do now.
	lostThen := rest
	if !states[index].Serves() {
		lostThen = pool.Whole
	}
	noWorse := lostNow >= lostThen || !hasCopies && route.LiveShares(len(own), g.Backends.Wanted.Limits)[0] >= rest
	keepsItsShare := own[0] > 0 && !stable.needsDiverting() && (stable.Serves() || noWorse)
	mustKeepIt := g.DivertOnlyToStable && stable.emptied() && noWorse
	if stable.CanGain() || keepsItsShare || mustKeepIt || g.States.Outage() {
		shares[0] += rest
		return shares, true, holdups
	}
	if g.DivertOnlyToStable && !hasCopies {
		return nil, false, g.cannotGain(stable)
	}
	// The canary itself is the next best after the route's own backends, and then wherever the copies lead now.
	for i, part := range pool.Apportion(rest, servedRatio(states, own, append([]int{index}, object.UsedByCopies...))) {
		shares[i] += part
	}
	if stable.needsDiverting() {
		return shares, false, diverted(stable)
	}
	return shares, false, g.cannotGain(stable)
}

// servedRatio returns the shares of the backends that serve. If none that has a share does, the ratio
// gives all to the first of the fallbacks that serves, or else to the very first.
func servedRatio(states States, shares []int64, fallbacks []int) []int64 {
	ratio := make([]int64, len(shares))
	for i, s := range states {
		if s.Serves() {
			ratio[i] = shares[i]
		}
	}
	if pool.Sum(ratio) == 0 {
		first := slices.IndexFunc(fallbacks, func(i int) bool { return states[i].Serves() })
		ratio[fallbacks[max(first, 0)]] = 1
	}
	return ratio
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
	copies := g.copiesOf(object, route)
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

// liveShares returns how a route's requests are split now. A copy for all of them goes on taking them
// even when the user has changed the route's own weights, or put another in its place.
func (g Guard) liveShares(object Object, route *pool.Managed) []int64 {
	live := route.Live().Route
	if c, found := copyForAll(object, live); found {
		if shares := g.sharesOf(c); pool.Sum(shares) > 0 && !slices.Equal(shares, g.sharesOf(live)) {
			return shares
		}
	}
	return route.LiveShares(len(g.Backends.All), g.Backends.Wanted.Limits)
}

func (g Guard) sharesOf(route pool.Route) []int64 {
	weights := make([]int64, len(g.Backends.All))
	for _, target := range route.Targets {
		if backend := g.Backends.IndexOf(target); backend >= 0 {
			weights[backend] += g.Backends.Wanted.Limits.Effective(target.Weight, len(route.Targets))
		}
	}
	return pool.Apportion(pool.Whole, weights)
}

// copyForAll returns the copy that is ahead of a live route and has its match, unless it is ahead of
// an earlier route with that match too.
func copyForAll(object Object, route pool.Route) (_ pool.Route, found bool) {
	isAhead := func(other pool.Route) bool {
		return other.Place < route.Place && other.Match == route.Match && other.Section == route.Section
	}
	for _, c := range slices.Backward(object.Copies) {
		if !isAhead(c) || !strings.HasSuffix(c.Name, "-"+match.RemainingName) {
			continue
		}
		isBetween := func(m *pool.Managed) bool { return isAhead(m.Live().Route) && m.Live().Route.Place > c.Place }
		return c, !slices.ContainsFunc(object.Routes, isBetween)
	}
	return pool.Route{}, false
}

// copiesOf returns those of a route's copies that take requests. They are named after it, as it was when they were made.
func (g Guard) copiesOf(object Object, route *pool.Managed) []pool.Route {
	named := func(prefix string) []pool.Route {
		return slices.DeleteFunc(slices.Clone(object.Copies), func(c pool.Route) bool {
			movedBehind := g.Backends.Wanted.Limits.FirstMatchWins && c.Place > route.Live().Route.Place
			return !strings.HasPrefix(c.Name, prefix) || movedBehind
		})
	}
	if own := named(route.CopyName(object.ClaimID, "")); len(own) > 0 {
		return own
	}
	former := route.FormerCopyPrefix(object.ClaimID, g.Backends.Wanted.Recorded)
	if former == "" || slices.ContainsFunc(object.Routes, func(other *pool.Managed) bool { return other.CopyName(object.ClaimID, "") == former }) {
		return nil // It is new, and at most looks like another.
	}
	return named(former)
}
