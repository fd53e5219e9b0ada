package pool

import (
	"maps"
	"slices"

	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/router"
)

// Wanted is the Traffic being applied, with what it takes to say which of its backends a target
// leads to.
type Wanted struct {
	// Traffic is nil, and Backends empty, when everything is being handed back.
	Traffic *router.Traffic
	// Backends are stable and then the canaries.
	Backends []router.Backend
	// Namespace is that of the backends, and Aliases are more Services that count as stable.
	Namespace string
	Aliases   []string
	// Parts are the subsets, clones and pins that our records name.
	Parts  []record.Part
	Limits Limits
}

// None reports whether no Traffic is being applied.
func (w Wanted) None() bool { return w.Traffic == nil }

// Shares returns the split that is asked for, in a list of a given length.
func (w Wanted) Shares(length int) []int64 {
	shares := make([]int64, length)
	if w.None() {
		return shares
	}
	shares[0] = Whole
	for i, canary := range w.Traffic.Canaries {
		shares[i+1] = Points(canary.Percent)
		shares[0] -= shares[i+1]
	}
	return shares
}

// IndexOf returns the index of the wanted backend that a target leads to, or -1. A backend that
// is a whole Service includes the user's subsets of it, so that they keep their meaning.
func (w Wanted) IndexOf(target Target) int {
	index := -1
	for i, b := range w.Backends {
		switch {
		case b.Service != target.Backend.Service:
		case w.Limits.IsSubset(b):
			if maps.Equal(b.Revision, target.Backend.Revision) {
				return i
			}
		case target.Subset == "":
			index = i
		case !target.Added && w.OriginOf(target) == "" && !Disjoint(target.Backend.Revision, b.Revision):
			index = i
		}
	}
	return index
}

// OriginOf returns the user's Service behind a target that is our subset or clone, or "".
func (w Wanted) OriginOf(target Target) string {
	for _, part := range w.Parts {
		switch {
		case !part.NamedBy(target.Backend.Service, target.Subset):
		case part.Subset != "":
			return part.Backend.Service
		case part.Backend.CloneOf != "":
			return part.Backend.CloneOf
		}
	}
	return ""
}

// relation is how surely a target leads to stable. Lower is surer.
type relation int

const (
	// isStable is the stable backend, its whole Service, or an alias.
	isStable relation = iota
	// overlapsStable is a subset of the stable Service that may hold stable's pods.
	overlapsStable
	// sameService is any other subset of that Service.
	sameService
	unrelated
)

func (w Wanted) relation(target Target) relation {
	stable, got, index := w.Backends[0], target.Backend, w.IndexOf(target)
	isAlias := got.Service != stable.Service && slices.Contains(w.Aliases, got.Service)
	isCanarysSubset := index > 0 && len(got.Revision) > 0
	switch {
	case index == 0, isAlias:
		return isStable
	case got.Service != stable.Service, isCanarysSubset:
		return unrelated
	case target.Subset == "":
		return isStable
	case Disjoint(got.Revision, stable.Revision):
		return sameService
	}
	return overlapsStable
}

// Disjoint reports whether no pod can have both sets of labels.
func Disjoint(a, b map[string]string) bool {
	for key, value := range a {
		if other, set := b[key]; set && other != value {
			return true
		}
	}
	return false
}
