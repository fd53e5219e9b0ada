package kube

import (
	"encoding/json"
	"maps"
	"slices"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"

	"github.com/trafficshift/trafficshift/internal/kubeclient"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/ownership"
)

// Whoever changes a field becomes its manager, and a server-side apply by the former one then conflicts.
// So a write notes which fields it takes from an applier, and a later one gives them back. The lists of
// routes and subsets, and a Service's selector, each have one manager for the whole.

const managersAnnotation = ownership.KeyPrefix + "field-managers"

// takenField is a field of a spec, as it was before we changed it.
type takenField struct {
	// Managers has the API version that each of its appliers used.
	Managers map[string]string `json:"managers"`
	Digest   string            `json:"digest"`
}

// takenFields is keyed by the field's name. It is stored in managersAnnotation.
type takenFields map[string]takenField

func takenFieldsOf(object Tree) takenFields {
	taken := takenFields{}
	text := jsontree.String(object, "metadata", "annotations", managersAnnotation)
	if text != "" && (json.Unmarshal([]byte(text), &taken) != nil || taken == nil) {
		return takenFields{} // It says nothing that a rollout depends on.
	}
	return taken
}

func fieldDigest(object Tree, field string) string {
	return jsontree.Seed.Value(jsontree.Get(object, "spec", field)).Short(12)
}

// withTakenNoted returns the object to write, with a note of each field that it takes from an applier.
// An object that has no room goes without.
func withTakenNoted(live, next Tree) Tree {
	taken, changed := takenFieldsOf(next), false
	for _, entry := range jsontree.List(live, "metadata", "managedFields") {
		if jsontree.String(entry, "operation") != "Apply" {
			continue
		}
		for field := range jsontree.Map(live, "spec") {
			owned := jsontree.Map(entry, "fieldsV1", "f:spec", "f:"+field)
			if isWhole := owned != nil && len(owned) == 0; !isWhole || fieldDigest(live, field) == fieldDigest(next, field) {
				continue
			}
			managers := map[string]string{jsontree.String(entry, "manager"): jsontree.String(entry, "apiVersion")}
			if earlier := taken[field]; earlier.Digest == fieldDigest(live, field) {
				maps.Copy(managers, earlier.Managers)
			}
			taken[field], changed = takenField{managers, fieldDigest(live, field)}, true
		}
	}
	if !changed {
		return next
	}
	noted, size := withTaken(next, taken), 0
	for key, value := range jsontree.Strings(noted, "metadata", "annotations") {
		size += len(key) + len(value)
	}
	if size > apivalidation.TotalAnnotationSizeLimitB {
		return next
	}
	return noted
}

func withTaken(object Tree, taken takenFields) Tree {
	annotations := jsontree.With(jsontree.Map(object, "metadata", "annotations"), nil, managersAnnotation)
	if len(taken) > 0 {
		text, _ := json.Marshal(taken) // Maps of strings always encode.
		annotations[managersAnnotation] = string(text)
	}
	return jsontree.With(object, jsontree.OrNil(annotations), "metadata", "annotations")
}

// dueBack returns the taken fields that are as they were, or all of them once no router has a claim.
func dueBack(object Tree, claimed bool) (fields []string) {
	for field, taken := range takenFieldsOf(object) {
		if !claimed || taken.Digest == fieldDigest(object, field) {
			fields = append(fields, field)
		}
	}
	slices.Sort(fields)
	return fields
}

// withHandedBack returns the object to write so that fields belong to their appliers again. That write
// must not change them, or the server would give them to us anew. entries are the live managedFields.
func withHandedBack(object Tree, entries []any, fields []string) Tree {
	taken, entries := takenFieldsOf(object), slices.Clone(entries)
	for _, field := range fields {
		path := []string{"fieldsV1", "f:spec", "f:" + field}
		ours := slices.IndexFunc(entries, func(entry any) bool {
			return jsontree.String(entry, "manager") == kubeclient.FieldManager && jsontree.Get(entry, path...) != nil
		})
		managers := taken[field].Managers
		if delete(taken, field); ours < 0 {
			continue // Someone else has written it since.
		}
		entries[ours] = jsontree.With(jsontree.Map(entries[ours]), nil, path...)
		if len(jsontree.Map(entries[ours], path[:2]...)) == 0 {
			entries[ours] = jsontree.With(jsontree.Map(entries[ours]), nil, path[:2]...)
		}
		for _, manager := range slices.Sorted(maps.Keys(managers)) {
			at := slices.IndexFunc(entries, func(entry any) bool {
				return jsontree.String(entry, "manager") == manager && jsontree.String(entry, "operation") == "Apply" && jsontree.Get(entry, "subresource") == nil
			})
			if at < 0 { // The server drops an entry that has no field left.
				at, entries = len(entries), append(entries, Tree{"manager": manager, "operation": "Apply", "apiVersion": managers[manager], "fieldsType": "FieldsV1"})
			}
			entries[at] = jsontree.With(jsontree.Map(entries[at]), Tree{}, path...)
		}
	}
	return jsontree.With(withTaken(object, taken), jsontree.OrNil(entries), "metadata", "managedFields")
}
