package kube_test

import (
	"context"
	"fmt"
	"log"

	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/kubetest"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// Blue/green by selector switch, with no route object.
func Example() {
	server := kubetest.New()
	check(server.Apply(`{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: web},
  spec: {selector: {app: web, color: blue}, ports: [{port: 80}]}}`))
	cluster, err := kube.Connect(server.Config())
	check(err)

	r, err := kube.NewServices(cluster, kube.ServicesConfig{
		Owner:     ownership.Owner{Kind: "Rollout", Namespace: "shop", Name: "web", UID: "1"},
		Namespace: "shop",
	})
	green := router.Traffic{Stable: router.Backend{Service: "web", Revision: map[string]string{"color": "green"}, Pin: true}}
	check(err)

	for pods := range 2 {
		check(server.SetPods("shop", "green", map[string]string{"app": "web", "color": "green"}, pods))
		result, err := r.Apply(context.Background(), green)
		check(err)
		fmt.Print(result.Message, "\n", result.Changes)
	}
	// Output:
	// Waiting for web{color=green} to have a ready endpoint.
	// no changes
	// Waiting for proxies to learn of web{color=green}.
	// update Service shop/web (claim it: Shared)
	//   + /metadata/labels/trafficshift.dev~1pin-gkjqn278: "blue"
	//   - /spec/selector/color: "blue"
	//   + /spec/selector/color: "green"
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
