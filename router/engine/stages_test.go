package engine_test

import (
	"testing"

	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

// These rollouts reach the stages that one route cannot: destinations, copies, companions and templates. A watchdog checks each write.
func TestRollouts(t *testing.T) {
	istio, gateway, beta := scenario.Meshes()[0], scenario.Meshes()[1], scenario.Header("x-beta", "1")
	mirrored := scenario.Hosts(10, beta)
	mirrored.Canaries[0].Mirror, mirrored.Sticky = &router.Mirror{Percent: 5}, &router.Sticky{Cookie: "side"}
	type step struct {
		want   router.Traffic
		shares string
	}
	byRevision := func(split func(string, string, float64, ...router.Match) router.Traffic) []step {
		return []step{
			{split("v1", "v2", 10, beta), "v1=90 v2=10"}, {split("v1", "old", 50), "old=50 v1=50"}, {split("v1", "", 0), "v1=100"},
			{split("v1", "v2", 100), "v2=100"}, {split("v2", "", 0), "v2=100"},
		}
	}
	for name, c := range map[string]struct {
		mesh    scenario.Mesh
		service string
		steps   []step
	}{
		"subsets":               {istio, "shared", byRevision(scenario.Subsets)},
		"a pin and a clone":     {gateway, "shared", byRevision(scenario.Clones)},
		"standalone companions": {scenario.Nginx(), "shared", byRevision(scenario.Clones)},
		"named companions":      {scenario.Traefik(), "web", []step{{mirrored, "v1=90 v2=10"}, {scenario.Hosts(100), "v2=100"}}},
		"edits in place":        {istio, "web", []step{{mirrored, "v1=90 v2=10"}, {scenario.Only("web"), "v1=100"}}},
	} {
		t.Run(name, func(t *testing.T) {
			w := scenario.WorldOn(t, c.mesh)
			w.Restart(kube.WithClusterCache(w.Server.Cache()))
			w.Create(c.mesh.Object("web", c.mesh.Rule("", "", c.service)))
			before := w.Snapshot()
			for _, s := range c.steps {
				plan, err := w.Router(c.mesh).Plan(t.Context(), s.want)
				w.Check(err == nil && len(plan) > 0, "the plan is %v, %v", plan, err)
				w.Shift(w.Router(c.mesh), s.want)
				w.Expect(s.shares)
			}
			w.Restores(w.Router(c.mesh), before)
		})
	}
}

func TestEndings(t *testing.T) {
	for name, c := range map[string]struct {
		before  func(*scenario.World)
		options []router.Option
		shares  string
	}{
		"back to the user's route":  {func(*scenario.World) {}, nil, "v1=100"},
		"unless that has no pods":   {func(w *scenario.World) { w.Scale("v1", 0) }, nil, "v2=100"},
		"or the routing is to stay": {func(*scenario.World) {}, []router.Option{router.Keep()}, "v2=100"},
	} {
		t.Run(name, func(t *testing.T) {
			w, m := scenario.NewWorld(t, scenario.InMemory(), "shop"), scenario.Meshes()[0]
			w.Create(m.Object("web", m.Rule("", "", "web")))
			w.Shift(w.Router(m), scenario.Hosts(100))
			w.Shift(w.Router(m), scenario.Only("web-canary"))
			c.before(w)
			w.Finalize(w.Router(m), c.options...)
			w.Expect(c.shares)
		})
	}
}

func TestGeneratedObjectsGoWithTheirOwnersWork(t *testing.T) {
	w := scenario.NewWorld(t, scenario.InMemory(), "shop")
	w.CreateOwner()
	before, r := w.Snapshot(), w.Istio(w.Template("spec: {hosts: [shared]}"))
	w.Shift(r, scenario.Subsets("v1", "v2", 10))
	w.Expect("v1=90 v2=10")
	w.Check(len(jsontree.List(w.Get("VirtualService", "web"), "metadata", "ownerReferences")) == 1, "it has no owner reference")
	w.Restores(r, before)
}
