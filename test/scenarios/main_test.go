// Package scenarios runs the shared scenarios, and those that need a second cluster or RBAC,
// on real control planes.
package scenarios

import (
	"context"
	"log"
	"os"
	"regexp"
	"testing"

	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/test/internal/testbed"
)

var cp *testbed.ControlPlane

func vendorsPolicies() testbed.Option {
	targetRefs := []string{"targetRefs"}
	return testbed.WithStandIns(
		testbed.StandIn{APIVersion: "gateway.envoyproxy.io/v1alpha1", Kind: "SecurityPolicy", SpecFields: targetRefs},
		testbed.StandIn{APIVersion: "gateway.envoyproxy.io/v1alpha1", Kind: "EnvoyPatchPolicy", SpecFields: []string{"targetRef", "jsonPatches"}},
		testbed.StandIn{APIVersion: "gateway.solo.io/v1", Kind: "RouteOption", SpecFields: targetRefs},
		testbed.StandIn{APIVersion: "extensions.istio.io/v1alpha1", Kind: "WasmPlugin", SpecFields: targetRefs},
		testbed.StandIn{APIVersion: "security.istio.io/v1", Kind: "AuthorizationPolicy", SpecFields: targetRefs},
		testbed.StandIn{APIVersion: "kuma.io/v1alpha1", Kind: "MeshRateLimit", SpecFields: []string{"targetRef", "to"}},
	)
}

func TestMain(m *testing.M) {
	var err error
	if cp, err = testbed.Start(context.Background(), testbed.WithCRDs("testdata"), testbed.WithTraefikCRDs(), vendorsPolicies()); err != nil {
		log.Fatal(err)
	}
	status := m.Run()
	if err := cp.Stop(); err != nil {
		log.Fatal(err)
	}
	os.Exit(status)
}

// All scenarios run in memory, and here under "make soak". Otherwise these run: each that rests on what only a real server does, and a sixth of the rest.
func TestOnARealControlPlane(t *testing.T) {
	count, restsOnTheServer := 0, regexp.MustCompile(`(?i)webhook|isAnError|isAccepted|default|owner|collect|orphan|polic|listable|quota|room`)
	scenario.RunSome(t, cp.Platform, func(_, name string) bool {
		count++
		return *everyScenario || restsOnTheServer.MatchString(name) || count%6 == 0
	})
}
