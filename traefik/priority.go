package traefik

import (
	"cmp"
	"context"
	"go/token"
	"maps"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/manifest"
	"github.com/trafficshift/trafficshift/router/driver"
)

// Traefik tries routes by priority, across all objects. A copy has its source's plus 1, so it stays behind
// every route that is further ahead. The routes that it would draw level with, or pass, are its rivals.

func priorityOf(route any) int64 {
	return cmp.Or(jsontree.Int(route, "priority"), int64(len(jsontree.String(route, "match"))))
}

// rivalsOf returns the rules whose requests the copies of a route have to leave alone.
func (r *rendering) rivalsOf(ctx context.Context, source driver.Route) (rules []string, _ error) {
	object := r.object
	item := itemsOf(object.Body)[source.Index]
	rule, priority := jsontree.String(item, "match"), priorityOf(item)
	ours, isValid := parseRule(rule)
	switch {
	case usesOldSyntax(item) || !isValid || jsontree.String(item, "syntax") != "v3" && readsOtherwiseInV2(ours):
		return nil, unsupported(object.Ref, source.String(), "only a rule in the syntax of Traefik 3 can be given a further condition")
	case priority == -1:
		return nil, unsupported(object.Ref, source.String(), "its priority is -1, and Traefik would read a copy's 0 as none; give it another")
	}
	near, err := r.routesNear(ctx)
	if err != nil {
		return nil, err
	}
	for _, byHost := range []map[string][]parsedRoute{near[priority], near[priority+1]} {
		for _, other := range thatMayServe(soleHostOf(ours), byHost) {
			switch isSource := other.in.Ref == object.Ref && other.text == rule; {
			case isSource, areDisjoint(ours, other.rule):
			case usesOldSyntax(other.item) || !listensWherever(object.Body, other.in.Body) || other.text == rule && priorityOf(other.item) == priority:
				return nil, unsupported(object.Ref, source.String(), "a copy could take requests from %s, whose rule %s has about its priority; set the two at least 2 apart", other.in.Ref, other.text)
			case other.isValid: // Traefik does not load any other.
				rules = append(rules, withoutDomains(other.text))
			}
		}
	}
	slices.Sort(rules)
	return slices.Compact(rules), nil
}

// thatMayServe picks routes by their soleHostOf. For the host "" it returns all.
func thatMayServe(host string, byHost map[string][]parsedRoute) (routes []parsedRoute) {
	if host != "" {
		return slices.Concat(byHost[""], byHost[host])
	}
	for _, host := range slices.Sorted(maps.Keys(byHost)) {
		routes = append(routes, byHost[host]...)
	}
	return routes
}

// parsedRoute is a route of anyone's.
type parsedRoute struct {
	in      *kube.Object
	item    any
	text    string
	rule    condition
	isValid bool
}

// routesNear returns the routes that a copy would draw level with or pass, by priority and then by soleHostOf. It reads each only once.
func (r *rendering) routesNear(ctx context.Context) (map[int64]map[string][]parsedRoute, error) {
	if r.near != nil {
		return r.near, nil
	}
	near, hosts := map[int64]map[string][]parsedRoute{}, manifest.HostsOf(r.object.Body)
	topic := jsontree.Seed.Text(strings.Join(hosts, " "))
	for _, item := range itemsOf(r.object.Body) {
		near[priorityOf(item)], near[priorityOf(item)+1], topic = nil, nil, topic.Uint(uint64(priorityOf(item)))
	}
	isClose := func(route any) bool {
		_, has := near[priorityOf(route)]
		return has && !isCopy(route)
	}
	others, err := r.view.FindServing(ctx, kindRoute, "near "+topic.Short(12), hosts, func(body kube.Tree) bool {
		return slices.ContainsFunc(itemsOf(body), isClose)
	})
	for _, other := range others {
		if !mayShareRequests(r.object.Body, other.Body) {
			continue
		}
		for _, item := range itemsOf(other.Body) {
			if !isClose(item) {
				continue
			}
			route, priority := parsedRoute{in: other, item: item, text: jsontree.String(item, "match")}, priorityOf(item)
			route.rule, route.isValid = parseRule(route.text)
			if near[priority] == nil {
				near[priority] = map[string][]parsedRoute{}
			}
			near[priority][soleHostOf(route.rule)] = append(near[priority][soleHostOf(route.rule)], route)
		}
	}
	r.near = near
	return near, err
}

// soleHostOf returns the one host that all requests of a rule have, or "". Two rules for different ones are disjoint.
func soleHostOf(rule condition) string {
	switch {
	case rule.operator == token.LAND:
		return cmp.Or(soleHostOf(rule.operands[0]), soleHostOf(rule.operands[1]))
	case rule.matcher == "host" && !strings.ContainsAny(rule.argument, "*{"):
		return strings.ToLower(rule.argument)
	}
	return ""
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
