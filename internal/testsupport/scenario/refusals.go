package scenario

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/trafficshift/trafficshift/internal/ptr"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// These scenarios fail if an error leaves harm in place.

func refusalScenarios() []func(*World, Mesh) {
	return []func(*World, Mesh){
		aRefusedTrafficStillDiverts, aRefusedGainChangesNothing, aRefusedWayOutIsStillTaken, aLowerShareIsAWayOut, anUnpinningIsAWayOut,
		aRouteThatIsPointedElsewhereLosesItsCanary, aFullObjectIsDivertedFromStable, unreadableReadinessBlocksNoAbort, aDamagedObjectBlocksNoFinalize,
		aLowerShareGoesThroughCombine, aSharedCloneWaitsForEveryMember, aWayOutWithoutARecordForgetsNoClone,
	}
}

func rejectionScenarios() []func(*World) {
	return []func(*World){aRejectedGainIsTakenBack, aRejectedFirstStepIsTakenBack, aRejectedWayOutStays, aCopyThatItsSourceNoLongerAllowsGoes, aFailedReadWithdrawsNothing}
}

// fails applies want once, and checks the kind of its error.
func (w *World) fails(r router.Router, want router.Traffic, kind error) {
	w.Helper()
	result, err := r.Apply(w.Context(), want)
	w.Check(errors.Is(err, kind) && !result.Done, "got %+v, %v, want %q", result, err, kind)
}

func alsoOn(objects ...string) func(*Setup) {
	return func(s *Setup) { s.Objects = append(objects, s.Objects...) }
}

func aRefusedTrafficStillDiverts(w *World, m Mesh) {
	plain(w, m, "web")
	combined, err := router.Combine(router.Member{Name: "only", Router: w.Router(m)})
	w.Must(err)
	for _, r := range []router.Router{w.Router(m), combined} {
		w.Scale("v2", 1)
		w.Shift(r, Hosts(50))
		w.Scale("v2", 0)
		w.fails(r, Hosts(120), router.ErrInvalid)
		w.Expect("v1=100")
	}
}

func aRefusedGainChangesNothing(w *World, m Mesh) {
	plain(w, m, "web")
	w.Shift(w.Router(m), Hosts(50))
	mistyped := Hosts(10)
	mistyped.Canaries[0].Service = "Web-Canary"
	for _, want := range []router.Traffic{Hosts(120), Hosts(-1), mistyped, {}} {
		w.Refuses(w.Router(m), want, router.ErrInvalid)
	}
}

func aRefusedWayOutIsStillTaken(w *World, m Mesh) {
	plain(w, m, "web")
	w.Shift(w.Router(m), Hosts(50))
	w.fails(w.Router(m), Hosts(10.005), router.ErrUnsupported)
	w.Expect("v1=90 v2=10")

	abort, kind := only("web"), router.ErrUnsupported
	if abort.Sticky = ptr.To(router.Sticky{Cookie: "side"}); m != Nginx() {
		abort.Sticky.Cookie, kind = "no name", router.ErrInvalid
	}
	w.fails(w.Router(m), abort, kind)
	w.Expect("v1=100")
}

func aLowerShareIsAWayOut(w *World, m Mesh) {
	plain(w, m, "web")
	w.Shift(w.Router(m), Hosts(50, toCanary()))
	r := w.Router(m, alsoOn("absent"))
	w.fails(r, Hosts(10, toCanary()), router.ErrNoRoute)
	w.Expect("v1=90 v2=10")
	w.Expect("v2=100", marked("/"))
	w.fails(r, Hosts(10), router.ErrNoRoute)
	w.Expect("v1=90 v2=10", marked("/"))
	w.Refuses(r, Hosts(20), router.ErrNoRoute)
}

func anUnpinningIsAWayOut(w *World, m Mesh) {
	plain(w, m, "shared")
	w.Shift(w.Router(m), Clones("v1", "v2", 50))
	w.fails(w.Router(m, alsoOn("absent")), only("shared"), router.ErrNoRoute)
	w.Expect("old+v1+v2=100")
}

func aRouteThatIsPointedElsewhereLosesItsCanary(w *World, m Mesh) {
	plain(w, m, "web")
	w.Shift(w.Router(m), Hosts(50, toCanary()))
	w.Edit(m.Kind, "web", func(object kube.Tree) {
		spec, err := json.Marshal(object["spec"])
		w.Must(err)
		object["spec"] = parse(w, strings.ReplaceAll(string(spec), `"web"`, `"legacy"`))
	})
	w.fails(w.Router(m), Hosts(50, toCanary()), router.ErrNoRoute)
	w.Expect("old=100", Get("/"), marked("/"))
}

