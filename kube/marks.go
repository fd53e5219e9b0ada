package kube

import (
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube/manifest"
	"github.com/trafficshift/trafficshift/ownership"
)

// claimID returns the ID in a label's or an annotation's key, or "" if it is not a claim's.
func claimID(key string) string {
	if id, ok := strings.CutPrefix(key, ownership.KeyPrefix); ok && len(id) == 12 && strings.Trim(id, "0123456789abcdef") == "" {
		return id
	}
	return ""
}

// marksOf reads the claims and owner references from an object's metadata.
func marksOf(metadata jsontree.Tree) (marks ownership.Marks) {
	for _, field := range [...]string{"labels", "annotations"} {
		for key, value := range jsontree.Map(metadata, field) {
			id := claimID(key)
			if id == "" {
				continue
			}
			if marks.Claims == nil {
				marks.Claims = map[string]ownership.Mark{}
			}
			mark := marks.Claims[id]
			if field == "labels" {
				mark.Label = jsontree.String(value)
			} else {
				mark.Record = jsontree.String(value)
			}
			marks.Claims[id] = mark
		}
	}
	for _, r := range jsontree.List(metadata, "ownerReferences") {
		marks.References = append(marks.References, ownership.Reference{
			APIVersion: jsontree.String(r, "apiVersion"), Kind: jsontree.String(r, "kind"), Name: jsontree.String(r, "name"),
			UID: jsontree.String(r, "uid"), Controller: jsontree.Get(r, "controller") == true,
		})
	}
	return marks
}

// withMarks returns a copy of metadata that has these marks and no others.
func withMarks(metadata jsontree.Tree, marks ownership.Marks) jsontree.Tree {
	// A claim that is let go of leaves its edits to the user. One that only gets another ID does not.
	before := marksOf(metadata).Claims
	isLetGo := func(id string) bool {
		_, had := before[id]
		_, has := marks.Claims[id]
		return id != "" && (len(marks.Claims) == 0 || had && !has && len(marks.Claims) < len(before))
	}
	unmarked := func(field string) jsontree.Tree {
		values := jsontree.Tree{}
		for key, value := range jsontree.Map(metadata, field) {
			isMark := claimID(key) != "" || key == ownership.ClaimedLabel
			// Our notes on an object are removed along with the last claim.
			isNote := key == manifest.KeysAnnotation || key == manifest.HookedByAnnotation || key == manifest.OmittedAnnotation || isPinLabel(key)
			isObsolete := isNote && len(marks.Claims) == 0 || isLetGo(manifest.ClaimOfEdits(key, jsontree.String(value)))
			if !isMark && !isObsolete {
				values[key] = value
			}
		}
		return values
	}
	labels, annotations := unmarked("labels"), unmarked("annotations")
	for id, mark := range marks.Claims {
		labels[ownership.KeyPrefix+id], labels[ownership.ClaimedLabel] = mark.Label, "true"
		if mark.Record != "" {
			annotations[ownership.KeyPrefix+id] = mark.Record
		}
	}
	var references []any
	live := jsontree.List(metadata, "ownerReferences")
	for _, r := range marks.References {
		if at := slices.IndexFunc(live, func(item any) bool { return jsontree.String(item, "uid") == r.UID }); at >= 0 {
			references = append(references, live[at])
		} else {
			references = append(references, jsontree.Tree{"apiVersion": r.APIVersion, "kind": r.Kind, "name": r.Name, "uid": r.UID, "controller": r.Controller})
		}
	}
	// The server keeps managedFields when a write leaves them out.
	out := jsontree.With(metadata, nil, "managedFields")
	for field, value := range map[string]any{
		"labels": jsontree.OrNil(labels), "annotations": jsontree.OrNil(annotations), "ownerReferences": jsontree.OrNil(references),
	} {
		out[field] = value
		if value == nil {
			delete(out, field)
		}
	}
	return out
}
