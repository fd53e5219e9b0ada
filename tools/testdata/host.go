// Host is a controller's own program. tools/check-hosts.sh builds it with other versions of the Kubernetes libraries.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/kubetest"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/routing"
)

const manifests = `
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}, spec: {selector: {app: web}, ports: [{port: 80}]}}
---
{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: web, namespace: shop}, spec: {hosts: [web], http: [{route: [{destination: {host: web}}]}]}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: web, namespace: shop}, spec: {rules: [{backendRefs: [{name: web, port: 80}]}]}}
`

// generated has routers whose templates and hooks are of the host's own types.
var generated []func(*kube.Cluster, ownership.Owner) (router.Router, error)

func main() {
	ctx, server := context.Background(), kubetest.New()
	check(server.Apply("---" + manifests))
	for _, version := range []string{"v1", "v2"} {
		check(server.SetPods("shop", version, map[string]string{"app": "web", "version": version}, 1))
	}
	cluster, err := kube.Connect(server.Config(), kube.WithCache(server.Cache()))
	check(err)
	r, err := routing.New(cluster, routing.Config{
		Owner: ownership.Owner{Kind: "Rollout", Name: "web", UID: "1"}, Namespace: "shop",
		Spec: routing.Spec{Routes: []routing.Route{{Kind: "VirtualService", Name: "web"}, {Kind: "HTTPRoute", Name: "web"}}, Settle: "0s", GatewayStatus: "ignored"},
	})
	check(err)
	v1, v2 := map[string]string{"version": "v1"}, map[string]string{"version": "v2"}
	for _, percent := range []float64{10, 50} {
		_, err = router.Await(ctx, r, router.Traffic{
			Stable:   router.Backend{Service: "web", Revision: v1, Pin: true},
			Canaries: []router.Canary{{Service: "next", CloneOf: "web", Revision: v2, Percent: percent}},
		})
		check(err)
		seen, err := r.Observe(ctx)
		check(err)
		for _, route := range seen.Routes {
			fmt.Print(route.Object.Kind, "=", route.Shares[1].Percent, " ")
		}
	}
	result, err := router.AwaitFinalize(ctx, r)
	check(err)
	fmt.Println(result.Done)

	server.Delete("VirtualService", "shop", "web")
	for _, newRouter := range generated {
		r, err := newRouter(cluster, ownership.Owner{Kind: "Rollout", Name: "typed", UID: "2"})
		check(err)
		plan, err := r.Plan(ctx, router.Traffic{Stable: router.Backend{Service: "web", Port: 80}})
		check(err)
		fmt.Print(plan)
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
