package view

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/binding"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// store is a platform whose objects hold the name of the Service that they lead to. It logs each read.
type store struct {
	cached, live map[string]string
	marks        map[string]ownership.Marks
	proof        ownership.Proof
	listErr      error
	reads        []string
}

type object = driver.Object[string]

func refTo(name string) diff.Ref { return diff.Ref{Kind: "Route", Name: name} }

func (*store) Traits() driver.Traits {
	return driver.Traits{Kinds: []driver.Kind{{Name: "Route"}}, Cached: true}
}

func (s *store) Get(_ context.Context, ref diff.Ref, live bool) (*object, error) {
	s.reads = append(s.reads, fmt.Sprint("get ", ref.Name, " ", live))
	body, exists := map[bool]map[string]string{false: s.cached, true: s.live}[live][ref.Name]
	if !exists {
		return nil, nil
	}
	return &object{Ref: ref, Body: body, Marks: s.marks[ref.Name]}, nil
}

func (s *store) List(_ context.Context, query driver.Query) (driver.Listing[string], error) {
	s.reads = append(s.reads, "list "+[]string{"any", "complete", "live"}[query.From])
	if s.live == nil {
		return nil, s.listErr
	}
	var all []*object
	for _, name := range slices.Sorted(maps.Keys(s.live)) {
		all = append(all, &object{Ref: refTo(name), Body: s.live[name]})
	}
	return driver.ListingOf(all), s.listErr
}

func (*store) Admit(*object) error { return nil }

func (*store) Write(context.Context, *object, *object) (*object, error) {
	return nil, errors.New("a View writes nothing")
}

func (s *store) Prove(context.Context, string, ownership.Owner) (ownership.Proof, error) {
	s.reads = append(s.reads, "prove")
	return s.proof, nil
}

type provider struct{}

func (provider) Proxy() driver.Proxy { return driver.Proxy{} }

func (provider) Routes(_ context.Context, _ driver.View[string], o *object) ([]driver.Route, error) {
	return []driver.Route{{Targets: []driver.Target{{Backend: router.Backend{Service: o.Body}, Weight: 1}}}}, nil
}

func (provider) Render(_ context.Context, _ driver.View[string], o *object, _ []driver.Edit) (string, error) {
	return o.Body, nil
}

func (provider) Companions(context.Context, driver.View[string], *object, []driver.Edit) ([]driver.Companion[string], error) {
	return nil, nil
}

func owner(name, uid string) ownership.Owner {
	return ownership.Owner{APIVersion: "acme.io/v1", Kind: "Rollout", Name: name, UID: uid}
}

func viewOf(t *testing.T, mode Mode) (*View[string], *store) {
	s := &store{cached: map[string]string{"a": "web"}, live: map[string]string{"a": "web", "b": "blog"}, marks: map[string]ownership.Marks{}}
	config, err := binding.Bind[string](driver.Config{ProviderName: "test", Owner: owner("web", "1")}, s, provider{})
	if err != nil {
		t.Fatal(err)
	}
	return New(&config, Aim{}, mode), s
}

func names(objects []*object) (all string) {
	for _, o := range objects {
		all += o.Ref.Name
	}
	return all
}

func TestEachModeReadsOnceFromItsSource(t *testing.T) {
	for mode, want := range map[Mode]string{
		{}:                       "get a false, list any, list any",
		{Full: true}:             "get a false, list live, list complete",
		{Full: true, Live: true}: "get a true, list live, list complete",
	} {
		v, s := viewOf(t, mode)
		for range 2 {
			_, err := v.Get(t.Context(), refTo("a"))
			all, listErr := v.List(t.Context(), "Route", "")
			targets, findErr := v.TargetsOf(t.Context(), "blog")
			if err = errors.Join(err, listErr, findErr); err != nil || names(all) != "ab" || len(targets) != 1 {
				t.Fatalf("%+v: got %v, %v and %v", mode, all, targets, err)
			}
		}
		if got := strings.Join(s.reads, ", "); got != want {
			t.Errorf("%+v: got %s, want %s", mode, got, want)
		}
	}
}

func TestNextMode(t *testing.T) {
	v, _ := viewOf(t, Mode{})
	careful := Mode{Full: true, Live: true}
	for name, c := range map[string]struct {
		err  error
		want Mode
	}{
		"a search":              {v.RequireSearch(), Mode{Search: true}},
		"a full read":           {v.RequireFull(), Mode{Full: true, Search: true}}, // Its routes name companions.
		"a stale cache":         {ErrStaleCache, careful},
		"a refusal":             {&router.Error{Kind: router.ErrNoRoute}, careful},
		"a failed request":      {&router.Error{Kind: router.ErrRetry}, Mode{}},
		"an object was changed": {&router.Error{Kind: router.ErrInvalid, Cause: diff.ErrLiveMutated}, Mode{}},
	} {
		if got, mayHelp := v.NextMode(c.err); got != c.want || mayHelp != (got != Mode{}) {
			t.Errorf("%s: got %+v, %v", name, got, mayHelp)
		}
	}
	if again := v.Afresh(Careful(v.Config)); again.RequireSearch() != nil || again.RequireFull() != nil {
		t.Error("a careful read asks for another")
	}
}

