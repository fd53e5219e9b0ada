package kube

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/trafficshift/trafficshift/internal/kubeclient"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube/manifest"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// serviceOf reads the Service that the engine knows by a name. isService is false for a backend of another kind.
func (s *store) serviceOf(ctx context.Context, view View, name string) (service *Object, isService bool, err error) {
	ref := serviceRef(s.namespace, name)
	if s.naming != nil {
		b := s.naming.Parse(name)
		if b.Kind != "" {
			return nil, false, nil
		}
		if ref.Name = b.Service; b.Namespace != "" {
			ref.Namespace = b.Namespace
		}
	}
	service, err = view.Get(ctx, ref)
	return service, true, err
}

// otherKindHealth is the readiness of a backend that is not a Service.
func (c *Cluster) otherKindHealth(ctx context.Context, probe router.Probe, live bool) (health router.Health, err error) {
	switch probe.Backend.Kind {
	case kindPool:
		health, err = c.poolHealth(ctx, probe, live)
	case "ServiceImport":
		health, err = c.importHealth(ctx, probe, live)
	}
	if health == "" && err == nil {
		return router.Unknown, nil
	}
	return health, err
}

const (
	kindPool         = "InferencePool"
	kindServiceEntry = "ServiceEntry"
)

// serviceEntryHealth can only say whether some ServiceEntry declares a host. One of another namespace counts if it may be listed.
func (s *store) serviceEntryHealth(ctx context.Context, probe router.Probe, live bool) (router.Health, error) {
	declaresHost := func(entry Tree) bool {
		return slices.ContainsFunc(jsontree.List(entry, "spec", "hosts"), func(host any) bool { return manifest.CoversHost(jsontree.String(host), probe.Backend.Service) })
	}
	sources := []driver.Source{driver.CompleteCache, driver.Live}
	if live || !s.mesh.api.HasCache() {
		sources = sources[1:]
	}
	for _, from := range sources {
		for _, namespace := range []string{probe.Namespace, ""} {
			entries, err := s.lookUp(ctx, s.mesh, kubeclient.Address{Kind: kindOf(istioGroup, kindServiceEntry, "serviceentries"), Namespace: namespace}, from)
			if err != nil && (namespace != "" || !errors.Is(err, router.ErrForbidden)) {
				return "", err
			}
			if slices.ContainsFunc(entries, declaresHost) {
				return router.Unknown, nil
			}
		}
	}
	return router.Missing, nil
}

// poolKinds returns InferencePool in both the API groups that it has been in.
func poolKinds() []Kind {
	former := kindOf("inference.networking.x-k8s.io", kindPool, "inferencepools")
	former.Version = "v1alpha2"
	return []Kind{kindOf("inference.networking.k8s.io", kindPool, "inferencepools"), former}
}

// poolHealth judges the pods that an InferencePool selects.
func (c *Cluster) poolHealth(ctx context.Context, probe router.Probe, live bool) (router.Health, error) {
	var health router.Health
	for _, kind := range poolKinds() {
		object, _, err := c.api.GetReadOnly(ctx, kubeclient.Address{Kind: kind, Namespace: probe.Namespace, Name: probe.Backend.Service}, live)
		notInstalled, mayBeElsewhere := errors.Is(err, router.ErrUnsupported), health == router.Missing && errors.Is(err, router.ErrForbidden)
		switch {
		case notInstalled, mayBeElsewhere:
			continue
		case err != nil:
			return "", err
		case object == nil:
			health = router.Missing
			continue
		}
		selector := jsontree.Strings(object, "spec", "selector", "matchLabels")
		if kind.Version != "v1" {
			selector = jsontree.Strings(object, "spec", "selector")
		}
		if len(selector) == 0 || pool.Disjoint(selector, probe.Backend.Revision) {
			return router.Empty, nil
		}
		return c.podHealth(ctx, probe.Namespace, pool.Merged(selector, probe.Backend.Revision), nil, live)
	}
	return health, nil
}

// importHealth judges a ServiceImport by the EndpointSlices that some implementations bring with it. Without any, it returns "".
func (c *Cluster) importHealth(ctx context.Context, probe router.Probe, live bool) (router.Health, error) {
	imported := labels.SelectorFromValidatedSet(labels.Set{"multicluster.kubernetes.io/service-name": probe.Backend.Service})
	all, err := c.api.List(ctx, kubeclient.Address{Kind: kubeclient.SliceKind(), Namespace: probe.Namespace}, imported, live)
	if len(all) == 0 {
		return "", err
	}
	return healthOf(slices.ContainsFunc(all, func(slice Tree) bool { return slices.ContainsFunc(jsontree.List(slice, "endpoints"), canServe) }), err)
}
