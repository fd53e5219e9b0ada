package router

import (
	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/ownership"
)

// ClaimQuery asks a provider's Claims function which claims to report. The zero value asks for all.
type ClaimQuery struct {
	// Namespace keeps the claims whose owner, backends or objects are in it.
	Namespace string
	// Match, if set, keeps the claims of the owners for which it is true. A claim that has no
	// readable record has the zero Owner.
	Match func(owner ownership.Owner) bool
	// Settings stand in for the owner's, of which records store only Name and Settle. A Settle here
	// overrules the owner's.
	Settings Settings
}

// Claim is the work of one router of one owner, as the records in the cluster describe it.
type Claim struct {
	// ID follows ownership.KeyPrefix in the keys of the claim's labels and records.
	ID string
	// Owner, Router, Provider and Namespace are empty if none of the claim's records can be read.
	// Router is the router's Settings.Name, and Namespace is that of its backends.
	Owner                       ownership.Owner
	Router, Provider, Namespace string
	// Proof says whether the owner exists, under the same UID, in the cluster of the objects.
	// An owner that has no UID is not looked up.
	Proof ownership.Proof
	// Objects are those that bear the claim.
	Objects []diff.Ref

	// Observation is what was asked for, and what each route does now.
	Observation Observation
	// Finalizing is set if the owner has begun to hand its routes back.
	Finalizing bool
	// Result says what the owner's next call would wait for. Its Changes are empty.
	Result Result
	// Due lists the writes to routes that nothing holds up, and that the owner has yet to make. If it
	// stays so, the owner's controller is down, or failing.
	Due diff.Plan
	// Err says why Observation or Result is missing: a damaged record, say, or a gateway's refusal.
	Err error

	// Handle acts on the claim without the owner's config: it can observe, abort and finalize. It refuses
	// any other Traffic, and an abort if the owner generates its routes. It knows no hook. It is nil if there is no Owner.
	Handle Router
}
