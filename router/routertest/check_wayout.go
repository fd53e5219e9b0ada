package routertest

import (
	"errors"
	"time"

	"github.com/trafficshift/trafficshift/router"
)

// The scenarios of TheWayOutIsOpen. In each, one call must take every request off a backend.

func noWaitHoldsTheWayOut(t *trial) {
	for _, canary := range t.ways() {
		t.start(route("shop", "v1"))
		r := t.router("a")
		t.apply(r, only("v1"))
		t.setReady("v1", false)
		canary.Percent = 100
		t.once(applying(r, beside(canary)))
		t.sends(get("/shop"), "v2=100")
	}
}

func noClockHoldsTheWayOut(t *trial) {
	for _, canary := range t.ways() {
		t.start(route("shop", "v1"))
		r := t.router("a")
		t.apply(r, t.busy(canary, 30))
		t.once(applying(r, only("v1")))
		t.sends(tester("/shop"), "v1=100")
		t.clock.Advance(-3 * time.Minute)
		if result := t.repeat(applying(r, only("v1")), 2*settle); !result.Done {
			t.Fatalf("with the clock set back, an abort still waits: %s", result.Message)
		}
	}
}

func noErrorHoldsTheWayOut(t *trial) {
	for _, way := range []struct {
		want    router.Traffic
		v2Ready bool
	}{{split(30), false}, {only("v1"), true}} {
		t.start(route("shop", "v1"))
		t.apply(t.router("a"), split(30))
		t.setReady("v2", way.v2Ready)
		result, err := t.router("a", "shop", "absent").Apply(t.Context(), way.want)
		t.sends(get("/shop"), "v1=100")
		if !errors.Is(err, router.ErrNoRoute) || len(result.Changes) == 0 {
			t.Fatalf("got error %v and %d changes, want ErrNoRoute beside the changes", err, len(result.Changes))
		}
	}
}
