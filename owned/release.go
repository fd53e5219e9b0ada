package owned

import (
	"context"
	"errors"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

func (s *set) Finalize(ctx context.Context) (diff.Plan, error) {
	c := s.newCall(ctx, false)
	proof, err := c.proof()
	if err != nil {
		return nil, err
	}
	return c.finalize(ctx, proof == ownership.Orphaning)
}

// finalize leaves all content as it is if keep is set.
func (c call) finalize(ctx context.Context, keep bool) (diff.Plan, error) {
	claimed, err := c.claimed(ctx, nil, true)
	if err != nil {
		return nil, err
	}
	plan, err := c.releaseAll(ctx, claimed, keep)
	if err == nil {
		c.objects.Forget()
	}
	return plan, err
}

// releaseAll lets go of each object by itself, so that one which has to wait holds up no other.
func (c call) releaseAll(ctx context.Context, claimed map[kube.Address]*kube.Object, keep bool) (plan diff.Plan, _ error) {
	addresses := inOrder(claimed)
	plans, errs := make([]diff.Plan, len(addresses)), make([]error, len(addresses))
	kube.InParallel(len(addresses), func(i int) {
		release := func(ctx context.Context, live *kube.Object) (*change, error) {
			return c.release(ctx, addresses[i], live, keep)
		}
		plans[i], errs[i] = c.run(ctx, []task{{addresses[i], release}}, claimed)
	})
	return slices.Concat(plans...), errors.Join(errs...)
}

// release plans the deletion of an object that is no longer in the set, or else its handing back.
func (c call) release(ctx context.Context, a kube.Address, live *kube.Object, keep bool) (*change, error) {
	mine := c.recordOn(live)
	if err := mine.checkFormat(); err != nil || mine == nil || c.exactUID && mine.Owner.UID != c.Owner.UID {
		return nil, err
	}
	facts := live.Marks.Complete(c.id, ownership.Facts{Owner: c.Owner, Kind: a.Kind.Kind, Namespace: a.Namespace, Name: a.Name})
	releasing := ownership.ReleaseFacts{Strategy: mine.Strategy, Created: mine.Created && !keep, InUse: facts.OtherController}
	if facts.DeclaredShared {
		releasing.Strategy = ownership.Shared
	}
	if !ownership.DecideRelease(releasing).Delete {
		return c.handBack(ctx, a, live, mine, keep, ownership.DecideRelease(releasing).Reason)
	}
	sets, others, err := c.claimants(ctx, live)
	releasing.OtherOwners = sets+others > 0
	switch decision := ownership.DecideRelease(releasing); {
	case err != nil || decision.Delete && live.Deleting:
		return nil, err
	case decision.Delete:
		step := diff.Step{Action: diff.Delete, Object: a.Ref(), Reason: decision.Reason}
		return &change{step, func(ctx context.Context) error { return c.objects.Delete(ctx, a, live) }}, nil
	case sets == 0: // A router would never delete it, and it could not do without our fields.
		return nil, &router.Error{Kind: router.ErrRetry, Object: a.Ref(), Message: "a router still has a claim on it, and has to be finalized first"}
	default:
		return c.handBack(ctx, a, live, mine, false, decision.Reason)
	}
}

// claimants counts the other claims on an object: those of sets, and the rest. That of an owner who lived in this cluster,
// and has gone without Finalize, does not count.
func (c call) claimants(ctx context.Context, live *kube.Object) (sets, others int, _ error) {
	for id, mark := range live.Marks.Claims {
		isOriginal := ownership.Marks{}.Claim(id, mark).Complete(c.id, ownership.Facts{Kind: live.Ref.Kind, Namespace: live.Ref.Namespace, Name: live.Ref.Name}).OtherOwners
		switch r := readRecord(live, id); {
		case !isOriginal:
		case r == nil:
			others++
		case r.Proof == ownership.Present && r.Owner.Installation == "":
			proof, err := c.objects.Prove(ctx, r.Owner)
			if err != nil {
				return 0, 0, err
			}
			if proof != ownership.Absent {
				sets++
			}
		default:
			sets++
		}
	}
	return sets, others, nil
}

// handBack plans two writes. The first applies only the values that we displaced, so that the server removes all else of ours. The
// second gives those values to their former managers, and drops the claim.
func (c call) handBack(ctx context.Context, a kube.Address, live *kube.Object, mine *record, keep bool, reason string) (*change, error) {
	held, next := fieldsOf(live, c.objects.Manager()), *mine
	next.Digest, next.Fields = "(released)", ""
	next.Displaced = slices.DeleteFunc(slices.Clone(mine.Displaced), func(field displaced) bool { return held[field.Path.digest()] == nil || keep })
	body := kube.Tree{"apiVersion": a.Kind.GroupVersion().String(), "kind": a.Kind.Kind, "metadata": kube.Tree{"name": a.Name}}
	for _, field := range next.Displaced {
		body = jsontree.Map(field.Path.with(body, field.Value))
	}
	// An object that stays because it is declared shared, or has become another controller's, is left whole.
	keep = keep || mine.Created && (mine.Strategy == ownership.Shared || len(live.Marks.Claims) == 1)
	restored, err := live, error(nil)
	if !keep {
		if restored, err = c.objects.Apply(ctx, a, c.applied(body, live, &next), true); err != nil {
			return nil, err
		}
	}
	step := stepBetween(a, live, restored.Body)
	step.Note, step.Reason = "drop our claim", reason
	return &change{step, func(ctx context.Context) (err error) {
		if !keep {
			if restored, err = c.objects.Apply(ctx, a, c.applied(body, live, &next), false); err != nil {
				return err
			}
		}
		released := *restored
		if released.Marks = restored.Marks.Release(c.id); mine.Created {
			released.Marks = released.Marks.Unrefer(mine.Owner)
		}
		released.Body = jsontree.With(restored.Body, c.managersAfter(restored, next.Displaced), "metadata", "managedFields")
		_, err = c.objects.SetMarks(ctx, a, &released)
		return err
	}}, nil
}

// managersAfter returns an object's managedFields without the set's entry, and with each displaced field back in those of its holders.
func (c call) managersAfter(object *kube.Object, fields []displaced) []any {
	entries := slices.DeleteFunc(slices.Clone(entriesOf(object)), func(entry any) bool { return jsontree.String(entry, "manager") == c.objects.Manager() })
	for _, field := range fields {
		for _, holder := range field.Holders {
			at := slices.IndexFunc(entries, func(entry any) bool { return isSameManager(entry, holder) })
			if at < 0 { // The server drops an entry that has no field left.
				at, entries = len(entries), append(entries, holder)
			}
			entries[at] = jsontree.With(jsontree.Map(entries[at]), kube.Tree{}, append([]string{"fieldsV1"}, field.Path...)...)
		}
	}
	if len(entries) == 0 {
		return []any{kube.Tree{}} // That is how the server is told to keep none.
	}
	return entries
}
