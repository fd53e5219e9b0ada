package appmesh_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/internal/ptr"

	sdk "github.com/aws/aws-sdk-go-v2/service/appmesh"
	"github.com/aws/aws-sdk-go-v2/service/appmesh/types"

	"github.com/trafficshift/trafficshift/appmesh"
	"github.com/trafficshift/trafficshift/appmesh/appmeshtest"
	"github.com/trafficshift/trafficshift/router"
)

func TestRolloutShiftsTheUsersRouteAndFinalizeHandsItBack(t *testing.T) {
	w := newWorld(t, routes{"all": ranked(7, timed(60, prefix("/", to("v1", 1))))})
	w.tagWeb("team", "checkout")
	before := w.state()
	for _, percent := range []float64{1, 50, 99} {
		w.apply(editing(), with(share("v2", percent)))
		w.sends(get("/"), fmt.Sprintf("v1=%v v2=%v", 100-percent, percent))
	}
	w.apply(editing(), only("v2"))
	w.sends(get("/"), "v2=100")
	w.finalize(editing())
	w.isBackTo(before)
}

func TestEveryRouteToStableShiftsUnlessSomeAreNamed(t *testing.T) {
	given := routes{"foo": prefix("/foo", to("v1", 100)), "bar": prefix("/bar", to("v1", 100)), "old": prefix("/old", to("legacy", 100))}
	w := newWorld(t, given)
	w.apply(editing(), with(share("v2", 10)))
	w.sends(get("/foo"), "v1=90 v2=10")
	w.sends(get("/bar"), "v1=90 v2=10")
	w.sends(get("/old"), "legacy=100")

	w.apply(editing("foo"), with(share("v2", 10)))
	w.sends(get("/foo"), "v1=90 v2=10")
	w.sends(get("/bar"), "v1=100")
}

func TestNothingToShiftIsAnError(t *testing.T) {
	w := newWorld(t)
	w.refuses(editing("typo"), with(share("v2", 10)), router.ErrNoRoute, "typo", "[all]")
	w.refuses(editing(), only("v3"), router.ErrNoRoute, "v3")
	config := editing()
	config.VirtualRouters[0].Name = "absent"
	w.refuses(config, only("v1"), router.ErrNoRoute, "absent")
}

func TestOtherTargetsKeepTheirShare(t *testing.T) {
	w := newWorld(t, routes{"all": prefix("/", to("v1", 80), to("legacy", 20))})
	before := w.state()
	w.refuses(editing(), with(share("v2", 1)), router.ErrUnsupported, "exactly")
	w.apply(editing(), with(share("v2", 10)))
	w.sends(get("/"), "legacy=20 v1=72 v2=8")
	// A lower share that cannot be expressed is rounded, since it is a way out.
	_, err := w.try(editing(), with(share("v2", 1)))
	wantError(t, err, router.ErrUnsupported, "exactly")
	w.sends(get("/"), "legacy=20 v1=79 v2=1")
	w.finalize(editing())
	w.isBackTo(before)
}

func TestListedCanaryIsUsedAndStaysListed(t *testing.T) {
	w := newWorld(t, routes{"all": prefix("/", to("v1", 100), to("v2", 0))})
	before := w.state()
	w.apply(editing(), with(share("v2", 30)))
	w.sends(get("/"), "v1=70 v2=30")
	w.finalize(editing())
	w.isBackTo(before)
}

func TestUsersEditsInMidRolloutSurvive(t *testing.T) {
	w := newWorld(t)
	canary := router.Canary{Service: "v2", Percent: 10, Match: []router.Match{version("canary")}}
	w.apply(editing(), with(canary))
	w.setCatchAll(timed(9, w.route("all")))
	w.addRoute("web", "old", ranked(5, prefix("/old", to("legacy", 100))))

	canary.Percent = 20
	w.apply(editing(), with(canary))
	w.sends(get("/"), "v1=80 v2=20")
	w.sends(get("/old", "version", "canary"), "legacy=100")
	if copied := w.state()[w.matchRoutes()[0]]; !strings.Contains(copied, `"value":9`) {
		t.Errorf("the generated route lacks the new timeout: %s", copied)
	}
	w.finalize(editing())
	w.isBackTo(newWorld(t, routes{"all": timed(9, prefix("/", to("v1", 100))), "old": ranked(5, prefix("/old", to("legacy", 100)))}).state())
}

