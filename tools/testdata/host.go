// Host is a controller's own program. tools/check-hosts.sh builds it with other versions of the Kubernetes libraries.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/kubetest"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

const manifests = `
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}, spec: {selector: {app: web}, ports: [{port: 80}]}}
---
{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: web, namespace: shop}, spec: {hosts: [web], http: [{route: [{destination: {host: web}}]}]}}
`

func main() {
	ctx, server := context.Background(), kubetest.New()
	check(server.Apply("---" + manifests))
	for _, version := range []string{"v1", "v2"} {
		check(server.SetPods("shop", version, map[string]string{"app": "web", "version": version}, 1))
	}
	cluster, err := kube.Connect(server.Config(), kube.WithCache(server.Cache()))
	check(err)
	r, err := istio.New(cluster, istio.Config{
		Owner: ownership.Owner{Kind: "Rollout", Name: "web", UID: "1"}, Namespace: "shop",
		VirtualServices: []istio.VirtualService{{Name: "web"}}, Settings: router.Settings{Settle: -1},
	})
	check(err)
	v1, v2 := map[string]string{"version": "v1"}, map[string]string{"version": "v2"}
	for _, want := range []router.Traffic{
		{Stable: router.Backend{Service: "web", Revision: v1}, Canaries: []router.Canary{{Service: "web", Revision: v2, Percent: 10}}},
		{Stable: router.Backend{Service: "web", Revision: v1, Pin: true}, Canaries: []router.Canary{{Service: "next", CloneOf: "web", Revision: v2, Percent: 50}}},
		{Stable: router.Backend{Service: "web", Revision: v2}},
	} {
		_, err = router.Await(ctx, r, want)
		check(err)
		seen, err := r.Observe(ctx)
		check(err)
		fmt.Print(seen.Routes[0].Shares, " ")
	}
	result, err := router.AwaitFinalize(ctx, r)
	check(err)
	fmt.Println(result.Message)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
