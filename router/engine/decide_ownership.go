package engine

import (
	"context"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/binding"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/safety"
	"github.com/trafficshift/trafficshift/internal/view"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// claim is how an object is to be owned. Every decision in it comes from package ownership.
type claim struct {
	decision ownership.Decision
	proof    ownership.Proof
	// created and generates are as in record.Record.
	created, generates bool
}

// newRecord returns the start of the record that stores a claim.
func newRecord[B any](snap *snapshot[B], ref diff.Ref, c claim) *record.Record {
	us := snap.config.Identity
	var recorded record.Record
	if mine := snap.view.ClaimsOn(ref).Original(); mine != nil {
		recorded.Home, recorded.Settle = mine.Home, mine.Settle
	}
	return &record.Record{
		Home: recorded.Home, Settle: recorded.Settle,
		Owner: us.Owner, Router: us.Router, Provider: us.Provider, Namespace: snap.config.Namespace,
		Object: ref, Strategy: c.decision.Strategy, Proof: c.proof, Created: c.created, Generates: c.generates,
	}
}

// claimRequest is what we mean to do with an object.
type claimRequest struct {
	ref diff.Ref
	// generate and shared are as in Support.
	generate, shared bool
	// outlived reports whether a route to the object would outlive the owner. It is nil for an
	// object that no route leads to.
	outlived func() (bool, error)
}

func claimRouteObject[B any](ctx context.Context, snap *snapshot[B], o *routeObject[B]) (claim, error) {
	if o.configured() && snap.goal.alone == nil && !snap.config.RecordedOnly {
		return decideClaim(ctx, snap, claimRequest{ref: o.ref, generate: o.selection.Generate})
	}
	facts := ownership.Facts{Owner: snap.config.Owner, Kind: o.ref.Kind, Namespace: o.ref.Namespace, Name: o.ref.Name, OtherOwners: o.claims.HasOthers}
	mine := o.claims.Mine
	if mine == nil {
		// The record is lost, so nothing says that we created it.
		decision, err := ownership.Decide(facts, nil)
		return claim{decision: decision}, err
	}
	facts.Created = mine.Created
	return claim{decision: ownership.Inherit(mine.Strategy, mine.Owner, facts), proof: mine.Proof, created: mine.Created, generates: mine.Generates}, nil
}

// decideClaim gathers the facts about an object that has been read, and has package ownership decide.
func decideClaim[B any](ctx context.Context, snap *snapshot[B], request claimRequest) (claim, error) {
	ref, view, settings := request.ref, snap.view, snap.config.Settings
	claims, err := view.ReadClaims(ref)
	if err != nil {
		return claim{}, err
	}
	c := claim{created: view.CreatedByRecord(ref)}
	if request.generate {
		c.created, c.generates = view.Created(ref), view.Generates(ref)
	}
	if request.generate && !c.created && !request.shared && !settings.Adopt {
		return claim{}, &router.Error{Kind: router.ErrOwned, Object: ref,
			Message: "it exists and is not ours, so it is not overwritten; set Settings.Adopt to edit it as the user's"}
	}
	sharedByAnother := slices.ContainsFunc(claims.Others, func(other *record.Record) bool { return other.Strategy == ownership.Shared })
	facts := ownership.Facts{
		Owner: snap.config.Owner, Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name,
		Created: c.created, OtherOwners: claims.HasOthers, DeclaredShared: request.shared || sharedByAnother,
	}
	if facts.NeedsLookups() && snap.config.OwnerProver != nil {
		if facts, err = withLookups(ctx, snap, request, claims.Mine, facts); err != nil {
			return claim{}, err
		}
	}
	c.proof = facts.Proof
	if c.decision, err = ownership.Decide(facts, settings.Ownership); err != nil {
		return claim{}, &router.Error{Kind: router.ErrInvalid, Object: ref, Field: "Settings.Ownership", Cause: err}
	}
	return c, nil
}

// withLookups returns facts with those added that cost a request. The fast path takes them from the record.
func withLookups[B any](ctx context.Context, snap *snapshot[B], request claimRequest, mine *record.Record, facts ownership.Facts) (_ ownership.Facts, err error) {
	full := snap.view.Mode.Full
	recorded := mine != nil && mine.Owner.UID == facts.Owner.UID
	if recorded && (mine.Proof == ownership.Orphaning || full || !view.RefersTo(snap.view.Loaded(request.ref).Marks, facts.Owner)) {
		// The record has to remember this, since Finalize could no longer tell once the strategy has changed.
		if orphaned, err := snap.view.IsOrphaned(ctx, request.ref); orphaned || err != nil {
			facts.Proof = ownership.Orphaning
			return facts, err
		}
	}
	// A label is always safe, so improving on it is worth a request only to a policy, which may have changed.
	policyMayDiffer := full && snap.config.Settings.Ownership != nil
	if recorded && mine.Strategy != ownership.OwnerReference && !policyMayDiffer {
		facts.Proof, facts.RoutesUnchecked = mine.Proof, true
		return facts, nil
	}
	if request.outlived != nil {
		facts.Outlived, err = request.outlived()
		if err != nil || facts.Outlived {
			return facts, err
		}
		facts.RoutesUnchecked = !recorded && !full
	}
	if recorded && !full {
		facts.Proof = mine.Proof
		return facts, nil
	}
	// An object that is yet to be created takes a full read for that. While it waits, another's proof will do.
	for _, d := range snap.destinations {
		if other := snap.view.ClaimsOn(d.Ref).Mine; !full && mine == nil && other != nil && other.Proof != "" {
			facts.Proof = other.Proof
			return facts, nil
		}
	}
	facts.Proof, err = snap.view.ProveOwner(ctx, request.ref.Kind)
	return facts, err
}

// outlived reports whether a route to a destination would be left when the owner is collected.
// routeClaims are the claims on our route objects. Only a full read looks at other people's routes.
func outlived[B any](ctx context.Context, snap *snapshot[B], look *lookups[B], routeClaims []claim, s driver.Support[B]) (bool, error) {
	routedByOthers := len(snap.routeObjects) == 0 || snap.goal.peers != nil
	ourRoutesStay := slices.ContainsFunc(routeClaims, func(c claim) bool { return c.decision.Strategy != ownership.OwnerReference })
	if routedByOthers || ourRoutesStay {
		return true, nil
	}
	if !snap.view.Mode.Full {
		return false, nil
	}
	for _, part := range s.Parts {
		if live := snap.view.Loaded(s.Ref); live != nil && part.Backend.CloneOf != "" && snap.config.InUse != nil {
			if inUse, err := snap.config.InUse(ctx, snap.view, live); inUse || err != nil {
				return inUse, err
			}
		}
		references, err := look.References(ctx, part.Backend.Service)
		if err != nil || slices.ContainsFunc(references, func(r safety.Reference) bool {
			inOurs := slices.ContainsFunc(snap.routeObjects, func(o *routeObject[B]) bool { return o.ref == r.Object })
			return !inOurs && binding.RecordPart(part).NamedBy(r.Target.Backend.Service, r.Target.Subset)
		}) {
			return err == nil, err
		}
	}
	return false, nil
}
