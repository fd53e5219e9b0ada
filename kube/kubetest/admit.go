package kubetest

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/trafficshift/trafficshift/jsontree"
)

// decode reads a JSON object without its null fields. Whole numbers become int64.
func decode(data []byte) (tree, error) {
	var object tree
	if err := json.Unmarshal(data, &object); err != nil {
		return nil, apierrors.NewBadRequest("not a JSON object: " + err.Error())
	}
	if object == nil {
		return nil, apierrors.NewBadRequest("not a JSON object: null")
	}
	dropNulls(object)
	return object, nil
}

func dropNulls(value any) {
	for name, item := range jsontree.Map(value) {
		if item == nil {
			delete(jsontree.Map(value), name)
		}
		dropNulls(item)
	}
	for _, item := range jsontree.List(value) {
		dropNulls(item)
	}
}

func metadataOf(object tree) (*metav1.ObjectMeta, error) {
	meta := &metav1.ObjectMeta{}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(jsontree.Map(object, "metadata"), meta); err != nil {
		return nil, apierrors.NewBadRequest("metadata: " + err.Error())
	}
	return meta, nil
}

// admit puts meta into object, fills in defaults and validates the result. Old is
// nil for a creation. The status may be shared with old, so it is never edited.
func (s *Server) admit(k *kind, object tree, meta *metav1.ObjectMeta, old tree) error {
	if !k.namespaced {
		meta.Namespace = ""
	}
	metadata, err := runtime.DefaultUnstructuredConverter.ToUnstructured(meta)
	if err != nil {
		return apierrors.NewBadRequest("metadata: " + err.Error())
	}
	object["apiVersion"], object["kind"], object["metadata"] = k.GroupVersion().String(), k.Kind, metadata
	if object["status"] == nil {
		delete(object, "status")
	}

	path := field.NewPath("metadata")
	errs := validation.ValidateObjectMeta(meta, k.namespaced, nameRule(k), path)
	if terminating(old) {
		var had []string
		for _, finalizer := range jsontree.List(old, "metadata", "finalizers") {
			had = append(had, jsontree.String(finalizer))
		}
		errs = append(errs, validation.ValidateNoNewFinalizers(meta.Finalizers, had, path.Child("finalizers"))...)
	}
	switch {
	case k == s.service:
		errs = append(errs, s.admitService(object, old)...)
	case k == s.pod && jsontree.String(object, "status", "podIP") == "":
		ip := jsontree.String(old, "status", "podIP")
		if ip == "" {
			ip = s.nextAddress(podNetwork)
		}
		object["status"] = jsontree.With(jsontree.Map(object, "status"), ip, "podIP")
	case k.isRoute():
		errs = append(errs, admitRoute(k, object)...)
	}
	if len(errs) > 0 {
		return apierrors.NewInvalid(k.GroupKind(), meta.Name, errs)
	}
	return nil
}

func nameRule(k *kind) validation.ValidateNameFunc {
	switch {
	case k.isCore("Service"):
		return validation.NameIsDNS1035Label
	case k.isCore("Namespace"):
		return validation.NameIsDNSLabel
	}
	return validation.NameIsDNSSubdomain
}

// The second bytes of two ranges of a million addresses in 10.0.0.0/8.
const (
	serviceNetwork = 96
	podNetwork     = 240
)

func (s *Server) nextAddress(network uint64) string {
	n := s.nextSerial()
	return fmt.Sprintf("10.%d.%d.%d", network+n>>16&15, n>>8&255, n&255)
}

// setDefault sets a field that is absent. It does nothing unless parent is an object.
func setDefault(parent any, name string, value any) {
	if object := jsontree.Map(parent); object != nil && object[name] == nil {
		object[name] = value
	}
}
