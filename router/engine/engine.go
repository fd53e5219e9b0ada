// Package engine runs a provider. It reads the objects, decides what is safe now, builds them as they should be, compares,
// checks, and writes. Only the authors of providers need it, and on Kubernetes they call kube.NewRouter instead.
//
// Package driver describes what it asks of a provider, and docs/architecture.md follows one call through it.
package engine

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/binding"
	"github.com/trafficshift/trafficshift/internal/member"
	"github.com/trafficshift/trafficshift/internal/view"
	"github.com/trafficshift/trafficshift/internal/wait"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// Setup is all that makes one router.
type Setup[B any] struct {
	driver.Config
	Platform driver.Platform[B]
	Provider driver.Provider[B]
	// Memory is optional. Give all the routers of a process that use one store the same.
	Memory *Memory
}

// engine is the router.Router of every provider. Nothing in it changes once it is in use.
type engine[B any] struct {
	config binding.Binding[B]
	memory *Memory
}

// New returns the Router for a Setup. It does no I/O.
func New[B any](setup Setup[B]) (router.Router, error) {
	e, err := newEngine(setup)
	if err != nil {
		return nil, err
	}
	return e, nil
}

func newEngine[B any](setup Setup[B]) (*engine[B], error) {
	config, err := binding.Bind(setup.Config, setup.Platform, setup.Provider)
	return &engine[B]{config: config, memory: setup.Memory}, err
}

// newView returns a View for a goal, which has read nothing yet.
func (e *engine[B]) newView(g goal, mode view.Mode) *view.View[B] {
	return view.New(&e.config, g.aim(), mode)
}

func (e *engine[B]) carefulRead() view.Mode { return view.Careful(&e.config) }

func (e *engine[B]) Apply(ctx context.Context, want router.Traffic, opts ...router.Option) (router.Result, error) {
	options := router.Collect(opts...)
	ctx, role := member.Take[router.Observation](ctx)
	refusal := e.Validate(want)
	if refusal == nil && options.Keep {
		refusal = &router.Error{Kind: router.ErrInvalid, Message: "the option Keep is for Finalize"}
	}
	c := newCall(e, applyGoal(binding.Renamed(&want, e.config.Spell), options, role))
	if c.refused = refusal != nil || role.DivertOnly; !c.refused {
		return e.run(ctx, c, &want, c.converge)
	}
	return e.run(ctx, c, &want, func(ctx context.Context) (router.Result, error) {
		return router.Result{}, withRetry(refusal, c.convergeAlone(ctx))
	})
}

func (e *engine[B]) Finalize(ctx context.Context, opts ...router.Option) (router.Result, error) {
	ctx, role := member.Take[router.Observation](ctx)
	return e.finalize(ctx, finalizeGoal(router.Collect(opts...), role))
}

func (e *engine[B]) finalize(ctx context.Context, g goal) (router.Result, error) {
	c := newCall(e, g)
	return e.run(ctx, c, nil, c.converge)
}

func (e *engine[B]) Plan(ctx context.Context, want router.Traffic) (diff.Plan, error) {
	if err := e.Validate(want); err != nil {
		return nil, err
	}
	ctx, role := member.Take[router.Observation](ctx)
	g := applyGoal(binding.Renamed(&want, e.config.Spell), router.Options{}, combined{})
	g.beforeApply = role.BeforeApply
	return e.plan(ctx, g)
}

func (e *engine[B]) PlanFinalize(ctx context.Context, opts ...router.Option) (diff.Plan, error) {
	return e.plan(ctx, finalizeGoal(router.Collect(opts...), combined{}))
}

// run does a call's work, and tells the caller and the Observer all that came of it. want is nil for Finalize.
func (e *engine[B]) run(ctx context.Context, c *call[B], want *router.Traffic, work func(context.Context) (router.Result, error)) (router.Result, error) {
	start := time.Now()
	result, err := func() (router.Result, error) {
		defer c.hedge(ctx)()
		defer c.releaseLocks()
		return work(ctx)
	}()
	if err == nil && result.Done && want == nil {
		e.memory.forget(e.config.Identity.ID)
		if e.config.SharedPlatform != nil {
			e.config.Forget()
		}
	}
	result.Changes, result.Drift, result.Backend = c.changes, c.drift, e.config.Parsed(result.Backend)
	result.Warnings = slices.Concat(c.lookups.view.Warnings, result.Warnings)
	for _, message := range c.left {
		result.Warnings = append(result.Warnings, router.Warning{Kind: router.WarningNotRestored, Message: message})
	}
	if result.Done && len(c.left) > 0 {
		result.Message = strings.Join(c.left, " ") + " Everything else is handed back."
	}
	e.announce(ctx, c.lookups.view, router.Event{Want: want, Result: result, Err: err, Conflicts: c.conflicts, Duration: time.Since(start)})
	return result, err
}

// plan is a call whose writes land only in its View, and whose waits end at once.
func (e *engine[B]) plan(ctx context.Context, g goal) (diff.Plan, error) {
	g.dryRun = true
	c := newCall(e, g)
	if _, err := c.converge(ctx); err != nil {
		return nil, err
	}
	return c.changes, nil
}

// timer reads the clock. skipped is how far a plan has moved it ahead.
func (e *engine[B]) timer(g goal, skipped time.Duration) wait.Timer {
	settings, now := e.config.Settings, time.Now()
	if settings.Clock != nil {
		now = settings.Clock.Now()
	}
	timer := wait.Timer{Now: now.Add(skipped).UnixMilli(), Settle: settleOf(settings, g, e.config.Proxy)}
	if e.memory != nil && !g.dryRun {
		timer.Landings = e
	}
	return timer
}
