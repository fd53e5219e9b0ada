package traefik

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/router"
)

const weightsOnly = "a TraefikService only has weights; for matches, mirrors, header edits and stickiness, list the Services in an IngressRoute and name that"

func (d dialect) Validate(want router.Traffic) error {
	hasService := slices.ContainsFunc(d.Config.Routes, func(route Route) bool { return route.Kind == kindService })
	for i, c := range want.Canaries {
		field := fmt.Sprintf("Canaries[%d]", i)
		edits := !c.RequestHeaders.IsZero() || !c.ResponseHeaders.IsZero()
		isPart := func(percent float64) bool { return percent > 0 && percent < 100 }
		switch {
		case hasService && (want.Sticky != nil || len(c.Match) > 0 || c.Mirror != nil || edits):
			return unsupported(diff.Ref{}, field, weightsOnly)
		case slices.ContainsFunc(slices.Concat(c.Match, cmp.Or(c.Mirror, new(router.Mirror)).Match), testsHost):
			return unsupported(diff.Ref{}, field, "Traefik keeps the Host apart from the headers; put that host in a route of its own")
		case c.Mirror != nil && c.Mirror.Percent != math.Trunc(c.Mirror.Percent):
			return unsupported(diff.Ref{}, field+".Mirror.Percent", "Traefik mirrors whole percents only")
		case edits && (isPart(c.Percent) || c.MatchPercent != nil && isPart(*c.MatchPercent)):
			return unsupported(diff.Ref{}, field, "%s, so they need a Match or a Percent of 100", editsLeak)
		case !isExpressible(c.RequestHeaders) || !isExpressible(c.ResponseHeaders):
			return unsupported(diff.Ref{}, field, "Traefik can remove a header, or set it to a value that is not empty, and cannot add to one")
		}
	}
	return nil
}

// editsLeak is why only a route's own middlewares are used. Traefik keeps one definition for each Service
// and port, so those of one entry would vanish, or apply in other routes too.
const editsLeak = "Traefik cannot keep header edits to one side of a split"

func isExpressible(edits router.HeaderEdits) bool {
	return len(edits.Add) == 0 && !slices.Contains(slices.Collect(maps.Values(edits.Set)), "")
}

func testsHost(m router.Match) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(m.Headers)), func(name string) bool { return strings.EqualFold(name, "host") })
}
