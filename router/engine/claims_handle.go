package engine

import (
	"context"
	"slices"

	"github.com/trafficshift/trafficshift/internal/ptr"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/view"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// claimHandle is router.Claim.Handle.
type claimHandle[B any] struct {
	// engine has the route objects that the records name, and shifts only the routes that they name.
	*engine[B]
	// releaser has no objects, so that it finds all by their labels.
	releaser *engine[B]
	asked    *router.Traffic

	finalizing, generatesRoutes bool
}

func newClaimHandle[B any](releaser *engine[B], stored storedClaim) claimHandle[B] {
	shifted, releasing, destinations := sortMarks(releaser, stored)
	h := claimHandle[B]{
		engine: ptr.To(*releaser), releaser: releaser, asked: stored.asked(),
		finalizing:      len(shifted) == 0 && len(releasing) > 0,
		generatesRoutes: shifted.anyRecord(func(r *record.Record) bool { return r.Generates }),
	}
	routes := shifted
	if h.finalizing {
		routes = releasing
	}
	for _, mark := range routes {
		h.config.Objects = append(h.config.Objects, driver.Selection{Ref: mark.object})
	}
	h.config.RecordedOnly = true
	h.config.InUse = func(ctx context.Context, view driver.View[B], object *driver.Object[B]) (bool, error) {
		// Only the owner's config could say that such an object is still wanted, so an abort deletes none.
		mayBeFromATemplate := destinations.anyRecord(func(r *record.Record) bool { return r.Object == object.Ref && r.Generates && !makesAClone(r) })
		if mayBeFromATemplate || releaser.config.InUse == nil {
			return mayBeFromATemplate, nil
		}
		return releaser.config.InUse(ctx, view, object)
	}
	return h
}

// sortMarks returns those on the route objects that are shifted, on the ones that are being handed
// back, and on the destinations. Companions go with their route objects, so they are in none.
func sortMarks[B any](e *engine[B], stored storedClaim) (shifted, releasing, destinations storedClaim) {
	view := e.newView(goal{}, view.Mode{})
	for _, mark := range stored {
		switch {
		case view.IsCompanion(mark.object):
		case !e.config.HoldsRoutes(mark.object.Kind):
			destinations = append(destinations, mark)
		case mark.record != nil && mark.record.Releasing:
			releasing = append(releasing, mark)
		default:
			shifted = append(shifted, mark)
		}
	}
	return shifted, releasing, destinations
}

func makesAClone(r *record.Record) bool {
	return slices.ContainsFunc(r.Parts, func(part record.Part) bool { return part.Backend.CloneOf != "" })
}

func (h claimHandle[B]) Validate(want router.Traffic) error {
	var problem string
	switch {
	case h.generatesRoutes:
		problem = "the owner generates its routes from templates, which no record holds"
	case h.asked == nil:
		problem = "no record says what was asked for"
	case !want.Aborts(*h.asked) || addsEdits(want, *h.asked):
		problem = "without the owner's config, a Traffic can only take requests away from canaries"
	default:
		return h.engine.Validate(want)
	}
	return &router.Error{Kind: router.ErrUnsupported, Message: problem}
}

func (h claimHandle[B]) Plan(ctx context.Context, want router.Traffic) (diff.Plan, error) {
	if err := h.Validate(want); err != nil {
		return nil, err
	}
	return h.engine.Plan(ctx, want)
}

func (h claimHandle[B]) Apply(ctx context.Context, want router.Traffic, opts ...router.Option) (router.Result, error) {
	if err := h.Validate(want); err != nil {
		return router.Result{}, err
	}
	return h.engine.Apply(ctx, want, opts...)
}

func (h claimHandle[B]) Finalize(ctx context.Context, opts ...router.Option) (router.Result, error) {
	return h.releaser.Finalize(ctx, opts...)
}

func (h claimHandle[B]) PlanFinalize(ctx context.Context, opts ...router.Option) (diff.Plan, error) {
	return h.releaser.PlanFinalize(ctx, opts...)
}

// Observe reports on the objects that bear the claim now, which may be fewer than when it was found.
func (h claimHandle[B]) Observe(ctx context.Context) (router.Observation, error) {
	return h.releaser.Observe(ctx)
}
