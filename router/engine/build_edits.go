package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/binding"
	"github.com/trafficshift/trafficshift/internal/match"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/safety"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// routeEditor works out the targets and the copies of one object's routes.
type routeEditor struct {
	ref               diff.Ref
	provider, claimID string
	spreader          pool.Spreader
	features          safety.Features
	// mayRound is set where any step toward safety is better than none.
	mayRound bool
	// stayOut are the omitted targets that cannot be listed again yet.
	stayOut []idleEntry
}

func newRouteEditor[B any](ctx context.Context, snap *snapshot[B], o *routeObject[B], features safety.Features, stayOut []idleEntry) routeEditor {
	return routeEditor{
		ref: o.ref, provider: snap.config.ProviderName, claimID: snap.config.Identity.ID,
		spreader: spreaderFor(ctx, snap, o), features: features, mayRound: snap.goal.alone != nil, stayOut: stayOut,
	}
}

// editedRoute is one of the user's routes under a split.
type editedRoute struct {
	layout pool.Layout
	copies []plannedCopy
	// used lists the targets that get traffic from the route itself.
	used []pool.Target
}

// plannedCopy is a route to generate, and the targets that would get traffic from it.
type plannedCopy struct {
	driver.Copy
	used []pool.Target
}

func (e editedRoute) publicCopies() (copies []driver.Copy) {
	for _, c := range e.copies {
		copies = append(copies, c.Copy)
	}
	return copies
}

func (r routeEditor) edit(route *pool.Managed, split safety.RouteSplit, dropIdle bool) (edited editedRoute, err error) {
	limits := r.spreader.Backends.Wanted.Limits
	if edited.layout, err = r.spread(route, split.Shares, split.Exact); err != nil {
		return edited, err
	}
	if dropIdle && edited.layout.Total != 0 {
		edited.layout = edited.layout.WithoutIdle()
	}
	if limits.OmitsIdle {
		isRestored := !route.Selected && edited.layout.Total == 0
		edited.layout = edited.layout.Omitting(func(e pool.Entry) bool { return !isRestored || slices.Contains(r.stayOut, idleEntry{route, e.ID}) })
	}
	entries := edited.layout.Entries
	for _, e := range entries {
		if e.InPool && limits.Effective(e.Weight, len(entries)) > 0 {
			edited.used = append(edited.used, e.Target)
		}
	}
	for _, class := range split.Copies {
		c, used, err := r.copyFor(route, class)
		if err != nil {
			return edited, err
		}
		if class.Class.Kind != match.Remaining || editsOrMirrors(c) {
			edited.copies = append(edited.copies, plannedCopy{c, used})
		}
	}
	return edited, nil
}

// editsOrMirrors reports whether a copy does anything that its source does not.
func editsOrMirrors(c driver.Copy) bool {
	return len(c.Mirrors) > 0 || c.Sticky != nil || slices.ContainsFunc(c.Targets, func(t driver.Target) bool { return !t.RequestHeaders.IsZero() || !t.ResponseHeaders.IsZero() })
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
func (r routeEditor) copyFor(route *pool.Managed, split safety.CopySplit) (c driver.Copy, used []pool.Target, _ error) {
	layout, err := r.spread(route, split.Shares, split.Exact)
	if err != nil {
		return c, nil, err
	}
	c = driver.Copy{Name: route.CopyName(r.claimID, split.Class.Name), When: split.Class.When}
	if split.SetsCookie && r.spreader.Backends.Wanted.Limits.NativeSticky {
		c.Sticky, split.SetsCookie = r.features.Sticky, false
	}
	for _, e := range layout.WithoutIdle().Entries {
		target := binding.PublicTarget(e)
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
		c.Mirrors, used = append(c.Mirrors, driver.Mirror{Target: binding.PublicTarget(e), Percent: canary.Mirror.Percent}), append(used, e.Target)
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
