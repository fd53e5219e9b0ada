package kube

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/trafficshift/trafficshift/internal/kubeclient"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router"
)

// Readiness returns the default readiness, for embedders whose own adds to it. A backend is ready
// if one of its pods is serving, is not terminating, and has the port that the probe names.
func (c *Cluster) Readiness() router.Readiness {
	return router.ReadinessFunc(func(ctx context.Context, probe router.Probe) (router.Health, error) {
		return c.check(ctx, probe, false)
	})
}

// check is the default readiness. It reads EndpointSlices where the Service already selects just the
// backend's pods, and the Pods themselves where it does not.
func (c *Cluster) check(ctx context.Context, probe router.Probe, live bool) (router.Health, error) {
	b := probe.Backend
	if probe.Namespace = cmp.Or(b.Namespace, probe.Namespace); !isService(b) {
		return c.otherKindHealth(ctx, probe, live)
	}
	if strings.Contains(b.Service, "/") {
		return router.Missing, nil // It is a subset that does not exist, which goes by its Service's name and its own.
	}
	var endpoints []Tree
	if len(b.Revision) == 0 {
		var err error
		if endpoints, err = c.servingSlices(ctx, probe.Namespace, b.Service, live); err != nil {
			return "", err
		}
		// Most often any port will do, and the Service need not be read.
		if probe.Port == 0 && slices.ContainsFunc(endpoints, hasAPortOfItsService) {
			return router.Ready, nil
		}
	} else if live && c.hasLiveEndpoint(ctx, probe) {
		return router.Ready, nil
	}
	service, isCached, err := c.serviceOrSource(ctx, probe, live && len(endpoints) == 0) // Endpoints go when their Service does.
	cacheIsBehind := !isCached && !live && c.api.HasCache()                              // A cache that lacks the Service may lack its pods too.
	switch {
	case service != nil && cacheIsBehind && len(b.Revision) == 0:
		return c.check(ctx, probe, true)
	case len(endpoints) > 0 && (errors.Is(err, router.ErrForbidden) || err == nil && service == nil):
		return router.Ready, nil // Nothing says which of its ports is meant.
	case err != nil:
		return "", err
	case service == nil:
		return router.Missing, nil
	case jsontree.String(service, "spec", "type") == "ExternalName":
		return router.Unknown, nil
	}
	if len(b.Revision) > 0 {
		return c.revisionHealth(ctx, probe, service, live || cacheIsBehind)
	}
	return healthOf(anySliceHasPort(endpoints, service, probe.Port), nil)
}

// hasLiveEndpoint reports whether a Service's EndpointSlices, read live, have a serving pod that the cache knows to be of a backend's Revision.
// That one request proves both the Service's selector and the pod's readiness, and is far smaller than a list of pods. False proves nothing.
func (c *Cluster) hasLiveEndpoint(ctx context.Context, probe router.Probe) bool {
	b := probe.Backend
	service, _ := c.api.Cached(ctx, kubeclient.Address{Kind: kubeclient.ServiceKind(), Namespace: probe.Namespace, Name: b.Service})
	if service == nil || pool.Disjoint(selectorOf(service), b.Revision) {
		return false
	}
	pods, _ := c.api.CachedList(ctx, kubeclient.Address{Kind: kubeclient.PodKind(), Namespace: probe.Namespace}, labels.SelectorFromValidatedSet(pool.Merged(selectorOf(service), b.Revision)))
	if len(pods) == 0 {
		return false
	}
	ofRevision := map[string]bool{}
	for _, pod := range pods {
		ofRevision[jsontree.String(pod, "metadata", "uid")] = true
	}
	endpoints, _ := c.servingSlices(ctx, probe.Namespace, b.Service, true) // The reads that follow report a failure, if it matters.
	return anySliceHasPort(slices.DeleteFunc(endpoints, func(slice Tree) bool {
		return !slices.ContainsFunc(jsontree.List(slice, "endpoints"), func(e any) bool { return canServe(e) && ofRevision[jsontree.String(e, "targetRef", "uid")] })
	}), service, probe.Port)
}

func isService(b router.Backend) bool { return b.Kind == "" || b.Kind == kubeclient.ServiceKind().Kind }

// serviceOrSource returns a backend's Service. For a clone that does not exist yet, as during a Plan, it returns the source.
func (c *Cluster) serviceOrSource(ctx context.Context, probe router.Probe, live bool) (_ Tree, isCached bool, _ error) {
	a, source := kubeclient.Address{Kind: kubeclient.ServiceKind(), Namespace: probe.Namespace, Name: probe.Backend.Service}, probe.Backend.CloneOf
	if seen, _ := c.api.Seen.Of(a); source == "" || !seen.Absent {
		if service, isCached, err := c.api.GetReadOnly(ctx, a, live); err != nil || service != nil || source == "" {
			return service, isCached, err
		}
	}
	return c.api.GetReadOnly(ctx, kubeclient.Address{Kind: kubeclient.ServiceKind(), Namespace: probe.Namespace, Name: source}, live)
}

// revisionHealth judges the pods of a Service that have a backend's Revision.
func (c *Cluster) revisionHealth(ctx context.Context, probe router.Probe, service Tree, live bool) (router.Health, error) {
	b, port, selector := probe.Backend, servicePort(service, probe.Port), selectorOf(service)
	switch {
	case pool.Contains(selector, b.Revision):
		endpoints, err := c.servingSlices(ctx, probe.Namespace, jsontree.String(service, "metadata", "name"), live)
		return healthOf(anySliceHasPort(endpoints, service, probe.Port), err)
	case b.Pin || b.CloneOf != "":
		// The labels of an earlier revision are about to be replaced, so they must not count.
		return c.podHealth(ctx, probe.Namespace, selectorFor(objectOf(kubeclient.ServiceKind().Kind, service), b.Revision), port, live)
	case pool.Disjoint(selector, b.Revision):
		return router.Empty, nil
	}
	return c.podHealth(ctx, probe.Namespace, pool.Merged(selector, b.Revision), port, live)
}

