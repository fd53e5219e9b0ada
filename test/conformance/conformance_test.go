// Package conformance runs the conformance suite on a real control plane, so that the providers
// meet the CRDs' schemas and defaults, real conflicts, and the EndpointSlice controller.
package conformance

import (
	"testing"

	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/internal/testsupport/kubeharness"
	"github.com/trafficshift/trafficshift/router/routertest"
	"github.com/trafficshift/trafficshift/test/internal/testbed"
)

func TestConformance(t *testing.T) {
	cp, err := testbed.Start(t.Context(), testbed.WithCRDs("../scenarios/testdata/loginpolicy.yaml"), testbed.WithTraefikCRDs())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := cp.Stop(); err != nil {
			t.Error(err)
		}
	})
	cluster := func() kubeharness.Cluster {
		return kubeharness.Cluster{Config: cp.Config, SetPods: cp.SetPods, AwaitEndpoints: cp.AwaitEndpoints, Apply: cp.Apply}
	}
	for name, harness := range map[string]routertest.Harness{
		"Istio":   kubeharness.Istio(cluster),
		"Nginx":   kubeharness.Nginx(cluster),
		"Traefik": kubeharness.Traefik(cluster),
		// No gateway runs here, so no route gets a status.
		"GatewayAPI": kubeharness.GatewayAPI(cluster, gatewayapi.StatusOptional),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			routertest.Run(t, harness)
		})
	}
}
