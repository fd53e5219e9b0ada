package testbed

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Apply creates or replaces the objects in one or more YAML documents, in order,
// and creates their namespaces as needed. An object that names none goes in
// "default". A field that the server would prune is an error, to catch typos.
func (cp *ControlPlane) Apply(ctx context.Context, yaml string) error {
	// Without a final newline, the reader drops a last line that just fills its buffer.
	documents := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(yaml + "\n")))
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		object := &unstructured.Unstructured{}
		if err := utilyaml.UnmarshalStrict(document, &object.Object); err != nil {
			return err
		}
		if len(object.Object) == 0 {
			continue
		}
		if err := cp.put(ctx, object); err != nil {
			return fmt.Errorf("apply %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
}

// put creates or replaces an object. dryRun is the option of that name in the API.
func (cp *ControlPlane) put(ctx context.Context, object *unstructured.Unstructured, dryRun ...string) error {
	// Manifests are written for the newest CRDs, and mean the same to older ones.
	kind := object.GroupVersionKind()
	kind.Version = cmp.Or(cp.servedVersion(kind), kind.Version)
	object.SetGroupVersionKind(kind)
	namespaced, err := cp.Client.IsObjectNamespaced(object)
	if err != nil {
		return err
	}
	if namespaced {
		object.SetNamespace(cmp.Or(object.GetNamespace(), "default"))
		if err := cp.ensureNamespace(ctx, object.GetNamespace()); err != nil {
			return err
		}
	}
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	return retry.OnError(retry.DefaultRetry, raced, func() error {
		live := object.DeepCopy()
		switch err := cp.Client.Get(ctx, client.ObjectKeyFromObject(object), live); {
		case apierrors.IsNotFound(err):
			object.SetResourceVersion("")
			return cp.Client.Create(ctx, object, &client.CreateOptions{DryRun: dryRun, FieldValidation: metav1.FieldValidationStrict})
		case err != nil:
			return err
		}
		object.SetResourceVersion(live.GetResourceVersion())
		return cp.Client.Update(ctx, object, &client.UpdateOptions{DryRun: dryRun, FieldValidation: metav1.FieldValidationStrict})
	})
}

// servedVersion returns a kind's own version if that is served, or else another, or "".
func (cp *ControlPlane) servedVersion(kind schema.GroupVersionKind) string {
	for _, versions := range [][]string{{kind.Version}, nil} {
		if mapping, err := cp.Client.RESTMapper().RESTMapping(kind.GroupKind(), versions...); err == nil {
			return mapping.GroupVersionKind.Version
		}
	}
	return ""
}

func (cp *ControlPlane) ensureNamespace(ctx context.Context, name string) error {
	return client.IgnoreAlreadyExists(cp.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
}
