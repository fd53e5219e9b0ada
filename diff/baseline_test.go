package diff_test

import (
	"errors"
	"maps"
	"testing"

	"github.com/trafficshift/trafficshift/diff"
)

func liveTree() tree {
	return tree{"name": "a long enough name", "on": true, "spec": tree{"weights": []any{int64(90), 0.5}}}
}

func TestABaselineNoticesEveryChangeToTheLiveValue(t *testing.T) {
	weights := func(live tree) []any { return live["spec"].(tree)["weights"].([]any) }
	for name, mutate := range map[string]func(tree){
		"the start of a text": func(live tree) { live["name"] = "A long enough name" },
		"the end of a text":   func(live tree) { live["name"] = "a long enough namE" },
		"a boolean":           func(live tree) { live["on"] = false },
		"a whole number":      func(live tree) { weights(live)[0] = int64(91) },
		"a fraction":          func(live tree) { weights(live)[1] = 0.25 },
		"an order":            func(live tree) { w := weights(live); w[0], w[1] = w[1], w[0] },
		"swapped values":      func(live tree) { live["name"], live["on"] = live["on"], live["name"] },
		"a new key":           func(live tree) { live["more"] = tree{} },
		"a removed key":       func(live tree) { delete(live, "on") },
	} {
		live := liveTree()
		baseline, err := diff.NewBaseline(live)
		if err != nil {
			t.Fatal(err)
		}
		mutate(live)
		if _, err := baseline.Compare(live); !errors.Is(err, diff.ErrLiveMutated) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestABaselineComparesAValueThatSharesMemoryWithIt(t *testing.T) {
	live := liveTree()
	baseline, err := diff.NewBaseline(live)
	if err != nil {
		t.Fatal(err)
	}
	desired := maps.Clone(live)
	desired["labels"] = tree{}
	if changes, err := baseline.Compare(desired); err != nil || len(changes) != 0 {
		t.Errorf("by default no labels are none: got %v, %v", changes, err)
	}
	if changes, err := baseline.Compare(desired, diff.AllPresent()); err != nil || len(changes) != 1 || changes[0].Path != "/labels" {
		t.Errorf("with AllPresent it is a change: got %v, %v", changes, err)
	}
	if changes, err := (diff.Baseline[tree]{}).Compare(live); err != nil || len(changes) != len(live) {
		t.Errorf("against the zero Baseline every field is new: got %v, %v", changes, err)
	}
}
