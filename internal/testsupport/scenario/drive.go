package scenario

import (
	"errors"
	"fmt"
	"strings"

	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/router"
)

// Mesh is a Kubernetes provider, as the tests that apply to both see it.
type Mesh struct {
	Name string
	// Kind is that of its route object, and Section the list of routes in it.
	Kind, Section string
}

// Meshes returns Istio and Gateway API.
func Meshes() []Mesh {
	return []Mesh{{"Istio", "VirtualService", "http"}, {"GatewayAPI", "HTTPRoute", "rules"}}
}

// Rule spells a route. Each backend is "service" or "service=weight". An Ingress takes only one, and no name.
func (m Mesh) Rule(name, prefix string, backends ...string) string {
	if m.isIngress() {
		return m.ingressRule(prefix, backends)
	}
	var fields, entries []string
	if name != "" {
		fields = append(fields, "name: "+name)
	}
	match, list, entry := "match: [{uri: {prefix: %s}}]", "route", "destination: {host: %s}"
	if m.Kind == "HTTPRoute" {
		match, list, entry = "matches: [{path: {value: %s}}]", "backendRefs", "name: %s, port: 80"
	}
	if prefix != "" {
		fields = append(fields, fmt.Sprintf(match, prefix))
	}
	for _, backend := range backends {
		service, weight, weighted := strings.Cut(backend, "=")
		if weighted {
			weight = ", weight: " + weight
		}
		entries = append(entries, "{"+fmt.Sprintf(entry, service)+weight+"}")
	}
	return "{" + strings.Join(append(fields, list+": ["+strings.Join(entries, ", ")+"]"), ", ") + "}"
}

// Object spells a route object.
func (m Mesh) Object(name string, rules ...string) string {
	if m.isIngress() {
		return m.ingressObject(name, rules)
	}
	head := "networking.istio.io/v1, spec: {hosts: [" + name + ".example], "
	if m.Kind == "HTTPRoute" {
		head = "gateway.networking.k8s.io/v1, spec: {"
	}
	return fmt.Sprintf("---\n{kind: %s, metadata: {name: %s, namespace: $NS}, apiVersion: %s%s: [%s]}}\n", m.Kind, name, head, m.Section, strings.Join(rules, ", "))
}

// Setup is what tests vary in a router's config.
type Setup struct {
	// Objects defaults to web.
	Objects, Routes []string
	Settings        router.Settings
}

// Router returns a new router of the world's owner.
func (w *World) Router(m Mesh, adjust ...func(*Setup)) router.Router {
	w.Helper()
	setup := Setup{Objects: []string{"web"}, Settings: w.Settings()}
	for _, f := range adjust {
		f(&setup)
	}
	if m.isIngress() {
		return w.ingressRouter(m, setup)
	}
	if m.Kind == "HTTPRoute" {
		return w.Gateway(func(c *gatewayapi.Config) {
			c.Settings, c.Routes = setup.Settings, nil
			for _, name := range setup.Objects {
				c.Routes = append(c.Routes, gatewayapi.Route{Kind: m.Kind, Name: name, Rules: setup.Routes})
			}
		})
	}
	return w.Istio(func(c *istio.Config) {
		c.Settings, c.VirtualServices = setup.Settings, nil
		for _, name := range setup.Objects {
			c.VirtualServices = append(c.VirtualServices, istio.VirtualService{Name: name, Routes: setup.Routes})
		}
	})
}

// Istio returns a new router for the VirtualService web.
func (w *World) Istio(adjust ...func(*istio.Config)) router.Router {
	w.Helper()
	config := istio.Config{
		Owner: w.Owner, Namespace: w.Namespace, RootNamespace: w.Namespace + "-root", Settings: w.Settings(),
		VirtualServices: []istio.VirtualService{{Name: "web"}},
	}
	for _, f := range adjust {
		f(&config)
	}
	r, err := istio.New(w.Cluster, config)
	w.Must(err)
	return r
}

// Gateway returns a new router for the HTTPRoute web.
func (w *World) Gateway(adjust ...func(*gatewayapi.Config)) router.Router {
	w.Helper()
	config := gatewayapi.Config{Owner: w.Owner, Namespace: w.Namespace, Settings: w.Settings(), Routes: []gatewayapi.Route{{Kind: "HTTPRoute", Name: "web"}}}
	for _, f := range adjust {
		f(&config)
	}
	r, err := gatewayapi.New(w.Cluster, config)
	w.Must(err)
	return r
}

