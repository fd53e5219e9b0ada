package gate

import (
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/router"
)

func ready(weight int64) Target { return Target{Name: "ready", Weight: weight, Health: router.Ready} }

func empty(weight int64) Target { return Target{Name: "empty", Weight: weight, Health: router.Empty} }

func own(targets ...Target) Route {
	return Route{ID: "main", Name: "main", Family: "f", Targets: targets}
}

func copied(targets ...Target) Route {
	return Route{ID: "copy", Name: "copy", Family: "f", Generated: true, Targets: targets}
}

func TestCheck(t *testing.T) {
	type routes = []Route
	other, part := copied(ready(1)), copied(ready(1))
	other.ID, part.ID, part.Subdivides = "other", "part", true
	for _, c := range []struct {
		name          string
		before, after routes
		problem       string
	}{
		{"a step between pods", routes{own(ready(100))}, routes{own(ready(90), Target{Name: "full", Weight: 10, Health: router.Limited})}, ""},
		{"a share for no pods", routes{own(ready(100))}, routes{own(ready(90), empty(10))}, "10% of its requests to no pods, up from 0%"},
		{"the least share for no pods", routes{own(ready(1))}, routes{own(ready(9999), empty(1))}, "0.01%"},
		{"a missing Service", routes{own(ready(1))}, routes{own(Target{Weight: 1, Health: router.Missing})}, "100%"},
		{"no weight for no pods", routes{own(ready(1))}, routes{own(ready(1), empty(0))}, ""},
		{"what is not ours to judge", routes{own(ready(1))}, routes{own(Target{Weight: 1})}, ""},
		{"a loss that shrinks", routes{own(ready(50), empty(50))}, routes{own(ready(90), empty(10))}, ""},
		{"a loss that is rounded", routes{own(ready(2), empty(1))}, routes{own(ready(66), empty(34))}, ""},
		{"a loss that grows", routes{own(ready(2), empty(1))}, routes{own(ready(60), empty(40))}, "40%"},
		{"a selector that empties a target", routes{own(ready(1))}, routes{own(Target{Name: "ready", Weight: 1, Health: router.Empty})}, "100%"},
		{"a named destination that goes", routes{own(ready(1), empty(0))}, routes{own(ready(1), Target{Name: "empty", Gone: true})}, "would not exist"},
		{"a new copy to no pods", routes{own(ready(1))}, routes{copied(empty(1)), own(ready(1))}, "route copy would send 100%"},
		{"a new copy in an outage", routes{own(empty(1))}, routes{copied(empty(1)), own(empty(1))}, ""},
		{"a new route of the user's", nil, routes{own(empty(1))}, ""},
		{"a serving copy that goes", routes{copied(ready(1)), own(empty(1))}, routes{own(empty(1))}, "without route copy"},
		{"a serving copy for other requests", routes{copied(ready(1)), own(empty(1))}, routes{other, own(empty(1))}, "without route copy"},
		{"a part that falls to its copy", routes{part, copied(ready(1)), own(empty(1))}, routes{copied(ready(1)), own(empty(1))}, ""},
		{"a copy that goes in good time", routes{copied(ready(1)), own(ready(1))}, routes{own(ready(1))}, ""},
	} {
		if got := Check(c.before, c.after, 0.01); (got == "") != (c.problem == "") || !strings.Contains(got, c.problem) {
			t.Errorf("%s: got %q, want %q", c.name, got, c.problem)
		}
	}
}

func TestCheckShares(t *testing.T) {
	for _, c := range []struct {
		weight, total int64
		percent       float64
		right         bool
	}{{10, 100, 10, true}, {1, 10000, 0.01, true}, {0, 0, 0, true}, {0, 100, 0.01, false}, {10, 80, 10, false}, {10, 100, 0, false}} {
		if got := CheckShares([]int64{c.weight}, c.total, []router.Canary{{Service: "v2", Percent: c.percent}}); (got == "") != c.right {
			t.Errorf("%d of %d for %v%%: got %q", c.weight, c.total, c.percent, got)
		}
	}
}

func TestARematchedCopyIsJudgedByTheRouteThatIsWrittenBeforeIt(t *testing.T) {
	for _, singly := range []bool{false, true} {
		old, rematched := copied(ready(50), empty(50)), copied(ready(50), empty(50))
		rematched.ID, rematched.WrittenSingly = "other", singly
		if problem := Check([]Route{old, own(empty(1))}, []Route{rematched, own(ready(90), empty(10))}, 0); (problem != "") != singly {
			t.Errorf("written singly is %t: got %q", singly, problem)
		}
	}
}
