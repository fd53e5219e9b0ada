package appmesh

import (
	"context"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
	"github.com/trafficshift/trafficshift/router/engine"
)

type (
	object = driver.Object[body]
	view   = driver.View[body]
)

// provider builds what a Config asks for.
type provider struct {
	Config
	store store
}

// New returns a Router for the virtual routers of one mesh. It does no I/O.
//
// App Mesh does not say whether a node has endpoints, so by default a backend is ready once its
// node exists. Set Settings.Readiness to wait for pods or tasks, and to divert from a backend
// that has emptied.
func New(client Client, config Config) (router.Router, error) {
	if err := checkAccess(client, config.scope()); err != nil {
		return nil, err
	}
	if err := config.check(); err != nil {
		return nil, err
	}
	settings := config.Settings // its interfaces are the caller's own, and must not be copied
	config.Settings = router.Settings{}
	config, err := clone(config)
	if err != nil {
		return nil, err
	}
	config.Settings = settings
	return engine.New(setupOf(client, config))
}

// Sweep finalizes what one installation left in a mesh for owners that are gone. It reads the
// tags of every resource that the client's account has there.
func Sweep(ctx context.Context, client Client, scope Scope, sweep router.Sweep) ([]router.Swept, error) {
	if err := checkAccess(client, scope); err != nil {
		return nil, err
	}
	setup := setupOf(client, Config{Mesh: scope.Mesh, MeshOwner: scope.MeshOwner, Account: scope.Account})
	return engine.Sweep(ctx, sweep, func(ownership.Owner, string) engine.Setup[body] { return setup })
}

func checkAccess(client Client, scope Scope) error {
	if client == nil {
		return invalid("client", "it is nil")
	}
	return scope.check()
}

func setupOf(client Client, config Config) engine.Setup[body] {
	p := &provider{Config: config, store: store{api{client, config.scope()}}}
	selections := make([]driver.Selection, len(config.VirtualRouters))
	for i, vr := range config.VirtualRouters {
		selections[i] = driver.Selection{Ref: p.store.ref(kindRouter, vr.Name), Routes: vr.Routes, Generate: vr.Template != nil}
	}
	return engine.Setup[body]{
		Config:   driver.Config{ProviderName: "appmesh", Owner: config.Owner, Namespace: config.Mesh, Settings: config.Settings, Objects: selections},
		Platform: platform{p.store, p}, Provider: p,
	}
}

var _ interface {
	driver.Validator
	driver.Templater[body]
	driver.Destinations[body]
	driver.Deriver[body]
	driver.UseChecker[body]
} = (*provider)(nil)

func (*provider) Proxy() driver.Proxy {
	return driver.Proxy{
		Features: router.Weights | router.HeaderMatch | router.HeaderPattern | router.CookieMatch | router.QueryMatch |
			router.PathMatch | router.PathRegex | router.MethodMatch,
		Weights: driver.Weights{PercentStep: 1, Max: maxWeight, MaxTotal: maxWeight, DistinctTargets: true},
	}
}

// platform is the driver.Platform of one router.
type platform struct {
	store
	nodes *provider
}

var _ interface {
	driver.ReadinessChecker
	driver.OriginFinder
} = platform{}

func (platform) Traits() driver.Traits {
	return driver.Traits{
		Kinds:       []driver.Kind{{Name: kindMesh, Layer: -2}, {Name: kindNode, Layer: -1, RefusesInUse: true}, {Name: kindRouter}, {Name: kindService, Layer: 1}},
		Unversioned: true, MissingHint: "Create the virtual node, or list it in Config.VirtualNodes.",
	}
}

func (p platform) Check(ctx context.Context, probe router.Probe, live bool) (router.Health, error) {
	return p.nodes.checkNode(ctx, probe, live)
}

func (p platform) Origin(stable router.Backend) diff.Ref { return p.ref(kindNode, stable.Service) }

func clone[T any](value T) (T, error) {
	out, _, err := diff.Build(value, func(*T) error { return nil })
	if err != nil {
		return out, &router.Error{Kind: router.ErrInvalid, Cause: err}
	}
	return out, nil
}

// same compares specs as the engine does. Those that cannot be compared differ.
func same[T any](a, b T) bool {
	_, changes, err := diff.Build(a, func(next *T) error { *next = b; return nil }, diff.AllPresent())
	return err == nil && len(changes) == 0
}

func pointerTo[T any](value T) *T { return &value }

// value reads a field that the SDK may have left nil.
func value[T any](pointer *T) (zero T) {
	if pointer == nil {
		return zero
	}
	return *pointer
}

// optional returns a pointer to v, or nil for the zero value, which is how the SDK takes an absent
// field.
func optional[T comparable](v T) *T {
	if v == *new(T) {
		return nil
	}
	return &v
}
