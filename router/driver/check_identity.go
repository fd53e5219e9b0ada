package driver

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/gate"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
)

// routeNamer tells the gate which routes of an object are the same before and after a write, and
// which belong together. It is given them in order.
type routeNamer struct {
	object string
	// copyPrefixes has what the names of each managed route's copies begin with, by the route's key.
	copyPrefixes map[record.Digest][]string
	// withKey and withMatch count the user's routes so far that have a key, and that have a match.
	withKey, withMatch map[record.Digest]int
	// closed has the families whose user's route has come, if routes are tried in order.
	closed map[string]bool
}

func newRouteNamer[B any](snap *snapshot[B], ref diff.Ref) routeNamer {
	n := routeNamer{
		object: ref.String(), copyPrefixes: map[record.Digest][]string{}, withKey: map[record.Digest]int{}, withMatch: map[record.Digest]int{},
	}
	if snap.config.Limits.FirstMatchWins {
		n.closed = map[string]bool{}
	}
	for _, o := range snap.routeObjects {
		if o.ref == ref {
			for _, m := range o.managed {
				n.copyPrefixes[m.Route.Key()] = append(n.copyPrefixes[m.Route.Key()], m.CopyName(snap.view.engine.identity.ID, ""))
			}
		}
	}
	return n
}

// next names a route. The copy for a sticky cookie is not judged: its visitors are dealt again
// whenever a backend changes. Nor is a copy that someone has moved behind its source, where it gets no request.
func (n routeNamer) next(route Route) (_ gate.Route, judged bool) {
	// A route may be renamed, and its copies with it, so the gate knows each by the requests that it takes.
	match := pool.Route{Section: route.Section, Match: cmp.Or(route.Requests, route.Match)}.Key()
	id := n.object + " " + strconv.FormatUint(uint64(match), 36)
	if prefix, class, generated := pool.SplitCopyName(route.Name); generated {
		class, _, _ = strings.Cut(class, "-") // A provider may number the routes of one class.
		return gate.Route{
			ID: id + " copy", Name: route.String(), Family: n.object + prefix, Generated: true, Subdivides: strings.HasSuffix(class, "m"),
		}, !strings.HasPrefix(class, "s") && !n.closed[n.object+prefix]
	}
	id += " " + strconv.Itoa(n.withMatch[match])
	out, key := gate.Route{ID: id, Name: route.String(), Family: id}, pool.Route{Name: route.Name, Section: route.Section, Match: route.Match}.Key()
	if nth := n.withKey[key]; nth < len(n.copyPrefixes[key]) {
		out.Family = n.object + n.copyPrefixes[key][nth]
	}
	if n.closed != nil {
		n.closed[out.Family] = true
	}
	n.withMatch[match]++
	n.withKey[key]++
	return out, true
}
