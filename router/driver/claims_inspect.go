package driver

import (
	"context"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/wait"
	"github.com/trafficshift/trafficshift/router"
)

// inspect reports on a claim that has a readable record.
func inspect[B any](ctx context.Context, config Config[B], stored storedClaim, scans sharedScans[B]) router.Claim {
	config.Objects = nil
	releaser, err := newEngine(config)
	if err == nil {
		releaser.identity.ExactUID = true
		stored, err = withRelatedMarks(ctx, releaser, stored)
	}
	claim := stored.describe()
	if err != nil {
		claim.Err = err
		return claim
	}
	if config.Forget != nil {
		defer config.Forget()
	}
	if config.Prove != nil && claim.Owner.UID != "" {
		claim.Proof, _ = config.Prove(ctx, claim.Objects[0].Kind, claim.Owner) // A lookup that fails proves nothing.
	}
	handle := newClaimHandle(releaser, stored)
	claim.Handle, claim.Finalizing = handle, handle.finalizing

	inspector := *handle.engine
	inspector.config = scans.wrap(inspector.config)
	// The policies were checked when the owner wrote. Whether it diverts is known only once it has.
	inspector.config.CheckAdditions = nil
	inspector.config.Settings.NoDivert = !stored.anyRecord(func(r *record.Record) bool {
		return slices.ContainsFunc(r.Serving, func(s record.Serving) bool { return s.Diverted })
	})
	if claim.Observation, err = inspector.Observe(ctx); claim.Err != nil {
		return claim
	}
	if claim.Err = err; err == nil {
		claim.Result, claim.Due, claim.Err = nextCall(ctx, &inspector, handle)
	}
	return claim
}

// nextCall evaluates what the owner would do now, with writes that land only in the View.
func nextCall[B any](ctx context.Context, inspector *engine[B], handle claimHandle[B]) (router.Result, diff.Plan, error) {
	g := applyGoal(renamed(handle.asked, inspector.config.spell), router.Options{})
	hasRouteKinds := slices.ContainsFunc(inspector.config.Kinds, func(kind Kind) bool { return kind.Layer == 0 })
	switch {
	case handle.finalizing:
		g = finalizeGoal(router.Options{})
	case hasRouteKinds && len(inspector.config.Objects) == 0:
		return pending("No route bears the claim. A first call or a Finalize is under way, or the route has been replaced."), nil, nil
	case handle.asked == nil:
		return pending("The records do not say what was asked for. The owner's next Apply will."), nil, nil
	}
	g.dryRun, g.inspect = true, true
	c := newCall(inspector, g)
	result, err := c.converge(ctx)
	if err != nil {
		return router.Result{}, nil, err
	}
	due := slices.DeleteFunc(c.changes, func(step diff.Step) bool { return !handle.finalizing && !changesRouting(inspector, step) })
	if len(due) > 0 {
		result = pending("Waiting for the owner to " + string(due[0].Action) + " " + due[0].Object.String() + ".")
	}
	result.Backend = inspector.config.parsed(result.Backend)
	return result, due, nil
}

func pending(message string) router.Result {
	return router.Result{Reason: router.ReasonPending, Message: message, RequeueAfter: wait.Poll}
}

// changesRouting is false of the writes that may come of not knowing the owner's config: those to
// labels, which it may add, and to existing destinations, for which it may have templates.
func changesRouting[B any](e *engine[B], step diff.Step) bool {
	if step.Action == diff.Create || !e.holdsRoutes(step.Object.Kind) {
		return step.Action == diff.Create
	}
	return step.Action == diff.Delete ||
		slices.ContainsFunc(step.Changes, func(change diff.Change) bool { return !strings.HasPrefix(change.Path, "/metadata/") })
}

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
	h := claimHandle[B]{engine: new(*releaser), releaser: releaser}
	h.recordedOnly = true
	isCompanion := newView(releaser, nil, readMode{}).IsCompanion
	var releasing []Selection
	var mayBeFromTemplates []diff.Ref
	for _, mark := range stored {
		r := mark.record
		if r != nil && h.asked == nil && !r.Releasing {
			h.asked = r.Asked
		}
		generated := r != nil && r.Generates
		switch {
		case isCompanion(mark.object):
		case !releaser.holdsRoutes(mark.object.Kind):
			if generated && !makesAClone(r) {
				mayBeFromTemplates = append(mayBeFromTemplates, mark.object)
			}
		case r != nil && r.Releasing:
			releasing = append(releasing, Selection{Ref: mark.object})
		default:
			h.config.Objects, h.generatesRoutes = append(h.config.Objects, Selection{Ref: mark.object}), h.generatesRoutes || generated
		}
	}
	// Only the owner's config could say that such an object is still wanted, so an abort deletes none.
	h.config.InUse = func(ctx context.Context, view *View[B], object *Object[B]) (bool, error) {
		if isKept := slices.Contains(mayBeFromTemplates, object.Ref); isKept || releaser.config.InUse == nil {
			return isKept, nil
		}
		return releaser.config.InUse(ctx, view, object)
	}
	if h.finalizing = len(h.config.Objects) == 0 && len(releasing) > 0; h.finalizing {
		h.config.Objects = releasing
	}
	return h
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
	case !want.Aborts(*h.asked):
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
