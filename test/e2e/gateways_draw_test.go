//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/router"
)

// httpRouteSet is our HTTPRoute, a neighbour on its host and a policy, and a Traffic for them.
type httpRouteSet struct {
	name, manifests string
	want            router.Traffic
}

func (s httpRouteSet) host() string { return s.name + ".example" }

func drawHTTPRouteSet(r *rand.Rand, number int, parent string, withPolicies bool) httpRouteSet {
	s := httpRouteSet{name: fmt.Sprint("r", number)}
	matches := []string{
		"{path: {value: /}}", "{path: {value: /api}}", "{path: {value: /api/admin}}", "{path: {type: Exact, value: /api}}", "{path: {value: /}, method: POST}",
		"{path: {value: /}, headers: [{name: x-tenant, value: b}]}", "{path: {value: /api}, queryParams: [{name: tenant, value: b}]}",
		"{path: {value: /api}, headers: [{name: x-beta, value: 'yes'}]}",
	}
	order := r.Perm(len(matches))
	rule := func(i int, service string) string {
		return fmt.Sprintf("{name: rule-%d, matches: [%s], backendRefs: [{name: %s, port: 80}]}", i, matches[order[i]], service)
	}
	route := func(name string, rules ...string) string {
		return fmt.Sprintf("---\n{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {namespace: $NS, name: %s}, spec: {parentRefs: [%s], hostnames: [%s], rules: [%s]}}\n",
			name, parent, s.host(), strings.Join(rules, ", "))
	}
	rules := []string{rule(0, "stable")}
	for i := range r.IntN(3) {
		rules = append(rules, rule(i+1, oneOf(r, "stable", "other")))
	}
	if s.manifests = route(s.name, rules...); r.IntN(2) == 0 {
		s.manifests += route(s.name+"-neighbour", rule(3, "other"))
	}
	if target := oneOf(r, "", "", "name: "+s.name, "name: "+s.name+", sectionName: rule-0", "name: "+s.name+"-neighbour"); target != "" && withPolicies {
		s.manifests += fmt.Sprintf("---\n{apiVersion: gateway.envoyproxy.io/v1alpha1, kind: SecurityPolicy, metadata: {namespace: $NS, name: %s}, "+
			"spec: {targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, %s}], authorization: {defaultAction: Deny}}}\n", s.name, target)
	}
	canary := router.Canary{Service: "canary", Percent: oneOf(r, 0, 10, 12.5, 0.05, 100)}
	one := func(name, value string) map[string]router.StringMatch {
		return map[string]router.StringMatch{name: {Exact: value}}
	}
	if canary.Percent == 0 || r.IntN(2) == 0 {
		canary.Match = []router.Match{oneOf(r,
			router.Match{Headers: one("x-beta", "yes")}, router.Match{Headers: one("x-beta", "yes")}, router.Match{Cookies: one("beta", "1")}, router.Match{Query: one("beta", "1")},
			router.Match{Method: "POST"}, router.Match{Path: &router.StringMatch{Prefix: "/api"}}, router.Match{Path: &router.StringMatch{Prefix: "/api"}, Headers: one("x-beta", "yes")})}
	}
	switch r.IntN(6) {
	case 0:
		canary.Mirror = &router.Mirror{Percent: oneOf(r, 5, 0.5, 100)}
	case 1:
		canary.RequestHeaders.Set = map[string]string{"x-track": "10% canary"}
	case 2:
		canary.ResponseHeaders.Set = map[string]string{"x-track": "canary"}
	case 3:
		canary.RequestHeaders.Set = map[string]string{"host": "canary.example"}
	}
	s.want = router.Traffic{Stable: router.Backend{Service: "stable"}, Canaries: []router.Canary{canary}}
	return s
}

func gatewayRequests() (all []meshsim.Request) {
	for _, path := range []string{"/", "/api", "/api/admin", "/apiary"} {
		for marks := range 1 << 6 {
			request := meshsim.Request{Path: path, Method: "GET", Headers: map[string]string{}, Query: map[string]string{}}
			for bit, mark := range []func(){
				func() { request.Method = "POST" }, func() { request.Headers["x-tenant"] = "b" }, func() { request.Headers["x-beta"] = "yes" },
				func() { request.Headers["cookie"] = "a=2; beta=1" }, func() { request.Query["tenant"] = "b" }, func() { request.Query["beta"] = "1" },
			} {
				if marks&(1<<bit) != 0 {
					mark()
				}
			}
			all = append(all, request)
		}
	}
	return all
}

// meetsMatch is for the matches that drawHTTPRouteSet draws.
func meetsMatch(request meshsim.Request, m router.Match) bool {
	return (m.Headers == nil || request.Headers["x-beta"] != "") && (m.Cookies == nil || request.Headers["cookie"] != "") && (m.Query == nil || request.Query["beta"] != "") &&
		cmp.Or(m.Method, request.Method) == request.Method && (m.Path == nil || strings.HasPrefix(request.Path+"/", "/api/"))
}

// asAsked returns what a Traffic is to do with a request that went to stable.
func asAsked(want router.Traffic, request meshsim.Request) (out meshsim.Outcome) {
	canary := want.Canaries[0]
	if slices.ContainsFunc(canary.Match, func(m router.Match) bool { return meetsMatch(request, m) }) {
		canary.Percent = 100
	}
	out.Destinations = []meshsim.Destination{
		{Service: "stable", Percent: 100 - canary.Percent},
		{Service: "canary", Percent: canary.Percent, RequestHeaders: canary.RequestHeaders.Set, ResponseHeaders: canary.ResponseHeaders.Set},
	}
	if canary.Mirror != nil {
		out.Mirrors = []meshsim.Destination{{Service: "canary", Percent: canary.Mirror.Percent}}
	}
	return out
}

func spellOutcome(out meshsim.Outcome, withEdits bool) string {
	var words []string
	for _, d := range out.Destinations {
		word := fmt.Sprintf("%s=%.2f", d.Service, d.Percent)
		if withEdits {
			word += strings.ToLower(fmt.Sprint(d.RequestHeaders, d.ResponseHeaders))
		}
		if d.Percent > 0 {
			words = append(words, word)
		}
	}
	for _, d := range out.Mirrors {
		words = append(words, fmt.Sprintf("mirror:%s=%.2f", d.Service, d.Percent))
	}
	slices.Sort(words)
	return strings.Join(words, " ")
}
