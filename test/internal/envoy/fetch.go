// Package envoy fetches what istiod, Contour or Envoy Gateway would give an Envoy, and says where that would send a request.
package envoy

import (
	"context"
	"fmt"

	cluster "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	route "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/jsontree"
)

// Config is one proxy's clusters, and the routes of one of its listeners.
type Config struct {
	clusters map[string]*cluster.Cluster
	routes   *route.RouteConfiguration
	// backends has the weight of each Service in a cluster. Without it, a cluster's name says its Service.
	backends map[string]map[string]float64
}

// Fetch connects to istiod as a proxy.
func Fetch(ctx context.Context, conn *grpc.ClientConn, p meshsim.Proxy, port int) (*Config, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	kind, listener := "router", fmt.Sprint("http.", port)
	if p.Gateway == "mesh" {
		kind, listener = "sidecar", fmt.Sprint(port)
	}
	metadata, err := structpb.NewStruct(map[string]any{
		"NAMESPACE": p.Namespace, "LABELS": jsontree.FromStrings(p.Labels), "ISTIO_VERSION": "1.31.0", "CLUSTER_ID": "Kubernetes",
	})
	if err != nil {
		return nil, err
	}
	node := &core.Node{Id: fmt.Sprintf("%s~10.9.9.9~proxy.%s~%[2]s.svc.cluster.local", kind, p.Namespace), Metadata: metadata}
	stream, err := discovery.NewAggregatedDiscoveryServiceClient(conn).StreamAggregatedResources(ctx)
	if err != nil {
		return nil, err
	}
	config := &Config{clusters: map[string]*cluster.Cluster{}, routes: new(route.RouteConfiguration)}
	clusters, err := ask(stream, node, new(cluster.Cluster))
	if err != nil {
		return nil, err
	}
	for _, c := range clusters {
		config.clusters[c.GetName()] = c
	}
	routes, err := ask(stream, node, new(route.RouteConfiguration), listener)
	if len(routes) > 0 {
		config.routes = routes[0]
	}
	return config, err
}

// ask returns the resources of one type.
func ask[M proto.Message](stream discovery.AggregatedDiscoveryService_StreamAggregatedResourcesClient, node *core.Node, kind M, names ...string) (all []M, _ error) {
	url := "type.googleapis.com/" + string(proto.MessageName(kind))
	err := stream.Send(&discovery.DiscoveryRequest{Node: node, TypeUrl: url, ResourceNames: names})
	var response *discovery.DiscoveryResponse
	for err == nil && response.GetTypeUrl() != url {
		response, err = stream.Recv()
	}
	for _, resource := range response.GetResources() {
		message := proto.CloneOf(kind)
		if err := resource.UnmarshalTo(message); err != nil {
			return nil, err
		}
		all = append(all, message)
	}
	return all, err
}
