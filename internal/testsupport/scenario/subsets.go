package scenario

import (
	"strings"

	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

func subsetScenarios() []func(*World) {
	return []func(*World){
		aServiceReachedThroughASubsetIsThosePods, aPinMovesTrafficOffTheSubsetsThatItEmpties, aPinNeverEmptiesAnotherRoute,
		finalizeNeverRestoresADeletedSubset, gatewaysSeeOurSubsets, twoCandidatesForStableAreAnError, thePolicyComesFromTheNamedRoute,
		aTemplatesRouteSurvivesPromotion,
	}
}

const toStableSubset = "{name: main, route: [{destination: {host: shared, subset: stable}}]}"

func routeBySubset(w *World, earlier string) {
	w.Create(dr(usersSubsets) + vs("http: ["+earlier+toStableSubset+"]"))
}

const previewRoute = "{name: preview, match: [{uri: {prefix: /foo}}], route: [{destination: {host: shared, subset: canary}}]}, "

func aServiceReachedThroughASubsetIsThosePods(w *World) {
	routeBySubset(w, "")
	w.Shift(w.Istio(), Subsets("v1", "v2", 100))
	w.Scale("v1", 0)
	w.Try(w.Istio(), only("shared"), router.ReasonNotReady)
	w.Expect("v2=100")

	w.Scale("v1", 1)
	want := Hosts(50)
	want.Stable.Service = "shared"
	w.Shift(w.Istio(), want)
	w.Expect("v1=50 v2=50")
	w.Scale("v1", 0)
	w.Try(w.Istio(), want, router.ReasonDiverted)
	w.Expect("v2=100")
}

func aPinMovesTrafficOffTheSubsetsThatItEmpties(w *World) {
	routeBySubset(w, "")
	for _, want := range []router.Traffic{Clones("v1", "v2", 100), Clones("v2", "", 0)} {
		w.Shift(w.Istio(), want)
		w.Expect("v2=100")
	}
}

func aPinNeverEmptiesAnotherRoute(w *World) {
	routeBySubset(w, previewRoute)
	w.Refuses(w.Istio(), Clones("v1", "", 0), router.ErrInvalid, "preview")
}

func finalizeNeverRestoresADeletedSubset(w *World) {
	routeBySubset(w, "")
	w.Shift(w.Istio(), Subsets("v2", "", 0))
	w.Edit("DestinationRule", "web", func(rule kube.Tree) {
		jsontree.Map(rule, "spec")["subsets"] = jsontree.List(rule, "spec", "subsets")[1:]
	})
	result := w.Finalize(w.Istio())
	w.Check(strings.Contains(result.Message, "is left on"), "got %+v", result)
	w.Expect("v2=100")
}

func gatewaysSeeOurSubsets(w *World) {
	for _, host := range []string{"shared", "'*.$NS.svc.cluster.local'"} {
		w.Create(dr("host: "+host+", exportTo: [.]") + vs("gateways: [$NS-ingress/public], http: [{route: [{destination: {host: shared.$NS.svc.cluster.local}}]}]"))
		before := w.Snapshot()
		w.Shift(w.Istio(), Subsets("v1", "v2", 10))
		s := w.state()
		there := jsontree.With(s.routes[0], w.Namespace+"-ingress", "metadata", "namespace")
		got := w.spell(s, meshsim.Istio(there, s.rules, Get("/")).Destinations)
		w.Check(got == "v1=90 v2=10", "the gateway sends it to %s\n%s", got, w.Snapshot())
		w.Restores(w.Istio(), before)
	}
}

func twoCandidatesForStableAreAnError(w *World) {
	routeBySubset(w, previewRoute)
	byHash := router.Traffic{Stable: router.Backend{Service: "shared", Revision: map[string]string{"hash": "a"}}}
	w.Refuses(w.Istio(), byHash, router.ErrInvalid, "stable", "canary")
}

func thePolicyComesFromTheNamedRoute(w *World) {
	w.Create(dr(usersSubsets) + vs("http: ["+toStableSubset+", "+previewRoute+"]"))
	policy := policies(w)[0]
	w.Scale("v3", 1)
	w.Shift(w.Istio(func(c *istio.Config) { c.VirtualServices[0].Routes = []string{"main"} }), Subsets("v3", "", 0))
	expectSamePolicy(w, policy)
}

func aTemplatesRouteSurvivesPromotion(w *World) {
	r := w.Istio(w.Template("spec: {hosts: [shared], http: [{route: [{destination: {host: web}}]}]}"))
	for _, want := range []router.Traffic{Hosts(100), only("web-canary")} {
		w.Shift(r, want)
		w.Expect("v2=100")
	}
}
