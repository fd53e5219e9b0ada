package scenario

import (
	"reflect"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

// Run runs every scenario, each in a namespace of its own on what platform returns.
func Run(t *testing.T, platform func() Platform) {
	RunSome(t, platform, func(_, _ string) bool { return true })
}

// RunSome is Run for the scenarios that are chosen, by the name of their mesh and their own.
func RunSome(t *testing.T, platform func() Platform, chosen func(mesh, name string) bool) {
	count := 0
	run := func(t *testing.T, m Mesh, scenario any, test func(*World)) {
		count++
		namespace, name := "scenario-"+strconv.Itoa(count), runtime.FuncForPC(reflect.ValueOf(scenario).Pointer()).Name()
		if name = name[strings.LastIndex(name, ".")+1:]; !chosen(m.Name, name) {
			return
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := NewWorld(t, platform(), namespace)
			w.mesh = m
			test(w)
		})
	}
	onEveryProvider := slices.Concat(podScenarios(), refusalScenarios(), usersScenarios(), endingScenarios(), cacheScenarios(), webhookScenarios())
	onEveryProvider = append(onEveryProvider, aProxys404IsNoAbsence, expiredCredentialsAreNoMissingRight)
	onMeshes := slices.Concat(
		weightScenarios(), readinessScenarios(), serviceScenarios(), matchScenarios(), ownerScenarios(), editScenarios(), guardScenarios(),
		resolutionScenarios(), wayOutScenarios(), doneScenarios(), warningScenarios(), copyScenarios(), backendScenarios(), inPlaceScenarios(), clonePolicyScenarios(), hangScenarios(),
	)
	for _, provider := range []struct {
		mesh   Mesh
		shared []func(*World, Mesh)
		own    []func(*World)
	}{
		{Meshes()[0], slices.Concat(onMeshes, weightedEntryScenarios()), slices.Concat(
			istioScenarios(), subsetScenarios(), templateScenarios(), istioGuardScenarios(),
			istioResolutionScenarios(), convergenceScenarios(), istioWayOutScenarios(), istioDoneScenarios(), istioCopyScenarios(), leaderScenarios(),
			istioPolicyScenarios(), proxyScenarios(), istioBackendScenarios(), istioPodScenarios(), istioEndingScenarios(), istioNeighbourScenarios(),
			istioWebhookScenarios(), istioSlowServerScenarios(), dataplaneScenarios(),
		)},
		{Meshes()[1], slices.Concat(onMeshes, weightedEntryScenarios()), slices.Concat(
			gatewayScenarios(), gatewayGuardScenarios(), gatewayDoneScenarios(), gatewayCopyScenarios(), gatewayPolicyScenarios(), implementationScenarios(),
			gatewayBackendScenarios(), rejectionScenarios(), gatewayNeighbourScenarios(), arrivalScenarios(), servingGatewayScenarios(),
		)},
		{Nginx(), clonePolicyScenarios(), slices.Concat(canaryIngressScenarios(), ingressControllerScenarios())},
		{Traefik(), slices.Concat(weightedEntryScenarios(), inPlaceScenarios(), clonePolicyScenarios(), hangScenarios()), slices.Concat(traefikScenarios(), traefikProxyScenarios())},
	} {
		m := provider.mesh
		t.Run(m.Name, func(t *testing.T) {
			for _, scenario := range slices.Concat(onEveryProvider, provider.shared) {
				run(t, m, scenario, func(w *World) { scenario(w, m) })
			}
			for _, scenario := range provider.own {
				run(t, m, scenario, scenario)
			}
		})
	}
}

// plain creates the usual route object, and returns a Snapshot.
func plain(w *World, m Mesh, service string) string {
	w.Create(m.Object("web", m.Rule("", "", service)))
	return w.Snapshot()
}

func parse(w *World, text string) (tree kube.Tree) {
	w.Must(yaml.Unmarshal([]byte(text), &tree))
	return tree
}

func toCanary() router.Match { return Header("version", "canary") }

func marked(path string) meshsim.Request { return Get(path, "version", "canary") }

func only(service string) router.Traffic {
	return router.Traffic{Stable: router.Backend{Service: service}}
}

// WorldOn returns a world in memory whose requests, and whose watchdog, go through one provider's objects.
func WorldOn(t T, m Mesh) *World {
	return NewWorld(t, InMemory(), "shop").Through(m)
}

// Through has a world's requests, and its watchdog, go through one provider's objects.
func (w *World) Through(m Mesh) *World {
	w.mesh = m
	return w
}
