package engine

import (
	"fmt"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/match"
	"github.com/trafficshift/trafficshift/router"
)

// maxCopyBytes bounds the estimated size of one object's copies, and so the work of building them. It is
// well above what Kubernetes stores, since the estimate counts conditions that may turn out to need no copy.
const maxCopyBytes = 4 << 20

// checkWork refuses a Traffic whose copies of an object's routes would be too large, before any is built.
func checkWork[B any](o *routeObject[B], g goal) error {
	if !o.configured() {
		return nil
	}
	var routes, alternatives int
	for _, m := range o.managed {
		if m.Selected && !m.Route.Opaque {
			routes, alternatives = routes+1, alternatives+max(1, o.baseRoutes[m.Route.Place].Alternatives)
		}
	}
	return checkCopySize(o.ref, *g.traffic, routes, alternatives)
}

func checkCopySize(ref diff.Ref, want router.Traffic, routes, alternatives int) error {
	size := match.Estimate(want)
	bytes := int64(routes)*size.PerRoute + int64(alternatives)*size.PerMatch
	if bytes <= maxCopyBytes {
		return nil
	}
	return &router.Error{Kind: router.ErrUnsupported, Object: ref, Field: "Canaries", Message: fmt.Sprintf(
		"%d conditions in %d copies of each of %d routes would take about %d KiB, and the limit is %d; use fewer matches, or name the routes to shift",
		size.Conditions, size.Copies, routes, bytes>>10, maxCopyBytes>>10)}
}
