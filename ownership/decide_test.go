package ownership_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/trafficshift/trafficshift/ownership"
)

func facts(edit func(*ownership.Facts)) ownership.Facts {
	f := ownership.Facts{Owner: web(), Kind: "Service", Namespace: "shop", Name: "web-canary", Created: true, Proof: ownership.Present}
	edit(&f)
	return f
}

func TestDecide(t *testing.T) {
	// From the strategy that deletes most to the one that deletes least.
	order := []ownership.Strategy{ownership.OwnerReference, ownership.Label, ownership.Shared}
	for name, tc := range map[string]struct {
		edit func(*ownership.Facts)
		want ownership.Strategy
	}{
		"proven":               {func(*ownership.Facts) {}, ownership.OwnerReference},
		"cluster-scoped owner": {func(f *ownership.Facts) { f.Owner.Namespace = "" }, ownership.OwnerReference},
		"not ours":             {func(f *ownership.Facts) { f.Created = false }, ownership.Shared},
		"not ours, and joined": {func(f *ownership.Facts) { f.Created, f.OtherOwners = false, true }, ownership.Shared},
		"declared shared":      {func(f *ownership.Facts) { f.DeclaredShared = true }, ownership.Shared},
		"joined":               {func(f *ownership.Facts) { f.OtherOwners = true }, ownership.Label},
		"no UID":               {func(f *ownership.Facts) { f.Owner.UID = "" }, ownership.Label},
		"no API version":       {func(f *ownership.Facts) { f.Owner.APIVersion = "" }, ownership.Label},
		"other namespace":      {func(f *ownership.Facts) { f.Namespace = "zoo" }, ownership.Label},
		"no namespace":         {func(f *ownership.Facts) { f.Namespace = "" }, ownership.Label},
		"outlived":             {func(f *ownership.Facts) { f.Outlived = true }, ownership.Label},
		"routes unchecked":     {func(f *ownership.Facts) { f.RoutesUnchecked = true }, ownership.Label},
		"absent":               {func(f *ownership.Facts) { f.Proof = ownership.Absent }, ownership.Label},
		"forbidden":            {func(f *ownership.Facts) { f.Proof = ownership.Forbidden }, ownership.Label},
		"not looked up":        {func(f *ownership.Facts) { f.Proof = ownership.NotLookedUp }, ownership.Label},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := ownership.Decide(facts(tc.edit), nil)
			if err != nil || got.Strategy != tc.want || got.Reason == "" {
				t.Errorf("got %+v, %v; want %s", got, err, tc.want)
			}
			for _, chosen := range append([]ownership.Strategy{"", "Other"}, order...) {
				got, err := ownership.Decide(facts(tc.edit), ownership.PolicyFunc(func(ownership.Facts, ownership.Decision) ownership.Decision {
					return ownership.Decision{Strategy: chosen}
				}))
				safe := slices.Index(order, chosen) >= slices.Index(order, tc.want)
				if safe && (err != nil || got.Strategy != chosen) || !safe && !errors.Is(err, ownership.ErrUnsafe) {
					t.Errorf("choosing %q: got %+v, %v", chosen, got, err)
				}
			}
		})
	}
}

func TestForceAppliesOnlyToWhatWeCreate(t *testing.T) {
	for f, want := range map[ownership.Facts]ownership.Strategy{
		facts(func(*ownership.Facts) {}):                            ownership.Label,
		facts(func(f *ownership.Facts) { f.Created = false }):       ownership.Shared,
		facts(func(f *ownership.Facts) { f.DeclaredShared = true }): ownership.Shared,
	} {
		if got, err := ownership.Decide(f, ownership.Force(ownership.Label)); err != nil || got.Strategy != want {
			t.Errorf("%+v: got %+v, %v", f, got, err)
		}
	}
}

func TestLookupsAreNeededOnlyWhereTheyCouldGiveAnOwnerReference(t *testing.T) {
	for f, want := range map[ownership.Facts]bool{
		facts(func(f *ownership.Facts) { f.Proof = ownership.NotLookedUp }): true,
		facts(func(f *ownership.Facts) { f.Created = false }):               false,
		facts(func(f *ownership.Facts) { f.Namespace = "zoo" }):             false,
	} {
		if f.NeedsLookups() != want {
			t.Errorf("%+v: want %v", f, want)
		}
	}
}
