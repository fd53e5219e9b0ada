package model

import (
	"context"
	"slices"

	"github.com/trafficshift/trafficshift/jsontree"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"pgregory.net/rapid"

	"github.com/trafficshift/trafficshift/kube"
)

// cacheKind is what a controller's cache holds.
type cacheKind string

const (
	noCache         cacheKind = "none"
	wholeCache      cacheKind = "the whole cluster"
	undeclaredCache cacheKind = "everything, without saying so"
	withoutRoutes   cacheKind = "no route object"
	withoutServices cacheKind = "no Service"
	withoutEither   cacheKind = "no route object, Service or pod"
)

func drawCache(t *rapid.T) cacheKind {
	return pick(t, "cache", noCache, noCache, wholeCache, wholeCache, undeclaredCache, withoutRoutes, withoutServices, withoutEither)
}

// hostCache is a kube.Cache that may be partial, or stalled.
type hostCache struct {
	cluster *cluster
	holds   cacheKind
}

func (c *cluster) stall(stalled bool) {
	if c.stalled = nil; stalled {
		c.stalled = map[schema.GroupVersionKind][]tree{}
		for _, kind := range slices.Concat(c.kinds, kube.WorkloadKinds()) {
			c.stalled[kind.GroupVersionKind] = c.list(kind.GroupVersionKind)
		}
	}
}

// isBehind reports whether a kind cannot be read from the server's own copies, and returns what the cache has of it.
func (h hostCache) isBehind(kind schema.GroupVersionKind) ([]tree, bool) {
	// Other kinds stay in it. A no-op may rest on the cache, and so would not notice what another process makes of those.
	isRoute, isWorkload := kind == h.cluster.kind.GroupVersionKind, !slices.ContainsFunc(h.cluster.kinds, func(k kube.Kind) bool { return k.GroupVersionKind == kind })
	if h.holds == withoutEither && (isRoute || isWorkload) || h.holds == withoutRoutes && isRoute || h.holds == withoutServices && kind == serviceKind() {
		return nil, true
	}
	objects, isStalled := h.cluster.stalled[kind]
	return objects, isStalled
}

func (h hostCache) Get(ctx context.Context, kind schema.GroupVersionKind, namespace, name string) (runtime.Object, error) {
	objects, isBehind := h.isBehind(kind)
	if !isBehind {
		return h.cluster.server.Cache().Get(ctx, kind, namespace, name)
	}
	for _, object := range objects {
		if jsontree.String(object, "metadata", "name") == name {
			return &unstructured.Unstructured{Object: object}, nil
		}
	}
	return nil, apierrors.NewNotFound(schema.GroupResource{Resource: kind.Kind}, name)
}

func (h hostCache) List(ctx context.Context, kind schema.GroupVersionKind, namespace string, selector labels.Selector) (found []runtime.Object, _ error) {
	objects, isBehind := h.isBehind(kind)
	if !isBehind {
		return h.cluster.server.Cache().List(ctx, kind, namespace, selector)
	}
	for _, object := range objects {
		if selector.Matches(labels.Set(jsontree.Strings(object, "metadata", "labels"))) {
			found = append(found, &unstructured.Unstructured{Object: object})
		}
	}
	return found, nil
}

// ListByKey has no index, but gives what one would, so that a key which is missing shows as an object that was overlooked.
func (h hostCache) ListByKey(ctx context.Context, kind schema.GroupVersionKind, key string) ([]runtime.Object, error) {
	all, err := h.List(ctx, kind, "", labels.Everything())
	return slices.DeleteFunc(all, func(object runtime.Object) bool { return !slices.Contains(kube.IndexKeys(object), key) }), err
}
