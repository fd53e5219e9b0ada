package driver_test

import (
	"context"
	"slices"
	"testing"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// oneRoute is the content of an object: the targets of its only route.
type oneRoute []driver.Target

type routeObject = driver.Object[oneRoute]

// lockedStore is a Store and a Dialect that fails the test on any use of locks that could deadlock.
type lockedStore struct {
	t       *testing.T
	objects map[diff.Ref]*routeObject
	// order is the order in which locks must be taken, and held those that are taken now.
	order, held []diff.Ref
	writes      int
}

func (s *lockedStore) lock(_ context.Context, refs []diff.Ref) (func(), error) {
	if len(s.held) > 0 {
		s.t.Errorf("locking %v while holding %v", refs, s.held)
	}
	if !slices.IsSortedFunc(refs, func(a, b diff.Ref) int { return slices.Index(s.order, a) - slices.Index(s.order, b) }) {
		s.t.Errorf("locking %v, want the order %v", refs, s.order)
	}
	s.held = slices.Clone(refs)
	return func() { s.held = nil }, nil
}

func (s *lockedStore) Get(_ context.Context, ref diff.Ref, _ bool) (*routeObject, error) {
	return s.objects[ref], nil
}

// List finds nothing, since there are no objects beyond the configured ones.
func (*lockedStore) List(context.Context, driver.Query, bool) ([]*routeObject, error) {
	return nil, nil
}

func (*lockedStore) Admit(*routeObject) error { return nil }

func (s *lockedStore) Write(_ context.Context, _, after *routeObject) (*routeObject, error) {
	if !slices.Contains(s.held, after.Ref) {
		s.t.Errorf("writing %v while holding only %v", after.Ref, s.held)
	}
	s.objects[after.Ref] = after
	s.writes++
	return after, nil
}

func (*lockedStore) Routes(_ context.Context, _ *driver.View[oneRoute], object *routeObject) ([]driver.Route, error) {
	return []driver.Route{{Name: "main", Targets: slices.Clone(object.Body)}}, nil
}

func (*lockedStore) Render(_ context.Context, _ *driver.View[oneRoute], object *routeObject, edits []driver.Edit) (oneRoute, error) {
	if len(edits) == 0 {
		return object.Body, nil
	}
	var targets oneRoute
	for _, target := range edits[0].Targets {
		targets = append(targets, driver.Target{Backend: target.Backend, Weight: target.Weight})
	}
	return targets, nil
}

// Two routers that list the same objects in different orders would deadlock if each locked
// them in its own.
func TestLocksAreTakenInOneOrder(t *testing.T) {
	sorted := []diff.Ref{
		{Kind: "GRPCRoute", Namespace: "shop", Name: "web"},
		{Kind: "HTTPRoute", Namespace: "edge", Name: "web"},
		{Kind: "HTTPRoute", Namespace: "shop", Name: "api"},
		{Kind: "HTTPRoute", Namespace: "shop", Name: "web"},
	}
	store := &lockedStore{t: t, objects: map[diff.Ref]*routeObject{}, order: sorted}
	stable := router.Backend{Service: "web"}
	var reversed []driver.Selection
	for _, ref := range slices.Backward(sorted) {
		store.objects[ref] = &routeObject{Ref: ref, Body: oneRoute{{Backend: stable, Weight: 100}}}
		reversed = append(reversed, driver.Selection{Ref: ref})
	}
	r, err := driver.New(driver.Config[oneRoute]{
		Provider: "test", Owner: ownership.Owner{Kind: "Rollout", Name: "web", UID: "uid"}, Namespace: "shop",
		Objects: reversed, Kinds: []driver.Kind{{Name: "GRPCRoute"}, {Name: "HTTPRoute"}},
		Store: store, Dialect: store, Lock: store.lock,
	})
	if err != nil {
		t.Fatal(err)
	}

	result, err := r.Apply(t.Context(), router.Traffic{Stable: stable, Canaries: []router.Canary{{Service: "web-canary", Percent: 10}}})
	if err != nil || !result.Done {
		t.Fatalf("got %+v, %v", result, err)
	}
	if store.writes != len(sorted) {
		t.Errorf("%d objects took %d writes", len(sorted), store.writes)
	}
	if len(store.held) > 0 {
		t.Errorf("Apply returned holding %v", store.held)
	}
}
