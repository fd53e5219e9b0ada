package safety

import (
	"slices"

	"github.com/trafficshift/trafficshift/internal/match"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/router"
)

// Features is the matches, mirrors, header edits and stickiness that an object's routes are to have.
type Features struct {
	Canaries []router.Canary
	// Indexes has each canary's place in pool.Backends.
	Indexes []int
	Sticky  *router.Sticky
	Classes []match.Class
	// AsAsked is set if nothing is held back, and nothing is kept from an earlier Traffic.
	AsAsked bool
}

// backendOf returns the place in pool.Backends of the backend that a class of requests goes to.
func (f Features) backendOf(class match.Class) int {
	if class.Backend == 0 {
		return 0
	}
	return f.Indexes[class.Backend-1]
}

// askedFeatures returns the features of the wanted Traffic. An object that is being handed back has none.
func (g Guard) askedFeatures(object Object) (f Features, err error) {
	f.AsAsked = true
	if !object.Configured {
		return f, nil
	}
	wanted := g.Backends.Wanted
	f.Canaries, f.Sticky = wanted.Traffic.Canaries, wanted.Traffic.Sticky
	for i := range f.Canaries {
		f.Indexes = append(f.Indexes, i+1)
	}
	f.Classes, err = match.Classes(f.Canaries, f.Sticky, wanted.Backends, wanted.Limits.Paths)
	return f, err
}

// safeFeatures holds back what would send requests to a canary that cannot take them. stranded is
// a backend that has a share although it cannot serve yet, if there is one.
func (g Guard) safeFeatures(object Object, asked Features, stranded *State) (f Features, holdups Holdups, err error) {
	f = asked
	for i, canary := range asked.Canaries {
		state := g.stateAcross(object, i+1)
		allowed, why := g.allowedFeatures(object, state, g.featuresNow(object, i+1, canary), canary)
		holdups.add(why)
		if failsItsRoute := g.Backends.Wanted.Limits.OmitsIdle && !state.Serves(); failsItsRoute && match.Mirrors(allowed) {
			allowed.Mirror = nil
			holdups.add(g.cannotGain(state))
		}
		f = f.with(i, allowed)
		if match.Matches(allowed) && !state.Serves() && stranded == nil {
			stranded = &state
		}
	}
	if stranded != nil {
		var kept bool
		if f, kept = g.keepServingMatches(object, f, !stranded.Serves()); kept {
			holdups.add(g.cannotGain(*stranded))
		}
	}
	if wanted := g.Backends.Wanted; !f.AsAsked {
		f.Classes, err = match.Classes(f.Canaries, f.Sticky, wanted.Backends, wanted.Limits.Paths)
	}
	return f, holdups, err
}

// with returns f with other matches and another mirror for one canary.
func (f Features) with(i int, other router.Canary) Features {
	if !sameFeatures(f.Canaries[i], other) {
		f.Canaries, f.AsAsked = slices.Clone(f.Canaries), false
		f.Canaries[i].Match, f.Canaries[i].MatchPercent, f.Canaries[i].Mirror = other.Match, other.MatchPercent, other.Mirror
	}
	return f
}

// featuresNow returns a canary as the generated routes have it now, or the zero Canary.
func (g Guard) featuresNow(object Object, index int, canary router.Canary) (now router.Canary) {
	if !slices.Contains(object.UsedByCopies, index) {
		return now
	}
	for _, earlier := range object.InEffect {
		if g.Backends.Wanted.Limits.SameAddress(earlier.Backend(), canary.Backend()) {
			now = earlier
		}
	}
	// An earlier mirror's Match is not worth keeping, and a provider may refuse it beside what is new.
	if now.Mirror != nil && len(now.Mirror.Match) > 0 && !sameFeatures(router.Canary{Mirror: now.Mirror}, router.Canary{Mirror: canary.Mirror}) {
		now.Mirror = nil
	}
	return now
}

