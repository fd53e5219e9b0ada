package scenario

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

// These scenarios fail if what is the user's is lost, or if what is ours stays.

func usersScenarios() []func(*World, Mesh) {
	return []func(*World, Mesh){
		aPinIsUndoneWithoutItsRecord, aDisplacedLabelReturnsWithoutItsRecord, aCloneThatAnotherKindOfRouteNamesStays, aReplacedRouteToTheCanaryIsPickedUp,
	}
}

// weightedEntryScenarios are for the providers whose routes list their backends.
func weightedEntryScenarios() []func(*World, Mesh) {
	return []func(*World, Mesh){
		theUsersOwnSplitComesBack, aNewRouteWithItsOwnSplitIsTheUsers, anEditToOurEntrySurvives, anEditToTheSourceStillReachesOurEntry, ourEntryWithAnotherPortIsStillOurs,
	}
}

func traefikScenarios() []func(*World) {
	return []func(*World){eachOwnersOmittedEntriesAreItsOwn, anIdleEntryWithoutPodsIsLeftOut, anOmittedEntryReturnsWithoutItsRecord}
}

func theUsersOwnSplitComesBack(w *World, m Mesh) {
	w.Create(m.Object("web", m.Rule("", "", "web=90", "web-canary=10")))
	before := w.Snapshot()
	w.Shift(w.Router(m), Hosts(10))
	w.Shift(w.Router(m), Hosts(50))
	w.Restores(w.Router(m), before)
}

func aNewRouteWithItsOwnSplitIsTheUsers(w *World, m Mesh) {
	plain(w, m, "web")
	w.Shift(w.Router(m), Hosts(10))
	// Some of these have the same sum of digests as 90 and 10.
	for weight := 1; weight <= 9; weight++ {
		rule := m.Rule("", fmt.Sprint("/added", weight), fmt.Sprint("web=", 100-weight), fmt.Sprint("web-canary=", weight))
		editRoutes(w, m, func(live []any) []any {
			return append([]any{parse(w, strings.ReplaceAll(rule, "$HOST", "web."+w.Namespace))}, live...)
		})
	}
	w.Finalize(w.Router(m))
	for weight := 1; weight <= 9; weight++ {
		w.Expect(fmt.Sprintf("v1=%d v2=%d", 100-weight, weight), Get(fmt.Sprint("/added", weight)))
	}
}

// editEntry changes the entry of the last route that leads to a Service.
func editEntry(w *World, m Mesh, service string, edit func(entry kube.Tree)) {
	editRoutes(w, m, func(routes []any) []any {
		edit(entryOf(routes[len(routes)-1], service))
		return routes
	})
}

func entryOf(route any, service string) kube.Tree {
	for _, entry := range slices.Concat(jsontree.List(route, "route"), jsontree.List(route, "backendRefs"), jsontree.List(route, "services")) {
		if jsontree.String(entry, "name")+jsontree.String(entry, "destination", "host") == service {
			return jsontree.Map(entry)
		}
	}
	return nil
}

// withSetting gives an entry a field that mentions a word.
func withSetting(w *World, m Mesh, word string) func(kube.Tree) {
	return func(entry kube.Tree) {
		maps.Copy(entry, parse(w, map[string]string{
			"VirtualService": "headers: {request: {set: {x-note: " + word + "}}}",
			"HTTPRoute":      "filters: [{type: RequestHeaderModifier, requestHeaderModifier: {set: [{name: x-note, value: " + word + "}]}}]",
			"IngressRoute":   "serversTransport: " + word,
		}[m.Kind]))
	}
}

func canaryEntryHas(w *World, m Mesh, word string) bool {
	routes := jsontree.List(w.Get(m.Kind, "web"), "spec", m.Section)
	return strings.Contains(fmt.Sprint(entryOf(routes[len(routes)-1], "web-canary")), word)
}

func anEditToOurEntrySurvives(w *World, m Mesh) {
	before := plain(w, m, "web")
	w.Shift(w.Router(m), Hosts(10))
	editEntry(w, m, "web-canary", withSetting(w, m, "theirs"))
	w.Scale("v2", 0)
	w.Try(w.Router(m), Hosts(10), router.ReasonDiverted)
	w.Expect("v1=100")
	w.Scale("v2", 1)
	for _, want := range []router.Traffic{Hosts(50), only("web-canary")} {
		w.Shift(w.Router(m), want)
		w.Check(canaryEntryHas(w, m, "theirs"), "the edit is lost:\n%s", w.Snapshot())
	}
	w.Restores(w.Router(m), before)
}

func anEditToTheSourceStillReachesOurEntry(w *World, m Mesh) {
	plain(w, m, "web")
	w.Shift(w.Router(m), Hosts(10))
	for _, word := range []string{"first", "second"} {
		editEntry(w, m, "web", withSetting(w, m, word))
		w.Shift(w.Router(m), Hosts(10))
		w.Check(canaryEntryHas(w, m, word), "the canary lacks what stable has:\n%s", w.Snapshot())
	}
}