func TestWipedWeightsArePutBackAndReported(t *testing.T) {
	w := newWorld(t)
	w.apply(editing(), with(share("v2", 10)))
	w.apply(editing(), with(share("v2", 20)))
	w.setCatchAll(prefix("/", to("v1", 100)))
	if result := w.apply(editing(), with(share("v2", 20))); len(result.Drift) != 1 {
		t.Errorf("got drift %v, want one", result.Drift)
	}
	w.sends(get("/"), "v1=80 v2=20")
}

func TestPingPongShiftsTheSameRoute(t *testing.T) {
	w := newWorld(t)
	for _, pair := range [][2]string{{"v1", "v2"}, {"v2", "v1"}} {
		want := only(pair[0])
		want.Canaries = []router.Canary{share(pair[1], 50)}
		w.apply(editing(), want)
		w.sends(get("/"), "v1=50 v2=50")
		w.apply(editing(), only(pair[1]))
		w.sends(get("/"), pair[1]+"=100")
	}
}

func TestEveryProtocolShiftsOnItsOwnListener(t *testing.T) {
	ports := []types.PortMapping{http80, port(81, types.PortProtocolHttp2), port(82, types.PortProtocolGrpc), port(83, types.PortProtocolTcp)}
	v1 := func(number int32) []types.WeightedTarget {
		return []types.WeightedTarget{{VirtualNode: ptr.To("v1"), Weight: 100, Port: &number}}
	}
	w := emptyWorld(t)
	w.addMesh()
	w.addNode("v1", ports...)
	w.addNode("v2", ports...)
	w.addRouter("web", routes{
		"http":  matching(types.HttpRouteMatch{Prefix: ptr.To("/"), Port: ptr.To(int32(80))}, v1(80)...),
		"http2": {Http2Route: matching(types.HttpRouteMatch{Prefix: ptr.To("/"), Port: ptr.To(int32(81))}, v1(81)...).HttpRoute},
		"grpc":  {GrpcRoute: &types.GrpcRoute{Match: &types.GrpcRouteMatch{Port: ptr.To(int32(82))}, Action: &types.GrpcRouteAction{WeightedTargets: v1(82)}}},
		"tcp":   {TcpRoute: &types.TcpRoute{Match: &types.TcpRouteMatch{Port: ptr.To(int32(83))}, Action: &types.TcpRouteAction{WeightedTargets: v1(83)}}},
	}, ports...)
	before := w.state()

	w.apply(editing(), with(router.Canary{Service: "v2", Percent: 25, Match: []router.Match{version("canary")}}))
	for protocol, suffix := range map[string]string{"http": "", "http2": ":81", "grpc": ":82", "tcp": ":83"} {
		r := request{Protocol: protocol, Path: "/cart/Add"}
		w.sends(r, "v1"+suffix+"=75 v2"+suffix+"=25")
		if r.Headers = map[string]string{"version": "canary"}; protocol != "tcp" {
			w.sends(r, "v2"+suffix+"=100")
		}
	}
	w.finalize(editing())
	w.refuses(editing("tcp"), with(when("v2", version("canary"))), router.ErrUnsupported, "TCP")
	w.isBackTo(before)
}

func TestCanaryMayListenOnAnotherPort(t *testing.T) {
	w := newWorld(t)
	w.addNode("wide", http80, port(9090, types.PortProtocolHttp))
	w.apply(editing(), with(router.Canary{Service: "wide", Port: 9090, Percent: 10}))
	w.sends(get("/"), "v1=90 wide:9090=10")
}

func TestMissingNodeGetsNoTrafficUntilItExists(t *testing.T) {
	w := newWorld(t)
	result := w.once(editing(), with(share("v4", 10)))
	if result.Done || result.Reason != router.ReasonServiceMissing || !strings.Contains(result.Message, "Config.VirtualNodes") {
		t.Errorf("got %+v, want a missing backend and a hint", result)
	}
	w.sends(get("/"), "v1=100")
	w.addNodes("v4")
	w.apply(editing(), with(share("v4", 10)))
	w.sends(get("/"), "v1=90 v4=10")
}

