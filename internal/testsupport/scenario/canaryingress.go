package scenario

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// These scenarios fail if a canary Ingress goes on taking requests when it should not.

func canaryIngressScenarios() []func(*World) {
	return []func(*World){
		aFinalizerKeepsNoShare, aCanaryIngressThatIsBeingDeletedIsStillAborted, aLateCreationIsUndone, aRenamedIngressLeavesNoCanary,
		withoutTheRightToDeleteItIsMadeIdle, aPredecessorsCanaryIsTakenOver, aPredecessorIsAbortedByTheFirstCall, aPredecessorWithOtherPathsIsRefused,
		aShadowedCanaryIngressNeverGetsItsTurn,
	}
}

// atHalf shifts to 50%, and returns the canary Ingress's name.
func atHalf(w *World) string {
	plain(w, Nginx(), "web")
	w.Shift(w.Router(Nginx()), Hosts(50, toCanary()))
	ingresses := w.List("Ingress")
	return jsontree.String(ingresses[slices.IndexFunc(ingresses, isCanaryIngress)], "metadata", "name")
}

func hold(w *World, ingress string) {
	w.Edit("Ingress", ingress, func(object kube.Tree) { jsontree.Map(object, "metadata")["finalizers"] = []any{"acme.io/hold"} })
}

func aFinalizerKeepsNoShare(w *World) {
	hold(w, atHalf(w))
	w.Shift(w.Router(Nginx()), only("web"))
	w.Expect("v1=100", Get("/"), marked("/"))
}

func aCanaryIngressThatIsBeingDeletedIsStillAborted(w *World) {
	canary := atHalf(w)
	hold(w, canary)
	w.Delete("Ingress", canary)
	w.Shift(w.Router(Nginx()), Hosts(10))
	w.Expect("v1=90 v2=10", Get("/"), marked("/"))
	w.Finalize(w.Router(Nginx()))
	w.Expect("v1=100")
}

func aLateCreationIsUndone(w *World) {
	late := w.Get("Ingress", atHalf(w))
	w.Shift(w.Router(Nginx()), only("web"))
	w.Shift(w.Router(Nginx()), Hosts(0)) // The record no longer names the canary Ingress.
	w.recreate(late, w.Namespace)
	w.Shift(w.Router(Nginx()), Hosts(0))
	w.Expect("v1=100", Get("/"), marked("/"))
}

func aRenamedIngressLeavesNoCanary(w *World) {
	atHalf(w)
	w.Delete("Ingress", "web")
	w.Create(strings.Replace(Nginx().Object("web", Nginx().Rule("", "", "web")), "name: web,", "name: renamed,", 1))
	w.fails(w.Router(Nginx()), only("web"), router.ErrNoRoute)
	w.Check(!slices.ContainsFunc(w.List("Ingress"), isCanaryIngress), "the canary Ingress is left")
}

func withoutTheRightToDeleteItIsMadeIdle(w *World) {
	atHalf(w)
	w.failRequests(http.MethodDelete, "/ingresses", http.StatusForbidden)
	w.fails(w.Router(Nginx()), only("web"), router.ErrForbidden)
	w.Expect("v1=100", Get("/"), marked("/"))
}

// predecessor leaves a canary Ingress at 30%, as another controller would.
func predecessor(w *World, rules ...string) {
	m := Nginx()
	w.Create(m.Object("web", m.Rule("", "", "web"), m.Rule("", "/old", "legacy")))
	annotations := fmt.Sprintf("name: theirs, annotations: {%s: 'true', %[1]s-weight: '30'},", canaryAnnotation)
	w.Create(strings.Replace(m.Object("web", append(rules, m.Rule("", "", "web-canary"))...), "name: web,", annotations, 1))
	w.Expect("v1=70 v2=30")
}

func adopting(s *Setup) { s.Settings.Adopt = true }

func aPredecessorsCanaryIsTakenOver(w *World) {
	predecessor(w)
	w.Refuses(w.Router(Nginx()), Hosts(20), router.ErrOwned, "Adopt")
	r := w.Router(Nginx(), adopting)
	w.Fault = func(_ *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		where := w.Where(Get("/"))
		w.Check(where == "v1=70 v2=30" || where == "v1=80 v2=20", "there is a gap: %s", where)
		return send()
	}
	result := w.Shift(r, Hosts(20))
	w.Check(len(result.Drift) == 0, "the drift is %v", result.Drift)
	w.Fault = nil
	for _, step := range []struct {
		want  router.Traffic
		where string
	}{{Hosts(20), "v1=80 v2=20"}, {only("web"), "v1=100"}, {Hosts(40), "v1=60 v2=40"}, {Hosts(100), "v2=100"}, {Hosts(5), "v1=95 v2=5"}} {
		w.Shift(r, step.want)
		w.Expect(step.where)
	}
	w.Finalize(r)
	w.Expect("v1=100")
	w.Check(len(w.List("Ingress")) == 2 && !strings.Contains(w.Snapshot(), "trafficshift"), "got\n%s", w.Snapshot())
}

func aPredecessorIsAbortedByTheFirstCall(w *World) {
	predecessor(w)
	w.Shift(w.Router(Nginx(), adopting), only("web"))
	w.Expect("v1=100")
}

func aPredecessorWithOtherPathsIsRefused(w *World) {
	predecessor(w, Nginx().Rule("", "/old", "shared"))
	w.Refuses(w.Router(Nginx(), adopting), Hosts(20), router.ErrOwned, "theirs")
}

// Two processes have raced, and left a second canary Ingress on the path. It counts as soon as the first is gone.
func aShadowedCanaryIngressNeverGetsItsTurn(w *World) {
	second := w.Get("Ingress", atHalf(w))
	metadata, path := jsontree.Map(second, "metadata"), jsontree.List(jsontree.List(second, "spec", "rules")[0], "http", "paths")[0]
	metadata["name"], jsontree.Map(path, "backend", "service")["name"] = jsontree.String(metadata, "name")+"-2", "legacy"
	for key := range jsontree.Map(metadata, "annotations") {
		if strings.HasPrefix(key, ownership.KeyPrefix) {
			delete(jsontree.Map(metadata, "annotations"), key)
		}
	}
	w.recreate(second, w.Namespace)
	w.Edit("Ingress", "web", func(object kube.Tree) { delete(jsontree.Map(object, "metadata"), "annotations") }) // The next call searches.
	w.Scale("old", 0)
	w.Shift(w.Router(Nginx()), only("web"))
	w.Expect("v1=100", Get("/"), marked("/"))
	w.Check(len(w.List("Ingress")) == 1, "got\n%s", w.Snapshot())
}
