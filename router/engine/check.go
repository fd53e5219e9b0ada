package engine

import (
	"context"
	"maps"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/binding"
	"github.com/trafficshift/trafficshift/internal/gate"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// This file shows the gate what the objects say, before and after each write. It uses nothing that
// decide or build has worked out.

func gateRefusal(ref diff.Ref, problem string) error {
	return &router.Error{Kind: router.ErrRejected, Object: ref, Message: "the library's final check failed: " + problem}
}

// checkBatch refuses a batch if any one of its writes would move requests from pods that serve to
// none, or take away a destination that a route names.
func checkBatch[B any](ctx context.Context, snap *snapshot[B], look *lookups[B], batch []write[B]) error {
	if snap.goal.force || snap.goal.dryRun {
		return nil
	}
	r := &resolver[B]{snap: snap, look: look}
	var undo []func()
	defer func() {
		for _, f := range slices.Backward(undo) {
			f()
		}
	}()
	// atFirst has the routes that a route object had before the batch wrote it.
	atFirst := map[diff.Ref][]gate.Route{}
	for _, w := range batch {
		ref := w.step.Object
		// A new object has no requests to move unless it is a companion, and a record moves none.
		if snap.view.Loaded(ref) == nil && !snap.view.IsCompanion(ref) || w.after != nil && len(w.step.Changes) == 0 {
			continue
		}
		affected, err := r.affectedBy(ctx, w)
		if err != nil {
			return err
		}
		r.afterWrite = false
		before, err := r.routes(ctx, affected)
		if err != nil {
			return err
		}
		undo = append(undo, snap.view.Suppose(ref, w.after))
		r.afterWrite = true
		after, err := r.routes(ctx, affected)
		if err != nil {
			return err
		}
		problem := gate.Check(before, after, roundingOf(snap.config.Limits))
		if owner := snap.ownerOf(ref); problem != "" && owner != nil && atFirst[owner.ref] != nil {
			// The two writes are one change, which may have been better for a moment than it ends up.
			problem = gate.Check(atFirst[owner.ref], after, roundingOf(snap.config.Limits))
		}
		if problem != "" {
			return gateRefusal(ref, problem)
		}
		if snap.config.Accompanier != nil {
			atFirst[ref] = before
		}
	}
	return nil
}

// roundingOf returns the fraction by which the weights that a provider allows may miss a split.
func roundingOf(limits pool.Limits) float64 {
	if limits.MaxTotal > 0 || limits.MaxWeight > 0 && limits.MaxWeight < pool.Whole {
		return 0.01
	}
	return 2.0 / pool.Whole
}

// resolver works out which pods the targets of routes reach.
type resolver[B any] struct {
	snap *snapshot[B]
	look *lookups[B]
	// live has our Services as they really are, while the View shows writes to destinations that have
	// not been made. It is nil for a batch of routes.
	live map[string]driver.Service
	// afterWrite is set while the View shows the write that is being judged.
	afterWrite bool
}

// isOurs reports whether a Service is one that we route to, or have pinned or cloned.
func (r *resolver[B]) isOurs(service string) bool {
	return slices.ContainsFunc(r.snap.backends.All, func(b router.Backend) bool { return b.Service == service }) ||
		slices.ContainsFunc(r.snap.backends.Wanted.Parts, func(part record.Part) bool { return part.Backend.Service == service })
}

// affectedBy returns the route objects whose requests a write could move.
func (r *resolver[B]) affectedBy(ctx context.Context, w write[B]) (refs []diff.Ref, _ error) {
	view := r.snap.view
	if owner := r.snap.ownerOf(w.step.Object); owner != nil {
		return []diff.Ref{owner.ref}, nil
	}
	if view.IsCompanion(w.step.Object) {
		return nil, nil // Its route object is gone.
	}
	if view.Config.HoldsRoutes(w.step.Object.Kind) {
		return []diff.Ref{w.step.Object}, nil
	}
	if r.live == nil {
		r.live = map[string]driver.Service{}
		services := slices.Clone(r.snap.backends.Wanted.Backends)
		for _, part := range r.snap.backends.Wanted.Parts {
			services = append(services, part.Backend)
		}
		for _, b := range services {
			service, err := view.Service(ctx, b.Service)
			if err != nil {
				return nil, err
			}
			r.live[b.Service] = service
		}
	}
	for _, o := range r.snap.routeObjects {
		refs = append(refs, o.ref)
	}
	// Other people's routes are known if the write has called for a look at them.
	for _, references := range r.look.references {
		for _, reference := range references {
			refs = append(refs, reference.Object)
		}
	}
	slices.SortFunc(refs, binding.CompareRefs)
	return slices.Compact(refs), nil
}

// routes resolves the routes of objects, as the View shows them now.
func (r *resolver[B]) routes(ctx context.Context, refs []diff.Ref) ([]gate.Route, error) {
	all, err := r.servicesAsRoutes(ctx)
	if err != nil {
		return nil, err
	}
	for _, ref := range refs {
		object := r.snap.view.Loaded(ref)
		if object == nil {
			continue
		}
		routes, err := r.snap.config.Provider.Routes(ctx, r.snap.view, object)
		if err != nil {
			return nil, err
		}
		names, taken := newRouteNamer(r.snap, ref), map[string]bool{}
		for _, route := range routes {
			if !slices.ContainsFunc(route.Targets, func(t driver.Target) bool { return r.isOurs(t.Backend.Service) }) && len(route.Mirrors) == 0 {
				continue
			}
			resolved, judged := names.next(route)
			resolved.WrittenSingly = r.snap.config.Unversioned
			if resolved.Targets, err = r.targets(ctx, route); err != nil {
				return nil, err
			}
			// Of two copies for the same requests, only the first gets any.
			if judged && !taken[resolved.ID] {
				all, taken[resolved.ID] = append(all, resolved), true
			}
		}
	}
	return all, nil
}

// servicesAsRoutes stands in for the clients of a Service that use no route that we know of.
func (r *resolver[B]) servicesAsRoutes(ctx context.Context) (all []gate.Route, _ error) {
	for _, name := range slices.Sorted(maps.Keys(r.live)) {
		target, err := r.target(ctx, driver.Target{Backend: router.Backend{Service: name}}, 1)
		if err != nil {
			return nil, err
		}
		if !target.Gone {
			all = append(all, gate.Route{ID: name, Name: "to Service " + name, Family: name, Targets: []gate.Target{target}})
		}
	}
	return all, nil
}

func (r *resolver[B]) targets(ctx context.Context, route driver.Route) (targets []gate.Target, _ error) {
	limits := r.snap.backends.Wanted.Limits
	for _, t := range route.Targets {
		target, err := r.target(ctx, t, limits.Effective(t.Weight, len(route.Targets)))
		if err != nil {
			return nil, err
		}
		targets = append(targets, target)
	}
	// A mirror's destination must go on existing, but it has no share of the responses.
	for _, mirror := range route.Mirrors {
		target, err := r.target(ctx, mirror.Target, 0)
		if err != nil {
			return nil, err
		}
		targets = append(targets, target)
	}
	return targets, nil
}

// target resolves one target. Its pods are asked about only if a request depends on them.
func (r *resolver[B]) target(ctx context.Context, t driver.Target, weight int64) (out gate.Target, err error) {
	name := t.Backend.Service
	out = gate.Target{Name: binding.PoolTarget(t).Key(), Weight: weight, Required: t.Required}
	if !r.isOurs(name) {
		return out, nil
	}
	live, supposing := r.live[name]
	now := live
	if supposing {
		if now, err = r.snap.view.Service(ctx, name); err != nil {
			return out, err
		}
	}
	// What a template does to its own subsets is the caller's wish.
	ourSubset := slices.ContainsFunc(r.snap.backends.Wanted.Parts, func(part record.Part) bool { return part.Subset != "" && part.NamedBy(name, t.Subset) })
	out.Gone = t.Undefined && (r.live == nil || ourSubset || !r.afterWrite) || now.Missing && !live.Missing
	if out.Gone || t.Undefined || weight == 0 && !t.Required {
		return out, nil
	}
	if !maps.Equal(now.Selector, live.Selector) {
		out.Health, err = r.healthOnceRetargeted(ctx, t, live, now)
		return out, err
	}
	out.Health, err = r.health(ctx, t)
	return out, err
}

// health asks about a target's pods. A wanted backend is named as the caller named it, since their
// Readiness may go by that.
func (r *resolver[B]) health(ctx context.Context, t driver.Target) (router.Health, error) {
	wanted := r.snap.backends.Wanted
	probe := router.Probe{Backend: binding.PoolTarget(t).Address(), Port: t.Backend.Port}
	for _, b := range wanted.Backends {
		if !wanted.Limits.Address(b).Equal(probe.Backend) {
			continue
		}
		inPlace, err := selectsRevision(ctx, r.snap, b)
		if err != nil {
			return "", err
		}
		if inPlace {
			probe.Backend = b
		}
		break
	}
	return r.look.Health(ctx, probe)
}

// healthOnceRetargeted asks about the pods that a target would reach if its Service had a new selector.
func (r *resolver[B]) healthOnceRetargeted(ctx context.Context, t driver.Target, live, next driver.Service) (router.Health, error) {
	subset := t.Backend.Revision
	if pool.Disjoint(subset, next.Selector) {
		return router.Empty, nil
	}
	if pool.Contains(live.Selector, next.Selector) {
		return "", nil // It selects all that it did, so it cannot have fewer pods.
	}
	pods := router.Backend{Service: t.Backend.Service, Pin: true, Revision: maps.Clone(next.Selector)}
	maps.DeleteFunc(pods.Revision, func(key, value string) bool { return next.UserSelector[key] == value && live.Selector[key] == value })
	for _, b := range r.snap.backends.Wanted.Backends {
		if b.Service == pods.Service && (b.Pin || b.CloneOf != "") && maps.Equal(pool.Merged(next.UserSelector, b.Revision), next.Selector) && len(b.Revision) > 0 {
			pods = b
		}
	}
	if len(subset) > 0 {
		pods.Revision = pool.Merged(pods.Revision, subset)
	}
	return r.look.Health(ctx, router.Probe{Backend: pods, Port: t.Backend.Port})
}
