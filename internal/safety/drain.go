package safety

import (
	"slices"

	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/wait"
	"github.com/trafficshift/trafficshift/router"
)

// Rewrite is a change to the routes of one object.
type Rewrite struct {
	// Recorded is the object's record as it is. It is empty, and not nil, if there is none.
	Recorded *record.Record
	// Draining is its drains, of which those that were waiting for the gateway may have begun.
	Draining []record.Drain
	// AwaitsAcceptance is set if a new drain begins only once the gateway has accepted the change.
	AwaitsAcceptance bool
	// Before and After list the destinations that get traffic, by State.Index.
	Before, After []int
	// Configured is false for an object that is being handed back.
	Configured bool
	// Drifted is set if someone else has changed or moved our routes.
	Drifted bool
	// HasDestinations is set if we have claimed a subset, a clone or the like.
	HasDestinations bool
}

// Destinations returns the places in States of the destinations that targets lead to, each once.
func (g Guard) Destinations(targets []pool.Target) (indexes []int) {
	for _, target := range targets {
		if at := g.States.indexOf(target, g.Backends.Wanted.Limits); at >= 0 {
			indexes = pool.AppendNew(indexes, at)
		}
	}
	return indexes
}

// ReliedOn returns the backends whose readiness decides a rewrite: those that it gives their first traffic, those
// with traffic that do not serve, and all that are left when another loses its last.
func (g Guard) ReliedOn(rewrite Rewrite) (backends []router.Backend) {
	oneLosesAll := slices.ContainsFunc(rewrite.Before, func(i int) bool { return !slices.Contains(rewrite.After, i) })
	for i, s := range g.States {
		had := slices.Contains(rewrite.Before, i)
		if had && !s.Serves() || slices.Contains(rewrite.After, i) && (!had || oneLosesAll) {
			backends = append(backends, s.Backend)
		}
	}
	return backends
}

// WantedServe reports whether some wanted destination is among these, and all such serve.
func (g Guard) WantedServe(destinations []int) bool {
	isWanted := func(i int) bool { return g.States[i].wanted }
	return slices.ContainsFunc(destinations, isWanted) && !slices.ContainsFunc(destinations, func(i int) bool { return isWanted(i) && !g.States[i].Serves() })
}

// Stranded reports whether any of these destinations has emptied.
func (g Guard) Stranded(destinations []int) bool {
	return slices.ContainsFunc(destinations, func(i int) bool { return g.States[i].emptied() })
}

// Drains returns the earlier drains that still stand, and a new one for each destination from which
// the rewrite takes the last traffic.
func (g Guard) Drains(rewrite Rewrite, timer wait.Timer) (drains []record.Drain) {
	limits := g.Backends.Wanted.Limits
	among := func(destinations []int, b router.Backend) bool {
		return slices.ContainsFunc(destinations, func(i int) bool { return limits.SameAddress(g.States[i].Backend, b) })
	}
	add := func(d record.Drain) {
		listed := slices.ContainsFunc(drains, func(other record.Drain) bool { return other.Backend.Equal(d.Backend) })
		if !listed && !among(rewrite.After, d.Backend) {
			drains = append(drains, d)
		}
	}
	if timer.Settle > 0 && rewrite.Drifted && !g.States.Outage() {
		// Whoever undid our routes may have done so just now.
		for _, seen := range rewrite.Recorded.Serving {
			isDraining := slices.ContainsFunc(rewrite.Draining, func(d record.Drain) bool { return limits.SameAddress(d.Backend, seen.Backend) })
			if !among(rewrite.Before, seen.Backend) && !isDraining {
				add(record.Drain{Backend: limits.Address(seen.Backend), Since: timer.Start(), RemovalOnly: true})
			}
		}
	}
	for _, earlier := range rewrite.Draining {
		if timer.IsAhead(earlier.Since) {
			// The time says nothing. If our subset or clone is still there, the drain had not ended.
			if !slices.ContainsFunc(g.Backends.Wanted.Parts, func(p record.Part) bool { return g.awaitsRemoval(p, earlier.Backend) }) {
				continue
			}
			earlier.Since = timer.Start()
		}
		if !among(rewrite.Before, earlier.Backend) {
			add(earlier)
		}
	}
	// In an outage no request can be saved, so handing back waits for nothing.
	if timer.Settle == 0 || !rewrite.Configured && g.States.Outage() {
		return drains
	}
	for _, index := range rewrite.Before {
		s := g.States[index]
		add(record.Drain{Backend: limits.Address(s.Backend), Since: timer.Start(), RemovalOnly: !s.Serves(), Unaccepted: rewrite.AwaitsAcceptance && s.Serves()})
	}
	return drains
}

// awaitsRemoval reports whether a part is what a draining backend is reached through, and is not wanted as it is.
func (g Guard) awaitsRemoval(part record.Part, draining router.Backend) bool {
	wanted := g.Backends.Wanted
	return !part.IsPin() && wanted.Limits.Provides(part, draining) && !slices.ContainsFunc(wanted.Backends, part.IsFor)
}

// DrainWaits returns the waits for those drains that hold up Done.
func (g Guard) DrainWaits(drains []record.Drain, rewrite Rewrite, timer wait.Timer) (waits []wait.Wait) {
	// The drain is stored in this object's record. If that were dropped now, our subset or clone
	// would be removed without waiting for it.
	removalPending := !rewrite.Configured && rewrite.HasDestinations
	for _, d := range drains {
		remaining := timer.Remaining(d.Since)
		if remaining == 0 || d.RemovalOnly && !removalPending {
			continue
		}
		replacedBySubsets := len(d.Backend.Revision) == 0 &&
			slices.ContainsFunc(rewrite.After, func(index int) bool { return g.States[index].Backend.Service == d.Backend.Service })
		if replacedBySubsets {
			waits = append(waits, wait.For(router.ReasonDraining, d.Backend, "Waiting for proxies to use %s only through its subsets.", d.Backend).Lasting(remaining))
		} else {
			waits = append(waits, wait.Draining(d.Backend, remaining))
		}
	}
	return waits
}

// Serving returns what is to be remembered of the destinations that are wanted, or still get traffic.
func (g Guard) Serving(used, diverted []int) (serving []record.Serving) {
	for i, s := range g.States {
		if s.Seen == nil || !s.wanted && !slices.Contains(used, i) {
			continue
		}
		seen := record.Serving{Backend: s.Seen.Backend}
		if slices.Contains(diverted, i) {
			seen.Diverted, seen.RecoveredAt = true, s.Seen.RecoveredAt
		} else {
			seen.Unsettled = s.Settling > 0 && slices.Contains(used, i) && !s.Backend.Pin
		}
		serving = append(serving, seen)
	}
	return serving
}
