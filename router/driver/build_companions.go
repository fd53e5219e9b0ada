package driver

import (
	"context"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/wait"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// renderCompanions asks the provider for the companions that edits need, and reads those that exist.
func renderCompanions[B any](ctx context.Context, snap *snapshot[B], o *routeObject[B], edits []Edit) ([]Companion[B], error) {
	if snap.config.Companions == nil {
		return nil, nil
	}
	companions, err := snap.config.Companions(ctx, snap.view, o.base, edits)
	if err != nil {
		return nil, err
	}
	for _, c := range companions {
		live, _, err := getClaimed(ctx, snap.view, snap.goal, c.Ref)
		switch {
		case err != nil:
			return nil, err
		case !snap.view.accompanies(c.Ref, o.ref) || !snap.view.engine.writesKind(c.Ref.Kind):
			return nil, &router.Error{Kind: router.ErrInvalid, Object: c.Ref, Message: "a companion must be named by View.CompanionRef, and be of a kind that the provider writes"}
		case live != nil && live.Deleting:
			return nil, &router.Error{Kind: router.ErrRetry, Object: c.Ref, Message: "it is being deleted"}
		}
	}
	return companions, nil
}

// accompanied returns a route object and its companions in the order of writing. While the routes
// have to wait for a new companion, it returns only what is new, and those waits.
func accompanied[B any](snap *snapshot[B], o *routeObject[B], object desired[B], wanted []Companion[B], urgent bool) ([]desired[B], []wait.Wait, error) {
	var kept, young, deleted []desired[B]
	var waits []wait.Wait
	for _, c := range wanted {
		companion, err := buildCompanion(snap, c, object)
		if err != nil {
			return nil, nil, err
		}
		kept = append(kept, companion)
		if remaining := snap.timer.Remaining(companion.record.Changed); remaining > 0 && !urgent {
			young = append(young, companion)
			waits = append(waits, wait.For(router.ReasonSettling, router.Backend{}, "Waiting for proxies to learn of %s.", c.Ref).Lasting(remaining))
		}
	}
	if len(young) > 0 {
		return young, waits, nil
	}
	for _, ref := range o.companions {
		if !slices.ContainsFunc(wanted, func(c Companion[B]) bool { return c.Ref == ref }) {
			deleted = append(deleted, companionDeletion[B](ref))
			deleted[len(deleted)-1].reliesOn = object.reliesOn
		}
	}
	if !snap.config.Limits.NamesCompanions {
		// They move requests themselves, so the record that describes them goes first.
		return slices.Concat([]desired[B]{object}, kept, deleted), nil, nil
	}
	if proxiesMayNameThem := object.record != nil && snap.timer.Remaining(object.record.Changed) > 0; proxiesMayNameThem || snap.goal.wayOut != nil {
		deleted = nil
	}
	return slices.Concat(kept, []desired[B]{object}, deleted), nil, nil
}

// buildCompanion claims a companion by a label alone. An owner reference would let the garbage
// collector take it from under a route, which is the user's and stays.
func buildCompanion[B any](snap *snapshot[B], c Companion[B], owner desired[B]) (desired[B], error) {
	facts := ownership.Facts{Owner: snap.config.Owner, Kind: c.Ref.Kind, Namespace: c.Ref.Namespace, Name: c.Ref.Name, Created: true, Outlived: true}
	decision, err := ownership.Decide(facts, nil)
	r, mine := newRecord(snap, c.Ref, claim{decision: decision, created: true}), snap.view.claims(c.Ref).Mine
	switch {
	case !snap.config.Limits.NamesCompanions:
	case snap.view.loaded(c.Ref) == nil:
		r.Changed = settlingStart(snap.timer)
	case mine != nil && !snap.timer.IsAhead(mine.Changed):
		r.Changed = mine.Changed
	}
	return desired[B]{
		ref: c.Ref, phase: withRoutes, body: c.Body, record: r, reason: decision.Reason,
		onlyWeights: owner.onlyWeights && mine != nil, reliesOn: owner.reliesOn,
	}, err
}

func companionDeletion[B any](ref diff.Ref) desired[B] {
	return desired[B]{ref: ref, phase: withRoutes, delete: true, reason: "we created it, and no route needs it"}
}

// deleteOrphans deletes the companions whose route object is gone, or has lost all our work.
func deleteOrphans[B any](snap *snapshot[B]) (deletions []desired[B]) {
	for _, c := range snap.companions {
		if snap.ownerOf(c.Ref) == nil && !c.Deleting {
			deletions = append(deletions, companionDeletion[B](c.Ref))
		}
	}
	return deletions
}

// ownerOf returns the route object that a companion belongs to, or nil.
func (s *snapshot[B]) ownerOf(companion diff.Ref) *routeObject[B] {
	for _, o := range s.routeObjects {
		if s.view.accompanies(companion, o.ref) {
			return o
		}
	}
	return nil
}
