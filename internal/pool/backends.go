package pool

import (
	"slices"

	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/router"
)

// Backends numbers the backends of one evaluation: stable is 0, the canaries follow, and then come
// those that routes lead to although they are not wanted. A split is a list in this order.
type Backends struct {
	Wanted Wanted
	All    []router.Backend
	// formerStable has the addresses at which only copies still reach stable.
	formerStable []router.Backend
}

// NewBackends returns a list of the wanted backends alone.
func NewBackends(wanted Wanted) Backends {
	return Backends{Wanted: wanted, All: slices.Clip(wanted.Backends)}
}

// AddRoutes adds the backends of routes that have just been read, and gives their entries a BackendIndex.
func (b *Backends) AddRoutes(routes []*Managed) {
	for _, m := range routes {
		for i := range m.Entries {
			if e := &m.Entries[i]; e.InPool {
				e.BackendIndex = b.add(e.Target)
			}
		}
	}
}

// SetAsideReplaced counts a live target as a backend of its own, on its way out, if its backend's
// share now belongs on other pods. Otherwise, to keep a share as it is would be to move it.
func (b *Backends) SetAsideReplaced(routes []*Managed) {
	var placement []Entry
	for _, m := range routes {
		live := m.Live()
		for i := range live.Entries {
			e := &live.Entries[i]
			if !e.InPool || !b.IsWanted(e.BackendIndex) || live.LiveWeight(*e, b.Wanted.Limits) == 0 {
				continue
			}
			placement, _ = Spreader{Backends: *b}.Placement(placement[:0], m, e.BackendIndex) // Only Derive can fail.
			chosenPort := b.All[e.BackendIndex].Port
			stays := slices.ContainsFunc(placement, func(next Entry) bool {
				newPort := next.Added && chosenPort != 0 && e.Backend.Port != chosenPort
				return next.Address().Equal(e.Address()) && !newPort
			})
			if !stays {
				e.BackendIndex = b.addUnwanted(e.Target)
			}
		}
	}
}

// AddTargets adds the backends that the copies of some routes lead to. An address of stable's that no
// copy made now would use counts as a backend of its own, on its way out, since it has other pods.
func (b *Backends) AddTargets(targets []Target, routes []*Managed) {
	for _, target := range targets {
		if b.add(target) == 0 && b.IsWanted(0) && len(routes) > 0 && !b.isPlaceOfStable(target, routes) {
			b.addUnwanted(target)
			b.formerStable = append(b.formerStable, target.Address())
		}
	}
}

func (b Backends) isPlaceOfStable(target Target, routes []*Managed) bool {
	return slices.ContainsFunc(routes, func(m *Managed) bool {
		placement, _ := Spreader{Backends: b}.Placement(nil, m, 0) // Only Derive can fail.
		return slices.ContainsFunc(placement, func(e Entry) bool { return e.Address().Equal(target.Address()) })
	})
}

func (b *Backends) add(target Target) int {
	if index := b.Wanted.IndexOf(target); index >= 0 {
		return index
	}
	return b.addUnwanted(target)
}

func (b *Backends) addUnwanted(target Target) int {
	if index := b.unwantedIndexOf(target); index >= 0 {
		return index
	}
	b.All = append(b.All, target.Address())
	return len(b.All) - 1
}

// IndexOf returns the place of the backend that a copy's target leads to, or -1 if it has not been added.
func (b Backends) IndexOf(target Target) int {
	if index := b.Wanted.IndexOf(target); index >= 0 && !slices.ContainsFunc(b.formerStable, target.Address().Equal) {
		return index
	}
	return b.unwantedIndexOf(target)
}

func (b Backends) unwantedIndexOf(target Target) int {
	address := target.Address()
	for i := len(b.Wanted.Backends); i < len(b.All); i++ {
		if b.All[i].Equal(address) {
			return i
		}
	}
	return -1
}

// IndexesOf returns the places of the backends that targets lead to, each once.
func (b Backends) IndexesOf(targets []Target) (indexes []int) {
	for _, target := range targets {
		indexes = AppendNew(indexes, b.IndexOf(target))
	}
	return indexes
}

// IsWanted reports whether the backend at a place is in the Traffic.
func (b Backends) IsWanted(index int) bool { return index < len(b.Wanted.Backends) }

// CopyTargets returns the targets and mirrors of our generated routes that we chose. It leaves out
// those that a copy only inherits from the user's route.
func CopyTargets(copies []Route, mine *record.Record, wanted Wanted) (targets []Target) {
	isOurs := func(target Target) bool {
		// A record that was written ahead of its routes names a former canary only as draining.
		draining := slices.ContainsFunc(mine.GetDraining(), func(d record.Drain) bool { return d.Backend.Equal(target.Address()) })
		formerCanary := slices.ContainsFunc(mine.CanariesInEffect(), func(c router.Canary) bool {
			return wanted.Limits.LeadsTo(target, c.Backend())
		})
		formerStable := mine != nil && mine.Asked != nil && wanted.Limits.LeadsTo(target, mine.Asked.Stable)
		inUse := mine != nil && slices.ContainsFunc(mine.Serving, func(s record.Serving) bool { return wanted.Limits.LeadsTo(target, s.Backend) })
		return target.ByCompanion || draining || formerCanary || formerStable || inUse || wanted.IndexOf(target) >= 0 || wanted.OriginOf(target) != ""
	}
	for _, route := range copies {
		for i, target := range slices.Concat(route.Targets, route.Mirrors) {
			idle := i < len(route.Targets) && wanted.Limits.Effective(target.Weight, len(route.Targets)) == 0
			if !idle && isOurs(target) {
				targets = append(targets, target)
			}
		}
	}
	return targets
}

// LiveTargets returns the targets in the routes' pools that get requests now.
func LiveTargets(routes []*Managed, limits Limits) (targets []Target) {
	for _, m := range routes {
		for _, e := range m.Entries {
			if e.InPool && m.LiveWeight(e, limits) > 0 {
				targets = append(targets, e.Target)
			}
		}
	}
	return targets
}
