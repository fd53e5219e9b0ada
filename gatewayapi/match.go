package gatewayapi

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/matching"
)

// match is one entry of a rule's matches, for HTTP or gRPC.
type match struct {
	// source is the user's entry that this was read from. Narrowing leaves it as it was.
	source     kube.Tree
	grpc       bool
	precedence precedence
	// path is matched by whole segments if it is a Prefix.
	path router.StringMatch
	// tests is keyed by the field and, for headers and query parameters, a space and the name.
	tests map[string]router.StringMatch
}

// precedence is how a gateway ranks the matches that a request meets.
type precedence int

const (
	asSpecified precedence = iota
	// methodAsHeader is Gateway.MethodIsHeader, and summed is Gateway.SumsPrecedence.
	methodAsHeader
	summed
)

func (g Gateway) precedence() precedence {
	switch {
	case g.SumsPrecedence:
		return summed
	case g.MethodIsHeader:
		return methodAsHeader
	}
	return asSpecified
}

const (
	headerKey = "headers "
	queryKey  = "queryParams "
)

func readMatch(kind string, source kube.Tree) match {
	m := match{source: source, grpc: kind == kindGRPC, path: router.StringMatch{Prefix: "/"}, tests: map[string]router.StringMatch{}}
	read := func(key string, parent any, field string) {
		value := jsontree.String(parent, field)
		if _, repeated := m.tests[key]; repeated || value == "" {
			return
		}
		if jsontree.String(parent, "type") == "RegularExpression" {
			m.tests[key] = router.StringMatch{Regex: value}
		} else {
			m.tests[key] = router.StringMatch{Exact: value}
		}
	}
	for _, header := range jsontree.List(source, "headers") {
		read(headerKey+strings.ToLower(jsontree.String(header, "name")), header, "value")
	}
	for _, parameter := range jsontree.List(source, "queryParams") {
		read(queryKey+jsontree.String(parameter, "name"), parameter, "value")
	}
	if m.grpc {
		read("service", source["method"], "service")
		read("method", source["method"], "method")
		return m
	}
	read("method", source, "method")
	switch value := cmp.Or(jsontree.String(source, "path", "value"), "/"); jsontree.String(source, "path", "type") {
	case "Exact":
		m.path = router.StringMatch{Exact: value}
	case "RegularExpression":
		m.path = router.StringMatch{Regex: value}
	default:
		m.path.Prefix = value
	}
	return m
}

func readMatches(kind string, rule kube.Tree, p precedence) (matches []match) {
	for _, item := range jsontree.List(rule, "matches") {
		matches = append(matches, readMatch(kind, jsontree.Map(item)))
	}
	if matches == nil {
		matches = []match{readMatch(kind, kube.Tree{})}
	}
	for i := range matches {
		matches[i].precedence = p
	}
	return matches
}

func (m match) kind() string {
	if m.grpc {
		return kindGRPC
	}
	return kindHTTP
}

// conditionMatch returns a Traffic's condition as a match.
func conditionMatch(kind string, condition router.Match) (match, error) {
	m := readMatch(kind, nil)
	for name, test := range condition.Headers {
		if strings.HasPrefix(name, ":") || name == "host" { // Proxies keep the Host apart from other headers.
			return m, unsupported("Gateway API cannot match on the header %q", name)
		}
		m.tests[headerKey+name] = test
	}
	if condition.Path != nil && !condition.Path.Present {
		m.path = *condition.Path
	}
	if !m.grpc {
		for name, test := range condition.Query {
			m.tests[queryKey+name] = test
		}
		if condition.Method != "" {
			m.tests["method"] = router.StringMatch{Exact: condition.Method}
		}
		return m, nil
	}
	service, method, _ := strings.Cut(strings.TrimPrefix(m.path.Exact+m.path.Prefix, "/"), "/")
	httpOnly := len(condition.Query) > 0 || condition.Method != ""
	lacksMethod := m.path.Exact != "" && method == ""
	extraSegments := strings.Contains(method, "/")
	if httpOnly || lacksMethod || extraSegments {
		return m, unsupported("a GRPCRoute matches only headers, and paths of the form /service/method or with the prefix /service")
	}
	for key, value := range map[string]string{"service": service, "method": method} {
		if value != "" {
			m.tests[key] = router.StringMatch{Exact: value}
		}
	}
	m.path = router.StringMatch{Prefix: "/"}
	return m, nil
}

// pathCovers reports whether every path that meets inner surely meets outer.
func pathCovers(outer, inner router.StringMatch) bool {
	if outer == inner || outer.Prefix == "/" {
		return true
	}
	if outer.Prefix == "" {
		return false
	}
	prefix, path := strings.TrimSuffix(outer.Prefix, "/"), inner.Exact+inner.Prefix
	return path == prefix || strings.HasPrefix(path, prefix+"/")
}

// and narrows m by other. If no request can meet both, ok is false.
func (m match) and(other match) (_ match, ok bool, err error) {
	if !m.overlaps(other) {
		return m, false, nil
	}
	switch {
	case pathCovers(other.path, m.path):
	case pathCovers(m.path, other.path):
		m.path = other.path
	default:
		return m, false, unsupported("its path is a regex, whose precedence is up to the gateway, so it cannot be narrowed")
	}
	m.tests = maps.Clone(m.tests)
	for _, key := range slices.Sorted(maps.Keys(other.tests)) {
		m.tests[key], ok, err = matching.Intersect(m.tests[key], other.tests[key])
		if !ok {
			return m, false, err
		}
	}
	return m, true, nil
}

