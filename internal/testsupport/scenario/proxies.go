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

// In these scenarios a proxy uses more objects than the one that is shifted, or others.

func proxyScenarios() []func(*World) {
	return []func(*World){
		aRootNamespacesPrivateRuleGetsTheSubsets, namesakesShareAClientNamespace,
		aCopyTakesNothingFromANeighbour, aDelegateIsNarrowedAgainstItsRoot, aDelegateKeepsItsRootsMirror,
		aRootIsNotTakenForItsDelegate, stablesPortIsWrittenOut, aRoutesHeaderEditsDoNotUndoOurs, theUsersOwnEditsKeepTheirOrder,
	}
}

func virtualService(name, spec string) string {
	return strings.Replace(strings.Replace(vs(spec), "name: web", "name: "+name, 1), "hosts: [shared], ", "", 1)
}

const (
	onGateway  = "hosts: [shop.example], gateways: [$NS/gw], "
	fullWeb    = "route: [{destination: {host: web.$NS.svc.cluster.local}}]"
	fullLegacy = "route: [{destination: {host: legacy.$NS.svc.cluster.local}}]"
)

// throughGateway says where a gateway in the world's namespace sends a request, and its mirrored copies.
func throughGateway(w *World, request meshsim.Request) string {
	s := w.state()
	mesh := meshsim.Mesh{VirtualServices: w.List("VirtualService"), DestinationRules: s.rules}
	outcome := mesh.Route(meshsim.Proxy{Namespace: w.Namespace, Gateway: w.Namespace + "/gw"}, "shop.example", request)
	return strings.TrimSpace(w.spell(s, outcome.Destinations) + " " + w.spell(s, outcome.Mirrors))
}

func expectThroughGateway(w *World, want string, request meshsim.Request) {
	w.Helper()
	got := throughGateway(w, request)
	w.Check(got == want, "%+v goes to %q, want %q\n%s", request, got, want, w.Snapshot())
}

func aRootNamespacesPrivateRuleGetsTheSubsets(w *World) {
	for _, namespace := range []string{"$NS-root", "$NS-client"} {
		w.Create(strings.Replace(dr("host: shared.$NS.svc.cluster.local, exportTo: [.]"), "$NS", namespace, 1))
	}
	plain(w, Meshes()[0], "shared")
	w.Shift(w.Istio(), Subsets("v1", "v2", 10))
	for _, suffix := range []string{"-root", "-client"} {
		there := &World{T: w.T, Platform: w.Platform, Namespace: w.Namespace + suffix, client: w.client}
		subsets := jsontree.List(there.Get("DestinationRule", "web"), "spec", "subsets")
		w.Check(len(subsets) == 2, "the rule in %s has the subsets %v", there.Namespace, subsets)
	}
}

func namesakesShareAClientNamespace(w *World) {
	twin := NewWorld(w.T, w.Platform, w.Namespace+"-twin")
	clients := &World{T: w.T, Platform: w.Platform, Namespace: w.Namespace + "-client", client: w.client}
	for _, app := range []*World{w, twin} {
		rule := dr("host: '*." + app.Namespace + ".svc.cluster.local', exportTo: [.], trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}")
		clients.Create(strings.Replace(rule, "name: web", "name: "+app.Namespace, 1))
		app.Create(virtualService("web", "hosts: [shop.example], http: [{route: [{destination: {host: shared.$NS.svc.cluster.local}}]}]"))
	}
	before := clients.Snapshot()
	for _, app := range []*World{w, twin} {
		app.Shift(app.Istio(), Subsets("v1", "v2", 10))
		mesh := meshsim.Mesh{VirtualServices: app.List("VirtualService"), DestinationRules: append(app.List("DestinationRule"), clients.List("DestinationRule")...)}
		outcome := mesh.Route(meshsim.Proxy{Namespace: clients.Namespace, Gateway: "mesh"}, "shop.example", Get("/"))
		w.Check(len(outcome.Destinations) == 2, "clients of %s get %+v", app.Namespace, outcome)
		for _, d := range outcome.Destinations {
			w.Check(!d.MissingSubset && d.TrafficPolicy["tls"] != nil, "clients of %s get %+v", app.Namespace, d)
		}
	}
	w.Finalize(w.Istio())
	twin.Finalize(twin.Istio())
	w.Check(clients.Snapshot() == before, "got\n%s", clients.Snapshot())
}

