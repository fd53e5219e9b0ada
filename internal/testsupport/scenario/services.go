package scenario

import (
	"strings"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

func serviceScenarios() []func(*World, Mesh) {
	return []func(*World, Mesh){
		noServiceIsCreatedUnasked, stableIsPinnedBeforeTheNewPodsExist, aNewRevisionGetsNoTrafficUntilReady,
		aCloneIsAPlainService, aHeadlessCloneStaysHeadless, aStrangersServiceIsNotOverwritten, finalizeUnpinsWithoutTheRoute,
		unpinningLetsTheLastOldPodGo, blueGreenSwitchesASelector, aConflictingPinIsRefused, theCanarysOwnPortIsUsed,
		aCloneThatTheUserRoutesToStays, longNamesAreValid,
	}
}

func noServiceIsCreatedUnasked(w *World, m Mesh) {
	plain(w, m, "web")
	w.Delete("Service", "web-canary")
	result := w.Try(w.Router(m), Hosts(10), router.ReasonServiceMissing)
	w.Check(strings.Contains(result.Message, "CloneOf") && w.Get("Service", "web-canary") == nil, "got %+v", result)
	w.Expect("v1=100")
}

func stableIsPinnedBeforeTheNewPodsExist(w *World, m Mesh) {
	before, r := plain(w, m, "shared"), w.Router(m)
	w.Try(r, Clones("v3", "", 0), router.ReasonNotReady)
	w.Expect("old+v1+v2=100")
	w.Shift(r, Clones("v1", "", 0))
	w.Scale("v3", 1)
	w.Expect("v1=100")
	w.Shift(r, Clones("v1", "v3", 20))
	w.Expect("v1=80 v3=20")
	w.Shift(r, Clones("v1", "", 0))
	w.Expect("v1=100")
	w.Check(w.Get("Service", "shared-canary") == nil, "the clone outlives its canary")
	w.Restores(r, before)
}

func aNewRevisionGetsNoTrafficUntilReady(w *World, m Mesh) {
	before, r := plain(w, m, "shared"), w.Router(m)
	w.Shift(r, Clones("v1", "v2", 5, toCanary()))
	w.Try(r, Clones("v1", "v3", 5, toCanary()), router.ReasonNotReady)
	w.Expect("v1=100", Get("/"), marked("/"))
	w.Scale("v3", 1)
	w.Shift(r, Clones("v1", "v3", 5, toCanary()))
	w.Expect("v1=95 v3=5")
	w.Expect("v3=100", marked("/"))
	w.Shift(r, Clones("v3", "", 0))
	w.Expect("v3=100")
	w.Restores(r, before)
}

func aCloneIsAPlainService(w *World, m Mesh) {
	w.Delete("Service", "shared")
	w.Create(`{apiVersion: v1, kind: Service, metadata: {name: shared, namespace: $NS,
  labels: {team: shop, app.kubernetes.io/managed-by: Helm, kustomize.toolkit.fluxcd.io/name: x, argocd.argoproj.io/instance: x},
  annotations: {external-dns.alpha.kubernetes.io/hostname: shop.example, meta.helm.sh/release-name: x}},
  spec: {type: LoadBalancer, externalTrafficPolicy: Local, sessionAffinity: ClientIP, selector: {app: web}, ports: [{name: http, port: 80, targetPort: 8080}]}}`)
	before := plain(w, m, "shared")
	w.Shift(w.Router(m), Clones("v1", "v2", 10))
	clone := w.Get("Service", "shared-canary")
	port := jsontree.List(clone, "spec", "ports")[0]
	w.Check(jsontree.Get(clone, "spec", "type") == "ClusterIP" && jsontree.Get(clone, "spec", "sessionAffinity") == "ClientIP" &&
		jsontree.Get(port, "nodePort") == nil && jsontree.Int(port, "targetPort") == 8080, "got %v", clone)
	for _, field := range []string{"labels", "annotations"} {
		for key := range jsontree.Map(clone, "metadata", field) {
			w.Check(key == "team" || strings.HasPrefix(key, "trafficshift.dev/"), "the clone has %s", key)
		}
	}
	w.Check(jsontree.Get(clone, "metadata", "labels", "team") == "shop", "the clone lacks the user's label")
	w.Restores(w.Router(m), before)
}

func aHeadlessCloneStaysHeadless(w *World, m Mesh) {
	w.Delete("Service", "shared")
	w.Create("{apiVersion: v1, kind: Service, metadata: {name: shared, namespace: $NS}, spec: {clusterIP: None, selector: {app: web}, ports: [{port: 80}]}}")
	w.Create(strings.Replace(m.Object("web", m.Rule("", "", "shared")), "hosts:", "gateways: [edge], hosts:", 1)) // A sidecar would not split it.
	w.Shift(w.Router(m), Clones("v1", "v2", 10))
	w.Check(jsontree.Get(w.Get("Service", "shared-canary"), "spec", "clusterIP") == "None", "got\n%s", w.Snapshot())
}

func aStrangersServiceIsNotOverwritten(w *World, m Mesh) {
	w.Create(service("shared-canary", "old"))
	before := plain(w, m, "shared")
	w.Refuses(w.Router(m), Clones("v1", "v2", 10), router.ErrOwned, "Adopt")
	r := w.Router(m, func(s *Setup) { s.Settings.Adopt = true })
	w.Shift(r, Clones("v1", "v2", 10))
	w.Expect("v1=90 v2=10")
	w.Restores(r, before)
}

func finalizeUnpinsWithoutTheRoute(w *World, m Mesh) {
	before := w.Snapshot()
	plain(w, m, "shared")
	w.Shift(w.Router(m), Clones("v1", "v2", 10))
	w.Delete(m.Kind, "web")
	w.Restores(w.Router(m), before)
}

func unpinningLetsTheLastOldPodGo(w *World, m Mesh) {
	w.Scale("old", 0)
	before, r := plain(w, m, "shared"), w.Router(m)
	w.Shift(r, Clones("v1", "v2", 100))
	w.Scale("v1", 0)
	w.Shift(r, only("shared"))
	w.Expect("v2=100")
	w.Restores(r, before)

	w.Scale("v1", 1)
	w.Shift(r, Clones("v1", "v2", 100))
	w.Scale("v1", 0)
	w.Restores(r, before)
}

func (w *World) services(uid string) router.Router {
	owner := w.Owner
	owner.UID += uid
	r, err := kube.NewServices(w.Cluster, kube.ServicesConfig{Owner: owner, Namespace: w.Namespace, Settings: w.Settings()})
	w.Must(err)
	return r
}

func pinned(version string) router.Traffic {
	return router.Traffic{Stable: router.Backend{Service: "web", Revision: Version(version), Pin: true}}
}

func blueGreenSwitchesASelector(w *World, m Mesh) {
	before, r := plain(w, m, "web"), w.services("")
	w.Refuses(r, Hosts(10), router.ErrUnsupported)
	w.Try(r, pinned("v3"), router.ReasonNotReady)
	w.Shift(r, pinned("v2"))
	w.Expect("v2=100")
	w.Restores(r, before)
}

func aConflictingPinIsRefused(w *World, m Mesh) {
	before, first, second := plain(w, m, "web"), w.services("-1"), w.services("-2")
	w.Shift(first, pinned("v2"))
	err := w.Refuses(second, pinned("old"), router.ErrOwned)
	w.Check(err.Holder != nil && err.Holder.UID == w.Owner.UID+"-1", "%v does not name the holder", &err)
	w.Shift(second, pinned("v2"))
	w.Finalize(first)
	w.Expect("v2=100")
	w.Restores(second, before)
}

func theCanarysOwnPortIsUsed(w *World, m Mesh) {
	w.Create(strings.Replace(service("web-canary", "v2"), "port: 80", "port: 8080", 1))
	w.Create(m.Object("web", strings.Replace(m.Rule("", "", "web"), "host: web", "host: web, port: {number: 80}", 1)))
	want := Hosts(10)
	want.Canaries[0].Mirror = &router.Mirror{Percent: 10}
	w.Shift(w.Router(m), want)
	outcome := w.Route("web", Get("/"))
	w.Check(outcome.Destinations[0].Port == 80 && outcome.Destinations[1].Port == 8080 && outcome.Mirrors[0].Port == 8080, "got %+v", outcome)
}

func aCloneThatTheUserRoutesToStays(w *World, m Mesh) {
	plain(w, m, "shared")
	w.Shift(w.Router(m), Clones("v1", "v2", 10))
	w.Create(m.Object("preview", m.Rule("", "", "shared-canary")))
	w.Shift(w.Router(m), Clones("v1", "", 0))
	w.Finalize(w.Router(m))
	w.Check(w.Get("Service", "shared-canary") != nil && !strings.Contains(w.Snapshot(), "trafficshift"), "got\n%s", w.Snapshot())
}

func longNamesAreValid(w *World, m Mesh) {
	long := strings.Repeat("s", 63)
	w.Owner.Name = strings.Repeat("o", 253)
	w.Create(service(long, ""))
	before := plain(w, m, long)
	a, b := strings.Repeat("V", 62)+"a", strings.Repeat("V", 62)+"b"
	for _, version := range []string{a, b} {
		w.pods[version] = 1
		w.Must(w.SetPods(w.Context(), w.Namespace, "long-"+version[62:], map[string]string{"app": "web", "version": version}, 1))
	}
	want := Subsets(a, b, 10)
	want.Stable.Service, want.Canaries[0].Service = long, long
	if m.Kind == "HTTPRoute" {
		want.Stable.Pin, want.Canaries[0].Service, want.Canaries[0].CloneOf = true, "c"+long[1:], long
	}
	w.Shift(w.Router(m), want)
	w.Expect(a + "=90 " + b + "=10")
	w.Restores(w.Router(m), before)
}
