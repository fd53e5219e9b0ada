package istio_test

import (
	"fmt"
	"testing"

	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/router"
)

func virtualService(name, spec string) string {
	return "---\n{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: " + name + ", namespace: $NS}, spec: {" + spec + "}}\n"
}

func rule(namespace, spec string) string {
	return "---\n{apiVersion: networking.istio.io/v1, kind: DestinationRule, metadata: {name: theirs, namespace: " + namespace + "}, spec: {" + spec + "}}\n"
}

// web is the VirtualService web, with one route to a Service that has some more fields.
func web(service, fields string) string {
	return virtualService("web", "hosts: [web], http: [{route: [{destination: {host: "+service+"}}], "+fields+"}]")
}

func worldOf(t *testing.T, manifests string) *scenario.World {
	w := scenario.NewWorld(t, scenario.InMemory(), "shop")
	w.Create(manifests)
	return w
}

func with(want router.Traffic, edit func(*router.Canary)) router.Traffic {
	edit(&want.Canaries[0])
	return want
}

func prefix(path string) router.Match { return router.Match{Path: &router.StringMatch{Prefix: path}} }

func TestWhereRequestsGo(t *testing.T) {
	beta, isBeta := scenario.Header("x-beta", "1"), []string{"x-beta", "1"}
	type sent map[string]meshsim.Request
	for name, c := range map[string]struct {
		manifests string
		want      router.Traffic
		requests  sent
	}{
		"a full host": {web("web.shop.svc.cluster.local", ""), scenario.Hosts(10), sent{"v1=90 v2=10": scenario.Get("/")}},
		"a third Service keeps its share": {
			virtualService("web", "hosts: [web], http: [{route: [{destination: {host: web}, weight: 80}, {destination: {host: legacy}, weight: 20}]}]"),
			scenario.Hosts(50), sent{"old=20 v1=40 v2=40": scenario.Get("/")},
		},
		"TCP": {virtualService("web", "hosts: [web], tcp: [{route: [{destination: {host: web}}]}]"), scenario.Hosts(10), sent{"v1=90 v2=10": {Protocol: "tcp"}}},
		"a match within the route's own": {
			web("web", "match: [{uri: {prefix: /api}}]"), scenario.Hosts(0, prefix("/api/v2")), sent{"v2=100": scenario.Get("/api/v2/a"), "v1=100": scenario.Get("/api/v1")},
		},
		"a method and a query": {
			web("web", ""), scenario.Hosts(0, router.Match{Method: "POST", Query: map[string]router.StringMatch{"a": {Exact: "b"}}}),
			sent{"v2=100": {Method: "POST", Query: map[string]string{"a": "b"}}, "v1=100": {Method: "POST"}},
		},
		"subsets without a rule": {web("shared", ""), scenario.Subsets("v1", "v2", 10, beta), sent{"v1=90 v2=10": scenario.Get("/"), "v2=100": scenario.Get("/", isBeta...)}},
		"the user's subset": {
			web("shared, subset: a", "") + rule("$NS", "host: shared, subsets: [{name: a, labels: {version: v1}, trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}}]"),
			scenario.Subsets("v1", "v2", 10), sent{"v1=90 v2=10": scenario.Get("/")},
		},
		"subsets under a wildcard rule": {
			web("shared", "") + rule("istio-system", "host: '*.local', trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}"), scenario.Subsets("v1", "v2", 10), sent{"v1=90 v2=10": scenario.Get("/")},
		},
		"a clone of a Service with a rule": {
			web("shared", "") + rule("$NS", "host: shared, trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}"), scenario.Clones("v1", "v2", 10), sent{"v1=90 v2=10": scenario.Get("/")},
		},
		"a delegate": {
			virtualService("root", "hosts: [shop.example], gateways: [edge], http: [{match: [{uri: {prefix: /api}}], delegate: {name: web}}]") +
				virtualService("web", "http: [{route: [{destination: {host: web}}]}]"),
			scenario.Hosts(10, beta), sent{"v1=90 v2=10": scenario.Get("/api"), "v2=100": scenario.Get("/api", isBeta...)},
		},
		"a neighbour on the host keeps its path": {
			virtualService("web", "hosts: [shop.example], gateways: [edge], http: [{route: [{destination: {host: web}}]}]") +
				virtualService("x-admin", "hosts: [shop.example], gateways: [edge], http: [{match: [{uri: {prefix: /admin}}], route: [{destination: {host: legacy}}]}]"),
			scenario.Hosts(0, beta), sent{"v2=100": scenario.Get("/a", isBeta...), "v1=100": scenario.Get("/admin", isBeta...)},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := worldOf(t, c.manifests)
			before := w.Snapshot()
			w.Shift(w.Istio(), c.want)
			for shares, request := range c.requests {
				w.Expect(shares, request)
			}
			w.Restores(w.Istio(), before)
		})
	}
}

