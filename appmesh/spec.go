package appmesh

import (
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/appmesh/types"
)

// The functions here hide that a RouteSpec is one of four types. None changes its argument.

// protocolOf returns "" for a spec of a protocol that the SDK does not know.
func protocolOf(spec types.RouteSpec) types.PortProtocol {
	switch {
	case spec.HttpRoute != nil:
		return types.PortProtocolHttp
	case spec.Http2Route != nil:
		return types.PortProtocolHttp2
	case spec.GrpcRoute != nil:
		return types.PortProtocolGrpc
	case spec.TcpRoute != nil:
		return types.PortProtocolTcp
	}
	return ""
}

// httpOf returns the zero route unless spec is for HTTP or HTTP/2.
func httpOf(spec types.RouteSpec) types.HttpRoute {
	if spec.HttpRoute != nil {
		return *spec.HttpRoute
	}
	return value(spec.Http2Route)
}

// portOf returns the listener that a route names, or 0.
func portOf(spec types.RouteSpec) int32 {
	return max(value(value(httpOf(spec).Match).Port), value(value(value(spec.GrpcRoute).Match).Port), value(value(value(spec.TcpRoute).Match).Port))
}

func targetsOf(spec types.RouteSpec) []types.WeightedTarget {
	switch {
	case spec.GrpcRoute != nil:
		return value(spec.GrpcRoute.Action).WeightedTargets
	case spec.TcpRoute != nil:
		return value(spec.TcpRoute.Action).WeightedTargets
	}
	return value(httpOf(spec).Action).WeightedTargets
}

// shallowCopy copies a spec deeply enough that the fields of its HttpRoute, Http2Route, GrpcRoute
// or TcpRoute can be set. It also returns the copied HTTP or HTTP/2 route, if there is one.
func shallowCopy(spec types.RouteSpec) (_ types.RouteSpec, http *types.HttpRoute) {
	switch {
	case spec.HttpRoute != nil:
		http = pointerTo(*spec.HttpRoute)
		spec.HttpRoute = http
	case spec.Http2Route != nil:
		http = pointerTo(*spec.Http2Route)
		spec.Http2Route = http
	case spec.GrpcRoute != nil:
		spec.GrpcRoute = pointerTo(*spec.GrpcRoute)
	case spec.TcpRoute != nil:
		spec.TcpRoute = pointerTo(*spec.TcpRoute)
	}
	return spec, http
}

func withTargets(spec types.RouteSpec, targets []types.WeightedTarget) types.RouteSpec {
	spec, http := shallowCopy(spec)
	switch {
	case http != nil:
		http.Action = &types.HttpRouteAction{WeightedTargets: targets}
	case spec.GrpcRoute != nil:
		spec.GrpcRoute.Action = &types.GrpcRouteAction{WeightedTargets: targets}
	case spec.TcpRoute != nil:
		spec.TcpRoute.Action = &types.TcpRouteAction{WeightedTargets: targets}
	}
	return spec
}

// withoutEmptyLists makes the empty lists of a spec nil. The SDK would send them, and App Mesh
// would refuse them.
func withoutEmptyLists(spec types.RouteSpec) *types.RouteSpec {
	spec, http := shallowCopy(spec)
	if http != nil && http.Match != nil {
		m := *http.Match
		m.Headers, m.QueryParameters, http.Match = orNil(m.Headers), orNil(m.QueryParameters), &m
	}
	if http != nil && http.RetryPolicy != nil {
		p := *http.RetryPolicy
		p.HttpRetryEvents, p.TcpRetryEvents, http.RetryPolicy = orNil(p.HttpRetryEvents), orNil(p.TcpRetryEvents), &p
	}
	grpc := spec.GrpcRoute
	if grpc != nil && grpc.Match != nil {
		m := *grpc.Match
		m.Metadata, grpc.Match = orNil(m.Metadata), &m
	}
	if grpc != nil && grpc.RetryPolicy != nil {
		p := *grpc.RetryPolicy
		p.HttpRetryEvents, p.TcpRetryEvents, p.GrpcRetryEvents = orNil(p.HttpRetryEvents), orNil(p.TcpRetryEvents), orNil(p.GrpcRetryEvents)
		grpc.RetryPolicy = &p
	}
	return &spec
}

func orNil[T any](list []T) []T {
	if len(list) == 0 {
		return nil
	}
	return list
}

// hasListenerFor reports whether a virtual router has the listener that a route needs.
func hasListenerFor(vr *types.VirtualRouterSpec, spec types.RouteSpec) bool {
	listeners, port := value(vr).Listeners, portOf(spec)
	return slices.ContainsFunc(listeners, func(l types.VirtualRouterListener) bool {
		mapping := value(l.PortMapping)
		portImplied := port == 0 && len(listeners) == 1
		return mapping.Protocol == protocolOf(spec) && (value(mapping.Port) == port || portImplied)
	})
}
