package nginx

import (
	"errors"
	"regexp"
	"testing"

	"github.com/trafficshift/trafficshift/internal/ptr"

	"github.com/trafficshift/trafficshift/router"
)

func header(name string, test router.StringMatch) router.Match {
	return router.Match{Headers: map[string]router.StringMatch{name: test}}
}

func TestAPatternMeansTheSameInAllowedCharacters(t *testing.T) {
	allowed := regexp.MustCompile(`^[a-zA-Z0-9\-._~/:^$\[\](){}*+?|&=\\]+$`)
	for _, c := range []struct {
		test      router.StringMatch
		hit, miss string
	}{
		{router.StringMatch{Exact: `a b;"c",<d>`}, `a b;"c",<d>`, `xa b;"c",<d>`},
		{router.StringMatch{Prefix: "a.%"}, "a.%b", "ab%b"},
		{router.StringMatch{Regex: "(?P<n>a){1,2}|[^;,]b"}, "aa", "aaa"},
		{router.StringMatch{Regex: "(?i)beta"}, "BETA", "alpha"},
	} {
		h, err := headerTestFor([]router.Match{header("X-A", c.test), header("x-a", router.StringMatch{Exact: "other"})})
		if err != nil || !allowed.MatchString(h.pattern) {
			t.Fatalf("%+v gives %+v, %v", c.test, h, err)
		}
		if pattern := regexp.MustCompile(h.pattern); !pattern.MatchString(c.hit) || !pattern.MatchString("other") || pattern.MatchString(c.miss) {
			t.Errorf("%+v gives %s", c.test, pattern)
		}
	}
}

func TestWhatOneCanaryIngressCannotSayIsRefused(t *testing.T) {
	yes := router.StringMatch{Exact: "yes"}
	withCookie := header("x-a", yes)
	withCookie.Cookies = map[string]router.StringMatch{"b": yes}
	for name, canaries := range map[string][]router.Canary{
		"two canaries":          {{Percent: 1}, {Match: []router.Match{header("x-a", yes)}}},
		"either of two headers": {{Match: []router.Match{header("x-a", yes), header("x-b", yes)}}},
		"a header and a cookie": {{Match: []router.Match{withCookie}}},
		"part of a match":       {{Match: []router.Match{header("x-a", yes)}, MatchPercent: ptr.To(50.0)}},
		"an odd name":           {{Match: []router.Match{header("x-a!", yes)}}},
		"a letter beyond ASCII": {{Match: []router.Match{header("x-a", router.StringMatch{Exact: "é"})}}},
	} {
		if err := (dialect{}).Validate(router.Traffic{Canaries: canaries}); !errors.Is(err, router.ErrUnsupported) {
			t.Errorf("%s gives %v", name, err)
		}
	}
}