// Run calls until no timed wait is left, and returns the last result with everyone's changes.
func (w *World) Run(call func() (router.Result, error)) (total router.Result) {
	w.Helper()
	for range 20 {
		result, err := call()
		w.Must(err)
		result.Changes, result.Drift = append(total.Changes, result.Changes...), append(total.Drift, result.Drift...)
		if total = result; !result.Done && (result.RequeueAfter <= 0 || result.Message == "") || result.Done && !result.Settled {
			w.Fatalf("the result contradicts itself: %+v", result)
		}
		if result.Reason != router.ReasonSettling && result.Reason != router.ReasonDraining {
			return total
		}
		w.Advance(result.RequeueAfter)
	}
	w.Fatalf("still waiting: %s\n%s", total.Message, w.Snapshot())
	return total
}

// Try applies want as far as it goes, and checks why it stops.
func (w *World) Try(r router.Router, want router.Traffic, reason router.Reason) router.Result {
	w.Helper()
	call := func() (router.Result, error) { return r.Apply(w.Context(), want) }
	result := w.Run(call)
	if !result.Settled { // a timed wait may hide behind a more urgent reason
		w.Advance(router.DefaultSettle)
		more := w.Run(call)
		more.Changes, more.Drift = append(result.Changes, more.Changes...), append(result.Drift, more.Drift...)
		result = more
	}
	if result.Reason != reason {
		w.Fatalf("got %s (%s), want %s\n%s", result.Reason, result.Message, reason, w.Snapshot())
	}
	if again, err := call(); err != nil || len(again.Changes) > 0 || again.Reason != reason {
		w.Fatalf("a repeated Apply gave %s, %v and wrote:\n%s", again.Reason, err, again.Changes)
	}
	return result
}

// Shift applies want until it is Done, and checks that a further Apply writes nothing.
func (w *World) Shift(r router.Router, want router.Traffic) router.Result {
	w.Helper()
	return w.Try(r, want, router.ReasonDone)
}

// Finalize finalizes until it is Done.
func (w *World) Finalize(r router.Router, opts ...router.Option) router.Result {
	w.Helper()
	result := w.Run(func() (router.Result, error) { return r.Finalize(w.Context(), opts...) })
	if !result.Done {
		w.Fatalf("Finalize is not done: %s\n%s", result.Message, w.Snapshot())
	}
	return result
}

// Restores finalizes, and checks that the namespace is as it was at a Snapshot.
func (w *World) Restores(r router.Router, before string) {
	w.Helper()
	w.Finalize(r)
	if after := w.Snapshot(); after != before {
		w.Fatalf("Finalize left\n%s\nwant\n%s", after, before)
	}
}

// Refuses checks that Apply fails with an error of a kind that mentions words, and writes nothing.
func (w *World) Refuses(r router.Router, want router.Traffic, kind error, words ...string) router.Error {
	w.Helper()
	w.Writes()
	_, err := r.Apply(w.Context(), want)
	var typed *router.Error
	if writes := w.Writes(); !errors.Is(err, kind) || !errors.As(err, &typed) || len(writes) > 0 {
		w.Fatalf("got %v after writing %v, want %q and no write", err, writes, kind)
	}
	for _, word := range words {
		w.Check(strings.Contains(err.Error(), word), "%q does not mention %q", err, word)
	}
	return *typed
}

// Check fails the test unless a condition holds.
func (w *World) Check(condition bool, format string, args ...any) {
	w.Helper()
	if !condition {
		w.Fatalf(format, args...)
	}
}

// Hosts splits between the Services web and web-canary.
func Hosts(percent float64, match ...router.Match) router.Traffic {
	return router.Traffic{Stable: router.Backend{Service: "web"}, Canaries: []router.Canary{{Service: "web-canary", Percent: percent, Match: match}}}
}

// Subsets splits the Service shared by version. An empty canary is none.
func Subsets(stable, canary string, percent float64, match ...router.Match) router.Traffic {
	want := router.Traffic{Stable: router.Backend{Service: "shared", Revision: Version(stable)}}
	if canary != "" {
		want.Canaries = []router.Canary{{Service: "shared", Revision: Version(canary), Percent: percent, Match: match}}
	}
	return want
}

// Clones pins the Service shared to stable, and clones it for the canary. An empty canary is none.
func Clones(stable, canary string, percent float64, match ...router.Match) router.Traffic {
	want := Subsets(stable, canary, percent, match...)
	if want.Stable.Pin = true; canary != "" {
		want.Canaries[0].Service, want.Canaries[0].CloneOf = "shared-canary", "shared"
	}
	return want
}

// Version is the revision of a version's pods.
func Version(version string) map[string]string { return map[string]string{"version": version} }

// Header matches one header exactly.
func Header(name, value string) router.Match {
	return router.Match{Headers: map[string]router.StringMatch{name: {Exact: value}}}
}
