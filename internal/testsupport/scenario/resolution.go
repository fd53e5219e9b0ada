package scenario

import (
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

// These scenarios fail if a destination is judged by its name, and not by the pods that it reaches.

func resolutionScenarios() []func(*World, Mesh) {
	return []func(*World, Mesh){aPublishedAddressIsNotAReadyOne, readyMeansHavingTheRoutesPort, routesThatComeAfterAPromotionShiftToo}
}

func istioResolutionScenarios() []func(*World) {
	return []func(*World){
		aReappliedRouteToAnEmptySubsetShifts, aRollbackWaitsForTheSubsetsPods, finalizeUnpinsBeforeItRestoresASubset, aSubsetKeepsItsTier,
		aPinAndARouteToHandBackDoNotWaitForEachOther,
	}
}

const toV1Subset = "route: [{destination: {host: shared, subset: stable}}]"

func aReappliedRouteToAnEmptySubsetShifts(w *World) {
	routes := func(prefix string) []any {
		return []any{parse(w, "{match: [{uri: {prefix: "+prefix+"}}], "+toV1Subset+"}"), parse(w, "{"+toV1Subset+"}")}
	}
	routeBySubset(w, "")
	editRoutes(w, Meshes()[0], func([]any) []any { return routes("/foo") })
	w.Shift(w.Istio(), Subsets("v1", "v2", 100))
	w.Shift(w.Istio(), Subsets("v2", "", 0))
	w.Scale("v1", 0)
	editRoutes(w, Meshes()[0], func([]any) []any { return routes("/bar") })
	w.Shift(w.Istio(), Subsets("v2", "", 0))
	w.Expect("v2=100", Get("/"), Get("/bar"))

	// And back: a copy of a route as we have left it follows the rollback.
	editRoutes(w, Meshes()[0], func(live []any) []any {
		return append([]any{jsontree.With(jsontree.Map(live[0]), parse(w, "{match: [{uri: {prefix: /foo}}]}")["match"], "match")}, live...)
	})
	w.Scale("v1", 1)
	w.Shift(w.Istio(), Subsets("v1", "", 0))
	w.Expect("v1=100", Get("/"), Get("/foo"), Get("/bar"))
}

func routesThatComeAfterAPromotionShiftToo(w *World, m Mesh) {
	plain(w, m, "web")
	w.Shift(w.Router(m), Hosts(100))
	w.Shift(w.Router(m), only("web-canary"))
	w.Scale("v1", 0)
	editRoutes(w, m, func(live []any) []any { return append([]any{parse(w, m.Rule("", "/foo", "web"))}, live...) })
	w.Shift(w.Router(m), only("web-canary"))
	w.Expect("v2=100", Get("/"), Get("/foo"))
}

// promoteByPin rolls a route that names the user's subset of v1 to v2, and returns the Snapshot from before.
func promoteByPin(w *World) string {
	routeBySubset(w, "")
	before := w.Snapshot()
	w.Shift(w.Istio(), Clones("v1", "v2", 100))
	w.Shift(w.Istio(), Clones("v2", "", 0))
	return before
}

func aRollbackWaitsForTheSubsetsPods(w *World) {
	promoteByPin(w)
	w.Scale("v1", 0)
	w.Try(w.Istio(), Clones("v1", "", 0), router.ReasonNotReady)
	w.Expect("v2=100")

	w.Scale("v1", 1)
	w.Shift(w.Istio(), Clones("v1", "", 0))
	w.Expect("v1=100")
}

func finalizeUnpinsBeforeItRestoresASubset(w *World) {
	before := promoteByPin(w)
	w.Restores(w.Istio(), before)
	w.Expect("v1=100")
}

func aSubsetKeepsItsTier(w *World) {
	w.Unwatch() // The watchdog knows no label but the version.
	for _, version := range []string{"v1", "v2"} {
		for _, tier := range []string{"front", "back"} {
			w.Must(w.SetPods(w.Context(), w.Namespace, version+"-"+tier, map[string]string{"app": "web", "version": version, "tier": tier}, 1))
		}
	}
	w.Create(dr("host: shared, subsets: [{name: front, labels: {tier: front}}]") + vs("http: [{route: [{destination: {host: shared, subset: front}}]}]"))
	before := w.Snapshot()
	w.Shift(w.Istio(), Subsets("v1", "v2", 10))
	shares := map[string]float64{}
	for _, d := range w.Route("web", Get("/")).Destinations {
		shares[d.Labels["version"]+" "+d.Labels["tier"]] += d.Percent
	}
	w.Check(maps.Equal(shares, map[string]float64{"v1 front": 90, "v2 front": 10}), "got %v", shares)
	w.Restores(w.Istio(), before)
}

// waitsForNext checks that the Service next gets none of its share.
func waitsForNext(w *World, m Mesh) {
	plain(w, m, "web")
	want := Hosts(50)
	want.Canaries[0].Service = "next"
	w.Try(w.Router(m), want, router.ReasonNotReady)
	w.Expect("v1=100")
}

func aPublishedAddressIsNotAReadyOne(w *World, m Mesh) {
	for _, pod := range w.List("Pod") {
		if jsontree.String(pod, "metadata", "labels", "version") == "v2" {
			unready := jsontree.With(pod, []any{kube.Tree{"type": "Ready", "status": "False"}}, "status", "conditions")
			w.Must(w.SetStatus(w.Context(), &unstructured.Unstructured{Object: unready}))
		}
	}
	w.Must(w.AwaitEndpoints(w.Context(), w.Namespace))
	w.Create(strings.Replace(service("next", "v2"), "ports:", "publishNotReadyAddresses: true, ports:", 1))
	waitsForNext(w, m)
}

func readyMeansHavingTheRoutesPort(w *World, m Mesh) {
	w.Create(strings.Replace(service("next", "v2"), "port: 80", "port: 80, targetPort: metrics", 1))
	if w.Server != nil { // In memory, the pods of Scale are made to fit every Service.
		w.Scale("v2", 0)
		w.Create(`{apiVersion: v1, kind: Pod, metadata: {name: bare, namespace: $NS, labels: {app: web, version: v2}},
  spec: {containers: [{name: app, image: app}]}, status: {conditions: [{type: Ready, status: "True"}]}}`)
	}
	waitsForNext(w, m)
}

func aPinAndARouteToHandBackDoNotWaitForEachOther(w *World) {
	m := Meshes()[0]
	w.Create(m.Object("other", m.Rule("", "", "shared")))
	routeBySubset(w, "")
	w.Shift(w.Istio(), Subsets("v1", "v2", 100))
	w.Scale("v1", 0)
	other := w.Router(m, func(s *Setup) { s.Objects = []string{"other"} })
	w.Try(other, Clones("v2", "", 0), router.ReasonNotReady)
	w.Scale("v1", 1)
	w.Shift(other, Clones("v1", "", 0))
	w.Expect("v1=100")
}
