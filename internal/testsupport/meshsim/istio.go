package meshsim

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Istio routes r through a VirtualService, as a sidecar in its namespace would.
//
// The request is taken to have reached this VirtualService, so hosts and
// gateways are ignored. A route that delegates, redirects or answers directly
// matches with no destinations. Where a route and its destination set the same
// header, a lone destination's value wins, but among several the route's does.
func Istio(virtualService map[string]any, destinationRules []map[string]any, r Request) Outcome {
	r = r.withDefaults()
	vs := tree(virtualService)
	client := sidecar{namespace: vs.at("metadata").str("namespace"), labels: r.SourceLabels, rules: destinationRules}
	for _, route := range vs.at("spec").list(r.Protocol) {
		if slices.ContainsFunc(route.listOrDefault("match"), func(m tree) bool { return client.matches(m, r) }) {
			return Outcome{
				Matched:      true,
				Name:         route.str("name"),
				Route:        route,
				Destinations: client.destinations(route),
				Mirrors:      client.mirrors(route),
			}
		}
	}
	return Outcome{}
}

// sidecar is the proxy that makes the routing decision.
type sidecar struct {
	namespace string
	labels    map[string]string
	rules     []map[string]any
}

func (s sidecar) matches(m tree, r Request) bool {
	port := int(m.num("port", 0))
	if port != 0 && port != r.Port ||
		!selects(m.stringMap("sourceLabels"), s.labels) ||
		cmp.Or(m.str("sourceNamespace"), s.namespace) != s.namespace {
		return false
	}
	switch r.Protocol {
	case "tcp":
		return true
	case "tls":
		return slices.ContainsFunc(m.strings("sniHosts"), func(host string) bool { return covers(host, r.SNI) })
	}
	return matchesHTTP(m, r)
}

func matchesHTTP(m tree, r Request) bool {
	headers := map[string]string{":method": r.Method, ":path": r.Path, ":scheme": "http", ":authority": r.Headers["host"]}
	maps.Copy(headers, r.Headers)

	if !matchesString(m.at("uri"), r.Path, m["ignoreUriCase"] == true) {
		return false
	}
	for _, field := range []string{"method", "scheme", "authority"} {
		if !matchesString(m.at(field), headers[":"+field], false) {
			return false
		}
	}
	for name := range m.at("headers") {
		value, ok := headers[strings.ToLower(name)]
		if !ok || !matchesString(m.at("headers", name), value, false) {
			return false
		}
	}
	for name := range m.at("withoutHeaders") {
		// Except in a test for presence, a missing header counts as empty.
		matcher := m.at("withoutHeaders", name)
		value, ok := headers[strings.ToLower(name)]
		if (ok || !testsPresence(matcher)) && matchesString(matcher, value, false) {
			return false
		}
	}
	for name := range m.at("queryParams") {
		value, ok := r.Query[name]
		if !ok || !matchesString(m.at("queryParams", name), value, false) {
			return false
		}
	}
	return true
}

func testsPresence(matcher tree) bool { return len(matcher) == 0 || matcher.str("regex") == "*" }

func matchesString(matcher tree, value string, ignoreCase bool) bool {
	fold := func(s string) string {
		if ignoreCase {
			return strings.ToLower(s)
		}
		return s
	}
	switch {
	case testsPresence(matcher):
		return true
	case matcher.has("exact"):
		return fold(value) == fold(matcher.str("exact"))
	case matcher.has("prefix"):
		return strings.HasPrefix(fold(value), fold(matcher.str("prefix")))
	}
	// Envoy does not apply ignoreUriCase to a regex.
	return matchesWhole(matcher.str("regex"), value)
}

func (s sidecar) destinations(route tree) []Destination {
	entries := route.list("route")
	var total float64
	for _, entry := range entries {
		total += entry.num("weight", 0)
	}
	var out []Destination
	for _, entry := range entries {
		percent := 100.0 // a lone destination gets everything, even at weight 0
		if len(entries) > 1 {
			weight := entry.num("weight", 0)
			if weight <= 0 {
				continue
			}
			percent = 100 * weight / total
		}
		d := s.resolve(entry.at("destination"), percent)
		levels := []tree{route, entry}
		if len(entries) > 1 {
			slices.Reverse(levels) // Envoy applies a weighted cluster's edits first
		}
		for _, level := range levels {
			// With a lone destination the two are one level, whose removals come first.
			d.editIstioHeaders(&d.RequestHeaders, level.at("headers", "request"), len(entries) > 1)
			d.editIstioHeaders(&d.ResponseHeaders, level.at("headers", "response"), len(entries) > 1)
		}
		if host := cmp.Or(route.at("rewrite").str("authority"), authorityOf(route), authorityOf(entry)); host != "" {
			setHeader(&d.RequestHeaders, "host", host)
		}
		out = append(out, d)
	}
	return out
}

// authorityOf returns the Host that header edits set. Unlike with other headers, a route's always wins.
func authorityOf(level tree) string {
	for name, value := range level.at("headers", "request").stringMap("set") {
		if strings.EqualFold(name, "host") || name == ":authority" {
			return value
		}
	}
	return ""
}

func (d *Destination) editIstioHeaders(headers *map[string]string, edits tree, removesEarlier bool) {
	for _, name := range edits.strings("remove") {
		if removesEarlier {
			delete(*headers, strings.ToLower(name))
		}
	}
	for name, value := range edits.stringMap("set") {
		setHeader(headers, name, strings.ReplaceAll(value, "%%", "%"))
	}
	for name, value := range edits.stringMap("add") {
		addHeader(headers, name, strings.ReplaceAll(value, "%%", "%"))
	}
	d.removeHeaders(edits.strings("remove"))
}

func (s sidecar) mirrors(route tree) []Destination {
	var out []Destination
	add := func(destination, percentage tree, percent float64) {
		if percentage != nil {
			percent = percentage.num("value", 0) // {} is how the Go types write 0
		}
		if destination != nil && percent > 0 {
			out = append(out, s.resolve(destination, percent))
		}
	}
	add(route.at("mirror"), route.at("mirrorPercentage"), route.num("mirrorPercent", 100))
	for _, mirror := range route.list("mirrors") {
		add(mirror.at("destination"), mirror.at("percentage"), 100)
	}
	return out
}
