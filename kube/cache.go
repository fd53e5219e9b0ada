package kube

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trafficshift/trafficshift/internal/kubeclient"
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

// IndexedCache is a Cache that keeps an index by IndexKeys, so that a call takes the same time among any number of other objects.
// Those of ctrlkit and of package keeper are.
type IndexedCache interface {
	Cache
	// ListByKey returns the objects of a kind that have a key, in all namespaces that the cache has. After an error, List is used.
	ListByKey(ctx context.Context, kind schema.GroupVersionKind, key string) ([]runtime.Object, error)
}

// IndexKeys returns the keys under which an IndexedCache has to find an object. They may change in any release, so do not store them.
func IndexKeys(object runtime.Object) []string { return kubeclient.IndexKeys(object) }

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
