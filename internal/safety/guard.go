package safety

import (
	"cmp"
	"slices"

	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/wait"
	"github.com/trafficshift/trafficshift/router"
)

// Guard decides which shares, matches and mirrors are safe now.
type Guard struct {
	Backends pool.Backends
	// States has every destination that the managed routes lead to, or would.
	States States
	// NoDivert and DivertOnlyToStable are those of router.Settings.
	NoDivert, DivertOnlyToStable bool
	// Promoting is set while stable is a new one that has not been seen serving.
	Promoting bool
	// StandIn is the backend that plays stable's part: stable itself, which is 0, or another until stable's Service has been retargeted.
	StandIn int
	// byRoute has the states for each route that reaches some backend at another address or port.
	byRoute map[*pool.Managed]States
}

// Holdups says why a decision falls short of what was asked.
type Holdups struct {
	Waits []wait.Wait
	// Diverted lists the destinations, by State.Index, whose requests go elsewhere for now.
	Diverted []int
}

func (h *Holdups) add(more Holdups) {
	h.Waits, h.Diverted = append(h.Waits, more.Waits...), append(h.Diverted, more.Diverted...)
}

func waiting(waits ...wait.Wait) Holdups { return Holdups{Waits: waits} }

// Move is one route's way from its live split to the wanted one. All its lists are in the order
// of pool.Backends, and each split adds up to pool.Whole.
type Move struct {
	// States are those of the backends as this route reaches them.
	States     States
	Live, Want []int64
	// Restoring is set when Want is the user's own split.
	Restoring bool
}

// statesFor returns the state of each backend, by the pods that one route reaches it at.
func (g Guard) statesFor(route *pool.Managed) States {
	if states, differ := g.byRoute[route]; differ {
		return states
	}
	return g.States[:len(g.Backends.All)]
}

// stateAcross returns the worst state that a backend has in any of an object's routes that carry requests.
func (g Guard) stateAcross(object Object, backend int) State {
	state, found := g.States[backend], false
	for _, route := range object.Routes {
		switch {
		case route.Route.Opaque || object.Configured && !route.Selected:
		case found:
			state = worse(state, g.statesFor(route)[backend])
		default:
			state, found = g.statesFor(route)[backend], true
		}
	}
	return state
}

// anyServes reports whether any backend that has a share, or is to get one, serves.
func (m Move) anyServes() bool {
	for i, s := range m.States {
		if m.Live[i]+m.Want[i] > 0 && s.partlyServes() {
			return true
		}
	}
	return false
}

// abandonsABackend reports whether one that has served is to lose all its requests. Nothing would be diverted
// back to it, if it were the first to recover from an outage.
func (m Move) abandonsABackend() bool {
	for i, s := range m.States {
		if m.Live[i] > 0 && m.Want[i] == 0 && s.Seen != nil {
			return true
		}
	}
	return false
}

// narrowsStable reports whether requests are to leave an address that has served, and that reaches all of stable's pods
// anyway. Whenever stable recovers that one does too, but not the other way round.
func (m Move) narrowsStable() bool {
	stable := m.States[0].Backend
	for i, s := range m.States {
		if i > 0 && m.Live[i] > 0 && m.Want[i] == 0 && s.Seen != nil && s.Backend.Service == stable.Service && pool.Contains(stable.Revision, s.Backend.Revision) {
			return true
		}
	}
	return false
}

// lostNow returns the share that reaches no pods.
func (m Move) lostNow() (lost int64) {
	for i, s := range m.States {
		if !s.Serves() {
			lost += m.Live[i]
		}
	}
	return lost
}

// Split returns the split that is safe now. It starts from the wanted one, diverts the shares of
// backends that have emptied, and holds each backend that cannot gain traffic at what it has.
func (g Guard) Split(move Move) ([]int64, Holdups) {
	shares, anyServes := slices.Clone(move.Want), move.anyServes()
	var holdups Holdups
	var receivers []int64
	if anyServes && !move.Restoring && !g.NoDivert {
		shares, receivers, holdups = g.divert(move)
	}
	var heldBack int64
	for i, s := range move.States {
		most, why := g.largestShare(move, i, receivers != nil && receivers[i] > 0)
		holdups.add(why)
		if shares[i] > most {
			heldBack, shares[i] = heldBack+shares[i]-most, most
			holdups.add(g.cannotGain(s))
		}
	}
	if heldBack > 0 {
		shares = g.withinMaxTargets(g.placeHeldBack(heldBack, shares, move), move)
	}
	for i, s := range move.States {
		if shares[i] > 0 && !move.Restoring {
			holdups.add(unserved(s, anyServes))
		}
	}
	return shares, holdups
}

