package engine

import (
	"cmp"
	"context"
	"errors"

	"github.com/trafficshift/trafficshift/internal/binding"
	"github.com/trafficshift/trafficshift/router"
)

// Preflight is router.Preflight. It plans the rollout, and reports what that has come across.
func (e *engine[B]) Preflight(ctx context.Context, want router.Traffic) (report router.Report, err error) {
	if report.Refusal = want.Validate(); report.Refusal != nil {
		return report, nil //nolint:nilerr // A refusal is what the report is for.
	}
	g := applyGoal(binding.Renamed(&want, e.config.Spell), router.Options{}, combined{})
	g.dryRun = true
	if report.Refusal = e.Validate(want); report.Refusal == nil {
		c := newCall(e, g)
		if _, report.Refusal = c.converge(ctx); errors.Is(report.Refusal, router.ErrRetry) {
			return router.Report{}, report.Refusal
		}
		report.Neighbours = c.lookups.view.Strangers()
	}
	view := e.newView(g, e.carefulRead())
	for i, selection := range e.config.Objects {
		if live, err := view.Get(ctx, selection.Ref); err != nil || live == nil && !selection.Generate {
			continue // The refusal says why.
		}
		if proxy, err := proxyOf(ctx, view, foundObject{ref: selection.Ref, inConfig: &e.config.Objects[i], shift: true}); err == nil {
			report.Routes = append(report.Routes, router.ServedRoute{
				Object: selection.Ref, Proxy: cmp.Or(proxy.Name, e.config.ProviderName), Features: proxy.Features,
				Settle: max(settleOf(e.config.Settings, g, proxy), settleOf(e.config.Settings, g, e.config.Proxy)),
			})
		}
	}
	if e.config.Auditor != nil {
		report.Guards, report.MissingRights, err = e.config.Audit(ctx, want)
	}
	return report, err
}
