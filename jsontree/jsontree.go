// Package jsontree reads and edits decoded JSON. Edits copy the path they change and
// share the rest, so a tree that came from a cache is never written to.
package jsontree

import (
	"encoding/json"
	"maps"
)

// Tree is a decoded JSON object.
type Tree = map[string]any

// Get returns the value at path, or nil.
func Get(value any, path ...string) any {
	for _, key := range path {
		object, _ := value.(Tree)
		value = object[key]
	}
	return value
}

// Map returns the object at path, or nil.
func Map(value any, path ...string) Tree {
	object, _ := Get(value, path...).(Tree)
	return object
}

// List returns the array at path, or nil.
func List(value any, path ...string) []any {
	list, _ := Get(value, path...).([]any)
	return list
}

// String returns the string at path, or "".
func String(value any, path ...string) string {
	text, _ := Get(value, path...).(string)
	return text
}

// Number returns the number at path, and whether there is one.
func Number(value any, path ...string) (float64, bool) {
	switch n := Get(value, path...).(type) {
	case int64:
		return float64(n), true
	case float64:
		return n, true
	case int:
		return float64(n), true
	case int32:
		return float64(n), true
	case json.Number:
		f, err := n.Float64()
		return f, err == nil
	}
	return 0, false
}

// Int returns the number at path, or 0.
func Int(value any, path ...string) int64 {
	value = Get(value, path...)
	if n, ok := value.(int64); ok {
		return n // a float64 would round it
	}
	n, _ := Number(value)
	return int64(n)
}

// Strings returns the object of strings at path, or nil if it is empty.
func Strings(value any, path ...string) map[string]string {
	object := Map(value, path...)
	if len(object) == 0 {
		return nil
	}
	out := make(map[string]string, len(object))
	for key := range object {
		out[key] = String(object, key)
	}
	return out
}

// FromStrings is the inverse of Strings.
func FromStrings(values map[string]string) Tree {
	out := make(Tree, len(values))
	for key, value := range values {
		out[key] = value
	}
	return out
}

// With returns a copy of tree that has value at path. A nil value removes the key,
// and makes no parent for it: an empty object can mean something.
func With(tree Tree, value any, path ...string) Tree {
	out := make(Tree, len(tree)+1)
	maps.Copy(out, tree)
	switch {
	case len(path) == 0:
	case len(path) > 1 && value == nil && Map(tree, path[0]) == nil:
	case len(path) > 1:
		out[path[0]] = With(Map(tree, path[0]), value, path[1:]...)
	case value == nil:
		delete(out, path[0])
	default:
		out[path[0]] = value
	}
	return out
}

// OrNil turns an empty list or object into nil, so that With removes its key.
func OrNil[T []any | Tree](value T) any {
	if len(value) == 0 {
		return nil
	}
	return value
}
