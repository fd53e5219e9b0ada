package owned

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/manifest"
	"github.com/trafficshift/trafficshift/router"
)

// desired is an object as the caller wants it.
type desired struct {
	kind schema.GroupVersionKind
	body kube.Tree
	// at is known once its kind has been resolved.
	at kube.Address
}

func (s *set) Validate(objects ...runtime.Object) error {
	_, err := s.read(objects)
	return err
}

// identity is the same for two objects that the server takes for one.
type identity struct {
	kind            schema.GroupKind
	namespace, name string
}

func identityOf(a kube.Address) identity { return identity{a.Kind.GroupKind(), a.Namespace, a.Name} }

func (s *set) read(objects []runtime.Object) ([]desired, error) {
	all, seen := make([]desired, len(objects)), make(map[identity]bool, len(objects))
	for i, object := range objects {
		d, problem := s.desiredOf(object)
		id := identity{d.kind.GroupKind(), cmp.Or(d.at.Namespace, s.Namespace), d.at.Name}
		if problem == nil && seen[id] {
			problem = errors.New("it is given twice")
		}
		if problem != nil {
			return nil, &router.Error{Kind: router.ErrInvalid, Object: d.at.Ref(), Field: fmt.Sprintf("objects[%d]", i), Cause: problem}
		}
		all[i], seen[id] = d, true
	}
	return all, nil
}

// desiredOf leaves out what only the server or a controller writes, so that an object which has been read can be applied.
func (s *set) desiredOf(object runtime.Object) (d desired, _ error) {
	if object == nil || reflect.ValueOf(object).IsZero() {
		return d, errors.New("it is nil")
	}
	if d.kind = object.GetObjectKind().GroupVersionKind(); d.kind.Kind == "" || d.kind.Version == "" {
		kinds, _, err := s.Scheme.ObjectKinds(object)
		if err != nil {
			return d, fmt.Errorf("set its apiVersion and kind, or Config.Scheme: %w", err)
		}
		d.kind = kinds[0]
	}
	if err := manifest.Convert(diff.Ref{}, object, &d.body); err != nil {
		return d, errors.Unwrap(err)
	}
	given, metadata := jsontree.Map(d.body, "metadata"), kube.Tree{}
	for _, field := range []string{"name", "labels", "annotations", "finalizers"} {
		metadata[field] = given[field]
	}
	d.at = kube.Address{Kind: kube.Kind{GroupVersionKind: d.kind}, Namespace: jsontree.String(given, "namespace"), Name: jsontree.String(given, "name")}
	d.body["apiVersion"], d.body["kind"], d.body["metadata"], d.body["status"] = d.kind.GroupVersion().String(), d.kind.Kind, metadata, nil
	if isSecret(d.kind) {
		// The server would keep a key that is dropped from stringData, since it stores it under data.
		for key, value := range jsontree.Map(d.body, "stringData") {
			d.body = jsontree.With(d.body, base64.StdEncoding.EncodeToString([]byte(jsontree.String(value))), "data", key)
		}
		delete(d.body, "stringData")
	}
	dropNulls(d.body)
	switch {
	case d.at.Name == "" || len(rest.IsValidPathSegmentName(d.at.Name))+len(rest.IsValidPathSegmentName(d.at.Namespace)) > 0:
		return d, errors.New("it needs a valid name; one that is generated could not be found again")
	case given["ownerReferences"] != nil:
		return d, errors.New("it has owner references; the set adds the one that is safe")
	}
	return d, nil
}

func isSecret(kind schema.GroupVersionKind) bool {
	return kind.GroupKind() == schema.GroupKind{Kind: "Secret"}
}

// dropNulls works in place. Go's types write null for some fields that are not set, and to apply that would claim them.
func dropNulls(value any) {
	for key, inner := range jsontree.Map(value) {
		if dropNulls(inner); inner == nil {
			delete(jsontree.Map(value), key)
		}
	}
	for _, item := range jsontree.List(value) {
		dropNulls(item)
	}
}

// resolve finds out where an object is.
func (s *set) resolve(ctx context.Context, d *desired) error {
	kind, namespaced, err := s.objects.Resolve(ctx, d.kind)
	if err != nil {
		return err
	}
	if d.at.Kind, d.at.Namespace = kind, cmp.Or(d.at.Namespace, s.Namespace); !namespaced {
		d.at.Namespace = ""
	} else if d.at.Namespace == "" {
		return &router.Error{Kind: router.ErrInvalid, Object: d.at.Ref(), Message: "it needs a namespace, since the owner has none"}
	}
	return nil
}

// holdsOthers is true of the kinds that have to exist before the server can judge other objects.
func (d desired) holdsOthers() bool {
	return d.kind.GroupKind() == schema.GroupKind{Kind: "Namespace"} || d.kind.GroupKind() == schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
}
