package meshsim

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Mesh is all of Istio's objects. Its hosts, and the gateways of its VirtualServices, must be written in full.
type Mesh struct {
	VirtualServices, DestinationRules []map[string]any
	// Ports has those of each Service, by its host.
	Ports map[string][]int
}

// Proxy is a sidecar, or the pod of a gateway.
type Proxy struct {
	Namespace string
	Labels    map[string]string
	// Gateway is "namespace/name", or "mesh" for a sidecar.
	Gateway string
}

// Route says what a proxy does with an HTTP request for a host, on the listener r.Port. It returns no
// match if no VirtualService takes the request.
func (m Mesh) Route(p Proxy, host string, r Request) Outcome {
	r.Headers = maps.Collect(maps.All(r.Headers))
	r.Headers["host"] = host
	r = r.withDefaults()
	client := sidecar{namespace: p.Namespace, labels: p.Labels, rules: m.DestinationRules}
	var specific, catchAlls []tree
	for _, vs := range m.serving(p, host) {
		for _, route := range m.proxyRoutes(vs, p) {
			if isCatchAll(route.list("match")[0]) {
				catchAlls = append(catchAlls, route)
				break
			}
			specific = append(specific, route)
		}
		if p.Gateway == "mesh" {
			break // Only a gateway merges VirtualServices.
		}
	}
	for _, route := range append(specific, catchAlls...) {
		if matchesHTTP(route.list("match")[0], r) {
			return Outcome{
				Matched: true, Name: route.str("name"), Route: route,
				Destinations: m.withPorts(client.destinations(route), r.Port), Mirrors: m.withPorts(client.mirrors(route), r.Port),
			}
		}
	}
	return Outcome{}
}

func (m Mesh) withPorts(destinations []Destination, listener int) []Destination {
	for i, d := range destinations {
		if ports := m.Ports[d.Service+"."+d.Namespace+serviceSuffix]; d.Port == 0 && len(ports) == 1 {
			destinations[i].Port = ports[0]
		} else if d.Port == 0 {
			destinations[i].Port = listener
		}
	}
	return destinations
}

// serving returns the VirtualServices that a proxy has for a host: the private ones first, and then by age.
func (m Mesh) serving(p Proxy, host string) (found []tree) {
	rank := func(vs tree) int {
		to, own := vs.at("spec").strings("exportTo"), vs.at("metadata").str("namespace") == p.Namespace
		named := slices.Contains(to, p.Namespace)
		return slices.Index([]bool{own && (named || slices.Contains(to, ".")), named, len(to) == 0 || slices.Contains(to, "*")}, true)
	}
	for _, vs := range slices.SortedStableFunc(slices.Values(m.VirtualServices), mergeOrder) {
		spec := tree(vs).at("spec")
		bound := slices.Contains(spec.strings("gateways"), p.Gateway) || !spec.has("gateways") && p.Gateway == "mesh"
		if bound && rank(vs) >= 0 && slices.Contains(spec.strings("hosts"), host) {
			found = append(found, vs)
		}
	}
	slices.SortStableFunc(found, func(a, b tree) int { return rank(a) - rank(b) })
	return found
}

// proxyRoutes returns one route for each match that applies to a proxy.
func (m Mesh) proxyRoutes(vs tree, p Proxy) (routes []tree) {
	for _, route := range m.withDelegates(vs) {
		for _, match := range route.listOrDefault("match") {
			applies := selects(match.stringMap("sourceLabels"), p.Labels)
			if match.has("gateways") {
				applies = slices.Contains(match.strings("gateways"), p.Gateway)
			}
			if one := maps.Clone(route); applies {
				one["match"] = []any{map[string]any(match)}
				routes = append(routes, one)
			}
		}
	}
	return routes
}

func isCatchAll(match tree) bool {
	tests := len(match.at("headers")) + len(match.at("withoutHeaders")) + len(match.at("queryParams")) + len(match.at("method")) + len(match.at("authority"))
	return tests == 0 && (!match.has("uri") || match.at("uri").str("prefix") == "/" || match.at("uri").str("regex") == ".*")
}

func (m Mesh) withDelegates(vs tree) (routes []tree) {
	for _, root := range vs.at("spec").list("http") {
		if !root.has("delegate") {
			routes = append(routes, root)
		}
		namespace := cmp.Or(root.at("delegate").str("namespace"), vs.at("metadata").str("namespace"))
		for _, other := range m.VirtualServices {
			if at := tree(other).at("metadata"); at.str("name") != root.at("delegate").str("name") || at.str("namespace") != namespace {
				continue
			}
			for _, leaf := range tree(other).at("spec").list("http") {
				if route, kept := underRoot(root, leaf); kept {
					routes = append(routes, route)
				}
			}
		}
	}
	return routes
}

// underRoot gives a delegate's route the root's fields that it lacks. It is dropped if any match fits none of the root's.
func underRoot(root, leaf tree) (_ tree, kept bool) {
	route := maps.Clone(root)
	maps.Copy(route, leaf)
	route["name"] = strings.Trim(root.str("name")+"-"+leaf.str("name"), "-")
	if !root.has("match") || !leaf.has("match") {
		return route, true
	}
	var matches []any
	for _, own := range leaf.list("match") {
		before := len(matches)
		for _, theirs := range root.list("match") {
			if both, fits := matchUnder(theirs, own); fits {
				matches = append(matches, map[string]any(both))
			}
		}
		if len(matches) == before {
			return nil, false
		}
	}
	route["match"] = matches
	return route, true
}

func matchUnder(root, leaf tree) (both tree, fits bool) {
	within := func(outer, inner tree) bool {
		if outer.has("prefix") {
			return inner == nil || strings.HasPrefix(inner.str("prefix")+inner.str("exact"), outer.str("prefix"))
		}
		return outer == nil || inner == nil || outer.has("exact") && outer["exact"] == inner["exact"]
	}
	both, fits = maps.Clone(root), within(root.at("uri"), leaf.at("uri")) && within(root.at("method"), leaf.at("method"))
	maps.Copy(both, leaf)
	for _, field := range []string{"headers", "withoutHeaders", "queryParams"} {
		tests := maps.Collect(maps.All(root.at(field)))
		for name, test := range leaf.at(field) {
			fits, tests[name] = fits && within(root.at(field, name), leaf.at(field, name)), test
		}
		both[field] = tests
	}
	return both, fits && (root["ignoreUriCase"] == true) == (leaf["ignoreUriCase"] == true)
}