func aFullObjectIsDivertedFromStable(w *World, m Mesh) {
	before := plain(w, m, "web")
	w.Shift(w.Router(m), Hosts(10))
	fill(w, m)
	w.Scale("v1", 0)
	w.fails(w.Router(m), Hosts(10), router.ErrUnsupported)
	w.Expect("v2=100")
	w.Scale("v1", 1)
	w.Edit(m.Kind, "web", func(object kube.Tree) { delete(jsontree.Map(object, "metadata", "annotations"), filler) })
	w.Restores(w.Router(m), before)
}

// failRequests answers the requests of a method whose path has a word.
func (w *World) failRequests(method, word string, status int) {
	w.Fault = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if request.Method == method && strings.Contains(request.URL.Path, word) {
			return &http.Response{StatusCode: status, Body: http.NoBody}, nil
		}
		return send()
	}
}

func unreadableReadinessBlocksNoAbort(w *World, m Mesh) {
	plain(w, m, "web")
	w.Shift(w.Router(m), Hosts(50))
	w.failRequests(http.MethodGet, "/endpointslices", http.StatusInternalServerError)
	w.Refuses(w.Router(m), Hosts(50), router.ErrRetry)
	w.fails(w.Router(m), only("web"), router.ErrRetry)
	w.Expect("v1=100")
}

func aDamagedObjectBlocksNoFinalize(w *World, m Mesh) {
	plain(w, m, "web")
	w.Create(m.Object("other", m.Rule("", "", "legacy")))
	r := w.Router(m, alsoOn("other"), func(s *Setup) { s.Settings.Aliases = []string{"legacy"} })
	w.Shift(r, Hosts(50))
	w.Edit(m.Kind, "other", func(object kube.Tree) {
		jsontree.Map(object, "metadata", "annotations")[ownership.KeyPrefix+w.Owner.ClaimID(strings.ToLower(m.Name))] = "{"
	})
	_, err := r.Finalize(w.Context())
	w.Check(errors.Is(err, router.ErrRecord), "got %v", err)
	if m == Nginx() {
		w.Delete(m.Kind, "other") // Its canary splits the upstream that both Ingresses share.
	}
	w.Expect("v1=100")
}

// besideAnother combines a provider with a second one, whose route object is called other.
func besideAnother(w *World, m Mesh, service string) (_ router.Router, second Mesh) {
	if second = Meshes()[1]; m == second {
		second = Meshes()[0]
	}
	plain(w, m, service)
	w.Create(second.Object("other", second.Rule("", "", service)))
	combined, err := router.Combine(
		router.Member{Name: "first", Router: w.Router(m)},
		router.Member{Name: "second", Router: w.Router(second, func(s *Setup) { s.Objects = []string{"other"} })})
	w.Must(err)
	return combined, second
}

func aLowerShareGoesThroughCombine(w *World, m Mesh) {
	combined, second := besideAnother(w, m, "web")
	w.Shift(combined, Hosts(50))
	w.Delete(second.Kind, "other")
	w.fails(combined, Hosts(10), router.ErrNoRoute)
	w.Expect("v1=90 v2=10")
}

func aSharedCloneWaitsForEveryMember(w *World, m Mesh) {
	combined, _ := besideAnother(w, m, "shared")
	w.Scale("v3", 1)
	w.Shift(combined, Clones("v1", "v2", 50))
	w.failWritesTo("other", -1, http.StatusInternalServerError)
	for range 4 {
		w.fails(combined, Clones("v1", "v3", 5), router.ErrRetry)
		w.Check(w.whereIn("other", Get("/")) == "v1=50 v2=50", "the failing member sends %s", w.whereIn("other", Get("/")))
		w.Advance(router.DefaultSettle)
	}
	w.Fault = nil
	w.Shift(combined, Clones("v1", "v3", 5))
	w.Expect("v1=95 v3=5")
}

// accepted makes a route that the gateway a has accepted at 10%.
func accepted(w *World) {
	w.Create(gatewayRoute("HTTPRoute", "parentRefs: [{name: a}], rules: [{"+toWeb+"}]"))
	w.Try(w.Gateway(), Hosts(10), router.ReasonNoStatus)
	report(w, "0 True")
	w.Shift(w.Gateway(), Hosts(10))
}

