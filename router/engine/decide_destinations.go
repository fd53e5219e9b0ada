package engine

import (
	"context"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/binding"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/safety"
	"github.com/trafficshift/trafficshift/internal/wait"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// destinationDecisions says which subsets, Services and the like are to exist now.
type destinationDecisions[B any] struct {
	// needed is in the order of writing: lowest layer first.
	needed []neededObject[B]
	// notRetargeted lists the wanted backends whose Service may not select their revision yet.
	notRetargeted []int
	// parts are all of ours, as they will be once the needed objects are written.
	parts []record.Part
}

// neededObject is a Support, and our claim on it.
type neededObject[B any] struct {
	support driver.Support[B]
	claim   claim
	// parts are ours in it: those of the Support, and earlier ones that have yet to be removed.
	parts []record.Part
	drift string
}

func (d destinationDecisions[B]) needs(ref diff.Ref) bool {
	return slices.ContainsFunc(d.needed, func(n neededObject[B]) bool { return n.support.Ref == ref })
}

func decideDestinations[B any](ctx context.Context, snap *snapshot[B], look *lookups[B], usage safety.Usage, routeClaims []claim) (d destinationDecisions[B], waits []wait.Wait, _ error) {
	if alone := snap.goal.alone; alone != nil && !alone.movesStable {
		d, err := destinationsAsTheyAre(ctx, snap)
		return d, nil, err
	}
	backends, err := neededBackends(ctx, snap, look)
	if err != nil {
		return d, nil, err
	}
	supports, err := supportsFor(ctx, snap, backends)
	if err != nil {
		return d, nil, err
	}
	blocked, waits, err := blockedServices(ctx, snap, look, usage, supports)
	if err != nil {
		return d, nil, err
	}
	if len(blocked) > 0 {
		isBlocked := func(b router.Backend) bool { return slices.Contains(blocked, b.Service) }
		if supports, err = supportsFor(ctx, snap, slices.DeleteFunc(slices.Clone(backends), isBlocked)); err != nil {
			return d, nil, err
		}
	}
	for _, service := range blocked {
		if i := slices.IndexFunc(snap.backends.Wanted.Backends, func(b router.Backend) bool { return b.Service == service }); i >= 0 {
			d.notRetargeted = append(d.notRetargeted, i)
		}
	}
	for _, support := range supports {
		needed, settling, err := claimSupport(ctx, snap, look, usage, routeClaims, support)
		if err != nil {
			return d, nil, err
		}
		d.needed, d.parts, waits = append(d.needed, needed), append(d.parts, needed.parts...), append(waits, settling...)
	}
	for _, object := range snap.destinations {
		if !d.needs(object.Ref) {
			d.parts = append(d.parts, snap.view.ClaimsOn(object.Ref).Mine.GetParts()...)
		}
	}
	for i, part := range d.parts {
		if usage.HasSettled(part) {
			d.parts[i].Since = 0
		}
	}
	return d, waits, nil
}

// destinationsAsTheyAre is decideDestinations for an evaluation that leaves them all alone.
func destinationsAsTheyAre[B any](ctx context.Context, snap *snapshot[B]) (d destinationDecisions[B], _ error) {
	d.parts = snap.backends.Wanted.Parts
	for i, b := range snap.backends.Wanted.Backends {
		selects, err := selectsRevision(ctx, snap, b)
		if err != nil {
			return d, err
		}
		if !selects {
			d.notRetargeted = append(d.notRetargeted, i)
		}
	}
	return d, nil
}

// neededBackends returns the wanted backends, and one with Pin and no Revision for each Service
// whose selector is to be restored ahead of the routes.
func neededBackends[B any](ctx context.Context, snap *snapshot[B], look *lookups[B]) ([]router.Backend, error) {
	backends := make([]router.Backend, 0, len(snap.backends.Wanted.Backends))
	for i, b := range snap.backends.Wanted.Backends {
		b.Pin = b.Pin && len(b.Revision) > 0
		backends = appendSubsets(backends, snap, i, b)
	}
	for _, part := range snap.backends.Wanted.Parts {
		if !part.IsPin() || len(part.Backend.Revision) == 0 {
			continue
		}
		service := part.Backend.Service
		var unpin bool
		if i := slices.IndexFunc(backends, func(b router.Backend) bool { return b.Service == service }); i >= 0 {
			unpin = !backends[i].Pin && backends[i].CloneOf == ""
			if backends[i].Pin && pinsWaitForARoute(snap, part.Backend, backends[i]) {
				backends, unpin = slices.Delete(backends, i, i+1), true
			}
		} else if _, stays := snap.stayingPin(service); !stays && snap.goal.mode == modeFinalize && len(snap.routeObjects) > 0 {
			var err error
			if unpin, err = pinBlocksRestoring(ctx, snap, look, service); err != nil {
				return nil, err
			}
		}
		if unpin {
			backends = append(backends, router.Backend{Service: service, Pin: true})
		}
	}
	return backends, nil
}

// appendSubsets appends a wanted backend or, if it is a subset, one for each set of labels that the
// selected routes need it with.
func appendSubsets[B any](backends []router.Backend, snap *snapshot[B], index int, b router.Backend) []router.Backend {
	wanted, first := snap.backends.Wanted, len(backends)
	if !wanted.Limits.IsSubset(b) {
		return append(backends, b)
	}
	var entries []pool.Entry
	for _, o := range snap.routeObjects {
		for _, route := range o.managed {
			if !route.Selected {
				continue
			}
			entries, _ = pool.Spreader{Backends: snap.backends}.Placement(entries[:0], route, index) // Only Derive can fail.
			for _, e := range entries {
				b.Revision = e.Backend.Revision
				if !slices.ContainsFunc(backends[first:], b.Equal) {
					backends = append(backends, b)
				}
			}
		}
	}
	if len(backends) == first {
		return append(backends, b)
	}
	return backends
}

// pinsWaitForARoute reports whether a route that is being handed back uses a subset that the next pin
// leaves out, and can go back only to one that the present pin leaves out. Neither could move first,
// so the Service is unpinned in between.
func pinsWaitForARoute[B any](snap *snapshot[B], present, next router.Backend) bool {
	limits := snap.backends.Wanted.Limits
	onlyUnder := func(e pool.Entry, pin, other router.Backend) bool {
		return e.Backend.Service == pin.Service && pool.Disjoint(e.Backend.Revision, other.Revision) && !pool.Disjoint(e.Backend.Revision, pin.Revision)
	}
	for _, o := range snap.routeObjects {
		for _, route := range o.managed {
			uses := slices.ContainsFunc(route.Entries, func(e pool.Entry) bool { return route.LiveWeight(e, limits) > 0 && onlyUnder(e, present, next) })
			returns := slices.ContainsFunc(route.Entries, func(e pool.Entry) bool { return route.RestoredWeight(e, limits) > 0 && onlyUnder(e, next, present) })
			if !route.Selected && uses && returns {
				return true
			}
		}
	}
	return false
}

// pinBlocksRestoring reports whether a route could not go back to a pinned Service as the user wrote
// it, for want of pods. Finalize then unpins first, and otherwise last.
func pinBlocksRestoring[B any](ctx context.Context, snap *snapshot[B], look *lookups[B], service string) (bool, error) {
	probes := []router.Probe{{Backend: router.Backend{Service: service}}}
	for _, o := range snap.routeObjects {
		for _, route := range o.managed {
			for _, e := range route.Entries {
				if e.Backend.Service == service && route.RestoredWeight(e, snap.backends.Wanted.Limits) > 0 && !e.Undefined {
					probes = append(probes, router.Probe{Backend: e.Address(), Port: e.Backend.Port})
				}
			}
		}
	}
	for _, probe := range probes {
		if health, err := look.Health(ctx, probe); err != nil || health == router.Empty {
			return err == nil, err
		}
	}
	return false, nil
}

// supportsFor asks the provider for the objects that backends need.
func supportsFor[B any](ctx context.Context, snap *snapshot[B], backends []router.Backend) (supports []driver.Support[B], _ error) {
	if snap.goal.mode != modeApply && len(backends) == 0 {
		return nil, nil
	}
	for _, destinations := range snap.config.Destinations {
		more, err := destinations.Add(ctx, snap.view, driver.Need{Want: snap.goal.traffic, Backends: backends})
		if err != nil {
			return nil, err
		}
		supports = append(supports, more...)
	}
	slices.SortStableFunc(supports, func(a, b driver.Support[B]) int { return snap.config.Layer(a.Ref.Kind) - snap.config.Layer(b.Ref.Kind) })
	return supports, nil
}

// blockedServices returns the Services whose selectors the supports would change too early.
func blockedServices[B any](ctx context.Context, snap *snapshot[B], look *lookups[B], usage safety.Usage, supports []driver.Support[B]) (blocked []string, waits []wait.Wait, _ error) {
	for _, support := range supports {
		live, err := snap.view.Get(ctx, support.Ref)
		if err != nil {
			return nil, nil, err
		}
		for _, i := range support.Changed {
			part := binding.RecordPart(support.Parts[i])
			if live == nil || !part.SetsSelector() {
				continue
			}
			if snap.goal.alone != nil && part.Backend.Service != snap.goal.traffic.Stable.Service {
				blocked = append(blocked, part.Backend.Service) // A canary's new revision is no way out.
				continue
			}
			why, err := usage.Retarget(ctx, look, part)
			if err != nil {
				return nil, nil, err
			}
			if why != nil {
				blocked, waits = append(blocked, part.Backend.Service), append(waits, *why)
			}
		}
	}
	return blocked, waits, nil
}
