package kube

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trafficshift/trafficshift/jsontree"
)

// Cache is the embedder's own cache. Routers never change what it returns, so it need not copy.
//
// It may have a transform that drops fields: an object is written only from a copy that is known to be whole.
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

// get reads an object that we may write, and returns nil if there is none. The cache is used only once
// it is known not to hide an earlier process's write, so the first read of a claimed object is live.
func (c *Cluster) get(ctx context.Context, a address, live bool, claim string) (jsontree.Tree, error) {
	writesBefore := c.versions.writeCount()
	if !live {
		object, ok := c.cached(ctx, a)
		if ok && !c.versions.has(a) && c.versions.has(searchAddress(a.kind, claim)) && !isClaimed(object) {
			c.versions.recordCached(a, object, claim) // A live search has not found it either.
		}
		if ok && c.versions.confirm(a, object) {
			// What we have not claimed is checked only if it comes to a write.
			if whole, known := c.wholeOf(a, object); known || object == nil || !isClaimed(object) && !isClaimed(c.versions.whole(a)) {
				return whole, nil
			}
		}
	}
	object, err := c.fetch(ctx, a)
	if err == nil {
		c.versions.recordRead(a, object, writesBefore, claim)
	}
	return object, err
}

// getReadOnly is get for an object that we will not write, and does not start tracking it. It trusts the
// cache unless that is behind a version we have seen. With live set, it trusts it only for a tracked object.
func (c *Cluster) getReadOnly(ctx context.Context, a address, live bool) (jsontree.Tree, error) {
	object, ok := c.cached(ctx, a)
	if ok && (c.versions.confirm(a, object) || !live && !c.versions.has(a)) {
		return object, nil
	}
	return c.fetch(ctx, a)
}

// cached looks an object up in the cache. If ok is false the cache cannot say, and the API server
// must be asked. A nil object with ok set means that the object does not exist.
func (c *Cluster) cached(ctx context.Context, a address) (object jsontree.Tree, ok bool) {
	if c.cache == nil {
		return nil, false
	}
	found, err := c.cache.Get(ctx, c.served.of(a.kind).GroupVersionKind, a.namespace, a.name)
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
	if objects, ok := c.cachedList(ctx, a, selector); ok {
		return objects, nil
	}
	return c.fetchAll(ctx, a, selector)
}

// cachedList is cached for a collection.
func (c *Cluster) cachedList(ctx context.Context, a address, selector labels.Selector) (objects []jsontree.Tree, ok bool) {
	found, err := c.cache.List(ctx, c.served.of(a.kind).GroupVersionKind, a.namespace, selector)
	if err != nil {
		return nil, false
	}
	objects = make([]jsontree.Tree, len(found))
	for i, item := range found {
		if objects[i], ok = treeOf(a.kind, item); !ok {
			return nil, false
		}
	}
	return objects, true
}

// cacheHasCaughtUp reports whether the cache has all our writes to a collection.
func (c *Cluster) cacheHasCaughtUp(ctx context.Context, collection address) bool {
	return len(c.stillAwaited(ctx, c.versions.unconfirmed(collection))) == 0
}

// stillAwaited returns those objects of which the cache lacks the latest version that we know of.
func (c *Cluster) stillAwaited(ctx context.Context, objects []address) (awaited []address) {
	for _, a := range objects {
		if object, ok := c.cached(ctx, a); !ok || !c.versions.confirm(a, object) {
			awaited = append(awaited, a)
		}
	}
	return awaited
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
