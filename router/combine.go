package router

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/hedge"
	"github.com/trafficshift/trafficshift/internal/member"
)

// Member is one of the routers that Combine drives.
type Member struct {
	// Name stands for the member in errors and messages.
	Name   string
	Router Router
}

// MemberError says which member of a combination failed.
type MemberError struct {
	Member string
	Err    error
}

// Error returns "member: error".
func (e *MemberError) Error() string { return e.Member + ": " + e.Err.Error() }

// Unwrap returns the member's error.
func (e *MemberError) Unwrap() error { return e.Err }

// Combine returns a Router that drives several as one: a mesh and an ingress, two clusters,
// or two providers during a migration.
//
// A Traffic that any member refuses is written to none, unless it is a way out. Each
// member still diverts from its empty backends. A member that fails in another way, as when its
// cluster is down, does not stop the rest; its error is a *MemberError. No member removes or
// retargets a Service or a subset that another still routes to, or might.
func Combine(members ...Member) (Router, error) {
	if len(members) == 0 {
		return nil, invalid("members", "there are none")
	}
	for i, member := range members {
		taken := slices.ContainsFunc(members[:i], func(other Member) bool { return other.Name == member.Name })
		if member.Router == nil || member.Name == "" || taken {
			return nil, invalid(fmt.Sprintf("members[%d]", i), "it needs a Router, and a Name of its own")
		}
	}
	return combined(slices.Clone(members)), nil
}

type combined []Member

// each visits every member, whichever fail.
func (c combined) each(visit func(Member) error) error {
	var errs []error
	for _, member := range c {
		if err := visit(member); err != nil {
			errs = append(errs, &MemberError{member.Name, err})
		}
	}
	return errors.Join(errs...)
}

func (c combined) Validate(want Traffic) error {
	return c.each(func(m Member) error { return m.Router.Validate(want) })
}

func (c combined) Plan(ctx context.Context, want Traffic) (diff.Plan, error) {
	return c.plan(func(r Router) (diff.Plan, error) { return r.Plan(ctx, want) })
}

func (c combined) PlanFinalize(ctx context.Context, opts ...Option) (diff.Plan, error) {
	return c.plan(func(r Router) (diff.Plan, error) { return PlanFinalize(ctx, r, opts...) })
}

