package traefik

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router/driver"
)

// Traefik tries routes by priority, across all objects. A copy has its source's plus 1, so it stays behind
// every route that is further ahead. The routes that it would draw level with, or pass, are its rivals.

func priorityOf(route any) int64 {
	return cmp.Or(jsontree.Int(route, "priority"), int64(len(jsontree.String(route, "match"))))
}

// rivalsOf returns the rules whose requests the copies of a route have to leave alone.
func rivalsOf(ctx context.Context, view *kube.View, object *kube.Object, source driver.Route) (rules []string, _ error) {
	item := itemsOf(object.Body)[source.Index]
	rule, priority := jsontree.String(item, "match"), priorityOf(item)
	ours, isValid := parseRule(rule)
	switch {
	case usesOldSyntax(item) || !isValid:
		return nil, unsupported(object.Ref, source.String(), "only a rule in the syntax of Traefik 3 can be given a further condition")
	case priority == -1:
		return nil, unsupported(object.Ref, source.String(), "its priority is -1, and Traefik would read a copy's 0 as none; give it another")
	}
	isClose := func(route any) bool {
		return (priorityOf(route) == priority || priorityOf(route) == priority+1) && !isCopy(route)
	}
	others, err := view.Find(ctx, kindRoute, "priority "+strconv.FormatInt(priority, 10), func(body kube.Tree) bool {
		return slices.ContainsFunc(itemsOf(body), isClose)
	})
	if err != nil {
		return nil, err
	}
	for _, other := range others {
		for _, route := range itemsOf(other.Body) {
			text := jsontree.String(route, "match")
			if isSource := other.Ref == object.Ref && text == rule; isSource || !isClose(route) || !mayShareRequests(object.Body, other.Body) {
				continue
			}
			theirs, isValid := parseRule(text)
			switch {
			case areDisjoint(ours, theirs):
			case usesOldSyntax(route) || text == rule && priorityOf(route) == priority:
				return nil, unsupported(object.Ref, source.String(), "a copy could take requests from %s, whose rule %s has about its priority; set the two at least 2 apart", other.Ref, text)
			case isValid: // Traefik does not load any other.
				rules = append(rules, text)
			}
		}
	}
	slices.Sort(rules)
	return slices.Compact(rules), nil
}

func usesOldSyntax(route any) bool { return jsontree.String(route, "syntax") == "v2" }

// mayShareRequests reports whether two IngressRoutes may listen on one entry point.
func mayShareRequests(a, b kube.Tree) bool {
	ofA, ofB := jsontree.List(a, "spec", "entryPoints"), jsontree.List(b, "spec", "entryPoints")
	shareOne := slices.ContainsFunc(ofA, func(name any) bool {
		return slices.ContainsFunc(ofB, func(other any) bool { return jsontree.String(name) == jsontree.String(other) })
	})
	// An entry point may turn TLS on for the routes that do not ask for it, so TLS cannot tell two apart.
	return len(ofA) == 0 || len(ofB) == 0 || shareOne
}
