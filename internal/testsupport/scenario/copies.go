package scenario

import (
	"github.com/trafficshift/trafficshift/internal/ptr"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router"
)

// In these scenarios a generated copy serves other requests than its source, or loses other ones.

func copyScenarios() []func(*World, Mesh) {
	return []func(*World, Mesh){
		anEmptyCanarysMatchDoesNotSpread, anEmptyCanarysMatchSurvivesARename, anEmptyCanarysMatchGoesWhileStableSettles,
		aMatchThatNoRequestMeetsDrainsItsCanary,
		aRenamedRouteKeepsTheCopyThatServes,
	}
}

func istioCopyScenarios() []func(*World) {
	return []func(*World){
		aCopyThatServesOutlastsItsAddress, aShadowedRouteIsJudgedWithItsOwnCopies, anEmptyCanarysCopyIsNotMovedToTheFront,
		aNewRouteDoesNotInheritALookalikesCopies,
	}
}

func gatewayCopyScenarios() []func(*World) { return []func(*World){aCopyThatServesOutlastsItsOverlap} }

// emptyCanaryWithAMatch leaves the route main, for /foo, with a copy that reaches no pods.
func emptyCanaryWithAMatch(w *World, m Mesh) router.Router {
	w.Create(m.Object("web", m.Rule("main", "/foo", "web")))
	r := w.Router(m, func(s *Setup) { s.Settings.NoDivert = true })
	w.Shift(r, Hosts(0, toCanary()))
	w.Scale("v2", 0)
	return r
}

func anEmptyCanarysMatchDoesNotSpread(w *World, m Mesh) {
	r := emptyCanaryWithAMatch(w, m)
	editRoutes(w, m, func(live []any) []any { return []any{live[0], parse(w, m.Rule("main", "/bar", "web"))} })
	w.Try(r, Hosts(0, toCanary()), router.ReasonNotReady)
	w.Expect("v1=100", marked("/bar"))
}

func anEmptyCanarysMatchSurvivesARename(w *World, m Mesh) {
	r := emptyCanaryWithAMatch(w, m)
	editRoutes(w, m, func(live []any) []any { return []any{live[0], jsontree.With(jsontree.Map(live[1]), "renamed", "name")} })
	w.Try(r, Hosts(0, toCanary()), router.ReasonEmptied)
	w.Expect("v1=100", Get("/foo"))
}

func anEmptyCanarysMatchGoesWhileStableSettles(w *World, m Mesh) {
	plain(w, m, "shared")
	w.Shift(w.Router(m), Clones("v1", "v2", 0, toCanary()))
	w.Scale("v2", 0)
	_, err := w.Router(m).Apply(w.Context(), Clones("old", "v1", 0, toCanary()))
	w.Must(err)
	w.Expect("old=100", marked("/"))
}

func aMatchThatNoRequestMeetsDrainsItsCanary(w *World, m Mesh) {
	w.Create(m.Object("web", m.Rule("", "/foo", "web")))
	w.Shift(w.Router(m), Hosts(0, toCanary()))
	result, err := w.Router(m).Apply(w.Context(), Hosts(0, router.Match{Path: &router.StringMatch{Prefix: "/bar"}}))
	w.Check(err == nil && result.Reason == router.ReasonDraining, "got %+v, %v", result, err)
	w.Expect("v1=100", marked("/foo"))
}

func aShadowedRouteIsJudgedWithItsOwnCopies(w *World) {
	m := Meshes()[0]
	w.Create(m.Object("web", m.Rule("first", "", "legacy=100", "web=0"), m.Rule("", "", "web")))
	r := w.Router(m, func(s *Setup) { s.Settings.NoDivert = true })
	w.Shift(r, Hosts(10, toCanary()))
	w.Scale("v1", 0)
	want := Hosts(10, toCanary())
	want.Canaries[0].RequestHeaders.Set = map[string]string{"x-track": "canary"}
	w.Try(r, want, router.ReasonEmptied)
}

func anEmptyCanarysCopyIsNotMovedToTheFront(w *World) {
	m := Meshes()[0]
	r := emptyCanaryWithAMatch(w, m)
	editRoutes(w, m, func(live []any) []any { return []any{live[1], live[0]} })
	w.Try(r, Hosts(0, toCanary()), router.ReasonNotReady)
	w.Expect("v1=100", marked("/foo"))
}

func aNewRouteDoesNotInheritALookalikesCopies(w *World) {
	m := Meshes()[0]
	w.Create(m.Object("web", m.Rule("main", "", "web")))
	r, want := w.Router(m, func(s *Setup) { s.Settings.NoDivert = true }), Hosts(50)
	want.Canaries[0].RequestHeaders.Set = map[string]string{"x-track": "canary"}
	w.Shift(r, want)
	w.Scale("v2", 0)
	editRoutes(w, m, func(live []any) []any { return append(live, parse(w, m.Rule("", "", "web"))) })
	w.Try(r, want, router.ReasonNotReady)
}

func aRenamedRouteKeepsTheCopyThatServes(w *World, m Mesh) {
	w.Create(m.Object("web", m.Rule("main", "", "web")))
	w.Shift(w.Router(m), Hosts(0, toCanary()))
	w.Scale("v1", 0)
	editRoutes(w, m, func(live []any) []any { return []any{live[0], jsontree.With(jsontree.Map(live[1]), "renamed", "name")} })
	_, err := w.Router(m).Finalize(w.Context())
	w.Must(err)
	w.Expect("v2=100", marked("/"))
}

// The copy's half for stable leads to the whole Service, and the user's route to a subset without pods.
func aCopyThatServesOutlastsItsAddress(w *World) {
	w.Create(`{apiVersion: networking.istio.io/v1, kind: DestinationRule, metadata: {name: shared, namespace: $NS},
  spec: {host: shared, subsets: [{name: v1, labels: {version: v1}}]}}` + "\n" + vs("http: [{route: [{destination: {host: shared, subset: v1}}]}]"))
	want := Clones("v2", "v1", 100, toCanary())
	want.Canaries[0].MatchPercent = ptr.To(50.0)
	w.Shift(w.Istio(), want)
	w.Scale("v1", 0)
	_, err := w.Istio().Apply(w.Context(), only("shared"))
	w.Must(err)
	w.Check(w.Where(marked("/")) != Nobody+"=100", "all matching requests are lost:\n%s", w.Snapshot())
}

// The copy for the header has a second match, to outrank the one for the mirrored path.
func aCopyThatServesOutlastsItsOverlap(w *World) {
	plain(w, Meshes()[1], "web")
	want := Hosts(0, toCanary())
	want.Canaries[0].Mirror = &router.Mirror{Percent: 10, Match: []router.Match{{Path: &router.StringMatch{Prefix: "/foo"}}}}
	w.Shift(w.Gateway(), want)
	w.Scale("v1", 0)
	w.Try(w.Gateway(), Hosts(0, toCanary()), router.ReasonUnserved)
	w.Expect("v2=100", marked("/"), marked("/foo"))
}
