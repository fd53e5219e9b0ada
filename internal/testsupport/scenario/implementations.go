package scenario

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

// In these scenarios a route's status names a real gateway, and is written as that one writes it.

func implementationScenarios() []func(*World) {
	return []func(*World){aPercentSignStaysText, aRecognisedGatewaysGapsAreRefused, statusIsReadAsGatewaysWriteIt, envoyGatewayCountsAMethodAsAHeader}
}

const (
	envoyGateway = "gateway.envoyproxy.io/gatewayclass-controller"
	nginxGateway = "gateway.nginx.org/nginx-gateway-controller"
)

// entry is one parent's part of a status. behind is -1 for one without a generation.
type entry struct {
	controller, ref string
	behind          int64
	accepted        string
}

func reportAs(w *World, entries ...entry) {
	route := w.Get("HTTPRoute", "web")
	var parents []any
	for _, e := range entries {
		observed := fmt.Sprint("observedGeneration: ", jsontree.Int(route, "metadata", "generation")-e.behind, ", ")
		if e.behind < 0 {
			observed = ""
		}
		condition := "{type: %s, status: '%s', " + observed + "reason: Because, message: so, lastTransitionTime: '2026-01-01T00:00:00Z'}"
		parents = append(parents, parse(w, fmt.Sprintf("{parentRef: {%s}, controllerName: %s, conditions: ["+condition+", "+condition+"]}",
			e.ref, e.controller, "Accepted", e.accepted, "ResolvedRefs", "True")))
	}
	route["status"] = kube.Tree{"parents": parents}
	w.Must(w.SetStatus(w.Context(), &unstructured.Unstructured{Object: route}))
}

// servedBy writes the route web with one parent for each controller.
func servedBy(w *World, rules string, controllers ...string) router.Router {
	var refs []string
	var entries []entry
	for i, controller := range controllers {
		refs, entries = append(refs, fmt.Sprintf("{name: g%d}", i)), append(entries, entry{controller, fmt.Sprint("name: g", i), 0, "True"})
	}
	w.Create(gatewayRoute("HTTPRoute", "parentRefs: ["+strings.Join(refs, ", ")+"], rules: ["+rules+"{"+toWeb+"}]"))
	reportAs(w, entries...)
	return w.Gateway(func(c *gatewayapi.Config) { c.Status = gatewayapi.StatusIgnored })
}

func aPercentSignStaysText(w *World) {
	want := Hosts(100)
	want.Canaries[0].RequestHeaders.Set = map[string]string{"share": "10%"}
	for controller, written := range map[string]string{
		"istio.io/gateway-controller": "10%%", envoyGateway: "10%%", "io.cilium/gateway-controller": "10%%", nginxGateway: "10%", "acme.io/gateway": "10%",
	} {
		w.Shift(servedBy(w, "", controller), want)
		got := w.Route("web", Get("/")).Destinations[0].RequestHeaders["share"]
		w.Check(got == written, "%s is given %q, want %q", controller, got, written)
	}
	w.Refuses(servedBy(w, "", envoyGateway, nginxGateway), want, router.ErrUnsupported, "%")
}

func aRecognisedGatewaysGapsAreRefused(w *World) {
	sticky := Hosts(10)
	sticky.Sticky = &router.Sticky{Cookie: "side"}
	twoCookies := Hosts(0, router.Match{Cookies: map[string]router.StringMatch{"a": {Exact: "1"}, "b": {Exact: "2"}}})
	for controller, want := range map[string]router.Traffic{
		nginxGateway: sticky, "traefik.io/gateway-controller": mirrored(), "linkerd.io/policy-controller": mirrored(),
		"io.cilium/gateway-controller": twoCookies, "application-networking.k8s.aws/gateway-api-controller": Hosts(0.01),
	} {
		w.Refuses(servedBy(w, "", "acme.io/gateway", controller), want, router.ErrUnsupported)
		w.Shift(w.Gateway(func(c *gatewayapi.Config) { c.Status, c.Gateway = gatewayapi.StatusIgnored, gatewayapi.Full() }), want)
	}
}

func statusIsReadAsGatewaysWriteIt(w *World) {
	w.Create(gatewayRoute("HTTPRoute", "parentRefs: [{name: a, port: 80}], rules: [{"+toWeb+"}]"))
	w.Try(w.Gateway(), Hosts(10), router.ReasonNoStatus)
	const parent = "name: a, port: 80"
	for _, status := range [][]entry{
		{{nginxGateway, "name: a, sectionName: http", 0, "True"}, {nginxGateway, "name: a, sectionName: admin", 0, "False"}},
		{{nginxGateway, parent, 1, "True"}, {envoyGateway, parent, 0, "True"}},
		{{"linkerd.io/policy-controller", parent, -1, "True"}},
	} {
		reportAs(w, status...)
		w.Shift(w.Gateway(), Hosts(10))
	}
	reportAs(w, entry{nginxGateway, "name: a, sectionName: http", 0, "False"})
	w.Refuses(w.Gateway(), Hosts(10), router.ErrRejected)
}

// By the standard the sibling's method outranks any headers. On Envoy Gateway, two headers outrank it.
func envoyGatewayCountsAMethodAsAHeader(w *World) {
	const sibling = "{name: sibling, matches: [{method: POST}], backendRefs: [{name: legacy, port: 80}]}, "
	want := Hosts(0, router.Match{Headers: map[string]router.StringMatch{"a": {Exact: "1"}, "b": {Exact: "2"}}})
	w.Refuses(servedBy(w, sibling, envoyGateway), want, router.ErrUnsupported, "sibling")
	w.Shift(servedBy(w, sibling, "acme.io/gateway"), want)
}
