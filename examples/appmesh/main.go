// Command appmesh runs two clusters' rollouts in a mesh that already serves ECS tasks, and then
// finalizes one of them. It uses the emulator, so it needs no credentials and no network.
package main

import (
	"context"
	"fmt"
	"log"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"

	sdk "github.com/aws/aws-sdk-go-v2/service/appmesh"
	"github.com/aws/aws-sdk-go-v2/service/appmesh/types"

	"github.com/trafficshift/trafficshift/appmesh"
	"github.com/trafficshift/trafficshift/appmesh/appmeshtest"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

const mesh = "shop"

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	server := appmeshtest.NewServer()
	client := server.Client("111111111111")
	if err := serveECS(ctx, client); err != nil {
		return err
	}

	routers := map[string]router.Router{}
	for _, cluster := range []string{"blue", "green"} {
		r, err := appmesh.New(client, config(cluster))
		if err != nil {
			return err
		}
		routers[cluster] = r
		for _, percent := range []float64{10, 50} {
			_, err := router.Await(ctx, r, router.Traffic{
				Stable:   router.Backend{Service: cluster + "-v1"},
				Canaries: []router.Canary{{Service: cluster + "-v2", Percent: percent}},
			})
			if err != nil {
				return err
			}
			if err := show(server, cluster); err != nil {
				return err
			}
		}
	}

	result, err := router.AwaitFinalize(ctx, routers["blue"])
	if err != nil {
		return err
	}
	fmt.Printf("\nFinalizing blue:\n%s\nLeft in the mesh:\n", result.Changes)
	for _, name := range slices.Sorted(maps.Keys(server.Dump())) {
		fmt.Println(name)
	}
	fmt.Println()
	return show(server, "green")
}

// config is the same rollout in each cluster. Installation is what tells their claims apart.
func config(cluster string) appmesh.Config {
	return appmesh.Config{
		Owner:        ownership.Owner{Kind: "Rollout", Namespace: "shop", Name: "web", Installation: cluster},
		Mesh:         mesh,
		MeshTemplate: &types.MeshSpec{}, // not used, since the mesh is there
		VirtualNodes: []appmesh.VirtualNode{
			{Name: cluster + "-v1", Template: node(cluster + "-v1")},
			{Name: cluster + "-v2", Template: node(cluster + "-v2")},
		},
		VirtualRouters: []appmesh.VirtualRouter{{Name: cluster, Template: &appmesh.RouterTemplate{
			Listeners: []types.VirtualRouterListener{{PortMapping: port()}},
			Routes: map[string]types.RouteSpec{
				"all": {HttpRoute: &types.HttpRoute{Match: &types.HttpRouteMatch{Prefix: aws.String("/")}}},
			},
			VirtualServices: []string{cluster + ".shop.local"},
		}}},
		Settings: router.Settings{Settle: -1}, // the emulator has no proxies to wait for
	}
}

func port() *types.PortMapping {
	return &types.PortMapping{Port: aws.Int32(8080), Protocol: types.PortProtocolHttp}
}

func node(name string) *types.VirtualNodeSpec {
	return &types.VirtualNodeSpec{
		Listeners: []types.Listener{{PortMapping: port()}},
		ServiceDiscovery: &types.ServiceDiscoveryMemberAwsCloudMap{
			Value: types.AwsCloudMapServiceDiscovery{NamespaceName: aws.String("shop.local"), ServiceName: &name},
		},
	}
}

// serveECS makes what is in the mesh before any rollout.
func serveECS(ctx context.Context, client *sdk.Client) error {
	if _, err := client.CreateMesh(ctx, &sdk.CreateMeshInput{MeshName: aws.String(mesh)}); err != nil {
		return err
	}
	_, err := client.CreateVirtualNode(ctx, &sdk.CreateVirtualNodeInput{MeshName: aws.String(mesh), VirtualNodeName: aws.String("ecs"), Spec: node("ecs")})
	if err != nil {
		return err
	}
	_, err = client.CreateVirtualService(ctx, &sdk.CreateVirtualServiceInput{
		MeshName: aws.String(mesh), VirtualServiceName: aws.String("ecs.shop.local"),
		Spec: &types.VirtualServiceSpec{Provider: &types.VirtualServiceProviderMemberVirtualNode{
			Value: types.VirtualNodeServiceProvider{VirtualNodeName: aws.String("ecs")},
		}},
	})
	return err
}

func show(server *appmeshtest.Server, cluster string) error {
	_, targets, err := server.Resolve(mesh, cluster, appmeshtest.Request{})
	if err != nil {
		return err
	}
	var shares []string
	for _, target := range targets {
		shares = append(shares, fmt.Sprintf("%v%% to %s", target.Percent, target.Node))
	}
	fmt.Println(cluster, "sends", strings.Join(shares, " and "))
	return nil
}
