package routing_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/routing"
)

func TestPreflightSaysWhoServesAndWhatIsInTheWay(t *testing.T) {
	w := scenario.NewWorld(t, scenario.InMemory(), "shop")
	route := func(name, path, service string) string {
		return fmt.Sprintf("---\n{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: %s, namespace: shop}, spec: {parentRefs: [{name: edge}], "+
			"rules: [{name: all, matches: [{path: {value: %s}}], backendRefs: [{name: %s, port: 80}]}]}}\n", name, path, service)
	}
	w.Create(`{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: alb}, spec: {controllerName: gateway.k8s.aws/alb}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: edge, namespace: shop}, spec: {gatewayClassName: alb}}
---
{apiVersion: acme.io/v1, kind: LoginPolicy, metadata: {name: login, namespace: shop}, spec: {targetRef: {kind: HTTPRoute, name: web}}}
` + route("web", "/", "web") + route("admin", "/admin", "legacy") + scenario.Ingress("web", "", "shop/=web"))
	w.Scale("v2", 0)
	r, err := routing.New(w.Cluster, routing.Config{Owner: w.Owner, Namespace: "shop", Spec: routing.Spec{Routes: []routing.Route{{Kind: "HTTPRoute", Name: "web"}, {Kind: "Ingress", Name: "web"}}}})
	w.Must(err)
	before := w.Snapshot()

	report, err := router.Preflight(t.Context(), r, scenario.Beta(10))
	w.Check(err == nil && report.OK() && len(report.Routes) == 2, "got %+v, %v", report, err)
	got := fmt.Sprint(report.Routes[0].Proxy, report.Routes[0].Settle, report.Routes[0].Features&router.Mirroring != 0, " ", report.Routes[1].Proxy, report.Guards, report.Neighbours)
	w.Check(got == "gateway.k8s.aws/alb1m0s false k8s.io/ingress-nginx[LoginPolicy shop/login] [HTTPRoute shop/admin]", "got %s", got)

	report, err = router.Preflight(t.Context(), r, scenario.Hosts(0.05))
	w.Check(err == nil && errors.Is(report.Refusal, router.ErrUnsupported) && len(report.Routes) == 2, "got %+v, %v", report, err)
	w.Check(w.Snapshot() == before, "it wrote:\n%s", w.Snapshot())
}
