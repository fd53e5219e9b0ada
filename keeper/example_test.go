package keeper_test

import (
	"context"
	"fmt"
	"log"

	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/keeper"
	"github.com/trafficshift/trafficshift/kube/kubetest"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	server := kubetest.New()
	check(server.Apply(`
{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}
---
{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {namespace: shop, name: web}, spec: {hosts: [web], http: [{route: [{destination: {host: web}}]}]}}`))
	check(server.SetPods("shop", "web", map[string]string{"app": "web"}, 1))

	// Once per process. A controller would add the owner to its queue in Changed.
	k, err := keeper.New(server.Config(), keeper.Config{Changed: func(owner ownership.Owner, result router.Result, _ error) { fmt.Println(owner.Name, result.Reason) }})
	check(err)
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go k.Run(ctx)

	// In a reconcile, in place of r.Apply.
	owner := ownership.Owner{APIVersion: "acme.io/v1", Kind: "Rollout", Namespace: "shop", Name: "web", UID: "1"}
	r, err := istio.New(k.Cluster(), istio.Config{Owner: owner, Namespace: "shop", VirtualServices: []istio.VirtualService{{Name: "web"}}})
	check(err)
	_, err = k.Apply(ctx, keeper.Goal{Owner: owner, Router: r, Traffic: router.Traffic{Stable: router.Backend{Service: "web"}}, Kinds: istio.Kinds()})
	check(err)
	// Output: web Done
}
