package scenarios

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
)

// transformingCache is never behind, and holds objects as a host's transform leaves them.
type transformingCache func(*unstructured.Unstructured)

func (transform transformingCache) Get(ctx context.Context, kind schema.GroupVersionKind, namespace, name string) (runtime.Object, error) {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	err := cp.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object)
	transform(object)
	return object, err
}

func (transform transformingCache) List(ctx context.Context, kind schema.GroupVersionKind, namespace string, selector labels.Selector) (objects []runtime.Object, _ error) {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(kind)
	err := cp.Client.List(ctx, list, &client.ListOptions{Namespace: namespace, LabelSelector: selector})
	for i := range list.Items {
		transform(&list.Items[i])
		objects = append(objects, &list.Items[i])
	}
	return objects, err
}

func TestNothingIsLostThroughATransformedCache(t *testing.T) {
	const note = "example.com/owner"
	without := func(path ...string) transformingCache {
		return func(object *unstructured.Unstructured) { unstructured.RemoveNestedField(object.Object, path...) }
	}
	for i, cache := range []transformingCache{
		without("metadata", "annotations", note), without("metadata", "annotations"), without("metadata", "managedFields"), without("metadata", "labels", note),
	} {
		m, helm := scenario.Meshes()[i%2], applier{manager: "helm"}
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			w := scenario.NewWorld(t, cp.Platform(), fmt.Sprint("transformed-", i))
			w.Must(helm.apply(w, m.Object("web", m.Rule("", "", "web"))))
			w.Restart(kube.WithCache(cache))
			// The user writes between the steps, so that what the library has last written is out of date.
			for _, percent := range []float64{10, 20, 0} {
				value := fmt.Sprint("team-", percent)
				w.Edit(m.Kind, "web", func(object kube.Tree) {
					object["metadata"] = jsontree.With(jsontree.With(jsontree.Map(object, "metadata"), value, "annotations", note), value, "labels", note)
				})
				w.Shift(w.Router(m), scenario.Hosts(percent))
				metadata := jsontree.Map(w.Get(m.Kind, "web"), "metadata")
				w.Check(jsontree.String(metadata, "annotations", note) == value && jsontree.String(metadata, "labels", note) == value, "at %v%%: %v", percent, metadata)
			}
			w.Finalize(w.Router(m))
			managers := managersOf(w, m.Kind, "web", m.Section)
			w.Check(slices.Equal(managers, []string{"helm"}), "the routes belong to %v", managers)
		})
	}
}
