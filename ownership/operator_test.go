package ownership_test

import (
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/ownership"
)

func app(name string) ownership.Owner {
	return ownership.Owner{APIVersion: "acme.io/v1", Kind: "App", Namespace: "shop", Name: name, UID: "uid-" + name}
}

func factsOf(owner ownership.Owner) ownership.Facts {
	return ownership.Facts{Owner: owner, Kind: "ConfigMap", Namespace: "shop", Name: "settings", Proof: ownership.Present}
}

func TestAnOwnerThatWasNotLookedUpIsNotSaidToBeElsewhere(t *testing.T) {
	facts := factsOf(app("a"))
	facts.Created, facts.Proof = true, ""
	if decision, err := ownership.Decide(facts, nil); err != nil || decision.Strategy != ownership.Label || !strings.Contains(decision.Reason, "not been looked up") {
		t.Errorf("got %+v, %v", decision, err)
	}
}

func TestOwnersWithoutAUIDHaveClaimsOfTheirOwn(t *testing.T) {
	a := ownership.Owner{Kind: "App", Namespace: "shop", Name: "a"}
	for _, b := range []ownership.Owner{{Kind: "App", Namespace: "shop", Name: "b"}, {Kind: "App", Namespace: "blog", Name: "a"}} {
		if a.ClaimID("x") == b.ClaimID("x") {
			t.Errorf("%s and %s have one claim", a, b)
		}
	}
}

func TestTheOwnerThatRemainsBecomesTheController(t *testing.T) {
	a, b := app("a"), app("b")
	if marks := (ownership.Marks{}).Refer(a).Refer(b).Unrefer(a).Refer(b); !marks.ControlledBy(b) || len(marks.References) != 1 {
		t.Errorf("got %+v", marks.References)
	}
}
