package routertest

import (
	"time"

	"github.com/trafficshift/trafficshift/router"
)

// The scenarios of AMatchNarrows and TextStaysText.

// startNested puts route shop between a narrower route and a wider one, which are not shifted.
func (t *trial) startNested() router.Router {
	admin, rest := route("admin", "v3"), route("rest", "v3")
	admin.Path, rest.Path = "/shop/admin", "/"
	t.start(admin, route("shop", "v1"), rest)
	t.inspect = func() {
		t.sends(tester("/shop/admin/users"), "v3=100")
		t.sends(tester("/other"), "v3=100")
	}
	return t.router("a")
}

func headerNarrows(t *trial) {
	r := t.startNested()
	both := router.Match{Headers: tests{"x-a": {Exact: "1"}, "x-b": {Exact: "2"}}}
	want := beside(
		router.Canary{Service: "v2", Match: []router.Match{testers(), both}},
		router.Canary{Service: "v3", Match: []router.Match{{Headers: tests{"x-staff": {Exact: "yes"}}}}},
	)
	if t.harness.SingleCanary {
		t.refuses(applying(r, matching(both)), router.ErrUnsupported)
		want = matching(testers())
	}
	if !t.offer(r, want, router.HeaderMatch) {
		return
	}
	t.sends(tester("/shop"), "v2=100")
	t.sends(get("/shop", "x-a", "1"), "v1=100")
	if !t.harness.SingleCanary {
		t.sends(get("/shop", "x-a", "1", "x-b", "2"), "v2=100")
		t.sends(get("/shop", "x-staff", "yes"), "v3=100")
		t.sends(get("/shop", "x-staff", "yes", "x-tester", "yes"), "v2=100")
	}

	// The generated route is its source, whole, and follows it.
	t.timeoutIs(tester("/shop"), 7*time.Second)
	t.must(t.mesh.SetTimeout("shop", 9*time.Second))
	t.apply(r, want)
	t.timeoutIs(tester("/shop"), 9*time.Second)
}

func pathNarrows(t *trial) {
	r := t.startNested()
	under := func(prefix string) router.Match { return router.Match{Path: &router.StringMatch{Prefix: prefix}} }
	if !t.offer(r, matching(under("/shop/cart"), under("/other")), router.PathMatch) {
		return
	}
	t.sends(get("/shop/cart"), "v2=100")
	t.sends(get("/shop"), "v1=100")
	if t.appliesOrRefuses(r, matching(under("/"))) {
		t.sends(get("/shop"), "v2=100")
	}
	// Where the longest path wins, this would outrank the narrower route.
	if t.appliesOrRefuses(r, matching(under("/shop/cart"), under("/shop/admin/users"))) {
		t.sends(get("/shop/cart"), "v2=100")
	}
}

func matchesAreText(t *trial) {
	t.start(route("shop", "v1"))
	r := t.router("a")
	// As a regex, text would match each of its lookalikes and not itself.
	const text = "a.c+(d)|~1/%e%"
	header := func(value string) Request { return get("/shop", "x-text", value) }
	cookie := func(value string) Request { return get("/shop", "cookie", "a.b="+value) }
	for _, f := range []feature{
		matchFeature(router.HeaderMatch, router.Match{Headers: tests{"x-text": {Exact: text}}}, header(text), header("abccd"), header("~1/%e%")),
		matchFeature(router.HeaderMatch|router.HeaderPattern, router.Match{Headers: tests{"x-text": {Prefix: text}}}, header(text+"f"), header("abccd")),
		matchFeature(router.CookieMatch, router.Match{Cookies: tests{"a.b": {Exact: text}}}, cookie(text), cookie("abccd"), get("/shop", "cookie", "axb="+text)),
		matchFeature(router.QueryMatch|router.QueryPattern, router.Match{Query: tests{"group": {Prefix: "a.c"}}}, query("a.cd"), query("abcd")),
	} {
		if t.offer(r, f.want, f.needs) {
			f.check(t)
		}
	}
}

func editsAreText(t *trial) {
	t.start(route("shop", "v1"))
	// Envoy reads %NAME% as a variable and %% as one percent sign, and NGINX reads $name.
	f := editFeature("x-a.b~c", "100%% of %HOSTNAME% at $host/~1")
	if t.offer(t.router("a"), f.want, f.needs) {
		f.check(t)
	}
}
