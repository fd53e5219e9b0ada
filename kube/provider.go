package kube

import (
	"cmp"
	"context"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// Tree is a whole Kubernetes object as raw JSON. It may come from a cache: never change it.
type Tree = map[string]any

// Object is a Kubernetes object as the engine holds it.
type Object = driver.Object[Tree]

// View is what a provider reads through.
type View = driver.View[Tree]

// Provider describes a router whose routes are Kubernetes objects. Only the authors of
// providers need it.
type Provider struct {
	// Config needs no Store, Kinds, Check, Resolve, Pods, LostParts, Scan, AlwaysLive, Memory, Prove, Lock or Forget. The pinning and cloning of
	// Services is added to its Destinations, and its Derive is given a target whose port is right.
	// Policies that name a route or a Service as their target are looked for before its CheckAdditions is called.
	Config driver.Config[Tree]
	// RouteKinds hold routes, DestinationKinds are what Config.Destinations writes, and
	// ReadKinds are only read. A View reaches these, and Services.
	RouteKinds, DestinationKinds, ReadKinds []Kind
	// CheckPolicies is optional. It is Config.CheckAdditions for the proxy's policies that name their target in some other way.
	CheckPolicies func(ctx context.Context, view *View, additions driver.Additions[Tree], list ListPolicies) error
	// Workloads is the cluster of the Services and Pods, if it is not that of the routes.
	Workloads *Cluster
}

// NewRouter returns the Router for a provider. It does no I/O.
func NewRouter(cluster *Cluster, provider Provider) (router.Router, error) {
	if err := checkCluster(cluster, provider.Workloads); err != nil {
		return nil, err
	}
	if err := checkConfig(&provider.Config); err != nil {
		return nil, err
	}
	return driver.New(provider.configure(cluster))
}

// Sweep finalizes what a provider's routers left for owners that are gone. It calls provider
// with a zero owner first, to learn the kinds. It has to list them in all namespaces.
func Sweep(ctx context.Context, cluster *Cluster, provider func(owner ownership.Owner, namespace string) Provider, sweep router.Sweep) ([]router.Swept, error) {
	configure, err := configurer(cluster, provider)
	if err != nil {
		return nil, err
	}
	return driver.Sweep(ctx, sweep, configure(ownership.Owner{}, ""), configure)
}

// Claims reports on the claims of a provider's routers, whoever owns them. It calls provider as Sweep does.
// With a Namespace, it needs no right to list in the others. Beside an error, it returns the claims that it found.
func Claims(ctx context.Context, cluster *Cluster, provider func(owner ownership.Owner, namespace string) Provider, query router.ClaimQuery) ([]router.Claim, error) {
	configure, err := configurer(cluster, provider)
	if err != nil {
		return nil, err
	}
	return driver.Claims(ctx, query, configure(ownership.Owner{}, query.Namespace), configure)
}

// configurer returns what makes the engine's Config for any owner.
func configurer(cluster *Cluster, provider func(ownership.Owner, string) Provider) (func(ownership.Owner, string) driver.Config[Tree], error) {
	if provider == nil {
		return nil, &router.Error{Kind: router.ErrInvalid, Message: "the provider is nil"}
	}
	return func(owner ownership.Owner, namespace string) driver.Config[Tree] {
		return provider(owner, namespace).configure(cluster)
	}, checkCluster(cluster, provider(ownership.Owner{}, "").Workloads)
}

func checkCluster(mesh, workloads *Cluster) error {
	if mesh == nil || mesh.client == nil || workloads != nil && workloads.client == nil {
		return &router.Error{Kind: router.ErrInvalid, Message: "a Cluster must come from kube.Connect"}
	}
	return nil
}

// configure completes a provider's Config with what all Kubernetes providers share.
func (p Provider) configure(cluster *Cluster) driver.Config[Tree] {
	c := p.Config
	s := &store{
		mesh: cluster, workloads: cmp.Or(p.Workloads, cluster), kinds: slices.Concat(p.RouteKinds, p.DestinationKinds, p.ReadKinds),
		namespace: c.Namespace, objects: c.Objects, naming: c.Naming,
	}
	s.claim = c.Owner.ClaimID(cmp.Or(c.Settings.Name, c.Provider))
	c.Resolve, c.Pods, c.LostParts, c.Scan, c.Memory = s.resolve, s.workloads.pods, pinsInLabels, s.scan, &cluster.memory
	inUse := c.InUse
	c.InUse = func(ctx context.Context, view *View, object *Object) (bool, error) {
		if object.Ref.Kind == serviceKind().Kind {
			return s.isNamedByOtherKinds(ctx, view, object.Ref)
		}
		if inUse == nil {
			return false, nil
		}
		return inUse(ctx, view, object)
	}
	c.AlwaysLive = s.mesh.cache == nil && s.workloads.cache == nil
	c.Store, c.Check, c.Prove, c.Lock, c.Forget = s, s.workloads.check, s.prove, s.lock, s.forget
	written := len(s.kinds) - len(p.ReadKinds)
	c.Kinds = make([]driver.Kind, written, written+1)
	for i, kind := range s.kinds[:written] {
		c.Kinds[i].Name = kind.Kind
		if i >= len(p.RouteKinds) {
			// A destination must exist before a route names it.
			c.Kinds[i].Layer = -1
		}
	}
	if c.Limits.Lacks&router.ServiceEditing == 0 {
		// Services are created first and deleted last, since other destinations describe them.
		c.Kinds = append(c.Kinds, driver.Kind{Name: serviceKind().Kind, Layer: -2})
		c.Destinations = append(slices.Clip(c.Destinations), selectors{s, c.Settings.Adopt, c.Settings.CloneAnnotations})
		c.MissingHint = "To have it created, set the backend's CloneOf and Revision."
	}
	validate, derive := c.Validate, c.Derive
	c.CheckAdditions = func(ctx context.Context, view *View, additions driver.Additions[Tree]) error {
		return p.checkAdditions(ctx, s, view, additions)
	}
	c.Validate = func(want router.Traffic) error {
		if err := checkTraffic(want); err != nil || validate == nil {
			return err
		}
		return validate(want)
	}
	c.Derive = func(ctx context.Context, view *View, in diff.Ref, source, target driver.Target) (_ driver.Target, err error) {
		target.Backend.Port, err = s.derivePort(ctx, view, source, target)
		if err != nil || derive == nil {
			return target, err
		}
		return derive(ctx, view, in, source, target)
	}
	return c
}

func (p *Provider) checkAdditions(ctx context.Context, s *store, view *View, additions driver.Additions[Tree]) (err error) {
	for _, object := range additions.Objects {
		if err := s.checkFields(ctx, object); err != nil {
			return err
		}
	}
	if mayEscapeAPolicy := !additions.InEffect || len(additions.Routes)+len(additions.Clones) > 0; mayEscapeAPolicy {
		policies := s.newPolicyCheck(p.Config.Settings, additions.Since)
		if err = policies.check(ctx, additions); p.CheckPolicies != nil {
			err = worseOf(err, p.CheckPolicies(ctx, view, additions, policies.list))
		}
	}
	if p.Config.CheckAdditions != nil {
		err = worseOf(err, p.Config.CheckAdditions(ctx, view, additions))
	}
	return err
}
