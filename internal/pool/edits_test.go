package pool_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/testsupport/notation"
)

func TestWhatIsHandedBackAfterTheUsersEdit(t *testing.T) {
	for name, tc := range map[string]struct{ before, edited, want string }{
		"a renamed route":                {"a> web=100", "b> web=90 next=10", "b> web=100"},
		"one whose name another took":    {"a> web=100", "a> web=100 | b> web=90 next=10", "a> web=100 | b> web=100"},
		"not a copy, outside the config": {"a> web=100", "a> web=90 next=10 | b> web=90 next=10", "a> web=100 | b> web=90 next=10"},
	} {
		_, mine, err := shift(object(tc.before, nil), notation.Wanted("web next=10"))
		if err != nil {
			t.Fatal(err)
		}
		edited := object(tc.edited, mine)
		edited.Configured = false
		if got, _, err := shift(edited, notation.Wanted("")); err != nil || got != tc.want {
			t.Errorf("%s: got %q, %v, want %q", name, got, err, tc.want)
		}
	}
}

func read(t *testing.T, o pool.Object, wanted pool.Wanted) *pool.Managed {
	t.Helper()
	reading, err := pool.Read(o, &pool.Selection{}, wanted)
	if err != nil {
		t.Fatal(err)
	}
	return reading.Managed[0]
}

func TestARenamedRouteKnowsItsFormerCopies(t *testing.T) {
	wanted := notation.Wanted("web next")
	_, mine, _ := shift(object("a> web=100", nil), wanted)
	former, _, _ := pool.SplitCopyName(read(t, object("a> web=100", mine), wanted).CopyName("us", "m0"))
	for routes, want := range map[string]string{"b> web=100": former, "a> web=100": "", "b> web=80 legacy=20": ""} {
		if got := read(t, object(routes, mine), wanted).FormerCopyPrefix("us", mine.Routes); got != want {
			t.Errorf("%s: got %q, want %q", routes, got, want)
		}
	}
}

func TestAnAddressOfStableThatOnlyACopyUsesIsOnItsWayOut(t *testing.T) {
	wanted := notation.Wanted("web")
	for target, want := range map[string]int{"web/v1": 0, "web": 1} {
		routes := []*pool.Managed{read(t, object("web/v1", nil), wanted)}
		backends := spreader(wanted, routes).Backends
		backends.AddTargets([]pool.Target{notation.Target(target)}, routes)
		if got := backends.IndexOf(notation.Target(target)); got != want {
			t.Errorf("%s is backend %d, want %d", target, got, want)
		}
	}
}

func TestAGeneratedRoutesRecordKeepsTheTemplatesTargets(t *testing.T) {
	_, mine, _ := shift(object("a> old=100", nil), notation.Wanted("old web=90 next=10"))
	wanted := notation.Wanted("web").WithRecords([]*record.Record{mine})
	route := read(t, object("a> web=90 next=10", mine), wanted)
	s := spreader(wanted, []*pool.Managed{route})
	layout, err := s.Spread(route, wanted.Shares(len(s.Backends.All)))
	r := layout.RecordOfGenerated(route)
	if got := strings.Join(slices.Sorted(maps.Keys(r.UserWeights)), " "); err != nil || got != "old" || !slices.Contains(r.Added, "web") {
		t.Errorf("got %+v, %v", r, err)
	}
}
