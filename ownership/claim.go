package ownership

import (
	"encoding/json"
	"maps"
	"slices"
)

// Claim is what every record says, so that claimants who know nothing else of each other can share an object. A
// record is JSON that has these fields, and any others. One that is not counts as a claim of an unknown owner.
type Claim struct {
	Owner    Owner    `json:"owner"`
	Strategy Strategy `json:"strategy"`
	// Created is Facts.Created.
	Created bool `json:"created,omitempty"`
	// Object is the one that the record was written on, which tells it from a manifest that was copied with its annotations.
	Object ObjectName `json:"object"`
}

// ObjectName names an object, as Facts does.
type ObjectName struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// NewClaim returns the claim that stores a decision.
func NewClaim(facts Facts, decision Decision) Claim {
	return Claim{facts.Owner, decision.Strategy, facts.Created, ObjectName{facts.Kind, facts.Namespace, facts.Name}}
}

// Mark returns the claim as it is stored, for a caller who has nothing else to record.
func (c Claim) Mark() Mark {
	record, _ := json.Marshal(c) // Strings always encode.
	return Mark{Label: string(c.Strategy), Record: string(record)}
}

func (m Mark) claim() (c Claim, readable bool) {
	err := json.Unmarshal([]byte(m.Record), &c)
	return c, err == nil && c.Owner.Name != ""
}

// Owners returns those whose records can be read, in order of their claims' IDs.
func (m Marks) Owners() (owners []Owner) {
	for _, id := range slices.Sorted(maps.Keys(m.Claims)) {
		if c, readable := m.Claims[id].claim(); readable && !slices.Contains(owners, c.Owner) {
			owners = append(owners, c.Owner)
		}
	}
	return owners
}

// Complete adds to the facts about an existing object what its marks say: whether some claimant created it, and who else
// has a claim or controls it. id is the caller's ClaimID.
func (m Marks) Complete(id string, facts Facts) Facts {
	claimants := []string{facts.Owner.UID}
	for other, mark := range m.Claims {
		c, readable := mark.claim()
		if readable && c.Object != (ObjectName{facts.Kind, facts.Namespace, facts.Name}) {
			continue
		}
		claimants = append(claimants, c.Owner.UID)
		facts.Created, facts.OtherOwners = facts.Created || c.Created, facts.OtherOwners || other != id
		facts.DeclaredShared = facts.DeclaredShared || other != id && c.Created && c.Strategy == Shared
	}
	facts.OtherController = slices.ContainsFunc(m.References, func(r Reference) bool { return r.Controller && !slices.Contains(claimants, r.UID) })
	return facts
}

// Tie returns the marks of a created object with the owner references that a strategy allows. Those of all other claimants go,
// since the garbage collector would otherwise take the object with one of them, while this owner still uses it.
func (m Marks) Tie(owner Owner, strategy Strategy) Marks {
	for _, other := range m.Owners() {
		if other.UID != owner.UID {
			m = m.Unrefer(other)
		}
	}
	if strategy == OwnerReference {
		return m.Refer(owner)
	}
	return m.Unrefer(owner)
}
