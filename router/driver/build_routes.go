package driver

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/match"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/safety"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// rendered is a route object's content under some routing.
type rendered[B any] struct {
	body B
	// routes says how to undo it.
	routes []record.Route
	// used lists the targets that get traffic.
	used []pool.Target
	// copies is a digest of the generated routes in body.
	copies record.Digest
}

// renderSafely renders what is safe now. What was asked for is rendered too, even while it has to
// wait, so that it is refused now or never.
func renderSafely[B any](ctx context.Context, snap *snapshot[B], o *routeObject[B], c claim, decision safety.Decision) (rendered[B], error) {
	// A generated object that is deleted whole needs no idle targets to restore weights to.
	dropIdle := o.generated() && c.decision.Strategy != ownership.Shared
	if snap.goal.wayOut != nil {
		return render(ctx, snap, o, decision.Safe, dropIdle)
	}
	asked, err := render(ctx, snap, o, decision.Asked, dropIdle)
	if err != nil || !decision.HeldBack {
		return asked, err
	}
	if o.configured() {
		if err := snap.config.Store.Admit(&Object[B]{Ref: o.ref, Body: asked.body}); err != nil {
			return rendered[B]{}, err
		}
	}
	return render(ctx, snap, o, decision.Safe, dropIdle)
}

// render turns a routing into edits, and has the dialect make them.
func render[B any](ctx context.Context, snap *snapshot[B], o *routeObject[B], routing safety.Routing, dropIdle bool) (out rendered[B], err error) {
	editor := newRouteEditor(ctx, snap, o, routing.Features)
	edits := make([]Edit, 0, len(o.managed)+len(o.reading.Copies))
	if routing.LeavesCopies {
		out.used = slices.Clone(o.copyTargets)
	} else if !o.generated() {
		for _, earlier := range o.reading.Copies {
			edits = append(edits, Edit{Route: o.liveRoutes[earlier.Place], Drop: true})
		}
	}
	hasCopies := false
	for i, route := range o.managed {
		edited, err := editor.edit(route, routing.Routes[i], dropIdle)
		if err != nil {
			return out, err
		}
		edits = append(edits, Edit{Route: o.baseRoutes[route.Route.Place], Targets: publicTargets(edited.layout.Entries), Copies: edited.copies})
		out.used = append(out.used, edited.used...)
		if restored := !route.Selected && edited.layout.Total == 0 && len(edited.copies) == 0; !restored {
			out.routes = append(out.routes, edited.layout.Record(route))
		}
		hasCopies = hasCopies || len(edited.copies) > 0
	}
	if o.configured() && len(routing.Features.Classes) > 0 && !anyRouteCarriesRequests(snap) {
		return out, &router.Error{Kind: router.ErrUnsupported, Object: o.ref,
			Message: "only TCP and TLS routes lead to stable, and they cannot match, mirror, edit headers or stick"}
	}
	slices.SortFunc(edits, func(a, b Edit) int {
		return cmp.Or(cmp.Compare(a.Route.Section, b.Route.Section), a.Route.Index-b.Route.Index)
	})
	if out.body, err = snap.config.Dialect.Render(ctx, snap.view, o.base, edits); err != nil || !hasCopies {
		return out, err
	}
	out.copies, err = copiesDigest(ctx, snap, &Object[B]{Ref: o.ref, Body: out.body})
	return out, err
}

// anyRouteCarriesRequests reports whether any selected route carries requests rather than bytes.
func anyRouteCarriesRequests[B any](snap *snapshot[B]) bool {
	return slices.ContainsFunc(snap.routeObjects, func(o *routeObject[B]) bool {
		return slices.ContainsFunc(o.managed, func(m *pool.Managed) bool { return m.Selected && !m.Route.Opaque })
	})
}

// copiesDigest reads our generated routes back, since the dialect decides how many there are.
func copiesDigest[B any](ctx context.Context, snap *snapshot[B], object *Object[B]) (record.Digest, error) {
	routes, err := snap.config.Dialect.Routes(ctx, snap.view, object)
	notOurs := func(route pool.Route) bool { return pool.ClaimOfCopy(route.Name) != snap.view.engine.identity.ID }
	return pool.CopiesDigest(slices.DeleteFunc(poolRoutes(routes), notOurs)), err
}

