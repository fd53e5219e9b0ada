package diff_test

import (
	"encoding/json"
	"errors"
	"maps"
	"math/rand"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/diff"
)

// normal drops what Build counts as absent. An empty object counts except at the keys given.
func normal(value any, absent ...string) any {
	switch v := value.(type) {
	case tree:
		out := tree{}
		for key, item := range v {
			item = normal(item, absent...)
			if !empty(item) || !slices.Contains(absent, key) && reflect.DeepEqual(item, tree{}) {
				out[key] = item
			}
		}
		return out
	case []any:
		out := make([]any, len(v))
		for i, item := range v {
			out[i] = normal(item, absent...)
		}
		return out
	}
	return value
}

func empty(value any) bool {
	return value == nil || reflect.DeepEqual(value, tree{}) || reflect.DeepEqual(value, []any{})
}

func resolve(value any, pointer string) any {
	for _, token := range strings.Split(pointer, "/")[1:] {
		if list, ok := value.([]any); ok {
			i, err := strconv.Atoi(token)
			if err != nil || i >= len(list) {
				return nil
			}
			value = list[i]
		} else {
			object, _ := value.(tree)
			value = object[strings.NewReplacer("~1", "/", "~0", "~").Replace(token)]
		}
	}
	return value
}

// checkLaws checks what holds for any two trees, and returns the changes from a to b.
func checkLaws(t *testing.T, a, b tree) []diff.Change {
	t.Helper()
	between := func(from, to tree) []diff.Change {
		_, changes, err := diff.Build(from, func(v *tree) error { *v = to; return nil })
		if err != nil {
			t.Fatalf("%v to %v: %v", from, to, err)
		}
		return changes
	}
	changes := between(a, b)
	if self := between(b, b); len(self) > 0 {
		t.Fatalf("%v differs from itself: %v", b, self)
	}
	if back := between(b, a); (len(back) == 0) != (len(changes) == 0) {
		t.Fatalf("%v to %v: %v, but back: %v", a, b, changes, back)
	}
	if again := between(a, b); !reflect.DeepEqual(again, changes) {
		t.Fatalf("%v to %v: %v, and then %v", a, b, changes, again)
	}
	for _, change := range changes {
		if change.New != nil && !reflect.DeepEqual(resolve(b, change.Path), change.New) {
			t.Fatalf("%v to %v: %v does not point at its new value", a, b, change)
		}
	}
	return changes
}

func randomValue(r *rand.Rand, depth int) any {
	switch n := r.Intn(4); {
	case depth > 0 && n == 0:
		list := make([]any, r.Intn(4))
		for i := range list {
			list[i] = randomValue(r, depth-1)
		}
		return list
	case depth > 0 && n < 3:
		return randomTree(r, depth-1)
	}
	return []any{nil, "", "a", 0.0, 1.5, false, tree{}, []any{}}[r.Intn(8)]
}

func randomTree(r *rand.Rand, depth int) tree {
	out := tree{}
	for range r.Intn(4) {
		out[[]string{"name", "retries", "labels", "a", "a/b", "~1", ""}[r.Intn(7)]] = randomValue(r, depth)
	}
	return out
}

// perturb returns a copy of value with a few differences, or none.
func perturb(r *rand.Rand, value any) any {
	if r.Intn(8) == 0 {
		return randomValue(r, 1)
	}
	switch v := value.(type) {
	case tree:
		out := tree{}
		for _, key := range slices.Sorted(maps.Keys(v)) {
			out[key] = perturb(r, v[key])
		}
		return out
	case []any:
		out := []any{}
		for _, item := range v {
			for range []int{0, 1, 1, 1, 1, 2}[r.Intn(6)] {
				out = append(out, perturb(r, item))
			}
		}
		return out
	}
	return value
}

func TestBuildAgreesWithAModel(t *testing.T) {
	r := rand.New(rand.NewSource(1))
	verdicts := map[bool]int{}
	for range 5000 {
		a := tree{"spec": randomTree(r, 4)}
		b := tree{"spec": perturb(r, a["spec"])}
		changes, same := checkLaws(t, a, b), reflect.DeepEqual(normal(a, "labels", ""), normal(b, "labels", ""))
		if same != (len(changes) == 0) {
			t.Fatalf("%v to %v: got %v", a, b, changes)
		}
		verdicts[same]++
	}
	if min(verdicts[true], verdicts[false]) < 1000 {
		t.Errorf("the generator is lopsided: %v", verdicts)
	}
}

func FuzzBuild(f *testing.F) {
	f.Add(`{"http":[{"name":"a","route":[{"weight":100}]}]}`, `{"http":[{"name":"b"},{"name":"a","route":[{"weight":90},{}]}]}`)
	f.Add(`{"headers":{"a/b":{}},"retries":{}}`, `{"headers":{"request":{}},"~":[null,[]]}`)
	f.Add(`null`, `{"":{"":0}}`)
	f.Fuzz(func(t *testing.T, left, right string) {
		var a, b tree
		// Build may refuse very deep nesting, which it cannot tell from a cycle.
		shallow := strings.Count(left+right, "[")+strings.Count(left+right, "{") < 100
		if !shallow || errors.Join(json.Unmarshal([]byte(left), &a), json.Unmarshal([]byte(right), &b)) != nil {
			return
		}
		if changes := checkLaws(t, a, b); len(changes) == 0 && !reflect.DeepEqual(normal(a), normal(b)) {
			t.Fatalf("%s to %s: no changes", left, right)
		}
	})
}
