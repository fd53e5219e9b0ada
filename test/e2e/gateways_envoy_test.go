//go:build e2e && !noenvoy

package e2e

import (
	"encoding/json"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/test/internal/envoy"
	"github.com/trafficshift/trafficshift/test/internal/testbed"
)

func init() { components = append(components, testbed.NeedContour, testbed.NeedEnvoyGateway) }

func TestContourOnRandomRoutes(t *testing.T) {
	contour, err := testbed.StartContour(t.Context(), cp)
	must(t, err)
	t.Cleanup(func() { must(t, contour.Stop()) })
	conn, w := dialXDS(t, contour.XDSAddress), scenario.NewWorld(t, cp.Platform(), "contour")
	gatewayJudge{World: w, parent: "{namespace: projectcontour, name: contour}", envoy: func() *envoy.Config {
		awaitStatus(t, w)
		config, err := envoy.FetchFromContour(t.Context(), conn)
		must(t, err)
		return config
	}}.judgeRandomRoutes(t)
}

func TestEnvoyGatewayOnRandomRoutes(t *testing.T) {
	w := scenario.NewWorld(t, scenario.InMemory(), "envoy")
	w.Create(`{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: envoy}, spec: {controllerName: gateway.envoyproxy.io/gatewayclass-controller}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {namespace: $NS, name: edge}, spec: {gatewayClassName: envoy, listeners: [{name: http, protocol: HTTP, port: 80}]}}`)
	gatewayJudge{World: w, parent: "{name: edge}", withPolicies: true, status: gatewayapi.StatusIgnored, envoy: func() *envoy.Config {
		var manifests []byte
		for _, kind := range []string{"GatewayClass", "Gateway", "Service", "HTTPRoute", "SecurityPolicy"} {
			for _, object := range w.Server.Objects(kind, "") {
				text, err := yaml.Marshal(jsontree.With(object.Object, nil, "status"))
				must(t, err)
				manifests = append(append(manifests, "---\n"...), text...)
			}
		}
		data, err := testbed.TranslateWithEnvoyGateway(t.Context(), manifests)
		must(t, err)
		var translated jsontree.Tree
		must(t, json.Unmarshal(data, &translated))
		for _, route := range jsontree.List(translated, "httpRoutes") {
			for _, condition := range jsontree.List(jsontree.List(route, "status", "parents")[0], "conditions") {
				if kind := jsontree.String(condition, "type"); (kind == "Accepted" || kind == "ResolvedRefs") && jsontree.String(condition, "status") != "True" {
					t.Errorf("%s: %v", jsontree.String(route, "metadata", "name"), condition)
				}
			}
		}
		config, err := envoy.ReadTranslation(translated)
		must(t, err)
		return config
	}}.judgeRandomRoutes(t)
}
