package driver_test

import (
	"context"
	"errors"
	"testing"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// oneObject returns the config of a router whose only route leads to web, and its store.
func oneObject(t *testing.T) (driver.Config[oneRoute], *lockedStore) {
	ref := diff.Ref{Kind: "Route", Namespace: "shop", Name: "web"}
	live := &routeObject{Ref: ref, Body: oneRoute{{Backend: router.Backend{Service: "web"}, Weight: 100}}}
	store := &lockedStore{t: t, objects: map[diff.Ref]*routeObject{ref: live}}
	return driver.Config[oneRoute]{
		Provider: "test", Owner: ownership.Owner{Kind: "Rollout", Name: "web", UID: "uid"}, Namespace: "shop",
		Objects: []driver.Selection{{Ref: ref}}, Kinds: []driver.Kind{{Name: ref.Kind}}, Store: store, Dialect: store, Lock: store.lock,
	}, store
}

func tenPercent() router.Traffic {
	return router.Traffic{Stable: router.Backend{Service: "web"}, Canaries: []router.Canary{{Service: "web-canary", Percent: 10}}}
}

// editsInPlace is the dialect that many routers have shipped: it changes the live object.
type editsInPlace struct{ *lockedStore }

func (d editsInPlace) Render(ctx context.Context, view *driver.View[oneRoute], object *routeObject, edits []driver.Edit) (oneRoute, error) {
	object.Body[0].Weight = edits[0].Targets[0].Weight
	return d.lockedStore.Render(ctx, view, object, edits)
}

func TestADialectThatChangesTheLiveObjectIsRefused(t *testing.T) {
	config, store := oneObject(t)
	config.Dialect = editsInPlace{store}
	r, err := driver.New(config)
	if err != nil {
		t.Fatal(err)
	}
	_, err = r.Apply(t.Context(), tenPercent())
	if !errors.Is(err, router.ErrInvalid) || !errors.Is(err, diff.ErrLiveMutated) || store.writes > 0 {
		t.Errorf("got %v after %d writes", err, store.writes)
	}
}
