package scenario

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/trafficshift/trafficshift/internal/ptr"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

func gatewayScenarios() []func(*World) {
	return []func(*World){
		doneWaitsForEveryParent, theCallerChoosesWhetherSilenceCounts, templatesEqualTheirDefaultedSelves, everyKindOfRouteShifts,
		aCopyTakesNothingFromASibling, limitsAreRefusedWithTheCount, aPrefixRewriteGetsARuleForEachMatch, aMissingGrantIsNamed,
		declaredGapsAreUnsupported, aCombinationMovesAsOne, aCombinationRefusesAsOne, aFailedMemberDoesNotStopTheRest,
		twoOwnersAgreeOnTheOrderOfRules, nestedRulesTakeAPathMatchInAnyOrder, aSilentGatewayHoldsNothingUpWhereNothingServes,
	}
}

func gatewayRoute(kind, spec string) string {
	return "---\n{apiVersion: gateway.networking.k8s.io/v1, kind: " + kind + ", metadata: {name: web, namespace: $NS}, spec: {" + spec + "}}\n"
}

const toWeb = "backendRefs: [{name: web, port: 80}]"

// report plays the gateways a and b. Each entry is "generations behind, Accepted's status".
func report(w *World, entries ...string) {
	route := w.Get("HTTPRoute", "web")
	var parents []any
	for i, entry := range entries {
		observed := fmt.Sprint("observedGeneration: ", jsontree.Int(route, "metadata", "generation")-int64(entry[0]-'0'), ", ")
		if entry[0] == '-' {
			observed = ""
		}
		condition := "{type: %s, status: '%s', " + observed + "reason: Because, message: the gateway says so, lastTransitionTime: '2026-01-01T00:00:00Z'}"
		parents = append(parents, parse(w, fmt.Sprintf("{parentRef: {name: %c}, controllerName: acme.io/gateway, conditions: ["+condition+", "+condition+"]}",
			'a'+i, "Accepted", entry[2:], "ResolvedRefs", "True")))
	}
	route["status"] = kube.Tree{"parents": parents}
	w.Must(w.SetStatus(w.Context(), &unstructured.Unstructured{Object: route}))
}

func doneWaitsForEveryParent(w *World) {
	w.Create(gatewayRoute("HTTPRoute", "parentRefs: [{name: a}, {name: b}], rules: [{"+toWeb+"}]"))
	before := w.Snapshot()
	w.Try(w.Gateway(), Hosts(10), router.ReasonNoStatus)
	report(w, "0 True")
	w.Try(w.Gateway(), Hosts(10), router.ReasonNoStatus)
	report(w, "0 True", "1 False")
	w.Try(w.Gateway(), Hosts(10), router.ReasonPending)
	report(w, "0 True", "0 False")
	w.Refuses(w.Gateway(), Hosts(10), router.ErrRejected, "the gateway says so", "/b")
	w.Try(w.Gateway(), Hosts(20), router.ReasonPending)
	report(w, "0 True", "0 True")
	w.Shift(w.Gateway(), Hosts(20))
	result := w.Run(func() (router.Result, error) { return w.Gateway().Finalize(w.Context()) })
	w.Check(result.Reason == router.ReasonPending, "got %+v", result)
	report(w, "0 True", "0 True")
	w.Restores(w.Gateway(), before)
}

func theCallerChoosesWhetherSilenceCounts(w *World) {
	w.Create(gatewayRoute("HTTPRoute", "parentRefs: [{name: a}], rules: [{"+toWeb+"}]"))
	before := w.Snapshot()
	optional := w.Gateway(func(c *gatewayapi.Config) { c.Status = gatewayapi.StatusOptional })
	w.Shift(optional, Hosts(10))
	w.Restores(w.Gateway(), before)
	report(w, "- True")
	w.Try(w.Gateway(), Hosts(10), router.ReasonNoStatus)
	w.Shift(optional, Hosts(10))
	report(w, "- False")
	w.Refuses(optional, Hosts(10), router.ErrRejected)
}

