//go:build e2e && !noistiod

package e2e

import (
	"context"
	"fmt"
	"testing"

	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/test/internal/envoy"
)

func TestIstioOnRandomHTTPRoutes(t *testing.T) {
	istiod, err := sharedIstiod()
	must(t, err)
	conn, w := dialXDS(t, istiod.XDSAddress), scenario.NewWorld(t, cp.Platform(), "istio-gateway")
	w.Create(`{apiVersion: v1, kind: Service, metadata: {namespace: $NS, name: edge}, spec: {selector: {app: edge}, ports: [{name: http, port: 80}]}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {namespace: $NS, name: edge},
  spec: {gatewayClassName: istio, addresses: [{type: Hostname, value: edge.$NS.svc.cluster.local}], listeners: [{name: http, protocol: HTTP, port: 80}]}}`)
	gatewayJudge{World: w, parent: "{name: edge}", envoy: func() *envoy.Config {
		awaitStatus(t, w)
		config, err := envoy.Fetch(t.Context(), conn, meshsim.Proxy{Namespace: w.Namespace, Gateway: "edge", Labels: map[string]string{"app": "edge"}}, 80)
		must(t, err)
		return config
	}}.judgeRandomRoutes(t)
}

// The library refuses these routes. Here they are written by hand, and istiod shows why.
func TestIstiodShiftsNothingWhereWeRefuse(t *testing.T) {
	istiod, err := sharedIstiod()
	must(t, err)
	conn, w := dialXDS(t, istiod.XDSAddress), scenario.NewWorld(t, cp.Platform(), "istio-unused")
	split := func(host, labels string) string {
		return fmt.Sprintf(`---
{apiVersion: networking.istio.io/v1, kind: DestinationRule, metadata: {namespace: $NS, name: %[1]s, labels: {%s}}, spec: {host: %[1]s, subsets: [{name: v2, labels: {version: v2}}]}}
---
{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {namespace: $NS, name: %[1]s}, spec: {hosts: [%[1]s], http: [{route: [{destination: {host: %[1]s, subset: v2}}]}]}}
`, host, labels)
	}
	w.Create(`{apiVersion: v1, kind: Service, metadata: {namespace: $NS, name: direct}, spec: {clusterIP: None, selector: {app: web}, ports: [{name: http, port: 80}]}}
---
{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {namespace: $NS, name: legacy}, spec: {hosts: [legacy], http: [{route: [{destination: {host: absent.example}}]}]}}
` + split("shared", "") + split("direct", "") + split("web", "istio.io/rev: green"))
	eventually(t, func(ctx context.Context) error {
		config, err := envoy.Fetch(ctx, conn, meshsim.Proxy{Namespace: w.Namespace, Gateway: "mesh"}, 80)
		if err != nil {
			return err
		}
		for host, want := range map[string]string{"shared": "EDS", "direct": "ORIGINAL_DST", "web": "missing", "legacy": "missing"} {
			if got := config.ClusterType(host, meshsim.Request{Path: "/"}); got != want {
				return fmt.Errorf("the cluster behind %s is %s, want %s", host, got, want)
			}
		}
		return nil
	})
}
