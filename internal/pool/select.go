package pool

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/router"
)

// maxManaged keeps a record within what an annotation holds.
const maxManaged = 1000

// selectRoutes marks the routes to shift, and the targets in each that form its pool.
func (p *pairing) selectRoutes(ref diff.Ref, names []string, wanted Wanted) error {
	threshold := p.threshold(names, wanted)
	selected := 0
	var found []string
	var guess *Target
	for i, route := range p.routes {
		if !p.isCandidate(i, names) {
			continue
		}
		closest, recorded := p.closest(i, wanted), p.isRecorded(i)
		namedAndRelated := len(names) > 0 && closest != unrelated
		if !recorded && closest > threshold && !namedAndRelated {
			continue
		}
		if holder := p.holders[i]; holder != nil {
			return OwnedBy(ref, holder, fmt.Sprintf("route %s is held", route))
		}
		if recorded && closest > threshold {
			closest = isStable // Its recorded pool stays, and only targets that surely are stable join it.
		}
		m := p.at(i)
		m.fillPool(closest, wanted)
		m.Selected = m.RestoredTotal(wanted.Limits) > 0
		if !m.Selected {
			continue
		}
		if !recorded && len(names) == 0 && closest > isStable {
			var err error
			if guess, err = oneGuess(ref, m, guess, wanted); err != nil {
				return err
			}
		}
		selected++
		if len(names) > 0 {
			found = append(found, route.Name)
		}
	}
	if err := checkNames(ref, p.routes, names, found, wanted); err != nil {
		return err
	}
	return checkCount(ref, p.routes, selected, wanted)
}

func (p *pairing) selectRecorded(wanted Wanted) {
	for i, m := range p.managed {
		if p.isRecorded(i) {
			m.fillPool(isStable, wanted)
			m.Selected = m.RestoredTotal(wanted.Limits) > 0
		}
	}
}

// isCandidate reports whether the config allows a route to be selected, and it is not a copy.
func (p *pairing) isCandidate(i int, names []string) bool {
	allowed := len(names) == 0 || slices.Contains(names, p.routes[i].Name)
	isCopy := p.taken[i] && !p.isRecorded(i) && p.holders[i] == nil
	return allowed && !isCopy
}

// threshold returns the weakest relation to stable that gets a route selected. A subset that is not
// known to be stable, or a canary, counts only where nothing surer is to be had.
func (p *pairing) threshold(names []string, wanted Wanted) relation {
	threshold := isCanary
	if len(wanted.Recorded) > 0 { // Then we know what stable has replaced.
		threshold = overlapsStable
	}
	for i := range p.routes {
		if p.isCandidate(i, names) {
			threshold = min(threshold, p.closest(i, wanted))
		}
	}
	return threshold
}

// closest returns the surest relation to stable among the user's targets of a route.
func (p *pairing) closest(i int, wanted Wanted) relation {
	closest, m := unrelated, p.managed[i]
	for j, target := range p.routes[i].Targets {
		if m == nil || !m.Entries[j].Added {
			closest = min(closest, wanted.relation(target))
		}
	}
	return closest
}

// fillPool adds to the pool the targets that lead to a wanted backend, or stand for stable.
func (m *Managed) fillPool(threshold relation, wanted Wanted) {
	for i := range m.Entries {
		e := &m.Entries[i]
		e.InPool = e.InPool || wanted.IndexOf(e.Target) >= 0 || wanted.relation(e.Target) <= threshold
	}
}

// oneGuess returns the user's subset that is guessed to be stable, since no route leads to stable's
// own labels. It is an error if a route would need another than the earlier routes did.
func oneGuess(ref diff.Ref, m *Managed, earlier *Target, wanted Wanted) (*Target, error) {
	guess := earlier
	for i := range m.Entries {
		e := &m.Entries[i]
		if !e.InPool || wanted.IndexOf(e.Target) >= 0 {
			continue
		}
		if guess != nil && !maps.Equal(guess.Backend.Revision, e.Backend.Revision) {
			return nil, &router.Error{Kind: router.ErrInvalid, Object: ref, Field: m.Route.String(), Message: fmt.Sprintf(
				"either subset, %s or %s, could stand for %s; name the routes to shift, or give stable a subset's labels", guess.Subset, e.Subset, wanted.Backends[0])}
		}
		guess = &e.Target
	}
	return guess, nil
}

// checkNames refuses a config that names a route which was not selected.
func checkNames(ref diff.Ref, routes []Route, names, found []string, wanted Wanted) error {
	for _, name := range names {
		if slices.Contains(found, name) {
			continue
		}
		var existing []string
		for _, route := range routes {
			if route.Name != "" && ClaimOfCopy(route.Name) == "" {
				existing = append(existing, route.Name)
			}
		}
		if slices.Contains(existing, name) {
			return noRoute(ref, "route %q sends nothing to %s", name, wanted.Backends[0].Service)
		}
		if len(existing) == 0 {
			return noRoute(ref, "it has no route named %q; its routes have no names, so leave the names out to shift all that lead to stable", name)
		}
		return noRoute(ref, "it has no route named %q; its names are [%s]", name, strings.Join(existing, ", "))
	}
	return nil
}

// checkCount refuses a selection of no routes, or of too many.
func checkCount(ref diff.Ref, routes []Route, selected int, wanted Wanted) error {
	if selected > maxManaged {
		return &router.Error{Kind: router.ErrUnsupported, Object: ref, Message: fmt.Sprintf("%d routes lead to stable, and the limit is %d", selected, maxManaged)}
	}
	if selected > 0 {
		return nil
	}
	const mostListed = 10
	var services []string
	for _, route := range routes {
		for _, target := range route.Targets {
			if len(services) < mostListed {
				services = AppendNew(services, target.Backend.Service)
			}
		}
	}
	isIdleStable := func(target Target) bool {
		return target.Backend.Service == wanted.Backends[0].Service && target.Weight <= 0
	}
	if slices.ContainsFunc(routes, func(route Route) bool {
		return len(route.Targets) > 1 && slices.ContainsFunc(route.Targets, isIdleStable)
	}) {
		return noRoute(ref, "no route sends traffic to %s in %q; one lists it, but with no weight", wanted.Backends[0].Service, wanted.Namespace)
	}
	var findings []string
	if len(services) > 0 {
		findings = append(findings, fmt.Sprintf("its routes lead to [%s], which Settings.Aliases can count as stable", strings.Join(services, ", ")))
	}
	for _, route := range routes {
		if route.WhyNoTargets != "" && len(findings) < mostListed {
			findings = AppendNew(findings, route.WhyNoTargets)
		}
	}
	return noRoute(ref, "no route sends traffic to %s in %q; %s", wanted.Backends[0].Service, wanted.Namespace, cmp.Or(strings.Join(findings, "; "), "it has none that leads to a backend"))
}

func noRoute(ref diff.Ref, format string, args ...any) error {
	return &router.Error{Kind: router.ErrNoRoute, Object: ref, Message: fmt.Sprintf(format, args...)}
}
