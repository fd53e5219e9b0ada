package safety

import (
	"context"
	"fmt"
	"slices"

	"github.com/trafficshift/trafficshift/internal/ptr"

	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/wait"
	"github.com/trafficshift/trafficshift/router"
)

// Retarget decides whether an existing Service may be given a part's selector now. It returns what
// that has to wait for, or nil if it may.
func (u Usage) Retarget(ctx context.Context, lookups Lookups, part record.Part) (*wait.Wait, error) {
	unpins := len(part.Backend.Revision) == 0
	if u.Force || unpins && len(part.Displaced) == 0 {
		return nil, nil // A selector that merely loses our labels selects more pods than before.
	}
	r := retargeting{lookups: lookups, now: router.Backend{Service: part.Backend.Service}}
	if unpins {
		r.next.Backend = router.Backend{Service: part.Backend.Service, Revision: part.Displaced, Pin: true}
		return u.emptiesARoute(ctx, r)
	}
	index := slices.IndexFunc(u.Wanted.Backends, func(b router.Backend) bool { return b.Service == part.Backend.Service })
	r.next = u.wantedProbe(index)
	// A call that only goes on waiting for pods has no need to look at other people's routes again.
	if !u.FullRead && part.IsPin() && u.ownSubsetLeftOut(r) == nil {
		if blocked, err := r.waitForPods(ctx, part); blocked != nil {
			return blocked, err
		}
	}
	if u.Wanted.Limits.HasSubsets {
		if blocked, err := u.subsetLeftOut(ctx, r); blocked != nil || err != nil {
			return blocked, err
		}
	}
	if index > 0 || u.HasStandIn {
		if blocked, err := u.oldRevisionInUse(ctx, lookups, part); blocked != nil || err != nil {
			return blocked, err
		}
	}
	// The user's own Service may have clients that we know nothing of, so it waits for pods even if it has none.
	// So does a clone that still has traffic, or a revision that has never served would inherit that.
	if part.IsPin() || u.HasTraffic(part) {
		if blocked, err := r.waitForPods(ctx, part); blocked != nil {
			return blocked, err
		}
	}
	return u.emptiesARoute(ctx, r)
}

// wantedProbe asks about a wanted backend, on the port that the routes use for its Service.
func (u Usage) wantedProbe(index int) router.Probe {
	probe := router.Probe{Backend: u.Wanted.Backends[index], Percent: float64(u.Wanted.Shares(len(u.Wanted.Backends))[index]) / 100}
	for _, object := range u.Objects {
		if at := slices.IndexFunc(object.Targets, func(t pool.Target) bool { return t.Backend.Service == probe.Backend.Service }); at >= 0 {
			probe.Port = object.Targets[at].Backend.Port
		}
	}
	return probe
}

// retargeting is a change to the selector of one Service.
type retargeting struct {
	lookups Lookups
	// now stands for the pods that it selects, and next for those that it would.
	now  router.Backend
	next router.Probe
}

// waitForPods returns nil if the new selector has pods that serve.
func (r retargeting) waitForPods(ctx context.Context, part record.Part) (*wait.Wait, error) {
	if health, err := r.lookups.Health(ctx, r.next); err != nil || !Serves(health) {
		return ptr.To(wait.Pods(part.Backend, health)), err
	}
	return nil, nil
}

// leavesOut reports whether no pod of a subset could have the new selector's labels.
func (r retargeting) leavesOut(subset router.Backend) bool {
	return subset.Service == r.now.Service && pool.Disjoint(subset.Revision, r.next.Backend.Revision)
}

// empties reports whether a target serves now and would not after the change, and what its health would be.
func (r retargeting) empties(ctx context.Context, target router.Backend) (empties bool, after router.Health, err error) {
	if target.Service != r.now.Service {
		return false, "", nil
	}
	after = router.Empty
	if !r.leavesOut(target) {
		probe := r.next
		if len(target.Revision) > 0 {
			probe.Backend.Revision = pool.Merged(probe.Backend.Revision, target.Revision)
		}
		probe.Port = target.Port
		if after, err = r.lookups.Health(ctx, probe); err != nil || Serves(after) {
			return false, after, err
		}
	}
	now, err := r.lookups.Health(ctx, router.Probe{Backend: router.Backend{Service: target.Service, Revision: target.Revision}, Port: target.Port})
	return Serves(now), after, err
}

