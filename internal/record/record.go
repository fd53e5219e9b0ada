// Package record encodes and decodes what a router stores on an object: a record, which says how
// to undo our edits and what is being waited for, and a label, from which a lost record is rebuilt.
//
// Released versions have stored these on users' objects, so no JSON name or digest here may
// change. docs/ownership.md describes the stored form.
package record

import (
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// Record is one router's claim on one object. Times are Unix milliseconds, and 0 means none.
type Record struct {
	// Format is the one that the record was stored in. Encode always writes the newest.
	Format    int             `json:"format"`
	Owner     ownership.Owner `json:"owner"`
	Router    string          `json:"router"`
	Provider  string          `json:"provider"`
	Namespace string          `json:"namespace,omitempty"`
	// Object names the object that the record was written on. A manifest that was copied with its
	// annotations has another name, which tells it from the original.
	Object   diff.Ref           `json:"object"`
	Strategy ownership.Strategy `json:"strategy"`
	Proof    ownership.Proof    `json:"proof,omitempty"`
	// Home is the result of looking the owner up in the cluster of the routes. If it was there, a later
	// object of its name is its successor, and not a namesake in another cluster.
	Home ownership.Proof `json:"home,omitempty"`
	// Settle is the owner's settling time in milliseconds, or -1 for none. It is 0 for the provider's usual one.
	Settle int64 `json:"settle,omitempty"`
	// Created says that some router created the object.
	Created bool `json:"created,omitempty"`
	// Generates says that the object is built from this router's template.
	Generates bool `json:"maker,omitempty"`

	// Asked is the Traffic of the last Apply.
	Asked *router.Traffic `json:"asked,omitempty"`
	// InEffect is the canaries whose matches, mirrors and header edits are in the routes, if
	// they are not those of Asked.
	InEffect *[]router.Canary `json:"inEffect,omitempty"`
	Routes   []Route          `json:"routes,omitempty"`
	// Previous is Routes as they were before the last change. A store that writes the record
	// ahead of the routes needs it, since the routes may never follow.
	Previous []Route `json:"previous,omitempty"`
	// Copies is a digest of the generated routes.
	Copies   Digest    `json:"copies,omitempty"`
	Serving  []Serving `json:"serving,omitempty"`
	Draining []Drain   `json:"draining,omitempty"`
	// Related names the other objects that this router has claimed, so that finding one which has
	// left the config takes no search.
	Related []diff.Ref `json:"related,omitempty"`

	// Promoting says that stable has changed, and has not been seen serving since.
	Promoting bool `json:"promoting,omitempty"`
	// Gain is our last change to the routes, if a gateway's rejection of it would have it taken back.
	Gain *Gain `json:"gain,omitempty"`
	// Rejected is the last gain that was taken back.
	Rejected *Rejection `json:"rejected,omitempty"`
	// Withdrawn says that generated routes were removed because they could no longer be built. ClearedAt is
	// when they first could be again.
	Withdrawn bool  `json:"withdrawn,omitempty"`
	ClearedAt int64 `json:"cleared,omitempty"`
	// Left says, in words, what Finalize is leaving different from how the user wrote it.
	Left []string `json:"left,omitempty"`
	// CompanionOf is set on a companion that a predecessor made, since its name does not say whose it is.
	CompanionOf *diff.Ref `json:"companionOf,omitempty"`

	// Changed is when the routes last changed or, on a companion, when it took effect. Only the
	// providers that give proxies time for such a change store it.
	Changed int64 `json:"changed,omitempty"`

	Parts []Part `json:"parts,omitempty"`
	// IdleSince times the drain of this destination where no route object's Draining can: the route
	// object was generated and has been deleted, the router has none, or it is about to route here again.
	IdleSince int64 `json:"idle,omitempty"`

	// InUse says that this destination is no longer wanted, and was kept because something else uses it.
	InUse bool `json:"inUse,omitempty"`

	// Releasing says that this route object is being handed back, so that Asked no longer holds.
	Releasing bool `json:"releasing,omitempty"`

	// ServerChanges is a digest of what the server changes whenever we write the object, as a mutating
	// webhook does. Those differences are not worth another write.
	ServerChanges Digest `json:"serverChanges,omitempty"`
	// Stamped has the paths of the fields that the server gives a new value in every write, such as a time.
	Stamped []string `json:"stamped,omitempty"`
}

// Retimed returns a record in which the waits that begin at one time begin at another.
func (r Record) Retimed(from, to int64) *Record {
	r.Draining, r.Parts = slices.Clone(r.Draining), slices.Clone(r.Parts)
	times := []*int64{&r.ClearedAt, &r.Changed, &r.IdleSince}
	for i := range r.Draining {
		times = append(times, &r.Draining[i].Since)
	}
	for i := range r.Parts {
		times = append(times, &r.Parts[i].Since)
	}
	for _, since := range times {
		if *since == from {
			*since = to
		}
	}
	return &r
}

// Route says how to undo our edit of one route. Its maps and lists hold the keys of targets.
type Route struct {
	Name string `json:"name,omitempty"`
	// Key is a digest of the route's name or, if it has none, of its match.
	Key Digest `json:"key"`
	// Shape is a digest of Key, the match and the user's targets. It tells apart routes of one Key.
	Shape Digest `json:"shape"`
	// UserWeights holds the weights that the user gave their targets in the pool.
	UserWeights map[string]int64 `json:"was"`
	// Added names the targets that we added.
	Added []string `json:"added,omitempty"`
	// Total is the pool's total weight as we wrote it, or 0 if we left the weights alone.
	Total int64 `json:"total,omitempty"`
	// Scale is what the weights outside the pool were multiplied by, if that is more than 1.
	Scale int64 `json:"scale,omitempty"`
	// Omits says that some of the user's targets have been taken out of the route.
	Omits bool `json:"omits,omitempty"`
	// Weights has every target's weight as we left it, outside the pool too.
	Weights map[string]int64 `json:"weights"`
	// Settings has a digest of the further fields that we gave each added target, if it has any.
	Settings map[string]Digest `json:"settings,omitempty"`
	// Edited has the added targets that the user has changed, each with the key that we gave it.
	Edited map[string]string `json:"edited,omitempty"`

	digests *weightDigests
}

// SameWeights reports whether two records of a route give its pool the same weights.
func (r Route) SameWeights(other Route) bool {
	within := func(a, b Route) bool {
		for key, weight := range a.Weights {
			if got, listed := b.Weights[key]; a.InPool(key) && (!listed || got != weight) {
				return false
			}
		}
		return a.Weights != nil
	}
	return r.Key == other.Key && within(r, other) && within(other, r)
}

// Gain is a change that gave a canary more.
type Gain struct {
	// Before is what the routes did when the gateway last accepted them.
	Before router.Traffic `json:"before"`
	// Generation is the one that the change gave the object. A rejection of any other is not about it.
	Generation int64 `json:"generation"`
}

// Rejection is a Traffic that is not tried again for a while.
type Rejection struct {
	Traffic Digest `json:"traffic"`
	Since   int64  `json:"since"`
	// Count is how often it has been taken back. Message is what the gateway said the last time.
	Count   int    `json:"count"`
	Message string `json:"message"`
}

// InPool reports whether the target with this key is in the route's pool.
func (r *Route) InPool(key string) bool {
	_, users := r.UserWeights[key]
	return users || slices.Contains(r.Added, key)
}

// Serving says that a backend has been seen with ready pods. Only such a backend is diverted
// from when it has none, because any other may have pods that we cannot see.
type Serving struct {
	Backend router.Backend `json:"backend"`
	// Diverted is set while other backends carry its share.
	Diverted bool `json:"away,omitempty"`
	// RecoveredAt is when a diverted backend was first seen with ready pods again.
	RecoveredAt int64 `json:"back,omitempty"`
	// Unsettled is set while a backend that was given requests which were failing has yet to settle.
	Unsettled bool `json:"early,omitempty"`
}

// Equal reports whether s and other would be stored alike.
func (s Serving) Equal(other Serving) bool {
	return s.Backend.Equal(other.Backend) && s.Diverted == other.Diverted && s.RecoveredAt == other.RecoveredAt && s.Unsettled == other.Unsettled
}

// Drain says when a backend lost its last traffic. Proxies may use it for a while after that.
type Drain struct {
	Backend router.Backend `json:"backend"`
	Since   int64          `json:"since"`
	// RemovalOnly means that the drain holds up the removal of our subset or clone, but not Done.
	// It is set for a backend that had no pods for the caller to scale down.
	RemovalOnly bool `json:"empty,omitempty"`
	// Unaccepted means that it has yet to begin, since the gateway has not been seen to accept the change.
	Unaccepted bool `json:"unaccepted,omitempty"`
}

// Part is our edit to a destination object for one backend: a subset, a clone or a pin.
type Part struct {
	Backend router.Backend `json:"backend"`
	// Subset is the subset's name, if the part is one.
	Subset string `json:"subset,omitempty"`
	// Displaced holds the selector values that a pin replaced.
	Displaced map[string]string `json:"displaced,omitempty"`
	// Since is when the part was written.
	Since int64 `json:"since,omitempty"`
}

// SetsSelector reports whether the part is a Service's selector: a pin or a clone.
func (p Part) SetsSelector() bool { return p.Backend.Pin || p.Backend.CloneOf != "" }

// IsPin reports whether the part is an edit to the user's own Service, which outlasts the part.
func (p Part) IsPin() bool { return p.Backend.Pin && p.Backend.CloneOf == "" }

// NamedBy reports whether a route to this Service and subset depends on the part.
func (p Part) NamedBy(service, subset string) bool {
	return p.Backend.Service == service && (p.Subset == "" || p.Subset == subset)
}

// IsFor reports whether the part is one that a backend needs. A subset may have more labels than its revision.
func (p Part) IsFor(b router.Backend) bool {
	for key, value := range b.Revision {
		if len(p.Backend.Revision) > 0 && p.Backend.Revision[key] != value {
			return false
		}
	}
	return p.Backend.Service == b.Service && (len(b.Revision) > 0 || len(p.Backend.Revision) == 0)
}

// MayCarry reports whether a backend's requests may go through the part. They may through a clone that
// has yet to be given the backend's revision, if they would otherwise be lost.
func (p Part) MayCarry(b router.Backend) bool {
	return p.IsFor(b) || p.Backend.CloneOf != "" && p.Backend.Service == b.Service
}

// SamePlace reports whether two parts of one object are the same subset, or the same selector.
func (p Part) SamePlace(other Part) bool {
	return p.Subset == other.Subset && (p.Subset != "" || p.Backend.Service == other.Backend.Service)
}

// Digest is 48 bits of a hash, which any JSON tool holds exactly.
type Digest uint64

// DigestOf shortens a hash.
func DigestOf(h jsontree.Hash) Digest { return Digest(h >> 16) }

// CanariesInEffect returns the canaries whose matches, mirrors and header edits were last
// written to the routes. The record may be nil.
func (r *Record) CanariesInEffect() []router.Canary {
	switch {
	case r != nil && r.InEffect != nil:
		return *r.InEffect
	case r == nil || r.Asked == nil:
		return nil
	}
	return r.Asked.Canaries
}

// GetParts returns Parts. The record may be nil.
func (r *Record) GetParts() []Part {
	if r == nil {
		return nil
	}
	return r.Parts
}

// GetDraining returns Draining. The record may be nil.
func (r *Record) GetDraining() []Drain {
	if r == nil {
		return nil
	}
	return r.Draining
}

// Backends lists the backends of a Traffic, stable first, without their Kind and Namespace: the engine has
// spelled those out in Service. The Traffic may be nil.
func Backends(t *router.Traffic) []router.Backend {
	all := QualifiedBackends(t)
	for i := range all {
		all[i].Kind, all[i].Namespace = "", ""
	}
	return all
}

// QualifiedBackends is Backends with every field.
func QualifiedBackends(t *router.Traffic) []router.Backend {
	if t == nil {
		return nil
	}
	return t.Backends()
}

// With sets an entry of a map, which it makes only once it is needed.
func With[K comparable, V any](entries map[K]V, key K, value V) map[K]V {
	if entries == nil {
		entries = map[K]V{}
	}
	entries[key] = value
	return entries
}

// IsRevisionHash reports whether a label is one by which a workload controller tells its revisions apart.
// Every release changes its value, so in a selector it is some controller's pin, and never the user's wish.
func IsRevisionHash(key string) bool {
	return key == "pod-template-hash" || key == "rollouts-pod-template-hash" || key == "controller-revision-hash"
}

// WithoutRevisionHashes returns a copy of some labels, which is never nil, without those.
func WithoutRevisionHashes(labels map[string]string) map[string]string {
	kept := make(map[string]string, len(labels))
	for key, value := range labels {
		if !IsRevisionHash(key) {
			kept[key] = value
		}
	}
	return kept
}
