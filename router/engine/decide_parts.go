package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/binding"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/safety"
	"github.com/trafficshift/trafficshift/internal/wait"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// claimSupport decides how a needed object is owned, and since when each of its parts has been settling.
func claimSupport[B any](ctx context.Context, snap *snapshot[B], look *lookups[B], usage safety.Usage, routeClaims []claim, s driver.Support[B]) (n neededObject[B], waits []wait.Wait, _ error) {
	live, err := snap.view.Get(ctx, s.Ref)
	if err != nil {
		return n, nil, err
	}
	if live != nil && live.Deleting && s.Generate {
		return n, nil, &router.Error{Kind: router.ErrRetry, Object: s.Ref, Message: "it is being deleted"}
	}
	n.support = s
	n.claim, err = decideClaim(ctx, snap, claimRequest{
		ref: s.Ref, generate: s.Generate, shared: s.Shared,
		outlived: func() (bool, error) { return outlived(ctx, snap, look, routeClaims, s) },
	})
	if err != nil {
		return n, nil, err
	}
	claims := snap.view.ClaimsOn(s.Ref)
	n.parts = slices.Clone(claims.Mine.GetParts())
	for i := range s.Parts {
		part := binding.RecordPart(s.Parts[i])
		at := slices.IndexFunc(n.parts, part.SamePlace)
		if at < 0 {
			at, n.parts = len(n.parts), append(n.parts, record.Part{})
		}
		alreadyOurs, changed := n.parts[at].Backend.Equal(part.Backend), slices.Contains(s.Changed, i)
		switch {
		case changed:
			part.Since = settlingStart(snap.timer)
		case alreadyOurs:
			part.Since = n.parts[at].Since
		default:
			part.Since = writtenByOthers(claims, part)
		}
		if snap.timer.IsAhead(part.Since) {
			part.Since = correctedStart(snap, usage, part)
		}
		if changed && alreadyOurs {
			n.drift = fmt.Sprintf("what we made for %s was changed or removed", part.Backend)
		}
		n.parts[at] = part
		if remaining := snap.timer.Remaining(part.Since); remaining > 0 && !usage.HasSettled(part) {
			waits = append(waits, wait.Settling(part.Backend, remaining))
		}
	}
	return n, waits, nil
}

// settlingStart returns the time to record for a part that is written now. With no settling time, there is none.
func settlingStart(timer wait.Timer) int64 {
	if timer.Settle == 0 {
		return 0
	}
	return timer.Start()
}

// isAboutToGain reports whether a subset or a clone has yet to get the traffic that is wanted for it.
func isAboutToGain(usage safety.Usage, part record.Part) bool {
	return !part.IsPin() && !usage.HasTraffic(part) && usage.Wanted.GetsTraffic(slices.IndexFunc(usage.Wanted.Backends, part.MayCarry))
}

// correctedStart replaces a time that is ahead of our clock. A part that is about to gain traffic
// settles from now. Any other has nothing left to wait for.
func correctedStart[B any](snap *snapshot[B], usage safety.Usage, part record.Part) int64 {
	if isAboutToGain(usage, part) {
		return snap.timer.Start()
	}
	return 0
}

// revivedDestinations returns the objects, other than those that the call has written, with a part that
// we had given up and now want again.
func revivedDestinations[B any](snap *snapshot[B], usage safety.Usage) (refs []diff.Ref) {
	givenUp := func(part record.Part) bool { return wasGivenUp(snap, usage, part) }
	for _, d := range snap.destinations {
		if !snap.view.Wrote(d.Ref) && slices.ContainsFunc(snap.view.ClaimsOn(d.Ref).Mine.GetParts(), givenUp) {
			refs = append(refs, d.Ref)
		}
	}
	return refs
}

// wasGivenUp reports whether a part that routes are about to rely on is missing from the Traffic
// that some route object was last given. See buildRenewals for why that matters.
func wasGivenUp[B any](snap *snapshot[B], usage safety.Usage, part record.Part) bool {
	// A route may be about to name a subset that has pods only while the pin stays as it is.
	pinUnderSubsets := part.IsPin() && usage.Wanted.Limits.HasSubsets && slices.ContainsFunc(usage.Wanted.Backends, part.IsFor)
	// A store without versions has no such conflicts, and has to refuse to delete what is in use.
	if snap.config.Unversioned || !isAboutToGain(usage, part) && !pinUnderSubsets {
		return false
	}
	return slices.ContainsFunc(snap.routeObjects, func(o *routeObject[B]) bool {
		if !o.configured() || o.live == nil {
			return false
		}
		return o.claims.Mine == nil || !slices.ContainsFunc(record.Backends(o.claims.Mine.Asked), part.MayCarry)
	})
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
