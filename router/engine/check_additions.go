package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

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
			snap.view.CheckedAdditions = append(snap.view.CheckedAdditions, names...)
		}
	}
	if snap.view.CheckedInEffect {
		return nil
	}
	additions := additionsInEffect(snap, next)
	additions.Since = since
	switch err := snap.config.CheckAdditions(ctx, snap.view, additions); {
	case errors.Is(err, router.ErrUnsupported):
		look.foundUnsafe = true
		return err
	case err != nil && !since.IsZero() && len(next.gainers) > 0:
		return err
	case err != nil: // A read that fails withdraws nothing, and holds up no way out.
		snap.view.Warn(router.Warning{Kind: router.WarningCannotRead, Message: fmt.Sprintf("A policy or a neighbour may have arrived unnoticed: %v.", err)})
	}
	snap.view.CheckedInEffect = true
	return nil
}

// newAdditions returns those that the call has not had checked yet, and a name for each.
func newAdditions[B any](snap *snapshot[B], next evaluation[B]) (additions driver.Additions[B], names []string) {
	isNew := func(name string) bool {
		if slices.Contains(snap.view.CheckedAdditions, name) || slices.Contains(names, name) {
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
		if (s.hasNewFields || snap.view.Loaded(ref) == nil) && isNew("content of "+ref.String()) {
			additions.Objects = append(additions.Objects, &driver.Object[B]{Ref: ref, Body: s.body})
		}
		isWayOut := len(next.gainers) == 0 && !snap.promoting && snap.view.ClaimsOn(ref).Mine != nil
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

func additionsInEffect[B any](snap *snapshot[B], next evaluation[B]) driver.Additions[B] {
	additions := driver.Additions[B]{InEffect: true}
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