// emptiesARoute returns the wait for pods, if the change would leave the Service itself, or anyone's
// route to it, without the pods that it has now.
func (u Usage) emptiesARoute(ctx context.Context, r retargeting) (*wait.Wait, error) {
	targets := []router.Backend{{Service: r.now.Service, Port: r.next.Port}}
	for _, object := range u.Objects {
		for _, target := range object.Targets {
			targets = append(targets, target.Backend)
		}
	}
	if u.Wanted.Limits.HasSubsets {
		references, err := r.lookups.References(ctx, r.now.Service)
		if err != nil {
			return nil, err
		}
		for _, reference := range references {
			if reference.HasTraffic {
				targets = append(targets, reference.Target.Backend)
			}
		}
	}
	for _, target := range targets {
		if empties, health, err := r.empties(ctx, target); empties || err != nil {
			pods := r.next.Backend
			pods.Revision = pool.Merged(target.Revision, pods.Revision)
			return ptr.To(wait.Pods(pods, health)), err
		}
	}
	return nil, nil
}

// oldRevisionInUse holds a Service back until its traffic has gone to stable, or to stable's stand-in, and
// drained: on every member of a combination. A canary's new revision then starts from nothing, and the old
// pods finish their requests while a Service still selects them. If stable cannot take the traffic, it does not.
func (u Usage) oldRevisionInUse(ctx context.Context, lookups Lookups, part record.Part) (*wait.Wait, error) {
	stableCanTakeIt, err := u.stableHasCapacity(ctx, lookups)
	if err != nil {
		return nil, err
	}
	remaining := u.draining(part)
	inUse := remaining > 0 || u.Unaccepted
	if u.HasTraffic(part) {
		inUse = stableCanTakeIt
	}
	if !inUse && stableCanTakeIt {
		if amongPeers, waits := u.removeAmongPeers(ctx, lookups, part); amongPeers == RemoveLater {
			return &waits[0], nil
		}
	}
	if !inUse {
		return nil, nil
	}
	return ptr.To(wait.Draining(router.Backend{Service: part.Backend.Service}, remaining)), nil
}

// stableHasCapacity asks about stable, and about each subset of the user's that a route reaches it through.
func (u Usage) stableHasCapacity(ctx context.Context, lookups Lookups) (bool, error) {
	probes := []router.Probe{u.wantedProbe(0)}
	for _, object := range u.Objects {
		for _, route := range object.Routes {
			for _, e := range route.Entries {
				if toStable := route.Selected && e.InPool && e.BackendIndex == 0; toStable && e.Subset != "" && route.RestoredWeight(e, u.Wanted.Limits) > 0 {
					probes = append(probes, router.Probe{Backend: e.Address(), Port: e.Backend.Port})
				}
			}
		}
	}
	for _, probe := range probes {
		if health, err := lookups.Health(ctx, probe); err != nil || !HasCapacity(health) {
			return false, err
		}
	}
	return true, nil
}

// subsetLeftOut returns the wait for proxies to stop using a subset whose pods the new selector
// leaves out. In a route that we do not shift, such a subset is an error. None of this matters if
// the Service has no pods to lose.
func (u Usage) subsetLeftOut(ctx context.Context, r retargeting) (*wait.Wait, error) {
	blocked := u.ownSubsetLeftOut(r)
	var refusal error
	if blocked == nil {
		references, err := r.lookups.References(ctx, r.now.Service)
		if err != nil {
			return nil, err
		}
		at := slices.IndexFunc(references, func(ref Reference) bool { return ref.HasTraffic && r.leavesOut(ref.Target.Backend) })
		if at < 0 {
			return nil, nil
		}
		refusal = &router.Error{Kind: router.ErrInvalid, Object: references[at].Object, Field: references[at].Route, Message: fmt.Sprintf(
			"it leads to subset %s, which would have no pods if the Service were pinned to %s", references[at].Target.Subset, r.next.Backend)}
	}
	if now, err := r.lookups.Health(ctx, router.Probe{Backend: r.now}); err != nil || !Serves(now) {
		return nil, err
	}
	return blocked, refusal
}

func (u Usage) ownSubsetLeftOut(r retargeting) *wait.Wait {
	for _, object := range u.Objects {
		for _, target := range object.Targets {
			if r.leavesOut(target.Backend) {
				return ptr.To(wait.Draining(target.Address(), 0))
			}
		}
		for _, d := range object.Draining {
			if remaining := u.Timer.Remaining(d.Since); remaining > 0 && r.leavesOut(d.Backend) {
				return ptr.To(wait.Draining(d.Backend, remaining))
			}
		}
	}
	return nil
}
