package kube

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/trafficshift/trafficshift/internal/jsontree"
	"github.com/trafficshift/trafficshift/router"
)

// Readiness returns the default readiness, for embedders whose own adds to it. A Service is
// ready if an EndpointSlice has a ready endpoint, and a Revision if a Pod of it is ready.
func (c *Cluster) Readiness() router.Readiness {
	return router.ReadinessFunc(func(ctx context.Context, probe router.Probe) (router.Health, error) {
		return c.check(ctx, probe, false)
	})
}

const serviceNameLabel = "kubernetes.io/service-name"

// check is the default readiness. It reads EndpointSlices where the Service already selects the
// backend's pods, and the Pods themselves where it does not.
func (c *Cluster) check(ctx context.Context, probe router.Probe, live bool) (router.Health, error) {
	b := probe.Backend
	endpoints := func() (router.Health, error) {
		return c.anyReady(ctx, address{kind: sliceKind(), namespace: probe.Namespace}, map[string]string{serviceNameLabel: b.Service}, hasReadyEndpoint, live)
	}
	if len(b.Revision) == 0 {
		// The Service is read only if it has no ready endpoint, to tell empty from missing.
		if health, err := endpoints(); health != router.Empty {
			return health, err
		}
	}
	service, err := c.getReadOnly(ctx, address{serviceKind(), probe.Namespace, b.Service}, live)
	if err == nil && service == nil && b.CloneOf != "" {
		// The clone does not exist yet, as during a Plan, so judge by its source.
		b.Service = b.CloneOf
		service, err = c.getReadOnly(ctx, address{serviceKind(), probe.Namespace, b.Service}, live)
	}
	switch {
	case err != nil:
		return "", err
	case service == nil:
		return router.Missing, nil
	case jsontree.String(service, "spec", "type") == "ExternalName":
		return router.Unknown, nil
	case len(b.Revision) == 0:
		return router.Empty, nil
	}
	selector, selected, retargeted := selectorOf(service), true, b.Pin || b.CloneOf != ""
	for key, value := range b.Revision {
		current, set := selector[key]
		if set && current != value && !retargeted {
			return router.Empty, nil // the Service selects another revision
		}
		selected = selected && set && current == value
	}
	if selected {
		return endpoints()
	}
	if retargeted {
		// The labels of an earlier revision are about to be replaced, so they must not count.
		selector = unpinnedSelector(objectOf(serviceKind().Kind, service))
	}
	return c.anyReady(ctx, address{kind: podKind(), namespace: probe.Namespace}, labels.Merge(selector, b.Revision), isReadyPod, live)
}

func (c *Cluster) anyReady(ctx context.Context, a address, selector map[string]string, isReady func(Tree) bool, live bool) (router.Health, error) {
	objects, err := c.list(ctx, a, labels.ValidatedSetSelector(selector), live)
	switch {
	case err != nil:
		return "", err
	case slices.ContainsFunc(objects, isReady):
		return router.Ready, nil
	}
	return router.Empty, nil
}

func hasReadyEndpoint(slice jsontree.Tree) bool {
	return slices.ContainsFunc(jsontree.List(slice, "endpoints"), func(endpoint any) bool {
		return jsontree.Get(endpoint, "conditions", "ready") != false // absent means ready
	})
}

func isReadyPod(pod jsontree.Tree) bool {
	return jsontree.Get(pod, "metadata", "deletionTimestamp") == nil &&
		slices.ContainsFunc(jsontree.List(pod, "status", "conditions"), func(condition any) bool {
			return jsontree.String(condition, "type") == "Ready" && jsontree.String(condition, "status") == "True"
		})
}
