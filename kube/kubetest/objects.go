package kubetest

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/trafficshift/trafficshift/jsontree"
)

// Apply creates or replaces the objects in manifests: YAML or JSON documents, any of
// which may be a List. It stops at the first that is refused. The controllers run
// once all are in, so a dependent may come before its owner.
//
// Like kubectl replace, it does not merge: labels and annotations that a manifest
// lacks are removed. A status or UID in a manifest is stored, and a new UID makes
// a new object. The resourceVersion is ignored. The namespace defaults to "default".
//
// An object of a known kind is stored at that kind's version, whatever its own. An
// unknown kind is installed at the version given, and is cluster-scoped if its
// first manifest has no namespace. An Ingress brings the IngressClass nginx with it.
func (s *Server) Apply(manifests string) error {
	objects, err := parseManifests(manifests)
	if err != nil {
		return fmt.Errorf("kubetest: %w", err)
	}
	s.mutate(func() {
		for _, object := range objects {
			if err = s.apply(object); err != nil {
				err = fmt.Errorf("kubetest: apply %s %q: %w", jsontree.String(object, "kind"), keyOf(object).name, err)
				return
			}
		}
	})
	return err
}

func parseManifests(manifests string) ([]tree, error) {
	var objects []tree
	// Without a final newline, the reader drops a last line that just fills its buffer.
	reader := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(manifests + "\n")))
	for n := 1; ; n++ {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		if err == nil {
			objects, err = appendDocument(objects, document)
		}
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", n, err)
		}
	}
}

func appendDocument(objects []tree, document []byte) ([]tree, error) {
	var err error
	if !json.Valid(document) {
		if document, err = yaml.YAMLToJSON(document); err != nil || string(document) == "null" {
			return objects, err
		}
	}
	object, err := decode(document)
	if err != nil {
		return nil, err
	}
	if object["kind"] != "List" {
		return append(objects, object), nil
	}
	for _, item := range jsontree.List(object, "items") {
		objects = append(objects, jsontree.Map(item))
	}
	return objects, nil
}

func gvkOf(object tree) schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(jsontree.String(object, "apiVersion"), jsontree.String(object, "kind"))
}

func (s *Server) apply(object tree) error {
	gvk, namespace := gvkOf(object), keyOf(object).namespace
	if gvk.Version == "" || gvk.Kind == "" {
		return errors.New("apiVersion and kind are required")
	}
	k := s.kindOf(gvk.GroupKind())
	if k == nil {
		k = newKind(gvk, namespace != "")
	}
	if !k.namespaced && namespace != "" && !k.isCore("Namespace") {
		return errors.New("the kind is cluster-scoped, because its first manifest had no namespace")
	}
	object = jsontree.With(object, cmp.Or(namespace, "default"), "metadata", "namespace")
	delete(jsontree.Map(object, "metadata"), "resourceVersion")
	return s.replace(s.install(k), object)
}

// replace creates or updates an object for the test or for a controller.
func (s *Server) replace(k *kind, object tree) error {
	at := keyOf(object)
	at = k.key(at.namespace, at.name)
	write := s.create
	if old := s.tables[k].get(at); old != nil {
		if uid := uidOf(object); uid == "" || uid == uidOf(old) {
			write = s.update
		} else {
			// The new object is judged before the old one goes, so a refusal loses nothing.
			_, err := s.create(k, runtime.DeepCopyJSON(object), writeMode{helper: true, dryRun: true})
			if !apierrors.IsAlreadyExists(err) {
				return err
			}
			s.drop(k, at)
		}
	}
	_, err := write(k, object, writeMode{helper: true})
	return err
}

// Object returns a copy of an object, or nil if there is none.
func (s *Server) Object(kind, namespace, name string) *unstructured.Unstructured {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if k := s.kindNamed(kind); k != nil {
		return copyOf(s.tables[k].get(k.key(namespace, name)))
	}
	return nil
}

// Objects returns copies of the objects of a kind in a namespace, sorted by kind,
// namespace and name. An empty kind or namespace stands for all of them.
func (s *Server) Objects(kind, namespace string) []*unstructured.Unstructured {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var out []*unstructured.Unstructured
	named := s.kindNamed(kind)
	for _, k := range s.kinds {
		if kind == "" || k == named {
			for _, object := range s.tables[k].list(namespace, nil) {
				out = append(out, copyOf(object))
			}
		}
	}
	slices.SortStableFunc(out, func(a, b *unstructured.Unstructured) int { return cmp.Compare(a.GetKind(), b.GetKind()) })
	return out
}

func copyOf(object tree) *unstructured.Unstructured {
	if object == nil {
		return nil
	}
	return &unstructured.Unstructured{Object: runtime.DeepCopyJSON(object)}
}

// Update replaces an object that exists, and its status if object has one. A
// resourceVersion or UID that is set must be current. It does not change object.
func (s *Server) Update(object *unstructured.Unstructured) error {
	if object == nil {
		return errors.New("kubetest: update: the object is nil")
	}
	data, err := json.Marshal(object.Object)
	if err != nil {
		return fmt.Errorf("kubetest: update: %w", err)
	}
	own, err := decode(data)
	if err != nil {
		return fmt.Errorf("kubetest: update: %w", err)
	}
	s.mutate(func() {
		if k := s.kindOf(gvkOf(own).GroupKind()); k == nil {
			err = noKind(gvkOf(own))
		} else {
			_, err = s.update(k, own, writeMode{helper: true})
		}
	})
	if err != nil {
		return fmt.Errorf("kubetest: update: %w", err)
	}
	return nil
}

// Delete deletes an object if it exists. One with finalizers stays until they are removed.
func (s *Server) Delete(kind, namespace, name string) {
	s.mutate(func() {
		if k := s.kindNamed(kind); k != nil {
			s.delete(k, k.key(namespace, name))
		}
	})
}

// Uninstall removes a kind and its objects, as deleting a CRD does. Requests for it
// then get a plain-text 404, until [Server.Apply] installs it again.
func (s *Server) Uninstall(kind string) {
	s.mutate(func() {
		k := s.kindNamed(kind)
		for _, object := range s.tables[k].list("", nil) {
			s.drop(k, keyOf(object))
		}
		delete(s.tables, k)
	})
}

// SetVersion serves a kind at another version, and no longer at the present one, as older or newer
// CRDs would. Its objects stay as they are.
func (s *Server) SetVersion(kind, version string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	k := s.kindNamed(kind)
	if k == nil || !k.isCustom() {
		return
	}
	k.Version = version
	for _, object := range s.tables[k].list("", nil) {
		s.tables[k].put(keyOf(object), jsontree.With(object, k.GroupVersion().String(), "apiVersion"), nil)
	}
}
