package istio

import (
	"maps"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/internal/jsontree"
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
		// A header set on the route would override a destination's edit of it, so it is set on each
		// destination instead.
		for name, value := range jsontree.Map(route, "headers", direction, "set") {
			if !slices.ContainsFunc(targets, func(target driver.Target) bool { return setsOrRemoves(editsOf(target), name) }) {
				continue
			}
			route = jsontree.With(route, nil, "headers", direction, "set", name)
			for i := range destinations {
				destinations[i] = jsontree.With(jsontree.Map(destinations[i]), value, "headers", direction, "set", name)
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
