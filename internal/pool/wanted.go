package pool

import (
	"maps"
	"slices"

	"github.com/trafficshift/trafficshift/internal/match"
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
	Parts []record.Part
	// Recorded are the routes that our records describe, in all objects.
	Recorded     []record.Route
	formerStable []string
	// Services says what the wanted Services select, where that is known and subsets depend on it.
	Services map[string]Selectors
	// HoldStable lists the user's subsets that have ready pods of stable's revision, although their
	// labels do not say so.
	HoldStable []map[string]string
	Limits     Limits
}

// Selectors is what a Service selects now, and what it does as the user wrote it.
type Selectors struct{ Now, Users map[string]string }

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

// GetsTraffic reports whether an index is that of stable, or of a canary that has a share, a match or a mirror.
func (w Wanted) GetsTraffic(index int) bool {
	if index <= 0 || index >= len(w.Backends) {
		return index == 0 && !w.None()
	}
	canary := w.Traffic.Canaries[index-1]
	return canary.Percent > 0 || match.Matches(canary) || match.Mirrors(canary)
}

// IndexOf returns the index of the wanted backend that a target leads to, or -1. A subset leads to
// a backend if all its pods are that backend's. So a backend that is a whole Service includes the
// user's subsets of it, which keep their meaning, unless its selector leaves their pods out.
func (w Wanted) IndexOf(target Target) int {
	index, labels := -1, target.Backend.Revision
	for i, b := range w.Backends {
		switch {
		case b.Service != target.Backend.Service:
		case w.Limits.IsSubset(b):
			if maps.Equal(labels, b.Revision) {
				return i
			}
			if index < 0 && Contains(labels, b.Revision) {
				index = i
			}
		case target.Subset == "":
			index = i
		case target.Added || w.OriginOf(target) != "":
		case !Disjoint(labels, b.Revision) && !Disjoint(labels, w.Services[b.Service].Now):
			index = i
		}
	}
	return index
}

// keptLabels returns the labels of a subset that a subset which stands in for it must have too:
// all but those that tell revisions apart, and those that every pod of the Service has.
func (w Wanted) keptLabels(source Target, standIn router.Backend) (kept map[string]string) {
	selectors, resolved := w.Services[standIn.Service]
	if !resolved || source.Backend.Service != standIn.Service {
		return nil
	}
	for key, value := range source.Backend.Revision {
		_, ofStandIn := standIn.Revision[key]
		_, ofStable := w.Backends[0].Revision[key]
		if implied := selectors.Users[key] == value; !ofStandIn && !ofStable && !implied {
			kept = Merged(kept, map[string]string{key: value})
		}
	}
	return kept
}

// AddressFor returns the address of the target that we add beside source, for a wanted backend.
func (w Wanted) AddressFor(source Target, index int) router.Backend {
	address := w.Limits.Address(w.Backends[index])
	if len(address.Revision) == 0 {
		return address
	}
	if kept := w.keptLabels(source, address); kept != nil {
		address.Revision = Merged(kept, address.Revision)
	}
	return address
}

// WithRecords returns w with what our records say of the routes that we have shifted.
func (w Wanted) WithRecords(records []*record.Record) Wanted {
	for _, r := range records {
		if w.Recorded == nil && len(r.Previous) == 0 {
			w.Recorded = slices.Clip(r.Routes) // The usual case needs no copy.
		} else {
			w.Recorded = slices.Concat(w.Recorded, r.Routes, r.Previous)
		}
	}
	for _, route := range w.Recorded {
		if key, sole := soleUserTarget(route); sole {
			w.formerStable = AppendNew(w.formerStable, key)
		}
	}
	return w
}

// soleUserTarget returns the target that had all of a pool's traffic as the user wrote the route.
func soleUserTarget(route record.Route) (key string, sole bool) {
	for id, weight := range route.UserWeights {
		if weight <= 0 && len(route.UserWeights) > 1 {
			continue
		}
		if key != "" && key != withoutPort(id) {
			return "", false
		}
		key = withoutPort(id)
	}
	return key, key != ""
}

// wasStable reports whether a target is one that we have shifted traffic from in some route. Any
// other route that leads there is meant to follow stable too.
func (w Wanted) wasStable(target Target) bool {
	target.Backend.Port = 0
	return len(w.formerStable) > 0 && slices.Contains(w.formerStable, target.Key())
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
	// isStable is the stable backend, its whole Service, an alias, or what stable has replaced.
	isStable relation = iota
	// overlapsStable is a subset of the stable Service that may hold stable's pods.
	overlapsStable
	// sameService is any other subset of that Service.
	sameService
	// isCanary is one of the canaries. A route that leads only there was written for a former stable.
	isCanary
	unrelated
)

func (w Wanted) relation(target Target) relation {
	stable, got, index := w.Backends[0], target.Backend, w.IndexOf(target)
	isAlias := got.Service != stable.Service && slices.Contains(w.Aliases, got.Service)
	switch {
	case index == 0, isAlias, w.wasStable(target):
		return isStable
	case index > 0 && (got.Service != stable.Service || len(got.Revision) > 0):
		return isCanary
	case got.Service != stable.Service:
		return unrelated
	case target.Subset == "":
		return isStable
	case Disjoint(got.Revision, stable.Revision), Disjoint(got.Revision, w.Services[got.Service].Now):
		return sameService
	case slices.ContainsFunc(w.HoldStable, func(labels map[string]string) bool { return maps.Equal(labels, got.Revision) }):
		return isStable
	}
	return overlapsStable
}

// MayHoldStable reports whether only the pods can tell if a target leads to stable.
func (w Wanted) MayHoldStable(target Target) bool {
	return !w.None() && len(target.Backend.Revision) > 0 && w.relation(target) == overlapsStable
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