func aCopyTakesNothingFromANeighbour(w *World) {
	w.Create(virtualService("web", onGateway+"http: [{"+fullWeb+"}]"))
	w.Create(virtualService("zone", onGateway+"http: [{match: [{uri: {prefix: /api}}], "+fullLegacy+"}]"))
	w.Shift(w.Istio(), Hosts(0, toCanary()))
	expectThroughGateway(w, "old=100", marked("/api"))
	expectThroughGateway(w, "v2=100", marked("/shop"))

	w.Create(virtualService("zone", onGateway+"http: [{match: [{queryParams: {api: {exact: '1'}}}], "+fullLegacy+"}]"))
	w.fails(w.Istio(), Hosts(0, toCanary()), router.ErrUnsupported)
	expectThroughGateway(w, "v1=100", marked("/shop"))
	w.Refuses(w.Istio(), Hosts(0, toCanary()), router.ErrUnsupported, "zone")
}

func delegated(w *World, root string) {
	w.Create(virtualService("root", onGateway+"http: [{"+root+", delegate: {name: web}}]") + virtualService("web", "http: [{"+fullWeb+"}]"))
}

func aDelegateIsNarrowedAgainstItsRoot(w *World) {
	delegated(w, "match: [{uri: {prefix: /shop}, ignoreUriCase: true}]")
	w.Shift(w.Istio(), Hosts(0, toCanary()))
	expectThroughGateway(w, "v2=100", marked("/SHOP"))

	delegated(w, "match: [{uri: {prefix: /shop}}]")
	w.Refuses(w.Istio(), Hosts(0, router.Match{Path: &router.StringMatch{Regex: "/shop/[0-9]+"}}), router.ErrUnsupported, "root")
	w.Shift(w.Istio(), Hosts(0, router.Match{Path: &router.StringMatch{Prefix: "/other"}}, toCanary()))
	expectThroughGateway(w, "v2=100", marked("/shop"))
}

func aDelegateKeepsItsRootsMirror(w *World) {
	delegated(w, "mirror: {host: legacy.$NS.svc.cluster.local}")
	w.Shift(w.Istio(), mirrored())
	expectThroughGateway(w, "v1=100 old=100 v2=1", Get("/"))
}

func aRootIsNotTakenForItsDelegate(w *World) {
	delegated(w, "name: all")
	both := w.Istio(func(c *istio.Config) {
		c.VirtualServices = append(c.VirtualServices, istio.VirtualService{Name: "root"})
	})
	w.Refuses(both, Hosts(10), router.ErrNoRoute, "delegate")
}

func stablesPortIsWrittenOut(w *World) {
	w.Edit("Service", "web-canary", func(service kube.Tree) {
		jsontree.Map(service, "spec")["ports"] = append(jsontree.List(service, "spec", "ports"), kube.Tree{"name": "admin", "port": int64(8081)})
	})
	before := plain(w, Meshes()[0], "web")
	w.Shift(w.Istio(), Hosts(10))
	w.Check(w.Route("web", Get("/")).Destinations[1].Port == 80, "got\n%s", w.Snapshot())
	w.Restores(w.Istio(), before)
}

func aRoutesHeaderEditsDoNotUndoOurs(w *World) {
	w.Create(vs("http: [{route: [{destination: {host: web}}], headers: {request: {add: {a: route, b: route}}, response: {set: {set-cookie: theirs=1}}}}]"))
	want := Hosts(10)
	want.Sticky = &router.Sticky{Cookie: "side"}
	want.Canaries[0].RequestHeaders = router.HeaderEdits{Set: map[string]string{"a": "ours"}, Remove: []string{"b"}}
	w.Shift(w.Istio(), want)
	both := w.Route("web", Get("/")).Destinations
	got := fmt.Sprint(both[0].RequestHeaders, both[1].RequestHeaders)
	w.Check(got == "map[a:route b:route] map[a:ours]" && strings.HasPrefix(both[1].ResponseHeaders["set-cookie"], "theirs=1,side="), "got %s\n%s", got, w.Snapshot())
}

func theUsersOwnEditsKeepTheirOrder(w *World) {
	const sets = "headers: {request: {set: {a: %s}}}"
	w.Create(vs(fmt.Sprintf("http: [{route: [{destination: {host: web}, "+sets+"}], "+sets+"}]", "destination", "route")))
	w.Refuses(w.Istio(), Hosts(10), router.ErrUnsupported, "one header")
	w.Shift(w.Istio(), Hosts(0, toCanary()))
}
