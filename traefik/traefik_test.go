package traefik_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/kubetest"
	"github.com/trafficshift/trafficshift/nginx"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/traefik"
)

const wholeHost = `Host("a")`

func onTraefik(t *testing.T, routes ...string) scenario.IngressWorld {
	return scenario.Behind(t, scenario.Traefik(), scenario.IngressRoute("web", routes...))
}

func TestACopyStealsNothingFromARouteJustAhead(t *testing.T) {
	w := onTraefik(t, scenario.TraefikRoute(wholeHost, 10, "web"), scenario.TraefikRoute(`PathPrefix("/near")`, 11, "legacy"),
		scenario.TraefikRoute(`PathPrefix("/far")`, 12, "legacy"), scenario.TraefikRoute(`PathPrefix("/behind")`, 9, "legacy"))
	w.Create(scenario.IngressRoute("other", scenario.TraefikRoute(`PathPrefix("/theirs")`, 11, "legacy")))
	w.Shift(w.RouterFor(), scenario.Beta(0))
	for _, where := range []string{"a/near", "a/far", "a/theirs"} {
		w.Sends(where, "legacy=100", "x-beta", "yes")
	}
	w.Sends("a/behind", "web-canary=100", "x-beta", "yes")
}

func TestRoutesThatCannotBeCopiedStillTakeWeights(t *testing.T) {
	for words, manifests := range map[string]string{
		"syntax of Traefik 3": scenario.IngressRoute("web", "{kind: Rule, syntax: v2, match: '"+wholeHost+"', services: [{name: web, port: 80}]}"),
		"its priority is -1":  scenario.IngressRoute("web", scenario.TraefikRoute(wholeHost, -1, "web")),
		"at least 2 apart":    scenario.IngressRoute("web", scenario.TraefikRoute(wholeHost, 0, "web")) + scenario.IngressRoute("other", scenario.TraefikRoute(wholeHost, 0, "legacy")),
	} {
		w := scenario.Behind(t, scenario.Traefik(), manifests)
		w.Refuses(w.RouterFor(), scenario.Beta(10), router.ErrUnsupported, words)
		w.Shift(w.RouterFor(), scenario.Hosts(10))
	}
}

func TestHeaderEditsStayWithTheCanary(t *testing.T) {
	w := onTraefik(t, scenario.TraefikRoute(wholeHost, 0, "web"))
	want := scenario.Beta(0)
	want.Canaries[0].RequestHeaders = router.HeaderEdits{Set: map[string]string{"x-track": "canary"}, Remove: []string{"x-beta"}}
	w.Shift(w.RouterFor(), want)
	edited, other := w.Sends("a/", "web-canary=100", "x-beta", "yes").Destinations[0], w.Sends("a/", "web=100").Destinations[0]
	w.Check(edited.RequestHeaders["x-track"] == "canary" && len(edited.Removed) == 1 && len(other.RequestHeaders) == 0, "got %+v and %+v", edited, other)
	want.Canaries[0].Percent = 10
	w.Refuses(w.RouterFor(), want, router.ErrUnsupported, "one side of a split")
	w.Restores(w.RouterFor(), w.Before)
}

// Traefik hears of each kind apart, and fails a route that names an object which it does not know.
func TestACompanionOutlastsItsRouteOnBothSides(t *testing.T) {
	w := onTraefik(t, scenario.TraefikRoute(wholeHost, 0, "web"))
	mirrored := scenario.Hosts(0)
	mirrored.Canaries[0].Mirror = &router.Mirror{Percent: 10}
	expect := func(want router.Traffic, companions, mirrors int) {
		t.Helper()
		result, err := w.RouterFor().Apply(w.Context(), want)
		w.Must(err)
		outcome := w.Sends("a/", "web=100")
		w.Check(len(w.List("TraefikService")) == companions && len(outcome.Mirrors) == mirrors, "%s\n%s", result.Message, w.Snapshot())
		w.Advance(result.RequeueAfter)
	}
	expect(mirrored, 2, 0)
	expect(mirrored, 2, 1)
	expect(scenario.Only("web"), 2, 0)
	expect(scenario.Only("web"), 0, 0)
}

