package engine_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
	"github.com/trafficshift/trafficshift/router/engine"
	"github.com/trafficshift/trafficshift/router/routertest"
)

// oneRoute is the content of an object that holds a single route.
type oneRoute []driver.Target

type routeObject = driver.Object[oneRoute]

// balancer is a platform and a provider whose objects each hold one route, with backends whose health can be set.
type balancer struct {
	*testing.T
	config  driver.Config
	proxy   driver.Proxy
	traits  driver.Traits
	objects map[diff.Ref]*routeObject
	health  map[string]router.Health
	clock   routertest.Clock
	memory  engine.Memory
	// admit, if set, is the server's say in each write.
	admit func(*routeObject) error
	// held are the locks that are taken now.
	held   []diff.Ref
	writes int
}

func newBalancer(t *testing.T, names ...string) *balancer {
	b := &balancer{
		T: t, objects: map[diff.Ref]*routeObject{}, health: map[string]router.Health{},
		proxy: driver.Proxy{Features: router.Weights}, traits: driver.Traits{Kinds: []driver.Kind{{Name: "Route"}}},
	}
	b.config = driver.Config{ProviderName: "test", Owner: ownership.Owner{Kind: "Rollout", Name: "web", UID: "uid"}, Settings: router.Settings{Clock: &b.clock}}
	for _, name := range names {
		ref := diff.Ref{Kind: "Route", Name: name}
		b.objects[ref] = &routeObject{Ref: ref, Generation: 1, Body: oneRoute{{Backend: router.Backend{Service: "web"}, Weight: 100}}}
		b.config.Objects = append(b.config.Objects, driver.Selection{Ref: ref})
	}
	return b
}

func (b *balancer) setup(provider driver.Provider[oneRoute]) engine.Setup[oneRoute] {
	return engine.Setup[oneRoute]{Config: b.config, Platform: b, Provider: provider, Memory: &b.memory}
}

func (b *balancer) router(provider driver.Provider[oneRoute]) router.Router {
	r, err := engine.New(b.setup(provider))
	if err != nil {
		b.Fatal(err)
	}
	return r
}

// weights spells the route of the first object.
func (b *balancer) weights() string {
	var all []string
	for _, target := range b.objects[b.config.Objects[0].Ref].Body {
		all = append(all, fmt.Sprint(target.Backend.Service, "=", target.Weight))
	}
	return strings.Join(all, " ")
}

func (b *balancer) Traits() driver.Traits { return b.traits }

func (b *balancer) Get(_ context.Context, ref diff.Ref, _ bool) (*routeObject, error) {
	return b.objects[ref], nil
}

func (b *balancer) List(_ context.Context, query driver.Query) (driver.Listing[oneRoute], error) {
	return driver.ListingOf(slices.DeleteFunc(slices.Collect(maps.Values(b.objects)), func(o *routeObject) bool {
		return query.Label != "" && len(o.Marks.Claims) == 0
	})), nil
}

func (*balancer) Admit(*routeObject) error { return nil }

func (b *balancer) Write(_ context.Context, before, after *routeObject) (*routeObject, error) {
	if !slices.Contains(b.held, after.Ref) {
		b.Errorf("writing %v while holding only %v", after.Ref, b.held)
	}
	stored := *after
	if stored.Body = slices.Clone(after.Body); b.admit != nil {
		if err := b.admit(&stored); err != nil {
			return nil, err
		}
	}
	if !reflect.DeepEqual(before.Body, stored.Body) {
		stored.Generation++
	}
	b.objects[after.Ref] = &stored
	b.writes++
	return &stored, nil
}

func (b *balancer) Check(_ context.Context, probe router.Probe, _ bool) (router.Health, error) {
	return cmp.Or(b.health[probe.Backend.Service], router.Ready), nil
}

// Lock fails the test on whatever could deadlock two routers.
func (b *balancer) Lock(_ context.Context, refs []diff.Ref) (func(), error) {
	if len(b.held) > 0 || !slices.IsSortedFunc(refs, func(x, y diff.Ref) int { return cmp.Compare(x.Name, y.Name) }) {
		b.Errorf("locking %v while holding %v", refs, b.held)
	}
	b.held = slices.Clone(refs)
	return func() { b.held = nil }, nil
}

func (*balancer) Forget() {}

func (b *balancer) Proxy() driver.Proxy { return b.proxy }

func (*balancer) Routes(_ context.Context, _ driver.View[oneRoute], object *routeObject) ([]driver.Route, error) {
	return []driver.Route{{Name: "main", Targets: slices.Clone(object.Body)}}, nil
}

func (*balancer) Render(_ context.Context, _ driver.View[oneRoute], object *routeObject, edits []driver.Edit) (targets oneRoute, _ error) {
	if len(edits) == 0 {
		return object.Body, nil
	}
	for _, target := range edits[0].Targets {
		targets = append(targets, driver.Target{Backend: target.Backend, Weight: target.Weight})
	}
	return targets, nil
}

func canaryAt(percent float64) router.Traffic {
	return router.Traffic{Stable: router.Backend{Service: "web"}, Canaries: []router.Canary{{Service: "next", Percent: percent}}}
}
