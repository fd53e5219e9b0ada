package safety_test

import (
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/internal/ptr"

	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/safety"
	"github.com/trafficshift/trafficshift/internal/testsupport/notation"
	"github.com/trafficshift/trafficshift/router"
)

func TestWhichSharesAreSafe(t *testing.T) {
	nextEmpty, webEmpty := healths{"next": router.Empty}, healths{"web": router.Empty}
	outage := healths{"web": router.Empty, "next": router.Empty}
	for name, tc := range map[string]struct {
		situation
		want   string
		reason router.Reason
	}{
		"a ready canary gains":          {situation{route: "web", traffic: "web next=10"}, "next=10 web=90", router.ReasonDone},
		"an empty one does not":         {situation{route: "web", traffic: "web next=10", health: nextEmpty}, "web=100", router.ReasonNotReady},
		"nor a missing one":             {situation{route: "web", traffic: "web next=10", health: healths{"next": router.Missing}}, "web=100", router.ReasonServiceMissing},
		"nor one that is settling":      {situation{route: "web", traffic: "web next=10", settling: "next"}, "web=100", router.ReasonSettling},
		"a limited one keeps its share": {situation{route: "web=90 next=10", traffic: "web next=50", health: healths{"next": router.Limited}}, "next=10 web=90", router.ReasonNotReady},
		"an emptied one is diverted from": {
			situation{route: "web=90 next=10", traffic: "web next=10", health: nextEmpty, seen: "next"}, "web=100", router.ReasonDiverted,
		},
		"and so is an emptied stable": {situation{route: "web=90 next=10", traffic: "web next=10", health: webEmpty, seen: "web"}, "next=100", router.ReasonDiverted},
		"even to a limited canary": {
			situation{route: "web=90 next=10", traffic: "web next=10", health: healths{"web": router.Empty, "next": router.Limited}, seen: "web"}, "next=100", router.ReasonDiverted,
		},
		"and to one that is settling": {
			situation{route: "web", traffic: "web next=10", health: webEmpty, seen: "web", settling: "next"}, "next=100", router.ReasonDiverted,
		},
		"which takes no request that is being served": {
			situation{route: "web=0 old=100", traffic: "web next=10", health: webEmpty, seen: "web", settling: "next"}, "old=100", router.ReasonSettling,
		},
		"unless diverting is off": {
			situation{route: "web=90 next=10", traffic: "web next=10", health: nextEmpty, seen: "next", noDivert: true}, "next=10 web=90", router.ReasonEmptied,
		},
		"one that is back settles first": {situation{route: "web", traffic: "web next=10", diverted: "next"}, "web=100", router.ReasonSettling},
		"one that was never seen serving keeps its share": {
			situation{route: "web=90 next=10", traffic: "web next=10", health: nextEmpty}, "next=10 web=90", router.ReasonUnserved,
		},
		"in an outage, one that has served may gain": {
			situation{route: "web", traffic: "web next=10", health: outage, seen: "next"}, "next=10 web=90", router.ReasonUnserved,
		},
		"and one that never has may not": {situation{route: "web", traffic: "web next=10", health: outage, seen: "web"}, "web=100", router.ReasonNotReady},
		"an abort needs no pods":         {situation{route: "web=90 next=10", traffic: "web", health: outage}, "web=100", router.ReasonUnserved},
		"in an outage, nothing moves from a Service to a part of it": {
			situation{route: "web=100 web/v1=0", traffic: "web/v1", health: healths{"web": router.Empty, "web/v1": router.Empty}, seen: "web"}, "web=100", router.ReasonNotReady,
		},
		"but it does from another part": {
			situation{route: "web/v1=0 web/v2=100", traffic: "web/v1", health: healths{"web/v2": router.Empty, "web/v1": router.Empty}, seen: "web/v2"}, "web/v1=100", router.ReasonUnserved,
		},
		"an abort waits for stable's pods": {situation{route: "web=0 next=100", traffic: "web", health: webEmpty}, "next=100", router.ReasonNotReady},
		"and so does Finalize":             {situation{route: "web=0 next=100", health: webEmpty}, "next=100", router.ReasonNotReady},
		"a superseded canary's share goes to stable": {
			situation{route: "web=90 old=10", traffic: "web next=10", health: nextEmpty}, "web=100", router.ReasonNotReady,
		},
		"a canary is emptied before it is retargeted": {situation{route: "web=90 next=10", traffic: "web next=10", notRetargeted: []int{1}}, "web=100", router.ReasonDone},
		"and says so if stable cannot take its share": {
			situation{route: "web=90 next=10", traffic: "web next=10", notRetargeted: []int{1}, health: webEmpty}, "next=10 web=90", router.ReasonNotReady,
		},
		"a Service that is reached through a subset is those pods": {
			situation{route: "web/v1=0 next=100", traffic: "web", health: healths{"web/v1": router.Empty}}, "next=100", router.ReasonNotReady,
		},
	} {
		guard, decision := tc.decide(t)
		if got, reason := spell(guard, decision.Safe.Routes[0].Shares), reasonOf(decision.Holdups.Waits); got != tc.want || reason != tc.reason {
			t.Errorf("%s: got %q and %s, want %q and %s", name, got, reason, tc.want, tc.reason)
		}
	}
}

