package envoy

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/trafficshift/trafficshift/jsontree"

	route "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	rds "github.com/envoyproxy/go-control-plane/envoy/service/route/v3"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protojson"
)

// FetchFromContour returns the routes of a Gateway's listener on port 80.
func FetchFromContour(ctx context.Context, conn *grpc.ClientConn) (*Config, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := rds.NewRouteDiscoveryServiceClient(conn).StreamRoutes(ctx)
	if err != nil {
		return nil, err
	}
	routes, err := ask(stream, nil, new(route.RouteConfiguration), "http-80")
	if len(routes) == 0 {
		return new(Config), err
	}
	return &Config{routes: routes[0]}, err
}

// ReadTranslation reads what egctl has made of one Gateway that has one listener.
func ReadTranslation(translated jsontree.Tree) (*Config, error) {
	config := &Config{routes: new(route.RouteConfiguration), backends: map[string]map[string]float64{}}
	for _, gateway := range jsontree.Map(translated, "xds") {
		for _, dump := range jsontree.List(gateway, "configs") {
			for _, item := range jsontree.List(dump, "dynamicEndpointConfigs") {
				weights := map[string]float64{}
				for _, locality := range jsontree.List(item, "endpointConfig", "endpoints") {
					service := jsontree.List(locality, "metadata", "filterMetadata", "envoy-gateway", "resources")[0]
					weights[jsontree.String(service, "name")] += float64(jsontree.Int(locality, "loadBalancingWeight"))
				}
				config.backends[jsontree.String(item, "endpointConfig", "clusterName")] = weights
			}
			for _, item := range jsontree.List(dump, "dynamicRouteConfigs") {
				data, err := json.Marshal(withFiltersByName(jsontree.Get(item, "routeConfig")))
				if err = cmp.Or(err, protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(data, config.routes)); err != nil {
					return nil, err
				}
			}
		}
	}
	return config, nil
}

// withFiltersByName empties the settings of each filter, in place, since their types are not compiled in.
func withFiltersByName(value any) any {
	for name := range jsontree.Map(value, "typedPerFilterConfig") {
		jsontree.Map(value, "typedPerFilterConfig")[name] = jsontree.Tree{}
	}
	for _, inner := range slices.AppendSeq(slices.Clone(jsontree.List(value)), maps.Values(jsontree.Map(value))) {
		withFiltersByName(inner)
	}
	return value
}
