package ownership_test

import (
	"errors"
	"testing"

	"github.com/trafficshift/trafficshift/ownership"
)

// claim does what an operator does in a reconcile.
func claim(marks ownership.Marks, facts ownership.Facts) (ownership.Marks, ownership.Claim, error) {
	id := facts.Owner.ClaimID("app")
	facts = marks.Complete(id, facts)
	decision, err := ownership.Decide(facts, nil)
	made := ownership.NewClaim(facts, decision)
	return marks.Claim(id, made.Mark()).Tie(facts.Owner, decision.Strategy), made, err
}

func TestASharedObjectStaysUntilItsLastOwnerLetsGo(t *testing.T) {
	creating := factsOf(app("a"))
	creating.Created = true
	marks, _, err := claim(ownership.Marks{}, creating)
	if err != nil || !marks.ControlledBy(app("a")) {
		t.Fatalf("alone: got %+v, %v", marks, err)
	}
	marks, second, err := claim(marks, factsOf(app("b")))
	if err != nil || len(marks.References) != 0 {
		t.Fatalf("the garbage collector would take it with a: %+v, %v", marks.References, err)
	}
	facts := marks.Release(app("a").ClaimID("app")).Complete(app("b").ClaimID("app"), factsOf(app("b")))
	if last := ownership.DecideRelease(ownership.ReleaseFacts{Strategy: second.Strategy, Created: facts.Created, OtherOwners: facts.OtherOwners}); !last.Delete {
		t.Errorf("the last owner keeps it: %s", last.Reason)
	}
}

func TestAnotherControllersObjectIsEditedOnlyIfAdopted(t *testing.T) {
	theirs, facts := ownership.Marks{}.Refer(app("stranger")), factsOf(app("a"))
	if _, _, err := claim(theirs, facts); !errors.Is(err, ownership.ErrControlled) {
		t.Errorf("got %v", err)
	}
	facts.Adopt = true
	if marks, made, err := claim(theirs, facts); err != nil || made.Strategy != ownership.Shared || !marks.ControlledBy(app("stranger")) {
		t.Errorf("adopted: got %+v, %+v, %v", marks, made, err)
	}
}
