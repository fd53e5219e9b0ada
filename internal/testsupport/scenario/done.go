package scenario

import (
	"errors"
	"net/http"
	"strings"

	"github.com/trafficshift/trafficshift/router"
)

// These scenarios fail if a call says Done although the cluster is not as asked.

func doneScenarios() []func(*World, Mesh) {
	return []func(*World, Mesh){whatAKilledCallLeftIsUndone, anOldLeaderNeverRoutesToWhatIsBeingRemoved, aCanarysCookieIsNotDroppedForOurs}
}

func gatewayDoneScenarios() []func(*World) {
	return []func(*World){pathsAreIntersectedAsTheGatewayMatchesThem}
}

func istioDoneScenarios() []func(*World) { return []func(*World){aPinMadeDuringTheFirstCallIsFound} }

func isWriteTo(request *http.Request, kind string) bool {
	return request.Method != http.MethodGet && strings.Contains(request.URL.Path, "/"+strings.ToLower(kind)+"s")
}

func whatAKilledCallLeftIsUndone(w *World, m Mesh) {
	plain(w, m, "shared")
	w.Shift(w.Router(m), only("shared"))
	before, servicesWritten := w.Snapshot(), false
	w.Fault = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if servicesWritten && isWriteTo(request, m.Kind) {
			return nil, errors.New("killed")
		}
		servicesWritten = servicesWritten || isWriteTo(request, "Service")
		return send()
	}
	_, err := w.Router(m).Apply(w.Context(), Clones("v1", "v2", 10))
	w.Check(err != nil && w.Get("Service", "shared-canary") != nil, "the call was not killed after its clone: %v", err)
	w.Fault = nil

	w.Restart()
	w.Shift(w.Router(m), only("shared"))
	plan, err := w.Router(m).Plan(w.Context(), only("shared"))
	w.Check(err == nil && len(plan) == 0 && w.Snapshot() == before, "Done, and Plan gives %v:\n%s\n%s", err, plan, w.Snapshot())
}

func anOldLeaderNeverRoutesToWhatIsBeingRemoved(w *World, m Mesh) {
	w.Unwatch() // It cannot tell whose write is whose when one call runs inside another.
	styles := map[string]func(stable, canary string, percent float64, match ...router.Match) router.Traffic{"Service": Clones}
	if m.Kind == "VirtualService" {
		styles["DestinationRule"] = Subsets
	}
	for kind, traffic := range styles {
		plain(w, m, "shared")
		oldLeader := w.Router(m)
		w.Restart()
		newLeader := w.Router(m)
		w.Shift(oldLeader, traffic("v1", "v2", 10))
		draining, err := newLeader.Apply(w.Context(), traffic("v1", "", 0))
		w.Must(err)
		w.Advance(draining.RequeueAfter)

		w.Fault = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
			if isWriteTo(request, kind) {
				w.Fault = nil
				_, err := oldLeader.Apply(w.Context(), traffic("v1", "v2", 10))
				w.Must(err)
			}
			return send()
		}
		_, err = newLeader.Apply(w.Context(), traffic("v1", "", 0))
		w.Check(err == nil && w.Fault == nil, "the two did not race: %v", err)
		w.Check(!strings.Contains(w.Where(Get("/")), Nobody), "with a %s, requests go to %s", kind, w.Where(Get("/")))
		w.Finalize(newLeader)
	}
}

func aCanarysCookieIsNotDroppedForOurs(w *World, m Mesh) {
	plain(w, m, "web")
	want := Hosts(50)
	want.Sticky = &router.Sticky{Cookie: "side"}
	want.Canaries[0].ResponseHeaders.Add = map[string]string{"set-cookie": "beta=1"}
	w.Refuses(w.Router(m), want, router.ErrUnsupported, "set-cookie")
}

func pathsAreIntersectedAsTheGatewayMatchesThem(w *World) {
	plain(w, Meshes()[1], "web")
	prefix := func(path string) []router.Match { return []router.Match{{Path: &router.StringMatch{Prefix: path}}} }
	want := Hosts(0, prefix("/api")...)
	want.Canaries[0].Mirror = &router.Mirror{Percent: 100, Match: prefix("/apiv2")}
	w.Shift(w.Gateway(), want)
	w.Expect("v2=100", Get("/api"), Get("/api/v2"))
	w.Expect("v1=100", Get("/apiv2"))
	w.Check(len(w.Route("web", Get("/apiv2")).Mirrors) == 1 && len(w.Route("web", Get("/api")).Mirrors) == 0, "the wrong path is mirrored:\n%s", w.Snapshot())
}

// Until the route object is generated, no record can name what another process pins.
func aPinMadeDuringTheFirstCallIsFound(w *World) {
	w.Unwatch() // It cannot tell whose write is whose when one call runs inside another.
	oldLeader := w.Istio(w.Template(bareTemplate))
	w.Restart()
	w.Fault = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if isWriteTo(request, "VirtualService") {
			w.Fault = nil
			_, err := oldLeader.Apply(w.Context(), Clones("v1", "", 0))
			w.Must(err)
		}
		return send()
	}
	w.Shift(w.Istio(w.Template(bareTemplate)), only("shared"))
	w.Expect("old+v1+v2=100")
}
