package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/kubeclient"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

type support = driver.Support[Tree]

// selectors is the driver.Destinations that pins and clones Services.
type selectors struct {
	*store
	adopt bool
	// moreAnnotations is Settings.CloneAnnotations.
	moreAnnotations []string
}

func serviceRef(namespace, name string) diff.Ref {
	return diff.Ref{Kind: kubeclient.ServiceKind().Kind, Namespace: namespace, Name: name}
}

// Add returns the Services that the backends need pinned or cloned.
func (s selectors) Add(ctx context.Context, view View, need driver.Need) (supports []support, _ error) {
	for _, b := range need.Backends {
		if err := s.checkPort(ctx, view, b); err != nil {
			return nil, err
		}
		if !b.Pin && b.CloneOf == "" {
			continue
		}
		ref := serviceRef(s.namespace, b.Service)
		live, err := view.Get(ctx, ref)
		if err != nil {
			return nil, err
		}
		part := driver.Part{Backend: router.Backend{Service: b.Service, Revision: b.Revision}}
		var body Tree
		// With Adopt, a Service that the user made is pinned instead of being replaced by a clone.
		clones := b.CloneOf != "" && (view.Created(ref) || !s.adopt)
		if clones {
			part.Backend.CloneOf = b.CloneOf
			body, err = s.clone(ctx, view, b, live)
		} else {
			part.Backend.Pin = true
			if live != nil {
				body, part.Displaced, err = pin(view, b, live)
			}
		}
		if err == nil && body != nil {
			err = checkConflictingPins(view, ref, b)
		}
		if err != nil {
			return nil, err
		}
		if body == nil {
			continue // the engine reports the missing Service
		}
		made := support{Ref: ref, Body: body, Generate: clones, Parts: []driver.Part{part}}
		if live == nil || !maps.Equal(selectorOf(body), selectorOf(live.Body)) {
			made.Changed = []int{0}
		}
		supports = append(supports, made)
	}
	return supports, nil
}

func (selectors) Remove(_ View, object *Object, parts []driver.Part) (Tree, error) {
	if object.Ref.Kind != kubeclient.ServiceKind().Kind {
		return object.Body, nil
	}
	return withPinLabels(withSelector(object.Body, undoPins(selectorOf(object.Body), parts)), nil, nil), nil
}

func selectorOf(service Tree) map[string]string { return jsontree.Strings(service, "spec", "selector") }

func withSelector(service Tree, selector map[string]string) Tree {
	return jsontree.With(service, jsontree.OrNil(jsontree.FromStrings(selector)), "spec", "selector")
}

// undoPins returns a selector with each pinned label put back to what it was before the pin. A
// label that the user has changed since is left alone. A selector that would lose all its labels stays as
// it is, since a Service without one has no pods.
func undoPins(selector map[string]string, parts []driver.Part) map[string]string {
	original := map[string]string{}
	maps.Copy(original, selector)
	for _, part := range parts {
		for key, value := range part.Backend.Revision {
			if !part.Backend.Pin || selector[key] != value {
				continue
			}
			original[key] = part.Displaced[key]
			if original[key] == "" {
				delete(original, key)
			}
		}
	}
	if len(original) == 0 {
		maps.Copy(original, selector)
	}
	return original
}

// Resolve is for driver.ServiceResolver. A caller with a Readiness of their own may have no right to read Services.
func (s *store) Resolve(ctx context.Context, view View, name string) (driver.Service, error) {
	service, isService, err := s.serviceOf(ctx, view, name)
	switch {
	case !isService:
		return driver.Service{}, nil
	case errors.Is(err, router.ErrForbidden):
		view.Warn(router.Warning{Kind: router.WarningCannotRead,
			Message: "The pods that Services select have not been compared. That takes the verb \"get\" on \"services\"."})
		return driver.Service{}, nil
	case service == nil:
		return driver.Service{Missing: true}, err
	case len(service.Marks.Claims) == 0:
		selector := selectorOf(service.Body)
		return driver.Service{Selector: selector, UserSelector: selector}, nil
	}
	return driver.Service{Selector: selectorOf(service.Body), UserSelector: unpinnedSelector(service)}, nil
}

// unpinnedSelector returns a Service's selector as the user wrote it.
func unpinnedSelector(service *Object) map[string]string {
	var parts []driver.Part
	for _, part := range record.Parts(service.Marks) {
		part.Backend.Pin = true // A clone's revision is taken out of its selector in the same way.
		parts = append(parts, driver.Part{Backend: part.Backend, Displaced: part.Displaced})
	}
	if hasLostRecord(service.Marks) {
		parts = append(parts, pinsInLabels(service)...)
	}
	return undoPins(selectorOf(service.Body), parts)
}

// selectorFor returns the selector of a pin or a clone. A revision's hash in the user's is a predecessor's pin, so it is replaced.
func selectorFor(service *Object, revision map[string]string) map[string]string {
	return pool.Merged(record.WithoutRevisionHashes(unpinnedSelector(service)), revision)
}

func checkHasSelector(service *Object, field string) error {
	if len(selectorOf(service.Body)) > 0 && jsontree.String(service.Body, "spec", "type") != "ExternalName" {
		return nil
	}
	return &router.Error{Kind: router.ErrInvalid, Object: service.Ref, Field: field, Message: "it selects no pods, so there are none to choose among"}
}

// checkConflictingPins refuses to point a Service at one revision while another owner has it
// pointed at a different one.
func checkConflictingPins(view View, ref diff.Ref, b router.Backend) error {
	_, others := view.Claims(ref)
	for _, other := range others {
		for _, part := range other.Parts {
			theirs := part.Backend.Revision
			bothPin := len(theirs) > 0 && len(b.Revision) > 0
			if !other.Sibling && bothPin && !maps.Equal(theirs, b.Revision) {
				return &router.Error{Kind: router.ErrOwned, Object: ref, Holder: &other.Owner, Field: "spec.selector",
					Message: fmt.Sprintf("%s has it select %s", other.Owner, part.Backend)}
			}
		}
	}
	return nil
}

// pin returns a Service with a backend's revision in its selector, and the user's values that the
// revision displaces, so that they can be restored. An empty revision undoes our pin.
func pin(view View, b router.Backend, live *Object) (_ Tree, displaced map[string]string, _ error) {
	selector, pinned := unpinnedSelector(live), b.Revision
	if len(b.Revision) == 0 {
		mine, others := view.Claims(live.Ref)
		if slices.ContainsFunc(others, pinsRevision) {
			return live.Body, nil, nil // The last owner to unpin it restores the selector.
		}
		for _, part := range mine {
			pinned = part.Backend.Revision
		}
	} else if err := checkHasSelector(live, "Pin"); err != nil {
		return nil, nil, err
	}
	displaced = record.WithoutRevisionHashes(selector)
	maps.DeleteFunc(displaced, func(key, _ string) bool { _, replaced := pinned[key]; return !replaced })
	if len(b.Revision) > 0 {
		selector = selectorFor(live, b.Revision)
	}
	if maps.Equal(selector, selectorOf(live.Body)) {
		return live.Body, displaced, nil
	}
	return withPinLabels(withSelector(live.Body, selector), b.Revision, displaced), displaced, nil
}

func pinsRevision(claimant driver.Claimant) bool {
	return slices.ContainsFunc(claimant.Parts, func(part driver.Part) bool { return len(part.Backend.Revision) > 0 })
}
