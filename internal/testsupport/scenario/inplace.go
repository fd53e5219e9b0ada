package scenario

import (
	"maps"
	"strings"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/manifest"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// In these scenarios a mirror, a header edit or a cookie is put on the user's own route, and has to come off again.

func inPlaceScenarios() []func(*World, Mesh) {
	return []func(*World, Mesh){onlyAMatchMakesACopy, editsComeOffWithoutTheirRecord, anEditToTheRouteSurvivesOurs, editsReturnAfterAReapply, keepLeavesTheEditsToTheUser}
}

func editing(percent float64) router.Traffic {
	want := Hosts(percent)
	want.Canaries[0].RequestHeaders.Set = map[string]string{"x-track": "canary"}
	return want
}

func sticking(percent float64) router.Traffic {
	want := Hosts(percent)
	want.Sticky = &router.Sticky{Cookie: "side"}
	return want
}

// hasEdits reports whether any plain request is mirrored, or has a header added on its way in or out.
func hasEdits(w *World) bool {
	outcome := w.Route("web", Get("/"))
	found := len(outcome.Mirrors) > 0
	for _, d := range outcome.Destinations {
		found = found || len(d.RequestHeaders)+len(d.ResponseHeaders) > 0
	}
	return found
}

// expectOwnRoute checks that plain requests take the route that the user wrote.
func expectOwnRoute(w *World) {
	w.Helper()
	route := w.Route("web", Get("/")).Route
	w.Check(route != nil && !strings.Contains(jsontree.String(route, "name")+jsontree.String(route, "match"), "trafficshift"), "a copy takes them:\n%s", w.Snapshot())
}

func onlyAMatchMakesACopy(w *World, m Mesh) {
	before := plain(w, m, "web")
	for _, want := range []router.Traffic{mirrored(), sticking(30), editing(100)} {
		w.Shift(w.Router(m), want)
		w.Check(hasEdits(w), "%+v has no effect:\n%s", want, w.Snapshot())
		expectOwnRoute(w)
	}
	w.Shift(w.Router(m), Hosts(20))
	w.Check(!hasEdits(w), "an edit is left:\n%s", w.Snapshot())
	w.Shift(w.Router(m), mirrored())
	w.Restores(w.Router(m), before)
}

func editsComeOffWithoutTheirRecord(w *World, m Mesh) {
	plain(w, m, "web")
	for _, want := range []router.Traffic{mirrored(), sticking(30), editing(100)} {
		w.Shift(w.Router(m), want)
		w.Edit(m.Kind, "web", func(object kube.Tree) {
			maps.DeleteFunc(jsontree.Map(object, "metadata", "annotations"), func(key string, _ any) bool { return key != manifest.OmittedAnnotation })
		})
		w.Shift(w.Router(m), only("web"))
		w.Expect("v1=100")
		w.Check(!hasEdits(w), "%+v is left:\n%s", want, w.Snapshot())
	}
}

func anEditToTheRouteSurvivesOurs(w *World, m Mesh) {
	field, value := "headers", any(parse(w, "response: {set: {x-theirs: kept}}"))
	switch m {
	case Meshes()[1]:
		field, value = "filters", parse(w, "{type: ResponseHeaderModifier, responseHeaderModifier: {set: [{name: x-theirs, value: kept}]}}")
	case Traefik():
		field, value = "middlewares", parse(w, "name: theirs")
		w.Create("{apiVersion: traefik.io/v1alpha1, kind: Middleware, metadata: {name: theirs, namespace: $NS}, spec: {headers: {customResponseHeaders: {x-theirs: kept}}}}")
	}
	for _, want := range []router.Traffic{mirrored(), editing(100)} {
		plain(w, m, "web")
		w.Shift(w.Router(m), want)
		w.Edit(m.Kind, "web", func(object kube.Tree) {
			route := jsontree.Map(jsontree.List(object, "spec", m.Section)[0])
			if route[field] = append(jsontree.List(route, field), value); field == "headers" {
				route[field] = value
			}
		})
		w.Finalize(w.Router(m))
		outcome := w.Route("web", Get("/"))
		d := outcome.Destinations[0]
		w.Check(d.ResponseHeaders["x-theirs"] == "kept" && len(d.RequestHeaders)+len(outcome.Mirrors) == 0, "got\n%s", w.Snapshot())
		w.Expect("v1=100")
	}
}

func editsReturnAfterAReapply(w *World, m Mesh) {
	before := plain(w, m, "web")
	w.Shift(w.Router(m), mirrored())
	editRoutes(w, m, func([]any) []any {
		return []any{parse(w, strings.ReplaceAll(m.Rule("", "", "web"), "$HOST", "web."+w.Namespace))}
	})
	result := w.Shift(w.Router(m), mirrored())
	w.Check(len(w.Route("web", Get("/")).Mirrors) == 1 && len(result.Drift) > 0, "the drift is %v, and it has\n%s", result.Drift, w.Snapshot())
	w.Restores(w.Router(m), before)
}

func keepLeavesTheEditsToTheUser(w *World, m Mesh) {
	plain(w, m, "web")
	w.Shift(w.Router(m), mirrored())
	w.Finalize(w.Router(m), router.Keep())
	w.Check(hasEdits(w) && !strings.Contains(w.Snapshot(), ownership.KeyPrefix), "got\n%s", w.Snapshot())
}
