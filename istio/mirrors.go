package istio

import (
	"slices"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/manifest"
	"github.com/trafficshift/trafficshift/router/driver"
)

// A route has either one mirror, in the older fields, or a list of them. Ours always go in the list.

func olderMirrorFields() []string { return []string{"mirror", "mirrorPercent", "mirrorPercentage"} }

// mirrorsOf returns a route's mirrors as a list, whichever way it writes them.
func mirrorsOf(route kube.Tree) []any {
	if route["mirror"] == nil {
		return jsontree.List(route, "mirrors")
	}
	percentage := route["mirrorPercentage"]
	if percent, written := jsontree.Number(route, "mirrorPercent"); written && percentage == nil {
		percentage = kube.Tree{"value": percent}
	}
	return []any{jsontree.With(kube.Tree{"destination": route["mirror"]}, percentage, "percentage")}
}

func withMirrorList(route kube.Tree, mirrors []any) kube.Tree {
	for _, field := range olderMirrorFields() {
		route = jsontree.With(route, nil, field)
	}
	return jsontree.With(route, jsontree.OrNil(mirrors), "mirrors")
}

// withMirrors adds mirrors to those that a route has. A delegate inherits the older fields and the list
// separately, each only if it lacks them.
func (m *mesh) withMirrors(namespace string, route, source kube.Tree, added []driver.Mirror, roots []rootRoute) (kube.Tree, error) {
	if len(added) == 0 {
		return route, nil
	}
	rootsHaveOlderFields := slices.ContainsFunc(roots, func(root rootRoute) bool {
		return slices.ContainsFunc(olderMirrorFields(), func(field string) bool { return root.route[field] != nil })
	})
	if route["mirror"] != nil && rootsHaveOlderFields {
		return nil, unsupported("it is in a delegate, and another mirror would change those that it gets from its root")
	}
	mirrors := slices.Clone(mirrorsOf(route))
	if route["mirrors"] == nil {
		inherited, err := inheritedField(roots, "mirrors")
		if err != nil {
			return nil, err
		}
		mirrors = append(mirrors, jsontree.List(inherited)...)
	}
	for _, mirror := range added {
		mirrors = append(mirrors, kube.Tree{"destination": m.destination(namespace, source, mirror.Target), "percentage": kube.Tree{"value": mirror.Percent}})
	}
	return withMirrorList(route, mirrors), nil
}

// withoutEdits is Edits.Undo. The user's one mirror returns to the older fields, unless they have edited the list since.
func withoutEdits(notes *manifest.Edits, live kube.Tree) (plain kube.Tree, inPlace string) {
	plain, inPlace = notes.Undo(live)
	if wasMoved := plain["mirror"] != nil && live["mirror"] == nil; !wasMoved {
		return plain, inPlace
	}
	theirs := slices.Clone(jsontree.List(plain, "mirrors"))
	listed := jsontree.List(live, "mirrors")
	if at := slices.IndexFunc(listed, func(mirror any) bool {
		return isSameHost(jsontree.Map(mirror, "destination"), jsontree.Map(plain, "mirror"))
	}); at >= 0 {
		theirs = slices.Insert(theirs, 0, listed[at])
	}
	if sameValue(theirs, mirrorsOf(plain)) {
		return plain, inPlace
	}
	return withMirrorList(plain, theirs), inPlace
}

func isSameHost(a, b kube.Tree) bool { return a["host"] == b["host"] && a["subset"] == b["subset"] }
