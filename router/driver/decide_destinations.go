package driver

import (
	"context"
	"fmt"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/safety"
	"github.com/trafficshift/trafficshift/internal/wait"
	"github.com/trafficshift/trafficshift/router"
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
	support Support[B]
	claim   claim
	// parts are ours in it: those of the Support, and earlier ones that have yet to be removed.
	parts []record.Part
	drift string
}

func (d destinationDecisions[B]) needs(ref diff.Ref) bool {
	return slices.ContainsFunc(d.needed, func(n neededObject[B]) bool { return n.support.Ref == ref })
}

func decideDestinations[B any](ctx context.Context, snap *snapshot[B], look *lookups[B], usage safety.Usage, routeClaims []claim) (d destinationDecisions[B], waits []wait.Wait, _ error) {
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
		needed, settling, err := claimSupport(ctx, snap, look, routeClaims, support)
		if err != nil {
			return d, nil, err
		}
		d.needed, d.parts, waits = append(d.needed, needed), append(d.parts, needed.parts...), append(waits, settling...)
	}
	for _, object := range snap.destinations {
		if !d.needs(object.Ref) {
			d.parts = append(d.parts, snap.view.claims(object.Ref).Mine.GetParts()...)
		}
	}
	return d, waits, nil
}

// neededBackends returns the wanted backends, and one with Pin and no Revision for each Service
// whose selector is to be restored ahead of the routes.
func neededBackends[B any](ctx context.Context, snap *snapshot[B], look *lookups[B]) ([]router.Backend, error) {
	backends := slices.Clone(snap.backends.Wanted.Backends)
	for i := range backends {
		backends[i].Pin = backends[i].Pin && len(backends[i].Revision) > 0
	}
	for _, part := range snap.backends.Wanted.Parts {
		if !part.IsPin() || len(part.Backend.Revision) == 0 {
			continue
		}
		service := part.Backend.Service
		var unpin bool
		if i := slices.IndexFunc(backends, func(b router.Backend) bool { return b.Service == service }); i >= 0 {
			unpin = !backends[i].Pin && backends[i].CloneOf == ""
		} else if snap.goal.mode == modeFinalize && len(snap.routeObjects) > 0 {
			// Finalize unpins last, unless the pin has no pods: the routes could then never go back to it.
			health, err := look.Health(ctx, router.Backend{Service: service}, 0)
			if err != nil {
				return nil, err
			}
			unpin = health == router.Empty
		}
		if unpin {
			backends = append(backends, router.Backend{Service: service, Pin: true})
		}
	}
	return backends, nil
}

// supportsFor asks the provider for the objects that backends need.
func supportsFor[B any](ctx context.Context, snap *snapshot[B], backends []router.Backend) (supports []Support[B], _ error) {
	if snap.goal.mode != modeApply && len(backends) == 0 {
		return nil, nil
	}
	for _, destinations := range snap.config.Destinations {
		more, err := destinations.Add(ctx, snap.view, Need{Want: snap.goal.traffic, Backends: backends})
		if err != nil {
			return nil, err
		}
		supports = append(supports, more...)
	}
	e := snap.view.engine
	slices.SortStableFunc(supports, func(a, b Support[B]) int { return e.layer(a.Ref.Kind) - e.layer(b.Ref.Kind) })
	return supports, nil
}

// blockedServices returns the Services whose selectors the supports would change too early.
func blockedServices[B any](ctx context.Context, snap *snapshot[B], look *lookups[B], usage safety.Usage, supports []Support[B]) (blocked []string, waits []wait.Wait, _ error) {
	for _, support := range supports {
		live, err := snap.view.Get(ctx, support.Ref)
		if err != nil {
			return nil, nil, err
		}
		for _, i := range support.Changed {
			part := recordPart(support.Parts[i])
			if live == nil || !part.SetsSelector() {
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

// claimSupport decides how a needed object is owned, and since when each of its parts has been settling.
func claimSupport[B any](ctx context.Context, snap *snapshot[B], look *lookups[B], routeClaims []claim, s Support[B]) (n neededObject[B], waits []wait.Wait, _ error) {
	live, err := snap.view.Get(ctx, s.Ref)
	if err != nil {
		return n, nil, err
	}
	if live != nil && live.Deleting && s.Generate {
		return n, nil, &router.Error{Kind: router.ErrRetry, Object: s.Ref, Message: "it is being deleted"}
	}
	n.support = s
	n.claim, err = decideClaim(ctx, snap, look, claimRequest{
		ref: s.Ref, generate: s.Generate, shared: s.Shared,
		outlived: func() (bool, error) { return outlived(ctx, snap, look, routeClaims, s.Parts) },
	})
	if err != nil {
		return n, nil, err
	}
	claims := snap.view.claims(s.Ref)
	n.parts = slices.Clone(claims.Mine.GetParts())
	for i := range s.Parts {
		part := recordPart(s.Parts[i])
		at := slices.IndexFunc(n.parts, part.SamePlace)
		if at < 0 {
			at, n.parts = len(n.parts), append(n.parts, record.Part{})
		}
		alreadyOurs, changed := n.parts[at].Backend.Equal(part.Backend), slices.Contains(s.Changed, i)
		switch {
		case changed && snap.timer.Settle > 0:
			part.Since = snap.timer.Start()
		case changed:
		case alreadyOurs:
			part.Since = n.parts[at].Since
		default:
			part.Since = writtenByOthers(claims, part)
		}
		if changed && alreadyOurs {
			n.drift = fmt.Sprintf("what we made for %s was changed or removed", part.Backend)
		}
		n.parts[at] = part
		if remaining := snap.timer.Remaining(part.Since); remaining > 0 {
			waits = append(waits, wait.Settling(part.Backend, remaining))
		}
	}
	return n, waits, nil
}

// writtenByOthers returns when another router wrote a part, which has to settle for us too.
func writtenByOthers(claims record.Claims, part record.Part) (since int64) {
	for _, other := range claims.Others {
		for _, theirs := range other.Parts {
			if part.SamePlace(theirs) {
				since = max(since, theirs.Since)
			}
		}
	}
	return since
}
