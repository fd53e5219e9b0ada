package pool

import (
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/internal/record"
)

// recover works out what a lost record said, from the label, the generated routes and our claims
// on destinations. Where those say nothing, the pool goes back to stable. It reports whether it
// found any of our work, as opposed to an object that we have never touched.
func (p *pairing) recover(object Object, copies []Route, wanted Wanted) (foundWork bool) {
	label := object.Marks.Claims[object.Claims.ID].Label
	foundWork = object.Claims.ID != "" || len(copies) > 0
	for i, route := range p.routes {
		if p.taken[i] || len(route.Targets) < 2 {
			continue
		}
		m := p.at(i)
		roles := rolesFromLabel(m, label)
		if !slices.Contains(roles, record.Weighted) {
			roles = rolesFromOurWork(m, copies, foundWork, wanted)
		}
		if r := rebuildRecord(m, roles); r != nil {
			m.undo(r, wanted.Limits)
			p.taken[i] = true
			foundWork = foundWork || len(r.Added) > 0
		}
	}
	return foundWork
}

func rolesFromLabel(m *Managed, label string) []record.Role {
	roles := make([]record.Role, len(m.Entries))
	if label == "" {
		return roles
	}
	for i, e := range m.Entries {
		roles[i] = record.RoleIn(label, e.ID)
	}
	return roles
}

// rolesFromOurWork infers roles without a label. A target is Added if it leads to our subset or
// clone. A target that leads to a canary is taken to have had no weight before us if there is any
// sign that we gave it its weight: other work of ours on the object, just the split that is asked
// for, or, in Finalize, a generated route that leads to it. Stable's targets had all the weight.
func rolesFromOurWork(m *Managed, copies []Route, foundWork bool, wanted Wanted) []record.Role {
	roles := make([]record.Role, len(m.Entries))
	var origins []string
	var undecided []int
	for i, e := range m.Entries {
		origin := wanted.OriginOf(e.Target)
		switch {
		case e.ByCompanion:
			roles[i] = record.Added
		case origin != "":
			roles[i], origins = record.Added, append(origins, origin)
		case wanted.IndexOf(e.Target) > 0 && (foundWork || wanted.splitAsAsked(m) && !wanted.wasStable(e.Target)):
			roles[i] = record.Unweighted
		case wanted.None() && matchedByCopy(copies, e.Target):
			roles[i] = record.Unweighted
		default:
			undecided = append(undecided, i)
		}
	}
	for _, i := range undecided {
		target := m.Entries[i].Target
		var wasStable bool
		if wanted.None() {
			wasStable = len(undecided) == 1 || slices.Contains(origins, target.Backend.Service)
		} else {
			wasStable = wanted.relation(target) == isStable
		}
		if wasStable {
			roles[i] = record.Weighted
		}
	}
	return roles
}

// matchedByCopy reports whether a route that we generated for a Match leads to the target alone.
func matchedByCopy(copies []Route, target Target) bool {
	return slices.ContainsFunc(copies, func(c Route) bool {
		return len(c.Targets) == 1 && c.Targets[0].Key() == target.Key() && strings.Contains(c.Name, "-m")
	})
}

func (w Wanted) splitAsAsked(m *Managed) bool {
	weights := make([]int64, len(w.Backends))
	for _, e := range m.Entries {
		if index := w.IndexOf(e.Target); index >= 0 {
			weights[index] += max(e.Weight, 0)
		}
	}
	return slices.Equal(Apportion(Whole, weights), w.Shares(len(weights)))
}

// rebuildRecord returns nil unless the roles show a pool in which weight has been moved.
func rebuildRecord(m *Managed, roles []record.Role) *record.Route {
	r := &record.Route{UserWeights: map[string]int64{}}
	var sources []string
	var sourceWeights []int64
	var moved int64
	for i, e := range m.Entries {
		weight := max(e.Weight, 0)
		switch roles[i] {
		case record.Weighted:
			sources, sourceWeights = append(sources, e.ID), append(sourceWeights, weight)
		case record.Unweighted:
			r.UserWeights[e.ID], moved = 0, moved+weight
		case record.Added:
			r.Added, moved = append(r.Added, e.ID), moved+weight
		default:
			continue
		}
		r.Total += weight
	}
	if len(sources) == 0 || moved == 0 {
		return nil
	}
	if moved == r.Total {
		sourceWeights[0] = 1 // No ratio is left to go by, so the first gets it all.
	}
	for i, weight := range Apportion(r.Total, sourceWeights) {
		r.UserWeights[sources[i]] = weight
	}
	r.Wrote = weightsDigest(r, m.Entries, true)
	return r
}
