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
func rivalsOf(ctx context.Context, view kube.View, object *kube.Object, source driver.Route) (rules []string, _ error) {
	item := itemsOf(object.Body)[source.Index]
	rule, priority := jsontree.String(item, "match"), priorityOf(item)
	ours, isValid := parseRule(rule)
	switch {
	case usesOldSyntax(item) || !isValid || jsontree.String(item, "syntax") != "v3" && readsOtherwiseInV2(ours):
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
			case usesOldSyntax(route) || !listensWherever(object.Body, other.Body) || text == rule && priorityOf(route) == priority:
				return nil, unsupported(object.Ref, source.String(), "a copy could take requests from %s, whose rule %s has about its priority; set the two at least 2 apart", other.Ref, text)
			case isValid: // Traefik does not load any other.
				rules = append(rules, withoutDomains(text))
			}
		}
	}
	slices.Sort(rules)
	return slices.Compact(rules), nil
}

func usesOldSyntax(route any) bool { return jsontree.String(route, "syntax") == "v2" }

func entryPointsOf(ingressRoute kube.Tree) (names []string) {
	for _, name := range jsontree.List(ingressRoute, "spec", "entryPoints") {
		names = append(names, jsontree.String(name))
	}
	return names
}

func parentsOf(ingressRoute kube.Tree) (names []string) {
	for _, parent := range jsontree.List(ingressRoute, "spec", "parentRefs") {
		names = append(names, cmp.Or(jsontree.String(parent, "namespace"), jsontree.String(ingressRoute, "metadata", "namespace"))+"/"+jsontree.String(parent, "name"))
	}
	return names
}

func classOf(ingressRoute kube.Tree) string {
	return cmp.Or(jsontree.String(ingressRoute, "spec", "ingressClassName"), jsontree.String(ingressRoute, "metadata", "annotations", "kubernetes.io/ingress.class"))
}

// mayShareRequests reports whether two IngressRoutes may listen on one entry point of one Traefik. TLS cannot
// tell them apart, since an entry point may turn it on for a route that does not ask for it.
func mayShareRequests(a, b kube.Tree) bool {
	ofA, ofB := entryPointsOf(a), entryPointsOf(b)
	shareOne := len(ofA) == 0 || len(ofB) == 0 || slices.ContainsFunc(ofA, func(name string) bool { return slices.Contains(ofB, name) })
	if parentsOfA, parentsOfB := parentsOf(a), parentsOf(b); len(parentsOfA)+len(parentsOfB) > 0 {
		// A child sees only the requests that its parents have taken, and competes only with their other children.
		shareOne = slices.ContainsFunc(parentsOfA, func(parent string) bool { return slices.Contains(parentsOfB, parent) })
	}
	return shareOne && (classOf(a) == "" || classOf(b) == "" || classOf(a) == classOf(b))
}

// listensWherever reports whether a rival surely sees every request that a source does. If not, to leave
// its rule out of a copy would drop the match where only the source listens.
func listensWherever(source, rival kube.Tree) bool {
	ours, theirs := append(entryPointsOf(source), parentsOf(source)...), append(entryPointsOf(rival), parentsOf(rival)...)
	onAll := len(theirs) == 0 || len(ours) > 0 && !slices.ContainsFunc(ours, func(name string) bool { return !slices.Contains(theirs, name) })
	return onAll && (jsontree.Get(source, "spec", "tls") == nil) == (jsontree.Get(rival, "spec", "tls") == nil)
}
