package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/safety"
	"github.com/trafficshift/trafficshift/internal/view"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// Finalize has to end, and must not move requests to no pods. This file finds what it therefore leaves as it is.

// modeOfEnding returns a goal's mode. If the owner's deletion orphans its objects, they stay in effect.
func modeOfEnding[B any](ctx context.Context, view *view.View[B], g goal, routeObjects []foundObject, destinations []*driver.Object[B]) (mode, error) {
	if g.mode != modeFinalize {
		return g.mode, nil
	}
	refs := make([]diff.Ref, 0, len(routeObjects)+len(destinations))
	for _, found := range routeObjects {
		refs = append(refs, found.ref)
	}
	for _, d := range destinations {
		refs = append(refs, d.Ref)
	}
	for _, ref := range refs {
		if orphaned, err := view.IsOrphaned(ctx, ref); orphaned || err != nil {
			return modeKeep, err
		}
	}
	return modeFinalize, nil
}

// stayingPins returns the pins under which the user's own selector would have no pods. Each is to end with
// its revision's labels in place of the user's, but for a hash, which the next release would empty.
func stayingPins[B any](ctx context.Context, snap *snapshot[B], look *lookups[B]) (staying []record.Part, _ error) {
	if snap.goal.mode != modeFinalize || snap.goal.force {
		return nil, nil
	}
	for _, part := range snap.backends.Wanted.Parts {
		if !part.IsPin() || len(part.Backend.Revision) == 0 || pool.Contains(part.Backend.Revision, part.Displaced) {
			continue
		}
		users := router.Backend{Service: part.Backend.Service, Revision: part.Displaced, Pin: true}
		stays, err := isBetterLeftOn(ctx, look, router.Probe{Backend: router.Backend{Service: users.Service}}, router.Probe{Backend: users})
		if err != nil {
			return nil, err
		}
		if stays {
			part.Displaced = record.WithoutRevisionHashes(part.Backend.Revision)
			staying = append(staying, part)
		}
	}
	return staying, nil
}

// stayingPin returns how the pin of a Service is to end, if Finalize cannot undo it.
func (s *snapshot[B]) stayingPin(service string) (_ record.Part, stays bool) {
	at := slices.IndexFunc(s.stayingPins, func(part record.Part) bool { return part.Backend.Service == service })
	if at < 0 {
		return record.Part{}, false
	}
	return s.stayingPins[at], true
}

// isBetterLeftOn reports whether requests should stay on the promoted backend, and not go back to the user's.
// If neither serves, that is so when only the promoted one has pods that may come to.
func isBetterLeftOn[B any](ctx context.Context, look *lookups[B], promoted, users router.Probe) (bool, error) {
	if health, err := look.Health(ctx, users); err != nil || safety.Serves(health) {
		return false, err
	}
	if health, err := look.Health(ctx, promoted); err != nil || safety.Serves(health) {
		return err == nil, err
	}
	if has, err := look.hasPods(ctx, promoted.Backend); err != nil || !has {
		return false, err
	}
	has, err := look.hasPods(ctx, users.Backend)
	return !has, err
}

// leaveWhatCannotBeRestored changes what counts as the user's routes, where theirs would fail requests.
func leaveWhatCannotBeRestored[B any](ctx context.Context, snap *snapshot[B], look *lookups[B], o *routeObject[B]) error {
	if snap.goal.mode != modeFinalize || snap.goal.force || o.toBeDeleted() {
		return nil
	}
	limits := snap.backends.Wanted.Limits
	for _, route := range o.managed {
		if err := leaveOnPromoted(ctx, snap, look, route, o.claims.Mine); err != nil {
			return err
		}
		for _, e := range slices.Clone(route.Entries) {
			if !route.ReturnsIdle(e, limits) {
				continue
			}
			// A proxy that needs idle targets to be omitted fails a route that lists one without pods.
			health, err := look.Health(ctx, router.Probe{Backend: e.Address(), Port: e.Backend.Port})
			if err != nil {
				return err
			}
			if !safety.Serves(health) {
				route.LeaveOut(e.ID)
			}
		}
	}
	return nil
}

