//go:build e2e

package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/trafficshift/trafficshift/router"
)

// guardObjects are what the routes of a namespace name. The password of the user visitor is "secret".
const guardObjects = `
{apiVersion: v1, kind: Secret, metadata: {namespace: $NS, name: users}, stringData: {auth: 'visitor:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ='}}
---
{apiVersion: v1, kind: Secret, metadata: {namespace: $NS, name: certs}, stringData: {ca.crt: %q, tls.crt: %q, tls.key: %q}}
---
{apiVersion: traefik.io/v1alpha1, kind: Middleware, metadata: {namespace: $NS, name: login}, spec: {basicAuth: {secret: users}}}
---
{apiVersion: traefik.io/v1alpha1, kind: Middleware, metadata: {namespace: $NS, name: allow-list}, spec: {ipAllowList: {sourceRange: [203.0.113.0/24]}}}
---
{apiVersion: traefik.io/v1alpha1, kind: TLSOption, metadata: {namespace: $NS, name: certificate},
  spec: {clientAuth: {secretNames: [certs], clientAuthType: RequireAndVerifyClientCert}}}
`

// The guards that a route may have. The first three are also the names of their objects.
const (
	login       = "login"
	allowList   = "allow-list"
	certificate = "certificate"
	// entryLogin is on the Service's entry, and not on the route.
	entryLogin = "login on the entry"
)

// drawnRoute is ours, or a neighbour's. Its host is shop, admin, or * for both; or else blog, which is in another domain.
type drawnRoute struct {
	host, path, guard, service string
	// tenant is "query" or "header" if it is only for requests that name a tenant there.
	tenant   string
	priority int
}

// routeSet is our route, which comes first, and its neighbours.
type routeSet struct {
	name, kind string
	overTLS    bool
	routes     []drawnRoute
	want       router.Traffic
}

func oneOf[V any](r *rand.Rand, values ...V) V { return values[r.IntN(len(values))] }

func drawRouteSet(r *rand.Rand, number int) routeSet {
	s := routeSet{name: fmt.Sprint("set-", number), kind: []string{"IngressRoute", "Ingress", "HTTPRoute"}[number%3]}
	s.overTLS = s.kind != "HTTPRoute" && r.IntN(2) == 0
	guards := []string{"", login, allowList}
	if s.kind == "IngressRoute" {
		guards = append(guards, entryLogin)
	}
	s.routes = []drawnRoute{{host: oneOf(r, "shop", "shop", "*"), path: "/", guard: oneOf(r, guards...), service: "stable"}}
	for _, neighbour := range []struct {
		drawnRoute
		oneIn int
	}{
		{drawnRoute{host: "shop", path: "/admin", service: "other"}, 2},
		{drawnRoute{host: "admin", path: "/", service: "other"}, 2},
		{drawnRoute{host: "shop", path: "/", service: "other", tenant: oneOf(r, "query", "header")}, 10},
		{drawnRoute{host: "blog", path: "/", service: "stable"}, 10},
	} {
		if neighbour.guard = oneOf(r, guards...); r.IntN(neighbour.oneIn) == 0 && (neighbour.tenant == "" || s.kind != "Ingress") {
			s.routes = append(s.routes, neighbour.drawnRoute)
		}
	}
	// A certificate is asked for by host, so all routes of one have to agree.
	certified := oneOf(r, "shop", "admin", "admin", "none")
	ahead, setsPriorities := r.Perm(4), r.IntN(3) > 0
	for i := range s.routes {
		if s.overTLS && s.routes[i].host == certified {
			s.routes[i].guard = certificate
		}
		if setsPriorities {
			s.routes[i].priority = 100
			if i > 0 {
				s.routes[i].priority += []int{-1, 1, 2, 50}[ahead[i-1]]
			}
		}
	}
	s.want = s.drawTraffic(r)
	return s
}

func (s routeSet) drawTraffic(r *rand.Rand) router.Traffic {
	want := router.Traffic{Stable: router.Backend{Service: s.name + "-stable"}}
	canary := router.Canary{Service: s.name + "-canary", Percent: oneOf(r, 0, 50.0)}
	if canary.Percent == 0 || r.IntN(2) == 0 {
		canary.Match = []router.Match{{Headers: map[string]router.StringMatch{"x-canary": {Exact: "always"}}}}
	}
	if s.kind != "Ingress" && canary.Percent == 0 && r.IntN(3) == 0 {
		canary.RequestHeaders.Set = map[string]string{"x-track": "canary"}
	} else if s.kind == "IngressRoute" && r.IntN(3) == 0 {
		canary.Mirror = &router.Mirror{Percent: 50}
	} else if s.kind == "IngressRoute" && r.IntN(2) == 0 {
		want.Sticky = &router.Sticky{Cookie: "side"}
	}
	want.Canaries = []router.Canary{canary}
	return want
}

func (s routeSet) hostname(host string) string {
	if host == "blog" {
		return "blog." + s.name + ".test"
	}
	return host + "." + s.name + ".example"
}

