// Package pool tells our weights in a route from the user's, spreads shares over a route's
// targets, and undoes that.
//
// A route's pool is its targets that lead to stable or to a canary. How the pool is split is ours
// to decide. Its total weight, and every target outside it, are the user's.
package pool

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/trafficshift/trafficshift/internal/match"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// Route is what the engine needs of a driver.Route, whose fields these are.
type Route struct {
	Name         string
	Section      string
	Index        int
	Match        uint64
	Opaque       bool
	InPlace      string
	WhyNoTargets string
	Targets      []Target
	// Mirrors holds where copies of requests go. Those that were added in place have Added.
	Mirrors []Target
	// Place is its index among all the routes of its object.
	Place int
}

// String returns the route's name or, if it has none, its place.
func (r Route) String() string {
	return driver.Route{Name: r.Name, Section: r.Section, Index: r.Index}.String()
}

// Key identifies a route without its place, since users insert routes. Records store it.
func (r Route) Key() record.Digest {
	h := jsontree.Seed.Text(r.Section).Text(r.Name)
	if r.Name == "" {
		h = h.Uint(r.Match)
	}
	return record.DigestOf(h)
}

// ClaimOfCopy returns the ID of the claim that generated a route of this name, or "".
func ClaimOfCopy(name string) string { return driver.Route{Name: name}.CopiedBy() }

// SplitCopyName returns what the name of a generated route has in common with the other copies of its
// source, and the rest, which begins with its class.
func SplitCopyName(name string) (family, class string, generated bool) {
	id := ClaimOfCopy(name)
	if id == "" {
		return "", "", false
	}
	_, class, _ = strings.Cut(name[len(driver.CopyPrefix)+len(id)+1:], "-")
	return strings.TrimSuffix(name, class), class, true
}

// CopiesDigest changes when anyone touches the generated routes, or undoes what we did in place. Records store it.
func CopiesDigest(copies, inPlace []Route) record.Digest {
	var all jsontree.Hash
	for _, route := range copies {
		h := jsontree.Seed.Text(route.Name).Uint(route.Match)
		for _, target := range route.Targets {
			h = h.Text(target.Key()).Uint(uint64(max(target.Weight, 0)))
		}
		all += h
	}
	all += jsontree.Seed * jsontree.Hash(len(inPlace))
	for _, mirror := range AddedMirrors(inPlace) {
		all += jsontree.Seed.Text(mirror.Key())
	}
	return record.DigestOf(all)
}

// AddedMirrors returns where the mirrors lead that were added to some routes in place.
func AddedMirrors(routes []Route) (targets []Target) {
	for _, route := range routes {
		for _, mirror := range route.Mirrors {
			if mirror.Added {
				targets = append(targets, mirror)
			}
		}
	}
	return targets
}

// Ours returns the routes that some claims have generated, and the others on which they have made a copy in place.
func Ours(routes []Route, claimIDs ...string) (copies, inPlace []Route) {
	isOurs := func(name string) bool { id := ClaimOfCopy(name); return id != "" && slices.Contains(claimIDs, id) }
	for _, route := range routes {
		if isOurs(route.Name) {
			copies = append(copies, route)
		} else if isOurs(route.InPlace) {
			inPlace = append(inPlace, route)
		}
	}
	return copies, inPlace
}

// Target is one weighted destination of a route. Its fields but the last are those of a driver.Target.
type Target struct {
	Backend  router.Backend
	Subset   string
	Weight   int64
	PortName string
	Settings uint64

	Undefined, Required, ByCompanion, Omitted bool
	// Added is set for a target that we added to the user's route.
	Added bool
}

// isSurelyInPool reports whether only we can have made a target what it is, whatever a record says.
func (t Target) isSurelyInPool() bool { return t.ByCompanion || t.Omitted }

// Key identifies a target within its route by how it is written, so that relabelling a subset does
// not change it. Records store it.
func (t Target) Key() string {
	key := strings.Replace(t.Backend.Service, driver.OwnNamespace, "/", 1)
	if t.Subset != "" {
		key += "/" + t.Subset
	}
	if t.Backend.Port != 0 {
		key += ":" + strconv.Itoa(int(t.Backend.Port))
	}
	return key
}

// Address returns the target's backend without its port. A subset whose labels are not known goes
// by its name, so that it is not taken for the whole Service.
func (t Target) Address() router.Backend {
	if t.Undefined && len(t.Backend.Revision) == 0 {
		return router.Backend{Service: t.Backend.Service + "/" + t.Subset}
	}
	return router.Backend{Service: t.Backend.Service, Revision: t.Backend.Revision}
}

// Contains reports whether labels has every label of some.
func Contains(labels, some map[string]string) bool {
	for key, value := range some {
		if got, set := labels[key]; !set || got != value {
			return false
		}
	}
	return true
}

// Merged returns the labels of both. Where they differ, those of b win.
func Merged(a, b map[string]string) map[string]string {
	merged := make(map[string]string, len(a)+len(b))
	maps.Copy(merged, a)
	maps.Copy(merged, b)
	return merged
}

// withoutPort cuts a key down to its Service and subset.
func withoutPort(key string) string {
	if at := strings.IndexAny(key, ":#"); at >= 0 {
		return key[:at]
	}
	return key
}

// Limits is how a provider reads and bounds weights, as in driver.Proxy.
type Limits struct {
	// Total is the sum of weights to prefer, or 0.
	Total                                         int64
	MaxWeight, MaxTotal                           int64
	LoneTakesAll, DistinctTargets, FirstMatchWins bool
	MaxTargets                                    int
	OmitsIdle, NativeSticky                       bool
	// HasSubsets is set if routes can tell apart the revisions of one Service.
	HasSubsets bool
	// NamesCompanions is set if a route that is edited in place may have its weights in another object.
	NamesCompanions bool
	// Paths is how the proxy matches a path prefix.
	Paths match.PathRule
}

// Effective returns the weight that the proxy gives a target of a route that has count targets.
func (l Limits) Effective(written int64, count int) int64 {
	if l.LoneTakesAll && count == 1 && written <= 0 {
		return 100
	}
	return max(written, 0)
}

// IsSubset reports whether routes tell a backend apart by its Revision, rather than by its Service.
func (l Limits) IsSubset(b router.Backend) bool {
	return l.HasSubsets && len(b.Revision) > 0 && !b.Pin && b.CloneOf == ""
}

// Address returns a backend as a route names it, without a port.
func (l Limits) Address(b router.Backend) router.Backend {
	if l.IsSubset(b) {
		return router.Backend{Service: b.Service, Revision: b.Revision}
	}
	return router.Backend{Service: b.Service}
}

// SameAddress reports whether a route would name two backends alike.
func (l Limits) SameAddress(a, b router.Backend) bool { return l.Address(a).Equal(l.Address(b)) }

// LeadsTo reports whether a target names a backend, or a part of it that has more labels.
func (l Limits) LeadsTo(target Target, b router.Backend) bool {
	if l.IsSubset(b) {
		return target.Backend.Service == b.Service && Contains(target.Backend.Revision, b.Revision)
	}
	return target.Backend.Service == b.Service && target.Subset == ""
}

// Provides reports whether routes reach a backend through a part.
func (l Limits) Provides(part record.Part, b router.Backend) bool {
	return part.Backend.Service == b.Service && (part.Subset == "" || l.SameAddress(part.Backend, b))
}

// AppendNew appends those items that the list does not have.
func AppendNew[T comparable](list []T, items ...T) []T {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}
