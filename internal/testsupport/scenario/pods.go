package scenario

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

// These scenarios fail if a share, or Done, is not true of the pods.

func podScenarios() []func(*World, Mesh) {
	return []func(*World, Mesh){
		aStableThatReachesTheCanarysPodsIsRefused, podsAreComparedAndNotSelectors, twoNamesForTheSamePodsPass, unpinningBeforeUnroutingPasses,
		aCanaryThatNeverServedGainsNothingInABlip, aPromotionToNoPodsIsNotDone, anAbortEndsWhereNothingServes, aSliceWithAnotherPortNameDoesNotServe,
		oldPodsDrainBeforeStableIsPinnedAgain, aPromotionMayComeWithTheNextCanary,
	}
}

func istioPodScenarios() []func(*World) {
	return []func(*World){aMachineKeepsStableServing, stableMayServeFromAnotherCluster, subsetsThatSharePodsAreRefused, aReplacedRouteToTheCanarysSubsetIsPickedUp}
}

func fromShared(percent float64, match ...router.Match) router.Traffic {
	want := Hosts(percent, match...)
	want.Stable.Service = "shared"
	return want
}

func aStableThatReachesTheCanarysPodsIsRefused(w *World, m Mesh) {
	plain(w, m, "shared")
	for _, gain := range []router.Traffic{fromShared(1), fromShared(0, toCanary())} {
		w.Refuses(w.Router(m), gain, router.ErrInvalid, "v2-0", `Stable: {Service: "shared", Revision: {"version"`, "Pin: true")
	}
	w.Shift(w.Router(m), only("shared"))

	mended := fromShared(1)
	mended.Stable.Revision, mended.Stable.Pin = Version("v1"), true
	w.Shift(w.Router(m), mended)
	w.Expect("v1=99 v2=1")
}

// Neither selector includes the other, and only the pods tell whether they overlap.
func podsAreComparedAndNotSelectors(w *World, m Mesh) {
	w.Create("{apiVersion: v1, kind: Service, metadata: {name: web-canary, namespace: $NS}, spec: {selector: {track: next}, ports: [{name: http, port: 80}]}}")
	plain(w, m, "web")
	w.Unwatch() // It knows no label but the version.
	w.Must(w.SetPods(w.Context(), w.Namespace, "next", map[string]string{"app": "web", "version": "v2", "track": "next"}, 1))
	w.Shift(w.Router(m), Hosts(10))
	w.Must(w.SetPods(w.Context(), w.Namespace, "both", map[string]string{"app": "web", "version": "v1", "track": "next"}, 1))
	w.Refuses(w.Router(m), Hosts(20), router.ErrInvalid, "both-0")
	w.Shift(w.Router(m), Hosts(5))
	w.Shift(w.Router(m), only("web"))
}

func twoNamesForTheSamePodsPass(w *World, m Mesh) {
	plain(w, m, "shared")
	w.Scale("v1", 0)
	w.Scale("old", 0)
	w.Shift(w.Router(m), fromShared(10))
	w.Expect("v2=100")
}

func unpinningBeforeUnroutingPasses(w *World, m Mesh) {
	before := plain(w, m, "shared")
	want := Clones("v1", "v2", 20, toCanary())
	w.Shift(w.Router(m), want)
	want.Stable.Revision = nil
	w.Shift(w.Router(m), want)
	w.Expect("old+v1+v2=80 v2=20")
	w.Restores(w.Router(m), before)
}

func aCanaryThatNeverServedGainsNothingInABlip(w *World, m Mesh) {
	plain(w, m, "web")
	w.Scale("v2", 0)
	for _, want := range []router.Traffic{Hosts(50), Hosts(0, toCanary())} {
		for _, stablePods := range []int{1, 0, 1} {
			w.Scale("v1", stablePods)
			result, err := w.Router(m).Apply(w.Context(), want)
			w.Check(err == nil && !result.Done, "with %d stable pods: %+v, %v", stablePods, result, err)
			w.Advance(time.Minute)
		}
		w.Expect("v1=100", Get("/"), marked("/"))
	}
}

func aPromotionToNoPodsIsNotDone(w *World, m Mesh) {
	plain(w, m, "web")
	w.Shift(w.Router(m), Hosts(50))
	w.Scale("v1", 0)
	w.Scale("v2", 0)
	result := w.Try(w.Router(m), Hosts(60), router.ReasonUnserved)
	w.Check(!result.Done && result.RequeueAfter > 0, "got %+v", result)
	// v1 keeps a share, since nothing would be diverted back to it if it were the first to recover.
	w.Try(w.Router(m), only("web-canary"), router.ReasonNotReady)
	w.Scale("v1", 1)
	failsWhole := m == Traefik() // until the empty Service is no longer listed
	w.Check(failsWhole || strings.Contains(w.Where(Get("/")), "v1"), "v1 is back, and gets nothing")
	w.Scale("v2", 1)
	w.Shift(w.Router(m), only("web-canary"))
	w.Expect("v2=100")
}

func anAbortEndsWhereNothingServes(w *World, m Mesh) {
	plain(w, m, "web")
	w.Shift(w.Router(m), Hosts(50))
	w.Scale("v1", 0)
	w.Scale("v2", 0)
	w.Check(w.Try(w.Router(m), only("web"), router.ReasonUnserved).Done, "it is not Done")
	w.Scale("v1", 1)
	w.Expect("v1=100")
}