// overlaps reports whether a request could meet both matches. In doubt, it could.
func (m match) overlaps(other match) bool {
	literalPaths := m.path.Regex == "" && other.path.Regex == ""
	if literalPaths && !pathCovers(m.path, other.path) && !pathCovers(other.path, m.path) {
		return false
	}
	for key, test := range m.tests {
		if _, ok, err := matching.Intersect(unanchored(test), unanchored(other.tests[key])); !ok && err == nil {
			return false
		}
	}
	return true
}

// unanchored widens a regex to what it means on a gateway that does not anchor it.
func unanchored(test router.StringMatch) router.StringMatch {
	if test.Regex != "" {
		test.Regex = ".*(?:" + test.Regex + ").*"
	}
	return test
}

// covers reports whether every request that meets both a and b surely meets m.
func (m match) covers(a, b match) bool {
	for key, test := range m.tests {
		implies := func(given router.StringMatch) bool {
			both, ok, _ := matching.Intersect(given, test)
			return ok && both == given
		}
		if !implies(a.tests[key]) && !implies(b.tests[key]) {
			return false
		}
	}
	return pathCovers(m.path, a.path) || pathCovers(m.path, b.path)
}

// compare is above zero if m takes precedence over other, and zero if the order of rules decides.
func (m match) compare(other match) int { return slices.Compare(m.rank(), other.rank()) }

// rank returns the criteria of precedence, the most important first. For HTTP they are an exact
// path, a regex path, the length of the prefix, a method, and the numbers of headers and of query
// parameters.
func (m match) rank() []int {
	length := func(key string) int { return len(m.tests[key].Exact + m.tests[key].Regex) }
	if m.grpc {
		return []int{length("service"), length("method"), m.count(headerKey)}
	}
	path, method := []int{min(len(m.path.Exact), 1), min(len(m.path.Regex), 1), len(m.path.Prefix)}, min(length("method"), 1)
	switch m.precedence {
	case summed:
		return []int{m.pathScore() + 1000*method + 100*m.count(headerKey) + 10*m.count(queryKey)}
	case methodAsHeader:
		return append(path, method+m.count(headerKey), method+m.countExact(headerKey), m.count(queryKey), m.countExact(queryKey))
	}
	return append(path, method, m.count(headerKey), m.count(queryKey))
}

// pathScore is what a path counts for where precedence is summed.
func (m match) pathScore() int {
	switch {
	case m.path.Exact != "":
		return 100_000
	case m.path.Prefix == "/":
		return 1
	}
	return 10_000 + 100*len(m.path.Prefix+m.path.Regex)
}

func (m match) countExact(field string) (n int) {
	for key, test := range m.tests {
		if strings.HasPrefix(key, field) && test.Exact != "" {
			n++
		}
	}
	return n
}

func (m match) count(field string) (n int) {
	for key := range m.tests {
		if strings.HasPrefix(key, field) {
			n++
		}
	}
	return n
}

// render returns the match as raw JSON. It starts from the user's entry and rewrites only what has
// been narrowed, so that unknown fields survive.
func (m match) render(kind string) (kube.Tree, error) {
	was, tree := readMatch(kind, m.source), m.source
	if m.path != was.path {
		path := kube.Tree{"type": "PathPrefix", "value": m.path.Prefix}
		if m.path.Exact != "" {
			path = kube.Tree{"type": "Exact", "value": m.path.Exact}
		}
		tree = jsontree.With(tree, path, "path")
	}
	for _, key := range slices.Sorted(maps.Keys(m.tests)) {
		test := m.tests[key]
		field, name, named := strings.Cut(key, " ")
		switch {
		case test == was.tests[key]:
		case named:
			entries := slices.DeleteFunc(slices.Clone(jsontree.List(tree, field)), func(entry any) bool {
				theirs := jsontree.String(entry, "name")
				if field == "headers" {
					return strings.EqualFold(theirs, name)
				}
				return theirs == name
			})
			tree = jsontree.With(tree, append(entries, renderValueMatch(name, test)), field)
		case !m.grpc:
			tree = jsontree.With(tree, test.Exact, field)
		case jsontree.String(tree, "method", "type") == "RegularExpression":
			return nil, unsupported("its method is a regex, so it cannot be narrowed")
		default:
			tree = jsontree.With(tree, test.Exact, "method", field)
		}
	}
	return matchWithDefaults(kind, tree), nil
}

// renderValueMatch writes the match of a header or a query parameter. The API has only exact and
// regex matches for them. Every regex is anchored, since gateways differ on whether they do that.
func renderValueMatch(name string, test router.StringMatch) kube.Tree {
	if test.Exact != "" {
		return kube.Tree{"type": "Exact", "name": name, "value": test.Exact}
	}
	return kube.Tree{"type": "RegularExpression", "name": name, "value": "^(?:" + cmp.Or(test.Regex, regexp.QuoteMeta(test.Prefix)+".*") + ")$"}
}
