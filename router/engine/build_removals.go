package engine

import (
	"context"
	"slices"

	"github.com/trafficshift/trafficshift/internal/ptr"

	"github.com/trafficshift/trafficshift/internal/binding"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/safety"
	"github.com/trafficshift/trafficshift/internal/wait"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// removal is what may be done now about objects that hold something which is no longer wanted.
type removal[B any] struct {
	objects []desired[B]
	waits   []wait.Wait
	// pending is set if something has to be removed later.
	pending bool
}

// buildRemovals returns the next removals. They go a layer at a time from the top, so that nothing
// goes while something above it still points at it.
func buildRemovals[B any](ctx context.Context, snap *snapshot[B], decided decisions[B], look *lookups[B]) ([]desired[B], []wait.Wait, error) {
	layerOf := func(object *driver.Object[B]) int { return snap.config.Layer(object.Ref.Kind) }
	var all removal[B]
	routesDone := false
	for i, object := range snap.destinations {
		startsLayer := i > 0 && layerOf(object) != layerOf(snap.destinations[i-1])
		if startsLayer && (len(all.objects) > 0 || all.pending) {
			return all.objects, all.waits, nil
		}
		if layerOf(object) < 0 && !routesDone {
			if deletions := deleteRouteObjects(snap, decided); len(deletions) > 0 || handingBackRoutes(snap) {
				return deletions, all.waits, nil
			}
			routesDone = true
		}
		one, err := release(ctx, snap, decided, look, object)
		if err != nil {
			return nil, nil, err
		}
		all = removal[B]{append(all.objects, one.objects...), append(all.waits, one.waits...), all.pending || one.pending}
	}
	if len(all.objects) == 0 && !routesDone {
		all.objects = deleteRouteObjects(snap, decided)
	}
	return all.objects, all.waits, nil
}

// handingBackRoutes reports whether Finalize has yet to let go of a route object of the user's.
func handingBackRoutes[B any](snap *snapshot[B]) bool {
	return snap.goal.mode == modeFinalize && slices.ContainsFunc(snap.routeObjects, func(o *routeObject[B]) bool { return !o.toBeDeleted() })
}

// deleteRouteObjects deletes the generated route objects that are no longer wanted. Their records go
// with them, so each destination is first told when its last route went.
func deleteRouteObjects[B any](snap *snapshot[B], decided decisions[B]) []desired[B] {
	var deletions, idle []desired[B]
	for _, o := range snap.routeObjects {
		if o.toBeDeleted() && !o.live.Deleting {
			deletions = append(deletions, desired[B]{ref: o.ref, delete: true, reason: o.claims.Release(false).Reason})
		}
	}
	if len(deletions) == 0 || snap.timer.Settle == 0 || decided.guard.States.Outage() {
		return deletions
	}
	for _, d := range snap.destinations {
		if snap.config.Layer(d.Ref.Kind) < 0 && len(unwantedParts(snap, decided, d)) > 0 {
			idle = append(idle, idleFromNow(snap, d))
		}
	}
	return append(idle, deletions...)
}

func idleFromNow[B any](snap *snapshot[B], object *driver.Object[B]) desired[B] {
	r := *snap.view.ClaimsOn(object.Ref).Mine
	r.IdleSince = snap.timer.Start()
	return desired[B]{ref: object.Ref, body: object.Body, record: &r}
}

// unwantedParts returns our parts of an object that no wanted backend needs.
func unwantedParts[B any](snap *snapshot[B], decided decisions[B], object *driver.Object[B]) (unwanted []record.Part) {
	for _, part := range snap.view.ClaimsOn(object.Ref).Mine.GetParts() {
		needed := slices.ContainsFunc(decided.destinations.needed, func(n neededObject[B]) bool {
			return n.support.Ref == object.Ref && slices.ContainsFunc(n.support.Parts, func(p driver.Part) bool { return part.SamePlace(binding.RecordPart(p)) })
		})
		awaitsRetarget := part.SetsSelector() && slices.ContainsFunc(decided.destinations.notRetargeted, func(i int) bool {
			return snap.backends.All[i].Service == part.Backend.Service
		})
		if !needed && !awaitsRetarget {
			unwanted = append(unwanted, part)
		}
	}
	return unwanted
}

// release takes our unwanted parts out of an object and, if it is no longer needed, lets go of it.
func release[B any](ctx context.Context, snap *snapshot[B], decided decisions[B], look *lookups[B], object *driver.Object[B]) (removal[B], error) {
	claims, needed := snap.view.ClaimsOn(object.Ref), decided.destinations.needs(object.Ref)
	unwanted := unwantedParts(snap, decided, object)
	switch {
	case claims.Mine == nil:
		// Without a record, nothing says what is safe to remove, so only the label goes.
		return removal[B]{objects: []desired[B]{{ref: object.Ref, body: object.Body, reason: claims.Release(false).Reason}}}, nil
	case needed && len(unwanted) == 0, object.Deleting && claims.Deletable():
		return removal[B]{}, nil
	}
	mustDrain, err := routedElsewhereUntilNow(ctx, snap, look, claims, unwanted)
	if err != nil || mustDrain || snap.timer.IsAhead(claims.Mine.IdleSince) {
		return removal[B]{objects: []desired[B]{idleFromNow(snap, object)}, pending: true}, err
	}
	var users safety.Lookups = look
	storeChecks := storeChecksForUsers(snap, look, object)
	if storeChecks {
		users = unreferenced{look}
	}
	parts, err := sortParts(ctx, snap, decided, users, claims, unwanted)
	if err != nil {
		return removal[B]{}, err
	}
	result := removal[B]{waits: parts.waits, pending: parts.pending}
	if parts.leftInUse && parts.pending {
		return result, nil // A later call must still know that the object has to stay.
	}
	next := desired[B]{ref: object.Ref, body: object.Body}
	switch {
	case len(parts.kept) == 0 && !needed:
		inUse, err := stillInUse(ctx, snap, object, parts.leftInUse, storeChecks)
		if err != nil {
			return removal[B]{}, err
		}
		if inUse && snap.goal.mode == modeApply {
			return keptInUse(snap, object, result), nil // Keep our claim, so that a later Apply can delete it.
		}
		decision := claims.Release(inUse)
		next.delete, next.reason = decision.Delete, decision.Reason
	case len(parts.kept) == len(claims.Mine.Parts):
		return keptInUse(snap, object, result), nil
	default:
		next.record = ptr.To(*claims.Mine)
		next.record.Parts = parts.kept
	}
	if !next.delete {
		if next.body, err = withoutParts(snap, object, parts.removed); err != nil {
			return removal[B]{}, err
		}
	}
	result.objects = []desired[B]{next}
	return result, nil
}

// storeChecksForUsers reports whether an object's deletion can simply be tried, since the Platform would
// refuse it if anything used the object.
func storeChecksForUsers[B any](snap *snapshot[B], look *lookups[B], object *driver.Object[B]) bool {
	claims := snap.view.ClaimsOn(object.Ref)
	mayBeRefused := look.metConflict || claims.Mine.InUse
	return snap.config.RefusesInUse(object.Ref.Kind) && claims.Deletable() && !mayBeRefused && !snap.goal.dryRun
}

// unreferenced answers that no route leads anywhere.
type unreferenced struct{ safety.Lookups }

func (unreferenced) References(context.Context, string) ([]safety.Reference, error) { return nil, nil }

// keptInUse records that others use an object, so that later calls do not try to delete it unasked.
func keptInUse[B any](snap *snapshot[B], object *driver.Object[B], result removal[B]) removal[B] {
	if !result.pending && snap.config.RefusesInUse(object.Ref.Kind) {
		r := *snap.view.ClaimsOn(object.Ref).Mine
		r.InUse = true
		result.objects = []desired[B]{{ref: object.Ref, body: object.Body, record: &r}}
	}
	return result
}

// routedElsewhereUntilNow reports whether a router without routes is about to delete a Service that
// serves. The caller's own routes may have led there until just now.
func routedElsewhereUntilNow[B any](ctx context.Context, snap *snapshot[B], look *lookups[B], claims record.Claims, unwanted []record.Part) (bool, error) {
	routedElsewhere := len(snap.config.Objects) == 0 && !snap.goal.sweep
	drainNotStarted := snap.timer.Settle > 0 && claims.Mine.IdleSince == 0
	if !routedElsewhere || !drainNotStarted || !claims.Deletable() || len(unwanted) == 0 {
		return false, nil
	}
	health, err := look.Health(ctx, router.Probe{Backend: router.Backend{Service: unwanted[0].Backend.Service}})
	return safety.Serves(health), err
}

// sortedParts is our parts of one object, by what becomes of them.
type sortedParts struct {
	// kept stay in our record, and removed are taken out of the object.
	kept, removed []record.Part
	// pending is set if one will be removed later, and waits says why.
	pending bool
	waits   []wait.Wait
	// leftInUse is set if Finalize leaves one behind for someone else's route.
	leftInUse bool
}

func sortParts[B any](ctx context.Context, snap *snapshot[B], decided decisions[B], look safety.Lookups, claims record.Claims, unwanted []record.Part) (sortedParts, error) {
	parts := sortedParts{kept: slices.Clone(claims.Mine.Parts)}
	for _, part := range unwanted {
		if staying, stays := snap.stayingPin(part.Backend.Service); stays && part.IsPin() {
			part = staying
		}
		removal, waits, err := decided.usage.Remove(ctx, look, claims, part)
		if err != nil {
			return parts, err
		}
		parts.waits = append(parts.waits, waits...)
		switch removal {
		case safety.RemoveLater:
			parts.pending = true
			continue
		case safety.UsedByOtherRoute:
			if snap.goal.mode == modeApply {
				continue // Keep our claim, so that a later Apply can remove it.
			}
			parts.leftInUse = true
		case safety.RemoveNow:
			parts.removed = append(parts.removed, part)
		}
		parts.kept = slices.DeleteFunc(parts.kept, part.SamePlace)
	}
	return parts, nil
}

// stillInUse asks the provider only about an object that would otherwise be deleted.
func stillInUse[B any](ctx context.Context, snap *snapshot[B], object *driver.Object[B], namedByRoute, storeChecks bool) (bool, error) {
	if namedByRoute || storeChecks || snap.config.InUse == nil || !snap.view.ClaimsOn(object.Ref).Deletable() {
		return namedByRoute, nil
	}
	// A deletion takes a full read anyway, and the question is too costly to be asked twice.
	if !snap.view.Mode.Full && !snap.view.ClaimsOn(object.Ref).Mine.InUse {
		return false, snap.view.RequireFull()
	}
	return snap.config.InUse(ctx, snap.view, object)
}

func withoutParts[B any](snap *snapshot[B], object *driver.Object[B], parts []record.Part) (body B, err error) {
	body = object.Body
	if len(parts) == 0 {
		return body, nil
	}
	for _, destinations := range snap.config.Destinations {
		body, err = destinations.Remove(snap.view, &driver.Object[B]{Ref: object.Ref, Marks: object.Marks, Body: body}, binding.PublicParts(parts))
		if err != nil {
			return body, err
		}
	}
	return body, nil
}
