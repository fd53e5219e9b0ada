// Package delta copies and compares values for package diff and for the engine.
package delta

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/trafficshift/trafficshift/jsontree"
)

// ErrUncomparable is wrapped by every error of this package.
var ErrUncomparable = errors.New("the value cannot be copied or compared")

// Change is one difference. Old or New is nil where the value is absent.
type Change struct {
	Path, Named string
	Old, New    any
}

// Comparer compares values. The zero Comparer counts every empty object as present.
type Comparer struct {
	// Present reports whether an empty object at parent.key differs from none.
	Present func(parent, key string) bool

	depth int // of the call that holds this copy
}

// Compare lists the differences between a and b.
func (c Comparer) Compare(a, b any) (changes []Change, err error) {
	defer recoverInto(&err)
	x, y := a, b
	raw := isRaw(a) && isRaw(b)
	if raw && c.absent(a, "", "") && c.absent(b, "", "") {
		return nil, nil
	}
	if !raw {
		// Trees first: they stop at a cycle.
		x, y = toTree(reflect.ValueOf(a), 0), toTree(reflect.ValueOf(b), 0)
		if c.typedEqual(a, b) {
			return nil, nil
		}
	}
	changes = c.walk(nil, x, y, place{}, "")
	if !raw && len(changes) == 0 {
		changes = Comparer{}.walk(nil, x, y, place{}, "")
	}
	if !raw && len(changes) == 0 { // they differ where JSON cannot show it
		changes = []Change{{Old: fmt.Sprintf("%+v", a), New: fmt.Sprintf("%+v", b)}}
	}
	return changes, nil
}

func isRaw(value any) bool {
	switch value.(type) {
	case nil, map[string]any, []any:
		return true
	}
	return false
}

// plain turns a Go value that someone put in a raw tree into JSON's own types.
func plain(value any) any {
	switch v := value.(type) {
	case nil, map[string]any, []any, string, bool, int64, float64:
		return value
	case present:
		return map[string]any(v)
	case json.Number:
		if n, err := v.Int64(); err == nil {
			return n
		}
		if n, err := v.Float64(); err == nil {
			return n
		}
	}
	tree := toTree(reflect.ValueOf(value), 0)
	if object, ok := tree.(present); ok {
		return map[string]any(object)
	}
	return tree
}

// absent reports whether the value at parent.key says nothing.
func (c Comparer) absent(value any, parent, key string) bool {
	if _, ok := value.(present); ok {
		return false
	}
	switch v := plain(value).(type) {
	case nil:
		return true
	case []any:
		return len(v) == 0
	case map[string]any:
		if v == nil {
			return true // it is written as null
		}
		if c.Present == nil || c.Present(parent, key) {
			return false
		}
		c.depth = deeper(c.depth)
		for name, item := range v {
			if !c.absent(item, key, name) {
				return false
			}
		}
		return true
	}
	return false
}

// equal compares two values that stand under key.
func (c Comparer) equal(a, b any, key string) bool {
	c.depth = deeper(c.depth)
	a, b = plain(a), plain(b)
	switch x := a.(type) {
	case map[string]any:
		y, ok := b.(map[string]any)
		return ok && c.equalObjects(x, y, key)
	case []any:
		y, ok := b.([]any)
		return ok && slices.EqualFunc(x, y, func(a, b any) bool { return c.equal(a, b, "") })
	case int64:
		if y, ok := b.(float64); ok {
			return float64(x) == y
		}
	case float64:
		y, ok := jsontree.Number(b)
		return ok && (x == y || math.IsNaN(x) && math.IsNaN(y))
	}
	return a == b
}

func (c Comparer) equalObjects(a, b map[string]any, parent string) bool {
	if reflect.ValueOf(a).UnsafePointer() == reflect.ValueOf(b).UnsafePointer() {
		return true // an edit shares what it leaves alone
	}
	for key, item := range a {
		if !c.equalFields(item, b[key], parent, key) {
			return false
		}
	}
	for key, item := range b {
		if _, both := a[key]; !both && !c.absent(item, parent, key) {
			return false
		}
	}
	return true
}

func (c Comparer) equalFields(a, b any, parent, key string) bool {
	if x, y := c.absent(a, parent, key), c.absent(b, parent, key); x || y {
		return x && y
	}
	return c.equal(a, b, key)
}

func (c Comparer) walk(out []Change, a, b any, path place, key string) []Change {
	c.depth = deeper(c.depth)
	a, b = plain(a), plain(b)
	switch x := a.(type) {
	case map[string]any:
		if y, ok := b.(map[string]any); ok {
			return c.walkObjects(out, x, y, path, key)
		}
	case []any:
		if y, ok := b.([]any); ok {
			return c.walkLists(out, x, y, path)
		}
	}
	if c.equal(a, b, key) {
		return out
	}
	return append(out, change(path, a, b))
}

func (c Comparer) walkObjects(out []Change, a, b map[string]any, path place, parent string) []Change {
	var keys []string
	for key, item := range a {
		if !c.equalFields(item, b[key], parent, key) {
			keys = append(keys, key)
		}
	}
	for key, item := range b {
		if _, both := a[key]; !both && !c.absent(item, parent, key) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	for _, key := range keys {
		at := path.field(key)
		switch {
		case c.absent(a[key], parent, key):
			out = append(out, change(at, nil, b[key]))
		case c.absent(b[key], parent, key):
			out = append(out, change(at, a[key], nil))
		default:
			out = c.walk(out, a[key], b[key], at, key)
		}
	}
	return out
}

func (c Comparer) walkLists(out []Change, a, b []any, path place) []Change {
	for _, pair := range c.align(a, b) {
		switch {
		case pair.to < 0:
			out = append(out, change(path.item(pair.from, a), a[pair.from], nil))
		case pair.from < 0:
			out = append(out, change(path.item(pair.to, b), nil, b[pair.to]))
		default:
			out = c.walk(out, a[pair.from], b[pair.to], path.item(pair.to, b), "")
		}
	}
	return out
}

// place is a JSON pointer, and the same with the names of list items once it has passed one that has a name.
type place struct{ path, named string }

func (p place) field(key string) place {
	step := "/" + strings.ReplaceAll(strings.ReplaceAll(key, "~", "~0"), "/", "~1")
	if p.path += step; p.named != "" {
		p.named += step
	}
	return p
}

func (p place) item(index int, list []any) place {
	next := p.field(strconv.Itoa(index))
	if name := nameOf(list[index]); name != "" {
		quoted := strconv.Quote(name) // A line break in it could forge a line of a plan.
		next.named = cmp.Or(p.named, p.path) + "[" + quoted[1:len(quoted)-1] + "]"
	}
	return next
}

func change(at place, before, after any) Change {
	return Change{Path: at.path, Named: at.named, Old: detach(before, 0), New: detach(after, 0)}
}

// detach copies a value for a Change, which must share nothing with a cache.
func detach(value any, depth int) any {
	switch v := plain(value).(type) {
	case map[string]any:
		out := maps.Clone(v)
		for key, item := range v {
			out[key] = detach(item, deeper(depth))
		}
		return out
	case []any:
		out := make([]any, len(v))
		for i, item := range v {
			out[i] = detach(item, deeper(depth))
		}
		return out
	default:
		return v
	}
}

// deeper stops a cycle before it overflows the stack, which no recover could catch.
func deeper(depth int) int {
	if depth > 500 {
		panic("it is cyclic, or nested too deeply")
	}
	return depth + 1
}

func recoverInto(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%w: %v", ErrUncomparable, cause)
	}
}
