package appmesh

import (
	"context"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/delta"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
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
	return driver.New(engineConfig(client, config))
}

// Sweep finalizes what one installation left in a mesh for owners that are gone. It reads the
// tags of every resource that the client's account has there.
func Sweep(ctx context.Context, client Client, scope Scope, sweep router.Sweep) ([]router.Swept, error) {
	if err := checkAccess(client, scope); err != nil {
		return nil, err
	}
	config := engineConfig(client, Config{Mesh: scope.Mesh, MeshOwner: scope.MeshOwner, Account: scope.Account})
	return driver.Sweep(ctx, sweep, config, func(ownership.Owner, string) driver.Config[body] { return config })
}

func checkAccess(client Client, scope Scope) error {
	if client == nil {
		return invalid("client", "it is nil")
	}
	return scope.check()
}

func engineConfig(client Client, config Config) driver.Config[body] {
	p := &provider{Config: config, store: store{api{client, config.scope()}}}
	selections := make([]driver.Selection, len(config.VirtualRouters))
	for i, vr := range config.VirtualRouters {
		selections[i] = driver.Selection{Ref: p.store.ref(kindRouter, vr.Name), Routes: vr.Routes, Generate: vr.Template != nil}
	}
	return driver.Config[body]{
		Provider: "appmesh", Owner: config.Owner, Namespace: config.Mesh, Settings: config.Settings,
		Objects: selections,
		Kinds:   []driver.Kind{{Name: kindMesh, Layer: -2}, {Name: kindNode, Layer: -1}, {Name: kindRouter}, {Name: kindService, Layer: 1}},
		Limits: driver.Limits{
			Lacks: router.Mirroring | router.HeaderEditing | router.Stickiness | router.Subsets |
				router.ServiceEditing | router.SourceLabelMatch | router.QueryPattern,
			Offers:      driver.EngineFeatures,
			PercentStep: 1, MaxWeight: maxWeight, MaxTotal: maxWeight, DistinctTargets: true, Unversioned: true,
		},
		Store: p.store, Dialect: p, Destinations: []driver.Destinations[body]{p},
		Validate: checkTraffic, Template: p.template, Derive: p.derive, InUse: p.inUse, Check: p.checkNode,
		AlwaysLive: true, RefusesInUse: []string{kindNode},
		Origin:      func(stable router.Backend) diff.Ref { return p.store.ref(kindNode, stable.Service) },
		MissingHint: "Create the virtual node, or list it in Config.VirtualNodes.",
	}
}

func clone[T any](value T) (T, error) {
	out, err := delta.Clone(value)
	if err != nil {
		return out, &router.Error{Kind: router.ErrInvalid, Cause: err}
	}
	return out, nil
}

// same compares specs as the engine does. Those that cannot be compared differ.
func same[T any](a, b T) bool {
	changes, err := delta.Comparer{}.Compare(a, b)
	return err == nil && len(changes) == 0
}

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
