package kruise

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/openkruise/rollouts/api/v1beta1"
	gatewayv1beta1 "sigs.k8s.io/gateway-api/apis/v1beta1"

	"github.com/trafficshift/trafficshift/router"
)

// cookieHeader is the header name by which a match on an Ingress means a cookie. The match's value is that cookie's name.
const cookieHeader = "canary-by-cookie"

func routesTraffic(s v1beta1.TrafficRoutingStrategy) bool {
	return s.Traffic != nil || len(s.Matches) > 0
}

// fill gives a canary a step's share, matches and header edits.
func fill(canary *router.Canary, s v1beta1.TrafficRoutingStrategy, hasIngress bool) error {
	for i, match := range s.Matches {
		converted, err := convert(match, hasIngress)
		if err != nil {
			return invalid(fmt.Sprintf("matches[%d]", i), err.Error())
		}
		canary.Match = append(canary.Match, converted)
	}
	// In Kruise, matches replace the weight. A router would apply both.
	if s.Traffic != nil && len(s.Matches) == 0 {
		number, isPercent := strings.CutSuffix(*s.Traffic, "%")
		percent, err := strconv.ParseFloat(number, 64)
		if !isPercent || err != nil {
			return invalid("traffic", fmt.Sprintf(`%q is not a percentage such as "10%%"`, *s.Traffic))
		}
		canary.Percent = percent
	}
	if edits := s.RequestHeaderModifier; edits != nil {
		canary.RequestHeaders = router.HeaderEdits{Set: byName(edits.Set), Add: byName(edits.Add), Remove: edits.Remove}
	}
	return nil
}

func convert(m v1beta1.HttpRouteMatch, hasIngress bool) (router.Match, error) {
	match := router.Match{Headers: map[string]router.StringMatch{}, Query: map[string]router.StringMatch{}}
	var err error
	for _, header := range m.Headers {
		name := strings.ToLower(string(header.Name))
		if name == cookieHeader && hasIngress {
			match.Cookies = map[string]router.StringMatch{header.Value: {Exact: "always"}}
			continue
		}
		if _, seen := match.Headers[name]; seen {
			continue // in Gateway API, the first entry for a name counts
		}
		if match.Headers[name], err = stringMatch(or(header.Type, "Exact"), header.Value); err != nil {
			return match, err
		}
	}
	for _, param := range m.QueryParams {
		name := string(param.Name)
		if _, seen := match.Query[name]; seen {
			continue
		}
		if match.Query[name], err = stringMatch(or(param.Type, "Exact"), param.Value); err != nil {
			return match, err
		}
	}
	if m.Path != nil {
		match.Path = new(router.StringMatch)
		*match.Path, err = stringMatch(or(m.Path.Type, "PathPrefix"), or(m.Path.Value, "/"))
	}
	return match, err
}

func stringMatch(kind, value string) (router.StringMatch, error) {
	switch kind {
	case "Exact":
		return router.StringMatch{Exact: value}, nil
	case "PathPrefix":
		return router.StringMatch{Prefix: value}, nil
	case "RegularExpression":
		return router.StringMatch{Regex: value}, nil
	}
	return router.StringMatch{}, fmt.Errorf("%q is not a type of match", kind)
}

func byName(headers []gatewayv1beta1.HTTPHeader) map[string]string {
	values := map[string]string{}
	for _, header := range headers {
		if _, seen := values[string(header.Name)]; !seen {
			values[string(header.Name)] = header.Value
		}
	}
	return values
}

func or[T ~string](value *T, fallback string) string {
	if value == nil {
		return fallback
	}
	return string(*value)
}

func invalid(field, message string) error {
	return &router.Error{Kind: router.ErrInvalid, Field: field, Message: message}
}