// largestShare returns the most that one backend may have now. The holdups are for a canary that
// should give its share up, and cannot.
func (g Guard) largestShare(move Move, backend int, receivesDiverted bool) (int64, Holdups) {
	s, stable, has := move.States[backend], move.States[g.StandIn], move.Live[backend]
	isWayOut := backend == 0 && !g.Promoting && !move.narrowsStable()
	nothingToLose := !move.anyServes() && (move.Restoring || g.canGainInOutage(s, isWayOut) && (isWayOut || !move.abandonsABackend()))
	switch {
	case s.AwaitsRetarget && stable.CanGain():
		return 0, Holdups{} // Its Service cannot be retargeted until its traffic has gone.
	case s.AwaitsRetarget && has > 0 && s.Serves() && !receivesDiverted:
		return has, g.cannotGain(stable)
	case s.CanGain(), receivesDiverted && s.routable(), nothingToLose:
		return pool.Whole, Holdups{}
	case receivesDiverted:
		return has + move.lostNow(), Holdups{} // Proxies may not know it yet, so it takes only requests that fail now.
	}
	return has, Holdups{}
}

// canGainInOutage reports whether a backend may gain traffic when nothing serves. One that has never served
// may not, since it would keep that share when the others come back. A Service that is missing while
// stable exists is more likely a typing error than part of the outage.
func (g Guard) canGainInOutage(s State, isWayOut bool) bool {
	return s.routable() && (isWayOut || s.Seen != nil) && (s.Health != router.Missing || g.States.stable().Health == router.Missing)
}

// divert returns the wanted split with the shares of emptied backends moved to the wanted ones
// that serve, and the ratio in which those received them. The ratio is nil if nothing moved.
func (g Guard) divert(move Move) (shares, receivers []int64, holdups Holdups) {
	shares = slices.Clone(move.Want)
	if !slices.ContainsFunc(move.States, State.needsDiverting) {
		return shares, nil, holdups
	}
	// A backend that lacks capacity, or even one that is settling, is better than one that has no pods.
	for _, suits := range []func(State) bool{State.CanGain, func(s State) bool { return s.routable() && s.Serves() }, State.Serves} {
		if receivers = g.receivers(move, suits); pool.Sum(receivers) > 0 {
			break
		}
	}
	if stable := move.States[0]; pool.Sum(receivers) == 0 && move.Live[0] > 0 && stable.Serves() && !stable.AwaitsRetarget {
		receivers[0] = pool.Whole // It was to lose its last requests, and so nobody has been told to scale it down yet.
	}
	var moved int64
	for i, s := range move.States {
		switch {
		case !s.needsDiverting() || move.Want[i] == 0 || receivers[i] > 0:
		case pool.Sum(receivers) > 0:
			moved, shares[i] = moved+shares[i], 0
			holdups.add(diverted(s))
		case s.wasDiverted() && move.Live[i] == 0:
			holdups.Diverted = append(holdups.Diverted, s.Index) // Its share is still with the others.
		}
	}
	if moved == 0 {
		return shares, nil, holdups
	}
	for i, part := range pool.Apportion(moved, receivers) {
		shares[i] += part
	}
	return shares, receivers, holdups
}

// mayReceive reports whether a backend may be given more than was asked for it.
func (g Guard) mayReceive(backend int) bool { return backend == 0 || !g.DivertOnlyToStable }

// receivers returns the wanted shares of the backends that may receive and pass a test, and 0 for the rest.
func (g Guard) receivers(move Move, passes func(State) bool) []int64 {
	shares := make([]int64, len(move.Want))
	for i, s := range move.States {
		if g.mayReceive(i) && passes(s) {
			shares[i] = move.Want[i]
		}
	}
	return shares
}

