package match

import (
	"slices"

	"github.com/trafficshift/trafficshift/router"
)

// Size is what the copies of one route take at most.
type Size struct {
	Copies, Conditions int64
	// PerRoute is the bytes of their targets. PerMatch is those of their conditions, which they have
	// once for each of the route's own matches.
	PerRoute, PerMatch int64
}

// The bytes of JSON around a condition, around each of its tests, and around a target or a header edit.
const (
	conditionBytes = 48
	testBytes      = 24
	targetBytes    = 64
)

// Estimate counts without building anything, so that it can bound the work of Classes.
func Estimate(want router.Traffic) (size Size) {
	var mirrorMatch []router.Match
	var allTargets int64 = targetBytes
	for _, c := range want.Canaries {
		if allTargets += targetSize(c); Mirrors(c) && len(c.Mirror.Match) > 0 {
			mirrorMatch = c.Mirror.Match
		}
	}
	mirrors, mirrorBytes := int64(len(mirrorMatch)), conditionsSize(mirrorMatch)
	addClass := func(conditions, bytes, targets int64) {
		copies := 1 + min(mirrors, 1)
		size.Copies, size.PerRoute = size.Copies+copies, size.PerRoute+copies*targets
		size.Conditions += conditions * (1 + mirrors)
		size.PerMatch += bytes*(1+mirrors) + conditions*mirrorBytes
	}
	for _, c := range want.Canaries {
		if Matches(c) {
			addClass(int64(len(c.Match)), conditionsSize(c.Match), targetBytes+targetSize(c))
		}
	}
	sticks := want.Sticky != nil && len(want.Canaries) > 0
	if sticks {
		cookie := conditionBytes + 3*testBytes + int64(len(want.Sticky.Cookie))
		addClass(1, cookie, targetBytes)
		for _, c := range want.Canaries {
			addClass(1, cookie, targetSize(c))
		}
	}
	if sticks || slices.ContainsFunc(want.Canaries, EditsHeaders) || slices.ContainsFunc(want.Canaries, Mirrors) {
		addClass(1, conditionBytes, allTargets)
	}
	return size
}

func targetSize(c router.Canary) int64 {
	bytes := int64(targetBytes)
	for _, edits := range [...]router.HeaderEdits{c.RequestHeaders, c.ResponseHeaders} {
		bytes += textSize(edits.Set) + textSize(edits.Add) + int64(len(edits.Remove))*testBytes
	}
	return bytes
}

func textSize(values map[string]string) (bytes int64) {
	for name, value := range values {
		bytes += int64(testBytes + len(name) + len(value))
	}
	return bytes
}

func conditionsSize(conditions []router.Match) (bytes int64) {
	testSize := func(test router.StringMatch) int64 {
		return int64(testBytes + len(test.Exact) + len(test.Prefix) + len(test.Regex))
	}
	for _, m := range conditions {
		bytes += conditionBytes + int64(len(m.Method)) + textSize(m.SourceLabels)
		if m.Path != nil {
			bytes += testSize(*m.Path)
		}
		for _, tests := range [...]map[string]router.StringMatch{m.Headers, m.Query, m.Cookies} {
			for name, test := range tests {
				bytes += int64(len(name)) + testSize(test)
			}
		}
	}
	return bytes
}
