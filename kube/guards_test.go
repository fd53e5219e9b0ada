package kube_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/nginx"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/traefik"
)

func securityPolicy(route string) string {
	return "{apiVersion: gateway.envoyproxy.io/v1alpha1, kind: SecurityPolicy, metadata: {name: login, namespace: $NS}, " +
		"spec: {targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: " + route + ", sectionName: members}]}}"
}

// withACopy returns a world with a cache, in which a named rule has a copy for a header.
func withACopy(t *testing.T) *scenario.World {
	w, m := scenario.NewWorld(t, scenario.InMemory(), "shop"), scenario.Meshes()[1]
	w.Create(m.Object("web", m.Rule("members", "", "web")) + "---\n" + securityPolicy("other"))
	w.Restart(kube.WithCache(w.Server.Cache()))
	w.Shift(w.Gateway(), scenario.Beta(10))
	return w
}

// wakes reports whether an event for an object of the world's wakes its owner.
func TestRoutersShareOneLookForPoliciesAMinute(t *testing.T) {
	w, m := withACopy(t), scenario.Meshes()[1]
	w.Create(m.Object("blog", m.Rule("readers", "", "web")))
	blog := w.Gateway(func(c *gatewayapi.Config) {
		c.Owner, c.Routes[0].Name = ownership.Owner{Kind: "Rollout", Namespace: "shop", Name: "blog", UID: "blog"}, "blog"
	})
	w.Shift(blog, scenario.Beta(10))
	for _, c := range []struct {
		later time.Duration
		lists int
	}{{30 * time.Second, 0}, {30 * time.Second, 1}, {59 * time.Second, 0}} {
		w.Advance(c.later)
		w.Requests()
		w.Shift(w.Gateway(), scenario.Beta(10))
		w.Shift(blog, scenario.Beta(10))
		requests := w.Requests()
		lists := strings.Count(strings.Join(requests, " "), "securitypolicies")
		w.Check(lists == c.lists && (lists > 0 || len(requests) == 0), "%v later, no-ops request %v", c.later, requests)
	}
}

func TestAWatchedPolicyIsNoticedAtOnce(t *testing.T) {
	w := withACopy(t)
	w.Create(securityPolicy("web"))
	w.Check(w.Wakes(gatewayapi.Kinds(), "SecurityPolicy", "login"), "nobody is woken")
	_, err := w.Gateway().Apply(t.Context(), scenario.Beta(10))
	w.Check(errors.Is(err, router.ErrUnsupported) && strings.Contains(err.Error(), "SecurityPolicy/login"), "got %v", err)
	w.Expect("v1=90 v2=10", scenario.Get("/", "x-beta", "yes"))

	w = withACopy(t)
	w.Shift(w.Gateway(), scenario.Hosts(10))
	w.Check(!w.Wakes(gatewayapi.Kinds(), "SecurityPolicy", "login"), "an owner with weights alone is woken")
}

func TestANeighbourWakesThoseOnItsHost(t *testing.T) {
	for _, c := range []struct {
		mesh  scenario.Mesh
		kinds []kube.Kind
	}{{scenario.Meshes()[0], istio.Kinds()}, {scenario.Meshes()[1], gatewayapi.Kinds()}, {scenario.Traefik(), traefik.Kinds()}} {
		on := func(host, name, service string) string {
			text := strings.ReplaceAll(c.mesh.Object(host, c.mesh.Rule("", "/"+service, service)), "name: "+host+",", "name: "+name+",")
			if c.mesh.Kind == "HTTPRoute" {
				return strings.Replace(text, "spec: {", "spec: {hostnames: ["+host+"], ", 1)
			}
			return text
		}
		w := scenario.NewWorld(t, scenario.InMemory(), "shop")
		w.Create(on("store", "web", "web"))
		w.Restart(kube.WithCache(w.Server.Cache()))
		w.Shift(w.Router(c.mesh), scenario.Beta(0))
		w.Create(on("store", "near", "legacy") + on("blog", "far", "legacy"))
		got := fmt.Sprint(w.Wakes(c.kinds, c.mesh.Kind, "near"), w.Wakes(c.kinds, c.mesh.Kind, "far"))
		w.Check(got == "true false", "%s: the one on its host and the one on another wake it: %s", c.mesh.Name, got)
	}
}

func TestALateIngressForStablesServiceGetsNoMore(t *testing.T) {
	w := scenario.Behind(t, scenario.Nginx(), scenario.Ingress("web", "", "a/=web"))
	w.Restart(kube.WithCache(w.Server.Cache()))
	w.Shift(w.RouterFor(), scenario.Hosts(10))
	w.Create(scenario.Ingress("other", "", "b/=web"))
	w.Check(w.Wakes(nginx.Kinds(), "Ingress", "other"), "nobody is woken")
	_, err := w.RouterFor().Apply(t.Context(), scenario.Hosts(60))
	w.Check(errors.Is(err, router.ErrUnsupported) && strings.Contains(err.Error(), "shop/other"), "got %v", err)
	w.Sends("b/", "web=100")
}

func TestPoliciesAreFoundWithoutAggregatedDiscovery(t *testing.T) {
	w, m := scenario.NewWorld(t, scenario.InMemory(), "shop"), scenario.Meshes()[1]
	w.Create(m.Object("web", m.Rule("members", "", "web")) + "---\n" + securityPolicy("web"))
	w.Fault = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		request.Header.Set("Accept", "application/json")
		return send()
	}
	w.Refuses(w.Gateway(), scenario.Beta(0), router.ErrUnsupported, "SecurityPolicy/login")
}
