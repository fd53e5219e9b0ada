package safety

import (
	"context"
	"slices"
	"time"

	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/wait"
	"github.com/trafficshift/trafficshift/router"
)

// Removal is what becomes of a part of ours that is no longer wanted.
type Removal int

// The outcomes of Usage.Remove.
const (
	// RemoveNow takes the part out of its object.
	RemoveNow Removal = iota
	// RemoveLater leaves it until proxies have stopped using it.
	RemoveLater
	// DropFromRecord leaves the object alone and forgets the part: it has been undone already, or
	// another router has the same part and will remove it.
	DropFromRecord
	// UsedByOtherRoute leaves it, because a route that is not ours to change names it.
	UsedByOtherRoute
)

// Remove decides what becomes of a part that is no longer wanted. claims are those on its object.
func (u Usage) Remove(ctx context.Context, lookups Lookups, claims record.Claims, part record.Part) (Removal, []wait.Wait, error) {
	alreadyUnpinned := part.IsPin() && len(part.Backend.Revision) == 0
	if alreadyUnpinned {
		if remaining := u.Timer.Remaining(part.Since); remaining > 0 && !u.Timer.IsAhead(part.Since) {
			return RemoveLater, []wait.Wait{wait.Settling(part.Backend, remaining)}, nil
		}
		return DropFromRecord, nil, nil
	}
	if u.Unaccepted || !u.Wanted.None() && u.HasTraffic(part) {
		return RemoveLater, nil, nil // Whatever holds the routes up has said so.
	}
	if remaining := max(u.draining(part), u.Timer.Remaining(claims.Mine.IdleSince), u.mayBeTakenUp(part)); remaining > 0 {
		return RemoveLater, []wait.Wait{wait.Draining(part.Backend, remaining)}, nil
	}
	if heldByAnother(claims, part) {
		return DropFromRecord, nil, nil
	}
	if part.IsPin() {
		blocked, err := u.Retarget(ctx, lookups, unpinned(part))
		if blocked != nil {
			return RemoveLater, []wait.Wait{*blocked}, nil
		}
		return RemoveNow, nil, err
	}
	if removal, waits := u.removeAmongPeers(ctx, lookups, part); removal != RemoveNow {
		return removal, waits, nil
	}
	references, err := lookups.References(ctx, part.Backend.Service)
	if slices.ContainsFunc(references, func(r Reference) bool { return part.NamedBy(r.Target.Backend.Service, r.Target.Subset) }) {
		return UsedByOtherRoute, nil, err
	}
	return RemoveNow, nil, err
}

// mayBeTakenUp returns how long a subset or a clone is still new. The process that made it may route
// to it at once, to get off an empty backend, and would not notice that another had removed it.
func (u Usage) mayBeTakenUp(part record.Part) time.Duration {
	if part.IsPin() || u.Wanted.None() || u.Timer.IsAhead(part.Since) {
		return 0
	}
	return u.Timer.Remaining(part.Since)
}

// unpinned returns the part that restores the selector which a pin has changed.
func unpinned(pin record.Part) record.Part {
	return record.Part{Backend: router.Backend{Service: pin.Backend.Service, Pin: true}, Displaced: pin.Displaced}
}

func heldByAnother(claims record.Claims, part record.Part) bool {
	for _, other := range claims.Others {
		for _, theirs := range other.Parts {
			theyHaveUnpinned := part.IsPin() && len(theirs.Backend.Revision) == 0
			if part.SamePlace(theirs) && !theyHaveUnpinned {
				return true
			}
		}
	}
	return false
}

// removeAmongPeers asks the other members of a combination. One that cannot answer may be using the part.
func (u Usage) removeAmongPeers(ctx context.Context, lookups Lookups, part record.Part) (Removal, []wait.Wait) {
	peers, err := lookups.Peers(ctx)
	if err != nil {
		return RemoveLater, []wait.Wait{wait.For(router.ReasonDraining, part.Backend, "Keeping %s, which another router may be using: %v.", part.Backend, err)}
	}
	throughPart := func(b router.Backend) bool { return u.Wanted.Limits.Provides(part, b) }
	removal := RemoveNow
	for _, peer := range peers {
		willLetGo := slices.ContainsFunc(peer.Draining, throughPart)
		for _, route := range peer.Routes {
			if slices.ContainsFunc(slices.Concat(route.Shares, route.Mirrors), func(s router.Share) bool { return throughPart(s.Backend) }) {
				removal, willLetGo = UsedByOtherRoute, willLetGo || route.Managed
			}
		}
		if willLetGo {
			return RemoveLater, []wait.Wait{wait.For(router.ReasonDraining, part.Backend, "Waiting for another router to stop using %s.", part.Backend)}
		}
	}
	return removal, nil
}
