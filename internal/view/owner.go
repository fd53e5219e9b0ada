package view

import (
	"context"
	"errors"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// proofAttempts is how often a failed lookup of the owner is tried within one call.
const proofAttempts = 3

// ProveOwner looks the owner up where objects of a kind are stored.
func (v *View[B]) ProveOwner(ctx context.Context, kind string) (proof ownership.Proof, err error) {
	config := v.Config
	if known, ok := v.owners[kind]; ok || config.OwnerProver == nil || config.Owner.UID == "" || config.Owner.APIVersion == "" {
		return known, nil
	}
	for range proofAttempts {
		if proof, err = config.Prove(ctx, kind, config.Owner); !errors.Is(err, router.ErrRetry) {
			break
		}
	}
	if err != nil {
		return "", err
	}
	v.owners = record.With(v.owners, kind, proof)
	return proof, nil
}

// Home looks the owner up in the cluster of the routes. One that is being deleted is still there.
func (v *View[B]) Home(ctx context.Context) (ownership.Proof, error) {
	kinds := v.Config.Kinds
	proof, err := v.ProveOwner(ctx, kinds[max(slices.IndexFunc(kinds, func(k driver.Kind) bool { return k.Layer == 0 }), 0)].Name)
	if proof == ownership.Deleting || proof == ownership.Orphaning {
		proof = ownership.Present
	}
	return proof, err
}

// inherit makes a predecessor's records ours, if an object has one and our owner has taken that one's place.
func (v *View[B]) inherit(ctx context.Context, ref diff.Ref) error {
	if claims := v.ClaimsOn(ref); v.identity.Inherits || claims.Mine != nil || !slices.ContainsFunc(claims.Others, v.identity.MaySucceed) {
		return nil
	}
	home, err := v.Home(ctx)
	if v.identity.Inherits = home == ownership.Present; v.identity.Inherits {
		for _, entry := range v.entries {
			entry.decoded = false
		}
	}
	return err
}

// IsOrphaned reports whether the owner's deletion was asked to leave an object behind. The garbage
// collector takes the reference off it, and then the finalizer that says so off the owner.
func (v *View[B]) IsOrphaned(ctx context.Context, ref diff.Ref) (bool, error) {
	mine, owner := v.ClaimsOn(ref).Original(), v.Config.Owner
	if mine == nil || mine.Owner.UID != owner.UID {
		return false, nil
	}
	if mine.Strategy != ownership.OwnerReference {
		return mine.Proof == ownership.Orphaning, nil
	}
	proof, err := v.ProveOwner(ctx, ref.Kind)
	isGoing := proof == ownership.Deleting || proof == ownership.Absent
	return proof == ownership.Orphaning || isGoing && !RefersTo(v.Loaded(ref).Marks, owner), err
}

// RefersTo reports whether an object has an owner reference to an owner.
func RefersTo(marks ownership.Marks, owner ownership.Owner) bool {
	return slices.ContainsFunc(marks.References, func(r ownership.Reference) bool { return r.UID == owner.UID })
}
