package router

import (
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

// Aborts reports whether t only takes canaries' traffic away from what earlier asked for: it has
// the same stable, and each of its canaries is unchanged or gets no requests.
func (t Traffic) Aborts(earlier Traffic) bool {
	for _, canary := range t.Canaries {
		idle := canary.Percent == 0 && len(canary.Match) == 0 && (canary.Mirror == nil || canary.Mirror.Percent == 0)
		if !idle && !slices.ContainsFunc(earlier.Canaries, canary.equal) {
			return false
		}
	}
	return t.Stable.Equal(earlier.Stable) && (t.Sticky == nil || samePointee(t.Sticky, earlier.Sticky))
}
