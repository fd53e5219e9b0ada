package pool_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/testsupport/notation"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// object is a route object whose record, which may be nil, is ours.
func object(routes string, mine *record.Record) pool.Object {
	o := pool.Object{Routes: notation.Routes(routes), ClaimID: "us", Configured: true}
	if mine != nil {
		o.Claims = record.Claims{ID: "us", Mine: mine}
	}
	return o
}

func spreader(wanted pool.Wanted, routes ...[]*pool.Managed) pool.Spreader {
	backends := pool.NewBackends(wanted)
	for _, managed := range routes {
		backends.AddRoutes(managed)
	}
	backends.SetAsideReplaced(routes[0])
	return pool.Spreader{Backends: backends, Derive: func(_, added pool.Entry) (pool.Target, error) {
		added.Subset = added.Backend.Revision["version"]
		return added.Target, nil
	}}
}

// shift gives an object's managed routes the wanted split or, if nothing is wanted, the user's. It
// returns all the routes, and the record of that edit.
func shift(o pool.Object, wanted pool.Wanted, names ...string) (string, *record.Record, error) {
	o.Names = names
	if o.Claims.Mine != nil {
		wanted = wanted.WithRecords([]*record.Record{o.Claims.Mine})
	}
	selection := &pool.Selection{}
	if wanted.None() {
		selection = nil
	}
	reading, err := pool.Read(o, selection, wanted)
	if err != nil {
		return "", nil, err
	}
	s, r := spreader(wanted, reading.Managed), new(record.Record)
	words := make([]string, len(o.Routes))
	for i, route := range o.Routes {
		for _, target := range route.Targets {
			words[i] = strings.TrimSpace(words[i] + " " + notation.Entries([]pool.Entry{{Target: target}}))
		}
	}
	for _, m := range reading.Managed {
		shares := wanted.Shares(len(s.Backends.All))
		if !m.Selected {
			shares = m.RestoredShares(len(shares), wanted.Limits)
		}
		layout, err := s.Spread(m, shares)
		if err != nil {
			return "", nil, err
		}
		words[m.Route.Place], r.Routes = notation.Entries(layout.Entries), append(r.Routes, layout.Record(m))
	}
	for i, route := range o.Routes {
		if route.Name != "" {
			words[i] = route.Name + "> " + words[i]
		}
	}
	return strings.Join(words, " | "), r, nil
}

func TestAShiftAndItsUndoing(t *testing.T) {
	for name, tc := range map[string]struct{ routes, traffic, want string }{
		"a lone target":                     {"web", "web next=10", "web=90 next=10"},
		"the pool's total is the user's":    {"web=80 legacy=20", "web next=10", "web=72 legacy=20 next=8"},
		"weights are multiplied to fit":     {"web=1 legacy=1", "web next=10", "web=9 legacy=10 next=1"},
		"a fraction of a percent":           {"web", "web next=0.5", "web=995 next=5"},
		"the user's own entry is used":      {"web=100 next=0", "web next=25", "web=75 next=25"},
		"each port is split on its own":     {"web:80=50 web:81=50", "web next=10", "web:80=45 web:81=45 next:80=5 next:81=5"},
		"and keeps to its own entry":        {"web:80=50 web:81=50 next:81=0", "web next=10", "web:80=45 web:81=45 next:81=5 next:80=5"},
		"a canary's own port":               {"web:80", "web next:8080=10", "web:80=90 next:8080=10"},
		"a target that is listed twice":     {"web=30 web=70", "web next=10", "web=27 web=63 next=3 next=7"},
		"only routes to stable":             {"legacy | web", "web next=10", "legacy | web=90 next=10"},
		"a Service is split into subsets":   {"web", "web/v1 web/v2=10", "web=0 web/v1=90 web/v2=10"},
		"a preview route is left alone":     {"web/v2 | web/v1", "web/v1 web/v2=10", "web/v2 | web/v1=90 web/v2=10"},
		"the only subset stands for stable": {"web/v0", "web/v1", "web/v0=0 web/v1=100"},
		"no canary, no change":              {"web=7 legacy=3", "web", "web=7 legacy=3"},
	} {
		shifted, r, err := shift(object(tc.routes, nil), notation.Wanted(tc.traffic))
		if err != nil || shifted != tc.want {
			t.Errorf("%s: got %q, %v; want %q", name, shifted, err, tc.want)
			continue
		}
		if again, _, err := shift(object(shifted, r), notation.Wanted(tc.traffic)); err != nil || again != shifted {
			t.Errorf("%s: a second shift gave %q, %v", name, again, err)
		}
		if restored, _, err := shift(object(shifted, r), notation.Wanted("")); err != nil || restored != tc.routes {
			t.Errorf("%s: undoing gave %q, %v", name, restored, err)
		}
	}
}

