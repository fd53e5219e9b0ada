package appmeshtest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/internal/ptr"

	"github.com/aws/aws-sdk-go-v2/service/appmesh/types"

	"github.com/trafficshift/trafficshift/appmesh/appmeshtest"
)

type request = appmeshtest.Request

// resolves checks that the route and targets, or else the error, contain want.
func (f fixture) resolves(r request, want string) {
	f.t.Helper()
	route, targets, err := f.Resolve("m", "r", r)
	got := fmt.Sprint(route, " ", targets)
	if err != nil {
		got = err.Error()
	}
	if !strings.Contains(got, want) {
		f.t.Errorf("Resolve(%+v) = %s, want %s", r, got, want)
	}
}

func TestPrecedence(t *testing.T) {
	f := setup(t)
	f.resolves(request{}, "no route matches")
	f.want("", f.route("all", httpRoute("/", to("a", 3), to("b", 1))), f.route("api", httpRoute("/api", to("a", 0), to("b", 5))))
	f.resolves(request{}, "all [{a 80 75} {b 80 25}]")
	f.resolves(request{Path: "/apiary"}, "api [{b 80 100}]")

	f.want("", f.route("twin", httpRoute("/", to("b", 25), to("a", 75))))
	f.resolves(request{}, "all [")
	f.want("", f.route("header", matching(types.HttpRouteMatch{Headers: header("h", nil)})))
	f.resolves(request{Headers: map[string]string{"h": "1"}}, "routes all and header tie")

	f.want("", f.route("last", ranked(1000, httpRoute("/", to("a", 1)))))
	f.resolves(request{Path: "/api"}, "last [")
	f.want("", f.route("zero", ranked(0, httpRoute("/", to("b", 1)))))
	calls := len(f.Calls())
	f.resolves(request{Path: "/api"}, "zero [")
	equal(t, len(f.Calls()), calls)
}

func TestHTTPMatches(t *testing.T) {
	type match = types.HttpRouteMatch
	h := func(v string) request { return request{Headers: map[string]string{"x-H": v}} }
	by := func(m types.HeaderMatchMethod) match { return match{Headers: header("X-h", m)} }
	not := func(m match) match { m.Headers[0].Invert = ptr.To(true); return m }
	span := &types.HeaderMatchMethodMemberRange{Value: types.MatchRange{Start: ptr.To(int64(0)), End: ptr.To(int64(5))}}
	query := []types.HttpQueryParameter{{Name: ptr.To("q"), Match: &types.QueryParameterMatch{Exact: ptr.To("1")}}, {Name: ptr.To("p")}}

	for name, c := range map[string]struct {
		match  match
		hit    request
		misses []request
	}{
		"exact path": {match{Path: &types.HttpPathMatch{Exact: ptr.To("/a")}}, request{Path: "/a?b=c"}, []request{{Path: "/a/"}}},
		"regex path": {match{Path: &types.HttpPathMatch{Regex: ptr.To("/a+")}}, request{Path: "/aa"}, []request{{Path: "/ab"}, {Path: "/b/a"}}},
		"method":     {match{Method: "POST"}, request{Method: "POST"}, []request{{}}},
		"query":      {match{QueryParameters: query}, request{Path: "/?p", Query: map[string]string{"q": "1"}}, []request{{Path: "/?q=1"}, {Path: "/?p&q=2"}}},
		"present":    {by(nil), h(""), []request{{}}},
		"absent":     {not(by(nil)), request{}, []request{h("")}},
		"exact":      {by(exact("v")), h("v"), []request{h("V"), h("vv"), {}}},
		"not exact":  {not(by(exact("v"))), h("w"), []request{h("v"), {}}},
		"prefix":     {by(&types.HeaderMatchMethodMemberPrefix{Value: "a"}), h("ab"), []request{h("ba")}},
		"suffix":     {by(&types.HeaderMatchMethodMemberSuffix{Value: "a"}), h("ba"), []request{h("ab")}},
		"regex":      {by(regex("a|ab")), h("ab"), []request{h("abc"), h("cab")}},
		"range":      {by(span), h("0"), []request{h("5"), h("-1"), h("x")}},
	} {
		t.Run(name, func(t *testing.T) {
			f := setup(t)
			f.want("", f.route("x", matching(c.match)))
			f.resolves(c.hit, "x [{a 80 100}]")
			for _, r := range c.misses {
				f.resolves(r, "no route matches")
			}
		})
	}
}

func TestProtocolsAndPorts(t *testing.T) {
	f := setup(t)
	f.want("", f.updateRouter(on("grpc", 1), on("http2", 2), on("tcp", 3), on("tcp", 4)),
		f.updateNode("a", on("grpc", 11), on("http2", 12), on("tcp", 13)))
	a := func(port int32) []types.WeightedTarget {
		return []types.WeightedTarget{{VirtualNode: ptr.To("a"), Weight: 1, Port: &port}}
	}
	grpc := func(m types.GrpcRouteMatch) *types.RouteSpec {
		m.Port = ptr.To(int32(1))
		return &types.RouteSpec{GrpcRoute: &types.GrpcRoute{Match: &m, Action: &types.GrpcRouteAction{WeightedTargets: a(11)}}}
	}
	f.want("BadRequest", f.route("x", grpc(types.GrpcRouteMatch{MethodName: ptr.To("Get")})))
	f.want("",
		f.route("all", grpc(types.GrpcRouteMatch{ServiceName: ptr.To("Cart")})),
		f.route("get", grpc(types.GrpcRouteMatch{ServiceName: ptr.To("Cart"), MethodName: ptr.To("Get"), Metadata: []types.GrpcRouteMetadata{{Name: ptr.To("k")}}})),
		f.route("h2", &types.RouteSpec{Http2Route: &types.HttpRoute{
			Match:  &types.HttpRouteMatch{Prefix: ptr.To("/"), Scheme: "https", Port: ptr.To(int32(2))},
			Action: &types.HttpRouteAction{WeightedTargets: a(12)},
		}}),
		f.route("tcp", &types.RouteSpec{TcpRoute: &types.TcpRoute{
			Match: &types.TcpRouteMatch{Port: ptr.To(int32(3))}, Action: &types.TcpRouteAction{WeightedTargets: a(13)},
		}}))

	f.resolves(request{Protocol: "grpc", Path: "/Cart/Get", Headers: map[string]string{"k": ""}}, "get [{a 11 100}]")
	f.resolves(request{Protocol: "grpc", Path: "/Cart/Get"}, "all [")
	f.resolves(request{Protocol: "grpc", Path: "/Carton/Get"}, "no route matches")
	f.resolves(request{Protocol: "http2", Headers: map[string]string{":scheme": "https"}}, "h2 [{a 12 100}]")
	f.resolves(request{Protocol: "http2"}, "no route matches")
	f.resolves(request{Protocol: "tcp", Port: 3}, "tcp [{a 13 100}]")
	f.resolves(request{Protocol: "tcp", Port: 4}, "no route matches")
	f.resolves(request{Protocol: "tcp"}, "needs a port")
	f.resolves(request{}, "no listener")
}
