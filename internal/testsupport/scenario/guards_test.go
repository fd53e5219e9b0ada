package scenario

import (
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/router"
)

// A pod keeps its Ready condition for a while after it has been told to stop.
func TestATerminatingPodIsNotReady(t *testing.T) {
	w := NewWorld(t, InMemory(), "shop")
	plain(w, Meshes()[0], "shared")
	pod := w.Server.Object("Pod", w.Namespace, "v2-0")
	pod.SetFinalizers([]string{"acme.io/hold"})
	w.Must(w.Server.Update(pod))
	w.Server.Delete("Pod", w.Namespace, "v2-0")
	w.Check(w.Get("Pod", "v2-0") != nil, "the finalizer did not hold the pod")

	w.Try(w.Istio(), Subsets("v1", "v2", 10), router.ReasonNotReady)
	w.Expect("v1=100")

	w.Must(w.SetPods(w.Context(), w.Namespace, "replacement", map[string]string{"app": "web", "version": "v2"}, 1))
	w.Shift(w.Istio(), Subsets("v1", "v2", 10))
	w.Expect("v1=90 v2=10")
}

// One generated DestinationRule holds two subsets. In a second cluster, the user routes to one
// while the other is still draining. The call that ends the wait must still know that the rule
// is in use, although no route in its own cluster says so.
func TestASubsetInUseIsRememberedWhileAnotherWaits(t *testing.T) {
	m := Meshes()[0]
	w, remote := NewWorld(t, InMemory(), "shop"), NewWorld(t, InMemory(), "shop")
	plain(w, m, "shared")
	plain(remote, m, "shared")
	remote.Unwatch() // its router follows the clock of w, and its watchdog would not
	slow := remote.Istio(func(c *istio.Config) { c.Settings = router.Settings{Clock: w, Settle: 3 * router.DefaultSettle} })
	r, err := router.Combine(router.Member{Name: "local", Router: w.Istio()}, router.Member{Name: "remote", Router: slow})
	w.Must(err)

	w.Shift(r, Subsets("v1", "v2", 10))
	subset := remote.Route("web", Get("/")).Destinations[1].Subset
	editRoutes(remote, m, func(routes []any) []any {
		preview := parse(w, "{match: [{uri: {prefix: /preview}}], route: [{destination: {host: shared, subset: "+subset+"}}]}")
		return append([]any{preview}, routes...)
	})
	w.Shift(r, Subsets("v1", "", 0))
	w.Finalize(r)

	remote.Expect("v2=100", Get("/preview"))
	w.Check(strings.Contains(w.Snapshot(), subset), "subset %s is gone, and the other cluster routes to it:\n%s", subset, w.Snapshot())
}