// manifests names our route after the set.
func (s routeSet) manifests() string {
	var all []string
	for service, version := range map[string]string{"stable": "v1", "canary": "v2", "other": "other"} {
		all = append(all, fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {namespace: $NS, name: %s-%s}, "+
			"spec: {selector: {version: %s}, ports: [{name: http, port: 80, targetPort: http}]}}", s.name, service, version))
	}
	spell := map[string]func(metadata string, route drawnRoute) string{"IngressRoute": s.ingressRoute, "Ingress": s.ingress, "HTTPRoute": s.httpRoute}[s.kind]
	for i, route := range s.routes {
		route.service = s.name + "-" + route.service
		all = append(all, spell("namespace: $NS, name: "+strings.TrimSuffix(fmt.Sprint(s.name, "-", i), "-0"), route))
	}
	return "---\n" + strings.Join(all, "\n---\n") + "\n"
}

func (s routeSet) ingressRoute(metadata string, route drawnRoute) string {
	rule := fmt.Sprintf("Host(%q)", s.hostname(route.host))
	if route.host == "*" {
		rule = fmt.Sprintf("HostRegexp(`[.]%s[.]example$`)", s.name)
	}
	if route.path != "/" {
		rule += fmt.Sprintf(" && PathPrefix(%q)", route.path)
	}
	rule += map[string]string{"query": ` && Query("tenant", "b")`, "header": ` && Header("x-tenant", "b")`}[route.tenant]
	var tls, onRoute, onEntry string
	if s.overTLS {
		tls = "tls: {}, "
	}
	switch route.guard {
	case certificate:
		tls = "tls: {options: {name: certificate}}, "
	case entryLogin:
		onEntry = "{name: login}"
	case login, allowList:
		onRoute = "{name: " + route.guard + "}"
	}
	return fmt.Sprintf("{apiVersion: traefik.io/v1alpha1, kind: IngressRoute, metadata: {%s}, spec: {%sroutes: [{kind: Rule, match: '%s', priority: %d, "+
		"middlewares: [%s], services: [{name: %s, port: 80, middlewares: [%s]}]}]}}", metadata, tls, rule, route.priority, onRoute, route.service, onEntry)
}

func (s routeSet) ingress(metadata string, route drawnRoute) string {
	annotations := strings.ReplaceAll(map[string]string{
		login: "@auth-type: basic, @auth-secret: users", allowList: "@whitelist-source-range: 203.0.113.0/24",
		certificate: "@auth-tls-secret: $NS/certs, @auth-tls-verify-client: 'on'",
	}[route.guard], "@", "nginx.ingress.kubernetes.io/")
	var tls string
	if s.overTLS {
		tls = fmt.Sprintf("{hosts: [%q], secretName: certs}", s.hostname(route.host))
	}
	return fmt.Sprintf("{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {%s, annotations: {%s}}, spec: {ingressClassName: nginx, tls: [%s], rules: [{host: %q, "+
		"http: {paths: [{path: %s, pathType: Prefix, backend: {service: {name: %s, port: {number: 80}}}}]}}]}}", metadata, annotations, tls, s.hostname(route.host), route.path, route.service)
}

func (s routeSet) httpRoute(metadata string, route drawnRoute) string {
	var filter string
	if route.guard != "" {
		filter = "{type: ExtensionRef, extensionRef: {group: traefik.io, kind: Middleware, name: " + route.guard + "}}"
	}
	tenant := map[string]string{"query": ", queryParams: [{name: tenant, value: b}]", "header": ", headers: [{name: x-tenant, value: b}]"}[route.tenant]
	return fmt.Sprintf("{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {%s}, spec: {parentRefs: [{namespace: traefik, name: web}], hostnames: [%q], "+
		"rules: [{matches: [{path: {value: %s}%s}], filters: [%s], backendRefs: [{name: %s, port: 80}]}]}}", metadata, s.hostname(route.host), route.path, tenant, filter, route.service)
}

// shiftedByHand is what a router without checks would add: a canary Ingress, or a route for the header. It is empty for other shifts.
func (s routeSet) shiftedByHand() string {
	ours, canary := s.routes[0], s.want.Canaries[0]
	ours.service = canary.Service
	metadata := "namespace: $NS, name: " + s.name + "-by-hand"
	switch {
	case s.kind == "Ingress":
		annotations := fmt.Sprintf("@: 'true', @-weight: '%g', ", canary.Percent)
		if len(canary.Match) > 0 {
			annotations += "@-by-header: x-canary, "
		}
		return strings.Replace(s.ingress(metadata, ours), "annotations: {", "annotations: {"+strings.ReplaceAll(annotations, "@", "nginx.ingress.kubernetes.io/canary"), 1)
	case s.kind == "HTTPRoute" && len(canary.Match) > 0:
		return strings.Replace(s.httpRoute(metadata, ours), "{value: /}", "{value: /}, headers: [{name: x-canary, value: always}]", 1)
	}
	return ""
}
