package appmesh

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/service/appmesh/types"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
	"github.com/trafficshift/trafficshift/router/matching"
)

// App Mesh's fixed limits. Its quotas can be raised, so only the service can check those.
const (
	maxName      = 255
	maxTargets   = 10
	maxWeight    = 100
	maxPriority  = 1000
	maxTests     = 10
	maxShortName = 50 // of a header or a gRPC method
	maxText      = 255
)

func checkName(field, name string) error {
	if n := utf8.RuneCountInString(name); n == 0 || n > maxName {
		return invalid(field, "a name has 1 to %d characters, and this has %d", maxName, n)
	}
	return nil
}

func tooManyTargets(n int) error {
	return unsupported("a route would have %d targets, and App Mesh allows %d", n, maxTargets)
}

// Validate refuses what no route could hold.
func (*provider) Validate(want router.Traffic) error {
	if err := checkName("Stable.Service", want.Stable.Service); err != nil {
		return err
	}
	targets, rest := 0, 100.0
	for i, canary := range want.Canaries {
		if err := checkName(fmt.Sprintf("Canaries[%d].Service", i), canary.Service); err != nil {
			return err
		}
		rest -= canary.Percent
		if canary.Percent > 0 {
			targets++
		}
		for j, m := range canary.Match {
			if err := checkMatch(m); err != nil {
				return about(diff.Ref{}, fmt.Sprintf("Canaries[%d].Match[%d]", i, j), err)
			}
		}
	}
	if rest > 0 {
		targets++
	}
	if targets > maxTargets {
		return about(diff.Ref{}, "Canaries", tooManyTargets(targets))
	}
	return nil
}

func checkMatch(m router.Match) error {
	folded, err := matching.When(m)
	if len(folded) == 0 {
		return err
	}
	return conditionFor(folded[0]).check()
}

func (c condition) check() error {
	long := func(text string, limit int) bool { return utf8.RuneCountInString(text) > limit }
	switch {
	case max(len(c.headers), len(c.query)) > maxTests:
		return unsupported("a match would test %d headers and %d query parameters, and App Mesh allows %d of each", len(c.headers), len(c.query), maxTests)
	case c.method != "" && !slices.Contains(types.HttpMethod("").Values(), types.HttpMethod(c.method)):
		return unsupported("App Mesh cannot match the method %s", c.method)
	case c.path.Prefix != "" && !strings.HasPrefix(c.path.Prefix, "/"):
		return invalid("", "a path prefix must start with a slash")
	case c.protocol != types.PortProtocolGrpc && long(c.path.Exact+c.path.Regex, maxText):
		return unsupported("a path is longer than the %d characters that App Mesh allows", maxText)
	}
	for _, h := range c.headers {
		if long(h.name, maxShortName) {
			return unsupported("the header name %s is longer than the %d characters that App Mesh allows", h.name, maxShortName)
		}
		if long(h.match.Exact+h.match.Prefix+h.match.Regex, maxText) {
			return unsupported("the test of header %s is longer than the %d characters that App Mesh allows", h.name, maxText)
		}
	}
	return nil
}

// checkLimits checks a route that we generate.
func checkLimits(spec types.RouteSpec) error {
	if n := len(targetsOf(spec)); n > maxTargets {
		return tooManyTargets(n)
	}
	if method := value(value(value(spec.GrpcRoute).Match).MethodName); utf8.RuneCountInString(method) > maxShortName {
		return unsupported("the method name %s is longer than the %d characters that App Mesh allows", method, maxShortName)
	}
	return conditionOf(spec).check()
}

func checkNode(field string, spec *types.VirtualNodeSpec) error {
	switch {
	case spec == nil:
		return invalid(field, "it is nil")
	case len(spec.Listeners) == 0:
		return invalid(field, "a node that routes lead to needs a listener")
	}
	return nil
}

func (t *RouterTemplate) check(field string) error {
	if len(t.Routes) == 0 {
		return invalid(field+".Routes", "it is empty")
	}
	for _, name := range byPrecedence(t.Routes) {
		field := fmt.Sprintf("%s.Routes[%q]", field, name)
		if err := checkName(field, name); err != nil {
			return err
		}
		if problem := t.problemWith(name); problem != "" {
			return invalid(field, "%s", problem)
		}
		if err := checkLimits(t.Routes[name]); err != nil {
			return about(diff.Ref{}, field, err)
		}
	}
	return nil
}

func (t *RouterTemplate) problemWith(name string) string {
	spec := t.Routes[name]
	protocols := slices.DeleteFunc([]bool{spec.HttpRoute != nil, spec.Http2Route != nil, spec.GrpcRoute != nil, spec.TcpRoute != nil},
		func(set bool) bool { return !set })
	var total int64
	for _, target := range targetsOf(spec) {
		total += int64(target.Weight)
		if target.Weight < 0 || value(target.VirtualNode) == "" {
			return "a target needs a node, and a weight of at least 0"
		}
	}
	switch {
	case driver.Route{Name: name}.Generated():
		return "its name is reserved for generated routes"
	case len(protocols) != 1:
		return "it needs exactly one of HttpRoute, Http2Route, GrpcRoute and TcpRoute"
	case spec.TcpRoute == nil && httpOf(spec).Match == nil && value(spec.GrpcRoute).Match == nil:
		return "it needs a Match"
	case !hasListenerFor(&types.VirtualRouterSpec{Listeners: t.Listeners}, spec):
		return "no listener has its protocol and port; with several listeners, its match must name a port"
	case value(spec.Priority) < 0 || value(spec.Priority) > maxPriority:
		return fmt.Sprintf("its priority must be from 0 to %d", maxPriority)
	case total > maxWeight || total == 0 && len(targetsOf(spec)) > 0:
		return fmt.Sprintf("its weights add up to %d, and not to between 1 and %d", total, maxWeight)
	}
	return ""
}
