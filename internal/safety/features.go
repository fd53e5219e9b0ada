package safety

import (
	"slices"

	"github.com/trafficshift/trafficshift/internal/match"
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
	f.Classes, err = match.Classes(f.Canaries, f.Sticky, wanted.Backends)
	return f, err
}

// safeFeatures holds back what would send requests to a canary that cannot take them. stranded is
// a backend that has a share although it cannot serve yet, if there is one.
func (g Guard) safeFeatures(object Object, asked Features, stranded *State) (f Features, holdups Holdups, err error) {
	f = asked
	for i, canary := range asked.Canaries {
		allowed, why := g.allowedFeatures(g.States[i+1], g.featuresNow(object, i+1, canary), canary)
		holdups.add(why)
		if !sameFeatures(allowed, canary) {
			f.Canaries, f.AsAsked = slices.Clone(f.Canaries), false
			f.Canaries[i].Match, f.Canaries[i].MatchPercent, f.Canaries[i].Mirror = allowed.Match, allowed.MatchPercent, allowed.Mirror
		}
	}
	if stranded != nil {
		before := len(f.Canaries)
		f = g.keepServingMatches(object, f)
		if len(f.Canaries) > before {
			holdups.add(g.cannotGain(*stranded))
		}
	}
	if !f.AsAsked {
		f.Classes, err = match.Classes(f.Canaries, f.Sticky, g.Backends.Wanted.Backends)
	}
	return f, holdups, err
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
	return now
}

// keepServingMatches adds the earlier matches of canaries that serve. Without them, the requests
// that they take would fall through to a pool that cannot serve them all.
func (g Guard) keepServingMatches(object Object, f Features) Features {
	for _, earlier := range object.InEffect {
		at := slices.IndexFunc(object.UsedByCopies, func(index int) bool {
			return g.Backends.Wanted.Limits.SameAddress(g.States[index].Backend, earlier.Backend())
		})
		if !match.Matches(earlier) || at < 0 {
			continue
		}
		index := object.UsedByCopies[at]
		listed := slices.Index(f.Indexes, index)
		stillMatches := listed >= 0 && match.Matches(f.Canaries[listed])
		if g.States[index].Serves() && !stillMatches {
			earlier.Mirror, f.AsAsked = nil, false
			f.Canaries, f.Indexes = append(slices.Clip(f.Canaries), earlier), append(slices.Clip(f.Indexes), index)
		}
	}
	return f
}

func sameFeatures(a, b router.Canary) bool {
	features := func(c router.Canary) router.Traffic {
		return router.Traffic{Canaries: []router.Canary{{Match: c.Match, MatchPercent: c.MatchPercent, Mirror: c.Mirror}}}
	}
	return features(a).Equal(features(b))
}

// allowedFeatures chooses among the matches and mirror that a canary has, those that it wants, and none.
func (g Guard) allowedFeatures(s State, has, wants router.Canary) (router.Canary, Holdups) {
	othersServe := slices.ContainsFunc(g.States, func(other State) bool { return other.Index != s.Index && other.Serves() })
	canGain := s.CanGain() || g.States.Outage() && g.canGainInOutage(s)
	switch {
	case !takesWithoutShare(wants):
		return wants, Holdups{}
	case s.AwaitsRetarget && g.States.stable().CanGain():
		return router.Canary{}, Holdups{}
	case s.AwaitsRetarget:
		return has, Holdups{}
	case s.needsDiverting() && othersServe && !g.NoDivert:
		return router.Canary{}, diverted(s)
	case !canGain && !sameFeatures(has, wants):
		return has, g.cannotGain(s)
	}
	return wants, unserved(s, othersServe)
}
