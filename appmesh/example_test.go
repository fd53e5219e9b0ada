package appmesh_test

import (
	"context"
	"fmt"
	"log"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/aws/aws-sdk-go-v2/service/appmesh/types"

	"github.com/trafficshift/trafficshift/appmesh"
	"github.com/trafficshift/trafficshift/appmesh/appmeshtest"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// This generates a mesh, two nodes, a virtual router and a virtual service, and sends the canary
// a tenth of the requests, and all that ask for it.
func Example() {
	ctx := context.Background()
	server := appmeshtest.NewServer()
	client := server.Client("111111111111") // against AWS, the SDK's own client

	port := &types.PortMapping{Port: aws.Int32(8080), Protocol: types.PortProtocolHttp}
	node := func(name string) appmesh.VirtualNode {
		return appmesh.VirtualNode{Name: name, Template: &types.VirtualNodeSpec{
			Listeners: []types.Listener{{PortMapping: port}},
			ServiceDiscovery: &types.ServiceDiscoveryMemberDns{
				Value: types.DnsServiceDiscovery{Hostname: aws.String(name + ".shop.local")},
			},
		}}
	}
	r, err := appmesh.New(client, appmesh.Config{
		Owner:        ownership.Owner{Kind: "Rollout", Namespace: "shop", Name: "web", Installation: "blue"},
		Mesh:         "shop",
		MeshTemplate: &types.MeshSpec{},
		VirtualNodes: []appmesh.VirtualNode{node("web-v1"), node("web-v2")},
		VirtualRouters: []appmesh.VirtualRouter{{Name: "web", Template: &appmesh.RouterTemplate{
			Listeners: []types.VirtualRouterListener{{PortMapping: port}},
			Routes: map[string]types.RouteSpec{
				"all": {HttpRoute: &types.HttpRoute{Match: &types.HttpRouteMatch{Prefix: aws.String("/")}}},
			},
			VirtualServices: []string{"web.shop.local"},
		}}},
		Settings: router.Settings{Settle: -1}, // the emulator has no proxies to wait for
	})
	if err != nil {
		log.Fatal(err)
	}

	result, err := r.Apply(ctx, router.Traffic{
		Stable: router.Backend{Service: "web-v1"},
		Canaries: []router.Canary{{
			Service: "web-v2",
			Percent: 10,
			Match:   []router.Match{{Headers: map[string]router.StringMatch{"version": {Exact: "canary"}}}},
		}},
	})
	fmt.Println(result.Done, err)
	for _, version := range []string{"any", "canary"} {
		_, targets, _ := server.Resolve("shop", "web", appmeshtest.Request{Headers: map[string]string{"version": version}})
		fmt.Println(version, targets)
	}
	// Output:
	// true <nil>
	// any [{web-v1 8080 90} {web-v2 8080 10}]
	// canary [{web-v2 8080 100}]
}

// This edits the weights of a route that the user has made.
func ExampleNew() {
	client := appmeshtest.NewServer().Client("111111111111")

	r, err := appmesh.New(client, appmesh.Config{
		Owner:          ownership.Owner{Kind: "Rollout", Namespace: "shop", Name: "web", Installation: "blue"},
		Mesh:           "shop",
		VirtualRouters: []appmesh.VirtualRouter{{Name: "web", Routes: []string{"all"}}},
	})
	if err != nil {
		log.Fatal(err)
	}

	fmt.Println(r.Validate(router.Traffic{
		Stable:   router.Backend{Service: "web-v1"},
		Canaries: []router.Canary{{Service: "web-v2", Percent: 0.5}},
	}))
	// Output: unsupported: Canaries[0].Percent: 0.5 is not a multiple of 1, the smallest share on this appmesh router
}

func ExampleSweep() {
	ctx := context.Background()
	client := appmeshtest.NewServer().Client("111111111111")
	rollouts := map[string]bool{"shop/web": true}

	swept, err := appmesh.Sweep(ctx, client, appmesh.Scope{Mesh: "shop"}, router.Sweep{
		Installation: "blue",
		Gone: func(_ context.Context, owner ownership.Owner) (bool, error) {
			return !rollouts[owner.Namespace+"/"+owner.Name], nil
		},
	})
	fmt.Println(len(swept), err)
	// Output: 0 <nil>
}
