package traefik_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/kubetest"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/traefik"
)

const manifests = `
apiVersion: traefik.io/v1alpha1
kind: IngressRoute
metadata: {name: web, namespace: shop}
spec:
  routes: [{kind: Rule, match: 'Host("shop.example")', services: [{name: web, port: 80}]}]
---
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}, spec: {selector: {version: v1}, ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: web-canary, namespace: shop}, spec: {selector: {version: v2}, ports: [{port: 80}]}}
`

func Example() {
	server := kubetest.New()
	check(server.Apply(manifests))
	check(server.SetPods("shop", "old", map[string]string{"version": "v1"}, 2))
	check(server.SetPods("shop", "new", map[string]string{"version": "v2"}, 1))
	cluster, err := kube.Connect(server.Config())
	check(err)
	owner := ownership.Owner{APIVersion: "acme.io/v1", Kind: "Rollout", Namespace: "shop", Name: "web", UID: "1"}

	r, err := traefik.New(cluster, traefik.Config{Owner: owner, Namespace: "shop", Routes: []traefik.Route{{Name: "web"}}})
	check(err)
	result, err := r.Apply(context.Background(), router.Traffic{
		Stable: router.Backend{Service: "web"},
		Canaries: []router.Canary{{
			Service: "web-canary", Percent: 0.5,
			Match: []router.Match{{Headers: map[string]router.StringMatch{"x-beta": {Exact: "yes"}}}},
		}},
	})
	check(err)

	fmt.Println(result.Reason, result.RequeueAfter.Round(time.Second))
	seen, err := r.Observe(context.Background())
	check(err)
	for _, route := range seen.Routes {
		fmt.Println(route.Generated, route.Shares)
	}
	// Output:
	// Settling 5s
	// true [{web-canary 100}]
	// false [{web 99.5} {web-canary 0.5}]
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
