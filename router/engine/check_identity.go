package engine

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/gate"
	"github.com/trafficshift/trafficshift/internal/match"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/router/driver"
)

// routeNamer tells the gate which routes of an object are the same before and after a write, and
// which belong together. It is given them in order.
type routeNamer struct {
	object string
	// copyPrefixes has what the names of each managed route's copies begin with, by the route's key.
	copyPrefixes map[record.Digest][]string
	// renamed has the present prefix for the copies that were made before a route got its name.
	renamed map[string]string
	// withKey and withMatch count the user's routes so far that have a key, and that have a match.
	withKey, withMatch map[record.Digest]int
	// hasSource has the families whose user's route has come.
	hasSource      map[string]bool
	firstMatchWins bool
}

func newRouteNamer[B any](snap *snapshot[B], ref diff.Ref) routeNamer {
	n := routeNamer{
		object: ref.String(), copyPrefixes: map[record.Digest][]string{}, withKey: map[record.Digest]int{}, withMatch: map[record.Digest]int{},
		renamed: map[string]string{}, hasSource: map[string]bool{}, firstMatchWins: snap.config.Limits.FirstMatchWins,
	}
	claimID := snap.config.Identity.ID
	for _, o := range snap.routeObjects {
		if o.ref == ref {
			for _, m := range o.managed {
				prefix := m.CopyName(claimID, "")
				n.copyPrefixes[m.Route.Key()] = append(n.copyPrefixes[m.Route.Key()], prefix)
				n.renamed[prefix] = prefix
				if m.Recorded != nil {
					former := m.FormerCopyPrefix(claimID, []record.Route{*m.Recorded})
					n.renamed[former] = cmp.Or(n.renamed[former], prefix)
				}
			}
		}
	}
	return n
}

// next names a route. A route may be renamed, and its copies with it, so the gate knows each by the
// requests that it takes. Of two with the same ID, only the first gets any.
func (n routeNamer) next(route driver.Route) (_ gate.Route, judged bool) {
	if prefix, class, generated := pool.SplitCopyName(route.Name); generated {
		class, _, _ = strings.Cut(class, "-") // A provider may number the routes of one class.
		return n.nameCopy(route, n.object+cmp.Or(n.renamed[prefix], prefix), class)
	}
	id, key := n.userRouteID(route), pool.Route{Name: route.Name, Section: route.Section, Match: route.Match}.Key()
	out := gate.Route{ID: id, Name: route.String(), Family: id}
	if nth := n.withKey[key]; nth < len(n.copyPrefixes[key]) {
		out.Family = n.object + n.copyPrefixes[key][nth]
	}
	n.hasSource[out.Family] = true
	n.withMatch[matchKey(route.Section, route.Match)]++
	n.withKey[key]++
	return out, true
}

// nameCopy does not judge a copy that someone has moved behind its source, where it gets no request.
// Nor does it judge the one for a sticky cookie, whose visitors are dealt again whenever a backend changes.
func (n routeNamer) nameCopy(route driver.Route, family, class string) (_ gate.Route, judged bool) {
	out, behindSource := gate.Route{Name: route.String(), Family: family}, n.hasSource[family]
	if class == match.RemainingName {
		out.ID = n.userRouteID(route) // It takes all the requests of its source, and so stands for it.
		return out, !behindSource
	}
	out.ID = fmt.Sprint(n.object, " copy ", matchKey(route.Section, cmp.Or(route.Requests, route.Match)))
	out.Generated, out.Subdivides = true, strings.HasSuffix(class, "m")
	isSticky, shadowed := strings.HasPrefix(class, "s"), behindSource && n.firstMatchWins
	return out, !isSticky && !shadowed
}

func (n routeNamer) userRouteID(route driver.Route) string {
	key := matchKey(route.Section, route.Match)
	return n.object + " " + strconv.FormatUint(uint64(key), 36) + " " + strconv.Itoa(n.withMatch[key])
}

func matchKey(section string, digest uint64) record.Digest {
	return pool.Route{Section: section, Match: digest}.Key()
}
