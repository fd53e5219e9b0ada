package scenario

import (
	"fmt"
	"strings"

	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

func istioScenarios() []func(*World) {
	return []func(*World){
		emptyStable, movingTheShareFirstLosesNothing, aSubsetSettlesBeforeItsWeight, aSupersededSubsetIsUnroutedFirst,
		theUsersSubsetsAreReused, newSubsetsGetStablesPolicy, aMeshWideRuleStillApplies, aCloneGetsStablesPolicy,
		aSubsetThatAnyRouteNamesStays, otherSubsetsAreNotPooled, tcpAndTLSRoutesShift, hostsResolveAsIstioResolvesThem,
		copiesInheritTheWholeRoute, anInexpressibleMatchIsRefused, theLastOwnerOutDeletesTheRule, aWipedSubsetComesBack,
		sourceLabelsAreMatched, theUsersMirrorAndHeadersAreKept, whollyReplayedRolloutsServe, theKindOfSplitMayChangeInMidRollout,
	}
}

func vs(spec string) string {
	return "---\n{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: web, namespace: $NS}, spec: {hosts: [shared], " + spec + "}}\n"
}

func dr(spec string) string {
	return "---\n{apiVersion: networking.istio.io/v1, kind: DestinationRule, metadata: {name: web, namespace: $NS}, spec: {" + spec + "}}\n"
}

func emptyStable(w *World) {
	w.Scale("old", 0)
	before, r := plain(w, Meshes()[0], "shared"), w.Istio()
	header := Subsets("v1", "v2", 0, toCanary())
	header.Canaries[0].RequestHeaders.Add = map[string]string{"version": "canary"}
	w.Shift(r, header)
	w.Expect("v2=100", marked("/"))
	w.Scale("v1", 0)
	for _, percent := range []float64{50, 80} {
		result := w.Try(r, Subsets("v1", "v2", percent), router.ReasonDiverted)
		w.Check(result.Settled && result.Backend.Revision["version"] == "v1", "got %+v", result)
		w.Expect("v2=100")
	}
	w.Shift(r, Subsets("v2", "", 0))
	w.Check(len(w.List("Service")) == 4, "a Service was created")
	w.Restores(r, before)
}

func movingTheShareFirstLosesNothing(w *World) {
	plain(w, Meshes()[0], "shared")
	w.Shift(w.Istio(), Subsets("v1", "v2", 50))
	w.Shift(w.Istio(), Subsets("v1", "v2", 100))
	w.Scale("v1", 0)
	w.Expect("v2=100")
	w.Shift(w.Istio(), Subsets("v1", "v2", 100))
}

func aSubsetSettlesBeforeItsWeight(w *World) {
	before := plain(w, Meshes()[0], "shared")
	result, err := w.Istio().Apply(w.Context(), Subsets("v1", "v2", 10))
	w.Check(err == nil && result.Reason == router.ReasonSettling && len(result.Changes[0].Changes) == 0 && result.Changes[1].Object.Kind == "DestinationRule", "got %+v, %v", result, err)
	w.Expect("old+v1+v2=100")
	w.Shift(w.Istio(), Subsets("v1", "v2", 10))
	w.Expect("v1=90 v2=10")
	spec := jsontree.Map(w.Get("VirtualService", "web"), "spec")
	w.Check(len(spec) == 2, "the spec has more than hosts and http: %v", spec)
	w.Restores(w.Istio(), before)
}

func aSupersededSubsetIsUnroutedFirst(w *World) {
	plain(w, Meshes()[0], "shared")
	w.Shift(w.Istio(), Subsets("v1", "v2", 5, toCanary()))
	w.Try(w.Istio(), Subsets("v1", "v3", 5, toCanary()), router.ReasonNotReady)
	w.Expect("v1=100", Get("/"), marked("/"))
	w.Scale("v3", 1)
	w.Shift(w.Istio(), Subsets("v1", "v3", 5, toCanary()))
	w.Expect("v3=100", marked("/"))
	w.Check(!strings.Contains(fmt.Sprint(w.List("DestinationRule")[0]["spec"]), "v2") &&
		len(jsontree.List(w.Get("VirtualService", "web"), "spec", "http")) == 2, "got\n%s", w.Snapshot())
}

const usersSubsets = `host: shared, subsets: [
  {name: stable, labels: {app: web, version: v1}, trafficPolicy: {loadBalancer: {simple: RANDOM}}}, {name: canary, labels: {version: v2}},
  {name: ancient, labels: {version: old}}]`

func theUsersSubsetsAreReused(w *World) {
	w.Create(dr(usersSubsets) + vs(`http: [{route: [
  {destination: {host: shared, subset: stable}, weight: 100}, {destination: {host: shared, subset: canary}, weight: 0}]}]`))
	before := w.Snapshot()
	result, err := w.Istio().Apply(w.Context(), Subsets("v1", "v2", 10))
	w.Check(err == nil && result.Done && len(w.Writes()) == 1 && len(entriesOf(w, Meshes()[0], 0)) == 2, "got %+v, %v", result, err)
	w.Expect("v1=90 v2=10")
	w.Restores(w.Istio(), before)
}

func policies(w *World) (all []string) {
	for _, d := range w.Route("web", Get("/")).Destinations {
		all = append(all, fmt.Sprint(d.TrafficPolicy))
	}
	return all
}

func expectSamePolicy(w *World, before string) {
	w.Helper()
	for _, policy := range policies(w) {
		w.Check(policy == before && before != "map[]", "a destination has the policy %s, want %s\n%s", policy, before, w.Snapshot())
	}
}

func newSubsetsGetStablesPolicy(w *World) {
	w.Create(dr(usersSubsets) + vs("http: [{route: [{destination: {host: shared, subset: stable}}]}]"))
	before, policy := w.Snapshot(), policies(w)[0]
	w.Scale("v3", 1)
	w.Scale("v4", 1)
	for _, want := range []router.Traffic{Subsets("v1", "v3", 10), Subsets("v3", "", 0), Subsets("v3", "v4", 10)} {
		w.Shift(w.Istio(), want)
		expectSamePolicy(w, policy)
	}
	w.Expect("v3=90 v4=10")
	w.Restores(w.Istio(), before)
}

func aMeshWideRuleStillApplies(w *World) {
	// A wider host would apply to the Services of the other scenarios too.
	rule := dr(`host: "*.$NS.svc.cluster.local", trafficPolicy: {tls: {mode: ISTIO_MUTUAL}, outlierDetection: {consecutive5xxErrors: 3}}`)
	w.Create(strings.Replace(rule, "$NS", "$NS-root", 1))
	w.meshWide = []kube.Tree{parse(w, strings.NewReplacer("namespace: $NS", "namespace: istio-system", "$NS", w.Namespace).Replace(rule))}
	before := plain(w, Meshes()[0], "shared")
	policy := policies(w)[0]
	w.Shift(w.Istio(), Subsets("v1", "v2", 10))
	expectSamePolicy(w, policy)
	w.Restores(w.Istio(), before)
}

func aCloneGetsStablesPolicy(w *World) {
	w.Create(dr("host: shared, trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}"))
	before := plain(w, Meshes()[0], "shared")
	policy := policies(w)[0]
	w.Shift(w.Istio(), Clones("v1", "v2", 10))
	expectSamePolicy(w, policy)
	w.Restores(w.Istio(), before)
}

func aSubsetThatAnyRouteNamesStays(w *World) {
	m := Meshes()[0]
	plain(w, m, "shared")
	w.Shift(w.Istio(), Subsets("v1", "v2", 10))
	subset := w.Route("web", Get("/")).Destinations[1].Subset
	editRoutes(w, m, func(routes []any) []any {
		return append([]any{parse(w, "{match: [{headers: {cookie: {exact: beta}}}], route: [{destination: {host: shared, subset: "+subset+"}}]}")}, routes...)
	})
	w.Shift(w.Istio(), Subsets("v1", "", 0))
	w.Expect("v2=100", Get("/", "cookie", "beta"))
	w.Finalize(w.Istio())
	w.Expect("v2=100", Get("/", "cookie", "beta"))
}

func otherSubsetsAreNotPooled(w *World) {
	w.Create(dr(usersSubsets) + vs(`http: [{match: [{uri: {prefix: /foo}}], route: [{destination: {host: shared, subset: ancient}}]},
  {route: [{destination: {host: shared, subset: stable}, weight: 80}, {destination: {host: shared, subset: ancient}, weight: 20}]}]`))
	before := w.Snapshot()
	w.Shift(w.Istio(), Subsets("v1", "v2", 10))
	w.Expect("old=20 v1=72 v2=8")
	w.Shift(w.Istio(), Subsets("v2", "", 0))
	w.Expect("old=20 v2=80")
	w.Expect("old=100", Get("/foo"))
	w.Restores(w.Istio(), before)
}

func tcpAndTLSRoutesShift(w *World) {
	w.Create(vs(`tcp: [{match: [{port: 80}], route: [{destination: {host: web, port: {number: 80}}}]}],
  tls: [{match: [{sniHosts: [shared]}], route: [{destination: {host: web}}]}]`))
	before := w.Snapshot()
	w.Refuses(w.Istio(), Hosts(10, toCanary()), router.ErrUnsupported, "TCP")
	w.Shift(w.Istio(), Hosts(10))
	w.Expect("v1=90 v2=10", meshsim.Request{Protocol: "tcp", Port: 80}, meshsim.Request{Protocol: "tls", SNI: "shared"})
	w.Check(w.Route("web", meshsim.Request{Protocol: "tls", SNI: "shared"}).Destinations[1].Port == 0, "a port appeared")
	w.Restores(w.Istio(), before)
}

func hostsResolveAsIstioResolvesThem(w *World) {
	m := Meshes()[0]
	w.Create(m.Object("web", m.Rule("", "/full", "web.$NS.svc.cluster.local"), m.Rule("", "/literal", "web.$NS"), m.Rule("", "/far", "web.far.svc.cluster.local")))
	w.Create(strings.Replace(m.Object("edge", m.Rule("", "/short", "web"), m.Rule("", "", "web.$NS.svc.cluster.local")), "$NS", "$NS-edge", 1))
	r := w.Istio(func(c *istio.Config) {
		c.VirtualServices = append(c.VirtualServices, istio.VirtualService{Name: "edge", Namespace: w.Namespace + "-edge"})
	})
	w.Shift(r, Hosts(10))
	w.Expect("v1=90 v2=10", Get("/full"))
	seen, err := r.Observe(w.Context())
	w.Must(err)
	var got []string
	for _, route := range seen.Routes {
		got = append(got, route.Shares[len(route.Shares)-1].Backend.Service)
	}
	want := strings.ReplaceAll("web-canary web.$NS web.far.svc.cluster.local web.$NS-edge.svc.cluster.local web-canary", "$NS", w.Namespace)
	w.Check(strings.Join(got, " ") == want, "got %v", got)
}

func copiesInheritTheWholeRoute(w *World) {
	fields := "rewrite: {uri: /}, timeout: 1m, retries: {}, corsPolicy: {allowMethods: [GET], maxAge: 24h}"
	if w.Server != nil { // a real server's schema would prune it
		fields += ", futureField: {mode: NEWER_THAN_OUR_TYPES}"
	}
	w.Create(vs("http: [{match: [{uri: {prefix: /demo}, withoutHeaders: {x: {}}}], route: [{destination: {host: web}}], " + fields + "}]"))
	before := w.Snapshot()
	w.Shift(w.Istio(), Hosts(10, toCanary()))
	w.Expect("v2=100", marked("/demo"))
	w.Expect("", Get("/demo", "version", "canary", "x", "1"))
	for _, request := range []meshsim.Request{Get("/demo"), marked("/demo")} {
		for field, want := range parse(w, "{"+fields+"}") {
			got := w.Route("web", request).Route[field]
			w.Check(fmt.Sprint(got) == fmt.Sprint(want), "%s is %v, want %v", field, got, want)
		}
	}
	w.Restores(w.Istio(), before)
}

func anInexpressibleMatchIsRefused(w *World) {
	w.Create(vs("http: [{name: main, match: [{headers: {Version: {regex: 'c.*y'}}}], route: [{destination: {host: web}}]}]"))
	w.Scale("v2", 0) // even while it would have to wait
	w.Refuses(w.Istio(), Hosts(0, router.Match{Headers: map[string]router.StringMatch{"version": {Regex: ".*n.*"}}}), router.ErrUnsupported, "main")
	w.Refuses(w.Istio(), Hosts(0, Header("uri", "x")), router.ErrUnsupported, "uri")
	w.Scale("v2", 1)
	w.Shift(w.Istio(), Hosts(0, toCanary(), Header("version", "other")))
	w.Expect("v2=100", marked("/"))
	w.Expect("", Get("/", "version", "other"))
}

func theLastOwnerOutDeletesTheRule(w *World) {
	m := Meshes()[0]
	w.Create(m.Object("web", m.Rule("foo", "/foo", "shared"), m.Rule("main", "", "shared")))
	before, first, second := w.Snapshot(), w.Router(m, routes("foo")), w.as(w.otherOwner("second"), m, routes("main"))
	w.Shift(first, Subsets("v1", "v2", 10))
	w.Shift(second, Subsets("v1", "old", 20))
	w.Finalize(first)
	w.Expect("old=20 v1=80")
	w.Restores(second, before)
}

func aWipedSubsetComesBack(w *World) {
	w.Create(dr("host: shared"))
	before := plain(w, Meshes()[0], "shared")
	w.Shift(w.Istio(), Subsets("v1", "v2", 10))
	w.Edit("DestinationRule", "web", func(rule kube.Tree) { delete(jsontree.Map(rule, "spec"), "subsets") })
	w.Check(len(w.Shift(w.Istio(), Subsets("v1", "v2", 10)).Drift) == 1, "the drift is not reported")
	w.Expect("v1=90 v2=10")
	w.Create(dr("host: shared"))
	w.Shift(w.Istio(), Subsets("v1", "v2", 10))
	w.Expect("v1=90 v2=10")
	w.Restores(w.Istio(), before)
}

func sourceLabelsAreMatched(w *World) {
	plain(w, Meshes()[0], "web")
	w.Shift(w.Istio(), Hosts(0, router.Match{SourceLabels: map[string]string{"team": "qa"}}))
	w.Expect("v2=100", meshsim.Request{SourceLabels: map[string]string{"team": "qa"}})
	w.Expect("v1=100")
}

func theUsersMirrorAndHeadersAreKept(w *World) {
	w.Create(vs("http: [{route: [{destination: {host: web}}], mirror: {host: legacy}, headers: {request: {set: {track: stable, other: x}}}}]"))
	before, want := w.Snapshot(), Hosts(10)
	want.Canaries[0].Mirror, want.Canaries[0].RequestHeaders.Set = &router.Mirror{Percent: 5}, map[string]string{"track": "canary"}
	w.Shift(w.Istio(), want)
	outcome := w.Route("web", Get("/"))
	got := fmt.Sprint(w.spell(w.state(), outcome.Mirrors), outcome.Destinations[0].RequestHeaders, outcome.Destinations[1].RequestHeaders)
	w.Check(got == "old=100 v2=5map[other:x track:stable] map[other:x track:canary]", "got %s", got)
	w.Restores(w.Istio(), before)
}

// The watchdog does the checking, after every write.
func whollyReplayedRolloutsServe(w *World) {
	before := plain(w, Meshes()[0], "shared")
	for _, split := range []func(string, string, float64, ...router.Match) router.Traffic{Subsets, Clones} {
		steps := []router.Traffic{split("v1", "v2", 0, toCanary()), split("v1", "v2", 50), split("v1", "v2", 100)}
		for stop := range steps {
			for _, end := range [][]router.Traffic{nil, {split("v2", "", 0)}, {split("v1", "", 0)}, {split("v1", "old", 10)}} {
				for _, want := range append(steps[:stop+1:stop+1], end...) {
					w.Shift(w.Istio(), want)
				}
				w.Restores(w.Istio(), before)
			}
		}
	}
}

func theKindOfSplitMayChangeInMidRollout(w *World) {
	before := plain(w, Meshes()[0], "shared")
	for _, want := range []router.Traffic{Subsets("v1", "v2", 10), Clones("v1", "v2", 10), Subsets("v1", "v2", 10)} {
		w.Shift(w.Istio(), want)
		w.Expect("v1=90 v2=10")
	}
	w.Shift(w.Istio(), only("shared"))
	w.Restores(w.Istio(), before)
}
