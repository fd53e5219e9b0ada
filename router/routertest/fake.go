package routertest

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
	"github.com/trafficshift/trafficshift/router/engine"
)

// Fake is an in-memory mesh for the tests of a controller. Its routers run the same engine as
// every provider's, so they wait, divert and refuse as real ones do, and they lack no feature.
//
// Every Service exists and is ready until SetHealth says otherwise. Make a Fake with NewFake.
// It is safe for concurrent use.
type Fake struct {
	mu      sync.Mutex
	objects map[diff.Ref]*object
	version int
	health  map[string]router.Health
	failure error
}

// NewFake returns a mesh that holds the user's routes. A request takes the first that fits.
func NewFake(routes ...Route) *Fake {
	var table content
	for _, route := range routes {
		table.Routes = append(table.Routes, ruleFor(route))
	}
	ref := tableRef()
	return &Fake{objects: map[diff.Ref]*object{ref: {Ref: ref, Body: table}}, health: map[string]router.Health{}}
}

// Router returns a router over the Fake. All state is the Fake's, so a controller may ask for
// a new one in every reconcile. Set Settings.Clock, or its waits take real time.
func (f *Fake) Router(config Config) (router.Router, error) {
	return engine.New(f.setup(config))
}

// Sweep finalizes what the Fake's routers left for owners that are gone.
func (f *Fake) Sweep(ctx context.Context, sweep router.Sweep) ([]router.Swept, error) {
	return engine.Sweep(ctx, sweep, func(owner ownership.Owner, _ string) engine.Setup[content] { return f.setup(Config{Owner: owner}) })
}

func (f *Fake) setup(config Config) engine.Setup[content] {
	return engine.Setup[content]{
		Config: driver.Config{
			ProviderName: "fake", Owner: config.Owner, Namespace: config.Owner.Namespace, Settings: config.Settings,
			Objects: []driver.Selection{{Ref: tableRef(), Routes: slices.Clone(config.Routes)}},
		},
		Platform: store{f, config.BeforeWrite}, Provider: provider{},
	}
}

// provider is the driver.Provider of every router of a Fake.
type provider struct {
	dialect
	naming
	destinations
}

func (provider) Proxy() driver.Proxy { return driver.Proxy{Features: ^router.Feature(0)} }

// SetHealth sets what routers learn of a backend. One with a Revision stands for those pods,
// through whichever Service, pin or clone they are reached. One without stands for its Service,
// and for each revision there whose health has not been set.
func (f *Fake) SetHealth(backend router.Backend, health router.Health) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(backend.Revision) > 0 {
		backend = router.Backend{Revision: backend.Revision}
	}
	f.health[backend.String()] = health
}

// Fail makes every read and write of the Fake's routers fail with err, until it is given nil.
// To fail one write, use Config.BeforeWrite.
func (f *Fake) Fail(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.failure = err
}

// Revision returns the labels that a Service is pinned to or was cloned for, or else nil.
func (f *Fake) Revision(service string) map[string]string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return maps.Clone(f.revision(service))
}

func (f *Fake) revision(service string) map[string]string {
	for _, kind := range []string{kindClone, kindSelector} {
		if o := f.objects[diff.Ref{Kind: kind, Name: service}]; o != nil {
			return o.Body.Revision
		}
	}
	return nil
}

func (f *Fake) check(probe router.Probe) (router.Health, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.failure != nil {
		return "", f.failure
	}
	name := router.Backend{Service: probe.Backend.Service, Kind: probe.Backend.Kind, Namespace: probe.Backend.Namespace}
	pods, service := router.Backend{Revision: probe.Backend.Revision}, f.health[name.String()]
	if len(pods.Revision) == 0 {
		pods.Revision = f.revision(name.String())
	}
	if health, set := f.health[pods.String()]; set && service != router.Missing {
		return health, nil
	}
	if service != "" {
		return service, nil
	}
	return router.Ready, nil
}
