package jsontree

import (
	"encoding/json"
	"reflect"
	"testing"
)

func sample() Tree {
	return Tree{"spec": Tree{"host": "web", "port": int64(80)}, "labels": Tree{"a": "b"}, "items": []any{1.5}}
}

func TestReaders(t *testing.T) {
	tree := sample()
	number := func(value any) []any {
		n, ok := Number(value)
		return []any{n, ok}
	}
	for i, tc := range [][2]any{
		{Get(tree), tree},
		{Get(tree, "spec", "host", "deeper"), nil},
		{Get(nil, "a"), nil},
		{Map(tree, "labels"), Tree{"a": "b"}},
		{Map(tree, "items"), Tree(nil)},
		{List(tree, "items"), []any{1.5}},
		{List(tree, "spec"), []any(nil)},
		{String(tree, "spec", "host"), "web"},
		{String(tree, "spec", "port"), ""},
		{Int(tree, "spec", "port"), int64(80)},
		{Int(tree, "spec", "host"), int64(0)},
		{Int(int64(1<<53 + 1)), int64(1<<53 + 1)},
		{Int(2.0), int64(2)},
		{number(0), []any{0.0, true}},
		{number(json.Number("1.5")), []any{1.5, true}},
		{number(json.Number("x")), []any{0.0, false}},
		{number("1"), []any{0.0, false}},
		{Strings(tree, "labels"), map[string]string{"a": "b"}},
		{Strings(Tree{}), map[string]string(nil)},
		{FromStrings(map[string]string{"a": "b"}), Tree{"a": "b"}},
		{OrNil(Tree{}), nil},
		{OrNil([]any{}), nil},
		{OrNil([]any{1}), []any{1}},
	} {
		if !reflect.DeepEqual(tc[0], tc[1]) {
			t.Errorf("row %d: got %#v, want %#v", i, tc[0], tc[1])
		}
	}
}

func TestWith(t *testing.T) {
	for name, tc := range map[string]struct {
		value any
		path  []string
		spec  Tree
	}{
		"set":                    {"api", []string{"spec", "host"}, Tree{"host": "api", "port": int64(80)}},
		"remove":                 {nil, []string{"spec", "host"}, Tree{"port": int64(80)}},
		"make parents":           {1, []string{"spec", "a", "b"}, Tree{"host": "web", "port": int64(80), "a": Tree{"b": 1}}},
		"remove under no parent": {nil, []string{"spec", "retries", "attempts"}, Map(sample(), "spec")},
		"remove under a string":  {nil, []string{"spec", "host", "a"}, Map(sample(), "spec")},
		"no path":                {1, nil, Map(sample(), "spec")},
	} {
		t.Run(name, func(t *testing.T) {
			tree, want := sample(), sample()
			want["spec"] = tc.spec
			got := With(tree, tc.value, tc.path...)
			if !reflect.DeepEqual(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
			if !reflect.DeepEqual(tree, sample()) {
				t.Errorf("the original became %v", tree)
			}
			if reflect.ValueOf(got["labels"]).Pointer() != reflect.ValueOf(tree["labels"]).Pointer() {
				t.Error("an untouched branch was copied")
			}
		})
	}
}