func healthOf(ready bool, err error) (router.Health, error) {
	switch {
	case err != nil:
		return "", err
	case ready:
		return router.Ready, nil
	}
	return router.Empty, nil
}

// servicePort returns the entry in a Service's ports that a route means, or nil if that is not known.
func servicePort(service Tree, number int32) Tree {
	ports := jsontree.List(service, "spec", "ports")
	if at := indexOfPort(ports, number); at >= 0 {
		return jsontree.Map(ports[at])
	}
	if number == 0 && len(ports) == 1 {
		return jsontree.Map(ports[0])
	}
	return nil
}

// servingSlices returns the EndpointSlices of a Service that have an endpoint which can serve.
func (c *Cluster) servingSlices(ctx context.Context, namespace, service string, live bool) ([]Tree, error) {
	all, err := c.api.SlicesOf(ctx, namespace, service, live)
	return slices.DeleteFunc(all, func(slice Tree) bool { return !slices.ContainsFunc(jsontree.List(slice, "endpoints"), canServe) }), err
}

// canServe does not go by the condition ready alone, which publishNotReadyAddresses makes true of
// every endpoint. A condition that is absent is in order.
func canServe(endpoint any) bool {
	conditions := jsontree.Map(endpoint, "conditions")
	return conditions["ready"] != false && conditions["serving"] != false && conditions["terminating"] != true
}

// hasAPortOfItsService is true of a slice with ports that Kubernetes has made. One made by hand may name them otherwise.
func hasAPortOfItsService(slice Tree) bool {
	madeByKubernetes := jsontree.String(slice, "metadata", "labels", "endpointslice.kubernetes.io/managed-by") == "endpointslice-controller.k8s.io"
	return madeByKubernetes && len(jsontree.List(slice, "ports")) > 0
}

// anySliceHasPort pairs ports by name, as proxies do. A pod that lacks a named target port is put in a slice
// without it. If it is not known which of the Service's ports a route means, any will do.
func anySliceHasPort(endpoints []Tree, service Tree, number int32) bool {
	meant := jsontree.List(service, "spec", "ports")
	if port := servicePort(service, number); port != nil {
		meant = []any{port}
	}
	isMeant := func(has any) bool { return indexOfPortName(meant, jsontree.String(has, "name")) >= 0 }
	return slices.ContainsFunc(endpoints, func(slice Tree) bool {
		return len(meant) == 0 || slices.ContainsFunc(jsontree.List(slice, "ports"), isMeant)
	})
}

// pods is for driver.ServiceResolver. That there are none is never taken from the cache.
func (c *Cluster) pods(ctx context.Context, probe router.Probe, selector map[string]string, live bool) ([]string, error) {
	names, err := c.podNames(ctx, probe, selector, live)
	if len(names) == 0 && err == nil && !live && c.api.HasCache() {
		return c.podNames(ctx, probe, selector, true)
	}
	return names, err
}

// podNames leaves out the pods that are on their way out, which get no new request.
func (c *Cluster) podNames(ctx context.Context, probe router.Probe, selector map[string]string, live bool) (names []string, _ error) {
	if len(selector) == 0 {
		endpoints, err := c.servingSlices(ctx, probe.Namespace, probe.Backend.Service, live)
		for _, slice := range endpoints {
			for _, endpoint := range jsontree.List(slice, "endpoints") {
				if addresses := jsontree.List(endpoint, "addresses"); len(addresses) > 0 && canServe(endpoint) {
					names = append(names, "the endpoint "+jsontree.String(addresses[0]))
				}
			}
		}
		return names, err
	}
	pods, err := c.api.List(ctx, kubeclient.Address{Kind: kubeclient.PodKind(), Namespace: probe.Namespace}, labels.SelectorFromValidatedSet(selector), live)
	for _, pod := range pods {
		phase := jsontree.String(pod, "status", "phase")
		if jsontree.Get(pod, "metadata", "deletionTimestamp") == nil && phase != "Succeeded" && phase != "Failed" {
			names = append(names, "the pod "+jsontree.String(pod, "metadata", "name"))
		}
	}
	return names, err
}

func (c *Cluster) podHealth(ctx context.Context, namespace string, selector map[string]string, port Tree, live bool) (router.Health, error) {
	pods, err := c.api.List(ctx, kubeclient.Address{Kind: kubeclient.PodKind(), Namespace: namespace}, labels.SelectorFromValidatedSet(selector), live)
	return healthOf(slices.ContainsFunc(pods, func(pod Tree) bool { return isReadyPod(pod) && podHasPort(pod, port) }), err)
}

func isReadyPod(pod Tree) bool {
	return jsontree.Get(pod, "metadata", "deletionTimestamp") == nil &&
		slices.ContainsFunc(jsontree.List(pod, "status", "conditions"), func(condition any) bool {
			return jsontree.String(condition, "type") == "Ready" && jsontree.String(condition, "status") == "True"
		})
}

// podHasPort is true of every pod for a target port that is a number, since none need declare it.
func podHasPort(pod, port Tree) bool {
	name := jsontree.String(port, "targetPort")
	if name == "" {
		return true
	}
	containers := slices.Concat(jsontree.List(pod, "spec", "containers"), jsontree.List(pod, "spec", "initContainers"))
	return slices.ContainsFunc(containers, func(container any) bool {
		return slices.ContainsFunc(jsontree.List(container, "ports"), func(has any) bool { return jsontree.String(has, "name") == name })
	})
}