func TestAnEmptyMirrorIsDroppedEvenWithoutDiverting(t *testing.T) {
	w := onTraefik(t, scenario.TraefikRoute(wholeHost, 0, "web"))
	r := w.Router(w.Mesh, func(s *scenario.Setup) { s.Settings.NoDivert = true })
	mirrored := scenario.Hosts(0)
	mirrored.Canaries[0].Mirror = &router.Mirror{Percent: 10}
	w.Shift(r, mirrored)
	w.Scale("v2", 0)
	w.Try(r, mirrored, router.ReasonNotReady)
	w.Check(!slices.Contains(w.Sends("a/", "web=100").Needs, "web-canary"), "it is still listed:\n%s", w.Snapshot())
}

func TestFinalizeDoesNotListAnEmptyServiceAgain(t *testing.T) {
	w := onTraefik(t, "{kind: Rule, match: '"+wholeHost+"', services: [{name: web-canary, port: 80, weight: 0, scheme: h2c}, {name: web, port: 80, weight: 5}]}")
	r := w.RouterFor()
	w.Shift(r, scenario.Hosts(10))
	w.Shift(r, scenario.Only("web"))
	w.Scale("v2", 0)
	result := w.Run(func() (router.Result, error) { return r.Finalize(w.Context()) })
	w.Check(result.Done && strings.Contains(result.Message, "left without web-canary"), "got %+v", result)
	w.Check(slices.Equal(w.Sends("a/", "web=100").Needs, []string{"web"}), "it is listed:\n%s", w.Snapshot())
}

func TestAnOmittedServiceSurvivesAnEditOfItsRule(t *testing.T) {
	w := onTraefik(t, scenario.TraefikRoute(`Host("preview")`, 0, "web-canary"), scenario.TraefikRoute(wholeHost, 0, "web"))
	w.Shift(w.RouterFor(), scenario.Hosts(100))
	w.Edit("IngressRoute", "web", func(object kube.Tree) {
		jsontree.Map(jsontree.List(object, "spec", "routes")[1])["match"] = `Host("b")`
	})
	w.Shift(w.RouterFor(), scenario.Only("web"))
	w.Sends("b/", "web=100")
	w.Sends("preview/", "web-canary=100")
}

func TestASplitThatWouldMixUpTheSettingsOfEntriesIsRefused(t *testing.T) {
	const guarded = "{name: web, port: 80, middlewares: [{name: login}]}"
	plain := scenario.TraefikRoute(wholeHost, 0, "web")
	for _, manifests := range []string{
		scenario.IngressRoute("web", plain, `{kind: Rule, match: 'Host("admin")', services: [`+guarded+`]}`),
		scenario.IngressRoute("web", plain) + scenario.IngressRoute("other", `{kind: Rule, match: 'Host("admin")', services: [`+guarded+`, {name: legacy, port: 80}]}`),
	} {
		w := scenario.Behind(t, scenario.Traefik(), manifests)
		w.Refuses(w.RouterFor(), scenario.Hosts(10), router.ErrUnsupported, "one definition")
	}
	// A route that is not split has a definition of its own.
	w := scenario.Behind(t, scenario.Traefik(), scenario.IngressRoute("web", plain)+scenario.IngressRoute("other", `{kind: Rule, match: 'Host("admin")', services: [`+guarded+`]}`))
	w.Shift(w.RouterFor(), scenario.Hosts(10))
}

func TestARivalOnSomeEntryPointsOnlyIsRefused(t *testing.T) {
	rival := strings.Replace(scenario.IngressRoute("redirect", scenario.TraefikRoute(wholeHost, 11, "legacy")), "spec: {", "spec: {entryPoints: [web], ", 1)
	w := scenario.Behind(t, scenario.Traefik(), scenario.IngressRoute("web", scenario.TraefikRoute(wholeHost, 10, "web"))+rival)
	w.Refuses(w.RouterFor(), scenario.Beta(0), router.ErrUnsupported, "shop/redirect")
}

