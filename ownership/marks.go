package ownership

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
)

// The keys under which marks are stored on Kubernetes objects.
const (
	// KeyPrefix begins the key of every label, annotation and tag that the library writes.
	// A claim's ID follows it.
	KeyPrefix = "trafficshift.dev/"
	// ClaimedLabel is "true" on every object that has a claim. Watches can select by it.
	ClaimedLabel = KeyPrefix + "claimed"
)

// ClaimID returns the short name under which the named router of this owner marks objects.
// It follows the UID, or else the owner's kind and name if it has an Installation or no UID.
func (o Owner) ClaimID(router string) string {
	identity := append(make([]byte, 0, 256), router...)
	fields := []string{o.UID}
	if o.Installation != "" || o.UID == "" {
		fields = []string{o.Installation, o.group(), o.Kind, o.Namespace, o.Name}
	}
	for _, field := range fields {
		identity = append(append(identity, 0), field...)
	}
	sum := sha256.Sum256(identity)
	var id [12]byte
	hex.Encode(id[:], sum[:len(id)/2])
	return string(id[:])
}

// Mark is one claim as it is stored. Either half can be lost alone.
type Mark struct {
	// Label is short enough for a label's value. Objects are found by its key.
	Label string
	// Record is whatever the claimant has to remember. See Claim for what others read of it.
	Record string
}

// Reference is an owner reference.
type Reference struct {
	APIVersion, Kind, Name, UID string
	Controller                  bool
}

// Marks is everything on an object that says who has a claim on it, however the object's API
// stores that. Its methods return changed copies.
type Marks struct {
	// Claims is keyed by ClaimID.
	Claims     map[string]Mark
	References []Reference
}

// Claim returns m with mark stored under id.
func (m Marks) Claim(id string, mark Mark) Marks {
	claims := make(map[string]Mark, len(m.Claims)+1)
	maps.Copy(claims, m.Claims)
	claims[id] = mark
	m.Claims = claims
	return m
}

// Release returns m without the claim id.
func (m Marks) Release(id string) Marks {
	if _, ok := m.Claims[id]; ok {
		m.Claims = maps.Clone(m.Claims)
		delete(m.Claims, id)
	}
	return m
}

// Refer returns m with a reference to owner, as its controller unless it has another.
// An owner without a UID cannot be referred to, and leaves m as it is.
func (m Marks) Refer(owner Owner) Marks {
	controlled := slices.ContainsFunc(m.References, func(r Reference) bool { return r.Controller })
	if owner.UID == "" || controlled && m.refersTo(owner) {
		return m
	}
	m = m.Unrefer(owner)
	m.References = append(slices.Clip(m.References), Reference{owner.APIVersion, owner.Kind, owner.Name, owner.UID, !controlled})
	return m
}

// Unrefer returns m without a reference to owner.
func (m Marks) Unrefer(owner Owner) Marks {
	if m.refersTo(owner) {
		m.References = slices.DeleteFunc(slices.Clone(m.References), func(r Reference) bool { return r.UID == owner.UID })
	}
	return m
}

// refersTo reports whether m has a reference with owner's UID.
func (m Marks) refersTo(owner Owner) bool {
	return owner.UID != "" && slices.ContainsFunc(m.References, func(r Reference) bool { return r.UID == owner.UID })
}

// ControlledBy reports whether m's controller reference has owner's UID.
func (m Marks) ControlledBy(owner Owner) bool {
	return owner.UID != "" && slices.ContainsFunc(m.References, func(r Reference) bool { return r.Controller && r.UID == owner.UID })
}

// Equal reports whether m and other would be stored alike.
func (m Marks) Equal(other Marks) bool {
	return maps.Equal(m.Claims, other.Claims) && slices.Equal(m.References, other.References)
}