// guarded has every backend ready, apart from those in empty.
func guarded(config appmesh.Config, empty ...string) appmesh.Config {
	config.Settings.Readiness = router.ReadinessFunc(func(_ context.Context, probe router.Probe) (router.Health, error) {
		if strings.Contains(strings.Join(empty, " "), probe.Backend.Service) {
			return router.Empty, nil
		}
		return router.Ready, nil
	})
	return config
}

func TestOnlyTheSideThatGainsMustBeReady(t *testing.T) {
	w := newWorld(t)
	slow := with(router.Canary{Service: "v2", Percent: 10, Match: []router.Match{version("canary")}})
	equal(t, w.once(guarded(editing(), "v2"), slow).Reason, router.ReasonNotReady)
	w.sends(get("/", "version", "canary"), "v1=100")

	w.apply(guarded(editing(), "v1"), with(share("v2", 100)))
	w.sends(get("/"), "v2=100")

	if abort := w.once(guarded(editing(), "v1"), with(share("v2", 0))); abort.Done {
		t.Errorf("an abort to an empty stable is Done: %+v", abort)
	}
	w.sends(get("/"), "v2=100")
}

func TestNoShareRestsOnAnEmptiedStable(t *testing.T) {
	w := newWorld(t)
	w.apply(guarded(editing()), with(share("v2", 50)))
	result := w.once(guarded(editing(), "v1"), with(share("v2", 80)))
	if result.Done || !result.Settled || result.Reason != router.ReasonDiverted {
		t.Errorf("got %+v, want Settled and Diverted", result)
	}
	w.sends(get("/"), "v2=100")
	w.apply(guarded(editing(), "v1"), only("v2"))
}

func TestFinalizeLeavesAPromotionIfTheOriginalIsGoneOrItIsToldToKeep(t *testing.T) {
	for _, finalize := range []func(*world){
		func(w *world) { w.finalize(guarded(editing(), "v1")) },
		func(w *world) { w.finalize(editing(), router.Keep()) },
	} {
		w := newWorld(t)
		w.apply(editing(), only("v1"))
		w.apply(editing(), only("v2"))
		finalize(w)
		w.sends(get("/"), "v2=100")
		equal(t, len(w.tags("shop/virtualRouter/web")), 0)
	}
}

func TestFinalizeIsDoneWhenOthersDeletedEverything(t *testing.T) {
	emptyWorld(t).finalize(generating("web", "v1"))

	w := newWorld(t)
	config := editing()
	config.VirtualNodes = generatedNodes("v4")
	w.apply(config, with(share("v4", 10)))
	w.ok(w.client.DeleteRoute(t.Context(), &sdk.DeleteRouteInput{MeshName: ptr.To(mesh), VirtualRouterName: ptr.To("web"), RouteName: ptr.To("all")}))
	w.ok(w.client.DeleteVirtualRouter(t.Context(), &sdk.DeleteVirtualRouterInput{MeshName: ptr.To(mesh), VirtualRouterName: ptr.To("web")}))
	w.finalize(config)
	equal(t, len(w.named("v4")), 0)
}

func TestObserveReportsWhatEachRouteDoes(t *testing.T) {
	w := newWorld(t, routes{"all": prefix("/", to("v1", 100)), "old": ranked(1, prefix("/old", to("legacy", 100)))})
	want := with(router.Canary{Service: "v2", Percent: 10, Match: []router.Match{version("canary")}})
	w.apply(editing(), want)
	seen, err := w.router(editing()).Observe(t.Context())
	w.ok(seen, err)
	equal(t, seen.Asked, &want)
	var got []string
	for _, route := range seen.Routes {
		got = append(got, fmt.Sprint(route.Managed, route.Generated, route.Shares))
	}
	equal(t, got, []string{"false false [{legacy 100}]", "true true [{v2 100}]", "true false [{v1 90} {v2 10}]"})
}

func TestAThrottledAbortIsMadeAfterTheUserEditsTheMatch(t *testing.T) {
	w := newWorld(t)
	w.apply(editing(), with(share("v2", 10)))
	w.setCatchAll(prefix("/shop", to("v1", 90), to("v2", 10)))
	w.Intercept(func(call appmeshtest.Call) appmeshtest.Fault {
		if call.Operation == "UpdateRoute" {
			return appmeshtest.Fault{Code: "TooManyRequestsException"}
		}
		return appmeshtest.Fault{}
	})
	_, err := w.try(editing(), only("v1"))
	wantError(t, err, router.ErrRetry)
	w.Intercept(nil)
	w.apply(editing(), only("v1"))
	w.sends(get("/shop"), "v1=100")
	w.finalize(editing())
	w.sends(get("/shop"), "v1=100")
}

