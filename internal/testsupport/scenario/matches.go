package scenario

import (
	"strings"

	"github.com/trafficshift/trafficshift/internal/ptr"

	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router"
)

func matchScenarios() []func(*World, Mesh) {
	return []func(*World, Mesh){
		aMatchNeverWidens, aMatchLeavesOtherDestinationsTheirShare, theFirstMatchingCanaryWins, everyKindOfConditionIsANDed,
		anImpossibleMatchGeneratesNothing, cookiesAreMatchedLiterally, partOfTheMatchingRequests, headerEditsAreText,
		mirrorsCopyTheirShare, bothSidesStick,
	}
}

func aMatchNeverWidens(w *World, m Mesh) {
	before := threeRoutes(w, m)
	w.Shift(w.Router(m), Hosts(0, toCanary()))
	w.Expect("v2=100", marked("/foo"), marked("/baz/x"))
	w.Expect("v1=100", Get("/foo"), Get("/foo", "version", "canary2"))
	w.Expect("old=100", marked("/bar"))
	w.Expect("", marked("/elsewhere"))
	w.Restores(w.Router(m), before)
}

func aMatchLeavesOtherDestinationsTheirShare(w *World, m Mesh) {
	w.Create(m.Object("web", m.Rule("", "", "web=80", "legacy=20")))
	w.Shift(w.Router(m), Hosts(0, toCanary()))
	w.Expect("old=20 v2=80", marked("/"))
}

func theFirstMatchingCanaryWins(w *World, m Mesh) {
	plain(w, m, "web")
	want := Hosts(0, Header("version", "a"))
	narrower := router.Match{Headers: map[string]router.StringMatch{"x": {Exact: "1"}, "y": {Exact: "1"}}}
	want.Canaries = append(want.Canaries, router.Canary{Service: "legacy", Match: []router.Match{Header("Version", "b"), narrower}})
	w.Shift(w.Router(m), want)
	w.Expect("v2=100", Get("/", "version", "a"), Get("/", "version", "a", "x", "1", "y", "1"))
	w.Expect("old=100", Get("/", "version", "b"), Get("/", "x", "1", "y", "1"))
}

func everyKindOfConditionIsANDed(w *World, m Mesh) {
	w.Create(m.Object("web", m.Rule("", "/foo", "web")))
	w.Shift(w.Router(m), Hosts(0, router.Match{
		Headers: map[string]router.StringMatch{"p": {Prefix: "a."}, "r": {Regex: "x|y"}, "e": {Present: true}},
		Query:   map[string]router.StringMatch{"q": {Exact: "1"}}, Method: "POST", Path: &router.StringMatch{Prefix: "/foo/bar"},
	}))
	request := func(spoil func(*meshsim.Request)) meshsim.Request {
		r := Get("/foo/bar/baz", "p", "a.b", "r", "y", "e", "z")
		r.Method, r.Query = "POST", map[string]string{"q": "1"}
		spoil(&r)
		return r
	}
	w.Expect("v2=100", request(func(*meshsim.Request) {}))
	w.Expect("v1=100",
		request(func(r *meshsim.Request) { r.Headers["p"] = "ab" }), request(func(r *meshsim.Request) { r.Headers["r"] = "xy" }),
		request(func(r *meshsim.Request) { delete(r.Headers, "e") }), request(func(r *meshsim.Request) { r.Query = nil }),
		request(func(r *meshsim.Request) { r.Method = "GET" }), request(func(r *meshsim.Request) { r.Path = "/foo" }))
}

func anImpossibleMatchGeneratesNothing(w *World, m Mesh) {
	threeRoutes(w, m)
	w.Shift(w.Router(m), Hosts(0, router.Match{Path: &router.StringMatch{Exact: "/foo/x"}}))
	w.Expect("v2=100", Get("/foo/x"))
	w.Check(len(jsontree.List(w.Get(m.Kind, "web"), "spec", m.Section)) == 4, "got\n%s", w.Snapshot())
}

