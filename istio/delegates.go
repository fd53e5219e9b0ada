package istio

import (
	"cmp"
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

// Istio merges each route of a delegate into the route of the root that delegates to it. It drops the
// whole route if one of its matches is not written as narrower than one of the root's.

// rootRoute is a route that delegates, and the VirtualService that has it.
type rootRoute struct {
	object *kube.Object
	route  kube.Tree
}

// rootsOf returns the routes that delegate to an object. One with hosts has none.
func rootsOf(ctx context.Context, view kube.View, delegate *kube.Object) (roots []rootRoute, _ error) {
	if len(jsontree.List(delegate.Body, "spec", "hosts")) > 0 {
		return nil, nil
	}
	all, err := view.FindNaming(ctx, kindVirtualService, "roots of "+delegate.Ref.Name, []string{delegate.Ref.Name}, func(body kube.Tree) bool {
		return slices.ContainsFunc(jsontree.List(body, "spec", "http"), func(route any) bool { return jsontree.String(route, "delegate", "name") == delegate.Ref.Name })
	})
	for _, object := range all {
		for _, route := range jsontree.List(object.Body, "spec", "http") {
			if delegatesTo(object, route, delegate) {
				roots = append(roots, rootRoute{object, jsontree.Map(route)})
			}
		}
	}
	return roots, err
}

func delegatesTo(root *kube.Object, route any, delegate *kube.Object) bool {
	return jsontree.String(route, "delegate", "name") == delegate.Ref.Name &&
		cmp.Or(jsontree.String(route, "delegate", "namespace"), root.Ref.Namespace) == delegate.Ref.Namespace
}

// stringFields are the fields of a match that hold one StringMatch, and mapFields those that hold one for each name.
func stringFields() []string { return []string{"uri", "scheme", "method", "authority"} }

func mapFields() []string { return []string{"headers", "withoutHeaders", "queryParams"} }

// conflicts reports whether Istio refuses to merge a delegate's match into a root's.
func conflicts(root, leaf kube.Tree) bool {
	for _, field := range stringFields() {
		if stringsConflict(jsontree.Map(root, field), jsontree.Map(leaf, field)) {
			return true
		}
	}
	for _, field := range mapFields() {
		for name := range jsontree.Map(leaf, field) {
			if stringsConflict(jsontree.Map(root, field, name), jsontree.Map(leaf, field, name)) {
				return true
			}
		}
	}
	for key, value := range jsontree.Map(leaf, "sourceLabels") {
		if theirs := jsontree.Get(root, "sourceLabels", key); theirs != nil && theirs != value {
			return true
		}
	}
	rootPort, leafPort, gateways := jsontree.Int(root, "port"), jsontree.Int(leaf, "port"), jsontree.List(root, "gateways")
	otherPort := rootPort > 0 && leafPort > 0 && rootPort != leafPort
	otherGateway := len(gateways) > 0 && slices.ContainsFunc(jsontree.List(leaf, "gateways"), func(g any) bool { return !slices.Contains(gateways, g) })
	otherNamespace := jsontree.String(root, "sourceNamespace") != "" && leaf["sourceNamespace"] != root["sourceNamespace"]
	return otherPort || otherGateway || otherNamespace || (root["ignoreUriCase"] == true) != (leaf["ignoreUriCase"] == true)
}

// stringsConflict is true of a regex beside any other test, even the same one.
func stringsConflict(root, leaf kube.Tree) bool {
	if root == nil || leaf == nil {
		return false
	}
	if exact := jsontree.String(root, "exact"); exact != "" {
		return jsontree.String(leaf, "exact") != exact
	}
	prefix := jsontree.String(root, "prefix")
	return prefix == "" || !strings.HasPrefix(jsontree.String(leaf, "prefix")+jsontree.String(leaf, "exact"), prefix)
}

// merged returns what Istio makes of two matches that do not conflict. leaf is nil for a route that has none.
func merged(root, leaf kube.Tree) kube.Tree {
	both := jsontree.With(root, nil, "name")
	maps.Copy(both, leaf)
	for _, field := range append(mapFields(), "sourceLabels") {
		values := jsontree.With(jsontree.Map(root, field), nil)
		maps.Copy(values, jsontree.Map(leaf, field))
		both = jsontree.With(both, jsontree.OrNil(values), field)
	}
	return both
}

// leafFor returns the match that Istio would merge into a root's to give want: what the root does not say already.
func leafFor(root, want kube.Tree) kube.Tree {
	leaf := want
	for _, field := range stringFields() {
		if reflect.DeepEqual(root[field], want[field]) && stringsConflict(jsontree.Map(root, field), jsontree.Map(want, field)) {
			leaf = jsontree.With(leaf, nil, field)
		}
	}
	for _, field := range mapFields() {
		tests := jsontree.With(jsontree.Map(want, field), nil)
		maps.DeleteFunc(tests, func(name string, test any) bool { return reflect.DeepEqual(jsontree.Get(root, field, name), test) })
		leaf = jsontree.With(leaf, jsontree.OrNil(tests), field)
	}
	return leaf
}

// narrowUnder is narrow for the matches of a delegate's route.
func narrowUnder(roots []rootRoute, matches []any, conditions []router.Match) (narrowed []any, _ error) {
	var rootMatches []kube.Tree
	for _, root := range roots {
		for _, match := range matchesOf(root.route) {
			rootMatches = append(rootMatches, jsontree.Map(match))
		}
	}
	if !slices.ContainsFunc(roots, func(root rootRoute) bool { return len(jsontree.List(root.route, "match")) > 0 }) {
		return narrow(matches, conditions)
	}
	if len(matches) == 0 {
		matches = []any{nil}
	}
	seen := map[jsontree.Hash]kube.Tree{}
	for _, match := range matches {
		for _, condition := range conditions {
			leaves, err := narrowLeaf(rootMatches, jsontree.Map(match), condition)
			if err != nil {
				return nil, err
			}
			for _, leaf := range leaves {
				if digest := jsontree.Seed.Value(leaf); !reflect.DeepEqual(seen[digest], leaf) {
					narrowed, seen[digest] = append(narrowed, leaf), leaf
				}
			}
		}
	}
	return narrowed, checkKeptByRoots(roots, narrowed)
}

// narrowLeaf returns, for each of the root's matches under which a request can meet both, the match to write.
func narrowLeaf(roots []kube.Tree, source kube.Tree, condition router.Match) (leaves []kube.Tree, _ error) {
	applies := func(root kube.Tree) bool { return source == nil || !conflicts(root, source) }
	for _, root := range roots {
		want := narrowing{match: merged(root, source), possible: applies(root)}
		if want.add(condition); !want.possible {
			continue
		}
		if want.err != nil {
			return nil, want.err
		}
		// The shortest form goes on working if the root is edited.
		short := narrowing{match: source, possible: true}
		short.add(condition)
		leaf := short.match
		if short.err != nil || conflicts(root, leaf) {
			leaf = leafFor(root, want.match)
		}
		takesMore := func(other kube.Tree) bool {
			return !conflicts(other, leaf) && (!applies(other) || !implies(merged(other, leaf), condition))
		}
		if conflicts(root, leaf) || slices.ContainsFunc(roots, takesMore) {
			return nil, unsupported("it is in a delegate, and Istio would not merge that condition with the root's match")
		}
		leaves = append(leaves, jsontree.With(leaf, nil))
	}
	return leaves, nil
}

// implies reports whether every request that meets a match meets a condition.
func implies(match kube.Tree, condition router.Match) bool {
	n := narrowing{match: match, possible: true}
	n.add(condition)
	return n.possible && n.err == nil && reflect.DeepEqual(n.match, match)
}

// checkKeptByRoots refuses matches of which a root would take only some, since it would then drop them all.
func checkKeptByRoots(roots []rootRoute, leaves []any) error {
	for _, root := range roots {
		isKept := func(leaf any) bool {
			return slices.ContainsFunc(matchesOf(root.route), func(match any) bool { return !conflicts(jsontree.Map(match), jsontree.Map(leaf)) })
		}
		someDropped := slices.ContainsFunc(leaves, func(leaf any) bool { return !isKept(leaf) })
		if len(jsontree.List(root.route, "match")) > 0 && someDropped && slices.ContainsFunc(leaves, isKept) {
			return unsupported("it is in a delegate, and no one route for that condition suits %s and its other roots", root.object.Ref)
		}
	}
	return nil
}

// matchesOf gives a route without matches the one that takes every request.
func matchesOf(route any) []any {
	if matches := jsontree.List(route, "match"); len(matches) > 0 {
		return matches
	}
	return []any{kube.Tree{}}
}

// inheritedField returns what a delegate's route gets from its roots if it lacks a field.
func inheritedField(roots []rootRoute, field string) (value any, _ error) {
	for i, root := range roots {
		if i > 0 && !reflect.DeepEqual(value, root.route[field]) {
			return nil, unsupported("it is in a delegate whose roots differ in %s, which the canary's would replace", field)
		}
		value = root.route[field]
	}
	return value, nil
}
