package scenarios

import (
	"flag"
	"slices"
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/test/internal/testbed"
)

var everyScenario = flag.Bool("every-scenario", false, "run all scenarios, and not a sample")

// startOlder serves Istio's kinds as Istio 1.20 does, which has no v1, and Gateway API's at the given versions.
func startOlder(t *testing.T, crds testbed.Older) *testbed.ControlPlane {
	for _, kind := range []string{"VirtualService", "DestinationRule", "ServiceEntry", "WorkloadEntry", "WorkloadGroup", "Sidecar"} {
		crds.Versions[kind] = []string{"v1alpha3", "v1beta1"}
	}
	older, err := testbed.Start(t.Context(), testbed.WithOlderCRDs(crds), testbed.WithCRDs("testdata"), vendorsPolicies())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := older.Stop(); err != nil {
			t.Error(err)
		}
	})
	return older
}

// Gateway API 1.4 serves ReferenceGrants at v1beta1 and, in its experimental channel, TCPRoutes and TLSRoutes at v1alpha2.
func TestScenariosOnOlderCRDs(t *testing.T) {
	versions := map[string][]string{"ReferenceGrant": {"v1beta1"}, "TCPRoute": {"v1alpha2"}, "TLSRoute": {"v1alpha2"}}
	older, count := startOlder(t, testbed.Older{Versions: versions}), 0
	scenario.RunSome(t, older.Platform, func(mesh, name string) bool {
		if mesh == "Nginx" || mesh == "Traefik" {
			return false
		}
		count++
		isAboutVersions := slices.ContainsFunc([]string{"Grant", "TCP", "Namespace"}, func(word string) bool { return strings.Contains(name, word) })
		return *everyScenario || isAboutVersions || count%12 == 0
	})
}

// The CRDs of Gateway API 1.0 have no names for rules, so most scenarios cannot even be written down.
func TestTheOldestCRDsAndTheirUpgrade(t *testing.T) {
	for channel, alpha := range map[string][]string{"standard": nil, "experimental": {"v1alpha2"}} {
		t.Run(channel, func(t *testing.T) {
			older := startOlder(t, testbed.Older{NoRuleNames: true, Versions: map[string][]string{
				"HTTPRoute": {"v1beta1", "v1"}, "ReferenceGrant": {"v1beta1"}, "GRPCRoute": alpha, "TCPRoute": alpha, "TLSRoute": alpha,
			}})
			onIstio, onGateway := scenario.NewWorld(t, older.Platform(), "istio"), scenario.NewWorld(t, older.Platform(), "gateway")
			var before []string
			for i, w := range []*scenario.World{onIstio, onGateway} {
				m := scenario.Meshes()[i]
				w.Create(m.Object("web", m.Rule("", "", "shared")))
				before = append(before, w.Snapshot())
			}
			header := scenario.Header("version", "canary")
			onIstio.Shift(onIstio.Istio(), scenario.Subsets("v1", "v2", 10, header))
			onGateway.Refuses(onGateway.Gateway(), scenario.Clones("v1", "v2", 10, header), router.ErrUnsupported, "too old", "name")
			onGateway.Shift(onGateway.Gateway(), scenario.Clones("v1", "v2", 10))
			onGateway.Expect("v1=90 v2=10")
			if channel == "experimental" {
				served, err := onGateway.Cluster.Served(t.Context(), gatewayapi.Kinds()...)
				onGateway.Check(err == nil && len(served) == 4 && served[1].Version == "v1alpha2", "got %v, %v", served, err)
				onGateway.Restores(onGateway.Gateway(), before[1])
				return // The standard CRDs lack the versions that these have stored, so they cannot replace them.
			}

			onGateway.Must(older.UpgradeCRDs(t.Context()))
			onGateway.Eventually("the new schema is published", func() bool {
				_, err := onGateway.Gateway().Plan(t.Context(), scenario.Clones("v1", "v2", 20, header))
				return err == nil
			})
			onIstio.Shift(onIstio.Istio(), scenario.Subsets("v1", "v2", 20, header))
			onGateway.Shift(onGateway.Gateway(), scenario.Clones("v1", "v2", 20, header))
			for i, w := range []*scenario.World{onIstio, onGateway} {
				w.Expect("v1=80 v2=20")
				w.Expect("v2=100", scenario.Get("/", "version", "canary"))
				w.Restores(w.Router(scenario.Meshes()[i]), before[i])
			}
		})
	}
}
