package owned

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// keep plans the write that makes one object as it is desired. live is nil if it does not exist.
func (c call) keep(ctx context.Context, d desired, live *kube.Object) (*change, error) {
	mine := c.recordOn(live)
	if err := mine.checkFormat(); err != nil {
		return nil, err
	}
	if live != nil && live.Deleting {
		return nil, &router.Error{Kind: router.ErrRetry, Object: live.Ref, Message: "it is being deleted"}
	}
	next, reason, err := c.claim(d.at, live, mine)
	if err != nil {
		return nil, err
	}
	body := withoutRoutersFields(d.body, live)
	next.Digest = jsontree.Seed.Value(body).Short(12)
	if isSecret(d.kind) {
		// Annotations are shown to more people than values are, and a digest could be guessed from.
		next.Digest = jsontree.Seed.Value(jsontree.With(body, nil, "data")).Short(12)
	}
	if c.isAsApplied(body, live, mine, next) {
		return nil, nil
	}

	// A displaced value comes back once it is no longer set, unless someone else has written the field since.
	held := fieldsOf(live, c.objects.Manager())
	for _, field := range cmp.Or(mine, new(record)).Displaced {
		if isSet := field.Path.valueIn(body) != nil; isSet || held[field.Path.digest()] != nil {
			if next.Displaced = append(next.Displaced, field); !isSet {
				body = jsontree.Map(field.Path.with(body, field.Value))
			}
		}
	}
	merged, err := c.objects.Apply(ctx, d.at, c.applied(body, live, next), true)
	if err != nil {
		return nil, err
	}
	next.Fields = fieldsOf(merged, c.objects.Manager()).String()
	if err := c.takeFields(d, live, merged, mine, next); err != nil {
		return nil, err
	}
	step := stepBetween(d.at, live, merged.Body)
	if mine == nil || mine.Strategy != next.Strategy {
		step.Note, step.Reason = "claim it: "+string(next.Strategy), reason
	} else if len(step.Changes) == 0 {
		step.Note = "record only"
	}
	return &change{step, func(ctx context.Context) (err error) {
		if live, err = c.untie(ctx, d.at, live, next); err == nil {
			_, err = c.objects.Apply(ctx, d.at, c.applied(body, live, next), false)
		}
		return err
	}}, nil
}

// claim has package ownership decide, and returns the start of the next record with the reason.
func (c call) claim(a kube.Address, live *kube.Object, mine *record) (_ *record, reason string, err error) {
	facts := ownership.Facts{Owner: c.Owner, Kind: a.Kind.Kind, Namespace: a.Namespace, Name: a.Name, Created: live == nil || mine != nil && mine.Created, Adopt: c.Adopt || mine != nil}
	if live != nil {
		facts = live.Marks.Complete(c.id, facts)
		facts.Created = facts.Created || live.Marks.ControlledBy(c.Owner) && mine == nil
	}
	if !facts.Created && !facts.Adopt && !facts.OtherController {
		return nil, "", &router.Error{Kind: router.ErrOwned, Object: a.Ref(), Message: "it exists and no set has created it; set Config.Adopt to edit it"}
	}
	if mine != nil && mine.Owner.UID == c.Owner.UID {
		facts.Proof = mine.Proof
	}
	// It is looked up even where that decides nothing, so that another owner can later tell that this one has gone.
	if facts.Proof == ownership.NotLookedUp && c.Owner.UID != "" && c.Owner.APIVersion != "" {
		if facts.Proof, err = c.proof(); err != nil {
			return nil, "", err
		}
	}
	decision, err := ownership.Decide(facts, c.Ownership)
	switch {
	case errors.Is(err, ownership.ErrControlled):
		return nil, "", &router.Error{Kind: router.ErrOwned, Object: a.Ref(), Message: "set Config.Adopt to edit it all the same", Cause: err}
	case err != nil:
		return nil, "", &router.Error{Kind: router.ErrInvalid, Object: a.Ref(), Field: "Ownership", Cause: err}
	}
	return &record{Format: recordFormat, Claim: ownership.NewClaim(facts, decision), Set: c.Name, Proof: facts.Proof}, decision.Reason, nil
}

// isAsApplied reports whether the object needs no write. Whoever changes or removes a field takes it from its manager,
// so nobody has as long as the set holds all that it did.
func (c call) isAsApplied(body kube.Tree, live *kube.Object, mine, next *record) bool {
	if mine == nil || mine.Claim != next.Claim || mine.Digest != next.Digest || mine.Fields != fieldsOf(live, c.objects.Manager()).String() {
		return false
	}
	if jsontree.String(body, "kind") == "Secret" {
		held := slices.Collect(maps.Values(fieldsOf(live, c.objects.Manager())))
		keys := len(slices.DeleteFunc(held, func(path fieldPath) bool { return path[0] != "f:data" || len(path) == 1 }))
		for key, value := range jsontree.Map(body, "data") {
			if keys--; jsontree.Get(live.Body, "data", key) != value {
				return false
			}
		}
		if keys != 0 {
			return false
		}
	}
	isMarked := live.Marks.Claims[c.id].Label == next.mark().Label && jsontree.Get(live.Body, "metadata", "labels", ownership.ClaimedLabel) != nil
	return isMarked && (!next.Created || len(live.Marks.Tie(c.Owner, next.Strategy).References) == len(live.Marks.References))
}