func TestEditsAreMadeBesideTheUsersOwn(t *testing.T) {
	sets := func(name, value string) func(*router.Canary) {
		return func(c *router.Canary) { c.RequestHeaders.Set = map[string]string{name: value} }
	}
	headers := func(name string) func(meshsim.Outcome) string {
		return func(o meshsim.Outcome) string {
			return o.Destinations[0].RequestHeaders[name] + " " + o.Destinations[1].RequestHeaders[name]
		}
	}
	for name, c := range map[string]struct {
		fields string
		edit   func(*router.Canary)
		read   func(meshsim.Outcome) string
		want   string
	}{
		"a header":                {"", sets("x-track", "50%"), headers("x-track"), " 50%"},
		"one that the route sets": {"headers: {request: {set: {x-track: all}}}", sets("x-track", "canary"), headers("x-track"), "all canary"},
		"a Host":                  {"rewrite: {authority: web.example}", sets("host", "next.example"), headers("host"), "web.example next.example"},
		"a second mirror": {"mirror: {host: legacy}, mirrorPercentage: {value: 5}", func(c *router.Canary) { c.Mirror = &router.Mirror{Percent: 20} }, func(o meshsim.Outcome) string {
			return fmt.Sprint(o.Mirrors[0].Service, "=", o.Mirrors[0].Percent, " ", o.Mirrors[1].Service, "=", o.Mirrors[1].Percent)
		}, "legacy=5 web-canary=20"},
	} {
		t.Run(name, func(t *testing.T) {
			w := worldOf(t, web("web", c.fields))
			before := w.Snapshot()
			w.Shift(w.Istio(), with(scenario.Hosts(10), c.edit))
			got := c.read(w.Route("web", scenario.Get("/")))
			w.Check(got == c.want, "got %q, want %q", got, c.want)
			w.Restores(w.Istio(), before)
		})
	}
}

func TestWhatIstioCannotExpressIsRefused(t *testing.T) {
	for word, c := range map[string]struct {
		manifests string
		want      router.Traffic
	}{
		"ignores a header match":  {web("web", ""), scenario.Hosts(0, scenario.Header("uri", "/"))},
		"ignores the case":        {web("web", "match: [{uri: {prefix: /a}, ignoreUriCase: true}]"), scenario.Hosts(0, prefix("/a/b"))},
		"ignores source labels":   {web("web", "match: [{gateways: [mesh]}]"), scenario.Hosts(0, router.Match{SourceLabels: map[string]string{"a": "b"}})},
		"only TCP and TLS routes": {virtualService("web", "hosts: [web], tcp: [{route: [{destination: {host: web}}]}]"), scenario.Hosts(0, prefix("/a"))},
		"and not to a Pool":       {web("web", ""), with(scenario.Hosts(10), func(c *router.Canary) { c.Kind = "Pool" })},
	} {
		t.Run(word, func(t *testing.T) {
			w := worldOf(t, c.manifests)
			w.Refuses(w.Istio(), c.want, router.ErrUnsupported, word)
		})
	}
}