func templatesEqualTheirDefaultedSelves(w *World) {
	before, want := w.Snapshot(), Hosts(10, toCanary())
	want.Stable.Port = 80
	for _, spec := range []string{"{}", `{parentRefs: [{name: a}], hostnames: [], rules: [
  {matches: [{path: {value: /old}}], filters: [{type: RequestRedirect, requestRedirect: {hostname: b.example}}]},
  {matches: [{headers: [{name: a, value: b}]}, {}], ` + toWeb + `,
   filters: [{type: RequestMirror, requestMirror: {backendRef: {name: legacy, port: 80}, fraction: {numerator: 1}}}]}]}`} {
		r := w.Gateway(func(c *gatewayapi.Config) {
			c.Status, c.Routes[0].Template = gatewayapi.StatusOptional, Typed[unstructured.Unstructured](w, "kind: HTTPRoute\nspec: "+spec)
		})
		w.Shift(r, want)
		w.Expect("v1=90 v2=10")
		w.Expect("v2=100", marked("/"))
	}
	w.Restores(w.Gateway(), before)
}

func everyKindOfRouteShifts(w *World) {
	for kind, spec := range map[string]string{
		"GRPCRoute": "rules: [{matches: [{method: {service: shop.Cart}}], " + toWeb + "}]",
		"TCPRoute":  "rules: [{" + toWeb + "}]", "TLSRoute": "hostnames: [web.example], rules: [{" + toWeb + "}]",
	} {
		w.moreKinds = []string{kind}
		w.Create(gatewayRoute(kind, spec))
		before, r := w.Snapshot(), w.Gateway(func(c *gatewayapi.Config) { c.Routes[0].Kind = kind })
		w.Shift(r, Hosts(10))
		w.Expect("v1=90 v2=10", Get("/shop.Cart/Add"))
		if kind == "GRPCRoute" {
			w.Shift(r, Hosts(0, toCanary(), router.Match{Path: &router.StringMatch{Exact: "/shop.Cart/Pay"}}))
			w.Expect("v2=100", marked("/shop.Cart/Add"), Get("/shop.Cart/Pay"))
			w.Expect("", marked("/shop.Other/Pay"))
		} else {
			w.Refuses(r, Hosts(0, toCanary()), router.ErrUnsupported)
		}
		w.Restores(r, before)
	}
}

func aCopyTakesNothingFromASibling(w *World) {
	sibling := "{name: sibling, matches: [{%s: [{name: user, value: a}]}], backendRefs: [{name: %s, port: 80}]}"
	both := marked("/")
	both.Headers["user"], both.Query = "a", map[string]string{"user": "a"}
	w.Create(gatewayRoute("HTTPRoute", "rules: [{"+toWeb+"}, "+fmt.Sprintf(sibling, "headers", "legacy")+"]"))
	w.Shift(w.Gateway(), Hosts(0, toCanary()))
	w.Expect("old=100", both)
	w.Expect("v2=100", marked("/"))

	w.Create(gatewayRoute("HTTPRoute", "rules: [{"+toWeb+"}, "+fmt.Sprintf(sibling, "queryParams", "legacy")+"]"))
	w.Refuses(w.Gateway(), Hosts(0, toCanary()), router.ErrUnsupported, "sibling")

	w.Create(gatewayRoute("HTTPRoute", "rules: [{"+toWeb+"}, "+fmt.Sprintf(sibling, "queryParams", "web")+"]"))
	w.Shift(w.Gateway(), Hosts(0, toCanary()))
	w.Check(len(jsontree.List(jsontree.List(w.Route("web", both).Route, "matches")[0], "queryParams")) == 1, "the sibling's own copy must win")
}

