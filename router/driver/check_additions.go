package driver

import (
	"context"
	"errors"
	"slices"

	"github.com/trafficshift/trafficshift/router"
)

// Additions are the copies and the clones that a call is about to make.
type Additions[B any] struct {
	Routes []CopiedRoute[B]
	// Clones are to be created, or given another revision.
	Clones []router.Backend
	// Objects are the route objects that are to be created or to get a copy, with the content that they
	// will have once nothing waits.
	Objects []*Object[B]
	// Companions are those of the route objects in which more than weights change, as they will be once nothing waits.
	Companions []Companion[B]
}

// CopiedRoute is one of the user's routes that is to get a copy which it does not have.
type CopiedRoute[B any] struct {
	// Object is the live one, or what its template gives. Source is the route's place in it.
	Object *Object[B]
	Source Route
	// Copies are all that it is to have.
	Copies []Copy
}

// checkAdditions asks the provider about each addition once in a call.
func checkAdditions[B any](ctx context.Context, snap *snapshot[B], next evaluation[B]) error {
	view := snap.view
	if snap.config.CheckAdditions == nil || !view.mode.full {
		return nil
	}
	var additions Additions[B]
	var names []string
	for _, route := range next.copied {
		name := route.Object.Ref.String()
		for _, c := range route.Copies {
			name += " " + c.Name
		}
		if !slices.Contains(view.checkedAdditions, name) {
			additions.Routes, names = append(additions.Routes, route), append(names, name)
		}
	}
	for _, object := range next.added {
		if name := object.Ref.String(); !slices.Contains(view.checkedAdditions, name) {
			additions.Objects, names = append(additions.Objects, object), append(names, name)
		}
	}
	for _, c := range next.companions {
		if name := c.Ref.String(); !slices.Contains(view.checkedAdditions, name) {
			additions.Companions, names = append(additions.Companions, c), append(names, name)
		}
	}
	for _, needed := range next.needed {
		for _, i := range needed.support.Changed {
			if b := needed.support.Parts[i].Backend; b.CloneOf != "" && !slices.Contains(view.checkedAdditions, b.Service) {
				additions.Clones, names = append(additions.Clones, b), append(names, b.Service)
			}
		}
	}
	if len(names) == 0 {
		return nil
	}
	if err := snap.config.CheckAdditions(ctx, view, additions); err != nil {
		// A way out is held up only by what has been seen to be unsafe.
		if snap.goal.alone == nil || errors.Is(err, router.ErrUnsupported) {
			return err
		}
	}
	view.checkedAdditions = append(view.checkedAdditions, names...)
	return nil
}
