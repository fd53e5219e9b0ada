package kruise_test

import (
	"testing"

	"github.com/trafficshift/trafficshift/internal/ptr"

	gatewayv1beta1 "sigs.k8s.io/gateway-api/apis/v1beta1"

	"github.com/trafficshift/trafficshift/examples/kruise"
	"github.com/trafficshift/trafficshift/router"
)

var testersOnly = kruise.Strategy{
	Traffic:               ptr.To("20%"), // the match takes precedence
	Matches:               []kruise.Match{{Headers: []gatewayv1beta1.HTTPHeaderMatch{{Name: "version", Value: "canary"}}}},
	RequestHeaderModifier: &gatewayv1beta1.HTTPHeaderFilter{Add: []gatewayv1beta1.HTTPHeader{{Name: "version", Value: "canary"}}},
}

// begin pins stable, and replaces one of its two pods with one of v2, which gets no traffic.
func (w *world) begin() {
	w.t.Helper()
	w.must(w.provider().Initialize(w.t.Context()))
	w.run(pin)
	w.scale("v2", 1)
	w.scale("v1", 1)
	w.expect(plain, shares{"v1": 100})
}

func (w *world) expectReason(want router.Reason) {
	w.t.Helper()
	if w.last.Reason != want {
		w.t.Fatalf("reason is %s (%s), want %s", w.last.Reason, w.last.Message, want)
	}
}

func TestSuccess(t *testing.T) {
	onEveryMesh(t, func(w *world) {
		w.begin()
		w.run(traffic("10%"))
		w.expect(plain, shares{"v1": 90, "v2": 10})
		w.run(traffic("50%"), unpin)
		if w.canaryService == "" {
			w.expect(plain, shares{"v2": 100})
		} else {
			w.expect(plain, shares{"v1": 25, "v2": 75})
		}

		w.scale("v2", 2)
		w.scale("v1", 0)
		w.run(traffic("80%")) // a later step must not pin again
		w.expectReason(router.ReasonDone)

		w.run(unroute)
		if to := w.outcome(plain).Destinations; len(to) != 1 || to[0].Service != "web" || to[0].Subset != "" {
			w.t.Errorf("after Unroute, requests go to %+v", to)
		}
		if w.canaryService != "" && w.selector(w.canaryService) == nil {
			w.t.Error("Unroute dropped the canary Service")
		}
		w.run(finalise)
		w.expect(plain, shares{"v2": 100})
		w.expectHandedBack()
	})
}

func TestEmptyStable(t *testing.T) {
	onEveryMesh(t, func(w *world) {
		w.begin()
		w.run(ensure(testersOnly))
		w.expect(plain, shares{"v1": 100})
		w.expect(tester, shares{"v2": 100})
		if got := w.outcome(tester).Destinations[0].RequestHeaders["version"]; got != "canary" {
			w.t.Errorf("the header added is %q", got)
		}

		// The next step updates both pods, and the controller has not unpinned.
		w.scale("v2", 2)
		w.crash("v1", 0)
		w.expect(plain, shares{"": 100})
		_, err := traffic("50%")(w.provider(), w.t.Context())
		w.must(err)
		w.expect(plain, shares{"v2": 100})

		for _, percent := range []string{"50%", "80%"} {
			w.run(traffic(percent))
			w.expect(plain, shares{"v2": 100})
			w.expectReason(router.ReasonDiverted)
		}
		if n := len(w.server.Objects("Service", "")); w.canaryService == "" && n != 1 {
			w.t.Errorf("there are %d Services, and no canary Service was asked for", n)
		}
		w.run(finalise)
		w.expect(plain, shares{"v2": 100})
		w.expectHandedBack()
	})
}

func TestEmptyStableLosesNothingIfItsShareLeavesFirst(t *testing.T) {
	onEveryMesh(t, func(w *world) {
		w.begin()
		w.run(ensure(testersOnly), traffic("100%"))
		w.scale("v2", 2)
		w.scale("v1", 0)
		w.run(traffic("100%"), finalise)
		w.expectHandedBack()
	})
}

func TestRollback(t *testing.T) {
	onEveryMesh(t, func(w *world) {
		w.begin()
		w.run(traffic("50%"), unroute)
		w.expectReason(router.ReasonDone)
		w.expect(plain, shares{"v1": 100}) // still pinned, since v2 has a pod

		w.scale("v1", 2)
		w.scale("v2", 0)
		w.run(finalise)
		w.expectHandedBack()
	})
}

func TestRollbackWithNoOldPodLeft(t *testing.T) {
	for name, leave := range map[string]func(*world){
		"share moved first": func(w *world) { w.run(traffic("100%")); w.scale("v1", 0) },
		"share diverted":    func(w *world) { w.run(traffic("50%")); w.crash("v1", 0); w.run(traffic("50%")) },
	} {
		t.Run(name, func(t *testing.T) {
			onEveryMesh(t, func(w *world) {
				w.begin()
				leave(w)
				w.run(unroute) // it must end, for the old pods come back only afterwards
				w.expect(plain, shares{"v2": 100})
				if w.last.Done {
					w.t.Error("Done, while the canary has the traffic")
				}

				w.scale("v1", 2)
				w.run(unroute)
				w.expect(plain, shares{"v1": 100})
				w.scale("v2", 0)
				w.run(finalise)
				w.expectHandedBack()
			})
		})
	}
}

func TestRollbackAfterUnpinning(t *testing.T) {
	onEveryMesh(t, func(w *world) {
		w.begin()
		w.run(traffic("50%"), unpin)
		w.scale("v1", 0)
		w.run(unroute)
		w.scale("v1", 2)
		w.scale("v2", 0)
		w.run(finalise)
		w.expectHandedBack()
	})
}

func TestNewRevisionInMidRelease(t *testing.T) {
	for name, reset := range map[string]task{"unrouted first": unroute, "straight to the next step": nil} {
		t.Run(name, func(t *testing.T) {
			onEveryMesh(t, func(w *world) {
				w.begin()
				w.run(traffic("5%"))
				w.revision = "v3"
				if reset != nil {
					w.run(reset)
					w.scale("v2", 0)
				}
				if w.finishes(traffic("5%")) {
					w.t.Fatal("verified before v3 has a pod")
				}
				w.expect(plain, shares{"v1": 100})

				w.scale("v2", 0)
				w.scale("v3", 1)
				w.run(traffic("5%"))
				w.expect(plain, shares{"v1": 95, "v3": 5})
				w.run(unpin)
				w.scale("v1", 0)
				w.run(unroute, finalise)
				w.expect(plain, shares{"v3": 100})
				w.expectHandedBack()
			})
		})
	}
}

func TestBlueGreen(t *testing.T) {
	onEveryMesh(t, func(w *world) {
		w.run(pin)
		w.scale("v2", 2)
		w.run(traffic("0%"))
		w.expect(plain, shares{"v1": 100})

		w.run(traffic("100%"), unpin)
		w.expect(plain, shares{"v2": 100}) // although v1 still has its pods
		w.scale("v1", 0)
		w.run(unroute, finalise)
		w.expect(plain, shares{"v2": 100})
		w.expectHandedBack()
	})
}

func TestStepWithACrashedCanaryIsNotVerified(t *testing.T) {
	onEveryMesh(t, func(w *world) {
		w.begin()
		w.run(traffic("10%"))
		w.crash("v2", 0)
		if w.finishes(traffic("10%")) {
			w.t.Error("verified with no canary pod")
		}
		w.expect(plain, shares{"v1": 100})
		w.run(unroute, finalise)
		w.expectHandedBack()
	})
}
