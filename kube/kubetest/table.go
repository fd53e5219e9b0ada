package kubetest

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/trafficshift/trafficshift/jsontree"
)

type tree = jsontree.Tree

// key names an object within its kind.
type key struct{ namespace, name string }

func keyOf(object tree) key {
	return key{jsontree.String(object, "metadata", "namespace"), jsontree.String(object, "metadata", "name")}
}

func compareKeys(a, b key) int {
	return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.name, b.name))
}

func uidOf(object tree) string { return jsontree.String(object, "metadata", "uid") }

func versionOf(object tree) string { return jsontree.String(object, "metadata", "resourceVersion") }

func terminating(object tree) bool {
	return jsontree.Get(object, "metadata", "deletionTimestamp") != nil
}

// facet is a property by which objects are indexed.
type facet uint8

const (
	byNamespace facet = iota
	byLabelKey
	byLabel
	byOwner
	byClusterIP
	byNodePort
	bySelector
)

// term is one value of a facet.
type term struct {
	facet       facet
	name, value string
}

type keySet = map[key]struct{}

// table holds the objects of one kind. A stored tree is replaced, never edited.
// A nil table, that of an uninstalled kind, reads as empty.
type table struct {
	objects map[key]tree
	index   map[term]keySet
	terms   map[key][]term
}

func newTable() *table {
	return &table{objects: map[key]tree{}, index: map[term]keySet{}, terms: map[key][]term{}}
}

func (t *table) clone() *table {
	out := &table{objects: maps.Clone(t.objects), index: maps.Clone(t.index), terms: maps.Clone(t.terms)}
	for term, keys := range out.index {
		out.index[term] = maps.Clone(keys)
	}
	return out
}

func (t *table) get(at key) tree {
	if t == nil {
		return nil
	}
	return t.objects[at]
}

func (t *table) having(term term) keySet {
	if t == nil {
		return nil
	}
	return t.index[term]
}

// put stores object, indexed by its metadata and by terms.
func (t *table) put(at key, object tree, terms []term) {
	t.remove(at)
	terms = append(terms, term{facet: byNamespace, value: at.namespace})
	for name, value := range jsontree.Map(object, "metadata", "labels") {
		terms = append(terms, term{facet: byLabelKey, name: name}, term{byLabel, name, jsontree.String(value)})
	}
	for _, owner := range ownersOf(object) {
		terms = append(terms, term{facet: byOwner, value: jsontree.String(owner, "uid")})
	}
	for _, term := range terms {
		if t.index[term] == nil {
			t.index[term] = keySet{}
		}
		t.index[term][at] = struct{}{}
	}
	t.objects[at], t.terms[at] = object, terms
}

func (t *table) remove(at key) {
	for _, term := range t.terms[at] {
		delete(t.index[term], at)
		if len(t.index[term]) == 0 {
			delete(t.index, term)
		}
	}
	delete(t.objects, at)
	delete(t.terms, at)
}

// list returns the matching objects in order. An empty namespace or a nil
// selector matches everything.
func (t *table) list(namespace string, selector labels.Selector) []tree {
	if t == nil {
		return nil
	}
	if selector == nil {
		selector = labels.Everything()
	}
	candidates := maps.Keys(t.objects)
	if keys, ok := t.narrowest(namespace, selector); ok {
		candidates = maps.Keys(keys)
	}
	var found []key
	for at := range candidates {
		if (namespace == "" || at.namespace == namespace) && selector.Matches(labelsOf(t.objects[at])) {
			found = append(found, at)
		}
	}
	slices.SortFunc(found, compareKeys)
	out := make([]tree, len(found))
	for i, at := range found {
		out[i] = t.objects[at]
	}
	return out
}

// narrowest returns the smallest index entry that holds every match, if there is one.
func (t *table) narrowest(namespace string, selector labels.Selector) (best keySet, ok bool) {
	try := func(term term) {
		if keys := t.index[term]; !ok || len(keys) < len(best) {
			best, ok = keys, true
		}
	}
	if namespace != "" {
		try(term{facet: byNamespace, value: namespace})
	}
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		switch r.Operator() {
		case selection.Equals, selection.DoubleEquals, selection.In, selection.Exists:
			if values := r.Values().UnsortedList(); len(values) == 1 {
				try(term{byLabel, r.Key(), values[0]})
			} else {
				try(term{facet: byLabelKey, name: r.Key()})
			}
		}
	}
	return best, ok
}

// treeLabels lets a selector read labels without copying them.
type treeLabels tree

func labelsOf(object tree) treeLabels { return jsontree.Map(object, "metadata", "labels") }

func (l treeLabels) Has(name string) bool { return l[name] != nil }

func (l treeLabels) Get(name string) string { return jsontree.String(l[name]) }

func (l treeLabels) Lookup(name string) (string, bool) { return l.Get(name), l.Has(name) }
