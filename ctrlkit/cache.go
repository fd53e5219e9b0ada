package ctrlkit

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/trafficshift/trafficshift/kube"
)

// NewCache is for the option NewCache of a manager or a cluster. It is controller-runtime's own cache, but lets Connect see how it was
// built. Routers list no kind from the API server if it watches every namespace, and selects by no label or field.
func NewCache(config *rest.Config, options cache.Options) (cache.Cache, error) {
	informers, err := cache.New(config, options)
	if err != nil {
		return nil, err
	}
	return describedCache{informers, options}, nil
}

type describedCache struct {
	cache.Cache
	options cache.Options
}

// coversCluster reports whether a cache is known to hold every object of some kinds.
func coversCluster(informers cache.Cache, scheme *runtime.Scheme, kinds []kube.Kind) bool {
	described, ok := informers.(describedCache)
	options := described.options
	if !ok || len(options.DefaultNamespaces) > 0 || options.DefaultLabelSelector != nil || options.DefaultFieldSelector != nil {
		return false
	}
	for object, own := range options.ByObject {
		narrowed, err := apiutil.GVKForObject(object, scheme)
		isOurs := err != nil || slices.ContainsFunc(kinds, func(kind kube.Kind) bool { return kind.GroupKind() == narrowed.GroupKind() })
		if isOurs && (len(own.Namespaces) > 0 || own.Label != nil || own.Field != nil) {
			return false
		}
	}
	return true
}

// managerCache is a kube.Cache over a controller-runtime cache. Routers never change what they
// read, so it makes no deep copies.
type managerCache struct {
	reader client.Reader
	scheme *runtime.Scheme
	// kinds holds the emptyKind of each that is watched. Reading another would start an informer,
	// so it is an error, on which the router asks the API server.
	kinds sync.Map
}

type emptyKind struct {
	object client.Object
	list   client.ObjectList
}

// emptyOf is typed for a workload kind that the scheme has, so that it shares an informer with the
// controller's own reads. The mesh's kinds are always unstructured, since typed clients lose fields.
func (c *managerCache) emptyOf(kind kube.Kind) emptyKind {
	object, list := &unstructured.Unstructured{}, &unstructured.UnstructuredList{}
	object.SetGroupVersionKind(kind.GroupVersionKind)
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	anyObject, _ := c.scheme.New(object.GroupVersionKind()) // It is nil if the scheme lacks the kind.
	anyList, _ := c.scheme.New(list.GroupVersionKind())
	typedObject, hasObject := anyObject.(client.Object)
	typedList, hasList := anyList.(client.ObjectList)
	if hasObject && hasList && isWorkloadKind(kind) {
		return emptyKind{typedObject, typedList}
	}
	return emptyKind{object, list}
}

func isWorkloadKind(kind kube.Kind) bool { return slices.Contains(kube.WorkloadKinds(), kind) }

// Get implements kube.Cache.
func (c *managerCache) Get(ctx context.Context, kind schema.GroupVersionKind, namespace, name string) (runtime.Object, error) {
	empty, ok := c.kinds.Load(kind)
	if !ok {
		return nil, fmt.Errorf("%s is not cached", kind)
	}
	object := empty.(emptyKind).object.DeepCopyObject().(client.Object)
	if err := c.reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	return object, nil
}

// List implements kube.Cache.
func (c *managerCache) List(ctx context.Context, kind schema.GroupVersionKind, namespace string, selector labels.Selector) ([]runtime.Object, error) {
	return c.list(ctx, kind, &client.ListOptions{Namespace: namespace, LabelSelector: selector})
}

// indexName is that of the field index by kube.IndexKeys.
const indexName = "trafficshift.dev/keys"

// ListByKey implements kube.IndexedCache.
func (c *managerCache) ListByKey(ctx context.Context, kind schema.GroupVersionKind, key string) ([]runtime.Object, error) {
	return c.list(ctx, kind, client.MatchingFields{indexName: key})
}

func (c *managerCache) list(ctx context.Context, kind schema.GroupVersionKind, option client.ListOption) ([]runtime.Object, error) {
	empty, ok := c.kinds.Load(kind)
	if !ok {
		return nil, fmt.Errorf("%s is not cached", kind)
	}
	list := empty.(emptyKind).list.DeepCopyObject().(client.ObjectList)
	if err := c.reader.List(ctx, list, option, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	return meta.ExtractList(list)
}
