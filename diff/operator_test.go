package diff_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/trafficshift/trafficshift/diff"
)

func changesBetween[T any](t *testing.T, live, desired T) []diff.Change {
	t.Helper()
	_, changes, err := diff.Build(live, func(v *T) error { *v = desired; return nil })
	if err != nil {
		t.Fatal(err)
	}
	return changes
}

func TestAnEmptyObjectIsAChangeWhereTheServerStoresIt(t *testing.T) {
	for _, tc := range []struct {
		kind, field string
		changes     int
	}{
		{"PodDisruptionBudget", "selector", 1}, {"Prometheus", "serviceMonitorSelector", 1}, {"Issuer", "selfSigned", 1},
		{"Service", "selector", 0}, {"Pod", "nodeSelector", 0},
	} {
		live, desired := tree{"kind": tc.kind, "spec": tree{"a": "b"}}, tree{"kind": tc.kind, "spec": tree{"a": "b", tc.field: tree{}}}
		if changes := changesBetween(t, live, desired); len(changes) != tc.changes {
			t.Errorf("%s of a %s: got %v, want %d", tc.field, tc.kind, changes, tc.changes)
		}
	}
}

func TestRawJSONIsComparedByWhatItSays(t *testing.T) {
	type object struct {
		Values runtime.RawExtension
		More   json.RawMessage
	}
	of := func(text string) object {
		return object{runtime.RawExtension{Raw: []byte(text)}, json.RawMessage(text)}
	}
	if changes := changesBetween(t, of(`{"a":1,"b":2}`), of(`{"b": 2, "a": 1}`)); len(changes) != 0 {
		t.Errorf("keys in another order: got %v", changes)
	}
	if changes := changesBetween(t, of(`{"a":1,"b":2}`), of(`{"b":3,"a":1}`)); len(changes) != 2 || !strings.HasSuffix(changes[0].Path, "/b") {
		t.Errorf("another value: got %v", changes)
	}
}

func TestAPlanShowsOnlyTheKeysOfASecret(t *testing.T) {
	secret := func(value string) tree {
		return tree{"data": tree{"password": value}, "stringData": tree{"token": value}, "metadata": tree{"annotations": tree{"last-applied": value}}}
	}
	for kind, isShown := range map[string]bool{"Secret": false, "ConfigMap": true} {
		for _, live := range []tree{{}, secret("hunter1")} {
			plan := diff.Plan{{Action: diff.Update, Object: diff.Ref{Kind: kind, Name: "db"}, Changes: changesBetween(t, live, secret("hunter2"))}}
			data, err := json.Marshal(plan)
			for _, text := range []string{plan.String(), string(data)} {
				if err != nil || strings.Contains(text, "hunter") != isShown || !strings.Contains(text, "password") {
					t.Errorf("%s: got %s, %v", kind, text, err)
				}
			}
		}
	}
}

func TestAPlanPointsAtWhatChanged(t *testing.T) {
	var lines []string
	for i := range 200 {
		lines = append(lines, fmt.Sprintf("option%d=on", i+1))
	}
	file := strings.Join(lines, "\n")
	app := func(image string) tree { return tree{"name": "app", "image": image} }
	for name, tc := range map[string]struct {
		live, desired tree
		want          []string
	}{
		"a line of a long text": {tree{"file": file}, tree{"file": strings.Replace(file, "option77=on", "option77=off", 1)},
			[]string{`- /file, line 77: "option77=on"`, `+ /file, line 77: "option77=off"`}},
		"a line that is added": {tree{"file": file}, tree{"file": "# generated\n" + file}, []string{`+ /file, line 1: "# generated"`}},
		"containers": {tree{"containers": []any{tree{"name": "proxy"}, app("v1")}}, tree{"containers": []any{app("v2")}},
			[]string{"- /containers[proxy]", `+ /containers[app]/image: "v2"`}},
	} {
		text := diff.Plan{{Action: diff.Update, Changes: changesBetween(t, tc.live, tc.desired)}}.String()
		for _, want := range tc.want {
			if !strings.Contains(text, want) || len(text) > 300 {
				t.Errorf("%s: want %q, and little else, in\n%.400s", name, want, text)
			}
		}
	}
}
