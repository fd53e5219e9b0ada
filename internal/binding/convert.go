package binding

import (
	"cmp"
	"slices"

	"github.com/trafficshift/trafficshift/internal/match"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// The rules have types of their own, with what they have worked out. These functions convert from and to the contract's.

func limitsOf(proxy driver.Proxy) pool.Limits {
	weights := proxy.Weights
	limits := pool.Limits{
		MaxWeight: weights.Max, MaxTotal: weights.MaxTotal, Total: cmp.Or(weights.Total, weights.MaxTotal), MaxTargets: weights.MaxTargets, LoneTakesAll: weights.LoneTakesAll, DistinctTargets: weights.DistinctTargets,
		HasSubsets: proxy.Features&router.Subsets != 0, FirstMatchWins: proxy.Matching.FirstWins,
		OmitsIdle: proxy.Idle == driver.IdleOmitted, NativeSticky: proxy.NativeSticky,
	}
	if proxy.Matching.PrefixBySegment {
		limits.Paths = match.BySegment
	}
	return limits
}

// Narrowed returns the limits under which an object's own proxy is served too.
func Narrowed(limits pool.Limits, own driver.Proxy) pool.Limits {
	lower := func(a, b int64) int64 { return min(cmp.Or(a, b), cmp.Or(b, a)) }
	limits.MaxWeight, limits.MaxTotal = lower(limits.MaxWeight, own.Weights.Max), lower(limits.MaxTotal, own.Weights.MaxTotal)
	limits.Total, limits.FirstMatchWins = max(limits.Total, own.Weights.Total), limits.FirstMatchWins || own.Matching.FirstWins
	return limits
}

// PoolTarget converts a target that a Dialect has read.
func PoolTarget(t driver.Target) pool.Target {
	return pool.Target{
		Backend: t.Backend, Subset: t.Subset, Weight: t.Weight, PortName: t.PortName, Settings: t.Settings,
		Undefined: t.Undefined, Required: t.Required, ByCompanion: t.ByCompanion, Omitted: t.Omitted, Added: t.New,
	}
}

// PoolRoutes makes two allocations however many routes there are, since a no-op converts them all.
func PoolRoutes(routes []driver.Route) []pool.Route {
	count := 0
	for _, route := range routes {
		count += len(route.Targets) + len(route.Mirrors)
	}
	converted, targets := make([]pool.Route, len(routes)), make([]pool.Target, 0, count)
	for i, route := range routes {
		first := len(targets)
		for _, target := range route.Targets {
			targets = append(targets, PoolTarget(target))
		}
		firstMirror := len(targets)
		for _, mirror := range route.Mirrors {
			mirror.Target.New = mirror.Added
			targets = append(targets, PoolTarget(mirror.Target))
		}
		converted[i] = pool.Route{
			Name: route.Name, Section: route.Section, Index: route.Index, Match: route.Match, Opaque: route.Opaque, InPlace: route.InPlace, WhyNoTargets: route.WhyNoTargets, Place: i,
			Targets: targets[first:firstMirror:firstMirror], Mirrors: targets[firstMirror:len(targets):len(targets)],
		}
	}
	return converted
}

// PublicTarget converts an entry that a Dialect is to write.
func PublicTarget(e pool.Entry) driver.Target {
	return driver.Target{Backend: e.Backend, Subset: e.Subset, Weight: e.Weight, Undefined: e.Undefined, PortName: e.PortName, Omitted: e.Omitted, From: e.From, New: e.IsNew()}
}

// PublicTargets converts a route's entries. unserved lists the backends that have a share and no ready pod.
func PublicTargets(entries []pool.Entry, unserved []int) []driver.Target {
	targets := make([]driver.Target, len(entries))
	for i, e := range entries {
		targets[i] = PublicTarget(e)
		targets[i].Unserved = e.InPool && slices.Contains(unserved, e.BackendIndex)
	}
	return targets
}

// RecordPart converts a part to what records store.
func RecordPart(p driver.Part) record.Part {
	return record.Part{Backend: p.Backend, Subset: p.Subset, Displaced: p.Displaced}
}

// PublicParts converts the parts that a record has.
func PublicParts(parts []record.Part) (converted []driver.Part) {
	for _, p := range parts {
		converted = append(converted, driver.Part{Backend: p.Backend, Subset: p.Subset, Displaced: p.Displaced})
	}
	return converted
}