// keepServingMatches leaves as they are the earlier matches whose requests are served, wholly
// or in part. Without them, those requests would fall through to routes that cannot serve them all.
// routesLose is false if those routes are only waiting for a destination to settle.
func (g Guard) keepServingMatches(object Object, asked Features, routesLose bool) (f Features, kept bool) {
	f = asked
	var order []int
	serves := func(backend int) bool { return g.stateAcross(object, backend).partlyServes() }
	// Each goes to the front, so that they end up in the order of precedence that they have now.
	for _, earlier := range slices.Backward(object.InEffect) {
		restIsServed := routesLose && restOf(earlier) > 0 && slices.ContainsFunc(object.UsedByCopies, serves)
		at := slices.IndexFunc(object.UsedByCopies, func(index int) bool {
			return g.Backends.Wanted.Limits.LeadsTo(g.targetOfCopies(object, index), earlier.Backend()) && (serves(index) || restIsServed)
		})
		if at < 0 || !match.Matches(earlier) {
			continue
		}
		index, canary := object.UsedByCopies[at], earlier
		canary.Mirror = nil
		listed := slices.Index(f.Indexes, index)
		if listed >= 0 {
			canary = f.Canaries[listed]
			canary.Match, canary.MatchPercent = earlier.Match, earlier.MatchPercent
		}
		kept = kept || listed < 0 || !sameFeatures(f.Canaries[listed], canary)
		f, order = f.withFirst(index, canary), slices.Insert(order, 0, index)
	}
	wantedOrder := slices.DeleteFunc(slices.Clone(asked.Indexes), func(index int) bool { return !slices.Contains(order, index) })
	if !kept && slices.Equal(order, wantedOrder) {
		return asked, false
	}
	f.AsAsked = false
	return f, true
}

// withFirst returns f with a backend's canary ahead of all others, in place of any that it had.
func (f Features) withFirst(index int, canary router.Canary) Features {
	canaries, indexes := []router.Canary{canary}, []int{index}
	for i, other := range f.Indexes {
		if other != index {
			canaries, indexes = append(canaries, f.Canaries[i]), append(indexes, other)
		}
	}
	f.Canaries, f.Indexes = canaries, indexes
	return f
}

// targetOfCopies returns a target by which the generated routes lead to a backend.
func (g Guard) targetOfCopies(object Object, backend int) pool.Target {
	targets := object.Spreader.CopyTargets
	return targets[slices.IndexFunc(targets, func(t pool.Target) bool { return g.Backends.IndexOf(t) == backend })]
}

// featuresOf returns a canary's matches and mirror alone, in a form that can be compared.
func featuresOf(c router.Canary) router.Traffic {
	return router.Traffic{Canaries: []router.Canary{{Match: c.Match, MatchPercent: c.MatchPercent, Mirror: c.Mirror}}}
}

func sameFeatures(a, b router.Canary) bool { return featuresOf(a).Equal(featuresOf(b)) }

// allowedFeatures chooses among the matches and mirror that a canary has, those that it wants, and none.
func (g Guard) allowedFeatures(object Object, s State, has, wants router.Canary) (router.Canary, Holdups) {
	othersServe := slices.ContainsFunc(g.States, func(other State) bool { return other.Index != s.Index && other.Serves() })
	canGain := s.CanGain() || g.States.Outage() && g.canGainInOutage(s, false)
	switch {
	case !takesWithoutShare(wants):
		return wants, Holdups{}
	case s.AwaitsRetarget && g.stateAcross(object, 0).CanGain():
		return router.Canary{}, Holdups{}
	case s.needsDiverting() && othersServe && !g.NoDivert:
		return router.Canary{}, diverted(s)
	case s.AwaitsRetarget && takesWithoutShare(has):
		return has, g.cannotGain(g.stateAcross(object, 0))
	case s.AwaitsRetarget:
		return has, Holdups{}
	case !canGain && !sameFeatures(has, wants):
		return has, g.cannotGain(s)
	}
	return wants, unserved(s, othersServe)
}

// Gainers returns the canaries, by their place in pool.Backends, for which more is asked than an object's routes give them now.
func (g Guard) Gainers(object Object) (gainers []int) {
	if !object.Configured {
		return nil
	}
	wanted := g.Backends.Wanted
	asked := wanted.Shares(len(g.Backends.All))
	for _, route := range object.Routes {
		if !route.Selected {
			continue
		}
		for i, live := range g.liveShares(object, route) {
			if i > 0 && asked[i] > live {
				gainers = pool.AppendNew(gainers, i)
			}
		}
	}
	for i, canary := range wanted.Traffic.Canaries {
		if takesWithoutShare(canary) && !featuresOf(canary).Aborts(featuresOf(g.featuresNow(object, i+1, canary))) {
			gainers = pool.AppendNew(gainers, i+1)
		}
	}
	return gainers
}
