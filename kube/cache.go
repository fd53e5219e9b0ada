package kube

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trafficshift/trafficshift/internal/jsontree"
)

// Cache is the embedder's own cache. Routers never change what it returns, so it need not copy.
//
// Services, Pods and EndpointSlices may be typed. Other kinds must be unstructured, because
// typed clients lose fields; if they are not, or on any error but NotFound, the API server is
// asked instead.
type Cache interface {
	// Get returns an error that satisfies errors.IsNotFound of apimachinery for a missing object.
	Get(ctx context.Context, kind schema.GroupVersionKind, namespace, name string) (runtime.Object, error)
	// List takes an empty namespace for all.
	List(ctx context.Context, kind schema.GroupVersionKind, namespace string, selector labels.Selector) ([]runtime.Object, error)
}

// Lister reads one kind in one namespace. client-go's cache.GenericNamespaceLister is one.
type Lister interface {
	Get(name string) (runtime.Object, error)
	List(selector labels.Selector) ([]runtime.Object, error)
}

// Listers is a Cache over client-go's informers, which must have synced. It returns nil for a
// kind that has no informer.
type Listers func(kind schema.GroupVersionKind, namespace string) Lister

var errNotCached = errors.New("the kind is not cached")

// Get implements Cache.
func (f Listers) Get(_ context.Context, kind schema.GroupVersionKind, namespace, name string) (runtime.Object, error) {
	if lister := f(kind, namespace); lister != nil {
		return lister.Get(name)
	}
	return nil, errNotCached
}

// List implements Cache.
func (f Listers) List(_ context.Context, kind schema.GroupVersionKind, namespace string, selector labels.Selector) ([]runtime.Object, error) {
	if lister := f(kind, namespace); lister != nil {
		return lister.List(selector)
	}
	return nil, errNotCached
}

// get reads an object that we may write, and returns nil if there is none. The cache is used only
// once it is known to be up to date, so the first read of each object goes to the API server.
func (c *Cluster) get(ctx context.Context, a address, live bool, claim string) (jsontree.Tree, error) {
	if !live {
		if object, ok := c.cached(ctx, a); ok && c.versions.confirm(a, object) {
			return object, nil
		}
	}
	writesBefore := c.versions.writeCount()
	object, err := c.fetch(ctx, a)
	if err == nil {
		c.versions.recordRead(a, object, writesBefore, claim)
	}
	return object, err
}

// getReadOnly is get for an object that we will not write. It trusts the cache unless that is
// behind a version we have seen, and it does not start tracking the object.
func (c *Cluster) getReadOnly(ctx context.Context, a address, live bool) (jsontree.Tree, error) {
	if !live {
		object, ok := c.cached(ctx, a)
		if ok && (!c.versions.has(a) || c.versions.confirm(a, object)) {
			return object, nil
		}
	}
	return c.fetch(ctx, a)
}

// cached looks an object up in the cache. If ok is false the cache cannot say, and the API server
// must be asked. A nil object with ok set means that the object does not exist.
func (c *Cluster) cached(ctx context.Context, a address) (object jsontree.Tree, ok bool) {
	if c.cache == nil {
		return nil, false
	}
	found, err := c.cache.Get(ctx, a.kind.GroupVersionKind, a.namespace, a.name)
	if err == nil {
		return treeOf(a.kind, found)
	}
	return nil, apierrors.IsNotFound(err) && !isKindNotServed(err)
}

// list reads a collection from the cache if that is up to date and usable, and otherwise from the
// API server.
func (c *Cluster) list(ctx context.Context, a address, selector labels.Selector, live bool) ([]jsontree.Tree, error) {
	if live || c.cache == nil || !c.cacheHasCaughtUp(ctx, a) {
		return c.fetchAll(ctx, a, selector)
	}
	found, err := c.cache.List(ctx, a.kind.GroupVersionKind, a.namespace, selector)
	if err != nil {
		return c.fetchAll(ctx, a, selector)
	}
	objects := make([]jsontree.Tree, len(found))
	for i, item := range found {
		object, ok := treeOf(a.kind, item)
		if !ok {
			return c.fetchAll(ctx, a, selector)
		}
		objects[i] = object
	}
	return objects, nil
}

// cacheHasCaughtUp reports whether the cache has all our writes to a collection.
func (c *Cluster) cacheHasCaughtUp(ctx context.Context, collection address) bool {
	for _, a := range c.versions.unconfirmed(collection) {
		if object, ok := c.cached(ctx, a); !ok || !c.versions.confirm(a, object) {
			return false
		}
	}
	return true
}

// treeOf converts a cached object to raw JSON. It refuses typed objects other than Services, Pods
// and EndpointSlices, because their Go types may have dropped fields that we would write back.
func treeOf(kind Kind, object runtime.Object) (jsontree.Tree, bool) {
	if raw, ok := object.(runtime.Unstructured); ok {
		return raw.UnstructuredContent(), true
	}
	mayBeTyped := kind == serviceKind() || kind == podKind() || kind == sliceKind()
	if object == nil || !mayBeTyped {
		return nil, false
	}
	tree, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	return tree, err == nil
}
