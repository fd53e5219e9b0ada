package kube

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trafficshift/trafficshift/internal/kubeclient"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router"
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
	case "InferencePool":
		health, err = c.poolHealth(ctx, probe, live)
	case "ServiceImport":
		health, err = c.importHealth(ctx, probe, live)
	}
	if health == "" && err == nil || errors.Is(err, router.ErrForbidden) {
		return router.Unknown, nil
	}
	return health, err
}

// poolHealth judges the pods that an InferencePool selects. The kind has been in two API groups.
func (c *Cluster) poolHealth(ctx context.Context, probe router.Probe, live bool) (router.Health, error) {
	var health router.Health
	for _, version := range []schema.GroupVersion{{Group: "inference.networking.k8s.io", Version: "v1"}, {Group: "inference.networking.x-k8s.io", Version: "v1alpha2"}} {
		object, _, err := c.api.GetReadOnly(ctx, kubeclient.Address{Kind: Kind{GroupVersionKind: version.WithKind("InferencePool"), Resource: "inferencepools"}, Namespace: probe.Namespace, Name: probe.Backend.Service}, live)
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
		if version.Version != "v1" {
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
