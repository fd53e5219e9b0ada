package pool

import (
	"fmt"
	"slices"

	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/router"
)

// Finalize gives a route back as the user wrote it, unless that would fail requests. These methods change
// what counts as the user's route, and the usual restoring then does the rest.

// PromotedFor returns the place of the entry that carries the share of one of the user's, on the promoted
// backend. It is -1 if there is none, or if the user's entry leads there itself.
func (m *Managed) PromotedFor(source Entry, promoted router.Backend, limits Limits) int {
	at := -1
	for i, e := range m.Entries {
		carries := e.InPool && !e.Undefined && m.LiveWeight(e, limits) > 0 && limits.LeadsTo(e.Target, promoted)
		if carries && (at < 0 || e.Backend.Port == source.Backend.Port) {
			at = i
		}
	}
	if limits.LeadsTo(source.Target, promoted) {
		return -1
	}
	return at
}

// LeaveOn gives the weight of the user's entry at source to the one at promoted, for good. A subset that
// goes by a revision's hash would be emptied by the next release, so its whole Service takes its place.
func (m *Managed) LeaveOn(source, promoted int, limits Limits) {
	weight, heir := m.RestoredWeight(m.Entries[source], limits), m.Entries[promoted]
	for i, e := range m.Entries {
		if e.InPool && !e.Added {
			m.Entries[i].UserWeight = m.RestoredWeight(e, limits) // A lone target's weight is no longer implied.
		}
	}
	if goesByHash := len(record.WithoutRevisionHashes(heir.Backend.Revision)) < len(heir.Backend.Revision); goesByHash {
		whole := Target{Backend: router.Backend{Service: heir.Backend.Service, Port: heir.Backend.Port}}
		heir = Entry{Target: whole, ID: whole.Key(), From: heir.From, InPool: true, Unlisted: true}
		if promoted = slices.IndexFunc(m.Entries, func(e Entry) bool { return e.ID == heir.ID }); promoted < 0 {
			promoted, m.Entries = len(m.Entries), append(m.Entries, heir)
		}
	}
	e := &m.Entries[promoted]
	if e.Added {
		e.Added, e.UserWeight = false, 0
	}
	m.Entries[source].UserWeight, e.UserWeight, e.InPool = 0, max(e.UserWeight, 0)+weight, true
	m.Left = append(m.Left, fmt.Sprintf("is left on %s, since %s has no ready endpoint", e.Address(), m.Entries[source].Address()))
}

// ReturnsIdle reports whether restoring would list an entry of the user's without weight, on a proxy that needs the
// pods of all that a route lists. One that they have listed so all along is their own doing.
func (m *Managed) ReturnsIdle(e Entry, limits Limits) bool {
	isOurDoing := e.Omitted || limits.OmitsIdle && m.LiveWeight(e, limits) > 0
	return isOurDoing && e.InPool && !e.Added && m.RestoredWeight(e, limits) == 0
}

// LeaveOut forgets an idle entry of the user's that would fail the route if it returned.
func (m *Managed) LeaveOut(id string) {
	at := slices.IndexFunc(m.Entries, func(e Entry) bool { return e.ID == id })
	if len(m.Left) == 0 {
		m.Left = append(m.Left, fmt.Sprintf("is left without %s, which has no ready endpoint", m.Entries[at].Address()))
	}
	m.Entries = slices.Delete(m.Entries, at, at+1)
}
