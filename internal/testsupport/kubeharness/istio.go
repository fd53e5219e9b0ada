package kubeharness

import (
	"context"
	"maps"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/routertest"
)

// Istio returns the harness of package istio. It calls cluster once for each mesh.
func Istio(cluster func() Cluster) routertest.Harness {
	d := dialect{
		kinds: istio.Kinds(), spec: tree{"hosts": []any{"shop.example.com"}}, section: "http", timeout: []string{"timeout"},
		route: istioRoute, policy: envoyFilter, send: istioSend, otherKind: router.Backend{Service: "api.example.com", Kind: "ServiceEntry"},
		otherObject: `{apiVersion: networking.istio.io/v1, kind: ServiceEntry, metadata: {name: api, namespace: $NS},
  spec: {hosts: [api.example.com], resolution: DNS, ports: [{number: 80, name: http, protocol: HTTP}]}}`,
		sweep: func(ctx context.Context, cluster *kube.Cluster, sweep router.Sweep) ([]router.Swept, error) {
			return istio.Sweep(ctx, cluster, istio.Scope{}, sweep)
		},
		router: func(cluster *kube.Cluster, namespace string, c routertest.Config) (router.Router, error) {
			return istio.New(cluster, istio.Config{
				Owner: c.Owner, Namespace: namespace, Settings: c.Settings,
				VirtualServices: []istio.VirtualService{{Name: routeObject, Routes: c.Routes}},
			})
		},
	}
	return routertest.Harness{Features: ^router.Feature(0), New: func(t testing.TB) routertest.Mesh { return d.newMesh(t, cluster()) }}
}

func istioRoute(route routertest.Route) tree {
	var targets []any
	for _, service := range slices.Sorted(maps.Keys(route.To)) {
		target := tree{"destination": tree{"host": service}, "headers": tree{"request": tree{"set": tree{"x-user": "kept"}}}}
		if len(route.To) > 1 {
			target["weight"] = int64(route.To[service])
		}
		targets = append(targets, target)
	}
	return tree{
		"name": route.Name, "match": []any{tree{"uri": tree{"prefix": route.Path}}}, "route": targets,
		"retries": tree{"attempts": int64(2), "perTryTimeout": "1500ms"},
	}
}

const envoyFilter = `{apiVersion: networking.istio.io/v1alpha3, kind: EnvoyFilter, metadata: {name: login, namespace: $NS},
  spec: {configPatches: [{applyTo: HTTP_ROUTE, match: {routeConfiguration: {vhost: {route: {name: $ROUTE}}}}, patch: {operation: MERGE}}]}}`

// istioSend also fails on an object that istiod would not have let in.
func istioSend(m *mesh, object tree, request meshsim.Request) (meshsim.Outcome, error) {
	var rules []tree
	err := m.each(m.kinds[1:], func(_ kube.Kind, rule *unstructured.Unstructured) error {
		rules = append(rules, rule.Object)
		return meshsim.IstiodRefuses(rule.Object)
	})
	if err == nil {
		err = meshsim.IstiodRefuses(object)
	}
	return meshsim.Istio(object, rules, request), err
}
