package delta

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/internal/ptr"
)

type tree = map[string]any

// lenient counts an empty object only at the key "set".
func lenient() Comparer { return Comparer{Present: func(_, key string) bool { return key == "set" }} }

func parse(t *testing.T, text string) (value any) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func expect(t *testing.T, c Comparer, a, b any, want string) {
	t.Helper()
	changes, err := c.Compare(a, b)
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	for _, change := range changes {
		lines = append(lines, fmt.Sprintf("%s %v>%v", change.Path, change.Old, change.New))
	}
	if got := strings.ReplaceAll(strings.Join(lines, "; "), "<nil>", ""); got != want {
		t.Errorf("%v to %v:\n got %s\nwant %s", a, b, got, want)
	}
}

func TestCompareRaw(t *testing.T) {
	for _, tc := range [][3]string{
		{`{"b":1,"c":2}`, `{"a":1,"b":2}`, "/a >1; /b 1>2; /c 2>"},
		{`{"a/b":{"~":1}}`, `{"a/b":{"~":2}}`, "/a~1b/~0 1>2"},
		{`{}`, `{"a":null,"b":[],"c":{"d":{}}}`, ""},
		{`null`, `{}`, ""},
		{`[]`, `null`, ""},
		{`{}`, `{"a":0,"b":false,"c":""}`, "/a >0; /b >false; /c >"},
		{`{}`, `{"a":{"set":{}}}`, "/a >map[set:map[]]"},
		{`{"a":[1]}`, `{"a":{"b":1}}`, "/a [1]>map[b:1]"},
		{`{"a":"1"}`, `{"a":1}`, "/a 1>1"},
		{`[{}]`, `[{},{}]`, "/1 >map[]"},
		{`[1,2,3]`, `[0,1,2,3]`, "/0 >0"},
		{`[1,2,3]`, `[1,3]`, "/1 2>"},
		{`[{"name":"a","w":1},{"name":"b"}]`, `[{"name":"c"},{"name":"a","w":2}]`, "/0 >map[name:c]; /1/w 1>2; /1 map[name:b]>"},
		{`[{"host":"a","w":100}]`, `[{"host":"b","w":10},{"host":"a","w":90}]`, "/0 >map[host:b w:10]; /1/w 100>90"},
	} {
		expect(t, lenient(), parse(t, tc[0]), parse(t, tc[1]), tc[2])
	}
	expect(t, Comparer{}, tree{}, tree{"a": tree{}}, "/a >map[]")
}

// A Go value in a raw tree equals what it would be after a trip through JSON.
func TestCompareGoValuesInATree(t *testing.T) {
	type label string
	for _, tc := range [][2]any{
		{int64(5), 5}, {int64(5), int32(5)}, {int64(5), uint32(5)}, {5.0, uint8(5)}, {int64(5), 5.0}, {int64(5), json.Number("5")},
		{int64(5), ptr.To(5)}, {0.1, float32(0.1)}, {math.NaN(), math.NaN()}, {"a", label("a")}, {"aGk=", []byte("hi")},
		{[]any{"a"}, []string{"a"}}, {tree{"a": "b"}, map[string]string{"a": "b"}}, {tree{"a": 1.0}, json.RawMessage(`{"a":1}`)},
		{nil, tree(nil)}, {nil, map[string]string(nil)}, {nil, (*int)(nil)},
	} {
		expect(t, lenient(), tree{"set": tc[0]}, tree{"set": tc[1]}, "")
		expect(t, lenient(), tree{"set": tc[1]}, tree{"set": tc[0]}, "")
	}
	expect(t, lenient(), []any{json.Number("9007199254740992")}, []any{json.Number("9007199254740993")}, "/0 9007199254740992>9007199254740993")
}

func TestCompareLongLists(t *testing.T) {
	item := func(name, version int) any { return tree{"name": fmt.Sprint(name), "v": version} }
	var a []any
	for i := range 300 {
		a = append(a, item(i, 0))
	}
	b := slices.Clone(a)
	b[0], b[299] = item(0, 1), item(299, 1)
	b = slices.Insert(slices.Delete(b, 200, 201), 100, item(-1, 0))
	expect(t, lenient(), a, b, "/0/v 0>1; /100 >map[name:-1 v:0]; /200 map[name:200 v:0]>; /299/v 0>1")
}

func TestChangesShareNothing(t *testing.T) {
	inner := tree{"a": 1}
	changes, err := lenient().Compare(tree{}, tree{"list": []any{inner}})
	inner["a"] = 2
	if got := fmt.Sprint(changes, err); got != "[{/list  <nil> [map[a:1]]}] <nil>" {
		t.Errorf("got %s", got)
	}
}

func TestCyclesAreErrors(t *testing.T) {
	type node struct{ Next *node }
	for name, cyclic := range map[string]func() any{
		"object":  func() any { v := tree{}; v["self"] = v; return v },
		"list":    func() any { v := []any{nil}; v[0] = v; return v },
		"pointer": func() any { v := &node{}; v.Next = v; return v },
	} {
		if _, err := Clone(cyclic()); !errors.Is(err, ErrUncomparable) {
			t.Errorf("Clone of a %s: %v", name, err)
		}
		for _, other := range []any{tree{}, cyclic()} {
			if _, err := lenient().Compare(other, cyclic()); !errors.Is(err, ErrUncomparable) {
				t.Errorf("Compare of a %s: %v", name, err)
			}
		}
	}
}
