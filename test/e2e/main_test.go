//go:build e2e

// Package e2e sends real requests through Traefik and istiod, in a network
// namespace of its own. The build tags noistiod, noargo and noenvoy leave out the tests
// that need istiod, Argo Rollouts, or Contour and Envoy Gateway, and with them a long build.
package e2e

import (
	"context"
	"fmt"
	"log"
	"math"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/trafficshift/trafficshift/test/internal/gen"
	"github.com/trafficshift/trafficshift/test/internal/load"
	"github.com/trafficshift/trafficshift/test/internal/testbed"
)

var cp *testbed.ControlPlane

// The tests of istiod and of Argo add to these.
var (
	components   = []testbed.Component{testbed.NeedTraefik}
	startOptions = []testbed.Option{testbed.WithTraefikCRDs()}
)

// sharedTraefik starts on first use. Each test keeps to a namespace and hostname of its own.
var sharedTraefik = sync.OnceValues(func() (*testbed.Traefik, error) {
	return testbed.StartTraefik(context.Background(), cp, "--providers.kubernetescrd", "--providers.kubernetesingressnginx")
})

func TestMain(m *testing.M) {
	testbed.Isolate(components...)
	err := gen.Seed(100)
	if err != nil {
		log.Fatal(err)
	}
	if cp, err = testbed.Start(context.Background(), startOptions...); err != nil {
		log.Fatal(err)
	}
	status := m.Run()
	if err := cp.Stop(); err != nil {
		log.Fatal(err)
	}
	os.Exit(status)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// deploy starts one Pod's worth of a version, labelled app=web.
func deploy(t *testing.T, namespace, version string) *load.Backend {
	t.Helper()
	backend, err := load.StartBackend(version)
	must(t, err)
	t.Cleanup(backend.Stop)
	must(t, cp.SetPodsAt(t.Context(), namespace, version, map[string]string{"app": "web", "version": version}, backend.IP))
	return backend
}

func eventually(t *testing.T, try func(context.Context) error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	must(t, testbed.Eventually(ctx, try))
}

// awaitVersion waits for a request to be answered by version, and returns the answer.
func awaitVersion(t *testing.T, call load.Call, version string) (reply load.Reply) {
	t.Helper()
	eventually(t, func(ctx context.Context) (err error) {
		if reply, err = call(ctx); err == nil && reply.Version != version {
			err = fmt.Errorf("%s answered, want %s", reply.Version, version)
		}
		return err
	})
	return reply
}

// expectShare checks v2's share of the next n requests, allowing five standard deviations of a
// random choice. So 0 and 100 are exact.
func expectShare(t *testing.T, g *load.Generator, n int, percent float64) {
	const version = "v2"
	t.Helper()
	counts, err := g.Next(n)
	must(t, err)
	tolerance := 5 * math.Sqrt(percent*(100-percent)/float64(n))
	if got := counts.Percent(version); math.Abs(got-percent) > tolerance {
		t.Errorf("%s got %.1f%%, want %g%% ± %.1f: %+v", version, got, percent, tolerance, counts)
	}
}
