package routing_test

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

const shop = `
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}, spec: {selector: {version: v1}, ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: web-canary, namespace: shop}, spec: {selector: {version: v2}, ports: [{port: 80}]}}
---
{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: web, namespace: shop},
  spec: {hosts: [web], http: [{route: [{destination: {host: web}}]}]}}
`

// A host applies what its user wrote. Whoever is on call can then see why the rollout waits, without knowing that host.
func Example() {
	ctx, server := context.Background(), kubetest.New()
	check(server.Apply(shop))
	check(server.SetPods("shop", "v1", map[string]string{"version": "v1"}, 1))
	cluster, err := kube.Connect(server.Config())
	check(err)

	spec, err := routing.Decode[routing.Spec]([]byte(`{"routes": [{"kind": "VirtualService", "name": "web"}]}`))
	check(err)
	owner := ownership.Owner{Kind: "Rollout", Namespace: "shop", Name: "web", UID: "1"}
	r, err := routing.New(cluster, routing.Config{Owner: owner, Namespace: "shop", Spec: spec})
	check(err)
	_, err = r.Apply(ctx, router.Traffic{Stable: router.Backend{Service: "web"}, Canaries: []router.Canary{{Service: "web-canary", Percent: 10}}})
	check(err)

	claims, err := routing.Claims(ctx, cluster, routing.Scope{}, router.ClaimQuery{Namespace: "shop"})
	check(err)
	for _, claim := range claims {
		fmt.Println(claim.Owner.Name, claim.Provider, claim.Result.Message)
	}
	// Output: web istio Waiting for web-canary to have a ready endpoint.
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
