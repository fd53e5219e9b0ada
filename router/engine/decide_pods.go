package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/safety"
	"github.com/trafficshift/trafficshift/internal/view"
	"github.com/trafficshift/trafficshift/router"
)

// A share of a route is a share of some pods only if the backends keep their pods apart. This file compares them.

// selectorOf returns the labels of the pods that a backend reaches, once its pin or clone is in place. It is nil
// if its Service has no selector, is not known, or leaves its revision out.
func selectorOf[B any](ctx context.Context, view *view.View[B], b router.Backend) (map[string]string, error) {
	service, err := view.Service(ctx, cmp.Or(b.CloneOf, b.Service))
	selector := service.Selector
	if (b.Pin || b.CloneOf != "") && len(b.Revision) > 0 && len(selector) > 0 {
		return pool.Merged(record.WithoutRevisionHashes(service.UserSelector), b.Revision), err
	}
	if len(selector) == 0 || pool.Disjoint(selector, b.Revision) {
		return nil, err
	}
	return pool.Merged(selector, b.Revision), err
}

// hasPods reports whether a backend has any, ready or not. Those that may not be read count as none.
func (l *lookups[B]) hasPods(ctx context.Context, b router.Backend) (bool, error) {
	selector, err := selectorOf(ctx, l.view, b)
	if err != nil || selector == nil || l.config.Pods == nil {
		return false, err
	}
	pods, err := l.config.Pods(ctx, l.config.Outward(router.Probe{Backend: b}), selector, l.view.Mode.Live)
	if errors.Is(err, router.ErrForbidden) {
		err = nil
	}
	return len(pods) > 0, err
}

// checkPodsApart refuses to give canaries more while stable's share reaches their pods too.
func checkPodsApart[B any](ctx context.Context, snap *snapshot[B], gainers []int) error {
	wanted := snap.backends.Wanted
	if len(gainers) == 0 || snap.config.Pods == nil || snap.goal.alone != nil || !stableGetsRequests(wanted) {
		return nil
	}
	for _, canary := range gainers {
		for _, subsets := range subsetsSideBySide(snap, canary) {
			shared, err := sharedPod(ctx, snap, canary, subsets)
			// A caller who has replaced readiness may have no right to read pods.
			if errors.Is(err, router.ErrForbidden) && snap.config.Settings.Readiness != nil {
				snap.view.Warn(router.Warning{Kind: router.WarningCannotRead, Message: fmt.Sprintf("The pods of stable and of %s have not been compared: %v.", wanted.Backends[canary], err)})
			} else if err != nil || shared != nil {
				return cmp.Or(err, shared)
			}
		}
	}
	return nil
}

func stableGetsRequests(wanted pool.Wanted) bool {
	leavesARest := func(c router.Canary) bool { return c.MatchPercent != nil && *c.MatchPercent < 100 }
	return wanted.Shares(len(wanted.Backends))[0] > 0 || slices.ContainsFunc(wanted.Traffic.Canaries, leavesARest)
}

// subsetPair is the labels by which one route narrows stable's Service and a canary's, if it does.
type subsetPair struct{ stable, canary map[string]string }

func subsetsSideBySide[B any](snap *snapshot[B], canary int) (pairs []subsetPair) {
	spreader := pool.Spreader{Backends: snap.backends}
	for _, o := range snap.routeObjects {
		for _, route := range o.managed {
			if !route.Selected {
				continue
			}
			ofStable, _ := spreader.Placement(nil, route, 0) // Only Derive can fail.
			ofCanary, _ := spreader.Placement(nil, route, canary)
			for i := range ofStable {
				pair := subsetPair{ofStable[i].Backend.Revision, ofCanary[i].Backend.Revision}
				if !slices.ContainsFunc(pairs, func(p subsetPair) bool { return maps.Equal(p.stable, pair.stable) && maps.Equal(p.canary, pair.canary) }) {
					pairs = append(pairs, pair)
				}
			}
		}
	}
	if len(snap.config.Objects) == 0 {
		return []subsetPair{{}}
	}
	return pairs
}

