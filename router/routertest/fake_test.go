package routertest

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// onFake starts a trial whose Mesh is a Fake.
func onFake(t *testing.T, routes ...Route) (*trial, *Fake) {
	fake := NewFake()
	tr := &trial{TB: t, harness: Harness{New: func(testing.TB) Mesh { return meshOf(fake) }}}
	tr.start(routes...)
	return tr, fake
}

func ownerNamed(name string) ownership.Owner {
	return ownership.Owner{Kind: "Rollout", Name: name, UID: "uid-" + name}
}

func pin(name string) router.Traffic {
	return router.Traffic{Stable: router.Backend{Service: "web", Revision: version(name), Pin: true}}
}

func TestFailLastsUntilItIsLifted(t *testing.T) {
	tr, fake := onFake(t, route("shop", "v1"))
	r, down := tr.router("a"), errors.New("down")
	fake.Fail(down)
	_, applyErr := r.Apply(t.Context(), split(30))
	_, planErr := r.Plan(t.Context(), split(30))
	_, observeErr := r.Observe(t.Context())
	_, finalizeErr := r.Finalize(t.Context())
	for i, err := range []error{applyErr, planErr, observeErr, finalizeErr} {
		if !errors.Is(err, down) {
			t.Errorf("verb %d returns %v, want the injected error", i, err)
		}
	}
	tr.sends(get("/shop"), "v1=100")
	fake.Fail(nil)
	tr.apply(r, split(30))
	tr.sends(get("/shop"), "v1=70 v2=30")
}

func TestHealth(t *testing.T) {
	service, pods := router.Backend{Service: "web"}, router.Backend{Service: "other", Revision: version("v2")}
	for _, c := range []struct {
		name          string
		service, pods router.Health
		want          router.Reason
	}{
		{"a revision follows its Service", router.Empty, "", router.ReasonNotReady},
		{"a revision is the same through any Service", router.Ready, router.Empty, router.ReasonNotReady},
		{"a revision overrules its Service", router.Empty, router.Ready, router.ReasonDone},
		{"no revision is reached through a missing Service", router.Missing, router.Ready, router.ReasonServiceMissing},
	} {
		t.Run(c.name, func(t *testing.T) {
			tr, fake := onFake(t, route("shop", "v1"))
			if fake.SetHealth(service, c.service); c.pods != "" {
				fake.SetHealth(pods, c.pods)
			}
			want := beside(router.Canary{Service: "web", Revision: version("v2"), Percent: 30})
			if got := tr.repeat(applying(tr.router("a"), want), 4*settle).Reason; got != c.want {
				t.Errorf("got reason %s, want %s", got, c.want)
			}
		})
	}
}

func TestOwnersShareAPin(t *testing.T) {
	tr, fake := onFake(t, route("shop", "web"), route("api", "web"))
	first, second := tr.router("a", "shop"), tr.router("b", "api")
	selects := func(want string) {
		t.Helper()
		if got := fake.Revision("web")["version"]; got != want {
			t.Fatalf("web selects version %q, want %q", got, want)
		}
	}
	tr.apply(first, pin("v1"))
	tr.refuses(applying(second, pin("v2")), router.ErrOwned)
	tr.apply(second, pin("v1"))
	tr.apply(first, only("web"))
	selects("v1")
	tr.apply(first, pin("v1"))
	tr.finalize(first)
	selects("v1")
	tr.finalize(second)
	selects("")
}

func TestSend(t *testing.T) {
	fake := NewFake(Route{Path: "/api", To: map[string]int{"api": 1, "legacy": 3, "idle": 0}}, Route{To: map[string]int{"v1": 1}})
	r, err := fake.Router(Config{Owner: ownerNamed("a")})
	if err != nil {
		t.Fatal(err)
	}
	edits := router.HeaderEdits{Set: map[string]string{"X-Via": "a"}, Add: map[string]string{"X-Side": "b"}}
	match := router.Match{Method: "GET", Headers: tests{"x-tester": {Present: true}}}
	if _, err := r.Apply(t.Context(), beside(router.Canary{Service: "v2", Match: []router.Match{match}, RequestHeaders: edits})); err != nil {
		t.Fatal(err)
	}
	hit := fake.Send(Request{Headers: map[string]string{"X-Tester": ""}})
	for _, c := range [][2]string{
		{fake.Send(Request{Path: "/api/users"}).String(), "api=25 legacy=75"},
		{fake.Send(Request{}).String(), "v1=100"},
		{NewFake().Send(Request{}).String(), ""},
		{hit.String(), "v2=100"},
		{fmt.Sprint(hit.Shares[0].RequestHeaders), "map[x-side:b x-via:a]"},
	} {
		if got, want := c[0], c[1]; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestConcurrentOwners(t *testing.T) {
	names := []string{"a", "b", "c"}
	fake := NewFake(route("a", "v1"), route("b", "v1"), route("c", "v1"))
	var wg sync.WaitGroup
	for _, name := range names {
		r, err := fake.Router(Config{Owner: ownerNamed(name), Routes: []string{name}})
		if err != nil {
			t.Fatal(err)
		}
		wg.Add(1)
		go func() {
			defer wg.Done()
			if _, err := r.Apply(t.Context(), split(30)); err != nil {
				t.Error(err)
			}
		}()
	}
	wg.Wait()
	for _, name := range names {
		if got := fake.Send(get("/" + name)).String(); got != "v1=70 v2=30" {
			t.Errorf("route %s sends %q", name, got)
		}
	}
}
