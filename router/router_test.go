package router_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/internal/ptr"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"

	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/routertest"
)

func canary(c router.Canary) router.Traffic {
	c.Service = "web-canary"
	return router.Traffic{Stable: router.Backend{Service: "web"}, Canaries: []router.Canary{c}}
}

func TestValidateNamesTheField(t *testing.T) {
	match := func(m router.Match) router.Traffic { return canary(router.Canary{Match: []router.Match{m}}) }
	for field, want := range map[string]router.Traffic{
		"Canaries[0].Match[0].Headers": match(router.Match{Headers: map[string]router.StringMatch{"a": {}}}),
		"Canaries[0].Match[0].Cookies": match(router.Match{Cookies: map[string]router.StringMatch{"a": {Exact: "x;y"}}}),
		"Canaries[0].Match[0].Query":   match(router.Match{Query: map[string]router.StringMatch{"a": {Exact: "x", Prefix: "x"}}}),
		"Canaries[0].Match[0].Path":    match(router.Match{Path: &router.StringMatch{Prefix: "foo"}}),
		"Canaries[0].Match[0].Method":  match(router.Match{Method: "G ET"}),
		"Canaries[0].MatchPercent":     canary(router.Canary{MatchPercent: ptr.To(101.0)}),
		"Canaries[0].Mirror.Percent":   canary(router.Canary{Mirror: &router.Mirror{Percent: 150}}),
		"Canaries[0].RequestHeaders":   canary(router.Canary{RequestHeaders: router.HeaderEdits{Set: map[string]string{"a": "x\ny"}}}),
		"Canaries[0].Revision":         canary(router.Canary{CloneOf: "web"}),
		"Canaries[0].Port":             canary(router.Canary{Port: 70000}),
		"Sticky.Cookie":                {Stable: router.Backend{Service: "web"}, Sticky: &router.Sticky{Cookie: "a=b"}},
	} {
		var detail *router.Error
		if err := want.Validate(); !errors.Is(err, router.ErrInvalid) || !errors.As(err, &detail) || !strings.HasPrefix(detail.Field, field) {
			t.Errorf("got %v, want ErrInvalid for %s", err, field)
		}
	}
}

func TestPastALimitTheRefusalGivesIt(t *testing.T) {
	for limit, want := range map[string]router.Traffic{
		"16": {Stable: router.Backend{Service: "web"}, Canaries: make([]router.Canary, 17)},
		"32": canary(router.Canary{Match: make([]router.Match, 33)}),
	} {
		if err := want.Validate(); !errors.Is(err, router.ErrUnsupported) || !strings.Contains(err.Error(), limit) {
			t.Errorf("got %v, want the limit %s", err, limit)
		}
	}
}

func TestAwaitSaysWhatItWasWaitingFor(t *testing.T) {
	mesh, _ := newMesh()
	mesh.SetHealth(router.Backend{Service: "web-canary"}, router.Empty)
	ctx, cancel := context.WithCancel(t.Context())
	r, err := mesh.Router(routertest.Config{
		Owner:    ownership.Owner{Kind: "Rollout", Name: "web", UID: "1"},
		Settings: router.Settings{Observer: router.ObserverFunc(func(context.Context, router.Event) { cancel() })},
	})
	if err != nil {
		t.Fatal(err)
	}
	if _, err = router.Await(ctx, r, canary(router.Canary{Percent: 1})); !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "web-canary") {
		t.Errorf("got %v", err)
	}
}

func TestWritesAreLoggedToTheContext(t *testing.T) {
	var lines []string
	ctx := logr.NewContext(t.Context(), funcr.New(func(_, line string) { lines = append(lines, line) }, funcr.Options{}))
	_, r := newMesh()
	for range 2 {
		if _, err := r.Apply(ctx, canary(router.Canary{Percent: 1})); err != nil {
			t.Fatal(err)
		}
	}
	if len(lines) != 1 || !strings.Contains(lines[0], "update") {
		t.Errorf("got %q, want one line for the one write", lines)
	}
}

func TestCombineNamesTheMemberThatFailed(t *testing.T) {
	healthy, first := newMesh()
	broken, second := newMesh()
	broken.Fail(&router.Error{Kind: router.ErrRetry})
	both, err := router.Combine(router.Member{Name: "b", Router: second}, router.Member{Name: "a", Router: first})
	if err != nil {
		t.Fatal(err)
	}
	var member *router.MemberError
	if result, err := both.Apply(t.Context(), canary(router.Canary{Percent: 1})); result.Done || !errors.As(err, &member) || member.Member != "b" {
		t.Errorf("got %+v, %v", result, err)
	}
	if got := healthy.Send(routertest.Request{Path: "/"}).String(); got != "web=99 web-canary=1" {
		t.Errorf("the healthy member gives %s", got)
	}
	if _, err := router.Combine(router.Member{Name: "a", Router: first}, router.Member{Name: "a", Router: second}); !errors.Is(err, router.ErrInvalid) {
		t.Errorf("two members of one name gave %v", err)
	}
}

func TestAborts(t *testing.T) {
	earlier := canary(router.Canary{Percent: 10})
	sticky := canary(router.Canary{Percent: 10})
	sticky.Sticky = &router.Sticky{Cookie: "side"}
	for name, c := range map[string]struct {
		want   router.Traffic
		aborts bool
	}{
		"no canary":        {router.Traffic{Stable: earlier.Stable}, true},
		"an idle canary":   {canary(router.Canary{}), true},
		"no change":        {earlier, true},
		"a lower share":    {canary(router.Canary{Percent: 5}), true},
		"a higher share":   {canary(router.Canary{Percent: 11}), false},
		"a negative share": {canary(router.Canary{Percent: -1}), false},
		"a new match":      {canary(router.Canary{Match: []router.Match{{Method: "GET"}}}), false},
		"a mirror":         {canary(router.Canary{Mirror: &router.Mirror{Percent: 1}}), false},
		"a new cookie":     {sticky, true},
		"a promotion":      {router.Traffic{Stable: earlier.Canaries[0].Backend()}, false},
	} {
		if got := c.want.Aborts(earlier); got != c.aborts {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
