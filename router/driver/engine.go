package driver

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/wait"
	"github.com/trafficshift/trafficshift/router"
)

// maxObjects bounds Config.Objects, each of whose records names all the others.
const maxObjects = 64

// engine is the router.Router of every provider. Nothing in it changes once it is in use.
type engine[B any] struct {
	config   Config[B]
	identity record.Identity
	// recordedOnly is set if the config was made from the records. Only the routes that they name are shifted.
	recordedOnly bool
}

// New returns the Router for a Config. It does no I/O.
func New[B any](config Config[B]) (router.Router, error) {
	e, err := newEngine(config)
	if err != nil {
		return nil, err
	}
	return e, nil
}

func newEngine[B any](config Config[B]) (*engine[B], error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	config.Limits.Lacks = config.Limits.lacked()
	if config.Settings.DivertOnlyToStable {
		if err := config.require("Settings.DivertOnlyToStable", router.StableOnlyDiversion); err != nil {
			return nil, err
		}
	}
	name := cmp.Or(config.Settings.Name, config.Provider)
	identity := record.Identity{Owner: config.Owner, Router: name, Provider: config.Provider, ID: config.Owner.ClaimID(name)}
	return &engine[B]{config: config, identity: identity}, nil
}

func (c *Config[B]) check() error {
	if err := c.Owner.Validate(); err != nil {
		return &router.Error{Kind: router.ErrInvalid, Field: "Owner", Cause: err}
	}
	switch {
	case c.Provider == "" || c.Store == nil || c.Dialect == nil && len(c.Objects) > 0:
		return &router.Error{Kind: router.ErrInvalid, Message: "a provider needs a name, a Store and a Dialect"}
	case c.Naming == nil && c.Limits.Offers&(router.OtherKinds|router.OtherNamespaces) != 0:
		return &router.Error{Kind: router.ErrInvalid, Message: "a provider that offers other kinds or namespaces needs a Naming"}
	case len(c.Objects) > maxObjects:
		return &router.Error{Kind: router.ErrUnsupported, Message: fmt.Sprintf("%d route objects are configured, and the limit is %d", len(c.Objects), maxObjects)}
	}
	for i, selection := range c.Objects {
		var problem string
		switch {
		case selection.Ref.Name == "":
			problem = "its name is empty"
		case !slices.Contains(c.Kinds, Kind{Name: selection.Ref.Kind}):
			problem = "that kind holds no routes"
		case slices.ContainsFunc(c.Objects[:i], func(other Selection) bool { return other.Ref == selection.Ref }):
			problem = "it is configured twice"
		case slices.Contains(selection.Routes, ""):
			problem = "a name in Routes is empty"
		case selection.Generate && c.Template == nil:
			problem = "the provider has no templates"
		default:
			continue
		}
		return &router.Error{Kind: router.ErrInvalid, Object: selection.Ref, Message: problem}
	}
	return nil
}

func (e *engine[B]) Apply(ctx context.Context, want router.Traffic, opts ...router.Option) (router.Result, error) {
	options := router.Collect(opts...)
	refusal := e.Validate(want)
	if refusal == nil && options.Keep {
		refusal = &router.Error{Kind: router.ErrInvalid, Message: "the option Keep is for Finalize"}
	}
	c := newCall(e, applyGoal(renamed(&want, e.config.spell), options))
	if c.refused = refusal != nil || options.DivertOnly; !c.refused {
		return e.run(ctx, c, &want, c.converge)
	}
	return e.run(ctx, c, &want, func(ctx context.Context) (router.Result, error) {
		return router.Result{}, withRetry(refusal, c.convergeAlone(ctx))
	})
}

func (e *engine[B]) Finalize(ctx context.Context, opts ...router.Option) (router.Result, error) {
	return e.finalize(ctx, finalizeGoal(router.Collect(opts...)))
}

func (e *engine[B]) finalize(ctx context.Context, g goal) (router.Result, error) {
	c := newCall(e, g)
	return e.run(ctx, c, nil, c.converge)
}

func (e *engine[B]) Plan(ctx context.Context, want router.Traffic) (diff.Plan, error) {
	if err := e.Validate(want); err != nil {
		return nil, err
	}
	return e.plan(ctx, applyGoal(renamed(&want, e.config.spell), router.Options{}))
}

func (e *engine[B]) PlanFinalize(ctx context.Context, opts ...router.Option) (diff.Plan, error) {
	if err := e.config.require("", router.FinalizePlans); err != nil {
		return nil, err
	}
	return e.plan(ctx, finalizeGoal(router.Collect(opts...)))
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
		e.config.Memory.forget(e.identity.ID)
		if e.config.Forget != nil {
			e.config.Forget()
		}
	}
	result.Changes, result.Drift, result.Backend = c.changes, c.drift, e.config.parsed(result.Backend)
	result.Warnings = slices.Concat(c.lookups.view.warnings, result.Warnings)
	for _, message := range c.left {
		result.Warnings = append(result.Warnings, router.Warning{Kind: router.WarningNotRestored, Message: message})
	}
	if result.Done && len(c.left) > 0 {
		result.Message = strings.Join(c.left, " ") + " Everything else is handed back."
	}
	e.announce(ctx, router.Event{Want: want, Result: result, Err: err, Conflicts: c.conflicts, Duration: time.Since(start)})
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

// announce tells the log and the Observer how a call ended.
func (e *engine[B]) announce(ctx context.Context, event router.Event) {
	event.Owner, event.Router = e.identity.Owner, e.identity.Router
	if log := logr.FromContextOrDiscard(ctx).V(1); log.Enabled() && event.Err == nil {
		log.Info("Shifted traffic", "router", event.Router, "done", event.Result.Done, "reason", event.Result.Reason, "message", event.Result.Message)
	}
	if observer := e.config.Settings.Observer; observer != nil {
		observer.Observe(ctx, event)
	}
}

// timer reads the clock. skipped is how far a plan has moved it ahead.
func (e *engine[B]) timer(g goal, skipped time.Duration) wait.Timer {
	settings, now := e.config.Settings, time.Now()
	if settings.Clock != nil {
		now = settings.Clock.Now()
	}
	timer := wait.Timer{Now: now.Add(skipped).UnixMilli(), Settle: cmp.Or(settings.Settle, router.DefaultSettle)}
	if g.force || settings.Settle < 0 {
		timer.Settle = 0
	}
	if e.config.Memory != nil && !g.dryRun {
		timer.Landings = e
	}
	return timer
}

// layer returns a kind's Kind.Layer.
func (e *engine[B]) layer(kind string) int {
	for _, k := range e.config.Kinds {
		if k.Name == kind {
			return k.Layer
		}
	}
	return 0
}

func (e *engine[B]) writesKind(kind string) bool {
	return slices.ContainsFunc(e.config.Kinds, func(k Kind) bool { return k.Name == kind })
}

func (e *engine[B]) holdsRoutes(kind string) bool { return e.layer(kind) == 0 }

func compareRefs(a, b diff.Ref) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}
