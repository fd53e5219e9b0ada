package router

import (
	"cmp"
	"maps"
	"slices"
)

// Equal reports whether t and other ask for the same. Empty maps and lists equal nil ones.
func (t Traffic) Equal(other Traffic) bool {
	return t.Stable.Equal(other.Stable) && samePointee(t.Sticky, other.Sticky) &&
		slices.EqualFunc(t.Canaries, other.Canaries, Canary.equal)
}

// Equal reports whether all fields of b and other are equal.
func (b Backend) Equal(other Backend) bool {
	return b.sameService(other) && maps.Equal(b.Revision, other.Revision) &&
		b.Port == other.Port && b.Pin == other.Pin && b.CloneOf == other.CloneOf
}

func (b Backend) sameService(other Backend) bool {
	return b.Service == other.Service && b.Kind == other.Kind && b.Namespace == other.Namespace
}

func (c Canary) equal(other Canary) bool {
	sameMirror := c.Mirror == other.Mirror || c.Mirror != nil && other.Mirror != nil &&
		c.Mirror.Percent == other.Mirror.Percent && slices.EqualFunc(c.Mirror.Match, other.Mirror.Match, Match.equal)
	return sameMirror && c.Backend().Equal(other.Backend()) && c.Percent == other.Percent &&
		slices.EqualFunc(c.Match, other.Match, Match.equal) && samePointee(c.MatchPercent, other.MatchPercent) &&
		c.RequestHeaders.equal(other.RequestHeaders) && c.ResponseHeaders.equal(other.ResponseHeaders)
}

func (m Match) equal(other Match) bool {
	return maps.Equal(m.Headers, other.Headers) && maps.Equal(m.Cookies, other.Cookies) && maps.Equal(m.Query, other.Query) &&
		samePointee(m.Path, other.Path) && m.Method == other.Method && maps.Equal(m.SourceLabels, other.SourceLabels)
}

func (e HeaderEdits) equal(other HeaderEdits) bool {
	return maps.Equal(e.Set, other.Set) && maps.Equal(e.Add, other.Add) && slices.Equal(e.Remove, other.Remove)
}

func samePointee[T comparable](a, b *T) bool { return a == b || a != nil && b != nil && *a == *b }

// Aborts reports whether t is a way out of earlier: it keeps stable, or only unpins it, and gives no canary a
// greater share, a new match or more mirrored requests. Header edits and Sticky give no canary more.
func (t Traffic) Aborts(earlier Traffic) bool {
	for _, canary := range t.Canaries {
		var before Canary
		if at := slices.IndexFunc(earlier.Canaries, func(c Canary) bool { return c.Backend().Equal(canary.Backend()) }); at >= 0 {
			before = earlier.Canaries[at]
		}
		if !canary.getsNoMoreThan(before) {
			return false
		}
	}
	unpins := earlier.Stable.Pin && t.Stable.sameService(earlier.Stable) && len(t.Stable.Revision) == 0 && t.Stable.Port == earlier.Stable.Port
	return t.Stable.Equal(earlier.Stable) || unpins
}

// getsNoMoreThan is false of a percentage that is negative or no number, since nobody can tell what was meant.
func (c Canary) getsNoMoreThan(before Canary) bool {
	atMost := func(percent, limit float64) bool { return percent >= 0 && percent <= limit }
	among := func(some, all []Match) bool {
		return !slices.ContainsFunc(some, func(m Match) bool { return !slices.ContainsFunc(all, m.equal) })
	}
	all := 100.0
	matchesNoMore := len(c.Match) == 0 || among(c.Match, before.Match) && atMost(*cmp.Or(c.MatchPercent, &all), *cmp.Or(before.MatchPercent, &all))
	mirror, mirrorBefore := cmp.Or(c.Mirror, new(Mirror)), cmp.Or(before.Mirror, new(Mirror))
	mirrorsNoOthers := len(mirrorBefore.Match) == 0 || len(mirror.Match) > 0 && among(mirror.Match, mirrorBefore.Match)
	mirrorsNoMore := mirror.Percent == 0 || atMost(mirror.Percent, mirrorBefore.Percent) && mirrorsNoOthers
	return atMost(c.Percent, before.Percent) && matchesNoMore && mirrorsNoMore
}
