package scenario

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

// In these scenarios it matters which gateway serves a route.
func servingGatewayScenarios() []func(*World) {
	return []func(*World){
		anUnknownGatewayGetsTheCoreFeatures, aClassSaysWhoServesARouteWithoutStatus, contourMirrorsAllOrNothing, albGetsNothingThatStopsIt,
		kongsRoundingLeavesTheShare, nginxGatewayFabricAnswersNo404, programmedIsHeeded, aDrainBeginsOnceTheGatewayAccepts, aCloudLoadBalancerIsGivenAMinute,
		anAPIServiceThatIsDownHoldsNothingUp,
	}
}

const (
	albGateway  = "gateway.k8s.aws/alb"
	kongGateway = "konghq.com/kic-gateway-controller"
)

// behindClass writes the route web without a status, and a Gateway whose class lists some features.
func behindClass(w *World, controller string, features ...string) router.Router {
	name := w.Namespace + "-" + jsontree.Seed.Text(controller).Short(4)
	w.Create(fmt.Sprintf(`{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: %s}, spec: {controllerName: %s}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: edge, namespace: $NS}, spec: {gatewayClassName: %[1]s, listeners: [{name: http, port: 80, protocol: HTTP}]}}
`, name, controller) + gatewayRoute("HTTPRoute", "parentRefs: [{name: edge}], rules: [{"+toWeb+"}]"))
	class, err := w.client.Resource(schema.GroupVersionResource{Group: "gateway.networking.k8s.io", Version: "v1", Resource: "gatewayclasses"}).Get(w.Context(), name, metav1.GetOptions{})
	w.Must(err)
	var listed []any
	for _, feature := range features {
		listed = append(listed, kube.Tree{"name": feature})
	}
	if class.Object["status"] = (kube.Tree{"supportedFeatures": listed}); listed != nil {
		w.Must(w.SetStatus(w.Context(), class))
	}
	return w.Gateway(func(c *gatewayapi.Config) { c.Status = gatewayapi.StatusIgnored })
}

func withHeaderEdit(want router.Traffic) router.Traffic {
	want.Canaries[0].RequestHeaders.Set = map[string]string{"track": "canary"}
	return want
}

func anUnknownGatewayGetsTheCoreFeatures(w *World) {
	r := behindClass(w, "acme.io/gateway")
	byCookie := Hosts(0, router.Match{Cookies: map[string]router.StringMatch{"beta": {Exact: "1"}}})
	for _, want := range []router.Traffic{mirrored(), Hosts(0.05), byCookie, Hosts(0, router.Match{Method: "GET"}), withHeaderEdit(Hosts(10))} {
		w.Refuses(r, want, router.ErrUnsupported)
	}
	w.Shift(r, Hosts(10, toCanary()))
	w.Expect("v1=90 v2=10")
	w.Expect("v2=100", marked("/"))
	w.Finalize(r)

	r = behindClass(w, "acme.io/gateway", "HTTPRouteBackendRequestHeaderModification", "HTTPRouteRequestMirror")
	w.Refuses(r, mirrored(), router.ErrUnsupported, "every request")
	w.Shift(r, withHeaderEdit(Hosts(10)))
	w.Finalize(r)
	w.Shift(behindClass(w, "acme.io/gateway", "HTTPRouteRequestMirror", "HTTPRouteRequestPercentageMirror"), mirrored())
}

func aClassSaysWhoServesARouteWithoutStatus(w *World) {
	w.Refuses(behindClass(w, "traefik.io/gateway-controller"), mirrored(), router.ErrUnsupported, "traefik.io/gateway-controller", "mirroring")
	r := behindClass(w, envoyGateway)
	w.failRequests(http.MethodGet, "/gatewayclasses", http.StatusForbidden)
	w.Refuses(r, mirrored(), router.ErrForbidden, "gatewayclasses")
	w.Shift(r, Hosts(10)) // A weight is not refused for the sake of a mirror.
	w.Fault = nil
	w.Shift(r, mirrored())
}

func contourMirrorsAllOrNothing(w *World) {
	r, want := servedBy(w, "", "projectcontour.io/gateway-controller"), mirrored()
	w.Refuses(r, want, router.ErrUnsupported, "every request")
	want.Canaries[0].Mirror.Percent = 100
	w.Shift(r, want)
	w.Shift(r, withHeaderEdit(Hosts(10)))
	w.Check(len(jsontree.List(w.Get("HTTPRoute", "web"), "spec", "rules")) == 1, "two rules have one match:\n%s", w.Snapshot())
	w.Refuses(r, Hosts(0, router.Match{Path: &router.StringMatch{Prefix: "/"}}), router.ErrUnsupported, "repeat")
}

func albGetsNothingThatStopsIt(w *World) {
	r := servedBy(w, "", albGateway)
	for _, want := range []router.Traffic{Hosts(0.05), withHeaderEdit(Hosts(100)), mirrored()} {
		w.Refuses(r, want, router.ErrUnsupported)
	}
	w.Shift(r, Hosts(0.1, toCanary()))
	w.Expect("v1=99.9 v2=0.1")
}

