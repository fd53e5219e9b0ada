package pool

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/internal/record"
)

// Spreader turns shares of backends into weights of targets, for the routes of one object.
type Spreader struct {
	Backends Backends
	// CopyTargets are those of the object's generated routes.
	CopyTargets []Target
	// Derive completes a target that we add, with its subset or port. It may be nil.
	Derive func(source, added Entry) (Target, error)
}

// Layout is a route's targets under some split.
type Layout struct {
	Entries []Entry
	// Total is the pool's total weight, or 0 if the weights are the user's own.
	Total int64
	// Scale is what the weights outside the pool are multiplied by.
	Scale int64
	// Rounded is set if the provider's limits allow no weights that give the shares exactly.
	Rounded bool
}

// Spread lays shares out over a route. Each of the user's weighted targets in the pool is split on
// its own, so that what sets it apart, such as its port, carries over to the canary.
func (s Spreader) Spread(m *Managed, shares []int64) (Layout, error) {
	limits := s.Backends.Wanted.Limits
	entries := make([]Entry, 0, len(m.Entries)+len(s.Backends.Wanted.Backends))
	for _, e := range m.Entries {
		if !e.Added {
			e.Weight, e.Omitted = e.UserWeight, false
			entries = append(entries, e)
		}
	}
	users := entries
	ratios := make([]int64, len(users), cap(users))
	var outside []int64
	for i, source := range users {
		weight := m.RestoredWeight(source, limits)
		if !source.InPool {
			outside = append(outside, weight)
			continue
		}
		for backend, share := range shares {
			if weight == 0 || share == 0 && !s.listsIdle(m, backend) {
				continue
			}
			at := s.bestFit(m, users, i, backend)
			if at < 0 {
				added, err := s.add(m, source, backend)
				if err != nil {
					return Layout{}, err
				}
				if limits.DistinctTargets || added.EditedFrom != "" {
					at = slices.IndexFunc(entries, func(e Entry) bool { return e.InPool && e.Key() == added.Key() })
				}
				if at < 0 {
					at, entries, ratios = len(entries), append(entries, added), append(ratios, 0)
				}
			}
			ratios[at] += weight * share
		}
	}
	listsIdle := slices.Contains(ratios[len(users):], 0)
	if Sum(ratios) == 0 || !listsIdle && slices.Equal(shares, m.RestoredShares(len(shares), limits)) {
		return Layout{Entries: users}, nil
	}
	total, scale, exact := limits.fitPool(ratios, m.RestoredTotal(limits), outside)
	for i, weight := range Apportion(total, ratios) {
		if e := &entries[i]; e.InPool {
			e.Weight = weight
		} else if e.Weight > 0 {
			e.Weight *= scale
		}
	}
	return Layout{Entries: entries, Total: total, Scale: scale, Rounded: !exact}, nil
}

// listsIdle reports whether a backend keeps its targets while it has no share. One that the user has
// edited does for as long as it is wanted, or a diversion would lose their edit.
func (s Spreader) listsIdle(m *Managed, backend int) bool {
	isEdited := func(e Entry) bool { return e.EditedFrom != "" && e.BackendIndex == backend }
	return m.Selected && s.Backends.IsWanted(backend) && slices.ContainsFunc(m.Entries, isEdited)
}

// Placement appends the targets that would carry a backend's share of a route: one for each of the
// user's weighted targets in the pool.
func (s Spreader) Placement(placement []Entry, m *Managed, backend int) ([]Entry, error) {
	for i, source := range m.Entries {
		if !source.InPool || m.RestoredWeight(source, s.Backends.Wanted.Limits) == 0 {
			continue
		}
		if at := s.bestFit(m, m.Entries, i, backend); at >= 0 {
			placement = append(placement, m.Entries[at])
			continue
		}
		added, err := s.add(m, source, backend)
		if err != nil {
			return placement, err
		}
		placement = append(placement, added)
	}
	return placement, nil
}

