package istio_test

import (
	"context"
	"fmt"
	"log"

	networking "istio.io/api/networking/v1beta1"
	networkingv1beta1 "istio.io/client-go/pkg/apis/networking/v1beta1"

	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/kubetest"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// shop returns a cluster with the Service web, pods of two versions, and more manifests.
func shop(manifests string) (*kube.Cluster, ownership.Owner) {
	server := kubetest.New()
	check(server.Apply("{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}\n---\n" + manifests))
	for _, version := range []string{"v1", "v2"} {
		check(server.SetPods("shop", version, map[string]string{"app": "web", "version": version}, 1))
	}
	cluster, err := kube.Connect(server.Config())
	check(err)
	return cluster, ownership.Owner{APIVersion: "acme.io/v1", Kind: "Rollout", Namespace: "shop", Name: "web", UID: "1"}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Two revisions of one Service are split by subset.
func Example() {
	cluster, owner := shop(`{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {namespace: shop, name: web},
  spec: {hosts: [web], http: [{route: [{destination: {host: web}}]}]}}`)
	r, err := istio.New(cluster, istio.Config{
		Owner:           owner,
		Namespace:       "shop",
		VirtualServices: []istio.VirtualService{{Name: "web"}},
		Settings:        router.Settings{Settle: -1}, // there is no proxy to wait for
	})
	check(err)
	want := router.Traffic{
		Stable:   router.Backend{Service: "web", Revision: map[string]string{"version": "v1"}},
		Canaries: []router.Canary{{Service: "web", Revision: map[string]string{"version": "v2"}, Percent: 10}},
	}
	_, err = router.Await(context.Background(), r, want)
	check(err)
	seen, err := r.Observe(context.Background())
	check(err)
	fmt.Println(seen.Routes[0].Shares)
	// Output: [{web{version=v1} 90} {web{version=v2} 10}]
}

func Example_template() {
	cluster, owner := shop("")
	r, err := istio.New(cluster, istio.Config{
		Owner:     owner,
		Namespace: "shop",
		VirtualServices: []istio.VirtualService{{Name: "web", Template: &networkingv1beta1.VirtualService{
			Spec: networking.VirtualService{
				Hosts: []string{"web"},
				Http:  []*networking.HTTPRoute{{Retries: &networking.HTTPRetry{Attempts: 2}}},
			},
		}}},
	})
	check(err)
	plan, err := r.Plan(context.Background(), router.Traffic{Stable: router.Backend{Service: "web"}})
	check(err)
	fmt.Print(plan)
	// Output:
	// create VirtualService shop/web (claim it: Label)
	//   + /apiVersion: "networking.istio.io/v1"
	//   + /kind: "VirtualService"
	//   + /metadata: {"name":"web","namespace":"shop"}
	//   + /spec:
	//   +   hosts: ["web"]
	//   +   http: [{"retries":{"attempts":2},"route":[{"destination":{"host":"web"}}]}]
}

func ExampleSweep() {
	ctx := context.Background()
	cluster, owner := shop("")
	owner.Installation = "prod-east"
	r, err := istio.New(cluster, istio.Config{Owner: owner, Namespace: "shop", VirtualServices: []istio.VirtualService{
		{Name: "web", Template: &networkingv1beta1.VirtualService{Spec: networking.VirtualService{Hosts: []string{"web"}}}},
	}})
	check(err)
	_, err = r.Apply(ctx, router.Traffic{Stable: router.Backend{Service: "web"}})
	check(err)
	rolloutIsGone := func(context.Context, ownership.Owner) (bool, error) { return true, nil }

	swept, err := istio.Sweep(ctx, cluster, istio.Scope{}, router.Sweep{Installation: "prod-east", Gone: rolloutIsGone, DryRun: true})
	check(err)
	fmt.Print(swept[0].Plan)
	// Output: delete VirtualService shop/web
}
