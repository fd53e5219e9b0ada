package safety

import (
	"slices"

	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/wait"
	"github.com/trafficshift/trafficshift/router"
)

// Rewrite is a change to the routes of one object.
type Rewrite struct {
	// Recorded is the object's record as it is. It is empty, and not nil, if there is none.
	Recorded *record.Record
	// Before and After list the backends that get traffic.
	Before, After []int
	// Configured is false for an object that is being handed back.
	Configured bool
	// Drifted is set if someone else has changed or moved our routes.
	Drifted bool
	// HasDestinations is set if we have claimed a subset, a clone or the like.
	HasDestinations bool
}

// Drains returns the earlier drains that still stand, and a new one for each backend from which
// the rewrite takes the last traffic.
func (g Guard) Drains(rewrite Rewrite, timer wait.Timer) (drains []record.Drain) {
	limits := g.Backends.Wanted.Limits
	unused := func(b router.Backend) bool {
		leadsThere := func(index int) bool { return limits.SameAddress(g.States[index].Backend, b) }
		return !slices.ContainsFunc(rewrite.Before, leadsThere) && !slices.ContainsFunc(rewrite.After, leadsThere)
	}
	if timer.Settle > 0 && rewrite.Drifted && !g.States.Outage() {
		// Whoever undid our routes may have done so just now.
		for _, seen := range rewrite.Recorded.Serving {
			if unused(seen.Backend) {
				drains = append(drains, record.Drain{Backend: limits.Address(seen.Backend), Since: timer.Start(), RemovalOnly: true})
			}
		}
	}
	for _, earlier := range rewrite.Recorded.Draining {
		restarted := slices.ContainsFunc(drains, func(d record.Drain) bool { return d.Backend.Equal(earlier.Backend) })
		if !restarted && unused(earlier.Backend) {
			drains = append(drains, earlier)
		}
	}
	// In an outage no request can be saved, so handing back waits for nothing.
	if timer.Settle == 0 || !rewrite.Configured && g.States.Outage() {
		return drains
	}
	for _, index := range rewrite.Before {
		if s := g.States[index]; !slices.Contains(rewrite.After, index) {
			drains = append(drains, record.Drain{Backend: limits.Address(s.Backend), Since: timer.Start(), RemovalOnly: !s.Serves()})
		}
	}
	return drains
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

// Serving returns what is to be remembered of the backends that are wanted, or still get traffic.
func (g Guard) Serving(used, diverted []int) (serving []record.Serving) {
	for i, s := range g.States {
		isUsed := slices.ContainsFunc(used, func(index int) bool { return g.States[index].Backend.Equal(s.Backend) })
		matters := g.Backends.IsWanted(i) || s.UserSubset || isUsed
		if s.Seen == nil || !matters {
			continue
		}
		seen := record.Serving{Backend: s.Seen.Backend}
		if slices.Contains(diverted, i) {
			seen.Diverted, seen.RecoveredAt = true, s.Seen.RecoveredAt
		}
		serving = append(serving, seen)
	}
	return serving
}
