package match_test

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/internal/ptr"

	"github.com/trafficshift/trafficshift/internal/match"
	"github.com/trafficshift/trafficshift/router"
)

type tests = map[string]router.StringMatch

func header(name, value string) []router.Match {
	return []router.Match{{Headers: tests{name: {Exact: value}}}}
}

func TestClassesInOrderOfPrecedence(t *testing.T) {
	backends, sticky := []router.Backend{{Service: "web"}, {Service: "next"}}, &router.Sticky{Cookie: "side"}
	for name, tc := range map[string]struct {
		canary router.Canary
		sticky *router.Sticky
		want   string
	}{
		"weights need no copy":       {router.Canary{Percent: 10}, nil, ""},
		"a match":                    {router.Canary{Match: header("a", "1")}, nil, "m0"},
		"a match that takes nothing": {router.Canary{Match: header("a", "1"), MatchPercent: ptr.To(0.0)}, nil, ""},
		"a header edit":              {router.Canary{RequestHeaders: router.HeaderEdits{Remove: []string{"a"}}}, nil, "all"},
		"a match beats a cookie":     {router.Canary{Match: header("a", "1")}, sticky, "m0 s0 s1 all"},
		"a mirror's match cuts each class in two": {
			router.Canary{Match: header("a", "1"), Mirror: &router.Mirror{Percent: 1, Match: header("b", "1")}}, nil, "m0m m0 allm all",
		},
		"unless no request can meet both": {
			router.Canary{Match: header("a", "1"), Mirror: &router.Mirror{Percent: 1, Match: header("A", "2")}}, nil, "m0 allm all",
		},
	} {
		classes, err := match.Classes([]router.Canary{tc.canary}, tc.sticky, backends, match.ByText)
		var names []string
		for _, class := range classes {
			names = append(names, class.Name)
		}
		if got := strings.Join(names, " "); err != nil || got != tc.want {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, tc.want)
		}
	}
}

func TestConditionsThatCannotBeCombinedNameTheirField(t *testing.T) {
	regex := func(pattern string) []router.Match { return []router.Match{{Headers: tests{"a": {Regex: pattern}}}} }
	_, err := match.Classes([]router.Canary{{Match: regex("x.*"), Mirror: &router.Mirror{Percent: 1, Match: regex(".*y")}}}, nil, nil, match.ByText)
	if !errors.Is(err, router.ErrUnsupported) || !strings.Contains(err.Error(), "Canaries[0].Match") {
		t.Errorf("got %v", err)
	}
}

func TestWhichConditionsCanBeMetTogether(t *testing.T) {
	path := func(prefix string) router.Match { return router.Match{Path: &router.StringMatch{Prefix: prefix}} }
	from := func(app string) router.Match { return router.Match{SourceLabels: map[string]string{"app": app}} }
	query := func(value string) router.Match { return router.Match{Query: tests{"q": {Exact: value}}} }
	for _, tc := range []struct {
		a, b router.Match
		want bool
	}{
		{router.Match{Method: "GET"}, router.Match{Method: "POST"}, false}, {router.Match{Method: "GET"}, path("/a"), true},
		{path("/a"), path("/a/b"), true}, {path("/a"), path("/b"), false},
		{from("a"), from("a"), true}, {from("a"), from("b"), false}, {query("1"), query("2"), false},
	} {
		if got, err := match.Conditions([]router.Match{tc.a}, []router.Match{tc.b}, match.ByText); err != nil || (len(got) == 1) != tc.want {
			t.Errorf("%+v and %+v: got %+v, %v", tc.a, tc.b, got, err)
		}
	}
}

func TestACookieIsMatchedAmongOthers(t *testing.T) {
	for _, tc := range []struct {
		cookies      tests
		hits, misses []string
	}{
		{tests{"a": {Exact: "1.0"}}, []string{"a=1.0", "x=y; a=1.0; z=w"}, []string{"a=1x0", "ba=1.0", "a=1.00"}},
		{tests{"a": {Prefix: "be"}}, []string{"a=beta; z=w"}, []string{"a=x; z=beta"}},
		{tests{"a": {Regex: "^b.*[^x]$"}}, []string{"a=beta"}, []string{"a=bx; z=w"}},
		{tests{"a": {Exact: "1"}, "b": {Present: true}}, []string{"a=1; b=2", "b=2; x=y; a=1"}, []string{"a=1", "b=2"}},
	} {
		folded, err := match.Conditions(nil, []router.Match{{Cookies: tc.cookies}}, match.ByText)
		if err != nil {
			t.Fatal(err)
		}
		pattern := regexp.MustCompile(folded[0].Headers["cookie"].Regex)
		for want, headers := range map[bool][]string{true: tc.hits, false: tc.misses} {
			for _, header := range headers {
				if pattern.MatchString(header) != want {
					t.Errorf("%v on %q: want %v", tc.cookies, header, want)
				}
			}
		}
	}
	for _, cookies := range []tests{{"a": {Regex: "x;y"}}, {"a": {Regex: "(x$)+"}}, {"a": {}, "b": {}, "c": {}, "d": {}}} {
		if _, err := match.Conditions(nil, []router.Match{{Cookies: cookies}}, match.ByText); !errors.Is(err, router.ErrUnsupported) {
			t.Errorf("%v: got %v", cookies, err)
		}
	}
}

func TestTheStickyCookieChangesWithAnyRevision(t *testing.T) {
	at := func(revision string) []router.Backend {
		return []router.Backend{{Service: "web"}, {Service: "web", Revision: map[string]string{"v": revision}}}
	}
	sticky := router.Sticky{Cookie: "__Host-side", MaxAgeSeconds: 60}
	cookie := match.SetCookie(sticky, at("1"), 0)
	if !strings.HasSuffix(cookie, "; Path=/; HttpOnly; Max-Age=60; Secure") {
		t.Errorf("got %q", cookie)
	}
	if cookie == match.SetCookie(sticky, at("2"), 0) || cookie == match.SetCookie(sticky, at("1"), 1) {
		t.Error("the value must differ by revision and by backend")
	}
}

func TestPathsAreIntersectedAsTheProxyMatchesThem(t *testing.T) {
	api := []router.Match{{Path: &router.StringMatch{Prefix: "/api"}}}
	for path, bySegment := range map[router.StringMatch]bool{
		{Prefix: "/apiv2"}: false, {Exact: "/apiv2"}: false, {Prefix: "/a"}: false,
		{Prefix: "/api/v2"}: true, {Exact: "/api"}: true, {Prefix: "/api/"}: true, {Prefix: "/"}: true,
	} {
		for rule, want := range map[match.PathRule]bool{match.ByText: true, match.BySegment: bySegment} {
			if got, err := match.Conditions(api, []router.Match{{Path: &path}}, rule); err != nil || (len(got) == 1) != want {
				t.Errorf("%+v under rule %d: got %+v, %v", path, rule, got, err)
			}
		}
	}
}