func aRejectedGainIsTakenBack(w *World) {
	accepted(w)
	next := Hosts(50, toCanary())
	for _, backoff := range []time.Duration{2 * time.Minute, 4 * time.Minute} {
		w.Try(w.Gateway(), next, router.ReasonPending)
		report(w, "0 False")
		w.fails(w.Gateway(), next, router.ErrRejected)
		w.Expect("v1=90 v2=10", Get("/"), marked("/"))
		report(w, "0 True")
		w.Advance(backoff - time.Second)
		w.Refuses(w.Gateway(), next, router.ErrRejected, "the gateway says so", "tried again in 1s")
		w.Advance(time.Second)
	}
	w.Try(w.Gateway(), next, router.ReasonPending)
	report(w, "0 True")
	w.Shift(w.Gateway(), next)
	w.Expect("v1=50 v2=50")
}

func aRejectedFirstStepIsTakenBack(w *World) {
	w.Create(gatewayRoute("HTTPRoute", "parentRefs: [{name: a}], rules: [{"+toWeb+"}]"))
	report(w, "0 True")
	w.Try(w.Gateway(), Hosts(10), router.ReasonPending)
	report(w, "0 False")
	w.fails(w.Gateway(), Hosts(10), router.ErrRejected)
	w.Expect("v1=100")
	w.Try(w.Gateway(), Hosts(5), router.ReasonPending) // Another Traffic is tried at once.
	w.Expect("v1=95 v2=5")
}

func aRejectedWayOutStays(w *World) {
	accepted(w)
	w.Try(w.Gateway(), Hosts(5), router.ReasonPending)
	report(w, "0 False")
	w.Refuses(w.Gateway(), Hosts(5), router.ErrRejected)
	w.Expect("v1=95 v2=5")
}

func aCopyThatItsSourceNoLongerAllowsGoes(w *World) {
	m := Meshes()[1]
	plain(w, m, "web")
	w.Create(service("third", "v3"))
	w.Scale("v3", 1)
	want := Hosts(0, router.Match{Headers: map[string]router.StringMatch{"x-user": {Regex: "a.*"}}})
	want.Canaries = append(want.Canaries, router.Canary{Service: "legacy", Percent: 10}, router.Canary{Service: "third", Match: []router.Match{toCanary()}})
	w.Shift(w.Gateway(), want)
	setMatches := func(matches string) {
		editRoutes(w, m, func(rules []any) []any {
			at := slices.IndexFunc(rules, func(rule any) bool { return jsontree.String(rule, "name") == "" })
			jsontree.Map(rules[at])["matches"] = parse(w, "list: "+matches)["list"]
			return rules
		})
	}
	setMatches("[{headers: [{type: RegularExpression, name: x-user, value: '.*z'}]}]")
	w.Scale("old", 0)
	w.fails(w.Gateway(), want, router.ErrUnsupported)
	w.Expect("", Get("/", "x-user", "ab"))
	w.Expect("v1=100", Get("/", "x-user", "az"))
	w.Expect("v3=100", Get("/", "x-user", "z", "version", "canary"))

	setMatches("[{path: {value: /}}]")
	w.Scale("old", 1)
	result, err := w.Gateway().Apply(w.Context(), want)
	w.Check(err == nil && result.Reason == router.ReasonSettling, "got %+v, %v", result, err)
	w.Expect("v1=100", Get("/", "x-user", "ab"))
	w.Shift(w.Gateway(), want)
	w.Expect("v2=100", Get("/", "x-user", "ab"))
}

func aFailedReadWithdrawsNothing(w *World) {
	m := Meshes()[0] // Its copies depend on the other VirtualServices.
	w.Create(strings.Replace(m.Object("web", m.Rule("", "", "web")), "hosts:", "gateways: [edge], hosts:", 1))
	w.Shift(w.Istio(), Hosts(10, toCanary()))
	w.Fault = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if strings.HasSuffix(request.URL.Path, "/virtualservices") {
			return &http.Response{StatusCode: http.StatusInternalServerError, Body: http.NoBody}, nil
		}
		return send()
	}
	w.Refuses(w.Istio(), Hosts(10, toCanary()), router.ErrRetry)
	w.fails(w.Istio(), Hosts(5, toCanary()), router.ErrRetry)
	w.Expect("v1=95 v2=5")
}

func aWayOutWithoutARecordForgetsNoClone(w *World, m Mesh) {
	plain(w, m, "shared")
	w.Shift(w.Router(m), Clones("v1", "v2", 10))
	w.Edit(m.Kind, "web", func(object kube.Tree) { delete(jsontree.Map(object, "metadata"), "annotations") })
	abort := Clones("v1", "", 0)
	abort.Sticky = &router.Sticky{Cookie: "no name"}
	w.fails(w.Router(m), abort, router.ErrInvalid)
	w.Expect("v1=100")
	w.Shift(w.Router(m), Clones("v1", "", 0))
	w.Check(w.Get("Service", "shared-canary") == nil, "the clone is left")
}