func limitsAreRefusedWithTheCount(w *World) {
	m := Meshes()[1]
	var rules []string
	for i := range 9 {
		rules = append(rules, m.Rule("", fmt.Sprint("/", i), "web"))
	}
	w.Create(m.Object("web", rules...))
	w.Refuses(w.Gateway(), Hosts(0, toCanary()), router.ErrUnsupported, "18 rules", "16")
	w.Create(m.Object("web", rules[:5]...))
	var matches []router.Match
	for i := range 25 {
		matches = append(matches, Header("user", fmt.Sprint(i)))
	}
	w.Refuses(w.Gateway(), Hosts(0, matches...), router.ErrUnsupported, "130 matches", "128")
}

func aPrefixRewriteGetsARuleForEachMatch(w *World) {
	w.Create(gatewayRoute("HTTPRoute", "rules: [{matches: [{path: {value: /demo}}], "+toWeb+
		", filters: [{type: URLRewrite, urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: /}}}]}]"))
	w.Refuses(w.Gateway(), Hosts(0, router.Match{Path: &router.StringMatch{Prefix: "/demo/x"}}), router.ErrUnsupported, "rewrite")
	w.Shift(w.Gateway(), Hosts(0, toCanary(), Header("user", "a")))
	for _, request := range []meshsim.Request{marked("/demo"), Get("/demo", "user", "a")} {
		rule := w.Route("web", request).Route
		w.Expect("v2=100", request)
		w.Check(len(jsontree.List(rule, "matches")) == 1 && len(jsontree.List(rule, "filters")) == 1, "got %v", rule)
	}
}

func aMissingGrantIsNamed(w *World) {
	grant := `{apiVersion: gateway.networking.k8s.io/v1, kind: ReferenceGrant, metadata: {name: edge, namespace: $NS},
  spec: {from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: $NS-edge}], to: [{group: "", kind: Service%s}]}}`
	w.Create(fmt.Sprintf(grant, ", name: web"))
	w.Create(strings.Replace(gatewayRoute("HTTPRoute", "rules: [{backendRefs: [{name: web, namespace: $NS, port: 80}]}]"), "$NS", "$NS-edge", 1))
	r := w.Gateway(func(c *gatewayapi.Config) { c.Routes[0].Namespace = w.Namespace + "-edge" })
	w.Refuses(r, Hosts(10), router.ErrRejected, "ReferenceGrant", "web-canary")
	w.Create(fmt.Sprintf(grant, ""))
	w.Shift(r, Hosts(10))
}

func declaredGapsAreUnsupported(w *World) {
	plain(w, Meshes()[1], "web")
	r := w.Gateway(func(c *gatewayapi.Config) { c.Gateway = gatewayapi.VPCLattice() })
	mirror := Hosts(0)
	mirror.Canaries[0].Mirror = &router.Mirror{Percent: 1}
	w.Refuses(r, mirror, router.ErrUnsupported, "mirroring")
	w.Refuses(r, Hosts(0.01), router.ErrUnsupported)
	w.Refuses(r, Subsets("v1", "v2", 10), router.ErrUnsupported, "one Service")
	edited, traefik := Hosts(0, toCanary()), w.Gateway(func(c *gatewayapi.Config) { c.Gateway = gatewayapi.Traefik() })
	edited.Canaries[0].RequestHeaders.Set = map[string]string{"a": "b"}
	w.Shift(traefik, edited)
	edited.Canaries[0].MatchPercent = ptr.To(50.0)
	w.Refuses(traefik, edited, router.ErrUnsupported, "filter")
	w.Shift(r, Hosts(0.5, toCanary(), Header("user", "a")))
	w.Expect("v1=99.5 v2=0.5")
	w.Check(len(jsontree.List(w.Get("HTTPRoute", "web"), "spec", "rules")) == 3, "each match needs a rule:\n%s", w.Snapshot())
}

func combination(w *World) router.Router {
	r, err := router.Combine(router.Member{Name: "mesh", Router: w.Istio()}, router.Member{Name: "ingress", Router: w.Gateway()})
	w.Must(err)
	return r
}

