package jsontree

import (
	"encoding/json"
	"math"
	"testing"
)

// These values are stored on users' objects. A change that fails here orphans their records.
func TestHashGolden(t *testing.T) {
	for i, tc := range []struct {
		got, want Hash
		short     string
	}{
		{Seed, 0xcbf29ce484222325, "1yf1x7hwwmwq"},
		{Seed.Text(""), 0xa8c7f832281a39c5, "qfgvd0a6rzhh"},
		{Seed.Text("wéb"), 0x9164456772d841f4, "k41rvhzc52s2"},
		{Seed.Uint(1<<40 + 7), 0x54811e170c345a0d, "t0habcx2y809"},
		{Seed.Labels(map[string]string{"app": "web", "rev": "b"}), 0x3216a1bdaa5412a1, "wrc54cpq1n54"},
		{Seed.Value("web"), 0xffbf9a9617714731, "7dqxcmvjtwfz"},
		{Seed.Value(0.5), 0x0fa0e4b2b5c8e37a, "8y1g6xap478z"},
		{Seed.Value([]any{true, false}), 0x651c5bd255acf57d, "fnb1br8tv27a"},
		{Seed.Value(Tree{"port": int64(80), "uri": Tree{"prefix": "/"}}), 0x80f81cef279a009d, "j374pkyxw0y1"},
	} {
		if tc.got != tc.want || tc.got.Short(12) != tc.short {
			t.Errorf("row %d: got %#x %s, want %#x %s", i, tc.got, tc.got.Short(12), tc.want, tc.short)
		}
	}
}

func TestHashTellsValuesApart(t *testing.T) {
	seen := map[Hash]any{}
	for _, value := range []any{
		nil, "", 0, 1, "1", true, "true", false, Tree{}, Tree{"a": Tree{}},
		[]any{"ab", "c"}, []any{"a", "bc"}, []any{"c", "ab"},
		[]any{[]any{"a"}, "b"}, []any{[]any{"a", "b"}},
		Tree{"a": "x", "b": "y"}, Tree{"a": "y", "b": "x"}, Tree{"x": "a", "y": "b"},
	} {
		h := Seed.Value(value)
		if other, ok := seen[h]; ok {
			t.Errorf("%#v and %#v collide", value, other)
		}
		seen[h] = value
	}
}

func TestHashIgnoresSpelling(t *testing.T) {
	for _, same := range [][]any{
		{80, int32(80), int64(80), 80.0, json.Number("8e1")},
		{0, math.Copysign(0, -1)},
		{nil, []any{}},
	} {
		for _, value := range same[1:] {
			if Seed.Value(value) != Seed.Value(same[0]) {
				t.Errorf("%#v differs from %#v", value, same[0])
			}
		}
	}
}

func TestShortLength(t *testing.T) {
	for n, want := range map[int]int{-1: 0, 0: 0, 5: 5, 13: 12} {
		if got := Seed.Short(n); got != Seed.Short(12)[:want] {
			t.Errorf("Short(%d) = %q", n, got)
		}
	}
}