// MirrorEntry returns the target to which a route's requests are mirrored for a backend.
func (s Spreader) MirrorEntry(m *Managed, backend int) (Entry, error) {
	limits := s.Backends.Wanted.Limits
	source := slices.IndexFunc(m.Entries, func(e Entry) bool { return e.InPool && m.RestoredWeight(e, limits) > 0 })
	if at := s.bestFit(m, m.Entries, source, backend); at >= 0 {
		return m.Entries[at], nil
	}
	return s.add(m, m.Entries[source], backend)
}

// bestFit returns the place of the user's entry that takes a source's share for a backend, or -1 if none will do.
func (s Spreader) bestFit(m *Managed, entries []Entry, source, backend int) int {
	if entries[source].BackendIndex == backend {
		return source
	}
	best, bestScore := -1, 0
	for i, e := range entries {
		if !e.InPool || e.Added || e.BackendIndex != backend {
			continue
		}
		if score := s.fit(m, e, entries[source]); score > bestScore {
			best, bestScore = i, score
		}
	}
	return best
}

// fit scores an entry as the place for a source's share. At 0 it will not do. The source's own port
// counts most, then its other labels, and then that the user gave the entry weight.
func (s Spreader) fit(m *Managed, e, source Entry) int {
	limits, backend := s.Backends.Wanted.Limits, s.Backends.All[e.BackendIndex]
	port, weighted := e.Backend.Port, m.RestoredWeight(e, limits) > 0
	wrongPort := backend.Port != 0 && port != 0 && port != backend.Port
	// A subset that the user lists without weight is not what they mean by the whole Service.
	idleSubset := !weighted && e.Subset != "" && len(backend.Revision) == 0
	if wrongPort || idleSubset {
		return 0
	}
	score := 1
	if weighted {
		score++
	}
	// An entry that answers to another of the source's backend's targets is for that one's share.
	otherSource := func(answersTo func(other Entry) bool) bool {
		return slices.ContainsFunc(m.Entries, func(other Entry) bool {
			return other.InPool && other.BackendIndex == source.BackendIndex && m.RestoredWeight(other, limits) > 0 && answersTo(other)
		})
	}
	if wanted := s.Backends.Wanted; limits.IsSubset(backend) && s.Backends.IsWanted(e.BackendIndex) {
		sameLabels := func(other Entry) bool {
			return maps.Equal(wanted.keptLabels(other.Target, backend), wanted.keptLabels(e.Target, backend))
		}
		if sameLabels(source) {
			score += 2
		} else if otherSource(sameLabels) {
			return 0
		}
	}
	if port == source.Backend.Port {
		return score + 4
	}
	if backend.Port == 0 && otherSource(func(other Entry) bool { return other.Backend.Port == port }) {
		return 0
	}
	return score
}

// add returns our target for a backend. It is modelled on one of the user's, unless they have edited it.
func (s Spreader) add(m *Managed, source Entry, backend int) (e Entry, err error) {
	e = Entry{Target: Target{Added: true}, From: source.From, InPool: true, BackendIndex: backend}
	limits := s.Backends.Wanted.Limits
	if s.Backends.IsWanted(backend) {
		wanted := s.Backends.Wanted.Backends[backend]
		e.Backend = s.Backends.Wanted.AddressFor(source.Target, backend)
		e.Backend.Port = cmp.Or(wanted.Port, source.Backend.Port)
		if s.Derive != nil && (wanted.Port == 0 || limits.IsSubset(wanted)) {
			e.Target, err = s.Derive(source, e)
		}
	} else {
		now := s.asWrittenNow(m, source, backend)
		e.Backend, e.Subset, e.Undefined = now.Backend, now.Subset, now.Undefined
	}
	e.Settings = source.Settings
	for _, live := range m.Entries {
		if live.EditedFrom == "" || live.BackendIndex != backend {
			continue
		}
		// Sources that repeat a destination are numbered, and so are the targets that we made from them.
		if id := e.Key() + strings.TrimPrefix(source.ID, source.Key()); id == live.EditedFrom || id == live.ID {
			live.Weight, live.Omitted = 0, false
			return live, err
		}
	}
	return e, err
}

