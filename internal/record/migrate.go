package record

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/trafficshift/trafficshift/jsontree"
)

// Formats 1 and 2 differ from today's in three ways: they hold digests of weights, they may name a
// revision's hash as the user's own label, and they do not say where the owner lives. This file is the
// only one that knows it.

// weightDigests are what formats 1 and 2 stored of a route's weights, in the pool and outside it.
type weightDigests struct {
	Pool    Digest `json:"wrote"`
	Outside Digest `json:"rest"`
}

// migrate does the part that needs nothing but the record's own text.
func (r *Record) migrate(text string) error {
	var old struct {
		Routes   []*weightDigests `json:"routes"`
		Previous []*weightDigests `json:"previous"`
	}
	if err := json.Unmarshal([]byte(text), &old); err != nil {
		return err
	}
	for i := range min(len(r.Routes), len(old.Routes)) {
		r.Routes[i].digests = old.Routes[i]
	}
	for i := range min(len(r.Previous), len(old.Previous)) {
		r.Previous[i].digests = old.Previous[i]
	}
	for _, part := range r.Parts {
		maps.DeleteFunc(part.Displaced, func(key, _ string) bool { return IsRevisionHash(key) })
	}
	r.Home = r.Proof
	return nil
}

// LiveRoute is a route of the object that a record is on.
type LiveRoute struct {
	Key     Digest
	Targets []LiveTarget
}

// LiveTarget is one target of a LiveRoute. Its fields are as in Route.
type LiveTarget struct {
	Key      string
	Weight   int64
	Settings Digest
}

// NeedsLiveRoutes reports whether the record, which may be nil, has yet to be given to Complete.
func (r *Record) NeedsLiveRoutes() bool {
	hasDigests := func(route Route) bool { return route.digests != nil }
	return r != nil && (slices.ContainsFunc(r.Routes, hasDigests) || slices.ContainsFunc(r.Previous, hasDigests))
}

// Complete finishes a migration. A digest cannot be turned back into weights, so they are taken from the
// live route that fits it. If none does, someone has changed them, and they stay unknown.
func (r *Record) Complete(live []LiveRoute) {
	byKey := map[Digest][]LiveRoute{}
	for _, route := range live {
		byKey[route.Key] = append(byKey[route.Key], route)
	}
	for _, routes := range [][]Route{r.Routes, r.Previous} {
		for i := range routes {
			route := &routes[i]
			if route.digests == nil {
				continue
			}
			// A route that has been renamed has another key.
			for _, candidates := range [][]LiveRoute{byKey[route.Key], live} {
				if at := slices.IndexFunc(candidates, route.fitsDigests); at >= 0 {
					route.takeWeights(candidates[at])
					break
				}
			}
			route.digests = nil
		}
	}
}

// sum returns the digest and the total of the weights in the pool, or outside it.
func (r *Route) sum(live LiveRoute, inPool bool) (_ Digest, total int64) {
	var hash jsontree.Hash
	for _, t := range live.Targets {
		if r.InPool(t.Key) == inPool {
			hash, total = hash+jsontree.Seed.Text(t.Key).Uint(uint64(t.Weight)), total+t.Weight
		}
	}
	return DigestOf(hash), total
}

// fitsDigests tests the total too, since changes to two weights can cancel out in a digest.
func (r *Route) fitsDigests(live LiveRoute) bool {
	digest, total := r.sum(live, true)
	return digest == r.digests.Pool && (r.Total == 0 || total == r.Total)
}

func (r *Route) takeWeights(live LiveRoute) {
	outside, _ := r.sum(live, false)
	outsideUnchanged := r.Scale <= 1 || outside == r.digests.Outside
	var usersSettings []Digest
	r.Weights = map[string]int64{}
	for _, t := range live.Targets {
		if r.InPool(t.Key) || outsideUnchanged {
			r.Weights[t.Key] = t.Weight
		}
		if _, users := r.UserWeights[t.Key]; users {
			usersSettings = append(usersSettings, t.Settings)
		}
	}
	for _, t := range live.Targets {
		// We gave an added target the settings of one of the user's, so any others are their edit.
		given := t.Settings
		if len(usersSettings) > 0 && !slices.Contains(usersSettings, given) {
			given = usersSettings[0]
		}
		if slices.Contains(r.Added, t.Key) && given != 0 {
			r.Settings = With(r.Settings, t.Key, given)
		}
	}
}

// SaysTheSame reports whether the record, which may be nil, was stored in an older format and says just
// what text does. It is then not worth a write, so that an upgrade alone can be rolled back.
func (r *Record) SaysTheSame(text string) bool {
	if r == nil || r.Format == Format {
		return false
	}
	migrated, err := r.Encode()
	return err == nil && migrated == text
}
