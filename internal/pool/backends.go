package pool

import (
	"slices"

	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/router"
)

// Backend is one that is wanted, or that a managed route leads to.
type Backend struct {
	router.Backend
	// Undefined is set for a subset that does not exist.
	Undefined bool
	// UserSubset is set for a subset of the user's through which a route reaches a wanted Service.
	UserSubset bool
	// HasTraffic is set if it gets requests now, or would once a route is restored.
	HasTraffic bool
}

// Backends numbers the backends of one evaluation: stable is 0, the canaries follow, and then come
// those that routes lead to although they are not wanted. A split is a list in this order.
type Backends struct {
	Wanted Wanted
	All    []Backend
}

// NewBackends returns a list of the wanted backends alone.
func NewBackends(wanted Wanted) Backends {
	all := make([]Backend, len(wanted.Backends), len(wanted.Backends)+2)
	for i, b := range wanted.Backends {
		all[i].Backend = b
	}
	return Backends{Wanted: wanted, All: all}
}

// AddRoutes adds the backends of routes that have just been read, and gives their entries a BackendIndex.
func (b *Backends) AddRoutes(routes []*Managed) {
	limits := b.Wanted.Limits
	for _, m := range routes {
		for i := range m.Entries {
			e := &m.Entries[i]
			if !e.InPool {
				continue
			}
			e.BackendIndex = b.add(e.Target)
			toBeRestored := !m.Selected && m.RestoredWeight(*e, limits) > 0
			if m.LiveWeight(*e, limits) > 0 || toBeRestored {
				b.All[e.BackendIndex].HasTraffic = true
			}
			if b.IsUserSubset(m, *e) {
				subset := b.addUnwanted(e.Target)
				b.All[subset].UserSubset, b.All[subset].HasTraffic = true, true
			}
		}
	}
}

// AddTargets adds the backends of targets that get requests.
func (b *Backends) AddTargets(targets []Target) {
	for _, target := range targets {
		index := b.add(target)
		b.All[index].HasTraffic = true
	}
}

func (b *Backends) add(target Target) int {
	if index := b.Wanted.IndexOf(target); index >= 0 {
		return index
	}
	return b.addUnwanted(target)
}

func (b *Backends) addUnwanted(target Target) int {
	if index := b.OwnIndexOf(target); index >= 0 {
		return index
	}
	b.All = append(b.All, Backend{Backend: unwantedBackend(target), Undefined: target.Undefined})
	return len(b.All) - 1
}

// unwantedBackend names a subset that does not exist by its name, since it has no labels.
func unwantedBackend(target Target) router.Backend {
	backend := target.Address()
	if target.Undefined {
		backend.Service += "/" + target.Subset
	}
	return backend
}

// IndexOf returns the place of the backend that a target leads to, or -1 if it has not been added.
func (b Backends) IndexOf(target Target) int {
	if index := b.Wanted.IndexOf(target); index >= 0 {
		return index
	}
	return b.OwnIndexOf(target)
}

// OwnIndexOf is IndexOf for the very pods that a target reaches, and not a wanted Service as a whole.
func (b Backends) OwnIndexOf(target Target) int {
	backend := unwantedBackend(target)
	for i := len(b.Wanted.Backends); i < len(b.All); i++ {
		if b.All[i].Equal(backend) {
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

// IsUserSubset reports whether an entry is the user's subset of a Service that is wanted as a
// whole, and has weight in their own route.
func (b Backends) IsUserSubset(m *Managed, e Entry) bool {
	if !e.InPool || e.Subset == "" || !b.IsWanted(e.BackendIndex) {
		return false
	}
	limits := b.Wanted.Limits
	return !limits.IsSubset(b.Wanted.Backends[e.BackendIndex]) && m.RestoredWeight(e, limits) > 0
}

// CopyTargets returns the targets and mirrors of our generated routes that we chose. It leaves out
// those that a copy only inherits from the user's route.
func CopyTargets(copies []Route, mine *record.Record, wanted Wanted) (targets []Target) {
	isOurs := func(target Target) bool {
		// A record that was written ahead of its routes names a former canary only as draining.
		draining := slices.ContainsFunc(mine.GetDraining(), func(d record.Drain) bool { return d.Backend.Equal(target.Address()) })
		formerCanary := slices.ContainsFunc(mine.CanariesInEffect(), func(c router.Canary) bool {
			return wanted.Limits.Address(c.Backend()).Equal(target.Address())
		})
		return draining || formerCanary || wanted.IndexOf(target) >= 0 || wanted.OriginOf(target) != ""
	}
	for _, route := range copies {
		for _, target := range slices.Concat(route.Targets, route.Mirrors) {
			if isOurs(target) {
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
