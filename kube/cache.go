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
// It is a hint. It may be stale, lack objects, or have a transform that drops fields.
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

// get reads an object that we may write, and returns nil if there is none. That it is missing is never taken from the cache
// alone, and neither is one that may bear a claim which the cache has not heard of.
func (c *Cluster) get(ctx context.Context, a address, live bool, claim string) (jsontree.Tree, error) {
	if !live {
		if cached, ok := c.cached(ctx, a); ok {
			if object, usable := c.usable(a, cached, claim); usable {
				return object, nil
			}
		}
	}
	writesBefore := c.seen.writeCount()
	object, err := c.fetch(ctx, a)
	if err == nil {
		c.seen.recordRead(a, object, writesBefore, claim)
	}
	return object, err
}

// usable returns what to build on in place of a live read. An object without a claim is checked if it comes to a write.
func (c *Cluster) usable(a address, cached Tree, claim string) (_ Tree, ok bool) {
	seen, known := c.seen.of(a)
	if !known {
		searchMissedIt := c.seen.wasReadBy(claim, searchAddress(a.kind, claim)) && !c.seen.wasReadBy(claim, a)
		return cached, cached != nil && !isClaimed(cached) && searchMissedIt
	}
	whole, isWhole := c.wholeOf(a, cached)
	return whole, !c.seen.isAheadOf(a, cached) && (isWhole || !isClaimed(cached) && !isClaimed(seen.whole))
}

// getReadOnly is get for an object that we will not write. isCached says whether the cache had it.
func (c *Cluster) getReadOnly(ctx context.Context, a address, live bool) (_ jsontree.Tree, isCached bool, _ error) {
	if !live {
		if object, _ := c.cached(ctx, a); object != nil && !c.seen.isAheadOf(a, object) {
			return object, true, nil
		}
	}
	object, err := c.fetch(ctx, a)
	return object, false, err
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

// list reads a collection from the cache if that has the kind, and otherwise from the API server.
func (c *Cluster) list(ctx context.Context, a address, selector labels.Selector, live bool) ([]jsontree.Tree, error) {
	if !live {
		if objects, ok := c.cachedList(ctx, a, selector); ok {
			return objects, nil
		}
	}
	return c.fetchAll(ctx, a, selector)
}

// cachedList is cached for a collection.
func (c *Cluster) cachedList(ctx context.Context, a address, selector labels.Selector) (objects []jsontree.Tree, ok bool) {
	if c.cache == nil {
		return nil, false
	}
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
