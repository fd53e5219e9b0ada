package scenario

import "net/http"

// In these scenarios one process removes a destination while another, of the same owner, routes to it again.

func leaderScenarios() []func(*World) {
	return []func(*World){aRevivedSubsetIsNotRemovedByAnotherProcess, aCloneThatIsDivertedToIsNotRemovedByAnotherProcess}
}

func aRevivedSubsetIsNotRemovedByAnotherProcess(w *World) {
	w.Unwatch() // It cannot tell whose write is whose when one call runs inside another.
	plain(w, Meshes()[0], "shared")
	w.Shift(w.Istio(), Subsets("v1", "v2", 0))
	w.Fault = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if isWriteTo(request, "DestinationRule") {
			return forbidden("admission webhook denied the request"), nil
		}
		return send()
	}
	_, _ = w.Istio().Apply(w.Context(), only("shared")) // It gives the subset of v2 up, and cannot remove it.
	oldLeader := w.Istio()
	w.Restart()
	w.Fault = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if isWriteTo(request, "VirtualService") {
			w.Fault = nil
			_, err := oldLeader.Apply(w.Context(), only("shared"))
			w.Must(err)
		}
		return send()
	}
	_, err := w.Istio().Apply(w.Context(), Subsets("old", "v2", 10))
	w.Must(err)
	w.Expect("old+v1+v2=90 v2=10")
}

// The clone cannot be given its new revision, which has no pods, and still serves the former one.
func aCloneThatIsDivertedToIsNotRemovedByAnotherProcess(w *World) {
	w.Unwatch() // It cannot tell whose write is whose when one call runs inside another.
	plain(w, Meshes()[0], "shared")
	w.Shift(w.Istio(), Clones("v1", "v2", 0))
	oldLeader := w.Istio()
	w.Restart()
	w.Fault = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if request.Method == http.MethodDelete {
			w.Fault = nil
			w.Scale("v1", 0)
			_, err := oldLeader.Apply(w.Context(), Clones("v1", "v3", 100))
			w.Must(err)
		}
		return send()
	}
	_, err := w.Istio().Apply(w.Context(), Clones("v1", "", 0))
	w.Must(err)
	w.Expect("v2=100")
}
