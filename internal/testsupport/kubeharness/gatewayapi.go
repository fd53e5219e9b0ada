package kubeharness

import (
	"context"
	"maps"
	"slices"
	"testing"

	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/routertest"
)

// GatewayAPI returns the harness of package gatewayapi, on HTTPRoutes. It calls cluster once for
// each mesh. Unless status says that none is needed, the cluster has to play a gateway.
func GatewayAPI(cluster func() Cluster, status gatewayapi.StatusPolicy) routertest.Harness {
	d := dialect{
		kinds: gatewayapi.Kinds()[:1], spec: tree{"parentRefs": []any{tree{"name": "edge"}}, "hostnames": []any{"shop.example.com"}},
		section: "rules", timeout: []string{"timeouts", "request"}, route: gatewayRule, policy: loginPolicy,
		otherKind: router.Backend{Service: "web-2.0", Kind: "ServiceImport"},
		grant: `{apiVersion: gateway.networking.k8s.io/v1, kind: ReferenceGrant, metadata: {name: routes, namespace: $NS-next},
  spec: {from: [{group: gateway.networking.k8s.io, kind: HTTPRoute, namespace: $NS}], to: [{group: "", kind: Service}]}}`,
		sweep: func(ctx context.Context, cluster *kube.Cluster, sweep router.Sweep) ([]router.Swept, error) {
			return gatewayapi.Sweep(ctx, cluster, gatewayapi.Scope{Status: status}, sweep)
		},
		send: func(_ *mesh, object tree, request meshsim.Request) (meshsim.Outcome, error) {
			return meshsim.Gateway(object, request), nil
		},
		router: func(cluster *kube.Cluster, namespace string, c routertest.Config) (router.Router, error) {
			return gatewayapi.New(cluster, gatewayapi.Config{
				Owner: c.Owner, Namespace: namespace, Settings: c.Settings, Status: status, Gateway: gatewayapi.Full(),
				Routes: []gatewayapi.Route{{Kind: "HTTPRoute", Name: routeObject, Rules: c.Routes}},
			})
		},
	}
	return routertest.Harness{
		New:      func(t testing.TB) routertest.Mesh { return d.newMesh(t, cluster()) },
		Features: ^(router.Subsets | router.SourceLabelMatch | router.PathRegex),
	}
}

// loginPolicy stands for a vendor's. A real cluster needs its CRD.
const loginPolicy = `{apiVersion: acme.io/v1, kind: LoginPolicy, metadata: {name: login, namespace: $NS},
  spec: {targetRefs: [{group: gateway.networking.k8s.io, kind: HTTPRoute, name: web, sectionName: $ROUTE}]}}`

func gatewayRule(route routertest.Route) tree {
	var targets []any
	for _, service := range slices.Sorted(maps.Keys(route.To)) {
		target := tree{"name": service, "port": int64(80)}
		if len(route.To) > 1 {
			target["weight"] = int64(route.To[service])
		}
		targets = append(targets, target)
	}
	return tree{
		"name": route.Name, "matches": []any{tree{"path": tree{"value": route.Path}}}, "backendRefs": targets,
		"filters": []any{tree{"type": "RequestHeaderModifier", "requestHeaderModifier": tree{"set": []any{tree{"name": "x-user", "value": "kept"}}}}},
	}
}
