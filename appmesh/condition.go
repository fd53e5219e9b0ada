package appmesh

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/appmesh/types"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/matching"
)

// condition is a route's match, whatever its protocol. It is for comparing routes, and is never
// written back.
type condition struct {
	protocol       types.PortProtocol
	port           int32
	method, scheme string
	// path is zero for a route that takes every path.
	path           router.StringMatch
	headers, query []test
}

// test is a condition on one header or query parameter.
type test struct {
	name   string
	match  router.StringMatch
	invert bool
	// bounds holds the start and end of a numeric range. match cannot express a range, so it then
	// asks only that the header be present.
	bounds string
}

func conditionOf(spec types.RouteSpec) condition {
	c := condition{protocol: protocolOf(spec), port: portOf(spec)}
	if spec.GrpcRoute != nil {
		m := value(spec.GrpcRoute.Match)
		if m.MethodName != nil {
			c.path.Exact = "/" + value(m.ServiceName) + "/" + *m.MethodName
		} else if m.ServiceName != nil {
			c.path.Prefix = "/" + *m.ServiceName + "/"
		}
		for _, h := range m.Metadata {
			c.headers = append(c.headers, headerTest(h.Name, h.Invert, h.Match))
		}
		return c
	}
	m := value(httpOf(spec).Match)
	c.method, c.scheme = string(m.Method), string(m.Scheme)
	c.path = router.StringMatch{Exact: value(value(m.Path).Exact), Regex: value(value(m.Path).Regex)}
	if value(m.Prefix) != "/" {
		c.path.Prefix = value(m.Prefix)
	}
	for _, h := range m.Headers {
		c.headers = append(c.headers, headerTest(h.Name, h.Invert, h.Match))
	}
	for _, q := range m.QueryParameters {
		exact := value(value(q.Match).Exact)
		c.query = append(c.query, test{name: value(q.Name), match: router.StringMatch{Exact: exact, Present: exact == ""}})
	}
	return c
}

// headerTest reads the match of an HTTP header or of gRPC metadata. The SDK has separate union
// types for the two, with the same members.
func headerTest(name *string, invert *bool, union any) test {
	t := test{name: strings.ToLower(value(name)), invert: value(invert)}
	suffix := func(text string) { t.match.Regex = ".*" + regexp.QuoteMeta(text) }
	between := func(r types.MatchRange) { t.bounds = fmt.Sprint(value(r.Start), value(r.End)) }
	switch m := union.(type) {
	case *types.HeaderMatchMethodMemberExact:
		t.match.Exact = value(m).Value
	case *types.GrpcRouteMetadataMatchMethodMemberExact:
		t.match.Exact = value(m).Value
	case *types.HeaderMatchMethodMemberPrefix:
		t.match.Prefix = value(m).Value
	case *types.GrpcRouteMetadataMatchMethodMemberPrefix:
		t.match.Prefix = value(m).Value
	case *types.HeaderMatchMethodMemberRegex:
		t.match.Regex = value(m).Value
	case *types.GrpcRouteMetadataMatchMethodMemberRegex:
		t.match.Regex = value(m).Value
	case *types.HeaderMatchMethodMemberSuffix:
		suffix(value(m).Value)
	case *types.GrpcRouteMetadataMatchMethodMemberSuffix:
		suffix(value(m).Value)
	case *types.HeaderMatchMethodMemberRange:
		between(value(m).Value)
	case *types.GrpcRouteMetadataMatchMethodMemberRange:
		between(value(m).Value)
	}
	t.match.Present = t.match == router.StringMatch{}
	return t
}

// digest is stored in records, so its arithmetic must never change.
func (c condition) digest() uint64 {
	text := func(h jsontree.Hash, m router.StringMatch) jsontree.Hash {
		return h.Text(m.Exact).Text(m.Prefix).Text(m.Regex)
	}
	h := text(jsontree.Seed.Text(string(c.protocol)).Uint(uint64(c.port)).Text(c.method).Text(c.scheme), c.path)
	for _, tests := range [][]test{c.headers, c.query} {
		var sum jsontree.Hash
		for _, t := range tests {
			sum += text(jsontree.Seed.Text(t.name).Text(t.bounds).Text(fmt.Sprint(t.invert)), t.match)
		}
		h = h.Uint(uint64(sum))
	}
	return uint64(h)
}

// overlaps reports whether a request could meet both conditions. In doubt, it could.
func (c condition) overlaps(other condition) bool {
	differ := func(a, b string) bool { return a != "" && b != "" && a != b }
	portsDiffer := c.port != 0 && other.port != 0 && c.port != other.port
	if c.protocol != other.protocol || portsDiffer || differ(c.method, other.method) || differ(c.scheme, other.scheme) {
		return false
	}
	return !disjoint(c.path, other.path) && !contradict(c.headers, other.headers) && !contradict(c.query, other.query)
}

func disjoint(a, b router.StringMatch) bool {
	_, ok, err := matching.Intersect(a, b)
	return !ok && err == nil
}

func contradict(a, b []test) bool {
	return slices.ContainsFunc(a, func(t test) bool { return slices.ContainsFunc(b, t.excludes) })
}

// excludes reports whether it is certain that no request passes both tests.
func (t test) excludes(other test) bool {
	switch {
	case t.name != other.name, t.invert && other.invert:
		return false
	case t.invert:
		return other.excludes(t)
	case !other.invert:
		return disjoint(t.match, other.match)
	}
	// Only other is inverted. It excludes t if its match covers every value that t accepts.
	both, ok, _ := matching.Intersect(t.match, other.match)
	return ok && both == t.match && (other.bounds == "" || other.bounds == t.bounds)
}
