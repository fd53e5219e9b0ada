// Package properties checks the promises over random objects, traffic and edits, in memory.
package properties

import (
	"errors"
	"fmt"
	"log"
	"math"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/test/internal/gen"
)

func TestMain(m *testing.M) {
	if err := gen.Seed(100); err != nil {
		log.Fatal(err)
	}
	os.Exit(m.Run())
}

// twins are two clusters with the same user. Only one has a router.
type twins struct {
	*scenario.World
	untouched *scenario.World
	mesh      scenario.Mesh
	rules     int
}

func newTwins(t *rapid.T, m scenario.Mesh) *twins {
	rules := gen.DrawRules(t)
	w := &twins{scenario.NewWorld(t, scenario.InMemory(), "shop"), scenario.NewWorld(t, scenario.InMemory(), "shop"), m, len(rules)}
	for _, each := range []*scenario.World{w.World, w.untouched} {
		each.Scale("v3", 1)
		each.Create(gen.Object(m, rules))
	}
	return w
}

// idOf returns the timeout that tells the user's routes apart. Copies inherit it.
func idOf(route any) string {
	return jsontree.String(route, "timeout") + jsontree.String(route, "timeouts", "request")
}

// edit makes the same change to both, as a user who ignores our routes would.
func (w *twins) edit(t *rapid.T) {
	added := gen.DrawRule(t, w.rules, false)
	w.rules++
	kind := rapid.SampledFrom([]string{"prepend", "append", "remove", "label", "reapply"}).Draw(t, "edit")
	victim := fmt.Sprint(rapid.IntRange(1, w.rules).Draw(t, "victim"), "s")
	if len(jsontree.List(w.Get(w.mesh.Kind, "web"), "spec", w.mesh.Section)) >= 16 {
		kind = "label" // an HTTPRoute has room for no more
	}
	original := jsontree.List(w.untouched.Get(w.mesh.Kind, "web"), "spec", w.mesh.Section)
	for _, each := range []*scenario.World{w.World, w.untouched} {
		each.Edit(w.mesh.Kind, "web", func(object kube.Tree) {
			routes := jsontree.List(object, "spec", w.mesh.Section)
			switch kind {
			case "prepend":
				routes = append([]any{added.Tree(w.mesh)}, routes...)
			case "append":
				routes = append(routes, added.Tree(w.mesh))
			case "remove":
				if len(original) > 1 {
					routes = slices.DeleteFunc(routes, func(route any) bool { return idOf(route) == victim })
				}
			case "label":
				object["metadata"] = jsontree.With(jsontree.Map(object, "metadata"), victim, "labels", "edited")
			case "reapply":
				routes = original
			}
			jsontree.Map(object, "spec")[w.mesh.Section] = routes
		})
	}
}

// expected gives each version's share of a request, going by the untouched cluster and the Traffic alone.
func (w *twins) expected(want router.Traffic, request meshsim.Request) map[string]float64 {
	split := map[string]float64{want.Stable.Revision["version"]: 100}
	for _, canary := range want.Canaries {
		split[canary.Revision["version"]] = canary.Percent
		split[want.Stable.Revision["version"]] -= canary.Percent
	}
	for _, canary := range slices.Backward(want.Canaries) {
		if slices.ContainsFunc(canary.Match, func(m router.Match) bool { return gen.Meets(request, m) }) {
			split = map[string]float64{canary.Revision["version"]: 100}
		}
	}
	shares := map[string]float64{}
	for _, d := range w.untouched.Route("web", request).Destinations {
		if d.Service != "shared" {
			shares["old"] += d.Percent
			continue
		}
		for version, percent := range split {
			shares[version] += d.Percent * percent / 100
		}
	}
	return shares
}

func (w *twins) checkRequests(want router.Traffic, requests []meshsim.Request) {
	for _, request := range requests {
		var words []any
		shares := w.expected(want, request)
		for _, version := range append([]string{"old"}, gen.Versions()...) {
			if share := math.Round(shares[version]*1e6) / 1e6; share > 0 {
				words = append(words, fmt.Sprintf("%s=%v", version, share))
			}
		}
		text := fmt.Sprintln(words...)
		w.Expect(text[:len(text)-1], request)
		got, before := idOf(w.Route("web", request).Route), idOf(w.untouched.Route("web", request).Route)
		w.Check(got == before, "%+v takes route %s, and took %s\n%s", request, got, before, w.Snapshot())
	}
}

