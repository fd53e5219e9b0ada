package routertest

import (
	"errors"
	"fmt"

	"github.com/trafficshift/trafficshift/router"
)

// The scenarios of DoneIsTrue.

func noRoute(t *trial) {
	t.start(route("old", "v3"))
	for _, routes := range [][]string{nil, {"old"}, {"absent"}} {
		t.refuses(applying(t.router("a", routes...), split(30)), router.ErrNoRoute)
	}
}

func featuresWork(t *trial) {
	t.start(route("shop", "v1"))
	r := t.router("a")
	// A refused Traffic is still followed as far as it takes requests from a canary, so each starts from none.
	for _, f := range t.features() {
		if t.offer(r, f.want, f.needs) {
			f.check(t)
			t.apply(r, only("v1"))
		}
	}
	if t.harness.SingleCanary {
		t.refuses(applying(r, twoCanaries()), router.ErrUnsupported)
	}
	t.refuses(applying(r, matching(router.Match{})), router.ErrInvalid)
}

func noRounding(t *trial) {
	mixed := route("mixed", "v1")
	pool, rest := 100.0, ""
	if !t.harness.SingleCanary {
		mixed.To, pool, rest = map[string]int{"v1": 50, "v3": 50}, 50, " v3=50"
	}
	t.start(mixed)
	r := t.router("a")
	for _, percent := range []float64{1, 0.5, 33.33, 0.01} {
		if t.appliesOrRefuses(r, split(percent)) {
			t.sends(get("/mixed"), fmt.Sprintf("v1=%.6g v2=%.6g%s", pool-percent*pool/100, percent*pool/100, rest))
			t.apply(r, only("v1"))
		}
	}
}

// appliesOrRefuses is offer for a Traffic that a provider may or may not be able to express.
func (t *trial) appliesOrRefuses(r router.Router, want router.Traffic) bool {
	t.Helper()
	if _, err := r.Plan(t.Context(), want); errors.Is(err, router.ErrUnsupported) {
		t.refuses(applying(r, want), router.ErrUnsupported)
		return false
	}
	t.apply(r, want)
	return true
}

func doneMeansDrained(t *trial) {
	t.start(route("shop", "v1"))
	r, w := t.router("a"), t.watch(get("/shop"))
	for _, step := range []struct {
		want            router.Traffic
		shares, drained string
	}{{split(100), "v2=100", "v1"}, {only("v1"), "v1=100", "v2"}} {
		t.apply(r, step.want)
		t.sends(get("/shop"), step.shares)
		if idle := w.idle(step.drained); idle < settle {
			t.Fatalf("Apply is Done %v after %s had traffic, want at least %v", idle, step.drained, settle)
		}
		seen, err := r.Observe(t.Context())
		if err != nil || seen.Asked == nil || !seen.Asked.Equal(step.want) || len(seen.Routes) != 1 {
			t.Fatalf("Observe returns %+v and %v, want one route and what was asked", seen, err)
		}
		var reply Reply
		for _, share := range seen.Routes[0].Shares {
			reply.Shares = append(reply.Shares, Share{Destination: share.Backend.Service, Percent: share.Percent})
		}
		if reply.String() != step.shares {
			t.Fatalf("Observe reports %q, want %q", reply, step.shares)
		}
	}
}
