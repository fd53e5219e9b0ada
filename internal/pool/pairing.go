package pool

import (
	"slices"

	"github.com/trafficshift/trafficshift/internal/record"
)

// pairing works out which route of an object each recorded route is. It lives for one Read.
type pairing struct {
	routes []Route
	// managed is nil for a route that nothing has looked at. Most routes are usually nobody's.
	managed []*Managed
	// taken is set for a route that is generated, or already paired.
	taken []bool
	// holders has the record of the other router that holds a route, by the route's place.
	holders map[int]*record.Record
}

func newPairing(routes []Route) *pairing {
	return &pairing{routes: routes, managed: make([]*Managed, len(routes)), taken: make([]bool, len(routes))}
}

func (p *pairing) at(i int) *Managed {
	if p.managed[i] == nil {
		p.managed[i] = newManaged(p.routes[i])
	}
	return p.managed[i]
}

func (p *pairing) isRecorded(i int) bool { return p.managed[i] != nil && p.managed[i].Recorded != nil }

// driftedRecords returns the records that are paired with a route whose weights are not those that we wrote.
func (p *pairing) driftedRecords() (records []*record.Route) {
	for _, m := range p.managed {
		if m != nil && m.Drifted() {
			records = append(records, m.Recorded)
		}
	}
	return records
}

// evidence says whether a record is about a route that has its key.
type evidence func(*record.Route, *Managed) bool

// The evidence, from the strongest to the weakest.

func unchanged(r *record.Route, m *Managed) bool { return sameShape(r, m) && weightsAsRecorded(r, m) }

func sameShape(r *record.Route, m *Managed) bool {
	return m.shape(r.Key, func(e Entry) bool { return slices.Contains(r.Added, e.ID) }) == r.Shape
}

func sharesATarget(r *record.Route, m *Managed) bool {
	return slices.ContainsFunc(m.Entries, func(e Entry) bool { return r.InPool(e.ID) })
}

// pair tries each kind of evidence in turn on all the records, calls found for each pair, and
// returns the records that are left.
func (p *pairing) pair(records []record.Route, found func(i int, r *record.Route), kinds ...evidence) (left []*record.Route) {
	if len(records) == 0 {
		return nil
	}
	candidates := make(map[record.Digest][]int, len(records))
	for i := range records {
		candidates[records[i].Key] = nil
		left = append(left, &records[i])
	}
	for i, route := range p.routes {
		key := route.Key()
		if known, recorded := candidates[key]; recorded {
			candidates[key] = append(known, i)
		}
	}
	for _, fits := range kinds {
		left = slices.DeleteFunc(left, func(r *record.Route) bool {
			for _, i := range candidates[r.Key] {
				if !p.taken[i] && fits(r, p.at(i)) {
					p.taken[i] = true
					found(i, r)
					return true
				}
			}
			return false
		})
	}
	return left
}

// bearsOurWeights reports whether a route has the very targets and weights that we wrote in a pool.
func bearsOurWeights(r *record.Route, m *Managed) bool {
	return r.Total != 0 && weightsAsRecorded(r, m)
}

// pairCopied finds the routes that the user has copied from one of ours, by the weights that we wrote.
func (p *pairing) pairCopied(records []record.Route, names []string, found func(i int, r *record.Route)) {
	for i, route := range p.routes {
		if p.taken[i] || len(route.Targets) < 2 || len(names) > 0 && !slices.Contains(names, route.Name) {
			continue
		}
		at := slices.IndexFunc(records, func(r record.Route) bool { return bearsOurWeights(&r, p.at(i)) })
		if at >= 0 {
			p.taken[i] = true
			found(i, &records[at])
		}
	}
}

// pairRenamed finds the routes that have a new name and are otherwise as we left them, and then those
// that have a new match, by the weights that we wrote in them.
func (p *pairing) pairRenamed(records []*record.Route, found func(i int, r *record.Route)) {
	for _, fits := range []evidence{unchanged, bearsOurWeights} {
		records = slices.DeleteFunc(records, func(r *record.Route) bool {
			for i := range p.routes {
				if !p.taken[i] && fits(r, p.at(i)) {
					p.taken[i] = true
					found(i, r)
					return true
				}
			}
			return false
		})
	}
}