func TestWhichCopiesAreSafe(t *testing.T) {
	beta := []router.Match{{Method: "GET"}}
	matching := func(want *router.Traffic) { want.Canaries[0].Match = beta }
	halfMatching := func(want *router.Traffic) { want.Canaries[0].Match, want.Canaries[0].MatchPercent = beta, ptr.To(50.0) }
	sticky := func(want *router.Traffic) { want.Sticky = &router.Sticky{Cookie: "side"} }
	matched := &router.Canary{Service: "next", Match: beta}
	nextEmpty, webEmpty := healths{"next": router.Empty}, healths{"web": router.Empty}
	for name, tc := range map[string]struct {
		situation
		want string
	}{
		"a ready canary gets its match": {situation{route: "web", traffic: "web next", edit: matching}, "m0: next=100"},
		"an empty one does not":         {situation{route: "web", traffic: "web next", edit: matching, health: nextEmpty}, ""},
		"an emptied one loses it":       {situation{route: "web", traffic: "web next", edit: matching, health: nextEmpty, seen: "next", inEffect: matched}, ""},
		"also half a match, while stable settles": {
			situation{route: "web", traffic: "web next", edit: halfMatching, health: nextEmpty, seen: "next", settling: "web", inEffect: &router.Canary{Service: "next", Match: beta, MatchPercent: ptr.To(50.0)}}, "",
		},
		"so does one that is to be retargeted": {
			situation{route: "web", traffic: "web next", edit: matching, inEffect: matched, notRetargeted: []int{1}}, "",
		},
		"stable gets the rest of a partial match": {situation{route: "web", traffic: "web next", edit: halfMatching}, "m0: next=50 web=50"},
		"unless it has no pods":                   {situation{route: "web=0 next=100", traffic: "web next=100", edit: halfMatching, health: webEmpty}, "m0: next=100"},
		"also once the route is renamed": {
			situation{
				route: "web=50 next=50", traffic: "web next=50", edit: halfMatching, health: webEmpty, renamed: true,
				inEffect: &router.Canary{Service: "next", Match: beta, MatchPercent: ptr.To(50.0)},
			}, "m0: next=100",
		},
		"a match that serves outlasts an abort to an empty stable": {
			situation{route: "web", traffic: "web", health: webEmpty, inEffect: matched}, "m0: next=100",
		},
		"visitors stick to either backend": {situation{route: "web", traffic: "web next=10", edit: sticky}, "s0: web=100, s1: next=100, all: next=10 web=90"},
		"but not while there is only one":  {situation{route: "web", traffic: "web next=0", edit: sticky}, "all: web=100"},
	} {
		guard, decision := tc.decide(t)
		var copies []string
		for _, c := range decision.Safe.Routes[0].Copies {
			copies = append(copies, c.Class.Name+": "+spell(guard, c.Shares))
		}
		if got := strings.Join(copies, ", "); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestWhatDrains(t *testing.T) {
	const web, next = 0, 1
	drainedAt := func(since int64) *record.Record {
		return &record.Record{Draining: []record.Drain{{Backend: notation.Backend("next"), Since: since}}}
	}
	wasServing := &record.Record{Serving: []record.Serving{{Backend: notation.Backend("next")}}}
	for name, tc := range map[string]struct {
		health        healths
		recorded      *record.Record
		before, after []int
		drifted       bool
		drains        int
		reason        router.Reason
	}{
		"a backend that loses its last traffic":    {nil, new(record.Record), []int{web, next}, []int{web}, false, 1, router.ReasonDraining},
		"without pods, it does not hold up Done":   {healths{"next": router.Empty}, new(record.Record), []int{web, next}, []int{web}, false, 1, router.ReasonDone},
		"an earlier drain goes on":                 {nil, drainedAt(now - 1000), []int{web}, []int{web}, false, 1, router.ReasonDraining},
		"until its time is up":                     {nil, drainedAt(longAgo), []int{web}, []int{web}, false, 1, router.ReasonDone},
		"or the backend gets traffic again":        {nil, drainedAt(now), []int{web}, []int{web, next}, false, 0, router.ReasonDone},
		"a backend that someone else has unrouted": {nil, wasServing, []int{web}, []int{web}, true, 1, router.ReasonDone},
	} {
		guard, _ := situation{route: "web=90 next=10", traffic: "web next", health: tc.health}.decide(t)
		rewrite := safety.Rewrite{Recorded: tc.recorded, Draining: tc.recorded.Draining, Before: tc.before, After: tc.after, Configured: true, Drifted: tc.drifted}
		drains := guard.Drains(rewrite, timer())
		if reason := reasonOf(guard.DrainWaits(drains, rewrite, timer())); len(drains) != tc.drains || reason != tc.reason {
			t.Errorf("%s: got %+v and %s", name, drains, reason)
		}
	}
}

func TestADiversionIsRemembered(t *testing.T) {
	guard, decision := situation{route: "web=90 next=10", traffic: "web next=10", health: healths{"next": router.Empty}, seen: "next"}.decide(t)
	got := guard.Serving([]int{0}, decision.Holdups.Diverted)
	if len(got) != 2 || got[0].Diverted || !got[1].Diverted {
		t.Errorf("got %+v", got)
	}
}
