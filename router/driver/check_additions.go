package driver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/router"
)

// Additions are what a Traffic adds to the user's routes and Services, as it will be once nothing waits.
type Additions[B any] struct {
	// InEffect is set if they are being checked again, since a policy or a neighbour may have arrived. Only
	// router.ErrUnsupported is then heeded, and has them withdrawn. Otherwise they are about to be made, or to
	// get more requests, and any error stops that.
	InEffect bool
	// Since is when the call began, if it is about to take a step. The answer must then rest on nothing
	// that was read before. If it is zero, a read of the last minute will do.
	Since time.Time

	// Routes are those that have copies.
	Routes []CopiedRoute[B]
	Clones []router.Backend
	// Shifts and Companions are those of the route objects in which a backend gets its first requests, or all if InEffect is set.
	Shifts     []Shift[B]
	Companions []Companion[B]
	// Objects are the route objects that are to be created or to get a copy, with the content that they will have.
	Objects []*Object[B]
}

// CopiedRoute is one of the user's routes, and the routes that are generated from it.
type CopiedRoute[B any] struct {
	// Object is the live one, or what its template gives. Source is the route's place in it.
	Object *Object[B]
	Source Route
	Copies []Copy
}

// Shift is what Dialect.Render is given for one object.
type Shift[B any] struct {
	Object *Object[B]
	Edits  []Edit
}

// checkAdditions asks the provider about what a batch is about to add, and then about all that stays in effect.
func checkAdditions[B any](ctx context.Context, snap *snapshot[B], look *lookups[B], next evaluation[B]) error {
	if snap.config.CheckAdditions == nil || snap.goal.mode != modeApply {
		return nil
	}
	var since time.Time
	if len(next.batch) > 0 && snap.goal.alone == nil {
		if len(next.gainers) > 0 {
			since = look.began
		}
		if additions, names := newAdditions(snap, next); len(names) > 0 {
			since, additions.Since = look.began, look.began
			if err := snap.config.CheckAdditions(ctx, snap.view, additions); err != nil {
				return err
			}
			snap.view.checkedAdditions = append(snap.view.checkedAdditions, names...)
		}
	}
	if snap.view.checkedInEffect {
		return nil
	}
	additions := additionsInEffect(snap, next)
	additions.Since = since
	switch err := snap.config.CheckAdditions(ctx, snap.view, additions); {
	case errors.Is(err, router.ErrUnsupported):
		look.foundUnsafe = true
		return err
	case err != nil: // A read that fails withdraws nothing, and holds up no way out.
		snap.view.Warn(router.Warning{Kind: router.WarningCannotRead, Message: fmt.Sprintf("A policy or a neighbour may have arrived unnoticed: %v.", err)})
	}
	snap.view.checkedInEffect = true
	return nil
}

// newAdditions returns those that the call has not had checked yet, and a name for each.
func newAdditions[B any](snap *snapshot[B], next evaluation[B]) (additions Additions[B], names []string) {
	isNew := func(name string) bool {
		if slices.Contains(snap.view.checkedAdditions, name) || slices.Contains(names, name) {
			return false
		}
		names = append(names, name)
		return true
	}
	for _, s := range next.shifted {
		ref := s.Object.Ref
		for _, route := range s.newlyCopied {
			name := ref.String()
			for _, c := range route.Copies {
				name += " " + c.Name
			}
			if isNew(name) {
				additions.Routes = append(additions.Routes, route)
			}
		}
		if (s.hasNewFields || snap.view.loaded(ref) == nil) && isNew("content of "+ref.String()) {
			additions.Objects = append(additions.Objects, &Object[B]{Ref: ref, Body: s.body})
		}
		isWayOut := len(next.gainers) == 0 && !snap.promoting && snap.view.claims(ref).Mine != nil
		if (s.hasNewTarget || s.hasNewFields) && !isWayOut && isNew("targets of "+ref.String()) {
			additions.Shifts, additions.Companions = append(additions.Shifts, s.Shift), append(additions.Companions, s.companions...)
		}
	}
	addClone := func(b router.Backend) {
		if b.CloneOf != "" && isNew("clone "+b.Service) {
			additions.Clones = append(additions.Clones, b)
		}
	}
	for _, needed := range next.needed {
		for _, i := range needed.support.Changed {
			addClone(needed.support.Parts[i].Backend)
		}
	}
	for _, gainer := range next.gainers {
		if isOurClone(snap, gainer) {
			addClone(snap.backends.All[gainer])
		}
	}
	return additions, names
}

func additionsInEffect[B any](snap *snapshot[B], next evaluation[B]) Additions[B] {
	additions := Additions[B]{InEffect: true}
	for _, s := range next.shifted {
		additions.Routes, additions.Shifts = append(additions.Routes, s.copied...), append(additions.Shifts, s.Shift)
		additions.Companions = append(additions.Companions, s.companions...)
	}
	for i := 1; i < len(snap.backends.Wanted.Backends); i++ {
		if snap.backends.Wanted.GetsTraffic(i) && isOurClone(snap, i) {
			additions.Clones = append(additions.Clones, snap.backends.All[i])
		}
	}
	return additions
}

// isOurClone is false of a Service of the user's that is only pinned in a clone's stead. It has the policies that they gave it.
func isOurClone[B any](snap *snapshot[B], backend int) bool {
	b := snap.backends.All[backend]
	return b.CloneOf != "" && slices.ContainsFunc(snap.backends.Wanted.Parts, func(part record.Part) bool {
		return part.Backend.Service == b.Service && part.Backend.CloneOf != ""
	})
}
