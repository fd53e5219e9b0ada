package appmeshtest_test

import (
	"context"
	"fmt"
	"log"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/aws/aws-sdk-go-v2/service/appmesh"
	"github.com/aws/aws-sdk-go-v2/service/appmesh/types"

	"github.com/trafficshift/trafficshift/appmesh/appmeshtest"
)

func Example() {
	ctx := context.Background()
	server := appmeshtest.NewServer()
	client := server.Client("111111111111")
	check := func(_ any, err error) {
		if err != nil {
			log.Fatal(err)
		}
	}

	mesh, router := aws.String("shop"), aws.String("cart")
	port := &types.PortMapping{Port: aws.Int32(8080), Protocol: types.PortProtocolHttp}
	check(client.CreateMesh(ctx, &appmesh.CreateMeshInput{MeshName: mesh}))
	for _, name := range []string{"stable", "canary"} {
		check(client.CreateVirtualNode(ctx, &appmesh.CreateVirtualNodeInput{
			MeshName: mesh, VirtualNodeName: &name,
			Spec: &types.VirtualNodeSpec{
				Listeners: []types.Listener{{PortMapping: port}},
				ServiceDiscovery: &types.ServiceDiscoveryMemberDns{
					Value: types.DnsServiceDiscovery{Hostname: aws.String(name + ".shop.local")},
				},
			},
		}))
	}
	check(client.CreateVirtualRouter(ctx, &appmesh.CreateVirtualRouterInput{
		MeshName: mesh, VirtualRouterName: router,
		Spec: &types.VirtualRouterSpec{Listeners: []types.VirtualRouterListener{{PortMapping: port}}},
	}))
	check(client.CreateRoute(ctx, &appmesh.CreateRouteInput{
		MeshName: mesh, VirtualRouterName: router, RouteName: aws.String("all"),
		Spec: &types.RouteSpec{HttpRoute: &types.HttpRoute{
			Match: &types.HttpRouteMatch{Prefix: aws.String("/")},
			Action: &types.HttpRouteAction{WeightedTargets: []types.WeightedTarget{
				{VirtualNode: aws.String("stable"), Weight: 90},
				{VirtualNode: aws.String("canary"), Weight: 10},
			}},
		}},
	}))

	fmt.Println(server.Resolve("shop", "cart", appmeshtest.Request{Path: "/items"}))
	// Output: all [{stable 8080 90} {canary 8080 10}] <nil>
}