func TestWhatIsGeneratedGetsTheLabelsThatAProxySelectsBy(t *testing.T) {
	w := scenario.Behind(t, scenario.Traefik(), scenario.IngressRoute("web", scenario.TraefikRoute(wholeHost, 0, "web"))+scenario.Ingress("web", "", "a/=web"))
	labels, want := map[string]string{"release": "edge"}, scenario.Hosts(10)
	r, err := nginx.New(w.Cluster, nginx.Config{Owner: w.Owner, Namespace: w.Namespace, Settings: w.Settings(), Ingresses: []nginx.Ingress{{Name: "web"}}, Labels: labels})
	w.Must(err)
	w.Shift(r, want)
	r, err = traefik.New(w.Cluster, traefik.Config{Owner: w.Owner, Namespace: w.Namespace, Settings: w.Settings(), Routes: []traefik.Route{{Name: "web"}}, Labels: labels})
	w.Must(err)
	want.Sticky = &router.Sticky{Cookie: "side"}
	w.Shift(r, want)
	for _, object := range []kube.Tree{w.List("Ingress")[1], w.List("TraefikService")[0]} {
		w.Check(jsontree.String(object, "metadata", "labels", "release") == "edge", "it has %v", object["metadata"])
	}
}

func TestACanaryHasStablesMiddlewaresThroughEveryKindOfService(t *testing.T) {
	const guarded = "{kind: Rule, match: '" + wholeHost + "', services: [{name: web, port: 80, middlewares: [{name: login}]}]}"
	service := func(spec string) string {
		return "---\n{apiVersion: traefik.io/v1alpha1, kind: TraefikService, metadata: {name: other, namespace: $NS}, spec: {" + spec + "}}\n"
	}
	for _, other := range []string{
		scenario.IngressRoute("other", `{kind: Rule, match: 'Host("b")', services: [{name: web-canary, port: 80}, {name: legacy, port: 80}]}`),
		service("mirroring: {name: web, port: 80, mirrors: [{name: legacy, port: 80}]}"),
		service("mirroring: {name: legacy, port: 80, mirrors: [{name: web, port: 80}]}"),
		service("failover: {service: {name: legacy, port: 80}, fallback: {name: web, port: 80}}"),
		service("highestRandomWeight: {services: [{name: web-canary, port: 80}]}"),
	} {
		w := scenario.Behind(t, scenario.Traefik(), scenario.IngressRoute("web", guarded)+other)
		w.Refuses(w.RouterFor(), scenario.Hosts(50), router.ErrUnsupported, "shop/other", "middlewares")

		// One that comes later would take the login off the canary, or put it on the other route.
		w = scenario.Behind(t, scenario.Traefik(), scenario.IngressRoute("web", guarded))
		w.Shift(w.RouterFor(), scenario.Hosts(50))
		w.Create(other)
		_, err := w.RouterFor().Apply(t.Context(), scenario.Hosts(50))
		w.Check(errors.Is(err, router.ErrUnsupported), "got %v", err)
		w.Sends("a/", "web=100")
	}
	w := onTraefik(t, strings.Replace(guarded, "}]}]}", "}]}, {name: web-canary, port: 80, weight: 0}]}", 1))
	w.Refuses(w.RouterFor(), scenario.Hosts(50), router.ErrUnsupported, "middleware login")
}

func TestACopyNamesNoHostOfARival(t *testing.T) {
	w := onTraefik(t, scenario.TraefikRoute(`HostRegexp(".+")`, 10, "web"))
	w.Create(scenario.IngressRoute("other", scenario.TraefikRoute(`Host("admin.example")`, 11, "legacy")))
	w.Shift(w.RouterFor(), scenario.Beta(0))
	w.Sends("admin.example/", "legacy=100", "x-beta", "yes")
	// Traefik would take it for one that the copy serves, and reset that host's TLS options.
	rule := jsontree.String(w.Sends("adminXexample/", "web-canary=100", "x-beta", "yes").Route, "match")
	w.Check(!strings.Contains(rule, "Host("), "the copy's rule is %s", rule)
}

func TestALateRivalKeepsItsRequests(t *testing.T) {
	admin := scenario.IngressRoute("other", scenario.TraefikRoute(wholeHost+` && PathPrefix("/admin")`, 11, "legacy"))
	for rival, kind := range map[string]error{admin: nil, strings.Replace(admin, "spec: {", "spec: {entryPoints: [web], ", 1): router.ErrUnsupported} {
		w := onTraefik(t, scenario.TraefikRoute(wholeHost, 10, "web"))
		w.Shift(w.RouterFor(), scenario.Beta(0))
		w.Create(rival)
		w.Check(w.Wakes(traefik.Kinds(), "IngressRoute", "other"), "nobody is woken")
		_, err := w.RouterFor().Apply(t.Context(), scenario.Beta(0))
		w.Check(errors.Is(err, kind), "got %v, want %v", err, kind)
		w.Sends("a/admin", "legacy=100", "x-beta", "yes")
	}
}

