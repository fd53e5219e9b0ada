package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/trafficshift/trafficshift/router"
)

// rollout takes one Service from one revision to the next.
type rollout struct {
	options
	stage *stage
	out   io.Writer

	route     object
	router    router.Router
	namespace string
	selector  map[string]string
	from, to  router.Backend
	// canaryIsListed is set if the route led to the canary before the rollout.
	canaryIsListed bool
	// started is set once the new revision's pods have been asked for.
	started bool
}

func (r *rollout) traffic(percent float64, match ...router.Match) router.Traffic {
	return router.Traffic{Stable: r.from, Canaries: []router.Canary{
		{Service: r.to.Service, Revision: r.to.Revision, CloneOf: r.to.CloneOf, Percent: percent, Match: match},
	}}
}

func (r *rollout) plan(ctx context.Context) error {
	plan, err := r.router.Plan(ctx, r.traffic(5))
	if err == nil {
		r.printf("\n== Plan for 5%%\n%s", plan)
	}
	return err
}

func (r *rollout) walk(ctx context.Context) error {
	err := r.shift(ctx)
	if err != nil {
		r.printf("\nThe rollout stops here, and its changes are undone.\n")
	}
	ctx = context.WithoutCancel(ctx) // an interrupted run still hands the objects back
	return errors.Join(err, r.step(ctx, "Finalize", func() (router.Result, error) { return r.router.Finalize(ctx) }))
}

func (r *rollout) shift(ctx context.Context) error {
	apply := func(title string, want router.Traffic) error {
		return r.step(ctx, title, func() (router.Result, error) { return r.router.Apply(ctx, want) })
	}
	header := router.Match{Headers: map[string]router.StringMatch{"x-canary": {Exact: "always"}}}
	if err := apply("Requests with x-canary: always", r.traffic(0, header)); errors.Is(err, router.ErrUnsupported) {
		r.printf("  left out: %v\n", err)
	} else if err != nil {
		return err
	}
	for _, percent := range []float64{5, 25, 50, 100} {
		if err := apply(fmt.Sprintf("%v%%", percent), r.traffic(percent)); err != nil {
			return err
		}
	}
	promoted := r.from
	if promoted.Revision = r.to.Revision; r.canaryIsListed {
		promoted.Service = r.to.Service
	}
	return apply("Promote", router.Traffic{Stable: promoted})
}

// step does what a controller's requeues would.
func (r *rollout) step(ctx context.Context, title string, call func() (router.Result, error)) error {
	r.printf("\n== %s\n", title)
	deadline, said := r.stage.Now().Add(r.timeout), ""
	for {
		result, err := call()
		if len(result.Changes) > 0 {
			r.printf("%s", result.Changes)
		}
		if err != nil {
			return err
		}
		if result.Message != said {
			said = result.Message
			r.printf("%s: %s\n", result.Reason, said)
		}
		switch {
		case result.Done:
			return r.showShares(ctx)
		case r.stage.Now().After(deadline):
			return fmt.Errorf("%s is not done after %s: %s", title, r.timeout, said)
		case result.Reason == router.ReasonNotReady && !r.started && !r.stage.existing:
			r.printf("(the pods of %s become ready)\n", r.to)
			r.started, err = true, r.stage.start(r.namespace, r.selector, r.to.Revision)
		default:
			err = r.stage.wait(ctx, result.RequeueAfter)
		}
		if err != nil {
			return err
		}
	}
}

func (r *rollout) showShares(ctx context.Context) error {
	const width = 20
	seen, err := r.router.Observe(ctx)
	for _, route := range seen.Routes {
		if route.Generated {
			route.Name = "(x-canary)"
		}
		for _, share := range route.Shares {
			filled := int(math.Round(share.Percent * width / 100))
			r.printf("  %-12s %s%s %5.4g%%  %s\n", route.Name, strings.Repeat("█", filled), strings.Repeat("░", width-filled), share.Percent, share.Backend)
			route.Name = ""
		}
	}
	return err
}

func (r *rollout) printf(format string, args ...any) { _, _ = fmt.Fprintf(r.out, format, args...) }
