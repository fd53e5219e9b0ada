package scenario

import (
	"math"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

func weightScenarios() []func(*World, Mesh) {
	return []func(*World, Mesh){
		aStepIsOneWriteAndDoneAtOnce, sharesAreExactToAHundredth, thePoolKeepsTheUsersTotal, listedEntriesAreUsedAndKept,
		everyRouteToStableShifts, onlyNamedRoutesShift, selectingNothingIsAnError, usersEditsInMidRolloutSurvive,
		aChangedTotalIsTheUsers, aChangedMatchIsStillOurRoute, wipedRoutesAreRestoredOnce, aLostRecordIsWorkedOutAgain,
		withoutARecordFinalizeGivesThePoolToStable, pingAndPongShiftTheSameRoutes, aliasesCountAsStable, badInputWritesNothing,
		aDroppedObjectIsReleased, keepLeavesTheRouting, planIsWhatApplyDoes, observeKeepsAskedApart,
	}
}

func aStepIsOneWriteAndDoneAtOnce(w *World, m Mesh) {
	before := plain(w, m, "web")
	for _, percent := range []float64{5, 25, 50} {
		result, err := w.Router(m).Apply(w.Context(), Hosts(percent))
		w.Must(err)
		writes := w.Writes()
		w.Check(result.Done && len(writes) == 1 && len(result.Changes) == 1, "at %v%%: %+v after %v", percent, result, writes)
	}
	w.Expect("v1=50 v2=50")
	w.Restores(w.Router(m), before)
}

func sharesAreExactToAHundredth(w *World, m Mesh) {
	before, want := plain(w, m, "web"), Hosts(0.01)
	want.Canaries = append(want.Canaries, router.Canary{Service: "legacy", Percent: 33.33})
	w.Shift(w.Router(m), want)
	w.Expect("old=33.33 v1=66.66 v2=0.01")
	w.Restores(w.Router(m), before)
}

func thePoolKeepsTheUsersTotal(w *World, m Mesh) {
	w.Create(m.Object("web", m.Rule("", "", "web=80", "legacy=20")))
	before, r := w.Snapshot(), w.Router(m)
	w.Shift(r, Hosts(10))
	w.Expect("old=20 v1=72 v2=8")
	w.Shift(r, Hosts(0.5))
	w.Expect("old=20 v1=79.6 v2=0.4")
	w.Shift(r, Hosts(100))
	w.Expect("old=20 v2=80")
	w.Restores(r, before)
}

func entriesOf(w *World, m Mesh, index int) []any {
	route := jsontree.List(w.Get(m.Kind, "web"), "spec", m.Section)[index]
	return slices.Concat(jsontree.List(route, "route"), jsontree.List(route, "backendRefs"))
}

func listedEntriesAreUsedAndKept(w *World, m Mesh) {
	w.Create(m.Object("web", m.Rule("", "", "web=100", "web-canary=0")))
	before := w.Snapshot()
	w.Shift(w.Router(m), Hosts(30))
	w.Expect("v1=70 v2=30")
	w.Check(len(entriesOf(w, m, 0)) == 2, "an entry was added:\n%s", w.Snapshot())
	w.Restores(w.Router(m), before)
}

func threeRoutes(w *World, m Mesh) string {
	w.Create(m.Object("web", m.Rule("foo", "/foo", "web"), m.Rule("bar", "/bar", "legacy"), m.Rule("baz", "/baz", "web")))
	return w.Snapshot()
}

func everyRouteToStableShifts(w *World, m Mesh) {
	before := threeRoutes(w, m)
	w.Shift(w.Router(m), Hosts(10))
	w.Expect("v1=90 v2=10", Get("/foo"), Get("/baz"))
	w.Expect("old=100", Get("/bar"))
	w.Restores(w.Router(m), before)
}

func routes(names ...string) func(*Setup) { return func(s *Setup) { s.Routes = names } }

func onlyNamedRoutesShift(w *World, m Mesh) {
	threeRoutes(w, m)
	w.Refuses(w.Router(m, routes("foo", "typo")), Hosts(10), router.ErrNoRoute, "typo", "foo, bar, baz")
	w.Refuses(w.Router(m, routes("bar")), Hosts(10), router.ErrNoRoute, "bar")
	w.Shift(w.Router(m, routes("foo")), Hosts(10))
	w.Expect("v1=90 v2=10", Get("/foo"))
	w.Expect("v1=100", Get("/baz"))
	w.Shift(w.Router(m, routes("baz")), Hosts(10))
	w.Expect("v1=100", Get("/foo"))
	w.Expect("v1=90 v2=10", Get("/baz"))
}

func selectingNothingIsAnError(w *World, m Mesh) {
	w.Refuses(w.Router(m), Hosts(10), router.ErrNoRoute, "web", "does not exist")
	plain(w, m, "legacy")
	w.Refuses(w.Router(m), Hosts(10), router.ErrNoRoute, "legacy")
}

func editRoutes(w *World, m Mesh, edit func(routes []any) []any) {
	w.Edit(m.Kind, "web", func(object kube.Tree) {
		jsontree.Map(object, "spec")[m.Section] = edit(jsontree.List(object, "spec", m.Section))
	})
}

func usersEditsInMidRolloutSurvive(w *World, m Mesh) {
	field, value := "timeout", any("7s")
	if m.Kind == "HTTPRoute" {
		field, value = "timeouts", kube.Tree{"request": "7s"}
	}
	edit := func(routes []any) []any {
		jsontree.Map(routes[len(routes)-1])[field] = value
		return append([]any{parse(w, m.Rule("", "/bar", "legacy"))}, routes...)
	}
	plain(w, m, "web")
	editRoutes(w, m, edit)
	edited := w.Snapshot()

	plain(w, m, "web")
	w.Shift(w.Router(m), Hosts(10, toCanary()))
	editRoutes(w, m, edit)
	result := w.Shift(w.Router(m), Hosts(20, toCanary()))
	w.Check(len(result.Drift) == 0, "the user's own edits are not drift: %v", result.Drift)
	w.Expect("v1=80 v2=20")
	w.Expect("old=100", marked("/bar"))
	w.Check(w.Route("web", marked("/")).Route[field] != nil, "the copy lacks the user's timeout")
	w.Restores(w.Router(m), edited)
}

func aChangedTotalIsTheUsers(w *World, m Mesh) {
	w.Create(m.Object("web", m.Rule("", "", "web=30", "legacy=70")))
	edited := w.Snapshot()
	w.Create(m.Object("web", m.Rule("", "", "web=80", "legacy=20")))
	w.Shift(w.Router(m), Hosts(10))
	editRoutes(w, m, func(routes []any) []any {
		entries := slices.Concat(jsontree.List(routes[0], "route"), jsontree.List(routes[0], "backendRefs"))
		jsontree.Map(entries[0])["weight"], jsontree.Map(entries[1])["weight"] = int64(22), int64(70)
		return routes
	})
	w.Shift(w.Router(m), Hosts(10))
	w.Expect("old=70 v1=27 v2=3")
	w.Restores(w.Router(m), edited)
}

func aChangedMatchIsStillOurRoute(w *World, m Mesh) {
	w.Create(m.Object("web", m.Rule("", "/bar", "web")))
	edited := w.Snapshot()
	w.Create(m.Object("web", m.Rule("", "/foo", "web")))
	w.Shift(w.Router(m), Hosts(10))
	editRoutes(w, m, func(routes []any) []any {
		for key, value := range parse(w, m.Rule("", "/bar")) {
			if strings.HasPrefix(key, "match") {
				jsontree.Map(routes[0])[key] = value
			}
		}
		return routes
	})
	w.Restores(w.Router(m), edited)
}

func wipedRoutesAreRestoredOnce(w *World, m Mesh) {
	before := plain(w, m, "web")
	w.Shift(w.Router(m), Hosts(10, toCanary()))
	shifted := w.Snapshot()
	editRoutes(w, m, func([]any) []any { return []any{parse(w, m.Rule("", "", "web"))} })
	result := w.Shift(w.Router(m), Hosts(10, toCanary()))
	w.Check(len(result.Changes) == 1 && len(result.Drift) == 1 && w.Snapshot() == shifted, "got %+v\n%s", result, w.Snapshot())
	w.Restores(w.Router(m), before)

	before = plain(w, m, "shared")
	w.Shift(w.Router(m), Clones("v1", "v2", 10))
	plain(w, m, "shared")
	result = w.Shift(w.Router(m), Clones("v1", "v2", 10))
	edits := slices.DeleteFunc(slices.Clone(result.Changes), func(step diff.Step) bool { return len(step.Changes) == 0 })
	w.Check(len(edits) == 1 && len(result.Drift) == 1, "after a replacement: %+v", result)
	w.Restores(w.Router(m), before)
}

func wipe(w *World, m Mesh, fields ...string) {
	w.Edit(m.Kind, "web", func(object kube.Tree) {
		for _, field := range fields {
			delete(jsontree.Map(object, "metadata"), field)
		}
	})
}

func aLostRecordIsWorkedOutAgain(w *World, m Mesh) {
	for _, fields := range [][]string{{"annotations"}, {"annotations", "labels"}} {
		w.Create(m.Object("web", m.Rule("", "", "web=80", "legacy=20")))
		w.Shift(w.Router(m), Hosts(10, toCanary()))
		wipe(w, m, fields...)
		result := w.Shift(w.Router(m), Hosts(50, toCanary()))
		w.Check(len(result.Drift) == 1, "without %v, the drift is %v", fields, result.Drift)
		w.Check(len(jsontree.List(w.Get(m.Kind, "web"), "spec", m.Section)) == 2, "there are duplicates:\n%s", w.Snapshot())
		w.Expect("old=20 v1=40 v2=40")
		w.Finalize(w.Router(m))
		w.Expect("old=20 v1=80", Get("/"), marked("/"))
	}
}

func withoutARecordFinalizeGivesThePoolToStable(w *World, m Mesh) {
	for _, fields := range [][]string{{"annotations"}, {"annotations", "labels"}} {
		plain(w, m, "web")
		w.Shift(w.Router(m), Hosts(10, toCanary()))
		wipe(w, m, fields...)
		w.Finalize(w.Router(m))
		w.Expect("v1=100", Get("/"), marked("/"))
		w.Check(!strings.Contains(w.Snapshot(), "trafficshift"), "something is left:\n%s", w.Snapshot())
	}
}

func pingAndPongShiftTheSameRoutes(w *World, m Mesh) {
	before, r := plain(w, m, "web"), w.Router(m)
	w.Shift(r, Hosts(50))
	w.Shift(r, only("web-canary"))
	w.Expect("v2=100")
	back := only("web-canary")
	back.Canaries = []router.Canary{{Service: "web", Percent: 25}}
	w.Shift(r, back)
	w.Expect("v1=25 v2=75")
	w.Shift(r, only("web"))
	w.Expect("v1=100")
	w.Restores(r, before)
}

func aliasesCountAsStable(w *World, m Mesh) {
	before := plain(w, m, "shared")
	r := w.Router(m, func(s *Setup) { s.Settings.Aliases = []string{"shared"} })
	w.Shift(r, Hosts(10))
	w.Expect("v1=90 v2=10")
	w.Restores(r, before)
}

func badInputWritesNothing(w *World, m Mesh) {
	plain(w, m, "web")
	with := func(canaries ...router.Canary) router.Traffic {
		return router.Traffic{Stable: router.Backend{Service: "web"}, Canaries: canaries}
	}
	for _, bad := range []struct {
		want  router.Traffic
		field string
	}{
		{Hosts(-1), "Canaries[0].Percent"}, {Hosts(101), "Canaries[0].Percent"}, {Hosts(math.NaN()), "Canaries[0].Percent"},
		{with(router.Canary{Service: "a", Percent: 60}, router.Canary{Service: "b", Percent: 50}), "Canaries"},
		{only(""), "Stable.Service"}, {only("../secrets"), "Stable.Service"}, {with(router.Canary{}), "Canaries[0].Service"},
		{with(router.Canary{Service: "web"}), "Canaries[0]"},
		{with(router.Canary{Service: "a", Revision: map[string]string{"a b": "c"}}), "Canaries[0].Revision"},
		{Hosts(0, router.Match{}), "Canaries[0].Match[0]"},
		{Hosts(0, router.Match{Headers: map[string]router.StringMatch{"a": {Regex: "("}}}), "Canaries[0].Match[0].Headers"},
		{Hosts(0, Header("a", "b\r\nc: d")), "Canaries[0].Match[0].Headers"},
	} {
		err := w.Refuses(w.Router(m), bad.want, router.ErrInvalid)
		w.Check(strings.HasPrefix(err.Field, bad.field), "%v does not name %s", &err, bad.field)
	}
	w.Refuses(w.Router(m), Hosts(0.001), router.ErrUnsupported, "Percent")
}

func aDroppedObjectIsReleased(w *World, m Mesh) {
	w.Create(m.Object("other", m.Rule("", "", "web")))
	before := plain(w, m, "web")
	spec := jsontree.Seed.Value(w.Get(m.Kind, "other")["spec"])
	w.Shift(w.Router(m, func(s *Setup) { s.Objects = []string{"web", "other"} }), Hosts(10))
	w.Check(len(w.Route("other", Get("/")).Destinations) == 2, "the second object did not shift")
	w.Shift(w.Router(m), Hosts(10))
	other := w.Get(m.Kind, "other")
	w.Check(jsontree.Seed.Value(other["spec"]) == spec && jsontree.Get(other, "metadata", "labels") == nil, "it is not as it was: %v", other)
	w.Restores(w.Router(m), before)
}

func keepLeavesTheRouting(w *World, m Mesh) {
	plain(w, m, "shared")
	w.Shift(w.Router(m), Clones("v1", "v2", 10, toCanary()))
	w.Finalize(w.Router(m), router.Keep())
	w.Expect("v1=90 v2=10")
	w.Expect("v2=100", marked("/"))
	w.Check(!strings.Contains(w.Snapshot(), ownership.KeyPrefix), "a claim is left:\n%s", w.Snapshot())
}

func planIsWhatApplyDoes(w *World, m Mesh) {
	plain(w, m, "shared")
	for _, want := range []router.Traffic{Clones("v1", "v2", 10, toCanary()), Clones("v1", "old", 50), Clones("old", "", 0)} {
		w.Writes()
		plan, err := w.Router(m).Plan(w.Context(), want)
		w.Must(err)
		w.Check(len(w.Writes()) == 0, "Plan wrote")
		done := w.Shift(w.Router(m), want).Changes
		w.Check(plan.String() == done.String(), "planned\n%s\nand did\n%s", plan, done)
	}
}

func observeKeepsAskedApart(w *World, m Mesh) {
	w.Create(m.Object("web", m.Rule("bar", "/bar", "legacy"), m.Rule("main", "", "web")))
	w.Scale("v2", 0)
	w.Try(w.Router(m), Hosts(10), router.ReasonNotReady)
	seen, err := w.Router(m).Observe(w.Context())
	w.Must(err)
	w.Check(seen.Asked.Equal(Hosts(10)) && len(seen.Routes) == 2 && !seen.Routes[0].Managed && seen.Routes[1].Managed, "got %+v", seen)
	shares := seen.Routes[1].Shares
	w.Check(len(shares) == 1 && shares[0].Backend.Service == "web" && shares[0].Percent == 100, "got %+v", shares)
}
