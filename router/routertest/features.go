package routertest

import (
	"net/http"
	"strings"

	"github.com/trafficshift/trafficshift/router"
)

// feature is a Traffic for route shop, and a check that it has taken effect.
type feature struct {
	needs router.Feature
	want  router.Traffic
	// request is one that the Traffic treats specially.
	request Request
	check   func(t *trial)
}

// matchFeature sends hit to the canary, and each miss to stable.
func matchFeature(needs router.Feature, match router.Match, hit Request, misses ...Request) feature {
	return feature{needs, matching(match), hit, func(t *trial) {
		t.Helper()
		t.sends(hit, "v2=100")
		for _, miss := range append(misses, get("/shop")) {
			t.sends(miss, "v1=100")
		}
	}}
}

func query(value string) Request {
	request := get("/shop")
	request.Query = map[string]string{"group": value}
	return request
}

func from(app string) Request {
	request := get("/shop")
	request.SourceLabels = map[string]string{"app": app}
	return request
}

// features covers every router.Feature.
func (t *trial) features() []feature {
	shop, post := get("/shop"), Request{Method: http.MethodPost, Path: "/shop"}
	group := func(value string) Request { return get("/shop", "x-group", value) }
	goes := func(want string) func(*trial) { return func(t *trial) { t.Helper(); t.sends(shop, want) } }
	sticky := split(30)
	sticky.Sticky = &router.Sticky{Cookie: "side"}
	weights := feature{router.Weights, twoCanaries(), shop, goes("v1=65 v2=30 v3=5")}
	if t.harness.SingleCanary {
		weights.want, weights.check = split(5), goes("v1=95 v2=5")
	}
	return []feature{
		weights,
		matchFeature(router.HeaderMatch, router.Match{Headers: tests{"X-Group": {Exact: "beta"}}}, group("beta"), group("beta2")),
		matchFeature(router.HeaderMatch|router.HeaderPattern, router.Match{Headers: tests{"x-group": {Regex: "b[0-9]+"}}}, group("b12"), group("ab12"), group("b12c")),
		matchFeature(router.CookieMatch, router.Match{Cookies: tests{"group": {Exact: "beta"}}},
			get("/shop", "cookie", "a=1; group=beta; z=2"), get("/shop", "cookie", "group=beta2"), get("/shop", "cookie", "subgroup=beta")),
		matchFeature(router.QueryMatch, router.Match{Query: tests{"group": {Exact: "beta"}}}, query("beta"), query("beta2")),
		matchFeature(router.QueryMatch|router.QueryPattern, router.Match{Query: tests{"group": {Prefix: "be"}}}, query("beta"), query("abe")),
		matchFeature(router.PathMatch, router.Match{Path: &router.StringMatch{Prefix: "/shop/beta"}}, get("/shop/beta/cart"), get("/shop/cart")),
		matchFeature(router.PathMatch|router.PathRegex, router.Match{Path: &router.StringMatch{Regex: "/shop/[0-9]+"}}, get("/shop/12"), get("/shop/12/cart")),
		matchFeature(router.MethodMatch, router.Match{Method: http.MethodPost}, post),
		matchFeature(router.SourceLabelMatch, router.Match{SourceLabels: map[string]string{"app": "tester"}}, from("tester"), from("other")),
		{router.Mirroring, beside(router.Canary{Service: "v2", Mirror: &router.Mirror{Percent: 40}}), shop, func(t *trial) {
			if got := t.byVersion(t.sends(shop, "v1=100").Mirrors); got != "v2=40" {
				t.Fatalf("requests are mirrored to %q, want v2=40", got)
			}
		}},
		editFeature("x-side", "canary"),
		{router.Stickiness, sticky, shop, checkSticky},
		{router.Subsets, router.Traffic{
			Stable:   router.Backend{Service: "v1", Revision: version("v1")},
			Canaries: []router.Canary{{Service: "web", Revision: version("v2"), Percent: 30}, {Service: "web", Revision: version("v3"), Percent: 5}},
		}, shop, goes("v1=65 v2=30 v3=5")},
		{router.ServiceEditing, beside(router.Canary{Service: "clone", CloneOf: "web", Revision: version("v2"), Percent: 30}), shop, goes("v1=70 v2=30")},
	}
}

// editFeature sets a header on the canary's requests and responses.
func editFeature(name, value string) feature {
	edits := router.HeaderEdits{Set: map[string]string{name: value}}
	want := beside(router.Canary{Service: "v2", Percent: 30, RequestHeaders: edits, ResponseHeaders: edits})
	return feature{router.HeaderEditing, want, get("/shop"), func(t *trial) {
		t.Helper()
		for _, share := range t.sends(get("/shop"), "v1=70 v2=30").Shares {
			wanted := map[string]string{"v2": value}[share.Destination]
			if request, response := share.RequestHeaders[name], share.ResponseHeaders[name]; request != wanted || response != wanted {
				t.Fatalf("at %s, header %s is %q in requests and %q in responses, want %q", share.Destination, name, request, response, wanted)
			}
		}
	}}
}

func checkSticky(t *trial) {
	for _, share := range t.sends(get("/shop"), "v1=70 v2=30").Shares {
		cookie, _, _ := strings.Cut(share.ResponseHeaders["set-cookie"], ";")
		if !strings.HasPrefix(cookie, "side=") {
			t.Fatalf("%s sets the cookie %q, want one named side", share.Destination, cookie)
		}
		t.sends(get("/shop", "cookie", cookie), share.Destination+"=100")
	}
}