func ourEntryWithAnotherPortIsStillOurs(w *World, m Mesh) {
	w.Create(strings.Replace(service("web-canary", "v2"), "port: 80}", "port: 80}, {name: next, port: 81}", 1))
	before := plain(w, m, "web")
	for _, next := range []router.Traffic{only("web"), Hosts(50)} {
		w.Shift(w.Router(m), Hosts(100))
		editEntry(w, m, "web-canary", func(entry kube.Tree) {
			if destination := jsontree.Map(entry, "destination"); destination != nil {
				destination["port"] = kube.Tree{"number": int64(81)}
			} else {
				entry["port"] = int64(81)
			}
		})
		w.Shift(w.Router(m), next)
		w.Check(canaryEntryHas(w, m, "81") == (len(next.Canaries) > 0), "got\n%s", w.Snapshot())
		w.Restores(w.Router(m), before)
	}
}

func loseServiceRecord(w *World, service string) {
	w.Edit("Service", service, func(object kube.Tree) { delete(jsontree.Map(object, "metadata"), "annotations") })
}

func aPinIsUndoneWithoutItsRecord(w *World, m Mesh) {
	before := plain(w, m, "shared")
	w.Shift(w.Router(m), Clones("v1", "v2", 10))
	loseServiceRecord(w, "shared")
	w.Shift(w.Router(m), Clones("v1", "v2", 10))
	w.Restores(w.Router(m), before)
}

func aDisplacedLabelReturnsWithoutItsRecord(w *World, m Mesh) {
	before := plain(w, m, "web")
	w.Shift(w.Router(m), pinned("v2"))
	loseServiceRecord(w, "web")
	w.Restores(w.Router(m), before)
}

func aCloneThatAnotherKindOfRouteNamesStays(w *World, m Mesh) {
	plain(w, m, "shared")
	for _, other := range []Mesh{Nginx(), Meshes()[0], Meshes()[1]} {
		w.Shift(w.Router(m), Clones("v1", "v2", 0))
		w.Create(other.Object("preview", other.Rule("", "", "shared-canary")))
		w.Shift(w.Router(m), Clones("v1", "", 0))
		w.Check(w.Get("Service", "shared-canary") != nil, "the clone that a %s names is deleted", other.Kind)
		w.Delete(other.Kind, "preview")
		w.Advance(time.Minute)
		w.Shift(w.Router(m), Clones("v1", "", 0))
		w.Check(w.Get("Service", "shared-canary") == nil, "the clone outlives the %s", other.Kind)
	}
	w.Shift(w.Router(m), Clones("v1", "v2", 10))
	w.Create(Nginx().Object("preview", Nginx().Rule("", "", "shared-canary")))
	w.Finalize(w.Router(m))
	w.Check(w.Get("Service", "shared-canary") != nil, "Finalize has deleted it")
}

func aReplacedRouteToTheCanaryIsPickedUp(w *World, m Mesh) {
	plain(w, m, "web")
	back := only("web-canary")
	w.Shift(w.Router(m), Hosts(10))
	w.Shift(w.Router(m), back)
	back.Canaries = []router.Canary{{Service: "web", Percent: 10}}
	w.Shift(w.Router(m), back)
	plain(w, m, "web")
	w.Shift(w.Router(m), back)
	w.Expect("v1=10 v2=90")
}

func eachOwnersOmittedEntriesAreItsOwn(w *World) {
	m := Traefik()
	w.Create(service("third", "v3") + m.Object("web", m.Rule("", "", "web"), m.Rule("", "/other", "legacy")))
	w.Scale("v3", 1)
	first, second := w.Router(m), w.as(w.otherOwner("second"), m)
	w.Shift(first, Hosts(10))
	w.Shift(first, only("web-canary"))
	w.Shift(second, router.Traffic{Stable: router.Backend{Service: "legacy"}, Canaries: []router.Canary{{Service: "third", Percent: 100}}})
	w.Finalize(first, router.Keep())
	w.Finalize(second)
	w.Scale("v1", 0)
	w.Expect("v2=100")
	w.Expect("old=100", Get("/other"))
}

func anIdleEntryWithoutPodsIsLeftOut(w *World) {
	m := Traefik()
	w.Create(m.Object("web", m.Rule("", "", "web=100", "web-canary=0")))
	w.Shift(w.Router(m), Hosts(10))
	w.Shift(w.Router(m), only("web"))
	w.Scale("v2", 0)
	result := w.Finalize(w.Router(m))
	w.Check(strings.Contains(result.Message, "left without web-canary"), "got %+v", result)
	w.Expect("v1=100")
}

func anOmittedEntryReturnsWithoutItsRecord(w *World) {
	m := Traefik()
	w.Create(m.Object("web", m.Rule("", "", "web=100", "web-canary=0")))
	before := w.Snapshot()
	w.Shift(w.Router(m), Hosts(10))
	w.Shift(w.Router(m), only("web"))
	w.Edit(m.Kind, "web", func(object kube.Tree) {
		delete(jsontree.Map(object, "metadata", "annotations"), "trafficshift.dev/"+w.Owner.ClaimID("traefik"))
	})
	w.Restores(w.Router(m), before)
}
