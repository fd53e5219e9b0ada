package view

import (
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/binding"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router/driver"
)

// What the marks on an object say: whose it is, and which parts of it are ours.

// ReadClaims returns the claims on an object that has been read. One that is absent has none.
func (v *View[B]) ReadClaims(ref diff.Ref) (record.Claims, error) {
	entry := v.entries[ref]
	if entry == nil || entry.object == nil {
		return record.Claims{}, nil
	}
	if !entry.decoded {
		entry.claims, entry.claimsErr = record.ReadClaims(ref, entry.object.Marks, v.identity)
		entry.claims.Mine, entry.decoded = binding.RenamedRecord(entry.claims.Mine, v.Config.Spell), true
		if entry.claims.ID != "" && entry.claims.Mine == nil {
			entry.claims.Mine = v.recordOfLostParts(entry.object)
		}
	}
	return entry.claims, entry.claimsErr
}

// recordOfLostParts stands in for a lost record on a destination of the user's. It is nil if no part shows.
func (v *View[B]) recordOfLostParts(object *driver.Object[B]) *record.Record {
	config, us := v.Config, v.identity
	if config.ServiceResolver == nil {
		return nil
	}
	r := &record.Record{Format: record.Format, Owner: us.Owner, Router: us.Router, Provider: us.Provider, Namespace: config.Namespace, Object: object.Ref, Strategy: ownership.Shared}
	for _, part := range config.LostParts(object) {
		r.Parts = append(r.Parts, binding.RecordPart(part))
	}
	if r.Parts == nil {
		return nil
	}
	return r
}

// ClaimsOn is ReadClaims for a caller that need not refuse a damaged record. The engine does that
// before it claims or releases the object.
func (v *View[B]) ClaimsOn(ref diff.Ref) record.Claims {
	claims, _ := v.ReadClaims(ref)
	return claims
}

// Claims returns this router's parts of an object that has been read, and the claims of others.
func (v *View[B]) Claims(ref diff.Ref) (mine []driver.Part, others []driver.Claimant) {
	claims := v.ClaimsOn(ref)
	for _, other := range claims.Others {
		others = append(others, driver.Claimant{Owner: other.Owner, Router: other.Router, Sibling: v.Config.Identity.Owner.Is(other.Owner), Parts: binding.PublicParts(other.Parts)})
	}
	return binding.PublicParts(claims.Mine.GetParts()), others
}

// Created reports whether an object that has been read is absent, or was created by a router.
// If not, it is the user's.
func (v *View[B]) Created(ref diff.Ref) bool {
	if v.CreatedByRecord(ref) {
		return true
	}
	// With our record lost, an owner reference or the label may still show it.
	claims, marks := v.ClaimsOn(ref), v.Loaded(ref).Marks
	labelSaysSo := claims.ID != "" && record.LabelSaysCreated(marks.Claims[claims.ID].Label, ref)
	return claims.Mine == nil && (marks.ControlledBy(v.Config.Identity.Owner) || labelSaysSo)
}

// CreatedByRecord is Created without the weaker evidence, which counts only for an object that we
// would generate.
func (v *View[B]) CreatedByRecord(ref diff.Ref) bool {
	claims := v.ClaimsOn(ref)
	return v.Loaded(ref) == nil || claims.Mine != nil && claims.Mine.Created ||
		slices.ContainsFunc(claims.Others, func(r *record.Record) bool { return r.Created })
}

// Generates reports whether this router's template applies to an object that has been read.
// It does not if the object is the user's, or while the router that made it has a claim.
func (v *View[B]) Generates(ref diff.Ref) bool {
	isEditedAsItIs := v.IsAlone() && *v.Alone == ref
	return !isEditedAsItIs && v.Created(ref) && !slices.ContainsFunc(v.ClaimsOn(ref).Others, func(r *record.Record) bool { return r.Generates })
}