// placeHeldBack returns shares with the part added that could not go where it was wanted. It
// goes back to where it was, except that stable is a better place than a backend on its way out.
func (g Guard) placeHeldBack(heldBack int64, shares []int64, move Move) []int64 {
	shares = slices.Clone(shares)
	intact := func(s State) bool { return !s.emptied() && !s.AwaitsRetarget }
	stableIsInUse := !move.Restoring && move.Live[0]+move.Want[0] > 0
	anyAwaitsRetarget := slices.ContainsFunc(move.States, func(s State) bool { return s.AwaitsRetarget })
	stableTakesIt := !g.Backends.Wanted.None() && move.States[g.StandIn].CanGain() && (anyAwaitsRetarget || stableIsInUse)

	// give fills the backends that suit, each up to its share in limits.
	give := func(limits []int64, suits func(i int, s State) bool) {
		for i, s := range move.States {
			if suits(i, s) {
				part := min(heldBack, max(limits[i]-shares[i], 0))
				shares[i], heldBack = shares[i]+part, heldBack-part
			}
		}
	}
	unlimited := slices.Repeat([]int64{pool.Whole}, len(shares))
	// Best is a wanted backend that has the share now, then stable, then one on its way out that has it now.
	give(move.Live, func(i int, s State) bool { return intact(s) && (move.Restoring || move.Want[i] > 0) })
	give(unlimited, func(i int, _ State) bool { return i == g.StandIn && stableTakesIt })
	give(move.Live, func(_ int, s State) bool { return s.Serves() })
	// What is left came from backends without pods. No wait is a reason to keep it there, if a wanted one serves.
	give(move.Want, func(_ int, s State) bool { return HasCapacity(s.Health) && !s.AwaitsRetarget })
	give(unlimited, func(i int, s State) bool { return move.Want[i] > 0 && g.mayReceive(i) && s.CanGain() })
	give(unlimited, func(i int, s State) bool { return move.Want[i] > 0 && g.mayReceive(i) && s.Serves() && !g.NoDivert })
	give(move.Live, func(int, State) bool { return true })
	return shares
}

// withinMaxTargets makes backends that have no share yet wait, while a route would otherwise have too
// many. What they were to get stays with the backend that was to give up the most.
func (g Guard) withinMaxTargets(shares []int64, move Move) []int64 {
	most, shares := g.Backends.Wanted.Limits.MaxTargets, slices.Clone(shares)
	for newcomer := len(shares) - 1; newcomer >= 0 && most > 0; newcomer-- {
		var others []int
		for i, share := range shares {
			if share > 0 && i != newcomer {
				others = append(others, i)
			}
		}
		if shares[newcomer] == 0 || move.Live[newcomer] > 0 || len(others) < most {
			continue
		}
		keeper := slices.MaxFunc(others, func(a, b int) int { return cmp.Compare(move.Live[a]-shares[a], move.Live[b]-shares[b]) })
		shares[keeper], shares[newcomer] = shares[keeper]+shares[newcomer], 0
	}
	return shares
}

// cannotGain says why a backend may not be given more traffic.
func (g Guard) cannotGain(s State) Holdups {
	switch {
	case s.AwaitsRetarget:
		return Holdups{} // Retargeting has said why.
	case s.Settling > 0 && (s.Serves() || g.States.Outage()):
		return waiting(wait.Settling(s.Backend, s.Settling)) // Only time is missing.
	}
	return waiting(wait.Pods(s.Backend, s.Health))
}

func diverted(s State) Holdups {
	why := wait.Settling(s.Backend, s.Settling)
	if !s.Serves() {
		why = wait.For(router.ReasonDiverted, s.Backend, "Backend %s has no ready endpoint, so its traffic is diverted.", s.Backend)
	}
	return Holdups{Waits: []wait.Wait{why}, Diverted: []int{s.Index}}
}

// unserved reports a backend that gets requests although it does not serve.
func unserved(s State, othersServe bool) Holdups {
	switch {
	case s.Serves():
		return Holdups{}
	case s.emptied() && othersServe:
		return waiting(wait.For(router.ReasonEmptied, s.Backend, "Backend %s has no ready endpoint, and keeps its share.", s.Backend))
	}
	return waiting(wait.For(router.ReasonUnserved, s.Backend, "Backend %s has its share, but no ready endpoint that can be seen.", s.Backend))
}
