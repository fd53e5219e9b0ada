package routertest

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/router"
)

// The scenarios of WholeStateFirst, OnlyOurEdits and DeleteOnlyWhatWeCreated.

func secondApply(t *trial) {
	t.start(route("shop", "v1"))
	r := t.router("a")
	for _, f := range t.features() {
		asked, _ := json.Marshal(f.want)
		if !t.offer(r, f.want, f.needs) {
			continue
		}
		t.clock.Advance(time.Hour)
		t.writesNothing("a second Apply", func() {
			if result := t.once(applying(r, f.want)); !result.Done || len(result.Changes) > 0 {
				t.Fatalf("a second Apply of %s is not Done with no changes: %+v", asked, result)
			}
		})
		if now, _ := json.Marshal(f.want); string(now) != string(asked) {
			t.Fatalf("Apply changed its Traffic from %s to %s", asked, now)
		}

		t.apply(r, split(30))
		reply := t.sends(f.request, "v1=70 v2=30")
		if len(reply.Mirrors) > 0 || slices.ContainsFunc(reply.Shares, func(s Share) bool { return s.RequestHeaders["x-side"]+s.ResponseHeaders["set-cookie"] != "" }) {
			t.Fatalf("%s is no longer asked for, and still in effect: %#v", f.needs, reply)
		}
	}
}

func lateError(t *trial) {
	t.start(route("shop", "v1"))
	for _, canary := range t.ways() {
		t.refuses(applying(t.router("a", "shop", "absent"), t.busy(canary, 30)), router.ErrNoRoute)
	}
}

func planAgrees(t *trial) {
	t.start(route("shop", "v1"))
	r := t.router("a")
	plan := func(want router.Traffic) (plan diff.Plan) {
		t.writesNothing("Plan and Observe", func() {
			var err error
			if plan, err = r.Plan(t.Context(), want); err == nil {
				_, err = r.Observe(t.Context())
			}
			if err != nil {
				t.Fatalf("the router failed: %v", err)
			}
		})
		return plan
	}
	for _, canary := range t.ways() {
		for _, want := range []router.Traffic{t.busy(canary, 30), only("v1")} {
			planned := changed(plan(want))
			if made := changed(t.apply(r, want).Changes); len(made) == 0 || !slices.Equal(planned, made) {
				t.Fatalf("Plan lists %q, and Apply %q; want the same, and not nothing", planned, made)
			}
			if left := plan(want); len(left) > 0 {
				t.Fatalf("Apply is Done, and Plan still lists:\n%s", left)
			}
		}
	}
}

// changed lists what a plan does to content, in no order and without its bookkeeping.
func changed(plan diff.Plan) []string {
	steps := map[string]bool{}
	for _, step := range plan {
		if step.Action != diff.Update || len(step.Changes) > 0 {
			steps[string(step.Action)+" "+step.Object.String()] = true
		}
	}
	return slices.Sorted(maps.Keys(steps))
}

func userEditsSurvive(t *trial) {
	mixed, lookalike := route("mixed", "v1"), route("lookalike", "v1")
	untouched, atFirst, later := "v1=100", "v1=75 v2=25", "v1=50 v2=50"
	if !t.harness.SingleCanary {
		mixed.To, lookalike.To = map[string]int{"v1": 60, "v3": 40}, map[string]int{"v1": 90, "v2": 10}
		untouched, atFirst, later = "v1=90 v2=10", "v1=45 v2=15 v3=40", "v1=30 v2=30 v3=40"
	}
	routes := []Route{route("shop", "v1"), mixed, lookalike, route("old", "v3")}
	edit := func(t *trial) {
		t.must(t.mesh.AddRoute(route("late", "v2")))
		t.must(t.mesh.SetTimeout("shop", 9*time.Second))
	}
	// The twin has the same user, and no router.
	twin := &trial{TB: t.TB, harness: t.harness}
	twin.start(routes...)
	edit(twin)

	t.start(routes...)
	r := t.router("a", "shop", "mixed")
	t.inspect = func() {
		t.sends(tester("/lookalike"), untouched)
		t.sends(tester("/old"), "v3=100")
	}
	t.apply(r, t.busy(plain(), 25))
	t.sends(get("/mixed"), atFirst)
	t.timeoutIs(get("/shop"), 7*time.Second)

	edit(t)
	t.apply(r, t.busy(plain(), 50))
	t.sends(get("/shop"), "v1=50 v2=50")
	t.sends(get("/mixed"), later)
	t.sends(get("/late"), "v2=100")
	t.timeoutIs(get("/shop"), 9*time.Second)

	t.finalize(r)
	t.objectsAre("after Finalize", twin.objects())
}

// protect checks that every object which exists now goes on existing, and returns them.
func (t *trial) protect() map[string]string {
	users := t.objects()
	t.inspect = func() {
		now := t.objects()
		for name := range users {
			if _, exists := now[name]; !exists {
				t.Fatalf("the user's %s was deleted", name)
			}
		}
	}
	return users
}

func deletesItsOwn(t *trial) {
	t.start(route("shop", "v1"))
	users, r := t.protect(), t.router("a")
	for _, canary := range t.ways() {
		t.apply(r, t.busy(canary, 30))
		t.writesNothing("the Finalize of an owner with no claim", func() { t.finalize(t.router("b")) })
		t.finalize(r)
		t.objectsAre("after Finalize", users)
	}
}

func lastOneOutDeletes(t *trial) {
	t.start(route("shop", "v1"), route("api", "v1"))
	users, first, second := t.protect(), t.router("a", "shop"), t.router("b", "api")
	for _, canary := range t.ways() {
		t.apply(first, t.busy(canary, 30))
		// With no share, only the second owner's claim keeps the destination.
		t.apply(second, beside(canary))
		shared := t.destinations()
		t.finalize(first)
		if now := t.destinations(); !maps.Equal(now, shared) {
			t.Fatalf("another owner still has %s, and Finalize changed the destinations from %v to %v", canary.Backend(), shared, now)
		}
		t.apply(second, t.busy(canary, 20))
		t.sends(get("/api"), "v1=80 v2=20")
		t.finalize(second)
		t.objectsAre("after the last Finalize", users)
	}
}

func keepsWhatTheUserRoutesTo(t *trial) {
	t.start(route("shop", "v1"))
	r := t.router("a", "shop")
	for _, canary := range t.ways() {
		if canary.Service == "web" {
			continue // a Route cannot name a subset
		}
		t.apply(r, t.busy(canary, 30))
		t.must(t.mesh.AddRoute(route("to-"+canary.Service, canary.Service)))
		// The router may wait for the user or leave the destination to them, so Done is not asked for.
		t.repeat(applying(r, only("v1")), 4*settle)
		t.repeat(finalizing(r), 4*settle)
		t.sends(get("/shop"), "v1=100")
		t.sends(get("/to-"+canary.Service), "v2=100")
	}
}
