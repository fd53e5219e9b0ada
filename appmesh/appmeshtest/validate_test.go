package appmeshtest_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/internal/ptr"

	"github.com/aws/aws-sdk-go-v2/service/appmesh"
	"github.com/aws/aws-sdk-go-v2/service/appmesh/types"

	"github.com/trafficshift/trafficshift/appmesh/appmeshtest"
)

func header(name string, match types.HeaderMatchMethod) []types.HttpRouteHeader {
	return []types.HttpRouteHeader{{Name: &name, Match: match}}
}

func exact(v string) types.HeaderMatchMethod { return &types.HeaderMatchMethodMemberExact{Value: v} }
func regex(v string) types.HeaderMatchMethod { return &types.HeaderMatchMethodMemberRegex{Value: v} }

// matching routes m to node a, under prefix "/" unless m has a path.
func matching(m types.HttpRouteMatch) *types.RouteSpec {
	if m.Prefix == nil && m.Path == nil {
		m.Prefix = ptr.To("/")
	}
	spec := httpRoute("", to("a", 100))
	spec.HttpRoute.Match = &m
	return spec
}

func ranked(priority int32, spec *types.RouteSpec) *types.RouteSpec {
	spec.Priority = &priority
	return spec
}

func TestRouteLimits(t *testing.T) {
	f := setup(t)
	x := strings.Repeat
	headers := func(h []types.HttpRouteHeader) *types.RouteSpec { return matching(types.HttpRouteMatch{Headers: h}) }
	retrying := func(events ...string) *types.RouteSpec {
		spec := httpRoute("/", to("a", 1))
		spec.HttpRoute.RetryPolicy = &types.HttpRetryPolicy{
			MaxRetries: ptr.To(int64(1)), PerRetryTimeout: &types.Duration{Unit: "s", Value: ptr.To(int64(1))}, HttpRetryEvents: events,
		}
		return spec
	}
	var many []types.WeightedTarget
	for i := range 11 {
		f.want("", f.node(fmt.Sprint(i), on("http", 80)))
		many = append(many, to(fmt.Sprint(i), 1))
	}
	f.want("", f.node("tcp", on("tcp", 80)), f.node("deaf"), f.node("two", on("http", 80), on("http", 81)))

	for message, spec := range map[string]*types.RouteSpec{
		"exactly one of httpRoute":                    {},
		"a weight must be between 0 and 100, not 101": httpRoute("/", to("a", 101)),
		"not -1":                                   httpRoute("/", to("a", -1), to("b", 50)),
		"the sum of the weights must not be 0":     httpRoute("/", to("a", 0)),
		"targets must be between 1 and 10, not 0":  httpRoute("/"),
		"targets must be between 1 and 10, not 11": httpRoute("/", many...),
		"twice":                     httpRoute("/", to("a", 1), to("a", 1)),
		"start with /":              httpRoute("api", to("a", 1)),
		"priority":                  ranked(1001, httpRoute("/", to("a", 1))),
		"listens for tcp":           httpRoute("/", to("a", 1), to("tcp", 0)),
		"deaf has no listener":      httpRoute("/", to("deaf", 1)),
		"two has several listeners": httpRoute("/", to("two", 1)),
		"r listens for http on port 80, not http2":       {Http2Route: httpRoute("/", to("a", 1)).HttpRoute},
		"r has no listener on port 81":                   matching(types.HttpRouteMatch{Port: ptr.To(int32(81))}),
		"scheme":                                         matching(types.HttpRouteMatch{Scheme: "https"}),
		"method":                                         matching(types.HttpRouteMatch{Method: "get"}),
		"prefix and path":                                matching(types.HttpRouteMatch{Prefix: ptr.To("/"), Path: &types.HttpPathMatch{Exact: ptr.To("/")}}),
		"query parameters":                               matching(types.HttpRouteMatch{QueryParameters: []types.HttpQueryParameter{}}),
		"headers must be between 1 and 10, not 0":        headers([]types.HttpRouteHeader{}),
		"headers must be between 1 and 10, not 11":       headers(slices.Repeat(header("h", nil), 11)),
		"header name":                                    headers(header(x("h", 51), nil)),
		"header value must be between 1 and 255, not 0":  headers(header("h", exact(""))),
		"header value must be between 1 and 255, not 25": headers(header("h", exact(x("v", 256)))),
		"length of a regex":                              headers(header("h", regex(x("v", 256)))),
		"invalid regex":                                  headers(header("h", regex("(?=a)"))),
		"needs an event":                                 retrying(),
		"httpRetryEvents":                                retrying("5xx"),
	} {
		_, err := f.c.CreateRoute(f.ctx, &appmesh.CreateRouteInput{MeshName: f.m, VirtualRouterName: ptr.To("r"), RouteName: ptr.To("x"), Spec: spec})
		if bad := (*types.BadRequestException)(nil); !errors.As(err, &bad) || !strings.Contains(bad.ErrorMessage(), message) {
			t.Errorf("got %v, want BadRequestException with %q", err, message)
		}
	}
	f.want("",
		f.route("1", ranked(1000, httpRoute("/", many[:10]...))),
		f.route("2", headers(slices.Repeat(header(x("h", 50), exact(x("v", 255))), 10))),
		f.route("3", retrying("server-error")))
}

func TestNodeLimits(t *testing.T) {
	f := setup(t)
	hidden, hasty := nodeSpec(on("http", 80)), nodeSpec(on("http", 80))
	hidden.ServiceDiscovery = nil
	hasty.Listeners[0].HealthCheck = &types.HealthCheckPolicy{
		Protocol: "http", HealthyThreshold: ptr.To(int32(2)), UnhealthyThreshold: ptr.To(int32(2)),
		IntervalMillis: ptr.To(int64(4999)), TimeoutMillis: ptr.To(int64(2000)),
	}
	f.want("BadRequest", f.nodeWith("c", hidden), f.nodeWith("c", hasty), f.node("c", on("udp", 80)), f.node("c", on("http", 65536)),
		f.node("c", on("http", 80), on("tcp", 80)), f.node(""), f.node("a/b"), f.node(strings.Repeat("n", 256)))
	*hasty.Listeners[0].HealthCheck.IntervalMillis++
	f.want("", f.nodeWith(strings.Repeat("n", 255), hasty))

	caller := &types.VirtualNodeSpec{Backends: []types.Backend{
		&types.BackendMemberVirtualService{Value: types.VirtualServiceBackend{VirtualServiceName: ptr.To("later")}},
	}}
	f.want("", f.nodeWith("c", caller))
	f.SetQuota(appmeshtest.BackendsPerNode, 0)
	f.want("LimitExceeded", f.nodeWith("d", caller))
}

func TestListenersInUse(t *testing.T) {
	f := setup(t)
	both := []*types.PortMapping{on("http", 80), on("http", 81)}
	f.want("", f.route("x", httpRoute("/", to("a", 1))))
	f.want("BadRequest", f.updateRouter(), f.updateRouter(on("tcp", 80)), f.updateRouter(both...),
		f.updateNode("a"), f.updateNode("a", on("grpc", 80)), f.updateNode("a", both...))
	f.resolves(appmeshtest.Request{}, "x [{a 80 100}]")

	f.want("", f.deleteRoute("x"), f.updateRouter(both...))
	f.want("BadRequest", f.route("x", httpRoute("/", to("a", 1))))
	f.want("", f.route("x", matching(types.HttpRouteMatch{Port: ptr.To(int32(81))})))
	f.want("BadRequest", f.updateRouter(both[0]))
	f.want("", f.updateRouter(both[1]))
}
