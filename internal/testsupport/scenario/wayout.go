package scenario

import (
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/trafficshift/trafficshift/internal/ptr"

	networkingv1beta1 "istio.io/client-go/pkg/apis/networking/v1beta1"

	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

// These scenarios put something in the way of an abort or a diversion.

func wayOutScenarios() []func(*World, Mesh) {
	return []func(*World, Mesh){
		noObstacleBlocksTheWayOut, aRecordFromTheFutureBlocksNothing, aRefusalByOneMemberBlocksNoDiversion,
		anAbortThroughCombineIsFinishedLater, anObjectThatLeftTheConfigHasAWayOut, theWayOutIsTriedAgainOrReported, aFullObjectHasAWayOut,
	}
}

func istioWayOutScenarios() []func(*World) {
	return []func(*World){
		noWaitKeepsTrafficOnAnEmptyStable, onlyRequestsThatFailSkipTheWait, aNewSubsetIsNotRemovedAtOnce, aBrokenHookBlocksNoAbort,
		theWayOutMayNeedANewSubset, aSubsetMadeOnTheWayOutIsNotForgotten, aTemplateStillAppliesAfterAWayOutWithoutIt,
		aGeneratedRouteKeepsItsCopyWithoutItsTemplate,
	}
}

func noWaitKeepsTrafficOnAnEmptyStable(w *World) {
	plain(w, Meshes()[0], "shared")
	w.Shift(w.Istio(), Subsets("v1", "", 0))
	w.Scale("v1", 0)
	_, err := w.Istio().Apply(w.Context(), Subsets("v2", "", 0))
	w.Must(err)
	w.Expect("v2=100")
}

func noObstacleBlocksTheWayOut(w *World, m Mesh) {
	obstacles := []struct {
		name string
		put  func()
		want error
	}{
		{"is deleted", func() { w.Delete(m.Kind, "other") }, router.ErrNoRoute},
		{"no longer leads to stable", func() { w.Create(m.Object("other", m.Rule("", "", "legacy"))) }, router.ErrNoRoute},
		{"has a record of a later format", func() {
			w.Edit(m.Kind, "other", func(object kube.Tree) {
				annotations := jsontree.Map(object, "metadata", "annotations")
				for key, text := range jsontree.Strings(annotations) {
					annotations[key] = strings.Replace(text, `"format":`, `"format":99`, 1)
				}
			})
		}, router.ErrRecord},
	}
	ways := []struct {
		name string
		want router.Traffic
		// canaryPods is how many are left.
		canaryPods int
		opts       []router.Option
	}{
		{"a diversion", Hosts(50), 0, nil}, {"an abort", only("web"), 1, nil}, {"a forced abort", only("web"), 0, []router.Option{router.Force()}},
	}
	r := w.Router(m, func(s *Setup) { s.Objects = []string{"other", "web"} })
	for _, obstacle := range obstacles {
		for _, way := range ways {
			w.Create(m.Object("other", m.Rule("", "", "web")))
			plain(w, m, "web")
			w.Scale("v2", 1)
			w.Shift(r, Hosts(50))
			obstacle.put()
			w.Scale("v2", way.canaryPods)
			result, err := r.Apply(w.Context(), way.want, way.opts...)
			w.Check(errors.Is(err, obstacle.want) && len(result.Changes) > 0 && w.Where(Get("/")) == "v1=100",
				"%s while the other object %s: got %v and %s, after:\n%s", way.name, obstacle.name, err, w.Where(Get("/")), result.Changes)
		}
	}
}

func aRecordFromTheFutureBlocksNothing(w *World, m Mesh) {
	w.Unwatch() // The watchdog's own times are ahead of the clock too.
	plain(w, m, "shared")
	w.Shift(w.Router(m), Clones("v1", "v2", 10))
	w.Advance(-3 * time.Minute)
	result, err := w.Router(m).Apply(w.Context(), Clones("v1", "v2", 10))
	w.Check(err == nil && result.Done, "a wait that had ended is open again: %+v, %v", result, err)

	w.Advance(6 * time.Minute)
	_, err = w.Router(m).Apply(w.Context(), Clones("v1", "old", 10)) // This starts a drain.
	w.Must(err)
	w.Advance(-3 * time.Minute)
	plan, err := w.Router(m).Plan(w.Context(), Clones("v1", "", 0))
	w.Check(err == nil && len(plan) > 0, "Plan gives %v:\n%s", err, plan)
	combined, err := router.Combine(router.Member{Name: "mesh", Router: w.Router(m)})
	w.Must(err)
	start := w.Now()
	w.Shift(combined, Clones("v1", "", 0))
	w.Check(w.Now().Sub(start) <= router.DefaultSettle, "the abort took %v", w.Now().Sub(start))
	w.Expect("v1=100")
}

func aRefusalByOneMemberBlocksNoDiversion(w *World, m Mesh) {
	w.Create(m.Object("other", m.Rule("", "", "web")))
	plain(w, m, "web")
	other := w.Router(m, func(s *Setup) { s.Objects, s.Settings.Name = []string{"other"}, "other" })
	combined, err := router.Combine(router.Member{Name: "other", Router: other}, router.Member{Name: "web", Router: w.Router(m)})
	w.Must(err)
	w.Shift(combined, Hosts(10))
	w.Delete(m.Kind, "other")
	w.Refuses(combined, Hosts(50), router.ErrNoRoute)

	w.Scale("v2", 0)
	_, err = combined.Apply(w.Context(), Hosts(50))
	w.Check(errors.Is(err, router.ErrNoRoute), "got %v", err)
	w.Expect("v1=100")
}

// The route for /foo is re-applied, and so serves from every version while the other has no pods.
func onlyRequestsThatFailSkipTheWait(w *World) {
	w.Unwatch() // It would allow any request onto a subset that has rescued some.
	m := Meshes()[0]
	w.Create(m.Object("web", m.Rule("foo", "/foo", "shared"), m.Rule("main", "", "shared")))
	w.Shift(w.Istio(), Subsets("v1", "", 0))
	w.Scale("v1", 0)
	editRoutes(w, m, func(live []any) []any { return []any{parse(w, m.Rule("foo", "/foo", "shared")), live[1]} })
	for range 2 {
		_, err := w.Istio().Apply(w.Context(), Subsets("v2", "", 0))
		w.Must(err)
		w.Expect("v2=100")
		w.Expect("old+v2=100", Get("/foo"))
	}
	w.Shift(w.Istio(), Subsets("v2", "", 0))
	w.Expect("v2=100", Get("/foo"))
}

// Another process may be about to route to a new subset without waiting, to get off an empty backend.
func aNewSubsetIsNotRemovedAtOnce(w *World) {
	plain(w, Meshes()[0], "shared")
	w.Shift(w.Istio(), Subsets("v1", "", 0))
	for _, want := range []router.Traffic{Subsets("v1", "v2", 10), Subsets("v1", "", 0)} {
		_, err := w.Istio().Apply(w.Context(), want)
		w.Must(err)
		w.Check(strings.Contains(w.Snapshot(), "name: v2-"), "the subset is gone")
	}
	w.Shift(w.Istio(), Subsets("v1", "", 0))
	w.Check(!strings.Contains(w.Snapshot(), "name: v2-"), "the subset stays")
}

func anAbortThroughCombineIsFinishedLater(w *World, m Mesh) {
	w.Create(m.Object("other", m.Rule("", "", "web")) + m.Object("first", m.Rule("", "", "web")))
	plain(w, m, "web")
	other := w.Router(m, func(s *Setup) { s.Objects, s.Settings.Name = []string{"other"}, "other" })
	web := w.Router(m, func(s *Setup) { s.Objects = []string{"first", "web"} })
	combined, err := router.Combine(router.Member{Name: "other", Router: other}, router.Member{Name: "web", Router: web})
	w.Must(err)
	w.Shift(combined, Hosts(50))
	w.Delete(m.Kind, "other")
	w.failWritesTo("web", -1, http.StatusInternalServerError)
	_, err = combined.Apply(w.Context(), only("web"))
	w.Check(errors.Is(err, router.ErrRetry), "got %v", err)
	w.Fault = nil
	_, err = combined.Apply(w.Context(), only("web"))
	w.Check(errors.Is(err, router.ErrNoRoute), "got %v", err)
	w.Expect("v1=100")
}

// failWritesTo answers a number of writes to objects of a name with a status, or all if it is negative.
func (w *World) failWritesTo(name string, times, status int) {
	w.Fault = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if request.Method != http.MethodPut || !strings.HasSuffix(request.URL.Path, "/"+name) || times == 0 {
			return send()
		}
		times--
		return &http.Response{StatusCode: status, Body: http.NoBody}, nil
	}
}

