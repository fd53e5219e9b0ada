package router

import (
	"context"

	"github.com/trafficshift/trafficshift/diff"
)

// PlanFinalize lists what Finalize would write with these options, from now until Done, supposing that backends
// become ready. It writes nothing. A Router that wraps another needs a method of this name, or gives ErrUnsupported.
func PlanFinalize(ctx context.Context, r Router, opts ...Option) (diff.Plan, error) {
	planner, can := r.(interface {
		PlanFinalize(ctx context.Context, opts ...Option) (diff.Plan, error)
	})
	if !can {
		return nil, &Error{Kind: ErrUnsupported, Message: "this router cannot plan a Finalize"}
	}
	return planner.PlanFinalize(ctx, opts...)
}