func aCombinationMovesAsOne(w *World) {
	plain(w, Meshes()[0], "shared")
	before := plain(w, Meshes()[1], "shared")
	for _, step := range []struct {
		want  router.Traffic
		where string
	}{{Clones("v1", "v2", 10), "v1=90 v2=10"}, {Clones("v1", "old", 20), "old=20 v1=80"}, {Clones("old", "", 0), "old=100"}, {only("shared"), "old+v1+v2=100"}} {
		w.Shift(combination(w), step.want)
		s := w.state()
		for _, object := range s.routes {
			got := w.spell(s, s.route(object, Get("/")).Destinations)
			w.Check(got == step.where, "%s leads to %s, want %s", object["kind"], got, step.where)
		}
	}
	w.Shift(combination(w), Clones("v1", "v2", 10))
	w.Restores(combination(w), before)
}

func aCombinationRefusesAsOne(w *World) {
	plain(w, Meshes()[0], "shared")
	w.Refuses(combination(w), Subsets("v1", "v2", 10), router.ErrUnsupported, "ingress")
	w.Refuses(combination(w), Clones("v1", "v2", 10), router.ErrNoRoute, "ingress")
}

func aFailedMemberDoesNotStopTheRest(w *World) {
	plain(w, Meshes()[0], "shared")
	before := plain(w, Meshes()[1], "shared")
	w.Shift(combination(w), Clones("v1", "v2", 10))
	w.Fault = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if strings.Contains(request.URL.Path, "istio.io") {
			return nil, http.ErrHandlerTimeout
		}
		return send()
	}
	for range 3 {
		_, err := combination(w).Finalize(w.Context())
		w.Check(err != nil && strings.HasPrefix(err.Error(), "mesh: "), "got %v", err)
		w.Advance(router.DefaultSettle)
	}
	w.Check(jsontree.Get(w.Get("HTTPRoute", "web"), "metadata", "labels") == nil, "the healthy member was not finalized")
	w.Expect("v1=90 v2=10")
	w.Fault = nil
	w.Restores(combination(w), before)
}

func twoOwnersAgreeOnTheOrderOfRules(w *World) {
	m, debug := Meshes()[1], "{matches: [{path: {value: /%s}, headers: [{name: debug, value: a}]}], backendRefs: [{name: legacy, port: 80}]}"
	w.Create(m.Object("web", m.Rule("a", "/a", "web"), fmt.Sprintf(debug, "a"), m.Rule("b", "/b", "web"), fmt.Sprintf(debug, "b")))
	routers := []router.Router{w.Router(m, routes("a")), w.as(w.otherOwner("second"), m, routes("b"))}
	for i := range 4 {
		changes := w.Shift(routers[i%2], Hosts(0, toCanary())).Changes
		w.Check(i < 2 || len(changes) == 0, "they take turns:\n%s", changes)
	}
}

func nestedRulesTakeAPathMatchInAnyOrder(w *World) {
	m := Meshes()[1]
	w.Create(m.Object("web", m.Rule("all", "", "web"), m.Rule("api", "/api", "web=1", "legacy=1")))
	w.Shift(w.Gateway(), Hosts(0, router.Match{Path: &router.StringMatch{Prefix: "/api/v2"}}))
	w.Expect("old=50 v2=50", Get("/api/v2"))
}

func aSilentGatewayHoldsNothingUpWhereNothingServes(w *World) {
	w.Create(gatewayRoute("HTTPRoute", "parentRefs: [{name: a}], rules: [{"+toWeb+"}]"))
	report(w, "0 True")
	w.Try(w.Gateway(), Hosts(10), router.ReasonPending)
	result := w.Run(func() (router.Result, error) { return w.Gateway().Finalize(w.Context()) })
	w.Check(strings.Contains(result.Message, "Force"), "got %+v", result)
	w.Scale("v2", 0)
	w.Finalize(w.Gateway())
}
