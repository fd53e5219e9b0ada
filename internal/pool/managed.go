package pool

import (
	"strconv"

	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router/driver"
)

// Managed is a user's route that we shift, or have to restore, with our edits told from theirs.
type Managed struct {
	Route   Route
	Entries []Entry
	// Recorded is the record of our last edit to the route, if there was one.
	Recorded *record.Route
	// Selected is false for a route that is only to be restored.
	Selected bool
	// Left says what Finalize leaves different from how the user wrote the route. See LeaveOn.
	Left []string
	// twin counts the earlier routes that have the same name, match and targets.
	twin int
	// live is set for a route of a template. It is the live route whose split is in effect.
	live *Managed
	// templateShape is set for a generated route that is read without its template. It lacks the template's idle
	// targets, so only the record knows the shape that its copies are named after.
	templateShape record.Digest
}

// Entry is one target of a managed route.
type Entry struct {
	Target
	// ID is the target's Key, numbered if an earlier target of the route has the same.
	ID string
	// From is the place in the route of the target that this one is, or is modelled on.
	From   int
	InPool bool
	// UserWeight is the weight that the target has in the route as the user wrote it.
	UserWeight int64
	// BackendIndex is the place in Backends of the backend that an entry in the pool leads to.
	BackendIndex int
	// EditedFrom is set for a target that we added and the user has changed. It is the ID that we gave it.
	// Such a target is written back as it is, and not modelled on its source again.
	EditedFrom string
	// Unlisted is set for a target that is to count as the user's, although the route does not have it yet.
	Unlisted bool
}

// IsNew reports whether the entry has to be made from the one at From.
func (e Entry) IsNew() bool { return e.Added && e.EditedFrom == "" || e.Unlisted }

func (e Entry) settingsDigest() record.Digest { return record.DigestOf(jsontree.Hash(e.Settings)) }

// LiveRoutes returns routes as a record's migration needs them.
func LiveRoutes(routes []Route) []record.LiveRoute {
	live := make([]record.LiveRoute, len(routes))
	for i, route := range routes {
		live[i].Key = route.Key()
		for _, e := range newManaged(route).Entries {
			live[i].Targets = append(live[i].Targets, record.LiveTarget{Key: e.ID, Weight: max(e.Weight, 0), Settings: e.settingsDigest()})
		}
	}
	return live
}

func newManaged(route Route) *Managed {
	m := &Managed{Route: route, Entries: make([]Entry, len(route.Targets))}
	for i, target := range route.Targets {
		m.Entries[i] = Entry{Target: target, From: i, UserWeight: target.Weight, InPool: target.isSurelyInPool()}
		m.Entries[i].Added = target.Added || target.ByCompanion
	}
	assignIDs(m.Entries)
	return m
}

func assignIDs(entries []Entry) {
	for i := range entries {
		e, repeats := &entries[i], 0
		for _, earlier := range entries[:i] {
			if earlier.Backend.Service == e.Backend.Service && earlier.Subset == e.Subset && earlier.Backend.Port == e.Backend.Port {
				repeats++
			}
		}
		e.ID = e.Key()
		if repeats > 0 {
			e.ID += "#" + strconv.Itoa(repeats)
		}
	}
}

// Live returns the route whose split is in effect: m itself, unless m comes from a template.
func (m *Managed) Live() *Managed {
	if m.live != nil {
		return m.live
	}
	return m
}

// Drifted reports whether someone has changed the pool's weights since we wrote them.
func (m *Managed) Drifted() bool { return m.Recorded != nil && !weightsAsRecorded(m.Recorded, m) }

// CopyName returns the name of the route that a claim generates from m for a class of requests.
func (m *Managed) CopyName(claimID, class string) string {
	h := jsontree.Hash(m.ownShape())
	if m.twin > 0 {
		h = h.Uint(uint64(m.twin))
	}
	return driver.CopyPrefix + claimID + "-" + h.Short(6) + "-" + class
}

