package router

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/trafficshift/trafficshift/diff"
)

// Report is what Preflight has found.
type Report struct {
	// Routes are the configured route objects that exist and may be read, or that are generated.
	Routes []ServedRoute
	// Guards are the policies that attach to those, or to the backends.
	Guards []diff.Ref
	// Neighbours are other people's route objects that the Traffic had to be checked against.
	Neighbours []diff.Ref
	// MissingRights are all that a rollout would lack, from its first Apply to Finalize.
	MissingRights []Right
	// Refusal is the error that Apply would give now, or nil. While a right is missing, it may hide another.
	Refusal error
}

// OK reports whether nothing is known to be in a rollout's way.
func (r Report) OK() bool { return r.Refusal == nil && len(r.MissingRights) == 0 }

// ServedRoute says who serves a route object.
type ServedRoute struct {
	Object diff.Ref
	// Proxy is a controller's name, or the provider's if it has only one proxy.
	Proxy    string
	Features Feature
	// Settle is how long it is given to learn of a change.
	Settle time.Duration
}

// Right is one rule of a Kubernetes role.
type Right struct {
	// Namespace is empty for a rule of a ClusterRole.
	Namespace          string
	APIGroup, Resource string
	Verbs              []string
	// InWorkloads is set if it is needed in the cluster of the Services and Pods, and that is not the cluster of the routes.
	InWorkloads bool
}

// Preflight asks whether a rollout of a Traffic could go ahead. It writes nothing, and needs no pods. Give it the step that asks for
// the most. The error is for a failure to find out. A Router that wraps another needs a method of this name, or gives ErrUnsupported.
func Preflight(ctx context.Context, r Router, want Traffic) (Report, error) {
	checker, can := r.(interface {
		Preflight(ctx context.Context, want Traffic) (Report, error)
	})
	if !can {
		return Report{}, &Error{Kind: ErrUnsupported, Message: "this router has no preflight"}
	}
	return checker.Preflight(ctx, want)
}

func (c combined) Preflight(ctx context.Context, want Traffic) (all Report, _ error) {
	err := c.each(func(m Member) error {
		report, err := Preflight(ctx, m.Router, want)
		all.Routes = append(all.Routes, report.Routes...)
		all.Guards, all.Neighbours = withNew(all.Guards, report.Guards), withNew(all.Neighbours, report.Neighbours)
		for _, right := range report.MissingRights {
			all.MissingRights = withRight(all.MissingRights, right)
		}
		if report.Refusal != nil {
			all.Refusal = errors.Join(all.Refusal, &MemberError{m.Name, report.Refusal})
		}
		return err
	})
	return all, err
}

// withRight adds a right's verbs to those for the same resource, if there are any.
func withRight(rights []Right, right Right) []Right {
	at := slices.IndexFunc(rights, func(r Right) bool {
		return r.Namespace == right.Namespace && r.APIGroup == right.APIGroup && r.Resource == right.Resource && r.InWorkloads == right.InWorkloads
	})
	if at < 0 {
		return append(rights, right)
	}
	rights[at].Verbs = withNew(slices.Clip(rights[at].Verbs), right.Verbs)
	return rights
}