func TestAChildOfAnotherParentIsNoRival(t *testing.T) {
	childOf := func(parent, name, route string) string {
		return strings.Replace(scenario.IngressRoute(name, route), "spec: {", "spec: {parentRefs: [{name: "+parent+"}], ", 1)
	}
	for parent, want := range map[string]string{"theirs": "web-canary=100", "ours": "web=100"} {
		w := scenario.Behind(t, scenario.Traefik(), childOf("ours", "web", scenario.TraefikRoute(`PathPrefix("/")`, 10, "web"))+
			childOf(parent, "other", scenario.TraefikRoute(`PathPrefix("/api")`, 10, "legacy")))
		w.Shift(w.RouterFor(), scenario.Beta(0))
		w.Delete("IngressRoute", "other") // The simulator knows no parents.
		w.Sends("a/api", want, "x-beta", "yes")
	}
}

func TestEachFieldOfAnEntryIsCopiedLeftOutOrRefused(t *testing.T) {
	const copied, leftOut, refused = "copied", "left out", "refused"
	for field, want := range map[string]string{
		"middlewares: [{name: login}]": copied, "scheme: https": copied, "serversTransport: mtls": copied, "passHostHeader: false": copied,
		"strategy: p2c": copied, "responseForwarding: {flushInterval: 1s}": copied, "passiveHealthCheck: {maxFailedAttempts: 2}": copied,
		"nativeLB: true": copied, "unheardOf: true": copied,
		"healthCheck: {path: /}": leftOut, "sticky: {cookie: {name: pod}}": refused, "nodePortLB: true": refused,
	} {
		w := onTraefik(t, "{kind: Rule, match: '"+wholeHost+"', services: [{name: web, port: 80, "+field+"}]}")
		name, _, _ := strings.Cut(field, ":")
		if want == refused {
			w.Refuses(w.RouterFor(), scenario.Hosts(50), router.ErrUnsupported, name)
			continue
		}
		w.Shift(w.RouterFor(), scenario.Hosts(50))
		entries := jsontree.List(w.Sends("a/", "web-canary=50 web=50").Route, "services")
		w.Check(jsontree.Get(entries[0], name) != nil && (jsontree.Get(entries[1], name) != nil) == (want == copied), "%s is not %s: %v", name, want, entries)
		w.Restores(w.RouterFor(), w.Before)
	}
}

func TestAnEntryThatSticksIsSplitIfTheSplitSticksToo(t *testing.T) {
	w := onTraefik(t, "{kind: Rule, match: '"+wholeHost+"', services: [{name: web, port: 80, sticky: {cookie: {name: pod}}}]}")
	w.Shift(w.RouterFor(), scenario.Beta(0))
	want := scenario.Hosts(50)
	want.Sticky = &router.Sticky{Cookie: "side"}
	w.Shift(w.RouterFor(), want)
	w.Sends("a/", "web-canary=100", "cookie", "side=on-web-canary")
}

func TestTheUsersWeightsSurviveACallThatEndsAfterTheCompanionsWrite(t *testing.T) {
	w := onTraefik(t, "{kind: Rule, match: '"+wholeHost+"', services: [{name: web, port: 80, weight: 100}]}")
	before := w.Snapshot()
	mirrored := func(percent float64) router.Traffic {
		return router.Traffic{Stable: router.Backend{Service: "web"}, Canaries: []router.Canary{{Service: "web-canary", Percent: percent, Mirror: &router.Mirror{Percent: 10}}}}
	}
	w.Shift(w.RouterFor(), mirrored(0))
	w.KillAfter(func(r kubetest.Request) bool { return r.Write && r.Kind == "TraefikService" })
	_, err := w.RouterFor().Apply(w.Context(), mirrored(100))
	w.Check(errors.Is(err, router.ErrRetry), "got %v", err)
	w.Server.Intercept(nil)
	w.Sends("a/", "web-canary=100")
	w.Shift(w.RouterFor(), mirrored(100))
	w.Restores(w.RouterFor(), before)
}
