package driver

import (
	"slices"

	"github.com/trafficshift/trafficshift/internal/match"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/router"
)

// The internal packages cannot import this one, so they have types of their own. These functions
// convert between the two.

func (l Limits) forPool() pool.Limits {
	limits := pool.Limits{
		MaxWeight: l.MaxWeight, MaxTotal: l.MaxTotal, LoneTakesAll: l.LoneTakesAll, DistinctTargets: l.DistinctTargets,
		HasSubsets: l.Lacks&router.Subsets == 0, FirstMatchWins: l.FirstMatchWins,
		MaxTargets: l.MaxTargets, OmitsIdle: l.OmitsIdle, ListsAhead: l.ListsAhead, NativeSticky: l.NativeSticky,
	}
	if l.PrefixBySegment {
		limits.Paths = match.BySegment
	}
	return limits
}

func poolTarget(t Target) pool.Target {
	return pool.Target{
		Backend: t.Backend, Subset: t.Subset, Weight: t.Weight, PortName: t.PortName, Settings: t.Settings,
		Undefined: t.Undefined, Required: t.Required, ByCompanion: t.ByCompanion, Omitted: t.Omitted, Added: t.New,
	}
}

// poolRoutes makes two allocations however many routes there are, since a no-op converts them all.
func poolRoutes(routes []Route) []pool.Route {
	count := 0
	for _, route := range routes {
		count += len(route.Targets) + len(route.Mirrors)
	}
	converted, targets := make([]pool.Route, len(routes)), make([]pool.Target, 0, count)
	for i, route := range routes {
		first := len(targets)
		for _, target := range route.Targets {
			targets = append(targets, poolTarget(target))
		}
		firstMirror := len(targets)
		for _, mirror := range route.Mirrors {
			mirror.Target.New = mirror.Added
			targets = append(targets, poolTarget(mirror.Target))
		}
		converted[i] = pool.Route{
			Name: route.Name, Section: route.Section, Index: route.Index, Match: route.Match, Opaque: route.Opaque, InPlace: route.InPlace, Place: i,
			Targets: targets[first:firstMirror:firstMirror], Mirrors: targets[firstMirror:len(targets):len(targets)],
		}
	}
	return converted
}

func publicTarget(e pool.Entry) Target {
	return Target{Backend: e.Backend, Subset: e.Subset, Weight: e.Weight, Undefined: e.Undefined, PortName: e.PortName, Omitted: e.Omitted, From: e.From, New: e.IsNew()}
}

func publicTargets(entries []pool.Entry, unserved []int) []Target {
	targets := make([]Target, len(entries))
	for i, e := range entries {
		targets[i] = publicTarget(e)
		targets[i].Unserved = e.InPool && slices.Contains(unserved, e.BackendIndex)
	}
	return targets
}

func recordPart(p Part) record.Part {
	return record.Part{Backend: p.Backend, Subset: p.Subset, Displaced: p.Displaced}
}

func publicParts(parts []record.Part) (converted []Part) {
	for _, p := range parts {
		converted = append(converted, Part{Backend: p.Backend, Subset: p.Subset, Displaced: p.Displaced})
	}
	return converted
}
