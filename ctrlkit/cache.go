package ctrlkit

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trafficshift/trafficshift/kube"
)

// managerCache is a kube.Cache over a controller-runtime cache. Routers never change what they
// read, so it makes no deep copies.
type managerCache struct {
	reader client.Reader
	// kinds holds an empty object and list of each kind that is watched. Reading another would
	// start an informer, so it is an error, on which the router asks the API server.
	kinds map[schema.GroupVersionKind]emptyKind
}

type emptyKind struct {
	object client.Object
	list   client.ObjectList
}

// emptyKinds reads a workload kind typed if scheme has it, so that it shares an informer with the
// controller's own reads. The mesh's kinds are always unstructured, since typed clients lose fields.
func emptyKinds(scheme *runtime.Scheme, meshKinds []kube.Kind) map[schema.GroupVersionKind]emptyKind {
	kinds := map[schema.GroupVersionKind]emptyKind{}
	for _, kind := range slices.Concat(meshKinds, kube.WorkloadKinds()) {
		object, list := &unstructured.Unstructured{}, &unstructured.UnstructuredList{}
		object.SetGroupVersionKind(kind.GroupVersionKind)
		list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		kinds[kind.GroupVersionKind] = emptyKind{object, list}

		anyObject, _ := scheme.New(object.GroupVersionKind()) // It is nil if the scheme lacks the kind.
		anyList, _ := scheme.New(list.GroupVersionKind())
		typedObject, hasObject := anyObject.(client.Object)
		typedList, hasList := anyList.(client.ObjectList)
		if hasObject && hasList && !slices.Contains(meshKinds, kind) {
			kinds[kind.GroupVersionKind] = emptyKind{typedObject, typedList}
		}
	}
	return kinds
}

// Get implements kube.Cache.
func (c *managerCache) Get(ctx context.Context, kind schema.GroupVersionKind, namespace, name string) (runtime.Object, error) {
	empty, ok := c.kinds[kind]
	if !ok {
		return nil, fmt.Errorf("%s is not cached", kind)
	}
	object := empty.object.DeepCopyObject().(client.Object)
	if err := c.reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	return object, nil
}

// List implements kube.Cache.
func (c *managerCache) List(ctx context.Context, kind schema.GroupVersionKind, namespace string, selector labels.Selector) ([]runtime.Object, error) {
	empty, ok := c.kinds[kind]
	if !ok {
		return nil, fmt.Errorf("%s is not cached", kind)
	}
	list := empty.list.DeepCopyObject().(client.ObjectList)
	options := &client.ListOptions{Namespace: namespace, LabelSelector: selector}
	if err := c.reader.List(ctx, list, options, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	return meta.ExtractList(list)
}
