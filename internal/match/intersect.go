package match

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/router"
)

// Intersect returns the test that a value meets when it meets both a and b. The zero
// StringMatch stands for no test. If no value can meet both, ok is false. If no one test says
// it, the error is router.ErrUnsupported.
func Intersect(a, b router.StringMatch) (both router.StringMatch, ok bool, err error) {
	if breadth(a) > breadth(b) {
		a, b = b, a
	}
	switch {
	case a == b, breadth(b) >= breadth(router.StringMatch{Present: true}):
		return a, true, nil
	case a.Exact != "" && b.Regex == "":
		return a, b.Prefix != "" && strings.HasPrefix(a.Exact, b.Prefix), nil
	case b.Regex == "":
		if len(a.Prefix) < len(b.Prefix) {
			a, b = b, a
		}
		return a, strings.HasPrefix(a.Prefix, b.Prefix), nil
	}
	pattern, err := regexp.Compile(b.Regex)
	if err != nil {
		return both, false, &router.Error{Kind: router.ErrInvalid, Cause: err}
	}
	if a.Exact != "" {
		pattern.Longest()
		return a, pattern.FindString(a.Exact) == a.Exact, nil
	}
	start, _ := pattern.LiteralPrefix()
	switch {
	case a.Prefix != "" && strings.HasPrefix(start, a.Prefix):
		return b, true, nil
	case a.Prefix != "" && !strings.HasPrefix(a.Prefix, start):
		return both, false, nil
	}
	return both, false, &router.Error{Kind: router.ErrUnsupported,
		Message: fmt.Sprintf("no one condition means both %q and the regex %q", a.Prefix+a.Regex, b.Regex)}
}

// breadth ranks the kinds of test, from the narrowest to no test at all.
func breadth(m router.StringMatch) int {
	return slices.Index([]bool{m.Exact != "", m.Prefix != "", m.Regex != "", m.Present, true}, true)
}

// PathRule is how a proxy matches a path prefix.
type PathRule int

const (
	// ByText lets the prefix /api match /apiv2.
	ByText PathRule = iota
	// BySegment lets it match only /api and what is below /api/.
	BySegment
)

// intersect is Intersect for paths.
func (rule PathRule) intersect(a, b router.StringMatch) (both router.StringMatch, ok bool, err error) {
	if rule == ByText || a.Regex != "" || b.Regex != "" {
		return Intersect(a, b)
	}
	includes := func(outer, inner router.StringMatch) bool {
		return outer == inner || outer.Prefix != "" && strings.HasPrefix(inner.Exact+inner.Prefix+"/", strings.TrimSuffix(outer.Prefix, "/")+"/")
	}
	if includes(b, a) {
		return a, true, nil
	}
	return b, includes(a, b), nil
}

// intersectMatches ANDs two matches whose cookies have not been folded into a header yet.
func intersectMatches(a, b router.Match, paths PathRule) (both router.Match, ok bool, err error) {
	both = router.Match{Method: max(a.Method, b.Method), Path: a.Path}
	if a.Method != "" && b.Method != "" && a.Method != b.Method {
		return both, false, nil
	}
	both.SourceLabels = maps.Clone(a.SourceLabels)
	for key, value := range b.SourceLabels {
		if other, set := a.SourceLabels[key]; set && other != value {
			return both, false, nil
		}
		both.SourceLabels = put(both.SourceLabels, key, value)
	}
	if a.Path == nil {
		both.Path = b.Path
	} else if b.Path != nil {
		both.Path = new(router.StringMatch)
		if *both.Path, ok, err = paths.intersect(*a.Path, *b.Path); !ok {
			return both, false, err
		}
	}
	if both.Headers, ok, err = intersectTests(lowerKeys(a.Headers), lowerKeys(b.Headers)); !ok {
		return both, false, err
	}
	if both.Cookies, ok, err = intersectTests(a.Cookies, b.Cookies); !ok {
		return both, false, err
	}
	both.Query, ok, err = intersectTests(a.Query, b.Query)
	return both, ok, err
}

func intersectTests(a, b map[string]router.StringMatch) (map[string]router.StringMatch, bool, error) {
	both := maps.Clone(a)
	if len(b) == 0 {
		return both, true, nil
	}
	for _, name := range slices.Sorted(maps.Keys(b)) {
		test, ok, err := Intersect(a[name], b[name])
		if !ok {
			return nil, false, err
		}
		both = put(both, name, test)
	}
	return both, true, nil
}

// lowerKeys returns the map itself if its keys are in lower case already.
func lowerKeys(tests map[string]router.StringMatch) (lower map[string]router.StringMatch) {
	hasCapitals := false
	for name := range tests {
		hasCapitals = hasCapitals || name != strings.ToLower(name)
	}
	if !hasCapitals && len(tests) > 0 {
		return tests
	}
	for name, test := range tests {
		lower = put(lower, strings.ToLower(name), test)
	}
	return lower
}

// put sets a key of a map that may be nil.
func put[K comparable, V any](m map[K]V, key K, value V) map[K]V {
	if m == nil {
		m = map[K]V{}
	}
	m[key] = value
	return m
}
