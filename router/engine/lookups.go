package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/trafficshift/trafficshift/internal/binding"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/safety"
	"github.com/trafficshift/trafficshift/internal/view"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// lookups answers the questions that cost a request, each at most once until a write may have
// changed the answer. It implements safety.Lookups. The stages only ask; call makes it forget.
type lookups[B any] struct {
	config *binding.Binding[B]
	goal   goal
	view   *view.View[B]
	// assumeReady is set once a plan has nothing left to wait for but pods.
	assumeReady bool
	// stableMayBeElsewhere is set once stable has been found without pods here, in a mesh of several clusters.
	stableMayBeElsewhere bool

	// metConflict is set once a write has been refused as a conflict.
	metConflict bool
	// foundUnsafe is set once a policy or a neighbour has been seen to rule out something that is in effect.
	foundUnsafe bool
	// began is when the call did, by the system's clock.
	began time.Time

	health []knownHealth
	// references is keyed by Service.
	references map[string][]safety.Reference
	peers      *[]router.Observation
}

type knownHealth struct {
	backend router.Backend
	port    int32
	health  router.Health
	// confirmed is set once the answer has been read live.
	confirmed bool
}

func (l *lookups[B]) readThrough(view *view.View[B]) {
	if l.references = nil; view != l.view {
		l.view, l.health = view, nil
	}
}

func (l *lookups[B]) forgetHealth() { l.health = nil }

func (l *lookups[B]) forgetReferences() { l.references = nil }

func (l *lookups[B]) Health(ctx context.Context, probe router.Probe) (router.Health, error) {
	backend := probe.Backend
	for _, known := range l.health {
		if known.port == probe.Port && known.backend.Equal(backend) {
			return known.health, nil
		}
	}
	health, err := l.probe(ctx, l.config.Outward(probe))
	if err == nil && health == router.Empty {
		health, err = l.beyondPods(ctx, backend)
	}
	if err != nil && l.view.IsAlone() {
		// What cannot be read holds up no way out: stable may gain, and a canary keeps what it has.
		if health, err = router.Limited, nil; l.view.Want() == nil || l.isStable(backend) {
			health = router.Unknown
		}
	}
	if err != nil {
		if errors.As(err, new(*router.Error)) {
			return "", err
		}
		return "", &router.Error{Kind: router.ErrRetry, Message: fmt.Sprintf("cannot tell whether %s is ready", backend), Cause: err}
	}
	switch health {
	case router.Ready, router.Limited, router.Empty, router.Missing, router.Unknown:
		l.health = append(l.health, knownHealth{backend: backend, port: probe.Port, health: health})
		return health, nil
	}
	return "", &router.Error{Kind: router.ErrInvalid, Field: "Settings.Readiness", Message: fmt.Sprintf("%q is not a Health", health)}
}

// beyondPods returns the health of a backend that has no ready pod, since a mesh may reach more than pods.
func (l *lookups[B]) beyondPods(ctx context.Context, backend router.Backend) (router.Health, error) {
	if l.config.Mesh == nil || l.config.Settings.Readiness != nil {
		return router.Empty, nil
	}
	selector, err := selectorOf(ctx, l.view, backend)
	if err != nil || selector == nil {
		return router.Empty, err
	}
	isStable := l.view.Want() != nil && l.isStable(backend)
	beyond, err := l.config.Beyond(ctx, l.view, driver.BeyondQuery{Namespace: l.config.Outward(router.Probe{Backend: backend}).Namespace, Selector: selector, Stable: isStable})
	if l.stableMayBeElsewhere = l.stableMayBeElsewhere || beyond.OtherClusters && isStable; beyond.Machines {
		return router.Ready, nil
	}
	if l.view.IsAlone() {
		err = nil // That its pods are gone is known, and is all that a diversion can go by.
	}
	return router.Empty, err
}

