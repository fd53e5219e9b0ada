// Package ownedtest has a fake of owned.Set, for unit tests that need no API server.
//
// Only a real API server can merge and default as server-side apply does, so package kubetest cannot stand in for one here.
// The fake does neither: it holds the objects that it was last given, and says how they differ from those before.
package ownedtest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube/manifest"
	"github.com/trafficshift/trafficshift/owned"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// Set is an owned.Set in memory. The zero value is empty, and it is safe for concurrent use.
type Set struct {
	// Err, if set, is returned by each call that would do I/O.
	Err error

	mu      sync.Mutex
	objects map[diff.Ref]runtime.Object
}

var _ owned.Set = (*Set)(nil)

// Get returns a copy of an object as it was last applied, or nil. The namespace is as the object gave it.
func (s *Set) Get(kind, namespace, name string) runtime.Object {
	s.mu.Lock()
	defer s.mu.Unlock()
	if object := s.objects[diff.Ref{Kind: kind, Namespace: namespace, Name: name}]; object != nil {
		return object.DeepCopyObject()
	}
	return nil
}

// Validate refuses an object that is nil, has no name, or is given twice.
func (*Set) Validate(objects ...runtime.Object) error {
	_, err := byRef(objects)
	return err
}

// Plan implements owned.Set.
func (s *Set) Plan(_ context.Context, objects ...runtime.Object) (diff.Plan, error) {
	return s.replace(objects, true)
}

// Apply implements owned.Set.
func (s *Set) Apply(_ context.Context, objects ...runtime.Object) (diff.Plan, error) {
	return s.replace(objects, false)
}

// Finalize empties the set.
func (s *Set) Finalize(context.Context) (diff.Plan, error) { return s.replace(nil, false) }

// Observe gives every member the strategy ownership.Label.
func (s *Set) Observe(context.Context) (members []owned.Member, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, ref := range sorted(s.objects) {
		members = append(members, owned.Member{Object: ref, Strategy: ownership.Label})
	}
	return members, s.Err
}

func (s *Set) replace(objects []runtime.Object, dryRun bool) (plan diff.Plan, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	next, err := byRef(objects)
	if err = cmp.Or(err, s.Err); err != nil {
		return nil, err
	}
	for _, ref := range sorted(next) {
		var before, after jsontree.Tree
		if err := cmp.Or(manifest.Convert(ref, s.objects[ref], &before), manifest.Convert(ref, next[ref], &after)); err != nil {
			return nil, err
		}
		_, changes, _ := diff.Build(before, func(desired *jsontree.Tree) error { *desired = after; return nil }) // Decoded JSON always compares.
		if before == nil {
			plan = append(plan, diff.Step{Action: diff.Create, Object: ref, Changes: changes}.Redacted())
		} else if len(changes) > 0 {
			plan = append(plan, diff.Step{Action: diff.Update, Object: ref, Changes: changes}.Redacted())
		}
	}
	for _, ref := range sorted(s.objects) {
		if next[ref] == nil {
			plan = append(plan, diff.Step{Action: diff.Delete, Object: ref})
		}
	}
	if !dryRun {
		s.objects = next
	}
	return plan, nil
}

func byRef(objects []runtime.Object) (map[diff.Ref]runtime.Object, error) {
	all := map[diff.Ref]runtime.Object{}
	for i, object := range objects {
		refusal := &router.Error{Kind: router.ErrInvalid, Field: fmt.Sprintf("objects[%d]", i), Message: "it is nil, has no name, or is given twice"}
		metadata, err := meta.Accessor(object)
		if err != nil || reflect.ValueOf(object).IsZero() {
			return nil, refusal
		}
		kind := cmp.Or(object.GetObjectKind().GroupVersionKind().Kind, reflect.Indirect(reflect.ValueOf(object)).Type().Name())
		ref := diff.Ref{Kind: kind, Namespace: metadata.GetNamespace(), Name: metadata.GetName()}
		if ref.Name == "" || all[ref] != nil {
			return nil, refusal
		}
		all[ref] = object.DeepCopyObject()
	}
	return all, nil
}

func sorted(objects map[diff.Ref]runtime.Object) []diff.Ref {
	return slices.SortedFunc(maps.Keys(objects), func(a, b diff.Ref) int { return strings.Compare(a.String(), b.String()) })
}
