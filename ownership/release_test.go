package ownership_test

import (
	"testing"

	"github.com/trafficshift/trafficshift/ownership"
)

func TestOnlyWhatWeCreatedAndNobodyNeedsIsDeleted(t *testing.T) {
	for facts, want := range map[ownership.ReleaseFacts]bool{
		{Created: true, Strategy: ownership.Label}:                    true,
		{Created: true, Strategy: ownership.OwnerReference}:           true,
		{Created: true, Strategy: ownership.Shared}:                   false,
		{Created: true, Strategy: ownership.Label, OtherOwners: true}: false,
		{Created: true, Strategy: ownership.Label, InUse: true}:       false,
		{Strategy: ownership.Label}:                                   false,
		{}:                                                            false,
	} {
		if got := ownership.DecideRelease(facts); got.Delete != want || got.Reason == "" {
			t.Errorf("%+v: got %+v", facts, got)
		}
	}
}

func TestAnOwnerReferenceIsNotInheritedByANewUID(t *testing.T) {
	restored := web()
	restored.UID += "-restored"
	for _, tc := range []struct {
		had   ownership.Strategy
		owner ownership.Owner
		want  ownership.Strategy
	}{
		{ownership.OwnerReference, web(), ownership.OwnerReference},
		{ownership.OwnerReference, restored, ownership.Label},
		{ownership.Shared, restored, ownership.Shared},
	} {
		if got := ownership.Inherit(tc.had, web(), facts(func(f *ownership.Facts) { f.Owner = tc.owner })); got.Strategy != tc.want {
			t.Errorf("%+v: got %+v", tc, got)
		}
	}
}
