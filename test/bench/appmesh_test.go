package bench

import (
	"fmt"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/appmesh/types"

	"github.com/trafficshift/trafficshift/appmesh"
	"github.com/trafficshift/trafficshift/appmesh/appmeshtest"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// generatingRouter generates an application's mesh, virtual service, virtual router and nodes.
func generatingRouter(b *testing.B, server *appmeshtest.Server, name string) router.Router {
	port := &types.PortMapping{Port: new(int32(80)), Protocol: types.PortProtocolHttp}
	config := appmesh.Config{
		Owner: ownership.Owner{Kind: "Rollout", Name: name, UID: name}, Mesh: "shop", MeshTemplate: &types.MeshSpec{}, Settings: router.Settings{Settle: -1},
		VirtualRouters: []appmesh.VirtualRouter{{Name: name, Template: &appmesh.RouterTemplate{
			Listeners: []types.VirtualRouterListener{{PortMapping: port}}, VirtualServices: []string{name + ".local"},
			Routes: map[string]types.RouteSpec{"all": {HttpRoute: &types.HttpRoute{Match: &types.HttpRouteMatch{Prefix: new("/")}}}},
		}}},
	}
	for _, node := range []string{name + "-v1", name + "-v2"} {
		config.VirtualNodes = append(config.VirtualNodes, appmesh.VirtualNode{Name: node, Template: &types.VirtualNodeSpec{
			ServiceDiscovery: &types.ServiceDiscoveryMemberDns{Value: types.DnsServiceDiscovery{Hostname: &node}}, Listeners: []types.Listener{{PortMapping: port}},
		}})
	}
	r, err := appmesh.New(server.Client("111111111111"), config)
	if err != nil {
		b.Fatal(err)
	}
	return r
}

// BenchmarkAppMesh runs on the emulator.
func BenchmarkAppMesh(b *testing.B) {
	done := func(result router.Result, err error) {
		if err != nil || !result.Done {
			b.Fatalf("%+v, %v", result, err)
		}
	}
	cost := func(others int) (rollout, finalize float64) {
		server := appmeshtest.NewServer()
		for i := range others {
			name := fmt.Sprint("other-", i)
			done(generatingRouter(b, server, name).Apply(b.Context(), router.Traffic{Stable: router.Backend{Service: name + "-v1"}}))
		}
		count := &rollout
		server.Intercept(func(appmeshtest.Call) appmeshtest.Fault { *count++; return appmeshtest.Fault{} })
		r := generatingRouter(b, server, "web")
		for _, percent := range []float64{10, 50, 100} {
			done(r.Apply(b.Context(), router.Traffic{Stable: router.Backend{Service: "web-v1"}, Canaries: []router.Canary{{Service: "web-v2", Percent: percent}}}))
		}
		done(r.Apply(b.Context(), router.Traffic{Stable: router.Backend{Service: "web-v2"}}))
		count = &finalize
		done(r.Finalize(b.Context()))
		return rollout, finalize
	}
	for b.Loop() {
		alone, finalizeAlone := cost(0)
		among, finalizeAmong := cost(190)
		report("App Mesh: calls of a generated rollout, alone", alone, -1)
		require(b, "App Mesh: among 190 others, over alone", among/alone, 2)
		report("App Mesh: calls of its Finalize, alone", finalizeAlone, -1)
		report("App Mesh: Finalize among 190 others, over alone", finalizeAmong/finalizeAlone, -1)
	}
}
