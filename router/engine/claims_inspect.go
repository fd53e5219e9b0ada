package engine

import (
	"context"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/binding"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/wait"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// inspect reports on a claim that has a readable record.
func inspect[B any](ctx context.Context, setup Setup[B], stored storedClaim, lists map[driver.Query]driver.Listing[B]) router.Claim {
	setup.Objects = nil
	releaser, err := newEngine(setup)
	config := &releaser.config
	if err == nil {
		releaser.config.Identity.ExactUID = true
		stored, err = withRelatedMarks(ctx, releaser, stored)
	}
	claim := stored.describe()
	if err != nil {
		claim.Err = err
		return claim
	}
	if config.SharedPlatform != nil {
		defer config.Forget()
	}
	if config.OwnerProver != nil && claim.Owner.UID != "" {
		claim.Proof, _ = config.Prove(ctx, claim.Objects[0].Kind, claim.Owner) // A lookup that fails proves nothing.
	}
	if claim.Proof == ownership.Deleting || claim.Proof == ownership.Orphaning {
		claim.Proof = ownership.Absent
	}
	handle := newClaimHandle(releaser, stored)
	claim.Handle, claim.Finalizing = handle, handle.finalizing

	inspector := *handle.engine
	inspector.config.Platform = sharedLists[B]{config.Platform, lists}
	// The policies were checked when the owner wrote. Whether it diverts is known only once it has.
	inspector.config.CheckAdditions, inspector.config.Pods, inspector.memory = nil, nil, nil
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
	g := applyGoal(binding.Renamed(handle.asked, inspector.config.Spell), router.Options{}, combined{})
	hasRouteKinds := slices.ContainsFunc(inspector.config.Kinds, func(kind driver.Kind) bool { return kind.Layer == 0 })
	switch {
	case handle.finalizing:
		g = finalizeGoal(router.Options{}, combined{})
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
	result.Backend = inspector.config.Parsed(result.Backend)
	return result, due, nil
}

func pending(message string) router.Result {
	return router.Result{Reason: router.ReasonPending, Message: message, RequeueAfter: wait.Poll}
}

// changesRouting is false of the writes that may come of not knowing the owner's config: those to
// labels, which it may add, and to existing destinations, for which it may have templates.
func changesRouting[B any](e *engine[B], step diff.Step) bool {
	if step.Action == diff.Create || !e.config.HoldsRoutes(step.Object.Kind) {
		return step.Action == diff.Create
	}
	return step.Action == diff.Delete ||
		slices.ContainsFunc(step.Changes, func(change diff.Change) bool { return !strings.HasPrefix(change.Path, "/metadata/") })
}
