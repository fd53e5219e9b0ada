package router

import (
	"context"
	"errors"
	"time"
)

// Await calls Apply until it is Done, sleeping in between. It is for scripts and tests: a
// controller requeues instead. The result lists the changes and the warnings of all the calls.
func Await(ctx context.Context, r Router, want Traffic, opts ...Option) (Result, error) {
	return await(ctx, func() (Result, error) { return r.Apply(ctx, want, opts...) })
}

// AwaitFinalize is Await for Finalize.
func AwaitFinalize(ctx context.Context, r Router, opts ...Option) (Result, error) {
	return await(ctx, func() (Result, error) { return r.Finalize(ctx, opts...) })
}

func await(ctx context.Context, call func() (Result, error)) (Result, error) {
	var total Result
	for {
		result, err := call()
		result.Changes = append(total.Changes, result.Changes...)
		result.Drift = append(total.Drift, result.Drift...)
		result.Warnings = withNew(total.Warnings, result.Warnings)
		total = result
		if err == nil && result.Done || err != nil && !errors.Is(err, ErrRetry) {
			return total, err
		}
		pause := time.Second
		if result.RequeueAfter > 0 {
			pause = min(pause, result.RequeueAfter)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return total, &Error{Kind: ErrRetry, Message: result.Message, Cause: errors.Join(err, ctx.Err())}
		}
	}
}