func cookiesAreMatchedLiterally(w *World, m Mesh) {
	plain(w, m, "web")
	cookies := func(text string) meshsim.Request { return Get("/", "cookie", text) }
	w.Shift(w.Router(m), Hosts(0, router.Match{Cookies: map[string]router.StringMatch{"u.id": {Exact: "a.b+c"}}}))
	w.Expect("v2=100", cookies("u.id=a.b+c"), cookies("x=1; u.id=a.b+c; y=2"))
	w.Expect("v1=100", cookies("u.id=aXbbc"), cookies("uXid=a.b+c"), cookies("xu.id=a.b+c"), cookies("u.id=a.b+cd"), cookies("x=u.id=a.b+c"))
	w.Shift(w.Router(m), Hosts(0, router.Match{Cookies: map[string]router.StringMatch{"a": {Regex: "^x.*z$"}, "b": {Present: true}}}))
	w.Expect("v2=100", cookies("a=xyz; b=1"), cookies("b=; c=2; a=xz"))
	w.Expect("v1=100", cookies("a=x; b=z; b=1"), cookies("a=xz"))
}

func partOfTheMatchingRequests(w *World, m Mesh) {
	plain(w, m, "web")
	want := Hosts(10, toCanary())
	want.Canaries[0].MatchPercent = ptr.To(62.5)
	w.Shift(w.Router(m), want)
	w.Expect("v1=37.5 v2=62.5", marked("/"))
	w.Expect("v1=90 v2=10")
}

func headerEditsAreText(w *World, m Mesh) {
	before, want := plain(w, m, "web"), Hosts(10, toCanary())
	want.Canaries[0].RequestHeaders = router.HeaderEdits{Set: map[string]string{"b": "100%", "a": "%HOST%"}, Remove: []string{"c"}}
	want.Canaries[0].ResponseHeaders = router.HeaderEdits{Add: map[string]string{"d": "/~1"}}
	w.Shift(w.Router(m), want)
	split := w.Route("web", Get("/")).Destinations
	w.Check(len(split[0].RequestHeaders) == 0, "stable's requests are edited: %+v", split[0])
	for _, d := range []meshsim.Destination{split[1], w.Route("web", marked("/")).Destinations[0]} {
		w.Check(d.RequestHeaders["a"] == "%HOST%" && d.RequestHeaders["b"] == "100%" && d.ResponseHeaders["d"] == "/~1" && len(d.Removed) == 1, "got %+v", d)
	}
	w.Restores(w.Router(m), before)
}

func mirrorsCopyTheirShare(w *World, m Mesh) {
	before := plain(w, m, "web")
	mirrored := func(mirror router.Mirror, request meshsim.Request) string {
		want := Hosts(0)
		want.Canaries[0].Mirror = &mirror
		w.Shift(w.Router(m), want)
		w.Expect("v1=100", request)
		return w.spell(w.state(), w.Route("web", request).Mirrors)
	}
	narrow := router.Mirror{Percent: 100, Match: []router.Match{toCanary()}}
	got := strings.Join([]string{
		mirrored(router.Mirror{}, Get("/")), mirrored(router.Mirror{Percent: 10}, Get("/")), mirrored(router.Mirror{Percent: 0.25}, Get("/")),
		mirrored(narrow, Get("/")), mirrored(narrow, marked("/")),
	}, ",")
	w.Check(got == ",v2=10,v2=0.25,,v2=100", "got %s", got)
	w.Restores(w.Router(m), before)
}

func bothSidesStick(w *World, m Mesh) {
	before := plain(w, m, "shared")
	stick := func(want router.Traffic) {
		want.Sticky = &router.Sticky{Cookie: "side"}
		w.Shift(w.Router(m), want)
	}
	stick(Clones("v1", "v2", 5))
	w.Expect("v1=95 v2=5")
	var returning []meshsim.Request
	for _, d := range w.Route("web", Get("/")).Destinations {
		cookie, _, _ := strings.Cut(d.ResponseHeaders["set-cookie"], ";")
		returning = append(returning, Get("/", "cookie", "other=1; "+cookie))
	}
	stick(Clones("v1", "v2", 50))
	w.Expect("v1=100", returning[0])
	w.Expect("v2=100", returning[1])
	stick(Clones("v1", "v2", 0))
	w.Expect("v1=100", returning...)
	stick(Clones("v1", "old", 5))
	w.Expect("old=5 v1=95", returning...)
	w.Restores(w.Router(m), before)
}
