package owned

import (
	"maps"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"

	kjson "k8s.io/apimachinery/pkg/util/json"
)

// The API server notes in managedFields who has set each field. This file reads those notes.

// fieldPath is the keys that lead to a field in such a note: "f:name" for a field, "k:{…}" for the list item that has those fields,
// and "v:…" for the one that is that value.
type fieldPath []string

// String spells it as the API server's errors do.
func (p fieldPath) String() string {
	var out strings.Builder
	for _, key := range p {
		if name, isField := strings.CutPrefix(key, "f:"); isField {
			out.WriteString("." + name)
		} else {
			out.WriteString("[" + strings.Trim(key[2:], "{}") + "]")
		}
	}
	return strings.TrimPrefix(out.String(), ".")
}

func (p fieldPath) digest() string {
	digest := jsontree.Seed
	for _, key := range p {
		digest = digest.Text(key)
	}
	return digest.Short(6)
}

// isMark is true of the labels, annotations and references that say who owns the object.
func (p fieldPath) isMark() bool {
	return len(p) > 1 && p[0] == "f:metadata" && (p[1] == "f:ownerReferences" || len(p) > 2 && strings.HasPrefix(p[2], "f:"+ownership.KeyPrefix))
}

// fieldSet is keyed by each path's digest.
type fieldSet map[string]fieldPath

func (set fieldSet) add(fields any, path fieldPath) fieldSet {
	for key, inner := range jsontree.Map(fields) {
		switch below := append(slices.Clip(path), key); {
		case key == "." || below.isMark():
		case len(jsontree.Map(inner)) == 0:
			set[below.digest()] = below
		default:
			set.add(inner, below)
		}
	}
	return set
}

// String lists the digests, as a record stores them.
func (set fieldSet) String() string { return strings.Join(slices.Sorted(maps.Keys(set)), " ") }

func entriesOf(object *kube.Object) []any {
	if object == nil {
		return nil
	}
	return jsontree.List(object.Body, "metadata", "managedFields")
}

func fieldsIn(entry any) fieldSet { return fieldSet{}.add(jsontree.Get(entry, "fieldsV1"), nil) }

// fieldsOf returns those that a manager has applied, but for the marks.
func fieldsOf(object *kube.Object, manager string) fieldSet {
	return fieldsIn(entryLike(entriesOf(object), kube.Tree{"manager": manager, "operation": "Apply"}))
}

func isSameManager(a, b any) bool {
	same := func(field string) bool { return jsontree.String(a, field) == jsontree.String(b, field) }
	return same("manager") && same("operation") && same("subresource") && (jsontree.String(a, "operation") == "Apply" || same("apiVersion"))
}

func entryLike(entries []any, other any) kube.Tree {
	if at := slices.IndexFunc(entries, func(entry any) bool { return isSameManager(entry, other) }); at >= 0 {
		return jsontree.Map(entries[at])
	}
	return nil
}

// indexIn returns the place of the item that a key stands for, or -1. An item may leave out a part of its key that has a default.
func indexIn(list []any, key string) (at int, item any) {
	_ = kjson.Unmarshal([]byte(key[2:]), &item) // The server wrote it.
	same := func(a, b any) bool { return jsontree.Seed.Value(a) == jsontree.Seed.Value(b) }
	return slices.IndexFunc(list, func(other any) bool {
		for field, value := range jsontree.Map(item) {
			if has := jsontree.Get(other, field); has != nil && !same(has, value) {
				return false
			}
		}
		return jsontree.Map(item) != nil || same(item, other)
	}), item
}

// valueIn returns nil if there is no such field.
func (p fieldPath) valueIn(value any) any {
	for _, key := range p {
		if name, isField := strings.CutPrefix(key, "f:"); isField {
			value = jsontree.Get(value, name)
		} else if at, _ := indexIn(jsontree.List(value), key); at >= 0 {
			value = jsontree.List(value)[at]
		} else {
			return nil
		}
	}
	return value
}

// with returns a copy of parent that has a value at the path.
func (p fieldPath) with(parent, value any) any {
	if len(p) == 0 {
		return value
	}
	if name, isField := strings.CutPrefix(p[0], "f:"); isField {
		return jsontree.With(jsontree.Map(parent), p[1:].with(jsontree.Get(parent, name), value), name)
	}
	list := slices.Clone(jsontree.List(parent))
	at, item := indexIn(list, p[0])
	if at < 0 {
		at, list = len(list), append(list, item)
	}
	list[at] = p[1:].with(list[at], value)
	return list
}
