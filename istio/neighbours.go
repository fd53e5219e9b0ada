package istio

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/manifest"
)

// A gateway merges the VirtualServices of a host, and moves their catch-all routes to the end. A copy of
// a catch-all that has a condition is not moved, so it would take requests from the other VirtualServices.
// This file finds the matches that it has to leave out.

// claim is a match of another VirtualService's that wins requests over a catch-all of ours.
type claim struct {
	by    *kube.Object
	match kube.Tree
	// hosts are those that it shares with ours, and is nil if that is all of them.
	hosts []string
	// otherGateways are those of ours on which it does not apply.
	otherGateways []any
}

// isCatchAll goes by what reaches Envoy, which the port, the source and the gateways of a match do not.
func isCatchAll(match kube.Tree) bool {
	uri := jsontree.Map(match, "uri")
	anyPath := uri == nil || uri["prefix"] == "/" || uri["regex"] == ".*"
	return anyPath && !slices.ContainsFunc(slices.Concat(stringFields()[1:], mapFields()), func(field string) bool { return len(jsontree.Map(match, field)) > 0 })
}

// gatewaysOf returns a VirtualService's gateways as "namespace/name", or "mesh".
func gatewaysOf(object *kube.Object) (gateways []string) {
	for _, item := range jsontree.List(object.Body, "spec", "gateways") {
		gateway := strings.TrimPrefix(jsontree.String(item), "./")
		if gateway != "mesh" && !strings.Contains(gateway, "/") {
			gateway = object.Ref.Namespace + "/" + gateway
		}
		gateways = append(gateways, gateway)
	}
	return gateways
}

func (m *mesh) hostsOf(object *kube.Object) (hosts []string) {
	for _, host := range jsontree.List(object.Body, "spec", "hosts") {
		hosts = append(hosts, m.fullHost(m.service(jsontree.String(host), object.Ref.Namespace)))
	}
	return hosts
}

// mergeRank orders VirtualServices on a gateway: those kept to its namespace, those exported to it by
// name, and then the public ones. It is -1 for one that the gateway cannot see.
func mergeRank(object *kube.Object, gateway string) int {
	namespace, _, _ := strings.Cut(gateway, "/")
	exportTo, own := jsontree.List(object.Body, "spec", "exportTo"), object.Ref.Namespace == namespace
	switch {
	case !exports(exportTo, object.Ref.Namespace, namespace):
		return -1
	case len(exportTo) == 0 || slices.Contains(exportTo, "*"):
		return 2
	case own:
		return 0
	}
	return 1
}

// claimsAgainst returns what other VirtualServices take from the catch-alls of one that has hosts.
func (m *mesh) claimsAgainst(ctx context.Context, view kube.View, ours *kube.Object) (claims []claim, _ error) {
	gateways, hosts := gatewaysOf(ours), m.hostsOf(ours)
	if !slices.ContainsFunc(gateways, func(gateway string) bool { return gateway != "mesh" }) {
		return nil, nil
	}
	all, err := view.FindNaming(ctx, kindVirtualService, "serving "+strings.Join(hosts, " "), hosts, func(body kube.Tree) bool {
		return slices.ContainsFunc(jsontree.List(body, "spec", "hosts"), func(host any) bool {
			return len(narrowest(hosts, []string{m.fullHost(m.service(jsontree.String(host), namespaceOf(body)))})) > 0
		})
	})
	isOlder := true
	for _, other := range all {
		if other.Ref == ours.Ref {
			isOlder = false
			continue
		}
		theirHosts, theirGateways := m.hostsOf(other), gatewaysOf(other)
		for _, gateway := range gateways {
			theirRank, ourRank := mergeRank(other, gateway), mergeRank(ours, gateway)
			if gateway == "mesh" || !slices.Contains(theirGateways, gateway) || min(theirRank, ourRank) < 0 {
				continue
			}
			shared, err := mergedHosts(ctx, view, gateway, hosts, theirHosts)
			if err != nil {
				return nil, err
			}
			if len(shared) == 0 {
				continue
			}
			c := claim{by: other, hosts: shared}
			if slices.Equal(shared, hosts) {
				c.hosts = nil
			}
			for _, elsewhere := range gateways {
				if elsewhere != gateway {
					c.otherGateways = append(c.otherGateways, elsewhere)
				}
			}
			// One that is ahead of ours is ahead of the copies too, but for its catch-all. One that is behind wins all but that.
			isAhead := theirRank < ourRank || theirRank == ourRank && isOlder
			delegates, err := delegatesOf(ctx, view, other)
			if err != nil {
				return nil, err
			}
			for _, c.match = range effectiveMatches(other, delegates) {
				if isCatchAll(c.match) == isAhead {
					claims = append(claims, c)
				}
			}
		}
	}
	return claims, err
}

