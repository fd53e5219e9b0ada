package bench

import (
	"fmt"
	"testing"

	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/router"
)

// BenchmarkVerbs times each method of each provider in mid-rollout, on the in-memory cluster, whose own work is counted too.
func BenchmarkVerbs(b *testing.B) {
	for _, m := range append(scenario.Meshes(), scenario.Nginx(), scenario.Traefik()) {
		sizes := []int{1, 500}
		if m.Kind == "HTTPRoute" {
			sizes[1] = 16 // The API allows no more.
		}
		for _, routes := range sizes {
			times := map[string][]float64{}
			verbs := []string{"Plan", "Apply", "Observe", "Finalize"}
			for range 5 {
				w := withRoutes(b, m, routes)
				r, step := w.Router(m, func(s *scenario.Setup) { s.Settings.Settle = -1 }), scenario.Hosts(20)
				w.Shift(r, scenario.Hosts(10))
				for i, call := range []func() error{
					func() error { _, err := r.Plan(b.Context(), step); return err },
					func() error { return unlessDone(r.Apply(b.Context(), step)) },
					func() error { _, err := r.Observe(b.Context()); return err },
					func() error { return unlessDone(r.Finalize(b.Context())) },
				} {
					seconds, _ := measure(func() { w.Must(call()) })
					times[verbs[i]] = append(times[verbs[i]], seconds)
				}
			}
			for _, verb := range verbs {
				report(fmt.Sprintf("%s, %d routes: milliseconds of %s", m.Name, routes, verb), 1000*median(times[verb]), -1)
			}
		}
	}
}

func unlessDone(result router.Result, err error) error {
	if err == nil && !result.Done {
		return fmt.Errorf("not done: %s", result.Message)
	}
	return err
}
