package pool

import (
	"maps"
	"slices"

	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/jsontree"
)

// weightsDigest covers the entries that are in a record's pool or, if inPool is false, the others.
func weightsDigest(r *record.Route, entries []Entry, inPool bool) record.Digest {
	var sum jsontree.Hash
	for _, e := range entries {
		if r.InPool(e.ID) == inPool {
			sum += jsontree.Seed.Text(e.ID).Uint(uint64(max(e.Weight, 0)))
		}
	}
	return record.DigestOf(sum)
}

func weightsAsRecorded(r *record.Route, m *Managed) bool {
	unrecorded := slices.ContainsFunc(m.Entries, func(e Entry) bool { return e.ByCompanion && !r.InPool(e.ID) })
	return !unrecorded && weightsDigest(r, m.Entries, true) == r.Wrote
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
		if !e.Added {
			users = append(users, e)
		}
	}
	if recorded.Total == 0 {
		return // We left the weights alone, so they are the user's as they stand.
	}
	if len(users) == 0 {
		// The user has taken all their own targets out, so those that they left are theirs now.
		for i := range m.Entries {
			m.Entries[i].Added = m.Entries[i].ByCompanion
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
	untouched := recorded.Scale > 1 && poolTotal%recorded.Scale == 0 && weightsDigest(recorded, m.Entries, false) == recorded.Outside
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

// followPorts returns a record whose keys follow the user's targets to the ports that they have now.
func followPorts(r *record.Route, entries []Entry) *record.Route {
	for key := range r.UserWeights {
		if slices.ContainsFunc(entries, func(e Entry) bool { return e.ID == key }) {
			continue
		}
		for _, e := range entries {
			if !r.InPool(e.ID) && withoutPort(e.ID) == withoutPort(key) {
				moved := *r
				moved.UserWeights = maps.Clone(r.UserWeights)
				moved.UserWeights[e.ID] = r.UserWeights[key]
				delete(moved.UserWeights, key)
				return followPorts(&moved, entries)
			}
		}
	}
	return r
}
