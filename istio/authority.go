package istio

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// A Host can be set by a route's rewrite, by its headers, and by a destination's headers. They win in that order.

func isAuthority(header string) bool {
	return strings.EqualFold(header, "host") || strings.EqualFold(header, ":authority")
}

// hostSetBy returns the Host that a route or a destination sets, or "".
func hostSetBy(parent any) string {
	if host := jsontree.String(parent, "rewrite", "authority"); host != "" {
		return host
	}
	for _, verb := range [...]string{"set", "add"} {
		for name, value := range jsontree.Map(parent, "headers", "request", verb) {
			if isAuthority(name) {
				return jsontree.String(value)
			}
		}
	}
	return ""
}

// withoutHost returns a route or a destination that sets no Host.
func withoutHost(parent kube.Tree) kube.Tree {
	if rewrite := jsontree.Map(parent, "rewrite"); rewrite["authority"] != nil {
		parent = jsontree.With(parent, jsontree.OrNil(jsontree.With(rewrite, nil, "authority")), "rewrite")
	}
	for _, verb := range [...]string{"set", "add"} {
		headers := maps.Clone(jsontree.Map(parent, "headers", "request", verb))
		maps.DeleteFunc(headers, func(name string, _ any) bool { return isAuthority(name) })
		parent = jsontree.With(parent, jsontree.OrNil(headers), "headers", "request", verb)
	}
	return parent
}

// withHostOnDestinations makes way for the targets that have a Host of their own. Each other destination
// is left with the Host that it had. It changes the route's list of destinations in place.
func withHostOnDestinations(route kube.Tree, targets []driver.Target, roots []rootRoute) (kube.Tree, error) {
	hasItsOwn := func(target driver.Target) bool {
		return router.Canary{RequestHeaders: target.RequestHeaders}.Host() != ""
	}
	if !slices.ContainsFunc(targets, hasItsOwn) {
		return route, nil
	}
	if slices.ContainsFunc(roots, func(root rootRoute) bool { return hostSetBy(root.route) != "" }) {
		return nil, unsupported("it is in a delegate whose root sets the Host, which would replace the canary's")
	}
	destinations := jsontree.List(route, "route")
	for i, target := range targets {
		destination := withoutHost(jsontree.Map(destinations[i]))
		if had := cmp.Or(hostSetBy(route), hostSetBy(destinations[i])); had != "" && !hasItsOwn(target) {
			destination = jsontree.With(destination, had, "headers", "request", "set", "Host")
		}
		destinations[i] = destination
	}
	stripped := withoutHost(route)
	if route["rewrite"] != nil && stripped["rewrite"] == nil && slices.ContainsFunc(roots, func(root rootRoute) bool { return root.route["rewrite"] != nil }) {
		return nil, unsupported("it is in a delegate, and without its own rewrite of the Host it would get its root's rewrite")
	}
	return stripped, nil
}
