package meshsim

import (
	"cmp"
	"slices"
	"strings"
)

// Gateway routes r through an HTTPRoute, GRPCRoute, TCPRoute or TLSRoute,
// whether or not the API server's defaults have been applied to it.
//
// The request is taken to have reached this route, so parents, Protocol, Port
// and hostnames are ignored, except that a TLSRoute checks an SNI that is given.
// The most specific match wins, then the first rule. The specification leaves
// regex paths to the implementation; here they rank between exact and prefix.
func Gateway(route map[string]any, r Request) Outcome {
	r = r.withDefaults()
	object := tree(route)
	spec := object.at("spec")
	rules, rank := spec.list("rules"), rankHTTP
	switch object.str("kind") {
	case "GRPCRoute":
		rank = rankGRPC
	case "TCPRoute": // its rules have no matches, so the first wins
	case "TLSRoute":
		hosts := spec.strings("hostnames")
		if r.SNI != "" && len(hosts) > 0 && !slices.ContainsFunc(hosts, func(host string) bool { return covers(host, r.SNI) }) {
			return Outcome{}
		}
	default:
		rules = spec.listOrDefault("rules")
	}

	var winner tree
	var best []int
	for _, rule := range rules {
		for _, m := range rule.listOrDefault("matches") {
			if got := rank(m, r); slices.Compare(got, best) > 0 {
				winner, best = rule, got
			}
		}
	}
	if best == nil {
		return Outcome{}
	}
	return followRule(winner, object.at("metadata").str("namespace"))
}

// rankHTTP returns a match's precedence, greatest first, or nil if r fails it.
func rankHTTP(m tree, r Request) []int {
	path := cmp.Or(m.at("path").str("value"), "/")
	var kind, length, method int
	var ok bool
	switch m.at("path").str("type") {
	case "Exact":
		kind, ok = 2, r.Path == path
	case "RegularExpression":
		kind, ok = 1, matchesWhole(path, r.Path)
	default:
		prefix := strings.TrimSuffix(path, "/")
		length, ok = len(prefix), strings.HasPrefix(r.Path+"/", prefix+"/")
	}
	if m.has("method") {
		method, ok = 1, ok && m.str("method") == r.Method
	}
	headers, headersOK := countConditions(m.list("headers"), r.Headers, strings.ToLower)
	query, queryOK := countConditions(m.list("queryParams"), r.Query, func(name string) string { return name })
	if !ok || !headersOK || !queryOK {
		return nil
	}
	return []int{kind, length, method, headers, query}
}

// rankGRPC is rankHTTP for a GRPCRoute.
func rankGRPC(m tree, r Request) []int {
	service, method, _ := strings.Cut(strings.TrimPrefix(r.Path, "/"), "/")
	want := m.at("method")
	headers, ok := countConditions(m.list("headers"), r.Headers, strings.ToLower)
	if !ok ||
		want.has("service") && !matchesValue(want.str("type"), want.str("service"), service) ||
		want.has("method") && !matchesValue(want.str("type"), want.str("method"), method) {
		return nil
	}
	return []int{len(want.str("service")), len(want.str("method")), headers}
}

// countConditions checks header or query conditions. Only the first of each name counts.
func countConditions(conditions []tree, values map[string]string, canonical func(string) string) (int, bool) {
	seen := map[string]bool{}
	for _, c := range conditions {
		name := canonical(c.str("name"))
		if seen[name] {
			continue
		}
		seen[name] = true
		if value, ok := values[name]; !ok || !matchesValue(c.str("type"), c.str("value"), value) {
			return 0, false
		}
	}
	return len(seen), true
}

func matchesValue(kind, want, got string) bool {
	if kind == "RegularExpression" {
		return matchesWhole(want, got)
	}
	return want == got
}

func followRule(rule tree, namespace string) Outcome {
	out := Outcome{Matched: true, Name: rule.str("name"), Route: rule}
	out.Mirrors = mirrorFilters(rule, namespace, 100)
	var total float64
	for _, ref := range rule.list("backendRefs") {
		total += ref.num("weight", 1)
	}
	for _, ref := range rule.list("backendRefs") {
		weight := ref.num("weight", 1)
		if weight <= 0 {
			continue
		}
		d := backend(ref, namespace, 100*weight/total)
		for _, filter := range slices.Concat(rule.list("filters"), ref.list("filters")) {
			d.editGatewayHeaders(&d.RequestHeaders, filter.at("requestHeaderModifier"))
			d.editGatewayHeaders(&d.ResponseHeaders, filter.at("responseHeaderModifier"))
			if rewrite := filter.at("urlRewrite"); rewrite.has("hostname") {
				setHeader(&d.RequestHeaders, "host", rewrite.str("hostname"))
			}
		}
		out.Destinations = append(out.Destinations, d)
		out.Mirrors = append(out.Mirrors, mirrorFilters(ref, namespace, d.Percent)...)
	}
	return out
}

func backend(ref tree, namespace string, percent float64) Destination {
	return Destination{
		Namespace: cmp.Or(ref.str("namespace"), namespace),
		Service:   ref.str("name"),
		Kind:      cmp.Or(ref.str("kind"), "Service"),
		Group:     ref.str("group"),
		Port:      int(ref.num("port", 0)),
		Percent:   percent,
	}
}

// mirrorFilters reads the mirrors of a rule or backendRef that sees share percent of the requests.
func mirrorFilters(holder tree, namespace string, share float64) []Destination {
	var out []Destination
	for _, filter := range holder.list("filters") {
		mirror := filter.at("requestMirror")
		percent := mirror.num("percent", 100)
		if fraction := mirror.at("fraction"); fraction != nil {
			percent = 100 * fraction.num("numerator", 0) / fraction.num("denominator", 100)
		}
		if mirror != nil && percent > 0 {
			out = append(out, backend(mirror.at("backendRef"), namespace, percent*share/100))
		}
	}
	return out
}

func (d *Destination) editGatewayHeaders(headers *map[string]string, edits tree) {
	for _, header := range edits.list("set") {
		setHeader(headers, header.str("name"), header.str("value"))
	}
	for _, header := range edits.list("add") {
		addHeader(headers, header.str("name"), header.str("value"))
	}
	d.removeHeaders(edits.strings("remove"))
}
