package engine

import (
	"slices"

	"github.com/trafficshift/trafficshift/internal/ptr"

	"github.com/trafficshift/trafficshift/internal/match"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/wait"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// Whatever stops a call, each route object still gets what takes requests away from canaries or off an empty
// backend. This file only says which Traffic that is. The usual stages do the rest.

// goalsAlone returns what is left of a call's goal for one route object, in the order to try them. Each is a
// list of alternatives, of which the first that can be built is followed. want is valid unless refused is set.
func (e *engine[B]) goalsAlone(g goal, refused bool, selection driver.Selection, live *driver.Object[B], mine *record.Record, timer wait.Timer) [][]goal {
	with := func(traffic *router.Traffic, a alone) goal {
		a.selection = selection
		return goal{mode: g.mode, traffic: traffic, force: g.force, peers: g.peers, sweep: g.sweep, alone: &a}
	}
	if g.mode != modeApply || live == nil {
		g.mode = modeFinalize // Of an object that is gone, only companions can be left.
		return [][]goal{{with(nil, alone{urgent: true})}}
	}
	want := g.traffic
	if rejection := e.rejectionOf(live, mine, timer); rejection != nil && !want.Aborts(mine.Gain.Before) {
		return [][]goal{withFewerCopies(with(&mine.Gain.Before, alone{urgent: true, rejection: rejection}), true)}
	}
	switch {
	case mine == nil || mine.Asked == nil:
		// The record is lost, or was shortened for want of room. The live routes still bound every share.
		if refused {
			abort := &router.Traffic{Stable: want.Stable}
			if !want.Aborts(*abort) || abort.Validate() != nil {
				return nil
			}
			want = abort
		}
		return [][]goal{{with(want, alone{movesStable: true})}, withFewerCopies(with(want, alone{urgent: true}), true)}
	case want.Aborts(*mine.Asked):
		lower := lowered(*want, *mine.Asked, e.config.Proxy.Weights.PercentStep)
		lowers := !mine.Asked.Aborts(lower)
		goals := [][]goal{withFewerCopies(with(&lower, alone{urgent: lowers, repeats: !lowers}), lowers)}
		if lowers {
			// A lower share may need a new companion, which may be impossible to write.
			goals[0] = append(goals[0], with(&router.Traffic{Stable: lower.Stable}, alone{urgent: true}))
		}
		if unpins := !lower.Stable.Equal(want.Stable); unpins {
			unpinned := lower
			unpinned.Stable = want.Stable
			goals = append(goals, []goal{with(&unpinned, alone{urgent: true, movesStable: true})})
		}
		return goals
	}
	recorded := withFewerCopies(with(mine.Asked, alone{repeats: true}), false)
	if refused || backoff(mine, want, timer) > 0 {
		return [][]goal{recorded}
	}
	// A Traffic that is valid may name the only backend that has pods.
	return [][]goal{{with(want, alone{movesStable: true})}, recorded, {with(want, alone{})}}
}

// lowered returns the part of a way out that adds nothing to what was accepted, and so cannot be refused:
// the earlier Traffic with the new shares, matches and mirrors. A share that is too fine is rounded down.
func lowered(want, earlier router.Traffic, percentStep float64) router.Traffic {
	step := max(pool.Points(percentStep), 1)
	roundDown := func(percent float64) float64 { return float64(int64(percent*100+1e-6)/step*step) / 100 }
	lower := router.Traffic{Stable: earlier.Stable}
	for _, canary := range earlier.Canaries {
		at := slices.IndexFunc(want.Canaries, func(c router.Canary) bool { return c.Backend().Equal(canary.Backend()) })
		if at < 0 {
			continue
		}
		next := want.Canaries[at]
		canary.Percent, canary.Match, canary.MatchPercent, canary.Mirror = roundDown(next.Percent), next.Match, nil, nil
		if next.MatchPercent != nil && len(next.Match) > 0 {
			canary.MatchPercent = ptr.To(roundDown(*next.MatchPercent))
		}
		if match.Mirrors(next) {
			canary.Mirror = &router.Mirror{Percent: roundDown(next.Mirror.Percent), Match: next.Mirror.Match}
		}
		lower.Canaries = append(lower.Canaries, canary)
	}
	if want.Sticky != nil {
		lower.Sticky = earlier.Sticky
	}
	return lower
}

// withFewerCopies returns a goal, and then that goal without ever more of what needs a generated route: one
// canary's, and then all. Last come those without one canary's share, and without any. lowers says that the
// goal takes requests from a canary, which no failure may hold up.
func withFewerCopies(g goal, lowers bool) []goal {
	goals := []goal{g}
	add := func(traffic router.Traffic, ifUnsafe bool) {
		if !slices.ContainsFunc(goals, func(other goal) bool { return other.traffic.Equal(traffic) }) {
			next := g
			next.traffic, next.alone = &traffic, ptr.To(*g.alone)
			next.alone.withdraws, next.alone.urgent, next.alone.repeats, next.alone.ifUnsafe = true, lowers, false, ifUnsafe
			goals = append(goals, next)
		}
	}
	for _, losesShare := range []bool{false, true} {
		all := router.Traffic{Stable: g.traffic.Stable, Canaries: slices.Clone(g.traffic.Canaries)}
		for i, c := range g.traffic.Canaries {
			one := *g.traffic
			one.Canaries = slices.Clone(one.Canaries)
			one.Canaries[i] = router.Canary{Service: c.Service, Kind: c.Kind, Namespace: c.Namespace, Revision: c.Revision, Port: c.Port, Pin: c.Pin, CloneOf: c.CloneOf}
			if !losesShare {
				one.Canaries[i].Percent = c.Percent
			}
			all.Canaries[i] = one.Canaries[i]
			add(one, losesShare)
		}
		add(all, losesShare)
	}
	return goals
}

// addsEdits reports whether a Traffic has header edits or stickiness that an earlier one lacks.
func addsEdits(want, earlier router.Traffic) bool {
	getsRequests := func(c router.Canary) bool { return c.Percent > 0 || match.Matches(c) }
	want.Canaries = slices.DeleteFunc(slices.Clone(want.Canaries), func(c router.Canary) bool { return !getsRequests(c) })
	hasNewEdits := slices.ContainsFunc(want.Canaries, func(c router.Canary) bool {
		return match.EditsHeaders(c) && !slices.ContainsFunc(earlier.Canaries, func(before router.Canary) bool {
			before.Percent, before.Match, before.MatchPercent, before.Mirror = c.Percent, c.Match, c.MatchPercent, c.Mirror
			return router.Traffic{Canaries: []router.Canary{before}}.Equal(router.Traffic{Canaries: []router.Canary{c}})
		})
	})
	hasNewCookie := want.Sticky != nil && (earlier.Sticky == nil || *want.Sticky != *earlier.Sticky)
	return hasNewEdits || hasNewCookie && len(want.Canaries) > 0
}
