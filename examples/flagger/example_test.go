package flagger_test

import (
	"context"
	"fmt"
	"log"

	"github.com/trafficshift/trafficshift/examples/flagger"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/kubetest"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// Before a first release, primary has all requests.
func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	server := kubetest.New()
	check(server.Apply(`{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {namespace: shop, name: web},
	  spec: {hosts: [web], http: [{route: [{destination: {host: web}}]}]}}`))
	cluster, err := kube.Connect(server.Config())
	check(err)
	r, err := istio.New(cluster, istio.Config{
		Owner:     ownership.Owner{APIVersion: "flagger.app/v1beta1", Kind: "Canary", Namespace: "shop", Name: "web", UID: "1"},
		Namespace: "shop", VirtualServices: []istio.VirtualService{{Name: "web"}},
		Settings: router.Settings{Aliases: []string{"web"}, DivertOnlyToStable: true},
	})
	check(err)
	fmt.Println(flagger.Mesh{Router: r, Name: "web"}.GetRoutes(context.Background()))
	// Output: 100 0 false <nil>
}
