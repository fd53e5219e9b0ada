package istio

import (
	"maps"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// withHeaderEdits adds each target's header edits to its destination. It changes the route's list
// of destinations in place, so that list must be the caller's own.
func withHeaderEdits(route kube.Tree, targets []driver.Target) (kube.Tree, error) {
	destinations := jsontree.List(route, "route")
	for _, direction := range []string{"request", "response"} {
		editsOf := func(target driver.Target) router.HeaderEdits {
			if direction == "request" {
				return target.RequestHeaders
			}
			return target.ResponseHeaders
		}
		// The route's edits come after a destination's. Those that would undo ours are made on each destination instead.
		for _, name := range slices.Sorted(maps.Keys(routeEdits(route, direction))) {
			replaced := slices.ContainsFunc(targets, func(target driver.Target) bool { return setsOrRemoves(editsOf(target), name) })
			addedTo := slices.ContainsFunc(targets, func(target driver.Target) bool { return setsOrAdds(editsOf(target), name) })
			if replaced || addedTo && jsontree.Get(route, "headers", direction, "set", name) != nil {
				var err error
				if route, err = moveToDestinations(route, direction, name); err != nil {
					return nil, err
				}
			}
		}
		for _, removed := range jsontree.List(route, "headers", direction, "remove") {
			name := jsontree.String(removed)
			if slices.ContainsFunc(targets, func(target driver.Target) bool { return setsOrAdds(editsOf(target), name) }) {
				return nil, unsupported("it removes a header that the canary's edits would write")
			}
		}
		for i, target := range targets {
			if edits := editsOf(target); !edits.IsZero() {
				operations, err := mergeEdits(jsontree.Map(destinations[i], "headers", direction), edits)
				if err != nil {
					return nil, err
				}
				destinations[i] = jsontree.With(jsontree.Map(destinations[i]), operations, "headers", direction)
			}
		}
	}
	return route, nil
}

// checkEditOrder refuses to change which of the user's two edits of one header wins. A route's only
// destination has the last word, and among several the route has.
func (m *mesh) checkEditOrder(at placement, source kube.Tree, edit driver.Edit) error {
	if !slices.ContainsFunc(jsontree.List(source, "route"), func(destination any) bool { return jsontree.Get(destination, "headers") != nil }) {
		return nil
	}
	levels := []kube.Tree{source}
	for i := 0; source["headers"] == nil && i < len(at.roots); i++ {
		levels = append(levels, at.roots[i].route)
	}
	contested := slices.ContainsFunc(jsontree.List(source, "route"), func(destination any) bool {
		return slices.ContainsFunc(levels, func(route kube.Tree) bool { return editsSameHeader(route, jsontree.Map(destination)) })
	})
	if !contested || at.view.Want() == nil {
		return nil
	}
	users := len(slices.DeleteFunc(slices.Clone(edit.Targets), func(target driver.Target) bool { return target.New }))
	if m.templates[at.object.Ref] != nil && at.view.Generates(at.object.Ref) {
		users = len(jsontree.List(source, "route")) // A generated route lacks those that get nothing.
	}
	changesOrder := func(targets []driver.Target) bool { return (len(targets) == 1) != (users == 1) }
	if changesOrder(edit.Targets) || slices.ContainsFunc(edit.Copies, func(c driver.Copy) bool { return changesOrder(c.Targets) }) {
		return unsupported("both it and a destination edit one header, and with another number of destinations the other edit would win; edit it in one place")
	}
	return nil
}

// editsSameHeader does not count two edits that give the same in either order.
func editsSameHeader(route, destination kube.Tree) bool {
	for _, direction := range []string{"request", "response"} {
		for _, pair := range [][2]kube.Tree{{route, destination}, {destination, route}} {
			others := jsontree.Map(pair[1], "headers", direction)
			for name, value := range jsontree.Map(pair[0], "headers", direction, "set") {
				if other := jsontree.Get(others, "set", name); other != nil && other != value || jsontree.Get(others, "add", name) != nil {
					return true
				}
			}
		}
		removedByRoute := func(name string) bool {
			return slices.Contains(jsontree.List(route, "headers", direction, "remove"), any(name))
		}
		if slices.ContainsFunc(slices.Collect(maps.Keys(routeEdits(destination, direction))), removedByRoute) {
			return true
		}
	}
	return false
}

// routeEdits returns the headers that a route sets or adds.
func routeEdits(route kube.Tree, direction string) kube.Tree {
	edits := jsontree.With(jsontree.Map(route, "headers", direction, "set"), nil)
	maps.Copy(edits, jsontree.Map(route, "headers", direction, "add"))
	return edits
}

// moveToDestinations moves a route's set and add of one header. Like withHeaderEdits, it changes the list of destinations in place.
func moveToDestinations(route kube.Tree, direction, name string) (kube.Tree, error) {
	destinations := jsontree.List(route, "route")
	for _, verb := range []string{"set", "add"} {
		value := jsontree.Get(route, "headers", direction, verb, name)
		if value == nil {
			continue
		}
		route = jsontree.With(route, nil, "headers", direction, verb, name)
		for i, destination := range destinations {
			if jsontree.Get(destination, "headers", direction, "add", name) != nil {
				return nil, unsupported("both it and its destination edit the header %q, so the canary's edit cannot be put after them", name)
			}
			destinations[i] = jsontree.With(jsontree.Map(destination), value, "headers", direction, verb, name)
		}
	}
	return route, nil
}

// withInheritedHeaders writes out the root's edits on a delegate's route if they touch a header that ours do.
func withInheritedHeaders(route kube.Tree, targets []driver.Target, roots []rootRoute) (kube.Tree, error) {
	touches := func(root rootRoute) bool {
		return slices.ContainsFunc(targets, func(target driver.Target) bool {
			return editsAny(root.route, "request", target.RequestHeaders) || editsAny(root.route, "response", target.ResponseHeaders)
		})
	}
	if route["headers"] != nil || !slices.ContainsFunc(roots, touches) {
		return route, nil
	}
	headers, err := inheritedField(roots, "headers")
	return jsontree.With(route, headers, "headers"), err
}

// editsAny reports whether a route edits a header that some edits name.
func editsAny(route kube.Tree, direction string, edits router.HeaderEdits) bool {
	names := slices.Collect(maps.Keys(routeEdits(route, direction)))
	for _, name := range jsontree.List(route, "headers", direction, "remove") {
		names = append(names, jsontree.String(name))
	}
	return slices.ContainsFunc(names, func(name string) bool { return setsOrRemoves(edits, name) || setsOrAdds(edits, name) })
}

func setsOrRemoves(edits router.HeaderEdits, name string) bool {
	return slices.ContainsFunc(slices.AppendSeq(slices.Clone(edits.Remove), maps.Keys(edits.Set)), func(other string) bool {
		return strings.EqualFold(name, other)
	})
}

func setsOrAdds(edits router.HeaderEdits, name string) bool {
	return setsOrRemoves(router.HeaderEdits{Set: edits.Set}, name) || setsOrRemoves(router.HeaderEdits{Set: edits.Add}, name)
}

// mergeEdits adds our edits to a destination's HeaderOperations. The user's set or add of a header
// is dropped if we set or remove that header.
func mergeEdits(operations kube.Tree, edits router.HeaderEdits) (kube.Tree, error) {
	for verb, values := range map[string]map[string]string{"set": edits.Set, "add": edits.Add} {
		merged := kube.Tree{}
		for name, value := range jsontree.Map(operations, verb) {
			if !setsOrRemoves(edits, name) {
				merged[name] = value
			}
		}
		for name, value := range values {
			if _, taken := merged[name]; taken {
				return nil, unsupported("its destination adds the header %q already, and Istio takes one value for a name", name)
			}
			merged[name] = strings.ReplaceAll(value, "%", "%%") // or Envoy would read a variable
		}
		operations = jsontree.With(operations, jsontree.OrNil(merged), verb)
	}
	remove := slices.Clone(jsontree.List(operations, "remove"))
	for _, name := range edits.Remove {
		remove = append(remove, name)
	}
	return jsontree.With(operations, jsontree.OrNil(remove), "remove"), nil
}
