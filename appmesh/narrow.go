package appmesh

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/appmesh/types"

	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/matching"
)

// narrow returns a copy of a route with m ANDed into its match. If no request can meet both, ok is
// false.
func narrow(source types.RouteSpec, m router.Match) (_ types.RouteSpec, ok bool, err error) {
	have, want := conditionOf(source), conditionFor(m)
	want.protocol = have.protocol
	if source.GrpcRoute != nil {
		// A gRPC request is always a POST, and has no query.
		have.method = http.MethodPost
		if len(m.Query) > 0 {
			return source, false, nil
		}
	}
	if !have.overlaps(want) {
		return source, false, nil
	}
	if want.path.Prefix == "/" {
		want.path = router.StringMatch{}
	}
	path, _, err := matching.Intersect(have.path, want.path)
	if err != nil {
		return source, false, err
	}
	spec, route := shallowCopy(source)
	if route != nil {
		route.Match = narrowHTTP(value(route.Match), have, want, path)
		return spec, true, nil
	}
	spec.GrpcRoute.Match, err = narrowGRPC(value(spec.GrpcRoute.Match), have, want, path)
	if err != nil {
		return source, false, err
	}
	return spec, true, nil
}

// conditionFor converts a match that matching.When has normalized, as those of a driver.Copy are.
func conditionFor(m router.Match) condition {
	return condition{method: m.Method, path: value(m.Path), headers: testsOf(m.Headers), query: testsOf(m.Query)}
}

func testsOf(matches map[string]router.StringMatch) (tests []test) {
	for _, name := range slices.Sorted(maps.Keys(matches)) {
		tests = append(tests, test{name: name, match: matches[name]})
	}
	return tests
}

// mergeTests adds the tests in want to a route's list of header or query matches. have is that same
// list, parsed. Two tests of one name are combined if a single test can express both. Otherwise
// both are listed, and a request must pass both.
func mergeTests[T any](list []T, have, want []test, render func(name string, m router.StringMatch) T) []T {
	list = slices.Clone(list)
	for _, t := range want {
		at := slices.IndexFunc(have, func(old test) bool { return old.name == t.name && !old.invert && old.bounds == "" })
		if at >= 0 {
			if both, ok, _ := matching.Intersect(have[at].match, t.match); ok {
				if both != have[at].match {
					list[at] = render(t.name, both)
				}
				continue
			}
		}
		list = append(list, render(t.name, t.match))
	}
	return list
}

func narrowHTTP(m types.HttpRouteMatch, have, want condition, path router.StringMatch) *types.HttpRouteMatch {
	switch {
	case path == have.path:
	case path.Prefix != "":
		m.Prefix, m.Path = &path.Prefix, nil
	default:
		m.Prefix, m.Path = nil, &types.HttpPathMatch{Exact: optional(path.Exact), Regex: optional(path.Regex)}
	}
	if want.method != "" {
		m.Method = types.HttpMethod(want.method)
	}
	m.Headers = mergeTests(m.Headers, have.headers, want.headers, func(name string, m router.StringMatch) types.HttpRouteHeader {
		header := types.HttpRouteHeader{Name: &name}
		switch {
		case m.Exact != "":
			header.Match = &types.HeaderMatchMethodMemberExact{Value: m.Exact}
		case m.Prefix != "":
			header.Match = &types.HeaderMatchMethodMemberPrefix{Value: m.Prefix}
		case m.Regex != "":
			header.Match = &types.HeaderMatchMethodMemberRegex{Value: m.Regex}
		}
		return header
	})
	m.QueryParameters = mergeTests(m.QueryParameters, have.query, want.query, func(name string, m router.StringMatch) types.HttpQueryParameter {
		return types.HttpQueryParameter{Name: &name, Match: &types.QueryParameterMatch{Exact: &m.Exact}}
	})
	return &m
}

func narrowGRPC(m types.GrpcRouteMatch, have, want condition, path router.StringMatch) (*types.GrpcRouteMatch, error) {
	if path != have.path {
		parts := strings.Split(path.Exact+path.Prefix, "/")
		namesService := len(parts) == 3 && parts[0] == "" && parts[1] != ""
		// A prefix must end after the service, and an exact path must go on to a method.
		namesMethod, isPrefix := namesService && parts[2] != "", path.Prefix != ""
		if !namesService || namesMethod == isPrefix {
			return nil, unsupported(`a gRPC route can match only the exact path "/service/method" or the prefix "/service/"`)
		}
		m.ServiceName, m.MethodName = &parts[1], optional(parts[2])
	}
	m.Metadata = mergeTests(m.Metadata, have.headers, want.headers, func(name string, m router.StringMatch) types.GrpcRouteMetadata {
		metadata := types.GrpcRouteMetadata{Name: &name}
		switch {
		case m.Exact != "":
			metadata.Match = &types.GrpcRouteMetadataMatchMethodMemberExact{Value: m.Exact}
		case m.Prefix != "":
			metadata.Match = &types.GrpcRouteMetadataMatchMethodMemberPrefix{Value: m.Prefix}
		case m.Regex != "":
			metadata.Match = &types.GrpcRouteMetadataMatchMethodMemberRegex{Value: m.Regex}
		}
		return metadata
	})
	return &m, nil
}