// FormerCopyPrefix returns what the names of a route's copies began with before it was renamed. It is
// "" if no record has a route with the same match and targets.
func (m *Managed) FormerCopyPrefix(claimID string, recorded []record.Route) string {
	for i := range recorded {
		if r := &recorded[i]; r.Key != m.Route.Key() && sameShape(r, m) {
			return driver.CopyPrefix + claimID + "-" + jsontree.Hash(r.Shape).Short(6) + "-"
		}
	}
	return ""
}

// shape adds to a route's key what tells it from another of the same name: its match, and those
// of its targets that are not ours. Records store it.
func (m *Managed) shape(key record.Digest, isOurs func(Entry) bool) record.Digest {
	var targets jsontree.Hash
	for _, e := range m.Entries {
		if !isOurs(e) {
			targets += jsontree.Seed.Text(e.ID)
		}
	}
	return record.DigestOf(jsontree.Seed.Uint(uint64(key)).Uint(m.Route.Match).Uint(uint64(targets)))
}

func (m *Managed) ownShape() record.Digest {
	if m.templateShape != 0 {
		return m.templateShape
	}
	return m.shape(m.Route.Key(), func(e Entry) bool { return e.Added })
}

// userTargets counts the targets of the route as the user wrote it.
func (m *Managed) userTargets() (count int) {
	for _, e := range m.Entries {
		if !e.Added {
			count++
		}
	}
	return count
}

// LiveWeight returns the weight that the proxy gives an entry now.
func (m *Managed) LiveWeight(e Entry, limits Limits) int64 {
	return limits.Effective(e.Weight, len(m.Entries))
}

// RestoredWeight returns the weight that the proxy would give an entry in the user's own route.
func (m *Managed) RestoredWeight(e Entry, limits Limits) int64 {
	if e.Added {
		return 0
	}
	return limits.Effective(e.UserWeight, m.userTargets())
}

// RestoredTotal returns the pool's total weight in the user's own route.
func (m *Managed) RestoredTotal(limits Limits) (total int64) {
	for _, e := range m.Entries {
		if e.InPool {
			total += m.RestoredWeight(e, limits)
		}
	}
	return total
}

// RestoredShares returns how the user's own route splits the pool among a number of backends.
func (m *Managed) RestoredShares(backends int, limits Limits) []int64 {
	return m.shares(backends, func(e Entry) int64 { return m.RestoredWeight(e, limits) })
}

// LiveShares returns how the pool is split now. If nothing in it has weight, that is the user's split.
func (m *Managed) LiveShares(backends int, limits Limits) []int64 {
	live := m.Live()
	shares := live.shares(backends, func(e Entry) int64 { return live.LiveWeight(e, limits) })
	if Sum(shares) == 0 {
		return m.RestoredShares(backends, limits)
	}
	return shares
}

func (m *Managed) shares(backends int, weigh func(Entry) int64) []int64 {
	weights := make([]int64, backends)
	for _, e := range m.Entries {
		if e.InPool {
			weights[e.BackendIndex] += weigh(e)
		}
	}
	return Apportion(Whole, weights)
}

// RecordAsItIs describes a live route without changing it, so that our last edit can still be undone
// if the next one is never written.
func (m *Managed) RecordAsItIs() record.Route {
	layout := Layout{Entries: m.Entries}
	if m.Recorded != nil {
		layout.Total = m.Recorded.Total
	}
	r := layout.Record(m)
	if m.Recorded != nil {
		r.Scale = m.Recorded.Scale
		if !weightsAre(m.Recorded, m.Entries, false) {
			r.Scale = 0 // The user has changed the weights that we multiplied, so they are theirs as they stand.
		}
	}
	return r
}

// LeadsTo reports whether a backend gets requests from the route now or, if the route is not
// selected, would once it is restored.
func (m *Managed) LeadsTo(backend int, limits Limits) bool {
	live := m.Live()
	for _, e := range live.Entries {
		toBeRestored := !m.Selected && live.RestoredWeight(e, limits) > 0
		if e.InPool && e.BackendIndex == backend && (live.LiveWeight(e, limits) > 0 || toBeRestored) {
			return true
		}
	}
	return false
}