func TestANodeIsNeverATargetTwice(t *testing.T) {
	w := newWorld(t, routes{"all": prefix("/", to("v1", 50), to("v2", 50))})
	before := w.state()
	w.apply(editing(), with(share("v2", 20), share("v3", 10)))
	w.sends(get("/"), "v1=70 v2=20 v3=10")
	w.finalize(editing())
	w.isBackTo(before)
}

func TestAMatchLetsGoOfRequestsOnlyOnceTheirRouteServes(t *testing.T) {
	w, config, stable := newWorld(t), editing(), router.Ready
	config.Settings.Readiness = router.ReadinessFunc(func(_ context.Context, probe router.Probe) (router.Health, error) {
		if probe.Backend.Service == "v1" {
			return stable, nil
		}
		return router.Ready, nil
	})
	matching := func(value string) router.Traffic {
		return with(router.Canary{Service: "v2", Percent: 90, Match: []router.Match{version(value)}})
	}
	w.apply(config, matching("old"))
	stable = router.Empty
	w.AfterWrite(func(appmeshtest.Call) { w.sends(get("/", "version", "old"), "v2=100") })
	w.once(config, matching("new"))
	w.sends(get("/"), "v2=100")
}

func TestAMatchKeepsARouteWhileCanariesAreRenumbered(t *testing.T) {
	w := newWorld(t)
	first := router.Canary{Service: "v2", Match: []router.Match{version("first")}}
	second := router.Canary{Service: "v3", Match: []router.Match{version("second")}}
	w.apply(editing(), with(first, second))
	w.AfterWrite(func(appmeshtest.Call) { w.sends(get("/", "version", "second"), "v3=100") })
	w.apply(editing(), with(second))
	w.sends(get("/", "version", "first"), "v1=100")
}

func TestAClaimOutlastsARouteThatNoRecordDescribes(t *testing.T) {
	w, config, stable := newWorld(t), editing(), router.Ready
	config.Settings.Readiness = router.ReadinessFunc(func(_ context.Context, probe router.Probe) (router.Health, error) {
		if probe.Backend.Service == "v1" {
			return stable, nil
		}
		return router.Ready, nil
	})
	before := w.state()
	w.apply(config, with(router.Canary{Service: "v2", Match: []router.Match{version("old")}}))
	w.Intercept(func(call appmeshtest.Call) appmeshtest.Fault {
		if call.Operation == "UpdateRoute" {
			return appmeshtest.Fault{Code: "TooManyRequestsException"}
		}
		return appmeshtest.Fault{}
	})
	_, err := w.try(config, with(router.Canary{Service: "v2", Match: []router.Match{version("new")}}))
	wantError(t, err, router.ErrRetry)
	w.Intercept(nil)
	stable = router.Empty
	if result, err := w.router(config).Finalize(t.Context()); err != nil || result.Done {
		t.Fatalf("got %+v, %v while only the generated route serves", result, err)
	}
	stable = router.Ready
	w.finalize(config)
	w.isBackTo(before)
}

func TestARouteThatIsRenamedAfterAFailedWriteIsStillRestored(t *testing.T) {
	w := newWorld(t)
	w.apply(editing(), with(share("v2", 50)))
	w.Intercept(func(call appmeshtest.Call) (fault appmeshtest.Fault) {
		if call.Operation == "UpdateRoute" {
			fault.Code = "InternalServerErrorException"
		}
		return fault
	})
	_, err := w.try(editing(), with(share("v2", 70)))
	wantError(t, err, router.ErrRetry)
	w.Intercept(nil)
	w.addRoute("web", "renamed", w.route("all"))
	w.ok(w.client.DeleteRoute(t.Context(), &sdk.DeleteRouteInput{MeshName: ptr.To(mesh), VirtualRouterName: ptr.To("web"), RouteName: ptr.To("all")}))
	elsewhere := editing()
	elsewhere.VirtualRouters[0].Name = "other"
	w.finalize(elsewhere)
	w.sends(get("/"), "v1=100")
}