func kongsRoundingLeavesTheShare(w *World) {
	for _, others := range []string{"", ", {name: legacy, port: 80, weight: 1}"} {
		servedBy(w, "", kongGateway)
		w.Edit("HTTPRoute", "web", func(route kube.Tree) {
			jsontree.Map(route, "spec")["rules"] = []any{parse(w, "{backendRefs: [{name: web, port: 80, weight: 9}"+others+"]}")}
		})
		r := w.Gateway(func(c *gatewayapi.Config) { c.Status = gatewayapi.StatusIgnored })
		w.Shift(r, Hosts(1))
		for _, pods := range []int64{1, 10, 70} {
			weights := map[string]float64{}
			for _, ref := range jsontree.List(jsontree.List(w.Get("HTTPRoute", "web"), "spec", "rules")[0], "backendRefs") {
				weights[jsontree.String(ref, "name")] = float64(max(jsontree.Int(ref, "weight")/pods, 1) * pods)
				w.Check(jsontree.Int(ref, "weight") <= 65535, "Kong would refuse %v", ref)
			}
			share := 100 * weights["web-canary"] / (weights["web"] + weights["web-canary"])
			w.Check(math.Abs(share-1) < 0.25, "with %d pods on each side, Kong gives the canary %v%%", pods, share)
		}
		w.Finalize(r)
	}
}

func nginxGatewayFabricAnswersNo404(w *World) {
	r, onAPI := servedBy(w, "", nginxGateway), toCanary()
	before := w.Snapshot()
	onAPI.Path = &router.StringMatch{Prefix: "/api"}
	w.Shift(r, Hosts(10, onAPI))
	w.Expect("v2=100", marked("/api"))
	// It looks at no rule that has a shorter path.
	route := w.Get("HTTPRoute", "web")
	jsontree.Map(route, "spec")["rules"] = slices.DeleteFunc(jsontree.List(route, "spec", "rules"), func(rule any) bool {
		return jsontree.String(jsontree.List(rule, "matches")[0], "path", "value") != "/api"
	})
	got := w.spell(w.state(), meshsim.Gateway(route, Get("/api")).Destinations)
	w.Check(got == "v1=90 v2=10", "/api without the header goes to %q", got)
	w.Shift(r, Hosts(50, onAPI))
	w.Expect("v1=50 v2=50", Get("/api"), Get("/"))
	w.Restores(r, before)

	quoted := withHeaderEdit(Hosts(100))
	quoted.Canaries[0].RequestHeaders.Set["track"] = "$canary"
	w.Refuses(r, quoted, router.ErrUnsupported, "$")
	w.Create(gatewayRoute("TLSRoute", "hostnames: [web.example], rules: [{"+toWeb+"}]"))
	w.Refuses(w.Gateway(func(c *gatewayapi.Config) { c.Routes[0].Kind, c.Gateway = "TLSRoute", gatewayapi.NGINXGatewayFabric() }), Hosts(10), router.ErrUnsupported, "limit is 1")
}

func programmedIsHeeded(w *World) {
	servedBy(w, "", kongGateway)
	w.Try(w.Gateway(), Hosts(10), router.ReasonPending)
	programmed := func(status string) {
		reportAs(w, entry{kongGateway, "name: g0", 0, "True"})
		route := w.Get("HTTPRoute", "web")
		parent := jsontree.Map(jsontree.List(route, "status", "parents")[0])
		conditions := jsontree.List(parent, "conditions")
		parent["conditions"] = append(conditions, jsontree.With(jsontree.With(jsontree.Map(conditions[0]), "Programmed", "type"), status, "status"))
		w.Must(w.SetStatus(w.Context(), &unstructured.Unstructured{Object: route}))
	}
	reportAs(w, entry{kongGateway, "name: g0", 0, "True"})
	w.Try(w.Gateway(), Hosts(10), router.ReasonNoStatus)
	programmed("Unknown")
	w.Try(w.Gateway(), Hosts(10), router.ReasonPending)
	programmed("False")
	w.fails(w.Gateway(), Hosts(10), router.ErrRejected)
	programmed("True")
	w.Shift(w.Gateway(), Hosts(10))
}

// drainAfterAbort aborts a rollout to a clone, has the gateway accept that late, and returns how long the clone lives from then on.
func drainAfterAbort(w *World, controller string, r func() router.Router) time.Duration {
	accept := func() { reportAs(w, entry{controller, "name: g0", 0, "True"}) }
	w.Create(gatewayRoute("HTTPRoute", "parentRefs: [{name: g0}], rules: [{backendRefs: [{name: shared, port: 80}]}]"))
	accept()
	w.Try(r(), Clones("v1", "v2", 10), router.ReasonPending)
	accept()
	w.Shift(r(), Clones("v1", "v2", 10))
	_, err := r().Apply(w.Context(), Clones("v1", "", 0))
	w.Must(err)
	w.Advance(2 * time.Minute)
	accept()
	w.Restart()
	accepted := w.Now()
	w.Run(func() (router.Result, error) { return r().Apply(w.Context(), Clones("v1", "", 0)) })
	w.Check(w.Get("Service", "shared-canary") == nil, "the clone is left")
	return w.Now().Sub(accepted)
}

func withoutSettle(c *gatewayapi.Config) { c.Settings.Settle = 0 }

func aDrainBeginsOnceTheGatewayAccepts(w *World) {
	drained := drainAfterAbort(w, envoyGateway, func() router.Router { return w.Gateway(withoutSettle) })
	w.Check(drained == 5*time.Second, "it drained for %v", drained)
}

func aCloudLoadBalancerIsGivenAMinute(w *World) {
	drained := drainAfterAbort(w, albGateway, func() router.Router { return w.Gateway(withoutSettle) })
	w.Check(drained == time.Minute, "it drained for %v", drained)
}
