package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// Sweep finalizes the claims of one provider's owners that are gone. It calls setup with a zero owner first, to find
// them, and then for each. An error with one claim does not stop the rest.
func Sweep[B any](ctx context.Context, sweep router.Sweep, setup func(owner ownership.Owner, namespace string) Setup[B]) ([]router.Swept, error) {
	if sweep.Installation == "" || sweep.Gone == nil {
		return nil, &router.Error{Kind: router.ErrInvalid, Field: "Sweep", Message: "it needs an Installation and Gone"}
	}
	claims, errs := findClaims(ctx, setup(ownership.Owner{}, ""), sweep.Installation)
	var all []router.Swept
	for _, r := range claims {
		gone, err := sweep.Gone(ctx, r.Owner)
		if err == nil && gone {
			var swept router.Swept
			swept, err = finalizeClaim(ctx, setup(r.Owner, r.Namespace), sweep, r)
			all = append(all, swept)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", r.Owner, err))
		}
	}
	return all, errors.Join(errs...)
}

// findClaims returns one record for each router of each owner.
func findClaims[B any](ctx context.Context, setup Setup[B], installation string) (found []*record.Record, errs []error) {
	var marks []storedMark
	for _, kind := range setup.Platform.Traits().Kinds {
		more, err := listMarks(ctx, setup.Platform, kind.Name)
		if err != nil {
			return nil, []error{err}
		}
		marks = append(marks, more...)
	}
	type identity struct {
		owner  ownership.Owner
		router string
	}
	seen := map[identity]bool{}
	for _, mark := range marks {
		r := mark.record
		if r == nil {
			if !mark.lost {
				errs = append(errs, mark.err)
			}
			continue
		}
		isOurs := r.Owner.Installation == installation && r.Provider == setup.ProviderName
		if claim := (identity{r.Owner, r.Router}); isOurs && !seen[claim] {
			seen[claim], found = true, append(found, r)
		}
	}
	return found, errs
}

func finalizeClaim[B any](ctx context.Context, setup Setup[B], sweep router.Sweep, claim *record.Record) (router.Swept, error) {
	swept := router.Swept{Owner: claim.Owner, Router: claim.Router}
	setup.Settings = withOwnersSettle(sweep.Settings, claim)
	setup.Owner, setup.Settings.Name, setup.Objects = claim.Owner, claim.Router, nil
	e, err := newEngine(setup)
	if err != nil {
		return swept, err
	}
	e.config.Identity.ExactUID = true
	goal := finalizeGoal(router.Options{Keep: sweep.Keep}, combined{})
	goal.sweep = true
	if !sweep.DryRun {
		swept.Result, err = e.finalize(ctx, goal)
		return swept, err
	}
	swept.Plan, err = e.plan(ctx, goal)
	if e.config.SharedPlatform != nil {
		e.config.Forget()
	}
	return swept, err
}
