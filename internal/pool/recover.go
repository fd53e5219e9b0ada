package pool

import (
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/internal/record"
)

// recover stands in for a lost record, from what else we have stored: the label, the generated routes,
// the companions, and our claims on destinations. A weight that none of those accounts for is the user's.
// It reports whether it found any of our work, as opposed to an object that we have never touched.
func (p *pairing) recover(object Object, copies []Route, wanted Wanted) (foundWork bool) {
	label := object.Marks.Claims[object.Claims.ID].Label
	foundWork = object.Claims.ID != "" || len(copies) > 0
	for i, route := range p.routes {
		if p.taken[i] || len(route.Targets) < 2 {
			continue
		}
		m := p.at(i)
		if r := rebuildRecord(m, rolesOf(m, label, copies, wanted)); r != nil {
			m.undo(r, wanted.Limits)
			p.taken[i] = true
			foundWork = foundWork || len(r.Added) > 0
		}
	}
	return foundWork
}

func rolesOf(m *Managed, label string, copies []Route, wanted Wanted) []record.Role {
	roles := make([]record.Role, len(m.Entries))
	for i, e := range m.Entries {
		if label != "" {
			roles[i] = record.RoleIn(label, e.ID)
		}
	}
	if slices.Contains(roles, record.Weighted) {
		return roles
	}
	var origins []string
	var others []int
	for i, e := range m.Entries {
		switch origin := wanted.OriginOf(e.Target); {
		case e.ByCompanion || origin != "":
			roles[i], origins = record.Added, append(origins, origin)
		case matchedByCopy(copies, m, e):
			roles[i] = record.Unweighted
		default:
			roles[i], others = record.NoRole, append(others, i)
		}
	}
	// Whatever weight those have, we took from stable.
	for _, i := range others {
		target := m.Entries[i].Target
		isTheirSource := wanted.None() && (len(others) == 1 || slices.Contains(origins, target.Backend.Service))
		if isTheirSource || !wanted.None() && wanted.relation(target) == isStable {
			roles[i] = record.Weighted
		}
	}
	return roles
}

// matchedByCopy reports whether a route that we generated for a Match gives an entry the requests of another.
func matchedByCopy(copies []Route, m *Managed, e Entry) bool {
	shareIn := func(targets []Target) float64 {
		var own, total int64
		for _, t := range targets {
			weight := max(t.Weight, 0)
			if len(targets) == 1 {
				weight = 1 // A lone target needs no weight.
			}
			if total += weight; t.Key() == e.Key() {
				own += weight
			}
		}
		return float64(own) / float64(max(total, 1))
	}
	return slices.ContainsFunc(copies, func(c Route) bool {
		return strings.Contains(c.Name, "-m") && len(c.Targets) < len(m.Entries) && shareIn(c.Targets) > shareIn(m.Route.Targets)
	})
}

// rebuildRecord returns nil unless the roles show a pool in which weight has been moved, or from which an entry has been taken.
func rebuildRecord(m *Managed, roles []record.Role) *record.Route {
	r := &record.Route{UserWeights: map[string]int64{}, Weights: map[string]int64{}}
	var sources []string
	var sourceWeights []int64
	var moved int64
	for i, e := range m.Entries {
		weight := max(e.Weight, 0)
		switch r.Weights[e.ID] = weight; roles[i] {
		case record.Weighted:
			sources, sourceWeights = append(sources, e.ID), append(sourceWeights, weight)
		case record.Unweighted:
			r.UserWeights[e.ID], moved = 0, moved+weight
		case record.Added:
			r.Added, moved = append(r.Added, e.ID), moved+weight
			r.Settings = record.With(r.Settings, e.ID, e.settingsDigest())
		default:
			continue
		}
		r.Total += weight
	}
	omits := slices.ContainsFunc(m.Entries, func(e Entry) bool { return e.Omitted })
	if len(sources) == 0 || moved == 0 && !omits {
		return nil
	}
	if moved == r.Total {
		sourceWeights[0] = 1 // No ratio is left to go by, so the first gets it all.
	}
	for i, weight := range Apportion(r.Total, sourceWeights) {
		r.UserWeights[sources[i]] = weight
	}
	return r
}