// mergedHosts returns those for which a gateway merges two VirtualServices. It first narrows the hosts of each to those of
// a server, so *.example and shop.example are merged on a server for shop.example, and not on one for *.example.
func mergedHosts(ctx context.Context, view kube.View, gateway string, ours, theirs []string) ([]string, error) {
	among := func(some, all []string) []string {
		return slices.DeleteFunc(slices.Clone(some), func(host string) bool { return !slices.Contains(all, host) })
	}
	merged := among(ours, theirs)
	if len(narrowest(ours, theirs)) == len(merged) {
		return merged, nil
	}
	namespace, name, _ := strings.Cut(gateway, "/")
	object, err := view.Get(ctx, diff.Ref{Kind: kindGateway, Namespace: namespace, Name: name})
	if object == nil {
		return merged, err
	}
	for _, server := range jsontree.List(object.Body, "spec", "servers") {
		var served []string
		for _, host := range jsontree.List(server, "hosts") {
			withNamespace := jsontree.String(host)
			served = append(served, withNamespace[strings.Index(withNamespace, "/")+1:])
		}
		merged = appendNew(merged, among(narrowest(ours, served), narrowest(theirs, served))...)
	}
	return merged, nil
}

// narrowest returns the more specific host of each pair that overlaps.
func narrowest(some, others []string) (hosts []string) {
	for _, a := range some {
		for _, b := range others {
			if manifest.CoversHost(b, a) {
				hosts = appendNew(hosts, a)
			} else if manifest.CoversHost(a, b) {
				hosts = appendNew(hosts, b)
			}
		}
	}
	return hosts
}

// delegatesOf returns the VirtualServices that one delegates to, and perhaps others of the same names.
func delegatesOf(ctx context.Context, view kube.View, root *kube.Object) ([]*kube.Object, error) {
	var names []string
	for _, route := range jsontree.List(root.Body, "spec", "http") {
		if name := jsontree.String(route, "delegate", "name"); name != "" {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil, nil
	}
	return view.FindNaming(ctx, kindVirtualService, "named "+strings.Join(names, " "), names, func(body kube.Tree) bool {
		return slices.Contains(names, jsontree.String(body, "metadata", "name"))
	})
}

// effectiveMatches returns the matches of the HTTP routes up to the first catch-all, with delegates merged in.
func effectiveMatches(object *kube.Object, all []*kube.Object) (matches []kube.Tree) {
	for _, route := range jsontree.List(object.Body, "spec", "http") {
		if jsontree.Get(route, "delegate") == nil {
			for _, match := range matchesOf(route) {
				matches = append(matches, jsontree.Map(match))
			}
		} else if at := slices.IndexFunc(all, func(other *kube.Object) bool { return delegatesTo(object, route, other) }); at >= 0 {
			for _, leaf := range jsontree.List(all[at].Body, "spec", "http") {
				matches = append(matches, mergedMatches(route, leaf)...)
			}
		}
	}
	if at := slices.IndexFunc(matches, isCatchAll); at >= 0 {
		return matches[:at+1]
	}
	return matches
}

// mergedMatches returns the matches of a delegate's route under its root's.
func mergedMatches(root, leaf any) (matches []kube.Tree) {
	unconditional := len(jsontree.List(root, "match")) == 0 || len(jsontree.List(leaf, "match")) == 0
	for _, own := range matchesOf(leaf) {
		for _, theirs := range matchesOf(root) {
			if unconditional || !conflicts(jsontree.Map(theirs), jsontree.Map(own)) {
				matches = append(matches, merged(jsontree.Map(theirs), jsontree.Map(own)))
			}
		}
	}
	return matches
}

// narrowAmongNeighbours returns the matches of a copy: its source's, narrowed, without what others have a claim to.
func (m *mesh) narrowAmongNeighbours(ctx context.Context, at placement, source kube.Tree, when conditions) (narrowed []any, _ error) {
	matches := jsontree.List(source, "match")
	claims, err := m.claimsOn(ctx, at, source)
	if err != nil || len(claims) == 0 {
		narrowed, narrowErr := narrowUnder(at.roots, matches, when)
		return narrowed, cmp.Or(err, narrowErr)
	}
	for _, match := range matchesOf(source) {
		more, err := narrowUnder(at.roots, []any{match}, when)
		if err == nil && isCatchAll(jsontree.Map(match)) {
			more, err = withoutClaims(more, claims)
		}
		if err != nil {
			return nil, err
		}
		narrowed = append(narrowed, more...)
	}
	return narrowed, nil
}

// claimsOn returns the claims against a route, which has none unless it is a catch-all that is to get a condition.
func (m *mesh) claimsOn(ctx context.Context, at placement, source kube.Tree) (claims []claim, _ error) {
	if !slices.ContainsFunc(matchesOf(source), func(match any) bool { return isCatchAll(jsontree.Map(match)) }) {
		return nil, nil
	}
	if len(at.roots) == 0 {
		return m.claimsAgainst(ctx, at.view, at.object)
	}
	for _, root := range at.roots {
		if !slices.ContainsFunc(mergedMatches(root.route, source), isCatchAll) {
			continue
		}
		more, err := m.claimsAgainst(ctx, at.view, root.object)
		if err != nil {
			return nil, err
		}
		if len(more) > 0 && (len(at.roots) > 1 || len(matchesOf(root.route)) > 1) {
			return nil, unsupported("it is in a delegate with several roots, and under one a condition would take requests from %s", more[0].by.Ref)
		}
		claims = append(claims, more...)
	}
	return claims, nil
}

// appendNew appends the items that a list lacks.
func appendNew[T comparable](list []T, items ...T) []T {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}
