package pool

import (
	"cmp"
	"maps"
	"slices"

	"github.com/trafficshift/trafficshift/internal/record"
)

// weightsAre reports whether the entries in a record's pool or, if inPool is false, the others are just
// those that we left, with the same weights.
func weightsAre(r *record.Route, entries []Entry, inPool bool) bool {
	missing := 0
	for key := range r.Weights {
		if r.InPool(key) == inPool {
			missing++
		}
	}
	for _, e := range entries {
		if r.InPool(e.ID) != inPool {
			continue
		}
		if weight, recorded := r.Weights[e.ID]; !recorded || weight != max(e.Weight, 0) {
			return false
		}
		missing--
	}
	return missing == 0 && r.Weights != nil
}

func weightsAsRecorded(r *record.Route, m *Managed) bool {
	unrecorded := slices.ContainsFunc(m.Entries, func(e Entry) bool { return e.ByCompanion && !r.InPool(e.ID) })
	return !unrecorded && weightsAre(r, m.Entries, true)
}

// undo fills in which entries are ours and what the user's weights were, from the record of our
// last edit. The pool's split is ours, so whatever anyone has done to that is forgotten. Its
// total is the user's, so a change to that is kept.
func (m *Managed) undo(recorded *record.Route, limits Limits) {
	recorded = followPorts(recorded, m.Entries)
	m.Recorded = recorded
	var poolTotal, outsideTotal int64
	var users []*Entry // the user's entries in the pool
	for i := range m.Entries {
		e := &m.Entries[i]
		// A companion is written after the record, which may therefore not name its target.
		e.InPool, e.Added = e.isSurelyInPool() || recorded.InPool(e.ID), e.ByCompanion || slices.Contains(recorded.Added, e.ID)
		if !e.InPool {
			outsideTotal += m.LiveWeight(*e, limits)
			continue
		}
		poolTotal += m.LiveWeight(*e, limits)
		switch {
		case !e.Added:
			users = append(users, e)
		case e.ByCompanion: // The companion is ours whole, so an edit to it is drift.
		case recorded.Edited[e.ID] != "":
			e.EditedFrom = recorded.Edited[e.ID]
		case recorded.Weights != nil && e.settingsDigest() != recorded.Settings[e.ID]:
			e.EditedFrom = e.ID
		}
	}
	// A companion is written before the record, so weights that are there may be ours although the record does not say so.
	mayBeInCompanion := limits.NamesCompanions && m.Route.InPlace != "" && recorded.UserWeights != nil
	if recorded.Total == 0 && !mayBeInCompanion {
		return // We left the weights alone, so they are the user's as they stand.
	}
	if len(users) == 0 {
		if poolTotal < recorded.Total && m.hasNewcomer(recorded) {
			return // They have pointed their own target elsewhere, so ours has nothing left to take a share of.
		}
		// The user has taken all their own targets out, so those that they left are theirs now.
		for i := range m.Entries {
			m.Entries[i].Added, m.Entries[i].EditedFrom = m.Entries[i].ByCompanion, ""
		}
		return
	}
	poolTotal = m.undoScale(recorded, poolTotal)

	weights := make([]int64, len(users))
	for i, e := range users {
		e.UserWeight = recorded.UserWeights[e.ID]
		weights[i] = max(e.UserWeight, 0)
	}
	recordedTotal := Sum(weights)
	// The total matters only beside other targets, and only if the user has changed it.
	alone := limits.LoneTakesAll && len(recorded.UserWeights) == 1 && m.userTargets() == 1
	totalStands := recordedTotal > 0 && (outsideTotal == 0 || recordedTotal == poolTotal)
	if alone || totalStands {
		return
	}
	if recordedTotal == 0 {
		weights[0] = 1
	}
	for i, weight := range Apportion(poolTotal, weights) {
		// A weight that the user left unwritten stays so.
		if weight > 0 || users[i].UserWeight > 0 {
			users[i].UserWeight = weight
		}
	}
}

// undoScale divides the weights that we multiplied, unless the user has changed them since, and
// returns the pool's total on the same scale.
func (m *Managed) undoScale(recorded *record.Route, poolTotal int64) int64 {
	untouched := recorded.Scale > 1 && poolTotal%recorded.Scale == 0 && weightsAre(recorded, m.Entries, false)
	if !untouched {
		return poolTotal
	}
	for i := range m.Entries {
		if e := &m.Entries[i]; !e.InPool && e.UserWeight > 0 {
			e.UserWeight /= recorded.Scale
		}
	}
	return poolTotal / recorded.Scale
}

// hasNewcomer reports whether requests go to a target that the route did not have when we wrote it.
func (m *Managed) hasNewcomer(recorded *record.Route) bool {
	return slices.ContainsFunc(m.Entries, func(e Entry) bool {
		_, known := recorded.Weights[e.ID]
		return !known && !e.InPool && e.Weight > 0
	})
}

// followPorts returns a record whose keys follow the pool's targets to the ports that they have now.
func followPorts(r *record.Route, entries []Entry) *record.Route {
	follow := func(key string) (id string, moved bool) {
		if slices.ContainsFunc(entries, func(e Entry) bool { return e.ID == key }) {
			return "", false
		}
		at := slices.IndexFunc(entries, func(e Entry) bool { return !r.InPool(e.ID) && !e.ByCompanion && withoutPort(e.ID) == withoutPort(key) })
		if at < 0 {
			return "", false
		}
		return entries[at].ID, true
	}
	for key := range r.UserWeights {
		if id, moved := follow(key); moved {
			next := *r
			next.UserWeights, next.Weights = rekeyed(r.UserWeights, key, id), rekeyed(r.Weights, key, id)
			return followPorts(&next, entries)
		}
	}
	for i, key := range r.Added {
		if id, moved := follow(key); moved {
			next := *r
			next.Added, next.Weights = slices.Replace(slices.Clone(r.Added), i, i+1, id), rekeyed(r.Weights, key, id)
			next.Edited = record.With(maps.Clone(r.Edited), id, cmp.Or(r.Edited[key], key))
			return followPorts(&next, entries)
		}
	}
	return r
}

func rekeyed(weights map[string]int64, from, to string) map[string]int64 {
	weights = maps.Clone(weights)
	if weight, has := weights[from]; has {
		weights[to] = weight
		delete(weights, from)
	}
	return weights
}