// routeEditor works out the targets and the copies of one object's routes.
type routeEditor struct {
	ref               diff.Ref
	provider, claimID string
	spreader          pool.Spreader
	features          safety.Features
	// mayRound is set where any step toward safety is better than none.
	mayRound bool
}

func newRouteEditor[B any](ctx context.Context, snap *snapshot[B], o *routeObject[B], features safety.Features) routeEditor {
	return routeEditor{
		ref: o.ref, provider: snap.config.Provider, claimID: snap.view.engine.identity.ID,
		spreader: spreaderFor(ctx, snap, o), features: features, mayRound: snap.goal.wayOut != nil,
	}
}

// editedRoute is one of the user's routes under a split.
type editedRoute struct {
	layout pool.Layout
	copies []Copy
	// used lists the targets that get traffic from it or its copies.
	used []pool.Target
}

func (r routeEditor) edit(route *pool.Managed, split safety.RouteSplit, dropIdle bool) (edited editedRoute, err error) {
	if edited.layout, err = r.spread(route, split.Shares, split.Exact); err != nil {
		return edited, err
	}
	if dropIdle && edited.layout.Total != 0 {
		edited.layout = edited.layout.WithoutIdle()
	}
	entries := edited.layout.Entries
	for _, e := range entries {
		if e.InPool && r.spreader.Backends.Wanted.Limits.Effective(e.Weight, len(entries)) > 0 {
			edited.used = append(edited.used, e.Target)
		}
	}
	for _, class := range split.Copies {
		c, used, err := r.copyFor(route, class)
		if err != nil {
			return edited, err
		}
		edited.used = append(edited.used, used...)
		if class.Class.Kind != match.Remaining || editsOrMirrors(c) {
			edited.copies = append(edited.copies, c)
		}
	}
	return edited, nil
}

// editsOrMirrors reports whether a copy does anything that its source does not.
func editsOrMirrors(c Copy) bool {
	return len(c.Mirrors) > 0 || slices.ContainsFunc(c.Targets, func(t Target) bool { return !t.RequestHeaders.IsZero() || !t.ResponseHeaders.IsZero() })
}

func (r routeEditor) spread(route *pool.Managed, shares []int64, exact bool) (pool.Layout, error) {
	layout, err := r.spreader.Spread(route, shares)
	if err == nil && exact && layout.Rounded && !r.mayRound {
		err = &router.Error{Kind: router.ErrUnsupported, Object: r.ref, Field: route.Route.String(),
			Message: fmt.Sprintf("no weights that %s allows give exactly these shares, beside the route's other targets", r.provider)}
	}
	return layout, err
}

// copyFor returns the route to generate for a class of requests, and the targets that it uses.
func (r routeEditor) copyFor(route *pool.Managed, split safety.CopySplit) (c Copy, used []pool.Target, _ error) {
	layout, err := r.spread(route, split.Shares, split.Exact)
	if err != nil {
		return c, nil, err
	}
	c = Copy{Name: route.CopyName(r.claimID, split.Class.Name), When: split.Class.When}
	for _, e := range layout.WithoutIdle().Entries {
		target := publicTarget(e)
		if e.InPool {
			target.RequestHeaders, target.ResponseHeaders = r.headerEdits(e.BackendIndex, split.SetsCookie)
			used = append(used, e.Target)
		}
		c.Targets = append(c.Targets, target)
	}
	for i, canary := range r.features.Canaries {
		if !match.Mirrors(canary) || len(canary.Mirror.Match) > 0 && !split.Class.MeetsMirrorMatch {
			continue
		}
		e, err := r.spreader.MirrorEntry(route, r.features.Indexes[i])
		if err != nil {
			return c, nil, err
		}
		c.Mirrors, used = append(c.Mirrors, Mirror{publicTarget(e), canary.Mirror.Percent}), append(used, e.Target)
	}
	return c, used, nil
}

func (r routeEditor) headerEdits(backend int, setsCookie bool) (request, response router.HeaderEdits) {
	if i := slices.Index(r.features.Indexes, backend); i >= 0 {
		request, response = r.features.Canaries[i].RequestHeaders, r.features.Canaries[i].ResponseHeaders
	}
	if backends := r.spreader.Backends; setsCookie && backends.IsWanted(backend) {
		added := map[string]string{}
		maps.Copy(added, response.Add)
		added["set-cookie"] = match.SetCookie(*r.features.Sticky, backends.Wanted.Backends, backend)
		response.Add = added
	}
	return request, response
}
