package flagger_test

import (
	"errors"
	"testing"
	"time"

	"github.com/trafficshift/trafficshift/examples/flagger"
	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/router"
)

// Each tick of Flagger's scheduler calls Reconcile and then, during a release, GetRoutes and SetRoutes with that weight plus a step.
func TestFlaggersOrderOfCalls(t *testing.T) {
	for _, mesh := range scenario.Meshes() {
		w := scenario.NewWorld(t, scenario.InMemory(), "shop")
		w.Create(`{apiVersion: v1, kind: Service, metadata: {name: web-primary, namespace: $NS}, spec: {selector: {version: v1}, ports: [{name: http, port: 80}]}}`)
		w.Create(mesh.Object("web", mesh.Rule("", "", "web")))
		written := w.Snapshot()
		tick := func() flagger.Mesh {
			w.Advance(time.Minute)
			m := flagger.Mesh{Name: "web", Router: w.Router(mesh, func(s *scenario.Setup) { s.Settings.Aliases, s.Settings.DivertOnlyToStable = []string{"web"}, true })}
			w.Must(m.Reconcile(t.Context()))
			return m
		}
		step := func(by int, where string) {
			t.Helper()
			m := tick()
			primary, canary, _, err := m.GetRoutes(t.Context())
			w.Must(errors.Join(err, m.SetRoutes(t.Context(), primary-by, canary+by, false)))
			tick()
			w.Expect(where)
		}
		tick()
		step(10, "v1=90 v2=10")
		step(10, "v1=80 v2=20")
		w.Scale("v2", 0)
		step(0, "v1=100")
		w.Scale("v2", 1)
		step(10, "v1=70 v2=30") // The diversion has not started the steps again.

		err := tick().SetRoutes(t.Context(), 100, 0, false)
		w.Check(errors.Is(err, router.ErrRetry), "the canary would be scaled down before it has drained: %v", err)
		w.Must(tick().SetRoutes(t.Context(), 100, 0, false))
		w.Scale("v2", 0)
		w.Expect("v1=100")
		w.Scale("v2", 1)
		for m := tick(); m.Finalize(t.Context()) != nil; {
			w.Advance(time.Minute)
		}
		w.Check(w.Snapshot() == written, "got\n%s\nwant\n%s", w.Snapshot(), written)
	}
}