// sharedPod returns the refusal if stable reaches a pod of a canary's, and others beside. Two names for the very
// same pods are harmless, since no share can then be wrong.
func sharedPod[B any](ctx context.Context, snap *snapshot[B], canary int, subsets subsetPair) (refusal, _ error) {
	wanted := snap.backends.Wanted
	sides := [2]router.Backend{wanted.Backends[0], wanted.Backends[canary]}
	probes := [2]router.Probe{snap.config.Outward(router.Probe{Backend: sides[0]}), snap.config.Outward(router.Probe{Backend: sides[1]})}
	if probes[0].Namespace != probes[1].Namespace || probes[0].Backend.Kind+probes[1].Backend.Kind != "" {
		return nil, nil
	}
	var selectors [2]map[string]string
	for i, subset := range [2]map[string]string{subsets.stable, subsets.canary} {
		selector, err := routedSelector(ctx, snap, sides[i])
		if err != nil || pool.Disjoint(selector, subset) {
			return nil, err
		}
		if len(selector) > 0 {
			selectors[i] = pool.Merged(selector, subset)
		}
	}
	if selectors[0] == nil || selectors[1] == nil {
		selectors = [2]map[string]string{} // Only their endpoints can be compared.
	} else if pool.Disjoint(selectors[0], selectors[1]) || maps.Equal(selectors[0], selectors[1]) {
		return nil, nil
	}
	var pods [2][]string
	for i := range pods {
		var err error
		if pods[i], err = snap.config.Pods(ctx, probes[i], selectors[i], snap.view.Mode.Live); err != nil {
			return nil, err
		}
		slices.Sort(pods[i])
	}
	at := slices.IndexFunc(pods[1], func(pod string) bool { _, both := slices.BinarySearch(pods[0], pod); return both })
	if at < 0 || slices.Equal(pods[0], pods[1]) {
		return nil, nil
	}
	return &router.Error{Kind: router.ErrInvalid, Field: "Stable", Message: fmt.Sprintf(
		"%s also reaches %s of the canary %s, which would get part of stable's share too; keep it out with %s",
		probes[0].Backend, pods[1][at], probes[1].Backend, pinThatMends(probes[0].Backend.Service, selectors))}, nil
}

// routedSelector returns what a backend's Service will select once the Traffic is in place. Unlike selectorOf,
// it leaves out a Revision that only readiness goes by, and a pin of ours that is about to be undone.
func routedSelector[B any](ctx context.Context, snap *snapshot[B], b router.Backend) (map[string]string, error) {
	if (b.Pin || b.CloneOf != "") && len(b.Revision) > 0 {
		return selectorOf(ctx, snap.view, b)
	}
	service, err := snap.view.Service(ctx, b.Service)
	if slices.ContainsFunc(snap.backends.Wanted.Parts, func(part record.Part) bool { return part.IsPin() && part.Backend.Service == b.Service }) {
		return service.UserSelector, err
	}
	return service.Selector, err
}

// pinThatMends spells a pin by the labels that only the canary selects by.
func pinThatMends(service string, selectors [2]map[string]string) string {
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(selectors[1])) {
		if _, both := selectors[0][key]; !both {
			labels = append(labels, fmt.Sprintf("%q: <stable's value>", key))
		}
	}
	if labels == nil {
		labels = []string{"<a label of stable's pods alone>"}
	}
	return fmt.Sprintf("Stable: {Service: %q, Revision: {%s}, Pin: true}", service, strings.Join(labels, ", "))
}

// standIn returns the backend that can take stable's share while its Service is pinned to another revision: one
// that has traffic, and selects that revision already. It is 0 if there is none, or if stable's pods need no drain.
func standIn[B any](ctx context.Context, snap *snapshot[B], look *lookups[B]) (int, error) {
	wanted := snap.backends.Wanted
	if wanted.None() || snap.timer.Settle == 0 || !wanted.Backends[0].Pin || snap.config.ServiceResolver == nil {
		return 0, nil
	}
	stable := wanted.Backends[0]
	if inPlace, err := selectsRevision(ctx, snap, stable); inPlace || err != nil {
		return 0, err
	}
	for _, o := range snap.routeObjects {
		for _, i := range snap.backends.IndexesOf(o.targets) {
			if i <= 0 || snap.backends.All[i].Service == stable.Service || !everyRouteCanUse(snap, i) {
				continue
			}
			other := router.Backend{Service: snap.backends.All[i].Service}
			service, err := snap.view.Service(ctx, other.Service)
			if err != nil {
				return 0, err
			}
			if !pool.Contains(service.Selector, stable.Revision) {
				continue
			}
			if health, err := look.Health(ctx, router.Probe{Backend: other}); err != nil || !safety.HasCapacity(health) {
				return 0, err
			}
			if health, err := look.Health(ctx, router.Probe{Backend: router.Backend{Service: stable.Service}}); err != nil || !safety.Serves(health) {
				return 0, err
			}
			return i, nil
		}
	}
	return 0, nil
}

// everyRouteCanUse reports whether all our routes are being shifted, and have an entry for a backend or can be given
// one. A route that is being handed back ends on stable's Service, which could then never be drained.
func everyRouteCanUse[B any](snap *snapshot[B], backend int) bool {
	leadsThere := func(e pool.Entry) bool { return e.InPool && e.BackendIndex == backend }
	for _, o := range snap.routeObjects {
		for _, route := range o.managed {
			if !route.Selected || !snap.backends.IsWanted(backend) && !slices.ContainsFunc(route.Entries, leadsThere) {
				return false
			}
		}
	}
	return true
}

// selectsRevision reports whether a backend's pin or clone is in place, or it needs none.
func selectsRevision[B any](ctx context.Context, snap *snapshot[B], b router.Backend) (bool, error) {
	if !b.Pin && b.CloneOf == "" {
		return true, nil
	}
	if snap.config.ServiceResolver == nil {
		return slices.ContainsFunc(snap.backends.Wanted.Parts, func(part record.Part) bool { return part.SetsSelector() && part.IsFor(b) }), nil
	}
	service, err := snap.view.Service(ctx, b.Service)
	return pool.Contains(service.Selector, b.Revision), err
}
