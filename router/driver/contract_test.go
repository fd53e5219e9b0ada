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

// A provider that was written before a feature existed cannot have listed it in Lacks.
func TestANewerFeatureIsRefusedUnlessItIsOffered(t *testing.T) {
	with := func(edit func(*router.Traffic)) func(driver.Config[oneRoute]) error {
		return func(config driver.Config[oneRoute]) error {
			want := tenPercent()
			edit(&want)
			config.Settings.CloneAnnotations = []string{"a"}
			r, err := driver.New(config)
			if err != nil {
				return err
			}
			return r.Validate(want)
		}
	}
	for feature, use := range map[router.Feature]func(driver.Config[oneRoute]) error{
		router.OtherKinds:       with(func(t *router.Traffic) { t.Stable.Kind = "Pool" }),
		router.OtherNamespaces:  with(func(t *router.Traffic) { t.Canaries[0].Namespace = "next" }),
		router.HostRewrite:      with(func(t *router.Traffic) { t.Canaries[0].RequestHeaders.Set = map[string]string{"HOST": "a"} }),
		router.CookieAttributes: with(func(t *router.Traffic) { t.Sticky = &router.Sticky{Cookie: "a", Secure: true} }),
		router.CloneAnnotations: with(func(t *router.Traffic) {
			t.Canaries[0].CloneOf, t.Canaries[0].Revision = "web", map[string]string{"a": "b"}
		}),
		router.StableOnlyDiversion: func(config driver.Config[oneRoute]) error {
			config.Settings.DivertOnlyToStable = true
			_, err := driver.New(config)
			return err
		},
		router.KeepingSweep: func(config driver.Config[oneRoute]) error {
			gone := func(context.Context, ownership.Owner) (bool, error) { return true, nil }
			_, err := driver.Sweep(t.Context(), router.Sweep{Installation: "a", Gone: gone, Keep: true}, config, nil)
			return err
		},
		router.FinalizePlans: func(config driver.Config[oneRoute]) error {
			r, _ := driver.New(config)
			_, err := router.PlanFinalize(t.Context(), r)
			return err
		},
	} {
		config, _ := oneObject(t)
		config.Naming = plainNames{}
		if err := use(config); !errors.Is(err, router.ErrUnsupported) {
			t.Errorf("%s is not offered, and gives %v", feature, err)
		}
		if config.Limits.Offers = feature; use(config) != nil {
			t.Errorf("%s is offered, and gives %v", feature, use(config))
		}
	}
}

type plainNames struct{}

func (plainNames) Spell(b router.Backend) string { return b.String() }

func (plainNames) Parse(service string) router.Backend { return router.Backend{Service: service} }
