// Package router is the contract between a rollout controller and a mesh. The controller
// says where it wants traffic, as a Traffic, and a Router gets the mesh there without
// dropping a request, damaging an object or deleting what is not its own.
//
// Routers come from packages istio, gatewayapi, nginx, traefik, appmesh and kube. They keep no state in
// memory, so a controller can make one in every reconcile. They log to the logr.Logger of
// the context, if it has one.
package router

import (
	"context"

	"github.com/trafficshift/trafficshift/diff"
)

// Router shifts the traffic of one owner. It is safe for concurrent use.
type Router interface {
	// Validate does no I/O, so it fits an admission webhook.
	Validate(want Traffic) error
	// Plan lists what Apply would write from now until Done, supposing that backends become
	// ready. It writes nothing.
	Plan(ctx context.Context, want Traffic) (diff.Plan, error)
	// Apply makes every change that is safe now, and never sleeps for a mesh. Call it again
	// until the result is Done. With an error, the result still lists the changes made: an abort, a
	// lower share or a diversion from a backend that has emptied is carried out wherever it can be.
	Apply(ctx context.Context, want Traffic, opts ...Option) (Result, error)
	// Observe reports what was last asked for and, apart from that, what each live route does.
	Observe(ctx context.Context) (Observation, error)
	// Finalize uninstalls: it undoes this owner's work, and only that. Call it again until
	// the result is Done. A route of the user's that would reach no pods is left on the promoted
	// backend. A rollout ends with an Apply that has no canaries, not with this.
	Finalize(ctx context.Context, opts ...Option) (Result, error)
}

// Option changes one call of Apply or Finalize.
type Option func(*Options)

// Force skips readiness and settling, and has Finalize restore every route. Requests may fail.
func Force() Option { return func(o *Options) { o.Force = true } }

// Keep makes Finalize drop our claim and leave the routing as it is now. Apply refuses it.
func Keep() Option { return func(o *Options) { o.Keep = true } }

// Options is what a call's options add up to. Only implementations of Router need it.
type Options struct {
	Force, Keep bool
}

// Collect adds up opts.
func Collect(opts ...Option) Options {
	if len(opts) == 0 {
		return Options{}
	}
	var o Options
	for _, opt := range opts {
		if opt != nil {
			opt(&o)
		}
	}
	return o
}