func leaveOnPromoted[B any](ctx context.Context, snap *snapshot[B], look *lookups[B], route *pool.Managed, mine *record.Record) error {
	if mine == nil || mine.Asked == nil {
		return nil
	}
	limits := snap.backends.Wanted.Limits
	probe := func(e pool.Entry) router.Probe { return router.Probe{Backend: e.Address(), Port: e.Backend.Port} }
	for i, users := range slices.Clone(route.Entries) {
		promoted := route.PromotedFor(users, record.Backends(mine.Asked)[0], limits)
		if !users.InPool || route.RestoredWeight(users, limits) == 0 || promoted < 0 || snap.isYetToBeUnpinned(users.Backend.Service) {
			continue
		}
		leaves := users.Undefined // A subset that does not exist has no pods.
		if !leaves {
			var err error
			if leaves, err = isBetterLeftOn(ctx, look, probe(route.Entries[promoted]), probe(users)); err != nil {
				return err
			}
		}
		if leaves {
			route.LeaveOn(i, promoted, limits)
		}
	}
	return nil
}

// isLeftInUse reports whether a route is being left on one of our subsets or clones.
func (s *snapshot[B]) isLeftInUse(part record.Part) bool {
	for _, o := range s.routeObjects {
		for _, route := range o.managed {
			usesIt := func(e pool.Entry) bool {
				return route.RestoredWeight(e, s.backends.Wanted.Limits) > 0 && part.NamedBy(e.Backend.Service, e.Subset)
			}
			if len(route.Left) > 0 && !part.IsPin() && slices.ContainsFunc(route.Entries, usesIt) {
				return true
			}
		}
	}
	return false
}

// isYetToBeUnpinned reports whether a Service is about to select other pods, so that it is too early to judge it.
func (s *snapshot[B]) isYetToBeUnpinned(service string) bool {
	_, stays := s.stayingPin(service)
	return !stays && slices.ContainsFunc(s.backends.Wanted.Parts, func(part record.Part) bool {
		return part.IsPin() && part.Backend.Service == service && (len(part.Backend.Revision) > 0 || s.timer.Remaining(part.Since) > 0)
	})
}

// left says in words what Finalize leaves different from how the user wrote it.
func (s *snapshot[B]) left() (messages []string) {
	for _, o := range s.routeObjects {
		messages = append(messages, s.leftIn(o)...)
	}
	for _, part := range s.stayingPins {
		left := router.Backend{Service: part.Backend.Service, Revision: part.Displaced}
		messages = append(messages, fmt.Sprintf("Service %s is left as %s, since its own selector has no ready endpoint.", left.Service, left))
	}
	return messages
}

// leftIn includes what earlier calls have left in an object, so that the one which is Done can say so.
func (s *snapshot[B]) leftIn(o *routeObject[B]) (messages []string) {
	if s.goal.mode != modeFinalize {
		return nil
	}
	if mine := o.claims.Mine; mine != nil {
		messages = slices.Clone(mine.Left)
	}
	for _, route := range o.managed {
		for _, what := range route.Left {
			messages = pool.AppendNew(messages, fmt.Sprintf("%s %s.", o.ref, what))
		}
	}
	return messages
}

// forgetOmitted returns content that no longer stores the omitted targets of some of our routes.
func forgetOmitted[B any](snap *snapshot[B], o *routeObject[B], body B, isLeft func(*pool.Managed) bool) (B, error) {
	var routes []uint64
	for _, route := range o.managed {
		if isLeft(route) {
			routes = append(routes, route.Route.Match)
		}
	}
	if len(routes) == 0 || snap.config.OmissionKeeper == nil {
		return body, nil
	}
	return snap.config.ForgetOmitted(body, routes)
}
