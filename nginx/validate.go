package nginx

import (
	"errors"
	"fmt"
	"maps"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/router"
)

// Validate refuses what one canary Ingress cannot say.
func (d dialect) Validate(want router.Traffic) error {
	active := 0
	for i, canary := range want.Canaries {
		field := fmt.Sprintf("Canaries[%d]", i)
		matches := len(canary.Match) > 0 && (canary.MatchPercent == nil || *canary.MatchPercent > 0)
		if canary.Percent > 0 || matches {
			active++
		}
		switch {
		case active > 1:
			return unsupported(diff.Ref{}, field, "a path has one canary Ingress, so only one canary can get traffic")
		case !matches:
			continue
		case canary.MatchPercent != nil && *canary.MatchPercent < 100:
			return unsupported(diff.Ref{}, field+".MatchPercent", "the canary annotations send the canary all the requests that match")
		}
		test, err := headerTestFor(withCookiesAsHeader(canary.Match))
		switch {
		case test.name == "host":
			err = unsupported(diff.Ref{}, "", "the canary annotations cannot test the Host; put that host in an Ingress of its own")
		case err == nil && d.Controller != Traefik && !hasOnly(test.name, "-"):
			err = unsupported(diff.Ref{}, "", "nginx drops a header whose name has anything but letters, digits and hyphens, as %q does", test.name)
		}
		if failure := (*router.Error)(nil); errors.As(err, &failure) {
			failure.Field = field + ".Match"
			return failure
		}
	}
	return nil
}

// withCookiesAsHeader shows that cookies take up the test of their header. The engine works out the pattern later.
func withCookiesAsHeader(matches []router.Match) (folded []router.Match) {
	for _, m := range matches {
		headers := map[string]router.StringMatch{}
		if maps.Copy(headers, m.Headers); len(m.Cookies) > 0 {
			headers["cookie"] = router.StringMatch{Present: true}
		}
		folded = append(folded, router.Match{Headers: headers})
	}
	return folded
}
