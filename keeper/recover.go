package keeper

import (
	"context"
	"errors"
	"slices"

	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/routing"
)

// Recorded returns the goals that the records in the cluster describe, one for each owner that a query matches. Their routers are
// made from the records, so they can keep that Traffic, abort and finalize. Kinds that may not be listed are passed over.
func (k *Keeper) Recorded(ctx context.Context, query router.ClaimQuery) (goals []Goal, _ error) {
	claims, err := routing.Claims(ctx, k.Cluster(), k.config.Scope, query)
	if !errors.Is(err, router.ErrRetry) {
		err = nil
	}
	byOwner := map[ownership.Owner][]router.Claim{}
	for _, claim := range claims {
		if errors.Is(claim.Err, router.ErrRetry) {
			err = claim.Err
		}
		if claim.Handle != nil && (claim.Finalizing || claim.Observation.Asked != nil) {
			byOwner[keyOf(claim.Owner)] = append(byOwner[keyOf(claim.Owner)], claim)
		}
	}
	for _, claims := range byOwner {
		goal, failure := k.goalOf(claims)
		if err = errors.Join(err, failure); failure == nil {
			goals = append(goals, goal)
		}
	}
	return goals, err
}

// goalOf finalizes only if all of an owner's claims had begun to.
func (k *Keeper) goalOf(claims []router.Claim) (goal Goal, err error) {
	goal.Finalize = !slices.ContainsFunc(claims, func(claim router.Claim) bool { return !claim.Finalizing })
	var members []router.Member
	var spec routing.Spec
	for _, claim := range claims {
		if claim.Finalizing != goal.Finalize {
			continue
		}
		goal.Owner, members = claim.Owner, append(members, router.Member{Name: claim.Router, Router: claim.Handle})
		// A process may have died between two providers' writes. The Traffic that gives canaries less then counts.
		if asked := claim.Observation.Asked; !goal.Finalize && (len(members) == 1 || asked.Aborts(goal.Traffic)) {
			goal.Traffic = *asked
		}
		for _, route := range claim.Observation.Routes {
			spec.Routes = append(spec.Routes, routing.Route{Kind: route.Object.Kind, Name: route.Object.Name})
		}
	}
	goal.Kinds = spec.Kinds(k.config.Scope.Providers...)
	goal.Router, err = router.Combine(members...)
	return goal, err
}

// recover gives each owner that has no goal its recorded one. An owner that the host finalizes meanwhile is the host's
// to settle, so the records are read again during the owner's turn.
func (k *Keeper) recover(ctx context.Context) error {
	goals, err := k.Recorded(ctx, k.config.Recover)
	errs := make([]error, len(goals))
	kube.InParallel(len(goals), func(i int) {
		one := k.hold(goals[i].Owner, &goals[i])
		defer one.turn.Unlock()
		if one.goal.Load() != nil {
			return
		}
		seen, err := goals[i].Router.Observe(ctx)
		if errs[i] = err; seen.Asked != nil {
			goals[i].Traffic = *seen.Asked
		} else if !goals[i].Finalize && !slices.ContainsFunc(seen.Routes, func(route router.Route) bool { return route.Managed }) {
			k.forget(one)
			return
		}
		one.goal.Store(&goals[i])
		k.wake(goals[i].Owner)
	})
	if failure := errors.Join(errs...); errors.Is(failure, router.ErrRetry) {
		return failure
	}
	return err
}