func anObjectThatLeftTheConfigHasAWayOut(w *World, m Mesh) {
	plain(w, m, "web")
	w.Shift(w.Router(m), Hosts(50))
	_, err := w.Router(m, func(s *Setup) { s.Objects = []string{"absent"} }).Apply(w.Context(), only("web"))
	w.Check(errors.Is(err, router.ErrNoRoute), "got %v", err)
	w.Expect("v1=100")
}

func theWayOutIsTriedAgainOrReported(w *World, m Mesh) {
	plain(w, m, "web")
	w.Shift(w.Router(m), Hosts(50))
	r := w.Router(m, func(s *Setup) { s.Objects = []string{"absent", "web"} })
	w.failWritesTo("web", -1, http.StatusInternalServerError)
	_, err := r.Apply(w.Context(), only("web"))
	w.Check(errors.Is(err, router.ErrNoRoute) && errors.Is(err, router.ErrRetry), "got %v", err)
	w.failWritesTo("web", 1, http.StatusConflict)
	_, err = r.Apply(w.Context(), only("web"))
	w.Check(errors.Is(err, router.ErrNoRoute) && !errors.Is(err, router.ErrRetry), "got %v", err)
	w.Expect("v1=100")
}

func aBrokenHookBlocksNoAbort(w *World) {
	before, template := w.Snapshot(), w.Template(bareTemplate)
	w.Shift(w.Istio(template), Hosts(50, toCanary()))
	broken := errors.New("broken")
	_, err := w.Istio(template, func(c *istio.Config) {
		c.Hook.VirtualService = kube.HookOf(func(*networkingv1beta1.VirtualService) error { return broken })
	}).Apply(w.Context(), only("web"))
	w.Check(errors.Is(err, broken), "got %v", err)
	w.Expect("v1=100", Get("/"), marked("/"))
	w.Shift(w.Istio(template), Hosts(10))
	w.Restores(w.Istio(template), before)
}

