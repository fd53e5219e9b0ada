package safety

import (
	"context"
	"fmt"
	"slices"

	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/wait"
	"github.com/trafficshift/trafficshift/router"
)

// Retarget decides whether an existing Service may be given a part's selector now. It returns what
// that has to wait for, or nil if it may.
func (u Usage) Retarget(ctx context.Context, lookups Lookups, part record.Part) (*wait.Wait, error) {
	backend := part.Backend
	if len(backend.Revision) == 0 {
		return unpin(ctx, lookups, part)
	}
	if !u.Force && u.Wanted.Limits.HasSubsets {
		if blocked := u.subsetLeftOut(backend); blocked != nil {
			return blocked, nil
		}
		if err := checkOtherRoutes(ctx, lookups, backend); err != nil {
			return nil, err
		}
	}
	index := slices.IndexFunc(u.Wanted.Backends, func(b router.Backend) bool { return b.Service == backend.Service })
	if index > 0 && !u.Force {
		if blocked, err := u.oldRevisionInUse(ctx, lookups, part); blocked != nil || err != nil {
			return blocked, err
		}
	}
	health, err := u.wantedHealth(ctx, lookups, index)
	switch {
	case err != nil || Serves(health):
		return nil, err
	case part.IsPin():
		return new(wait.Pods(backend, health)), nil
	}
	return retargetToEmpty(ctx, lookups, backend, health)
}

func (u Usage) wantedHealth(ctx context.Context, lookups Lookups, index int) (router.Health, error) {
	share := u.Wanted.Shares(len(u.Wanted.Backends))[index]
	return lookups.Health(ctx, u.Wanted.Backends[index], float64(share)/100)
}

// oldRevisionInUse holds a canary's Service back until its traffic has gone to stable and drained,
// so that the new revision starts from nothing. If stable cannot take the traffic, it does not.
func (u Usage) oldRevisionInUse(ctx context.Context, lookups Lookups, part record.Part) (*wait.Wait, error) {
	stable, err := u.wantedHealth(ctx, lookups, 0)
	if err != nil {
		return nil, err
	}
	remaining := u.draining(part)
	inUse := remaining > 0 || u.Unaccepted
	if u.hasTraffic(part) {
		inUse = hasCapacity(stable)
	}
	if !inUse {
		return nil, nil
	}
	return new(wait.Draining(router.Backend{Service: part.Backend.Service}, remaining)), nil
}

// retargetToEmpty lets a Service switch to a selector that has no ready pods only if it has none
// now, so that no request is lost.
func retargetToEmpty(ctx context.Context, lookups Lookups, backend router.Backend, health router.Health) (*wait.Wait, error) {
	now, err := lookups.Health(ctx, router.Backend{Service: backend.Service}, 0)
	if err != nil || !Serves(now) {
		return nil, err
	}
	return new(wait.Pods(backend, health)), nil
}

// subsetLeftOut returns the wait for proxies to stop using a subset of the backend's Service
// whose pods the new selector would leave out, or nil if they use none.
func (u Usage) subsetLeftOut(backend router.Backend) *wait.Wait {
	for _, object := range u.Objects {
		for _, target := range object.Targets {
			if leavesOut(backend, target.Backend) {
				return new(wait.Draining(target.Address(), 0))
			}
		}
		for _, d := range object.Draining {
			if remaining := u.Timer.Remaining(d.Since); remaining > 0 && leavesOut(backend, d.Backend) {
				return new(wait.Draining(d.Backend, remaining))
			}
		}
	}
	return nil
}

func leavesOut(pinned, subset router.Backend) bool {
	return subset.Service == pinned.Service && pool.Disjoint(subset.Revision, pinned.Revision)
}

// checkOtherRoutes refuses a selector that would empty a subset in a route that we do not shift.
func checkOtherRoutes(ctx context.Context, lookups Lookups, backend router.Backend) error {
	references, err := lookups.References(ctx)
	if err != nil {
		return err
	}
	for _, r := range references {
		if r.HasTraffic && leavesOut(backend, r.Target.Backend) {
			return &router.Error{Kind: router.ErrInvalid, Object: r.Object, Field: r.Route,
				Message: fmt.Sprintf("it leads to subset %s, which would have no pods if the Service were pinned to %s", r.Target.Subset, backend)}
		}
	}
	return nil
}

// unpin holds up only a selector that would go back to pods that are not there. One that merely
// loses our labels selects more pods than before.
func unpin(ctx context.Context, lookups Lookups, part record.Part) (*wait.Wait, error) {
	if len(part.Displaced) == 0 {
		return nil, nil
	}
	original := router.Backend{Service: part.Backend.Service, Revision: part.Displaced, Pin: true}
	health, err := lookups.Health(ctx, original, 0)
	if err != nil || Serves(health) {
		return nil, err
	}
	return retargetToEmpty(ctx, lookups, original, health)
}