func TestThatAnObjectIsMissingIsConfirmedLive(t *testing.T) {
	for name, c := range map[string]struct {
		object     string
		isToBeMade bool
		want       error
	}{"it is missing": {"c", false, nil}, "the cache lacks it": {"b", false, ErrStaleCache}, "its creation would conflict": {"b", true, nil}} {
		v, _ := viewOf(t, Mode{})
		if got, err := v.Get(t.Context(), refTo(c.object)); got != nil || err != nil {
			t.Fatalf("%s: the cache gives %v, %v", name, got, err)
		}
		if err := v.ConfirmMissing(t.Context(), func(diff.Ref) bool { return c.isToBeMade }); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestListsShowTheCallsWrites(t *testing.T) {
	v, _ := viewOf(t, Mode{})
	expect := func(want string) {
		t.Helper()
		listed, _ := v.List(t.Context(), "Route", "")
		found, _ := v.Find(t.Context(), "Route", "all", func(string) bool { return true })
		if names(listed) != want || names(found) != want {
			t.Errorf("List has %s and Find %s, want %s", names(listed), names(found), want)
		}
	}
	expect("ab")
	c := refTo("c")
	if err := errors.Join(v.Put(diff.Step{Object: c}, &object{Ref: c, Body: "sent"}, &object{Ref: c, Body: "stored", Altered: true}), v.Put(diff.Step{Object: refTo("a")}, nil, nil)); err != nil {
		t.Fatal(err)
	}
	expect("bc")
	undo := v.Suppose(refTo("b"), nil)
	expect("c")
	undo()
	expect("bc")
	if changes := v.Alterations(c); !v.HasCreated("c") || v.HasCreated("b") || len(changes) != 1 || changes[0].New != "sent" || !v.IsRestamped(c, changes[0].Path) {
		t.Errorf("the server's changes are %v", changes)
	}
}

func TestAPartialListIsAWarningUntilTheNextFullRead(t *testing.T) {
	v, s := viewOf(t, Mode{})
	s.listErr = &router.Error{Kind: router.ErrForbidden, Cause: driver.ErrPartialList, Message: "only here"}
	for _, wantsPartial := range []bool{true, false} {
		if _, err := v.TargetsOf(t.Context(), ""); err != nil || v.FoundOnlySome("Route") != wantsPartial || len(v.Warnings) != 1 {
			t.Errorf("got %v and %v", v.Warnings, err)
		}
		s.listErr = nil
		v.Widen(Mode{Full: true})
	}
}

func TestWhoseAnObjectIs(t *testing.T) {
	part := []record.Part{{Backend: router.Backend{Service: "web"}, Subset: "a"}}
	for name, c := range map[string]struct {
		record record.Record
		proof  ownership.Proof
		want   string
	}{
		"the user's":        {record.Record{Owner: owner("web", "1"), Parts: part}, ownership.Present, "parts 1, others 0, created false, generates false, orphaned false"},
		"ours":              {record.Record{Owner: owner("web", "1"), Created: true}, ownership.Present, "parts 0, others 0, created true, generates true, orphaned false"},
		"another's":         {record.Record{Owner: owner("blog", "2"), Created: true, Generates: true}, ownership.Present, "parts 0, others 1, created true, generates false, orphaned false"},
		"a predecessor's":   {record.Record{Owner: owner("web", "0"), Home: ownership.Present, Parts: part}, ownership.Present, "parts 1, others 0, created false, generates false, orphaned false"},
		"a namesake's":      {record.Record{Owner: owner("web", "0"), Home: ownership.Present, Parts: part}, ownership.Absent, "parts 0, others 1, created false, generates false, orphaned false"},
		"to be left behind": {record.Record{Owner: owner("web", "1"), Created: true, Strategy: ownership.OwnerReference}, ownership.Orphaning, "parts 0, others 0, created true, generates true, orphaned true"},
	} {
		v, s := viewOf(t, Mode{})
		ref, r := refTo("a"), c.record
		r.Object, r.Router, r.Provider, r.Strategy = ref, "test", "test", cmp.Or(r.Strategy, ownership.Shared)
		text, err := r.Encode()
		s.proof, s.marks["a"] = c.proof, ownership.Marks{}.Claim(r.Owner.ClaimID("test"), ownership.Mark{Label: r.Label(), Record: text})
		_, getErr := v.Get(t.Context(), ref)
		orphaned, proveErr := v.IsOrphaned(t.Context(), ref)
		mine, others := v.Claims(ref)
		got := fmt.Sprintf("parts %d, others %d, created %v, generates %v, orphaned %v", len(mine), len(others), v.Created(ref), v.Generates(ref), orphaned)
		if err = errors.Join(err, getErr, proveErr); got != c.want || err != nil || len(v.Backends()) != len(mine) {
			t.Errorf("%s: got %s and %v, want %s", name, got, err, c.want)
		}
	}
}

func TestACompanionIsKnownByItsName(t *testing.T) {
	v, _ := viewOf(t, Mode{})
	of := refTo(strings.Repeat("a", 253))
	companion := v.CompanionRef(of, "Route", strings.Repeat("s", 24))
	if len(companion.Name) > 253 || !v.IsCompanion(companion) || v.IsCompanion(of) || v.Accompanies(companion, refTo("b")) {
		t.Errorf("got %s", companion)
	}
	undo := v.SupposeCompanions(of, []driver.Companion[string]{{Ref: companion}})
	supposed := names(v.Companions(of))
	if undo(); supposed != companion.Name || len(v.Companions(of)) > 0 {
		t.Errorf("its companions are %q, and then %v", supposed, v.Companions(of))
	}
}

func TestANilListingIsEmpty(t *testing.T) {
	v, s := viewOf(t, Mode{})
	s.live = nil
	listed, err := v.List(t.Context(), "Route", "")
	targets, failure := v.TargetsOf(t.Context(), "")
	if len(listed)+len(targets) > 0 || err != nil || failure != nil {
		t.Errorf("got %v, %v, %v and %v", listed, err, targets, failure)
	}
}