const filler = "example.com/filler"

// fill leaves the route object web no room for longer annotations.
func fill(w *World, m Mesh) {
	w.Edit(m.Kind, "web", func(object kube.Tree) {
		annotations, room := jsontree.Map(object, "metadata", "annotations"), 256<<10-len(filler)
		for key, value := range jsontree.Strings(annotations) {
			room -= len(key) + len(value)
		}
		annotations[filler] = strings.Repeat("x", room)
	})
}

func aFullObjectHasAWayOut(w *World, m Mesh) {
	before := plain(w, m, "web")
	want := Hosts(10)
	want.Canaries = append(want.Canaries, router.Canary{Service: "legacy", Percent: 10})
	w.Shift(w.Router(m), want)
	fill(w, m)
	w.Scale("old", 0)
	want.Canaries[0].RequestHeaders.Set = map[string]string{"x-long": strings.Repeat("x", 1000)}
	_, err := w.Router(m).Apply(w.Context(), want)
	w.Check(errors.Is(err, router.ErrUnsupported) && !strings.Contains(w.Where(Get("/")), Nobody), "got %v, and %s", err, w.Where(Get("/")))

	// The record is now too short to say what was asked, and an abort is one all the same.
	_, err = w.Router(m, func(s *Setup) { s.Objects = []string{"absent", "web"} }).Apply(w.Context(), only("web"))
	w.Check(errors.Is(err, router.ErrNoRoute), "got %v", err)
	w.Expect("v1=100")
	w.Edit(m.Kind, "web", func(object kube.Tree) { delete(jsontree.Map(object, "metadata", "annotations"), filler) })
	w.Restores(w.Router(m), before)
}

func theWayOutMayNeedANewSubset(w *World) {
	m := Meshes()[0]
	w.Create(m.Object("other", m.Rule("", "", "shared")))
	routeBySubset(w, "")
	r := w.Router(m, func(s *Setup) { s.Objects = []string{"web", "other"} })
	w.Scale("v3", 1)
	w.Shift(r, Subsets("v1", "v2", 0))
	w.Scale("v1", 0)
	w.Delete(m.Kind, "other")
	_, err := r.Apply(w.Context(), Subsets("v3", "", 0))
	w.Check(errors.Is(err, router.ErrNoRoute), "got %v", err)
	w.Expect("v3=100")
}

func aSubsetMadeOnTheWayOutIsNotForgotten(w *World) {
	m := Meshes()[0]
	plain(w, m, "web")
	w.Shift(w.Istio(), Hosts(10))
	w.Shift(w.Istio(), only("web"))
	fill(w, m)
	w.Scale("v1", 0)
	made := false
	w.Fault = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if made {
			return nil, errors.New("the process has died")
		}
		made = isWriteTo(request, "DestinationRule")
		return send()
	}
	_, err := w.Istio().Apply(w.Context(), Subsets("v2", "", 0))
	w.Check(err != nil && made, "got %v\n%s", err, w.Snapshot())
	w.Fault = nil
	w.Scale("v1", 1)
	w.Edit(m.Kind, "web", func(object kube.Tree) { delete(jsontree.Map(object, "metadata", "annotations"), filler) })
	w.Shift(w.Istio(), only("web"))
	w.Check(len(w.List("DestinationRule")) == 0, "the subset is left:\n%s", w.Snapshot())
}

func aTemplateStillAppliesAfterAWayOutWithoutIt(w *World) {
	template := w.Template("spec: {hosts: [web], http: [{route: [{destination: {host: legacy}}]}]}")
	w.Shift(w.Istio(template), only("legacy"))
	w.Shift(w.Istio(template), Hosts(10))
	_, err := w.Istio(template, func(c *istio.Config) {
		c.Hook.VirtualService = kube.HookOf(func(*networkingv1beta1.VirtualService) error { return errors.New("broken") })
	}).Apply(w.Context(), only("web"))
	w.Check(errors.Is(err, router.ErrInvalid), "got %v", err)
	w.Shift(w.Istio(template), Hosts(20))
	w.Expect("v1=80 v2=20")
}

// At 100% the generated route lists only the canary, so it does not look like the template's.
func aGeneratedRouteKeepsItsCopyWithoutItsTemplate(w *World) {
	r, want := w.Istio(w.Template("spec: {hosts: [web], http: [{route: [{destination: {host: web}}]}]}")), Hosts(100, toCanary())
	want.Canaries[0].MatchPercent = ptr.To(50.0)
	w.Shift(r, want)
	w.Scale("v2", 0)
	w.fails(r, Hosts(120), router.ErrInvalid)
	w.Expect(Nobody+"=50 v1=50", marked("/"))
}
