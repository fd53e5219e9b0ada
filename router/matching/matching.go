// Package matching combines the tests of a request, for providers whose routes can hold only one test of a value.
package matching

import (
	"github.com/trafficshift/trafficshift/internal/match"
	"github.com/trafficshift/trafficshift/router"
)

// Intersect returns the test that a value meets when it meets both a and b. The zero
// StringMatch stands for no test. If no value can meet both, ok is false. If no one test says
// it, the error is router.ErrUnsupported.
func Intersect(a, b router.StringMatch) (both router.StringMatch, ok bool, err error) {
	return match.Intersect(a, b)
}

// When returns matches in the form that driver.Copy.When has, so that a driver.Validator can check what
// would be written. Entries that no request can meet are left out.
func When(matches ...router.Match) ([]router.Match, error) {
	return match.Conditions(nil, matches, match.ByText)
}

// WithinPath rewrites a regex for a path, so that it cannot run on into the query. If that is impossible, ok is false.
func WithinPath(pattern string) (_ string, ok bool) { return match.WithinPath(pattern) }
