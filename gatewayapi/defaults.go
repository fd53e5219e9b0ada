package gatewayapi

import (
	"maps"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
)

// withDefaults fills in what the API server would, so that a second Apply finds no difference.
func withDefaults(kind string, route kube.Tree) kube.Tree {
	route = editEach(route, defaulter(kube.Tree{"group": group, "kind": "Gateway"}), "spec", "parentRefs")
	return editEach(route, func(rule kube.Tree) kube.Tree {
		if kind == kindHTTP && len(jsontree.List(rule, "matches")) == 0 {
			rule = jsontree.With(rule, []any{kube.Tree{}}, "matches")
		}
		rule = editEach(rule, func(match kube.Tree) kube.Tree { return matchWithDefaults(kind, match) }, "matches")
		rule = editEach(rule, filterWithDefaults, "filters")
		return editEach(rule, func(ref kube.Tree) kube.Tree {
			return editEach(defaulter(kube.Tree{"group": "", "kind": "Service", "weight": int64(1)})(ref), filterWithDefaults, "filters")
		}, "backendRefs")
	}, "spec", section)
}

func matchWithDefaults(kind string, match kube.Tree) kube.Tree {
	exact := defaulter(kube.Tree{"type": "Exact"})
	match = editEach(editEach(match, exact, "headers"), exact, "queryParams")
	if kind == kindGRPC {
		return editObject(match, exact, "method")
	}
	return jsontree.With(match, defaulter(kube.Tree{"type": "PathPrefix", "value": "/"})(jsontree.Map(match, "path")), "path")
}

func filterWithDefaults(filter kube.Tree) kube.Tree {
	filter = editObject(filter, defaulter(kube.Tree{"group": "", "kind": "Service"}), "requestMirror", "backendRef")
	filter = editObject(filter, defaulter(kube.Tree{"denominator": int64(100)}), "requestMirror", "fraction")
	filter = editObject(filter, defaulter(kube.Tree{"statusCode": int64(302)}), "requestRedirect")
	return editObject(filter, defaulter(kube.Tree{"maxAge": int64(5)}), "cors")
}

// defaulter returns an edit that fills in the fields that an object lacks.
func defaulter(defaults kube.Tree) func(kube.Tree) kube.Tree {
	return func(tree kube.Tree) kube.Tree {
		filled := maps.Clone(defaults)
		maps.Copy(filled, tree)
		return filled
	}
}

// editObject edits the object at path, if there is one.
func editObject(tree kube.Tree, edit func(kube.Tree) kube.Tree, path ...string) kube.Tree {
	if object := jsontree.Map(tree, path...); object != nil {
		return jsontree.With(tree, edit(object), path...)
	}
	return tree
}

// editEach edits every object of the list at path.
func editEach(tree kube.Tree, edit func(kube.Tree) kube.Tree, path ...string) kube.Tree {
	var edited []any
	for _, item := range jsontree.List(tree, path...) {
		edited = append(edited, edit(jsontree.Map(item)))
	}
	if edited == nil {
		return tree
	}
	return jsontree.With(tree, edited, path...)
}
