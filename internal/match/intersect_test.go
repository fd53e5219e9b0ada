package match_test

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/internal/match"
	"github.com/trafficshift/trafficshift/router"
)

func TestIntersectMeansBoth(t *testing.T) {
	meets := func(value string, m router.StringMatch) bool {
		return (m.Exact == "" || value == m.Exact) && strings.HasPrefix(value, m.Prefix) &&
			(m.Regex == "" || regexp.MustCompile("^(?:"+m.Regex+")$").MatchString(value))
	}
	values := []string{"a", "ab", "abc", "b", "ba", "A", "aab"}
	tests := []router.StringMatch{{}, {Present: true}}
	for _, value := range values {
		tests = append(tests, router.StringMatch{Exact: value}, router.StringMatch{Prefix: value})
	}
	for _, pattern := range []string{"a|ab", "ab.*", "(?i)a", "^ab$", ".*b", "a*?", "b"} {
		tests = append(tests, router.StringMatch{Regex: pattern})
	}
	for _, a := range tests {
		for _, b := range tests {
			both, ok, err := match.Intersect(a, b)
			if err != nil {
				if !errors.Is(err, router.ErrUnsupported) || a.Regex+b.Regex == "" || a.Exact+b.Exact != "" {
					t.Errorf("%+v and %+v: %v", a, b, err)
				}
				continue
			}
			for _, value := range values {
				if got, want := ok && meets(value, both), meets(value, a) && meets(value, b); got != want {
					t.Errorf("%+v and %+v gave %+v, %v, which is wrong for %q", a, b, both, ok, value)
				}
			}
		}
	}
}
