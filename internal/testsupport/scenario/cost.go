package scenario

import (
	"fmt"

	"github.com/trafficshift/trafficshift/router"
)

// Rollout is a whole rollout whose cost is measured: 10%, 50%, 100%, and the promotion.
type Rollout struct {
	Name string
	Mesh Mesh
	// Manifests are the user's objects.
	Manifests string
	Steps     []router.Traffic
	// Requests is the most that it may take with a cache that covers the cluster, in a new process.
	Requests int
}

// Rollouts returns one for each way to tell versions apart.
func Rollouts() []Rollout {
	istio, gateway := Meshes()[0], Meshes()[1]
	byRevision := func(split func(string, string, float64, ...router.Match) router.Traffic) []router.Traffic {
		return []router.Traffic{split("v1", "v2", 10), split("v1", "v2", 50), split("v1", "v2", 100), split("v2", "", 0)}
	}
	return []Rollout{
		{"subsets", istio, istio.Object("web", istio.Rule("", "", "shared")) + dr("host: shared"), byRevision(Subsets), 17},
		{"hosts", istio, istio.Object("web", istio.Rule("", "", "web")), stepsByHost(), 11},
		{"pin and clone", gateway, gateway.Object("web", gateway.Rule("", "", "shared")), byRevision(Clones), 27},
	}
}

// IngressRollouts returns one for each ingress provider.
func IngressRollouts() []Rollout {
	return []Rollout{
		{"nginx", Nginx(), Ingress("web", "", "shop/=web"), stepsByHost(), 27},
		{"traefik", Traefik(), IngressRoute("web", TraefikRoute(`Host("shop")`, 0, "web")), stepsByHost(), 11},
	}
}

func stepsByHost() []router.Traffic {
	return []router.Traffic{Hosts(10), Hosts(50), Hosts(100), only("web-canary")}
}

// IngressStranger returns the Ingress and the IngressRoute of another application.
func IngressStranger(number int) string {
	name := fmt.Sprint("other-", number)
	return Ingress(name, "", name+"/="+name) + IngressRoute(name, TraefikRoute(`Host("`+name+`")`, 0, name))
}

// Run takes every step until it is Done, with a new router for each call. It calls between after each call.
func (r Rollout) Run(w *World, between func()) {
	w.Helper()
	for _, want := range r.Steps {
		result := w.Run(func() (router.Result, error) {
			defer between()
			return w.Router(r.Mesh).Apply(w.Context(), want)
		})
		w.Check(result.Done, "%s is not done: %s", r.Name, result.Message)
	}
}

// Stranger returns the objects of another application: a VirtualService with two subsets, their rule, and an HTTPRoute.
func Stranger(number int) string {
	return fmt.Sprintf(`---
{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: %[1]s, namespace: $NS}, spec: {hosts: [%[1]s], http: [{route: [
  {destination: {host: %[1]s, subset: stable}, weight: 90}, {destination: {host: %[1]s, subset: canary}, weight: 10}]}]}}
---
{apiVersion: networking.istio.io/v1, kind: DestinationRule, metadata: {name: %[1]s, namespace: $NS}, spec: {host: %[1]s, subsets: [
  {name: stable, labels: {version: v1}}, {name: canary, labels: {version: v2}}]}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: %[1]s, namespace: $NS}, spec: {rules: [{backendRefs: [{name: %[1]s, port: 80}]}]}}
`, fmt.Sprint("other-", number))
}

// LargestTraffic has as many canaries, matches and mirrored matches as it is given.
func LargestTraffic(canaries, matches, mirrored int) router.Traffic {
	conditions := func(header string, count int) (all []router.Match) {
		for i := range count {
			all = append(all, Header(header, fmt.Sprint(i)))
		}
		return all
	}
	want := only("web")
	for i := range canaries {
		want.Canaries = append(want.Canaries, router.Canary{Service: fmt.Sprint("canary-", i), Match: conditions(fmt.Sprint("x-", i), matches)})
	}
	if mirrored > 0 {
		want.Canaries[0].Mirror = &router.Mirror{Percent: 1, Match: conditions("x-mirror", mirrored)}
	}
	return want
}

// ManyRoutes returns the route object web with so many routes to the Service web.
func (m Mesh) ManyRoutes(count int) string {
	rules := make([]string, count)
	for i := range rules {
		rules[i] = m.Rule(fmt.Sprint("r", i), fmt.Sprintf("/r%d/", i), "web")
	}
	return m.Object("web", rules...)
}
