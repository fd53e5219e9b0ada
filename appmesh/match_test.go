package appmesh_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/internal/ptr"

	"github.com/aws/aws-sdk-go-v2/service/appmesh/types"

	"github.com/trafficshift/trafficshift/appmesh/appmeshtest"
	"github.com/trafficshift/trafficshift/router"
)

func TestHeaderRouteRanksAheadOfTheCatchAll(t *testing.T) {
	for name, all := range map[string]types.RouteSpec{"no priority": prefix("/", to("v1", 100)), "priority 1": ranked(1, prefix("/", to("v1", 100)))} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, routes{"all": all})
			before := w.state()
			w.apply(editing(), with(when("v2", version("two")), when("v3", version("three"))))
			w.sends(get("/", "version", "two"), "v2=100")
			w.sends(get("/", "version", "three"), "v3=100")
			w.sends(get("/", "version", "four"), "v1=100")
			w.finalize(editing())
			w.isBackTo(before)
		})
	}
}

func TestFirstMatchingCanaryWins(t *testing.T) {
	w := newWorld(t)
	beta := router.Match{Headers: tests{"beta": {Present: true}}}
	w.apply(editing(), with(when("v2", version("two")), when("v3", beta)))
	w.sends(get("/", "version", "two", "beta", "1"), "v2=100")
	w.sends(get("/", "beta", "1"), "v3=100")

	// The first canary's route sinks into the second's place, and must never tie with it.
	w.AfterWrite(func(appmeshtest.Call) { w.sends(get("/", "version", "two", "beta", "1"), "v2=100") })
	w.apply(editing(), with(when("v2", version("two"))))
	w.apply(editing(), with(when("v2", version("two")), when("v3", beta)))
}

func TestMatchIsRefusedWhereNoPriorityIsSafe(t *testing.T) {
	all, old := prefix("/", to("v1", 100)), prefix("/old", to("legacy", 100))
	for name, c := range map[string]struct {
		given routes
		says  string
	}{
		"the source has priority 0":           {routes{"all": ranked(0, all)}, "no priority is free"},
		"a sibling wins only by its length":   {routes{"all": all, "old": old}, "from route old"},
		"a sibling has the priority in front": {routes{"all": ranked(2, all), "old": ranked(1, old)}, "from route old"},
		"a sibling has the same priority":     {routes{"all": ranked(2, all), "old": ranked(2, old)}, "from route old"},
	} {
		t.Run(name, func(t *testing.T) {
			newWorld(t, c.given).refuses(editing(), with(when("v2", version("canary"))), router.ErrUnsupported, c.says, "all")
		})
	}
}

func TestMatchTakesNothingFromOtherWorkloads(t *testing.T) {
	old := func(m types.HttpRouteMatch) types.RouteSpec { return matching(m, to("legacy", 100)) }
	header := func(invert bool, value string) []types.HttpRouteHeader {
		return []types.HttpRouteHeader{{Name: ptr.To("Version"), Invert: &invert, Match: &types.HeaderMatchMethodMemberExact{Value: value}}}
	}
	for name, c := range map[string]struct {
		sibling types.RouteSpec
		theirs  request
	}{
		"on another path":       {prefix("/bar", to("legacy", 100)), get("/bar", "version", "canary")},
		"on a shorter prefix":   {prefix("/", to("legacy", 100)), get("/bar", "version", "canary")},
		"with room behind it":   {ranked(5, prefix("/foo/old", to("legacy", 100))), get("/foo/old", "version", "canary")},
		"for another value":     {old(types.HttpRouteMatch{Prefix: ptr.To("/foo/x"), Headers: header(false, "old")}), get("/foo/x", "version", "old")},
		"for every other value": {old(types.HttpRouteMatch{Prefix: ptr.To("/foo/x"), Headers: header(true, "canary")}), get("/foo/x", "version", "old")},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, routes{"foo": prefix("/foo", to("v1", 100)), "other": c.sibling})
			w.apply(editing(), with(when("v2", version("canary"))))
			w.sends(get("/foo", "version", "canary"), "v2=100")
			w.sends(c.theirs, "legacy=100")
		})
	}
}

func TestNestedRoutesKeepTheirOrderAtEveryWrite(t *testing.T) {
	w := newWorld(t, routes{"all": prefix("/", to("v1", 100)), "api": prefix("/api", to("v1", 50), to("legacy", 50))})
	w.AfterWrite(func(call appmeshtest.Call) {
		if got := w.where("web", get("/api", "version", "canary")); !strings.HasPrefix(got, "legacy=50 ") {
			t.Errorf("after %+v, /api goes to %s", call, got)
		}
	})
	w.apply(editing(), with(when("v2", version("canary"))))
	w.sends(get("/api", "version", "canary"), "legacy=50 v2=50")
	w.sends(get("/", "version", "canary"), "v2=100")
	w.finalize(editing())
}

