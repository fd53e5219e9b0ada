package provider_test

import (
	"context"
	"fmt"
	"log"

	"github.com/trafficshift/trafficshift/examples/provider"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/kubetest"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/routing"
)

const manifests = `
apiVersion: traefik.io/v1alpha1
kind: TraefikService
metadata: {name: web, namespace: shop}
spec:
  weighted:
    services:
      - {name: web, port: http, scheme: h2c, weight: 90}
      - {name: web, namespace: legacy, port: 80, weight: 10}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec: {selector: {app: web, version: v1}, ports: [{name: http, port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: web-canary, namespace: shop}
spec: {selector: {app: web, version: v2}, ports: [{name: http, port: 80}]}
`

func Example() {
	server := kubetest.New()
	check(server.Apply(manifests))
	check(server.SetPods("shop", "old", map[string]string{"app": "web", "version": "v1"}, 2))
	check(server.SetPods("shop", "new", map[string]string{"app": "web", "version": "v2"}, 1))
	cluster, err := kube.Connect(server.Config())
	check(err)

	scope := routing.Scope{Providers: []routing.Provider{provider.Setup}}
	r, err := routing.New(cluster, routing.Config{
		Owner:     ownership.Owner{APIVersion: "acme.io/v1", Kind: "Rollout", Namespace: "shop", Name: "web", UID: "1"},
		Namespace: "shop",
		Spec:      routing.Spec{Routes: []routing.Route{{Kind: "TraefikService", Name: "web"}}},
		Scope:     scope,
	})
	check(err)
	result, err := r.Apply(context.Background(), router.Traffic{
		Stable:   router.Backend{Service: "web"},
		Canaries: []router.Canary{{Service: "web-canary", Percent: 10}},
	})
	check(err)

	claims, err := routing.Claims(context.Background(), cluster, scope, router.ClaimQuery{})
	check(err)

	fmt.Println(result.Reason, claims[0].Provider, claims[0].Result.Reason)
	for _, entry := range services(server.Object("TraefikService", "shop", "web")) {
		fmt.Println(entry)
	}
	// Output:
	// Done acme-traefik Done
	// map[name:web port:http scheme:h2c weight:81]
	// map[name:web namespace:legacy port:80 weight:10]
	// map[name:web-canary port:http scheme:h2c weight:9]
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