func TestWhatTheUserChangesInMidRolloutIsKept(t *testing.T) {
	_, r, err := shift(object("main> web=80 legacy=20", nil), notation.Wanted("web next=10"))
	if err != nil {
		t.Fatal(err)
	}
	for name, tc := range map[string]struct{ edited, want string }{
		"the pool's split is ours":  {"main> web=40 legacy=20 next=40", "main> web=80 legacy=20"},
		"its total is theirs":       {"main> web=42 legacy=50 next=8", "main> web=50 legacy=50"},
		"a new route ahead":         {"legacy | main> web=72 legacy=20 next=8", "legacy | main> web=80 legacy=20"},
		"a new name":                {"other> web=72 legacy=20 next=8", "other> web=80 legacy=20"},
		"a new port":                {"main> web:81=72 legacy=20 next=8", "main> web:81=80 legacy=20"},
		"a new port for our target": {"main> web=72 legacy=20 next:81=8", "main> web=80 legacy=20"},
		"another target for theirs": {"main> other=72 legacy=20 next=8", "main> other=72 legacy=20"},
		"they commit the promotion": {"main> legacy=20 next=80", "main> legacy=20 next=80"},
	} {
		if got, _, err := shift(object(tc.edited, r), notation.Wanted("")); err != nil || got != tc.want {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, tc.want)
		}
	}
}

func TestALostRecordIsWorkedOutAgain(t *testing.T) {
	shifted, r, _ := shift(object("web=80 legacy=20", nil), notation.Wanted("web next=10"))
	labelled := object(shifted, nil)
	labelled.Claims.ID, labelled.Marks = "us", ownership.Marks{}.Claim("us", ownership.Mark{Label: r.Label()})
	withClone := notation.Wanted("")
	withClone.Parts = []record.Part{{Backend: router.Backend{Service: "next", CloneOf: "web"}}}
	for name, tc := range map[string]struct {
		object pool.Object
		wanted pool.Wanted
		want   string
	}{
		"from the label":           {labelled, notation.Wanted(""), "web=80 legacy=20"},
		"from our clone":           {object(shifted, nil), withClone, "web=80 legacy=20"},
		"from a generated route":   {object("trafficshift-us-x-m0> next | web=90 next=10", nil), notation.Wanted(""), "trafficshift-us-x-m0> next | web=100 next=0"},
		"from nothing, not at all": {object(shifted, nil), notation.Wanted(""), shifted},
	} {
		if got, _, err := shift(tc.object, tc.wanted); err != nil || got != tc.want {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, tc.want)
		}
	}
	_, r, _ = shift(object("web=90 next=10", nil), notation.Wanted("web next=10"))
	if got := r.Routes[0].UserWeights; got["web"] != 90 || got["next"] != 10 {
		t.Errorf("a route that happens to have the split that is asked for is still the user's: got %v", got)
	}
}

