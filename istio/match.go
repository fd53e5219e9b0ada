package istio

import (
	"maps"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/matching"
)

// maxRegex is the longest regex, in bytes, that Istio accepts.
const maxRegex = 1024

// narrow ANDs each of a route's matches with each condition. Pairs that no request can meet are
// left out.
func narrow(matches []any, conditions []router.Match) (narrowed []any, _ error) {
	if len(matches) == 0 {
		matches = []any{kube.Tree{}}
	}
	tests := renderedTests{}
	for _, match := range matches {
		for _, condition := range conditions {
			n := narrowing{match: jsontree.Map(match), possible: true, tests: tests}
			n.add(condition)
			if !n.possible {
				continue // It is left out, so it does not matter whether Istio could express it.
			}
			if n.err != nil {
				return nil, n.err
			}
			narrowed = append(narrowed, n.match)
		}
	}
	return narrowed, nil
}

// narrowing builds the AND of one HTTPMatchRequest and one condition.
type narrowing struct {
	match kube.Tree
	// possible is false once the two are known to contradict each other.
	possible bool
	// err says why Istio cannot express the result.
	err error
	// tests may be nil.
	tests renderedTests
}

// renderedTests lets the many matches that have the same test share its tree, which nothing changes.
type renderedTests map[fieldTest]kube.Tree

type fieldTest struct {
	field string
	test  router.StringMatch
}

func (r renderedTests) of(test router.StringMatch, field string) kube.Tree {
	tree := r[fieldTest{field, test}]
	if tree == nil {
		if tree = renderStringMatch(test, field); r != nil {
			r[fieldTest{field, test}] = tree
		}
	}
	return tree
}

func (n *narrowing) add(condition router.Match) {
	if condition.Path != nil && !condition.Path.Present {
		if n.match["ignoreUriCase"] == true {
			n.err = unsupported("it ignores the case of paths, so a path condition would take more than was asked for")
			return
		}
		n.and(*condition.Path, "uri")
	}
	if condition.Method != "" {
		n.and(router.StringMatch{Exact: condition.Method}, "method")
	}
	for _, name := range slices.Sorted(maps.Keys(condition.Headers)) {
		// Header names ignore case, so find the key under which the match has this one already.
		key := name
		for theirs := range jsontree.Map(n.match, "headers") {
			if strings.EqualFold(theirs, name) {
				key = min(key, theirs)
			}
		}
		n.and(condition.Headers[name], "headers", key)
	}
	for _, name := range slices.Sorted(maps.Keys(condition.Query)) {
		n.and(condition.Query[name], "queryParams", name)
	}
	for key, value := range condition.SourceLabels {
		if theirs := jsontree.Get(n.match, "sourceLabels", key); theirs != nil && theirs != value {
			n.possible = false
		}
		if len(jsontree.List(n.match, "gateways")) > 0 {
			n.err = unsupported("its match names gateways, and Istio then ignores source labels")
		}
		n.match = jsontree.With(n.match, value, "sourceLabels", key)
	}
}

// and ANDs a test into the StringMatch at a path in the match.
func (n *narrowing) and(test router.StringMatch, path ...string) {
	raw := jsontree.Map(n.match, path...)
	theirs, understood := parseStringMatch(raw)
	if !understood {
		if !test.Present {
			n.err = unsupported("its condition on %s cannot be combined with another", strings.Join(path, " "))
		}
		return
	}
	both, ok, err := matching.Intersect(theirs, test)
	switch {
	case err != nil:
		n.err = err
	case !ok:
		n.possible = false
	case len(both.Regex) > maxRegex:
		n.err = unsupported("the regex for %s would be %d bytes, and Istio's limit is %d", strings.Join(path, " "), len(both.Regex), maxRegex)
	case both != theirs:
		n.match = jsontree.With(n.match, n.tests.of(both, path[0]), path...)
	}
}

// parseStringMatch reads an Istio StringMatch. A missing one gives the zero value, which accepts
// everything.
func parseStringMatch(raw kube.Tree) (test router.StringMatch, understood bool) {
	test = router.StringMatch{
		Exact: jsontree.String(raw, "exact"), Prefix: jsontree.String(raw, "prefix"), Regex: jsontree.String(raw, "regex"),
	}
	switch {
	case raw == nil:
		return test, true
	case len(raw) == 0, test.Regex == ".*", raw["prefix"] == "":
		return router.StringMatch{Present: true}, true
	}
	return test, len(raw) == 1 && test != router.StringMatch{}
}

// renderStringMatch writes an Istio StringMatch. A test for presence is an empty one for a header,
// and a regex that accepts anything for other fields.
func renderStringMatch(test router.StringMatch, field string) kube.Tree {
	switch {
	case test.Exact != "":
		return kube.Tree{"exact": test.Exact}
	case test.Prefix != "":
		return kube.Tree{"prefix": test.Prefix}
	case test.Regex != "":
		return kube.Tree{"regex": test.Regex}
	case field == "headers":
		return kube.Tree{}
	}
	return kube.Tree{"regex": ".*"}
}
