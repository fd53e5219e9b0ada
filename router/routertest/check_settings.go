package routertest

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// The scenarios of the features and settings that few Traffics have.

// startWith is start for route shop. It skips the scenario unless the provider has some features.
func (t *trial) startWith(features router.Feature) {
	t.Helper()
	if t.lacks(features) {
		t.Skipf("the Harness lacks %s", features&^t.harness.Features)
	}
	t.start(route("shop", "v1"))
}

func elsewhere(feature router.Feature) func(*trial) {
	return func(t *trial) {
		t.startWith(feature)
		if t.mesh.AddElsewhere == nil {
			t.Fatalf("%s need the Mesh to have AddElsewhere", feature)
		}
		b, err := t.mesh.AddElsewhere(feature)
		t.must(err)
		users, r := t.objects(), t.router("a")
		canary := router.Canary{Service: b.Service, Kind: b.Kind, Namespace: b.Namespace, Percent: 30}
		t.apply(r, beside(canary))
		shares := t.send(get("/shop")).Shares
		if len(shares) != 2 || !slices.ContainsFunc(shares, func(s Share) bool { return s.Destination != "v1" && s.Percent == 30 }) {
			t.Fatalf("requests go to %+v, want 30%% to %s", shares, b)
		}
		seen, err := r.Observe(t.Context())
		isIt := func(s router.Share) bool { s.Backend.Port = 0; return s.Backend.Equal(b) }
		if err != nil || seen.Asked == nil || !seen.Asked.Equal(beside(canary)) || !slices.ContainsFunc(seen.Routes[0].Shares, isIt) {
			t.Fatalf("Observe returns %+v and %v, want %s in the same terms", seen, err, b)
		}
		canary.Revision, canary.Pin = version("v2"), true
		t.refuses(applying(r, beside(canary)), router.ErrUnsupported)
		t.finalize(r)
		t.objectsAre("after Finalize", users)
	}
}

func canaryHasItsHost(t *trial) {
	t.startWith(router.HostRewrite | router.HeaderEditing)
	const host = "canary.example"
	t.apply(t.router("a"), beside(router.Canary{Service: "v2", Percent: 30, RequestHeaders: router.HeaderEdits{Set: map[string]string{"Host": host}}}))
	for _, share := range t.sends(get("/shop"), "v1=70 v2=30").Shares {
		if got := share.RequestHeaders["host"]; (got == host) != (share.Destination == "v2") {
			t.Fatalf("at %s the Host is %q, want %s at the canary alone", share.Destination, got, host)
		}
	}
}

func cookieHasItsAttributes(t *trial) {
	t.startWith(router.Stickiness)
	r, want := t.router("a"), split(30)
	want.Sticky = &router.Sticky{Cookie: "side", Secure: true, SameSite: "Strict", Domain: "shop.example", Path: "/shop"}
	t.apply(r, want)
	for _, share := range t.sends(get("/shop"), "v1=70 v2=30").Shares {
		cookie := share.ResponseHeaders["set-cookie"]
		for _, attribute := range []string{"Secure", "SameSite=Strict", "Domain=shop.example", "Path=/shop"} {
			if !slices.Contains(strings.Split(cookie, "; "), attribute) {
				t.Fatalf("the cookie %q lacks %s", cookie, attribute)
			}
		}
	}
	want.Sticky = &router.Sticky{Cookie: "side", Path: "/; Domain=other.example"}
	t.refuses(applying(r, want), router.ErrInvalid)
}

func cloneKeepsAnnotations(t *trial) {
	t.startWith(router.ServiceEditing)
	if t.mesh.Annotate == nil || t.mesh.Annotations == nil {
		t.Skip("the Mesh has no annotations")
	}
	copied := map[string]bool{
		"konghq.com/plugins": true, "acme.io/unheard-of": true, "prometheus.io/scrape": true,
		"getambassador.io/config": false, "external-dns.alpha.kubernetes.io/hostname": false,
	}
	annotations := map[string]string{}
	for key := range copied {
		annotations[key] = "https"
	}
	t.must(t.mesh.Annotate("web", annotations))
	t.settings.CloneAnnotations = []string{"prometheus.io/*", "external-*"}
	t.apply(t.router("a"), beside(router.Canary{Service: "clone", CloneOf: "web", Revision: version("v2"), Percent: 30}))
	got, err := t.mesh.Annotations("clone")
	t.must(err)
	for key, wanted := range copied {
		if (got[key] == "https") != wanted {
			t.Fatalf("the clone has the annotations %v, and having %s should be %v", got, key, wanted)
		}
	}
}

func divertsOnlyToStable(t *trial) {
	t.start(route("shop", "v1"))
	t.settings.DivertOnlyToStable = true
	r := t.router("a")
	t.apply(r, split(1))
	t.setReady("v1", false)
	t.once(applying(r, split(1)))
	t.sends(get("/shop"), "v1=99 v2=1")
	t.held(r, split(1), router.ReasonEmptied, "v1")

	t.setReady("v1", true)
	t.setReady("v2", false)
	t.once(applying(r, split(1)))
	t.sends(get("/shop"), "v1=100")
}

func sweepKeeps(t *trial) {
	t.start(route("shop", "v1"))
	if t.mesh.Sweep == nil {
		t.Skip("the Mesh has no Sweep")
	}
	t.installation = t.id
	r := t.router("a")
	t.apply(r, split(100))
	t.apply(r, only("v2"))
	sweep := router.Sweep{Installation: t.id, Keep: true, Settings: router.Settings{Clock: &t.clock},
		Gone: func(context.Context, ownership.Owner) (bool, error) { return true, nil }}
	swept, err := t.mesh.Sweep(sweep)
	t.sends(get("/shop"), "v2=100")
	again, errAgain := t.mesh.Sweep(sweep)
	if err := errors.Join(err, errAgain); err != nil || len(swept) != 1 || !swept[0].Result.Done || len(again) > 0 {
		t.Fatalf("two sweeps return %+v, %+v and %v, want one claim that is Done, and then none", swept, again, err)
	}
}

func finalizePlanAgrees(t *trial) {
	t.start(route("shop", "v1"))
	r := t.router("a")
	for _, canary := range t.ways() {
		t.apply(r, t.busy(canary, 30))
		var planned []string
		t.writesNothing("PlanFinalize", func() {
			plan, err := router.PlanFinalize(t.Context(), r)
			if planned = changed(plan); err != nil {
				t.Fatalf("the router failed: %v", err)
			}
		})
		if made := changed(t.finish(finalizing(r)).Changes); len(made) == 0 || !slices.Equal(planned, made) {
			t.Fatalf("PlanFinalize lists %q, and Finalize %q; want the same, and not nothing", planned, made)
		}
	}
}
