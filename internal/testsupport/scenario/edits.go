package scenario

import (
	"strings"

	"github.com/trafficshift/trafficshift/internal/ptr"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

func editScenarios() []func(*World, Mesh) {
	return []func(*World, Mesh){
		aPromotionCommittedToTheChartIsTheUsers, aChangedPortIsStillStable, portsAreNeverGuessed, anAliasMayBeTheCanary,
		theRestOfAMatchAvoidsAnEmptyStable, aRouteThatListsTheCanaryIsNoCopyOfOurs,
		matchesThatAreKeptKeepTheirOrder, aRenamedRouteIsNotTakenForADeletedOne, aRouteThatGaveUpItsMatchIsHandedBack,
	}
}

func aPromotionCommittedToTheChartIsTheUsers(w *World, m Mesh) {
	w.Create(m.Object("web", m.Rule("", "", "web=80", "legacy=20")))
	w.Shift(w.Router(m), Hosts(50))
	w.Shift(w.Router(m), only("web-canary"))
	editRoutes(w, m, func([]any) []any { return []any{parse(w, m.Rule("", "", "web-canary=80", "legacy=20"))} })
	w.Shift(w.Router(m), only("web-canary"))
	w.Finalize(w.Router(m))
	w.Expect("old=20 v2=80")
}

func aChangedPortIsStillStable(w *World, m Mesh) {
	w.Create(m.Object("web", m.Rule("", "", "web=80", "legacy=20")))
	w.Shift(w.Router(m), Hosts(100))
	editRoutes(w, m, func(routes []any) []any {
		if m.Kind == "HTTPRoute" {
			jsontree.Map(jsontree.List(routes[0], "backendRefs")[0])["port"] = int64(81)
		} else {
			jsontree.Map(jsontree.List(routes[0], "route")[0], "destination")["port"] = kube.Tree{"number": int64(80)}
		}
		return routes
	})
	w.Finalize(w.Router(m))
	w.Expect("old=20 v1=80")
}

func portsAreNeverGuessed(w *World, m Mesh) {
	w.Create(strings.Replace(service("web", "v1"), "port: 80}", "port: 80}, {name: admin, port: 9090}", 1))
	w.Create(m.Object("web", strings.NewReplacer("host: web", "host: web, port: {number: 9090}", "port: 80", "port: 9090").Replace(m.Rule("", "", "web"))))
	w.Refuses(w.Router(m), Hosts(10), router.ErrInvalid, "9090")
	want := Hosts(10)
	want.Canaries[0].Port = 8080
	w.Refuses(w.Router(m), want, router.ErrInvalid, "8080")
	w.Shift(w.Router(m), router.Traffic{Stable: router.Backend{Service: "web", Port: 80}})
	w.Check(w.Route("web", Get("/")).Destinations[0].Port == 9090, "the user's port was changed:\n%s", w.Snapshot())
}

func anAliasMayBeTheCanary(w *World, m Mesh) {
	plain(w, m, "web")
	pong := only("web-canary")
	pong.Canaries = []router.Canary{{Service: "web", Percent: 10}}
	w.Shift(w.Router(m, func(s *Setup) { s.Settings.Aliases = []string{"web"} }), pong)
	w.Expect("v1=10 v2=90")
}

func theRestOfAMatchAvoidsAnEmptyStable(w *World, m Mesh) {
	plain(w, m, "web")
	w.Scale("v1", 0)
	want := Hosts(100, toCanary())
	want.Canaries[0].MatchPercent = ptr.To(50.0)
	w.Try(w.Router(m), want, router.ReasonNotReady)
	w.Expect("v2=100", marked("/"))
}

// The stored digest of weights cannot tell 90 and 10 from 80 and 0.
func aRouteThatListsTheCanaryIsNoCopyOfOurs(w *World, m Mesh) {
	w.Create(service("v1", "v1") + service("v2", "v2"))
	want := router.Traffic{Stable: router.Backend{Service: "v1"}, Canaries: []router.Canary{{Service: "v2", Percent: 10}}}
	added := m.Rule("added", "/foo", "v1=80", "legacy=20", "v2=0")
	w.Create(m.Object("web", added, m.Rule("", "", "v1")))
	both := w.Snapshot()
	plain(w, m, "v1")
	w.Shift(w.Router(m), want)
	editRoutes(w, m, func(live []any) []any { return append([]any{parse(w, added)}, live...) })
	w.Shift(w.Router(m), want)
	w.Restores(w.Router(m), both)
}

func matchesThatAreKeptKeepTheirOrder(w *World, m Mesh) {
	plain(w, m, "web")
	want := Hosts(10, toCanary())
	want.Canaries = append(want.Canaries, router.Canary{Service: "legacy", Percent: 10, Match: []router.Match{toCanary()}, MatchPercent: ptr.To(50.0)})
	w.Shift(w.Router(m), want)
	w.Scale("old", 0)
	next := only("web-canary")
	next.Canaries = []router.Canary{{Service: "legacy", Percent: 100}}
	w.Try(w.Router(m), next, router.ReasonDiverted)
	w.Expect("v2=100", marked("/"))
}

func aRenamedRouteIsNotTakenForADeletedOne(w *World, m Mesh) {
	w.Create(m.Object("web", m.Rule("renamed", "", "web=100")))
	after := w.Snapshot()
	w.Create(m.Object("web", m.Rule("deleted", "/foo", "web=100", "web-canary=0"), m.Rule("main", "", "web=100")))
	w.Shift(w.Router(m), Hosts(10))
	editRoutes(w, m, func(live []any) []any { return []any{jsontree.With(jsontree.Map(live[1]), "renamed", "name")} })
	w.Restores(w.Router(m), after)
}

func aRouteThatGaveUpItsMatchIsHandedBack(w *World, m Mesh) {
	w.Create(m.Object("web", m.Rule("", "", "web=100")) + m.Object("other", m.Rule("", "", "web=100")))
	w.Shift(w.Router(m), Hosts(10))
	editRoutes(w, m, func([]any) []any {
		return []any{parse(w, m.Rule("", "/foo", "web=90", "web-canary=10")), parse(w, m.Rule("", "", "web=100"))}
	})
	w.Shift(w.Router(m, func(s *Setup) { s.Objects = []string{"other"} }), Hosts(10))
	w.Expect("v1=100", Get("/"), Get("/foo"))
}