func (w *twins) checkObservation(r router.Router, want router.Traffic) {
	seen, err := r.Observe(w.Context())
	w.Check(err == nil && seen.Asked != nil && seen.Asked.Equal(want), "observed %+v, %v", seen.Asked, err)
	for _, route := range seen.Routes {
		pool := 0.0
		for _, share := range route.Shares {
			if share.Backend.Service != "legacy" {
				pool += share.Percent
			}
		}
		for _, canary := range want.Canaries {
			got := 0.0
			for _, share := range route.Shares {
				if share.Backend.Service == canary.Service && (canary.CloneOf != "" || share.Backend.Revision["version"] == canary.Revision["version"]) {
					got += share.Percent
				}
			}
			w.Check(route.Generated || math.Abs(got-pool*canary.Percent/100) < 1e-6, "observed %+v for %+v", route, canary)
		}
	}
}

func refused(err error) bool {
	return errors.Is(err, router.ErrUnsupported) || errors.Is(err, router.ErrInvalid) || errors.Is(err, router.ErrNoRoute)
}

func TestPromisesHoldForRandomRollouts(t *testing.T) {
	for _, m := range scenario.Meshes() {
		t.Run(m.Name, func(t *testing.T) {
			applied, drawn := 0, 0
			rapid.Check(t, func(t *rapid.T) {
				w := newTwins(t, m)
				subsets := m.Kind == "VirtualService" && rapid.IntRange(0, 3).Draw(t, "subsets") > 0
				for range rapid.IntRange(1, 4).Draw(t, "steps") {
					want, r := gen.DrawTraffic(t, subsets), w.Router(m)
					drawn++
					plan, err := r.Plan(t.Context(), want)
					if refused(err) {
						w.Writes()
						_, err = r.Apply(t.Context(), want)
						w.Check(refused(err) && len(w.Writes()) == 0, "Plan refused it, and Apply gave %v", err)
						continue
					}
					w.Must(err)
					applied++
					done := w.Shift(r, want).Changes // which checks that a second Apply writes nothing
					w.Check(plan.String() == done.String(), "planned\n%s\nand did\n%s", plan, done)
					w.checkRequests(want, gen.DrawRequests(t))
					w.checkObservation(r, want)
					if rapid.Bool().Draw(t, "edited") {
						w.edit(t)
					}
				}
				w.Restores(w.Router(m), w.untouched.Snapshot())
			})
			if applied < drawn/2 {
				t.Errorf("only %d of %d steps were accepted, which proves little", applied, drawn)
			}
			t.Logf("%d of %d steps were accepted", applied, drawn)
		})
	}
}

// The watchdog checks after every write that no traffic moves to a backend without pods.
func TestNothingIsLostWhilePodsComeAndGo(t *testing.T) {
	for _, m := range scenario.Meshes() {
		t.Run(m.Name, func(t *testing.T) {
			rapid.Check(t, func(t *rapid.T) {
				w := newTwins(t, m)
				w.Scale("old", 0)
				subsets := m.Kind == "VirtualService" && rapid.IntRange(0, 3).Draw(t, "subsets") > 0
				for range rapid.IntRange(1, 8).Draw(t, "steps") {
					w.Scale(rapid.SampledFrom(gen.Versions()).Draw(t, "scaled"), rapid.IntRange(0, 1).Draw(t, "pods"))
					want := gen.DrawTraffic(t, subsets)
					for range rapid.IntRange(1, 4).Draw(t, "calls") {
						result, err := w.Router(m).Apply(t.Context(), want)
						w.Check(err == nil || refused(err), "%v", err)
						w.Advance(result.RequeueAfter)
					}
				}
				for _, version := range gen.Versions() {
					w.Scale(version, 1)
				}
				w.Restores(w.Router(m), w.untouched.Snapshot())
			})
		})
	}
}