// asWrittenNow returns how the live routes name a backend that is on its way out.
func (s Spreader) asWrittenNow(m *Managed, source Entry, backend int) (target Target) {
	consider := func(candidate Target) {
		if target.Backend.Service == "" || candidate.Backend.Port == source.Backend.Port {
			target = candidate
		}
	}
	for _, candidate := range s.CopyTargets {
		if s.Backends.IndexOf(candidate) == backend {
			consider(candidate)
		}
	}
	for _, live := range m.Live().Entries {
		if live.InPool && live.BackendIndex == backend {
			consider(live.Target)
		}
	}
	return target
}

// WithoutIdle returns the layout without the pool's targets that get nothing.
func (l Layout) WithoutIdle() Layout {
	isIdle := func(e Entry) bool { return e.InPool && e.Weight <= 0 }
	if len(l.Entries) > 1 && slices.ContainsFunc(l.Entries, isIdle) {
		l.Entries = slices.DeleteFunc(slices.Clone(l.Entries), isIdle)
	}
	return l
}

// Omitting returns the layout with those of the pool's idle targets omitted that omit is true of.
func (l Layout) Omitting(omit func(Entry) bool) Layout {
	if !slices.ContainsFunc(l.Entries, func(e Entry) bool { return e.Weight > 0 }) {
		return l
	}
	l.Entries = slices.Clone(l.Entries)
	for i, e := range l.Entries {
		l.Entries[i].Omitted = e.InPool && e.Weight <= 0 && omit(e)
	}
	l.Entries = slices.DeleteFunc(l.Entries, func(e Entry) bool { return e.Omitted && e.IsNew() })
	return l
}

// Omits reports whether the layout leaves any of the user's targets out.
func (l Layout) Omits() bool {
	return slices.ContainsFunc(l.Entries, func(e Entry) bool { return e.Omitted })
}

// Record describes a layout of a route, so that it can be undone.
func (l Layout) Record(m *Managed) record.Route {
	r := record.Route{Name: m.Route.Name, Key: m.Route.Key(), Shape: m.ownShape(), Total: l.Total, Omits: l.Omits(), UserWeights: map[string]int64{}}
	written := slices.Clone(l.Entries)
	assignIDs(written)
	r.Weights = make(map[string]int64, len(written))
	for _, e := range written {
		if r.Weights[e.ID] = max(e.Weight, 0); !e.Added {
			continue
		}
		r.Added = append(r.Added, e.ID)
		if e.EditedFrom != "" {
			r.Edited = record.With(r.Edited, e.ID, e.EditedFrom)
		} else if e.Settings != 0 {
			r.Settings = record.With(r.Settings, e.ID, e.settingsDigest())
		}
	}
	for _, e := range m.Entries {
		if e.InPool && !e.Added {
			r.UserWeights[e.ID] = e.UserWeight
		}
	}
	if l.Scale > 1 {
		r.Scale = l.Scale
	}
	return r
}

// RecordOfGenerated is Record for a generated route that is edited without its template. Such a route
// lacks the template's targets that get nothing, so the earlier record has to go on naming them.
func (l Layout) RecordOfGenerated(m *Managed) record.Route {
	r := l.Record(m)
	if m.Recorded == nil || maps.Equal(r.UserWeights, m.Recorded.UserWeights) {
		return r
	}
	written := slices.Clone(l.Entries)
	assignIDs(written)
	r.UserWeights, r.Added, r.Total = m.Recorded.UserWeights, nil, cmp.Or(r.Total, m.Recorded.Total)
	for _, e := range written {
		if _, ofTemplate := r.UserWeights[e.ID]; e.InPool && !ofTemplate {
			r.Added = append(r.Added, e.ID)
		}
	}
	return r
}