func TestMatchNarrowsItsSource(t *testing.T) {
	source := types.HttpRouteMatch{
		Prefix:          ptr.To("/api"),
		Headers:         []types.HttpRouteHeader{{Name: ptr.To("Tenant"), Match: &types.HeaderMatchMethodMemberSuffix{Value: "-eu"}}},
		QueryParameters: []types.HttpQueryParameter{{Name: ptr.To("v")}},
	}
	eu := func(path string, more ...string) request {
		return get(path, append([]string{"tenant", "a-eu"}, more...)...)
	}
	post := eu("/api?v=1")
	post.Method = "POST"
	for name, c := range map[string]struct {
		match     router.Match
		hit, miss request
	}{
		"path prefix":     {router.Match{Path: &router.StringMatch{Prefix: "/api/cart"}}, eu("/api/cart/1?v=1"), eu("/api/x?v=1")},
		"exact path":      {router.Match{Path: &router.StringMatch{Exact: "/api/cart"}}, eu("/api/cart?v=1"), eu("/api/cart/1?v=1")},
		"path regex":      {router.Match{Path: &router.StringMatch{Regex: "/api/[0-9]+"}}, eu("/api/12?v=1"), eu("/api/x?v=1")},
		"method":          {router.Match{Method: "POST"}, post, eu("/api?v=1")},
		"query":           {router.Match{Query: tests{"v": {Exact: "2"}}}, eu("/api?v=2"), eu("/api?v=1")},
		"header regex":    {router.Match{Headers: tests{"id": {Regex: "[0-4]+"}}}, eu("/api?v=1", "id", "12"), eu("/api?v=1", "id", "19")},
		"the same header": {router.Match{Headers: tests{"tenant": {Prefix: "a"}}}, eu("/api?v=1"), get("/api?v=1", "tenant", "b-eu")},
		"cookie as text": {router.Match{Cookies: tests{"user": {Exact: "a.b+c"}}},
			eu("/api?v=1", "cookie", "x=1; user=a.b+c; y=2"), eu("/api?v=1", "cookie", "user=aXbbc; superuser=a.b+c")},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, routes{"api": ranked(10, matching(source, to("v1", 100))), "rest": prefix("/", to("legacy", 100))})
			w.apply(editing(), with(when("v2", c.match)))
			w.sends(c.hit, "v2=100")
			w.sends(c.miss, "v1=100")
			c.hit.Headers["tenant"] = "a-us"
			w.sends(c.hit, "legacy=100")
		})
	}
}

func TestMatchThatTheSourceExcludesMakesNoRoute(t *testing.T) {
	w := newWorld(t, routes{"api": prefix("/api", to("v1", 100))})
	w.apply(editing(), with(when("v2", router.Match{Path: &router.StringMatch{Prefix: "/shop"}}, version("canary"))))
	equal(t, len(w.matchRoutes()), 1)
	w.sends(get("/api", "version", "canary"), "v2=100")
}

func TestMatchRouteInheritsEverythingElse(t *testing.T) {
	source := timed(3, prefix("/demo", to("v1", 100)))
	source.HttpRoute.RetryPolicy = &types.HttpRetryPolicy{
		MaxRetries: ptr.To(int64(2)), HttpRetryEvents: []string{"server-error"}, PerRetryTimeout: source.HttpRoute.Timeout.PerRequest,
	}
	w := newWorld(t, routes{"demo": source})
	canary := when("v2", version("canary"))
	canary.MatchPercent = ptr.To(30.0)
	w.apply(editing(), with(canary))
	r := get("/demo", "version", "canary")
	w.sends(r, "v1=70 v2=30")
	name, _, _ := w.Resolve(mesh, "web", r)
	got := w.route(name).HttpRoute
	equal(t, fmt.Sprint(*got.RetryPolicy.MaxRetries, got.RetryPolicy.HttpRetryEvents, *got.Timeout.PerRequest.Value), "2 [server-error] 3")
}

func TestNewRevisionReusesTheMatchRoute(t *testing.T) {
	w := newWorld(t)
	for _, node := range []string{"v2", "v3"} {
		w.apply(editing(), with(when(node, version("canary"))))
		w.sends(get("/", "version", "canary"), node+"=100")
		equal(t, len(w.matchRoutes()), 1)
	}
	w.finalize(editing())
	equal(t, len(w.matchRoutes()), 0)
}

func TestGRPCPathsBecomeServiceAndMethod(t *testing.T) {
	grpc := port(80, types.PortProtocolGrpc)
	w := emptyWorld(t)
	w.addMesh()
	w.addNode("v1", grpc)
	w.addNode("v2", grpc)
	w.addRouter("web", routes{"all": {GrpcRoute: &types.GrpcRoute{
		Match:  &types.GrpcRouteMatch{Metadata: []types.GrpcRouteMetadata{{Name: ptr.To("tier"), Match: &types.GrpcRouteMetadataMatchMethodMemberPrefix{Value: "g"}}}},
		Action: &types.GrpcRouteAction{WeightedTargets: []types.WeightedTarget{to("v1", 100)}},
	}}}, grpc)
	call := func(path, tier string) request {
		return request{Protocol: "grpc", Path: path, Headers: map[string]string{"tier": tier}}
	}
	w.apply(editing(), with(when("v2",
		router.Match{Path: &router.StringMatch{Exact: "/shop.Cart/Add"}},
		router.Match{Path: &router.StringMatch{Prefix: "/shop.Pay/"}, Headers: tests{"tier": {Regex: "gold|grey"}}},
		router.Match{Method: "GET"},
	)))
	w.sends(call("/shop.Cart/Add", "green"), "v2=100")
	w.sends(call("/shop.Cart/List", "green"), "v1=100")
	w.sends(call("/shop.Pay/Now", "gold"), "v2=100")
	w.sends(call("/shop.Pay/Now", "green"), "v1=100")
	w.refuses(editing(), with(when("v2", router.Match{Path: &router.StringMatch{Prefix: "/shop."}})), router.ErrUnsupported, "gRPC")
}