// applied returns what to send for a body: that with our own marks alone, since the server keeps everyone else's.
func (c call) applied(body kube.Tree, live *kube.Object, r *record) *kube.Object {
	object := &kube.Object{Body: body, Marks: ownership.Marks{}.Claim(c.id, r.mark())}
	if live != nil {
		object.Version = live.Version
	}
	if r.Strategy == ownership.OwnerReference {
		object.Marks = object.Marks.Refer(c.Owner)
	}
	return object
}

// untie removes the owner references by which the garbage collector could take an object from under us. An apply cannot
// remove what another manager has set.
func (c call) untie(ctx context.Context, a kube.Address, live *kube.Object, r *record) (*kube.Object, error) {
	if live == nil || !r.Created {
		return live, nil
	}
	untied := *live
	untied.Marks = live.Marks.Tie(c.Owner, r.Strategy)
	if !slices.ContainsFunc(live.Marks.References, func(ref ownership.Reference) bool {
		return !slices.ContainsFunc(untied.Marks.References, func(kept ownership.Reference) bool { return kept.UID == ref.UID })
	}) {
		return live, nil
	}
	return c.objects.SetMarks(ctx, a, &untied)
}

// withoutRoutersFields leaves to a router what it has changed, such as a pinned selector, for as long as it has a claim.
func withoutRoutersFields(body kube.Tree, live *kube.Object) kube.Tree {
	for _, entry := range entriesOf(live) {
		if !kube.HeldByRouters(jsontree.String(entry, "manager")) || len(live.Marks.Claims) < 2 {
			continue
		}
		for _, path := range fieldsIn(entry) {
			if len(path) == 2 && path[0] == "f:spec" && path.valueIn(body) != nil {
				body = jsontree.Map(path.with(body, nil))
			}
		}
	}
	return body
}

// takeFields looks at the fields that other managers would lose by a write. One that was ours until someone edited it is
// drift, and is simply taken back. Any other is refused, or else noted in the next record.
func (c call) takeFields(d desired, live, merged *kube.Object, mine, next *record) error {
	wasOurs, held, willHold := strings.Fields(cmp.Or(mine, new(record)).Fields), fieldsOf(live, c.objects.Manager()), fieldsOf(merged, c.objects.Manager())
	// The owner's own controller may have made the object before it used a set, or the record may be lost.
	isAllOurs := mine == nil && live != nil && live.Marks.ControlledBy(c.Owner) || mine != nil && mine.Digest == "" && mine.Created
	for _, entry := range entriesOf(live) {
		had, keeps := fieldsIn(entry), fieldsIn(entryLike(entriesOf(merged), entry))
		// An applier or an autoscaler would only write it again.
		isAnEdit := jsontree.String(entry, "operation") == "Update" && jsontree.String(entry, "subresource") == ""
		for _, digest := range slices.Sorted(maps.Keys(had)) {
			path, isDrift := had[digest], isAnEdit && (isAllOurs || held[digest] == nil && slices.Contains(wasOurs, digest))
			if manager := jsontree.String(entry, "manager"); keeps[digest] != nil || willHold[digest] == nil || manager == c.objects.Manager() || isDrift {
				continue
			}
			if err := c.displace(d, live, path, entry, next); err != nil {
				return err
			}
		}
	}
	return nil
}

// displace notes a field that is taken from the manager of an entry.
func (c call) displace(d desired, live *kube.Object, path fieldPath, entry any, next *record) error {
	refusal := &router.Error{Kind: router.ErrOwned, Object: live.Ref, Field: path.String()}
	manager := jsontree.String(entry, "manager")
	other := readRecord(live, manager[strings.LastIndex(manager, "-")+1:])
	switch {
	case other != nil:
		refusal.Holder, refusal.Message = &other.Owner, fmt.Sprintf("%s gives it another value", other.Owner)
		return refusal
	case !c.TakeFields:
		refusal.Message = fmt.Sprintf("the manager %q has given it another value; leave it out, or set Config.TakeFields", manager)
		return refusal
	case isSecret(d.kind) && path[0] == "f:data":
		refusal.Kind, refusal.Message = router.ErrUnsupported, "its value would have to be kept in an annotation until it is handed back; use another key"
		return refusal
	}
	holder := jsontree.With(jsontree.With(jsontree.Map(entry), nil, "fieldsV1"), nil, "time")
	value, _ := json.Marshal(path.valueIn(live.Body)) // It was decoded from JSON.
	at := slices.IndexFunc(next.Displaced, func(field displaced) bool { return slices.Equal(field.Path, path) })
	if at < 0 || !bytes.Equal(next.Displaced[at].Value, value) {
		next.Displaced = slices.DeleteFunc(next.Displaced, func(field displaced) bool { return slices.Equal(field.Path, path) })
		at, next.Displaced = len(next.Displaced), append(next.Displaced, displaced{Path: path, Value: value})
	}
	next.Displaced[at].Holders = append(slices.Clip(next.Displaced[at].Holders), holder)
	return nil
}
