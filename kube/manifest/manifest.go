// Package manifest builds the Kubernetes objects that providers generate.
package manifest

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// KeysAnnotation lists the labels and annotations that came from a template, so that those it
// drops can be told from those that others added.
const KeysAnnotation = ownership.KeyPrefix + "template-keys"

// Generate returns the object that a template describes. It keeps what others have added to
// the metadata of live, which is nil for a new object.
func Generate(apiVersion string, ref diff.Ref, live, template jsontree.Tree) jsontree.Tree {
	object := live
	if live == nil {
		object = jsontree.Tree{"apiVersion": apiVersion, "kind": ref.Kind, "metadata": jsontree.Tree{"namespace": ref.Namespace, "name": ref.Name}}
	}
	earlier := strings.Fields(jsontree.String(live, "metadata", "annotations", KeysAnnotation))
	var keys []string
	for _, field := range []string{"labels", "annotations"} {
		values := jsontree.Tree{}
		for key, value := range jsontree.Map(live, "metadata", field) {
			if !slices.Contains(earlier, field[:1]+":"+key) && key != KeysAnnotation {
				values[key] = value
			}
		}
		given := jsontree.Map(template, "metadata", field)
		for _, key := range slices.Sorted(maps.Keys(given)) {
			if !tracks(key) {
				values[key], keys = given[key], append(keys, field[:1]+":"+key)
			}
		}
		if field == "annotations" && len(keys) > 0 {
			values[KeysAnnotation] = strings.Join(keys, " ")
		}
		object = jsontree.With(object, jsontree.OrNil(values), "metadata", field)
	}
	return jsontree.With(object, template["spec"], "spec")
}

// tracks reports whether a key would make a deployment tool take an object for its own, and
// prune it.
func tracks(key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	return slices.Contains([]string{"app.kubernetes.io/instance", "app.kubernetes.io/managed-by", "heritage", "release", "chart"}, key) ||
		slices.ContainsFunc([]string{
			"fluxcd.io", "argocd.argoproj.io", "helm.sh", "kubectl.kubernetes.io", "applyset.kubernetes.io", "config.k8s.io", "trafficshift.dev",
			"kapp.k14s.io", "objectset.rio.cattle.io", "configmanagement.gke.io", "configsync.gke.io", "artifact.spinnaker.io", "moniker.spinnaker.io",
		}, func(tool string) bool { return domain == tool || strings.HasSuffix(domain, "."+tool) })
}

// Convert copies from into the pointer to, through JSON. Whole numbers in a tree become int64.
func Convert(ref diff.Ref, from, to any) error {
	data, err := json.Marshal(from)
	if err == nil {
		err = kjson.Unmarshal(data, to)
	}
	if err != nil {
		return &router.Error{Kind: router.ErrInvalid, Object: ref, Cause: err}
	}
	return nil
}

// Settings returns driver.Target.Settings for an entry of a route, given the fields that say where it leads and its weight.
func Settings(entry jsontree.Tree, notSettings ...string) uint64 {
	var sum jsontree.Hash
	for key, value := range entry {
		if !slices.Contains(notSettings, key) {
			sum += jsontree.Seed.Text(key).Value(value)
		}
	}
	return uint64(sum)
}

// ReadTemplate returns a typed or unstructured template as raw JSON, with its kind. For nil, or a nil pointer, it returns nothing.
func ReadTemplate(ref diff.Ref, template runtime.Object) (_ jsontree.Tree, kind string, _ error) {
	value := reflect.Indirect(reflect.ValueOf(template))
	if !value.IsValid() {
		return nil, "", nil
	}
	var tree jsontree.Tree
	err := Convert(ref, template, &tree)
	if _, isRaw := template.(runtime.Unstructured); isRaw {
		return tree, jsontree.String(tree, "kind"), err
	}
	return tree, value.Type().Name(), err // A typed object's own TypeMeta is most often empty.
}
