package appmesh

import (
	"cmp"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/appmesh/types"

	"github.com/trafficshift/trafficshift/router"
)

// noPriority is the rank of a route without a priority, which App Mesh tries after all that have
// one.
const noPriority = maxPriority + 1

// rank is lowest for the route that is tried first.
func rank(spec types.RouteSpec) int32 {
	if spec.Priority == nil {
		return noPriority
	}
	return *spec.Priority
}

// byPrecedence returns the names of routes in the order in which they are tried, as far as App
// Mesh defines it.
func byPrecedence(routes map[string]types.RouteSpec) []string {
	lengths := make(map[string]int, len(routes))
	for name, spec := range routes {
		path := conditionOf(spec).path
		lengths[name] = len(path.Exact + path.Prefix)
	}
	return slices.SortedFunc(maps.Keys(routes), func(a, b string) int {
		return cmp.Or(cmp.Compare(rank(routes[a]), rank(routes[b])), lengths[b]-lengths[a], cmp.Compare(a, b))
	})
}

// outranks reports whether a is sure to be tried before b. Length decides only between routes
// without a priority, and only against a prefix.
func outranks(a, b types.RouteSpec) bool {
	if rank(a) != rank(b) || rank(a) != noPriority {
		return rank(a) < rank(b)
	}
	x, y := conditionOf(a).path, conditionOf(b).path
	return y.Exact+y.Regex == "" && len(x.Exact+x.Prefix) > len(y.Prefix)
}

// matchRoute is a route generated for one entry of a canary's Match.
type matchRoute struct {
	name string
	// source is the route that it narrows. Routes of one group have the same targets.
	source, group string
	spec          types.RouteSpec
}

// prioritize gives each generated route the highest priority number that still has it tried before
// its source, and before the later generated routes that it overlaps. generated is in order of
// precedence, and routes holds all the other routes. On failure it also returns the name of the
// source whose generated route could not be placed.
func prioritize(generated []matchRoute, routes map[string]types.RouteSpec) (string, *router.Error) {
	conditions := make([]condition, len(generated))
	narrowed := map[string]bool{}
	for i, g := range generated {
		conditions[i], narrowed[g.source] = conditionOf(g.spec), true
	}
	siblings := byPrecedence(routes)
	for i, g := range slices.Backward(generated) {
		source := routes[g.source]
		priority := rank(source) - 1
		for j := i + 1; j < len(generated); j++ {
			if later := generated[j]; later.group != g.group && conditions[i].overlaps(conditions[j]) {
				priority = min(priority, rank(later.spec)-1)
			}
		}
		if priority < 0 {
			return g.source, unsupported("no priority is free ahead of its own, %d, for the routes that match; give it a higher number", rank(source))
		}
		for _, name := range siblings {
			// A sibling that is narrowed too loses the matching requests to its own generated routes.
			if narrowed[name] {
				continue
			}
			sibling := routes[name]
			// The source may lose to this sibling today, but the generated route might not.
			overtakes := rank(sibling) >= priority && !outranks(source, sibling)
			if overtakes && conditions[i].overlaps(conditionOf(sibling)) {
				return g.source, unsupported("a route that matches ahead of it would take requests from route %s; give that route a priority below %d", name, priority)
			}
		}
		generated[i].spec.Priority = &priority
	}
	return "", nil
}
