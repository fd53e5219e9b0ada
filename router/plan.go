package router

import (
	"context"

	"github.com/trafficshift/trafficshift/diff"
)

// FinalizePlanner is a Router that can plan a Finalize. Those of this module all can.
type FinalizePlanner interface {
	PlanFinalize(ctx context.Context, opts ...Option) (diff.Plan, error)
}

// PlanFinalize lists what Finalize would write with these options, from now until Done, supposing that
// backends become ready. It writes nothing. A Router that is no FinalizePlanner gives ErrUnsupported.
func PlanFinalize(ctx context.Context, r Router, opts ...Option) (diff.Plan, error) {
	planner, can := r.(FinalizePlanner)
	if !can {
		return nil, &Error{Kind: ErrUnsupported, Message: "this router does not support " + FinalizePlans.String()}
	}
	return planner.PlanFinalize(ctx, opts...)
}
