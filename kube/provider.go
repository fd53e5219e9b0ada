package kube

import (
	"cmp"
	"context"
	"slices"

	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
	"github.com/trafficshift/trafficshift/router/engine"
)

// Tree is a whole Kubernetes object as raw JSON. It may come from a cache: never change it.
type Tree = map[string]any

// Object is a Kubernetes object as the engine holds it.
type Object = driver.Object[Tree]

// View is what a provider reads through.
type View = driver.View[Tree]

// Setup describes a router whose routes are Kubernetes objects. Only the authors of providers need it.
//
// The Platform that goes with it reads readiness from EndpointSlices and Pods, pins and clones Services, gives a new
// target the right port, and looks for policies that name a route or a Service as their target.
type Setup struct {
	driver.Config
	Provider driver.Provider[Tree]
	// RouteKinds hold routes, DestinationKinds are what the Provider's driver.Destinations writes, and
	// ReadKinds are only read. A View reaches these, and Services.
	RouteKinds, DestinationKinds, ReadKinds []Kind
	// Workloads is the cluster of the Services and Pods, if it is not that of the routes.
	Workloads *Cluster
}

// PolicyChecker is a Provider whose proxy has policies that name their target in some other way than by a targetRef.
type PolicyChecker interface {
	// CheckPolicies is like the method of a driver.AdditionChecker. The lists are shared by all routers of a Cluster.
	CheckPolicies(ctx context.Context, view View, additions driver.Additions[Tree], list ListPolicies) error
}

// NewRouter returns the Router for a Setup. It does no I/O.
func NewRouter(cluster *Cluster, setup Setup) (router.Router, error) {
	if err := checkCluster(cluster, setup.Workloads); err != nil {
		return nil, err
	}
	if err := checkConfig(&setup.Config); err != nil {
		return nil, err
	}
	return engine.New(setup.on(cluster))
}

// Sweep finalizes what a provider's routers left for owners that are gone. It calls setup
// with a zero owner first, to learn the kinds. It has to list them in all namespaces.
func Sweep(ctx context.Context, cluster *Cluster, setup func(owner ownership.Owner, namespace string) Setup, sweep router.Sweep) ([]router.Swept, error) {
	forEngine, err := forAnyOwner(cluster, setup)
	if err != nil {
		return nil, err
	}
	return engine.Sweep(ctx, sweep, forEngine)
}

// Claims reports on the claims of a provider's routers, whoever owns them. It calls setup as Sweep does.
// With a Namespace, it needs no right to list in the others. Beside an error, it returns the claims that it found.
func Claims(ctx context.Context, cluster *Cluster, setup func(owner ownership.Owner, namespace string) Setup, query router.ClaimQuery) ([]router.Claim, error) {
	forEngine, err := forAnyOwner(cluster, setup)
	if err != nil {
		return nil, err
	}
	return engine.Claims(ctx, query, forEngine)
}

func forAnyOwner(cluster *Cluster, setup func(ownership.Owner, string) Setup) (func(ownership.Owner, string) engine.Setup[Tree], error) {
	if setup == nil {
		return nil, &router.Error{Kind: router.ErrInvalid, Message: "the setup is nil"}
	}
	return func(owner ownership.Owner, namespace string) engine.Setup[Tree] {
		return setup(owner, namespace).on(cluster)
	}, checkCluster(cluster, setup(ownership.Owner{}, "").Workloads)
}

func checkCluster(mesh, workloads *Cluster) error {
	if mesh == nil || mesh.api == nil || workloads != nil && workloads.api == nil {
		return &router.Error{Kind: router.ErrInvalid, Message: "a Cluster must come from kube.Connect"}
	}
	return nil
}

// on adds the Platform of a cluster.
func (s Setup) on(cluster *Cluster) engine.Setup[Tree] {
	p := &platform{settings: s.Settings, store: store{
		mesh: cluster, workloads: cmp.Or(s.Workloads, cluster), kinds: slices.Concat(s.RouteKinds, s.DestinationKinds, s.ReadKinds),
		namespace: s.Namespace, objects: s.Objects, clock: s.Settings.Clock, claim: s.Owner.ClaimID(cmp.Or(s.Settings.Name, s.ProviderName)),
	}}
	p.naming, _ = s.Provider.(driver.Naming)
	p.rights, _ = s.Provider.(RightsLister)
	p.policies, _ = s.Provider.(PolicyChecker)
	p.editsServices = s.Provider != nil && s.Provider.Proxy().Features&router.ServiceEditing != 0
	p.traits = p.traitsFor(s)
	return engine.Setup[Tree]{Config: s.Config, Platform: p, Provider: s.Provider, Memory: &cluster.memory}
}
