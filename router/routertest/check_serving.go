package routertest

import (
	"time"

	"github.com/trafficshift/trafficshift/router"
)

// The scenarios of EveryStateServes and NoShareOnAnEmptyBackend.

func rolloutServes(t *trial) {
	t.start(route("shop", "v1"))
	r := t.router("a")
	t.watch(get("/shop"), tester("/shop"))
	for _, canary := range t.ways() {
		t.setReady("v2", false)
		t.held(r, t.busy(canary, 30), router.ReasonNotReady, canary.Service)
		t.setReady("v2", true)
		t.apply(r, t.busy(canary, 30))
		t.sends(get("/shop"), "v1=70 v2=30")
		t.apply(r, only("v1"))
		t.sends(tester("/shop"), "v1=100")

		t.apply(r, t.busy(canary, 100))
		t.apply(r, router.Traffic{Stable: canary.Backend()})
		t.sends(get("/shop"), "v2=100")
		t.finalize(r)
		t.sends(get("/shop"), "v1=100")
	}
}

func subsetsServe(t *trial) {
	t.start(route("shop", "web"))
	users, r := t.objects(), t.router("a")
	t.watch(get("/shop"), tester("/shop"))
	next := router.Canary{Service: "web", Revision: version("v2")}
	want := t.busy(next, 30)
	want.Stable = router.Backend{Service: "web", Revision: version("v1")}
	if !t.offer(r, want, router.Subsets) {
		return
	}
	t.sends(get("/shop"), "v1=70 v2=30")
	t.apply(r, router.Traffic{Stable: next.Backend()})
	t.sends(get("/shop"), "v2=100")
	t.finalize(r)
	t.objectsAre("after Finalize", users)
}

func pinServes(t *trial) {
	t.start(route("shop", "web"))
	users, r := t.objects(), t.router("a")
	t.watch(get("/shop"))
	pinned := func(name string) router.Traffic {
		return router.Traffic{Stable: router.Backend{Service: "web", Revision: version(name), Pin: true}}
	}
	if !t.offer(r, pinned("v1"), router.ServiceEditing) {
		return
	}
	t.sends(get("/shop"), "v1=100")
	t.setReady("v2", false)
	t.held(r, pinned("v2"), router.ReasonNotReady, "web")
	t.sends(get("/shop"), "v1=100")
	t.setReady("v2", true)
	t.apply(r, pinned("v2"))
	t.sends(get("/shop"), "v2=100")
	t.apply(r, only("web"))
	t.sends(get("/shop"), "all=100")
	t.apply(r, pinned("v2"))
	t.finalize(r)
	t.objectsAre("after Finalize", users)
}

func emptyGainsNothing(t *trial) {
	t.start(route("shop", "v1"))
	r := t.router("a")
	t.setReady("v2", false)
	t.watch(get("/shop"), tester("/shop"))
	t.held(r, t.busy(plain(), 30), router.ReasonNotReady, "v2")
	t.setReady("v2", true)
	t.apply(r, split(100))

	// An abort waits for stable's pods to come back.
	t.setReady("v1", false)
	if result := t.repeat(applying(r, only("v1")), 4*settle); result.Done {
		t.Fatalf("stable has no pods, and an abort is Done: %+v", result)
	}
	t.sends(get("/shop"), "v2=100")
	t.setReady("v1", true)
	t.apply(r, only("v1"))
	t.sends(get("/shop"), "v1=100")
}

func emptiedIsDiverted(t *trial) {
	t.start(route("shop", "v1"))
	r := t.router("a")
	// No share is wanted for v3, so none is diverted to it.
	want := t.busy(plain(), 30)
	want.Canaries = append(want.Canaries, router.Canary{Service: "v3"})
	t.apply(r, want)
	for _, c := range []struct{ emptied, diverted string }{{"v1", "v2=100"}, {"v2", "v1=100"}} {
		t.setReady(c.emptied, false)
		t.once(applying(r, want))
		t.sends(get("/shop"), c.diverted)
		t.sends(tester("/shop"), c.diverted)
		if result := t.held(r, want, router.ReasonDiverted, c.emptied); !result.Settled {
			t.Fatalf("a share has long been diverted, and the result is not Settled: %+v", result)
		}

		t.setReady(c.emptied, true)
		t.repeat(applying(r, want), settle-time.Second)
		t.sends(get("/shop"), c.diverted)
		t.apply(r, want)
		t.sends(get("/shop"), "v1=70 v2=30")
	}
}

func unseenIsReported(t *trial) {
	t.start(route("shop", "v1"))
	t.setReady("v1", false)
	t.held(t.router("a"), split(30), router.ReasonUnserved, "v1")
	t.sends(get("/shop"), "v1=70 v2=30")
}

func outageHoldsNothingUp(t *trial) {
	t.start(route("shop", "v1"))
	users, r, ways := t.objects(), t.router("a"), t.ways()
	t.apply(r, t.busy(ways[len(ways)-1], 30))
	t.setReady("v1", false)
	t.setReady("v2", false)
	t.finalize(r)
	t.objectsAre("after Finalize", users)
}

// idleMayGo takes the pods of a backend away once it is Done that it gets nothing, as every rollout does.
func idleMayGo(t *trial) {
	listed := route("shop", "v1")
	if !t.harness.SingleCanary {
		listed.To["v2"] = 0
	}
	t.start(listed)
	users, r := t.objects(), t.router("a")
	for _, step := range []struct {
		want         router.Traffic
		shares, idle string
	}{{split(100), "v2=100", "v1"}, {only("v1"), "v1=100", "v2"}} {
		t.apply(r, split(30))
		t.apply(r, step.want)
		t.setReady(step.idle, false)
		for _, needed := range t.sends(get("/shop"), step.shares).Needs {
			if t.destinations()[needed] == step.idle {
				t.Fatalf("it is Done that %s gets nothing, and without its pods every request fails", step.idle)
			}
		}
		t.apply(r, step.want)
		t.setReady(step.idle, true)
	}
	t.finalize(r)
	t.objectsAre("after Finalize", users)
}
