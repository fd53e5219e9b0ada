// Package match sorts a route's requests into the classes that a Traffic treats differently: those
// that a canary matches, those with a sticky cookie, and the rest. Each class needs a copy of the route.
package match

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/trafficshift/trafficshift/router"
)

// Kind says why a class is set apart.
type Kind int

// The kinds of class, in order of precedence.
const (
	// Matched requests meet one canary's Match.
	Matched Kind = iota
	// Sticky requests bear the cookie of one backend.
	Sticky
	// Remaining requests are split as the user's route is. They need a copy only to be mirrored,
	// to have headers edited or to be given a cookie.
	Remaining
)

// Class is a set of requests that one generated route takes.
type Class struct {
	Kind Kind
	// Name ends the generated route's name. Objects store it.
	Name string
	// When is met by a request that meets any entry, or by all if it is empty.
	When []router.Match
	// Backend is where the requests go: 0 for stable, or a canary's index plus 1.
	Backend int
	// MeetsMirrorMatch is set for the part of a class that a mirror's own Match selects.
	MeetsMirrorMatch bool
}

// Matches reports whether a canary takes any requests by its Match.
func Matches(c router.Canary) bool {
	return len(c.Match) > 0 && (c.MatchPercent == nil || *c.MatchPercent > 0)
}

// Mirrors reports whether a canary gets copies of any requests.
func Mirrors(c router.Canary) bool { return c.Mirror != nil && c.Mirror.Percent > 0 }

// EditsHeaders reports whether a canary has header edits.
func EditsHeaders(c router.Canary) bool {
	return !c.RequestHeaders.IsZero() || !c.ResponseHeaders.IsZero()
}

// Classes lists the classes in order of precedence. backends are stable and then the canaries.
func Classes(canaries []router.Canary, sticky *router.Sticky, backends []router.Backend, paths PathRule) ([]Class, error) {
	var mirrorMatch []router.Match
	for _, canary := range canaries {
		if Mirrors(canary) && len(canary.Mirror.Match) > 0 {
			mirrorMatch = canary.Mirror.Match
		}
	}
	var classes []Class
	for _, class := range wholeClasses(canaries, sticky, backends) {
		// A mirror's Match cuts each class in two, and the mirrored part must be tried first.
		mirrored := class
		mirrored.Name, mirrored.MeetsMirrorMatch = class.Name+"m", true
		var err error
		if mirrored.When, err = Conditions(class.When, mirrorMatch, paths); err != nil {
			return nil, blame(class, err)
		}
		if class.When, err = Conditions(nil, class.When, paths); err != nil {
			return nil, blame(class, err)
		}
		if len(mirrored.When) > 0 {
			classes = append(classes, mirrored)
		}
		if len(class.When) > 0 || class.Kind == Remaining {
			classes = append(classes, class)
		}
	}
	return classes, nil
}

// wholeClasses lists the classes before a mirror's Match is applied, with the caller's own conditions.
func wholeClasses(canaries []router.Canary, sticky *router.Sticky, backends []router.Backend) (classes []Class) {
	for i, canary := range canaries {
		if Matches(canary) {
			classes = append(classes, Class{Kind: Matched, Name: "m" + strconv.Itoa(i), When: canary.Match, Backend: i + 1})
		}
	}
	sticks := sticky != nil && len(canaries) > 0
	if sticks {
		for i := range backends {
			cookie := map[string]router.StringMatch{sticky.Cookie: {Exact: stickyValue(backends, i)}}
			classes = append(classes, Class{Kind: Sticky, Name: "s" + strconv.Itoa(i), When: []router.Match{{Cookies: cookie}}, Backend: i})
		}
	}
	if sticks || slices.ContainsFunc(canaries, EditsHeaders) || slices.ContainsFunc(canaries, Mirrors) {
		classes = append(classes, Class{Kind: Remaining, Name: RemainingName})
	}
	return classes
}

// blame names the field of the Traffic that a class comes from.
func blame(class Class, err error) error {
	if failure := (*router.Error)(nil); errors.As(err, &failure) {
		failure.Field = "Canaries"
		if class.Kind == Matched {
			failure.Field = fmt.Sprintf("Canaries[%d].Match", class.Backend-1)
		}
	}
	return err
}

// Conditions returns every entry of narrower ANDed with every entry of base, if base has any.
// Header names are put in lower case, cookies become a test of their header, and entries that no
// request can meet are left out.
func Conditions(base, narrower []router.Match, paths PathRule) (all []router.Match, err error) {
	if len(base) == 0 {
		base = []router.Match{{}}
	}
	for _, a := range base {
		for _, b := range narrower {
			both, ok, err := intersectMatches(a, b, paths)
			if ok {
				both, ok, err = foldCookies(both)
			}
			if err != nil {
				return nil, err
			}
			if ok {
				all = append(all, both)
			}
		}
	}
	return slices.Clip(all), nil
}

// RemainingName is the name of the class that takes all the requests which no other does.
const RemainingName = "all"
