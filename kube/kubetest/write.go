package kubetest

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/trafficshift/trafficshift/jsontree"
)

// writeMode says how far a write is trusted and whether it is kept.
type writeMode struct {
	helper bool // the test itself writes: it may set status and UID, and omit the version
	dryRun bool
}

// create stores a new object. It takes object over and edits it.
func (s *Server) create(k *kind, object tree, mode writeMode) (tree, error) {
	meta, err := metadataOf(object)
	if err != nil {
		return nil, err
	}
	if !mode.helper {
		if meta.ResourceVersion != "" {
			return nil, &apierrors.StatusError{ErrStatus: metav1.Status{
				Status: metav1.StatusFailure, Code: 500,
				Message: "resourceVersion should not be set on objects to be created",
			}}
		}
		meta.UID, meta.CreationTimestamp = "", metav1.Time{}
		delete(object, "status")
	}
	if !mode.helper || len(meta.Finalizers) == 0 {
		meta.DeletionTimestamp, meta.DeletionGracePeriodSeconds = nil, nil
	}
	if meta.Name == "" && meta.GenerateName != "" {
		meta.Name = meta.GenerateName + jsontree.Seed.Uint(s.nextSerial()).Short(5)
	}
	if meta.UID == "" {
		meta.UID = types.UID(fmt.Sprintf("6b756265-7465-4000-8000-%012x", s.nextSerial()))
	}
	if meta.CreationTimestamp.IsZero() {
		meta.CreationTimestamp = metav1.Now()
	}
	meta.ResourceVersion, meta.Generation = "", 1
	if k == s.service || k.isCore("Namespace") {
		meta.Generation = 0 // these kinds have none
	}
	if err := s.admit(k, object, meta, nil); err != nil {
		return nil, err
	}
	if s.tables[k].get(keyOf(object)) != nil {
		return nil, apierrors.NewAlreadyExists(k.groupResource(), meta.Name)
	}
	if mode.dryRun {
		return object, nil
	}
	return s.store(k, object), nil
}

// update replaces an object. It takes object over and edits it.
func (s *Server) update(k *kind, object tree, mode writeMode) (tree, error) {
	meta, err := metadataOf(object)
	if err != nil {
		return nil, err
	}
	at := k.key(meta.Namespace, meta.Name)
	old := s.tables[k].get(at)
	if old == nil {
		return nil, apierrors.NewNotFound(k.groupResource(), at.name)
	}
	if err := checkCurrent(k, meta, old, mode); err != nil {
		return nil, err
	}
	was, err := metadataOf(old)
	if err != nil {
		return nil, err
	}
	meta.UID, meta.ResourceVersion, meta.Generation = was.UID, was.ResourceVersion, was.Generation
	meta.CreationTimestamp = was.CreationTimestamp
	meta.DeletionTimestamp, meta.DeletionGracePeriodSeconds = was.DeletionTimestamp, was.DeletionGracePeriodSeconds
	if !mode.helper || object["status"] == nil {
		object["status"] = old["status"]
	}
	if err := s.admit(k, object, meta, old); err != nil {
		return nil, err
	}
	if reflect.DeepEqual(object, old) {
		return old, nil
	}
	if !reflect.DeepEqual(content(object), content(old)) {
		object = nextGeneration(object)
	}
	switch {
	case mode.dryRun:
		return object, nil
	case terminating(old) && len(meta.Finalizers) == 0:
		s.drop(k, at)
		return object, nil
	}
	return s.store(k, object), nil
}

// checkCurrent refuses an update that was not made from the stored object.
func checkCurrent(k *kind, meta *metav1.ObjectMeta, old tree, mode writeMode) error {
	switch {
	case meta.UID != "" && string(meta.UID) != uidOf(old):
		return failedPrecondition(k, old, "UID", string(meta.UID), uidOf(old))
	case meta.ResourceVersion == "" && k.isCustom() && !mode.helper:
		return apierrors.NewInvalid(k.GroupKind(), meta.Name, field.ErrorList{
			field.Invalid(field.NewPath("metadata", "resourceVersion"), 0, "must be specified for an update"),
		})
	case meta.ResourceVersion != "" && meta.ResourceVersion != versionOf(old):
		return apierrors.NewConflict(k.groupResource(), meta.Name,
			errors.New("the object has been modified; please apply your changes to the latest version and try again"))
	}
	return nil
}

func failedPrecondition(k *kind, object tree, what, want, have string) error {
	cause := fmt.Sprintf("Precondition failed: %s in precondition: %s, %s in object meta: %s", what, want, what, have)
	return apierrors.NewConflict(k.groupResource(), keyOf(object).name, errors.New(cause))
}

// content is the part of an object that its generation counts.
func content(object tree) tree {
	out := maps.Clone(object)
	delete(out, "metadata")
	delete(out, "status")
	return out
}

func nextGeneration(object tree) tree {
	if generation := jsontree.Int(object, "metadata", "generation"); generation > 0 {
		return jsontree.With(object, generation+1, "metadata", "generation")
	}
	return object
}

// deleteWith deletes an object as options ask, and returns it if it lingers.
func (s *Server) deleteWith(k *kind, at key, options metav1.DeleteOptions) (tree, error) {
	old := s.tables[k].get(at)
	if old == nil {
		return nil, apierrors.NewNotFound(k.groupResource(), at.name)
	}
	if p := options.Preconditions; p != nil {
		if p.UID != nil && string(*p.UID) != uidOf(old) {
			return nil, failedPrecondition(k, old, "UID", string(*p.UID), uidOf(old))
		}
		if p.ResourceVersion != nil && *p.ResourceVersion != versionOf(old) {
			return nil, failedPrecondition(k, old, "ResourceVersion", *p.ResourceVersion, versionOf(old))
		}
	}
	if len(options.DryRun) > 0 {
		return nil, nil
	}
	if p := options.PropagationPolicy; p != nil && *p == metav1.DeletePropagationOrphan {
		s.orphan(uidOf(old))
	}
	s.delete(k, at)
	return s.tables[k].get(at), nil
}

// delete removes an object, or marks it if it has finalizers.
func (s *Server) delete(k *kind, at key) {
	old := s.tables[k].get(at)
	switch {
	case len(jsontree.List(old, "metadata", "finalizers")) == 0:
		s.drop(k, at)
	case !terminating(old):
		marked := jsontree.With(old, time.Now().UTC().Format(time.RFC3339), "metadata", "deletionTimestamp")
		s.store(k, nextGeneration(jsontree.With(marked, int64(0), "metadata", "deletionGracePeriodSeconds")))
	}
}
