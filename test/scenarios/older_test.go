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

var everyScenario = flag.Bool("every-scenario", false, "run all scenarios on older CRDs, and not a sample")

func startOlder(t *testing.T, releases testbed.Releases) *testbed.ControlPlane {
	older, err := testbed.Start(t.Context(), testbed.WithReleases(releases), testbed.WithCRDs("testdata"))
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

// Gateway API 1.4 serves ReferenceGrants at v1beta1 and, in this channel, TCPRoutes at v1alpha2. Istio 1.20 has no v1.
func TestScenariosOnOlderCRDs(t *testing.T) {
	older, count := startOlder(t, testbed.Releases{Istio: "v1.20.0", GatewayAPI: "v1.4.1", Channel: "experimental"}), 0
	scenario.RunSome(t, older.Platform, func(_, name string) bool {
		count++
		isAboutVersions := slices.ContainsFunc([]string{"Grant", "TCP", "Namespace"}, func(word string) bool { return strings.Contains(name, word) })
		return *everyScenario || isAboutVersions || count%12 == 0
	})
}

// These CRDs have no names for rules, so most scenarios cannot even be written down.
func TestTheOldestCRDsAndTheirUpgrade(t *testing.T) {
	for _, channel := range []string{"standard", "experimental"} {
		t.Run(channel, func(t *testing.T) {
			older := startOlder(t, testbed.Releases{Istio: "v1.20.0", GatewayAPI: "v1.0.0", Channel: channel})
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
