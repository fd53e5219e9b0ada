// Package member is how router.Combine speaks to the engine, without adding to what every Router is given.
package member

import "context"

// Role is what a combination tells one member for one call. O is router.Observation, which this package cannot import.
type Role[O any] struct {
	// Peers returns what the other members route to. No destination that one of them uses may be removed.
	Peers func(ctx context.Context) ([]O, error)
	// DivertOnly is set when the member is only to take requests from canaries, and off backends that have emptied.
	DivertOnly bool
	// BeforeApply is set for a Plan that only looks for a refusal. It need read no more than the Apply that follows will.
	BeforeApply bool
}

type key struct{}

// With returns the context for a member's call.
func With[O any](ctx context.Context, role Role[O]) context.Context {
	return context.WithValue(ctx, key{}, role)
}

// Take returns the Role of a call, and a context without it: the caller's own code may call other routers with that.
func Take[O any](ctx context.Context) (context.Context, Role[O]) {
	role, isMember := ctx.Value(key{}).(Role[O])
	if isMember {
		ctx = context.WithValue(ctx, key{}, nil)
	}
	return ctx, role
}