func (c combined) plan(planOf func(Router) (diff.Plan, error)) (diff.Plan, error) {
	var all diff.Plan
	err := c.each(func(m Member) error {
		plan, err := planOf(m.Router)
		all = append(all, plan...)
		return err
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

func (c combined) Apply(ctx context.Context, want Traffic, opts ...Option) (result Result, _ error) {
	ctx, outer := member.Take[Observation](ctx)
	apply := func(ctx context.Context, m Member, want Traffic, divertOnly bool) (Result, error) {
		return m.Router.Apply(member.With(ctx, c.roleOf(m, outer, divertOnly)), want, opts...)
	}
	defer c.hedge(ctx, &result, func(ctx context.Context, m Member) (Result, error) {
		if seen, err := m.Router.Observe(ctx); err != nil || seen.Asked == nil || !want.Aborts(*seen.Asked) {
			return Result{}, err
		}
		return apply(ctx, m, want, true)
	})()
	asked := map[string]*Traffic{}
	aborts := false
	for _, m := range c {
		if seen, err := m.Router.Observe(ctx); err == nil && seen.Asked != nil {
			asked[m.Name] = seen.Asked
			aborts = aborts || want.Aborts(*seen.Asked) && !seen.Asked.Aborts(want)
		}
	}
	var refusal error
	if !aborts {
		if refusal = c.Validate(want); refusal == nil {
			refusal = c.refusal(ctx, want, asked)
		}
	}
	if refusal == nil {
		return c.drive(func(m Member) (Result, error) { return apply(ctx, m, want, false) })
	}
	diverted, err := c.drive(func(m Member) (Result, error) {
		switch last := asked[m.Name]; {
		case last == nil:
			return Result{}, nil
		case last.Equal(want): // It has begun, perhaps an abort, and may finish.
			return apply(ctx, m, want, false)
		default:
			return apply(ctx, m, *last, true)
		}
	})
	return Result{Changes: diverted.Changes, Drift: diverted.Drift, Warnings: diverted.Warnings}, errors.Join(refusal, err)
}

// hedge has each member take the way out by itself, beside a call that is slow, so that one which hangs delays no other.
// stop adds their writes to the call's result. Their errors are left for the call itself to meet.
func (c combined) hedge(ctx context.Context, total *Result, wayOut func(context.Context, Member) (Result, error)) (stop func()) {
	results := make([]Result, len(c))
	stopAll := hedge.Start(ctx, len(c), func(ctx context.Context, i int) {
		results[i], _ = wayOut(ctx, c[i])
	})
	return func() {
		stopAll()
		for _, result := range results {
			total.Changes, total.Drift = append(total.Changes, result.Changes...), append(total.Drift, result.Drift...)
		}
	}
}

// refusal asks the members that have not accepted want yet. Some refusals depend on the live
// objects, and only a plan finds those.
func (c combined) refusal(ctx context.Context, want Traffic, asked map[string]*Traffic) error {
	return c.each(func(m Member) error {
		if last := asked[m.Name]; last != nil && last.Equal(want) {
			return nil
		}
		_, err := m.Router.Plan(member.With(ctx, member.Role[Observation]{BeforeApply: true}), want)
		if slices.ContainsFunc([]error{ErrInvalid, ErrUnsupported, ErrNoRoute, ErrOwned}, func(kind error) bool { return errors.Is(err, kind) }) {
			return err
		}
		return nil
	})
}

func (c combined) Finalize(ctx context.Context, opts ...Option) (result Result, _ error) {
	ctx, outer := member.Take[Observation](ctx)
	finalize := func(ctx context.Context, m Member) (Result, error) {
		return m.Router.Finalize(member.With(ctx, c.roleOf(m, outer, false)), opts...)
	}
	defer c.hedge(ctx, &result, finalize)()
	return c.drive(func(m Member) (Result, error) { return finalize(ctx, m) })
}

func (c combined) drive(call func(Member) (Result, error)) (Result, error) {
	total := Result{Done: true, Settled: true, Reason: ReasonDone, Message: "Every member is done."}
	var worst int
	err := c.each(func(m Member) error {
		result, err := call(m)
		total.Changes = append(total.Changes, result.Changes...)
		total.Drift = append(total.Drift, result.Drift...)
		total.Warnings = withNew(total.Warnings, result.Warnings)
		if err != nil {
			return err
		}
		total.Done, total.Settled = total.Done && result.Done, total.Settled && result.Settled
		if !result.Done && (total.RequeueAfter == 0 || result.RequeueAfter < total.RequeueAfter) {
			total.RequeueAfter = result.RequeueAfter
		}
		if rank := severity(result); rank > worst {
			worst = rank
			total.Reason, total.Backend, total.Message = result.Reason, result.Backend, m.Name+": "+result.Message
		}
		return nil
	})
	if err != nil {
		return Result{Changes: total.Changes, Drift: total.Drift, Warnings: total.Warnings}, err
	}
	return total, nil
}

func severity(r Result) int {
	switch {
	case !r.Settled:
		return 3
	case !r.Done:
		return 2
	case r.Reason != ReasonDone:
		return 1
	}
	return 0
}

// roleOf lets a member ask about the others when, and only when, it is about to remove something. outer is
// the combination's own role, if it is a member of another.
func (c combined) roleOf(self Member, outer member.Role[Observation], divertOnly bool) member.Role[Observation] {
	return member.Role[Observation]{DivertOnly: divertOnly || outer.DivertOnly, Peers: func(ctx context.Context) (peers []Observation, err error) {
		if outer.Peers != nil {
			if peers, err = outer.Peers(ctx); err != nil {
				return nil, err
			}
		}
		err = c.each(func(m Member) error {
			if m.Name == self.Name {
				return nil
			}
			seen, err := m.Router.Observe(ctx)
			peers = append(peers, seen)
			return err
		})
		return peers, err
	}}
}

// Observe reports Asked only when the members that have a record agree on it.
func (c combined) Observe(ctx context.Context) (Observation, error) {
	var all Observation
	agreed := true
	err := c.each(func(m Member) error {
		seen, err := m.Router.Observe(ctx)
		if seen.Asked != nil {
			agreed = agreed && (all.Asked == nil || all.Asked.Equal(*seen.Asked))
			all.Asked = seen.Asked
		}
		all.Routes = append(all.Routes, seen.Routes...)
		all.Draining = append(all.Draining, seen.Draining...)
		return err
	})
	if !agreed {
		all.Asked = nil
	}
	return all, err
}
