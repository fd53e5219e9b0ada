package ownership

import (
	"errors"
	"fmt"
)

// ErrUnsafe means that a Policy chose a strategy under which an object could be deleted
// while it is in use, or although it is not ours.
var ErrUnsafe = errors.New("unsafe ownership")

// ErrControlled means that an object has another controller, and that adoption was not asked for.
var ErrControlled = errors.New("the object has another controller")

// Strategy is how an object is tied to its owner.
type Strategy string

// The three strategies.
const (
	// OwnerReference has the object collected with its owner, or deleted by Finalize.
	OwnerReference Strategy = "OwnerReference"
	// Label has the object deleted by Finalize or a sweep, and by nothing else.
	Label Strategy = "Label"
	// Shared has only our edits undone. The object is never deleted.
	Shared Strategy = "Shared"
)

// Proof is the result of looking the owner up, by UID, in the cluster of the object.
// A lookup that failed for a passing reason has no Proof: it is tried again.
type Proof string

// The results of a lookup.
const (
	// NotLookedUp is the zero Proof.
	NotLookedUp Proof = ""
	// Present means that the garbage collector can see the owner.
	Present Proof = "Present"
	// Absent means that the owner is elsewhere, or gone.
	Absent Proof = "Absent"
	// Deleting means that the owner is being deleted.
	Deleting Proof = "Deleting"
	// Orphaning means that the owner is being deleted, and that its dependents are to stay.
	Orphaning Proof = "Orphaning"
	// Forbidden means that we may not read the owner.
	Forbidden Proof = "Forbidden"
)

// Facts is all that a decision rests on.
type Facts struct {
	Owner Owner
	// Kind, Namespace and Name are those of the object.
	Kind, Namespace, Name string
	// Created is set for an object that we are about to create, or that any claimant has created. Marks.Complete finds that out.
	Created bool
	// DeclaredShared is set for an object that is to stay although we created it.
	DeclaredShared bool
	// OtherOwners is set when another owner or router has a claim on the object.
	OtherOwners bool
	// OtherController is set when its controller is someone who has no claim on it. Adopt allows editing it all the same.
	OtherController, Adopt bool
	// Outlived is set when a route to the object would not be collected with the owner.
	Outlived bool
	// RoutesUnchecked is set when nobody has looked for such a route, so that Outlived says nothing.
	RoutesUnchecked bool
	// Proof is the result of the latest lookup, which may be that of an earlier call.
	Proof Proof
}

// NeedsLookups reports whether Outlived and Proof could change the decision. They cost
// requests, so a caller may leave them out when it is false.
func (f Facts) NeedsLookups() bool {
	_, decided := proposeWithoutLookups(f)
	return !decided
}

// Decision is a strategy and the reason for it.
type Decision struct {
	Strategy Strategy
	Reason   string
}

// Policy chooses a strategy. It is asked on every Apply, must not do I/O, and should give
// the same answer to the same facts.
type Policy interface {
	// Choose may return proposed, which is the default for these facts.
	Choose(facts Facts, proposed Decision) Decision
}

// PolicyFunc is a function that is a Policy.
type PolicyFunc func(facts Facts, proposed Decision) Decision

// Choose calls f.
func (f PolicyFunc) Choose(facts Facts, proposed Decision) Decision { return f(facts, proposed) }

// Force returns a Policy that chooses strategy for every object that we create.
func Force(strategy Strategy) Policy {
	return PolicyFunc(func(facts Facts, proposed Decision) Decision {
		if !facts.Created || facts.DeclaredShared {
			return proposed
		}
		return Decision{strategy, "the caller forced it"}
	})
}

// Decide returns the strategy for an object. The policy may be nil. It may always choose a
// strategy that deletes less than the default; any other choice is an error that wraps ErrUnsafe.
func Decide(facts Facts, policy Policy) (Decision, error) {
	if facts.OtherController && !facts.Adopt {
		return Decision{}, ErrControlled
	}
	proposed := propose(facts)
	if policy == nil {
		return proposed, nil
	}
	chosen := policy.Choose(facts, proposed)
	if chosen.Strategy == proposed.Strategy || chosen.Strategy == Shared ||
		chosen.Strategy == Label && proposed.Strategy == OwnerReference {
		return chosen, nil
	}
	return Decision{}, fmt.Errorf("%w: the policy chose %q, but %s", ErrUnsafe, chosen.Strategy, proposed.Reason)
}

// Inherit returns the strategy for an object that is being handed back. No lookup is made for
// it, so it keeps the strategy that previous had for it, as far as the facts still allow.
func Inherit(strategy Strategy, previous Owner, facts Facts) Decision {
	if strategy == OwnerReference {
		if decision, decided := proposeWithoutLookups(facts); decided {
			return decision
		}
		if previous.UID != facts.Owner.UID {
			return Decision{Label, "the owner has a new UID, which has not been looked up"}
		}
	}
	return Decision{strategy, "it was chosen while the object was in use"}
}

func propose(f Facts) Decision {
	if decision, decided := proposeWithoutLookups(f); decided {
		return decision
	}
	switch {
	case f.Outlived:
		return Decision{Label, "a route to the object would outlive the owner"}
	case f.Proof == Forbidden:
		return Decision{Label, "we may not read the owner in the object's cluster"}
	case f.Proof == Deleting || f.Proof == Orphaning:
		return Decision{Label, "the owner is being deleted"}
	case f.Proof == NotLookedUp:
		return Decision{Label, "the owner has not been looked up"}
	case f.Proof != Present:
		return Decision{Label, "the owner is not in the object's cluster"}
	case f.RoutesUnchecked:
		return Decision{Label, "a route to the object might outlive the owner"}
	}
	return Decision{OwnerReference, "the garbage collector can see the owner"}
}

// proposeWithoutLookups applies the rules that rest on the object and the owner alone.
func proposeWithoutLookups(f Facts) (decision Decision, decided bool) {
	switch {
	case !f.Created:
		return Decision{Shared, "the object was there before us"}, true
	case f.DeclaredShared:
		return Decision{Shared, "the object is declared shared"}, true
	case f.OtherController:
		return Decision{Shared, "the object has another controller"}, true
	case f.OtherOwners:
		return Decision{Label, "the object has other owners"}, true
	case f.Owner.UID == "" || f.Owner.APIVersion == "":
		return Decision{Label, "the owner is not a Kubernetes object"}, true
	case f.Owner.Namespace != "" && f.Owner.Namespace != f.Namespace:
		return Decision{Label, "the owner is in another namespace"}, true
	}
	return Decision{}, false
}