func aSliceWithAnotherPortNameDoesNotServe(w *World, m Mesh) {
	plain(w, m, "web")
	w.Unwatch() // It knows only Services that select pods.
	want := Hosts(10)
	want.Canaries[0].Service = "by-hand"
	w.Must(w.Apply(w.Context(), "{apiVersion: v1, metadata: {name: by-hand, namespace: "+w.Namespace+"}, spec: {ports: [{name: http, port: 80}]}, kind: Service}"))
	const slice = `{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, endpoints: [{addresses: [192.0.2.1]}], ports: [{name: %s, port: 80}],
  metadata: {name: by-hand, namespace: $NS, labels: {kubernetes.io/service-name: by-hand}}}`
	w.Create(fmt.Sprintf(slice, "web"))
	w.Try(w.Router(m), want, router.ReasonNotReady)
	w.Expect("v1=100")
	w.Create(fmt.Sprintf(slice, "http"))
	w.Shift(w.Router(m), want)
}

// checkDrainsBeforeRepinning applies a promotion, and fails if shared gives up v1's pods less than a settling time after their last request.
func checkDrainsBeforeRepinning(w *World, r router.Router, promotion router.Traffic) {
	w.Helper()
	lastRequest := w.Now()
	w.Run(func() (router.Result, error) {
		if strings.Contains(w.Where(Get("/")), "v1") {
			lastRequest = w.Now()
		}
		result, err := r.Apply(w.Context(), promotion)
		selectsV1 := jsontree.String(w.Get("Service", "shared"), "spec", "selector", "version") == "v1"
		w.Check(selectsV1 || w.Now().Sub(lastRequest) >= router.DefaultSettle, "v1 has lost its Service while requests may reach it")
		return result, err
	})
	w.Shift(r, promotion)
}

func oldPodsDrainBeforeStableIsPinnedAgain(w *World, m Mesh) {
	before := plain(w, m, "shared")
	w.Shift(w.Router(m), Clones("v1", "v2", 50))
	checkDrainsBeforeRepinning(w, w.Router(m), Clones("v2", "", 0))
	w.Expect("v2=100")
	w.Check(w.Get("Service", "shared-canary") == nil, "the clone is left")
	w.Restores(w.Router(m), before)
}

func aPromotionMayComeWithTheNextCanary(w *World, m Mesh) {
	plain(w, m, "shared")
	w.Shift(w.Router(m), Clones("v1", "v2", 0, toCanary()))
	checkDrainsBeforeRepinning(w, w.Router(m), Clones("v2", "old", 10))
	w.Expect("old=10 v2=90")
}

func aMachineKeepsStableServing(w *World) {
	plain(w, Meshes()[0], "shared")
	w.Unwatch() // It knows only pods.
	const machine = "{apiVersion: networking.istio.io/%s, kind: WorkloadEntry, metadata: {name: vm, namespace: $NS}, spec: {address: 192.0.2.1, labels: {app: web, version: %s}}}"
	version := cmp.Or(w.Versions["VirtualService"], "v1")
	w.Create(fmt.Sprintf(machine, version, "v1"))
	w.Shift(w.Istio(), Subsets("v1", "v2", 1))
	w.Scale("v1", 0)
	w.Shift(w.Istio(), Subsets("v1", "v2", 1))
	w.Expect("none=99 v2=1")

	w.Create(fmt.Sprintf(machine, version, "other"))
	w.Try(w.Istio(), Subsets("v1", "v2", 1), router.ReasonDiverted)
	w.Expect("v2=100")
}

func stableMayServeFromAnotherCluster(w *World) {
	plain(w, Meshes()[0], "web")
	w.Create("{apiVersion: v1, kind: Namespace, metadata: {name: $NS-root, labels: {topology.istio.io/network: east}}}")
	w.Shift(w.Istio(), Hosts(1))
	w.Scale("v1", 0)
	w.Try(w.Istio(), Hosts(1), router.ReasonEmptied)
	w.Expect("none=99 v2=1")

	w.Scale("v1", 1)
	w.Scale("v2", 0)
	w.Try(w.Istio(), Hosts(1), router.ReasonDiverted)
	w.Expect("v1=100")
}

func subsetsThatSharePodsAreRefused(w *World) {
	plain(w, Meshes()[0], "shared")
	w.Must(w.SetPods(w.Context(), w.Namespace, "both", map[string]string{"app": "web", "version": "v1", "track": "next"}, 1))
	want := Subsets("v1", "v2", 10)
	want.Canaries[0].Revision = map[string]string{"track": "next"}
	w.Refuses(w.Istio(), want, router.ErrInvalid, "both-0")
}

func aReplacedRouteToTheCanarysSubsetIsPickedUp(w *World) {
	routeBySubset(w, "")
	manifest := w.Get("VirtualService", "web")["spec"]
	w.Shift(w.Istio(), Subsets("v2", "", 0))
	w.Shift(w.Istio(), Subsets("v2", "v1", 10))
	w.Edit("VirtualService", "web", func(object kube.Tree) { object["spec"] = manifest })
	wipe(w, Meshes()[0], "labels", "annotations")
	w.Shift(w.Istio(), Subsets("v2", "v1", 10))
	w.Expect("v1=10 v2=90")
}