func TestSelectionsThatAreRefused(t *testing.T) {
	_, theirs, _ := shift(object("web", nil), notation.Wanted("web other=10"))
	held := object("web=90 other=10", nil)
	held.Claims.Others = []*record.Record{theirs}
	generated := object("web", nil)
	generated.Claims.Others = []*record.Record{{Generates: true}}
	for name, tc := range map[string]struct {
		object  pool.Object
		traffic string
		names   []string
		kind    error
		says    string
	}{
		"nothing leads to stable":     {object("legacy", nil), "web", nil, router.ErrNoRoute, "[legacy]"},
		"its routes have no names":    {object("web", nil), "web", []string{"main"}, router.ErrNoRoute, "have no names"},
		"stable has no weight":        {object("web=0 legacy=0", nil), "web", nil, router.ErrNoRoute, "no weight"},
		"no route has that name":      {object("main> web", nil), "web", []string{"mian"}, router.ErrNoRoute, "[main]"},
		"the named one leads away":    {object("main> legacy | web", nil), "web", []string{"main"}, router.ErrNoRoute, "sends nothing"},
		"two subsets could be meant":  {object("web/a | web/b", nil), "web/v1", nil, router.ErrInvalid, "either subset"},
		"another router holds it":     {held, "web", nil, router.ErrOwned, "is held"},
		"another router generates it": {generated, "web", nil, router.ErrOwned, "is generated"},
		"too many routes":             {object(strings.Repeat("web |", 1000)+"web", nil), "web", nil, router.ErrUnsupported, "1001"},
	} {
		if _, _, err := shift(tc.object, notation.Wanted(tc.traffic), tc.names...); !errors.Is(err, tc.kind) || !strings.Contains(err.Error(), tc.says) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestATemplateTakesOverTheLiveSplit(t *testing.T) {
	shifted, r, _ := shift(object("main> web", nil), notation.Wanted("web next=30"))
	wanted := notation.Wanted("web") // The canary is on its way out.
	live, err := pool.Read(object(shifted, r), &pool.Selection{Generated: true}, wanted)
	if err != nil {
		t.Fatal(err)
	}
	routes, err := pool.ReadTemplate(r.Object, notation.Routes("new> web | main> web"), nil, live.Managed, wanted)
	if err != nil || len(routes) != 2 {
		t.Fatalf("got %v, %v", routes, err)
	}
	s := spreader(wanted, routes, live.Managed)
	for _, m := range routes {
		layout, err := s.Spread(m, m.LiveShares(len(s.Backends.All), wanted.Limits))
		if got := notation.Entries(layout.Entries); err != nil || got != "web=70 next=30" {
			t.Errorf("route %s: got %q, %v", m.Route, got, err)
		}
	}
}

func TestWhatGeneratedRoutesLeadTo(t *testing.T) {
	wanted := notation.Wanted("web next")
	reading, err := pool.Read(object("trafficshift-us-x-m0> next=80 legacy=20 | web=80 legacy=20", new(record.Record)), &pool.Selection{}, wanted)
	if err != nil {
		t.Fatal(err)
	}
	s, route := spreader(wanted, reading.Managed), reading.Managed[0]
	targets := append(pool.CopyTargets(reading.Copies, nil, wanted), pool.LiveTargets(reading.Managed, wanted.Limits)...)
	s.Backends.AddTargets(targets, nil)
	if got := s.Backends.IndexesOf(targets); !slices.Equal(got, []int{1, 0}) {
		t.Errorf("the copy leads to the canary and the route to stable, and legacy is not ours: got %v", got)
	}
	if mirror, err := s.MirrorEntry(route, 1); err != nil || mirror.Key() != "next" {
		t.Errorf("mirrored to %+v, %v", mirror, err)
	}
	layout, _ := s.Spread(route, []int64{0, pool.Whole})
	if got := notation.Entries(layout.WithoutIdle().Entries); got != "legacy=20 next=80" {
		t.Errorf("a copy lists no idle target: got %q", got)
	}
	if pool.ClaimOfCopy(route.CopyName("us", "all")) != "us" || pool.CopiesDigest(reading.Copies, nil) == pool.CopiesDigest(nil, nil) {
		t.Error("a copy must be known again by its name, and missed when it is gone")
	}
}

func TestAProvidersLimitsMakeASplitRounded(t *testing.T) {
	for routes, rounded := range map[string]bool{"web=50 legacy=50": true, "web=100": false} {
		wanted := notation.Wanted("web next=1")
		wanted.Limits.MaxTotal = 100
		reading, _ := pool.Read(object(routes, nil), &pool.Selection{}, wanted)
		if layout, err := spreader(wanted, reading.Managed).Spread(reading.Managed[0], wanted.Shares(2)); err != nil || layout.Rounded != rounded {
			t.Errorf("%s: got %+v, %v", routes, layout, err)
		}
	}
}

func TestApportion(t *testing.T) {
	for _, tc := range []struct {
		total         int64
		weights, want []int64
	}{
		{100, []int64{1, 1, 1}, []int64{34, 33, 33}}, {10, []int64{0, 0}, []int64{0, 0}},
		{7, []int64{1, 0, 9}, []int64{1, 0, 6}}, {1 << 40, []int64{1 << 40, 1 << 40}, []int64{1 << 39, 1 << 39}},
	} {
		if got := pool.Apportion(tc.total, tc.weights); !slices.Equal(got, tc.want) {
			t.Errorf("%+v: got %v", tc, got)
		}
	}
}