// confirmHealth reads live what a cache has said of some backends. If that differs, the error is view.ErrStaleCache.
func (l *lookups[B]) confirmHealth(ctx context.Context, backends []router.Backend) error {
	cameFromCache := l.config.Cached && !l.view.Mode.Live && l.config.ReadinessChecker != nil && l.config.Settings.Readiness == nil
	if !cameFromCache || l.goal.force {
		return nil
	}
	for _, b := range backends {
		at := slices.IndexFunc(l.health, func(known knownHealth) bool {
			return known.backend.Service == b.Service && maps.Equal(known.backend.Revision, b.Revision)
		})
		if at < 0 || l.health[at].confirmed {
			continue
		}
		known := &l.health[at]
		// A failure is met again, and reported, by the live read that follows.
		health, err := l.config.Check(ctx, l.config.Outward(router.Probe{Backend: known.backend, Port: known.port}), true)
		if err == nil && health == router.Empty {
			health, err = l.beyondPods(ctx, known.backend)
		}
		if known.confirmed = err == nil && health == known.health; !known.confirmed {
			return view.ErrStaleCache
		}
	}
	return nil
}

func (l *lookups[B]) isStable(backend router.Backend) bool {
	stable := l.view.Want().Stable
	return backend.Service == stable.Service && !pool.Disjoint(backend.Revision, stable.Revision)
}

// hasReadyPods is for selecting routes, which must come out the same in a plan and under Force. It
// is false where the caller has replaced the provider's readiness, which may be for want of a right.
func (l *lookups[B]) hasReadyPods(ctx context.Context, backend router.Backend) (bool, error) {
	if l.config.ReadinessChecker == nil || l.config.Settings.Readiness != nil {
		return false, nil
	}
	health, err := l.config.Check(ctx, l.config.Outward(router.Probe{Backend: backend}), l.view.Mode.Live)
	if l.goal.force || l.view.IsAlone() {
		err = nil // The routes that we have shifted before are selected all the same.
	}
	return health == router.Ready, err
}

// probe asks the caller's Readiness if there is one, and otherwise the provider's.
func (l *lookups[B]) probe(ctx context.Context, probe router.Probe) (router.Health, error) {
	switch {
	case l.goal.force:
		return router.Unknown, nil
	case l.assumeReady:
		return router.Ready, nil
	case l.config.Settings.Readiness != nil:
		return l.config.Settings.Readiness.Check(ctx, probe)
	case l.config.ReadinessChecker != nil:
		health, err := l.config.Check(ctx, probe, l.view.Mode.Live)
		if health == router.Missing && l.goal.dryRun && l.view.HasCreated(probe.Backend.Service) {
			return router.Unknown, nil // It exists only in the plan.
		}
		if health == router.Unknown && probe.Backend.Kind != "" {
			l.view.Warn(router.Warning{Kind: router.WarningReadinessUnknown, Message: fmt.Sprintf(
				"The pods of %s cannot be seen, so it gets its traffic unchecked. Settings.Readiness can check it.", probe.Backend)})
		}
		return health, err
	}
	return router.Unknown, nil
}

func (l *lookups[B]) References(ctx context.Context, service string) ([]safety.Reference, error) {
	if known, ok := l.references[service]; ok {
		return known, nil
	}
	found, err := l.view.References(ctx, service)
	if err != nil {
		return nil, err
	}
	if l.references == nil {
		l.references = map[string][]safety.Reference{}
	}
	l.references[service] = found
	return found, nil
}

func (l *lookups[B]) Peers(ctx context.Context) ([]router.Observation, error) {
	if l.goal.peers == nil {
		return nil, nil
	}
	if l.peers == nil {
		peers, err := l.goal.peers(ctx)
		if err != nil {
			return nil, err
		}
		peers = slices.Clone(peers)
		for i, peer := range peers {
			peers[i] = binding.WithBackends(peer, l.config.Inward)
		}
		l.peers = &peers
	}
	return *l.peers, nil
}
