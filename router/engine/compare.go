package engine

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/internal/ptr"
	"github.com/trafficshift/trafficshift/jsontree"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/binding"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/view"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// write is one call of Platform.Write.
type write[B any] struct {
	// after is nil for a deletion.
	after *driver.Object[B]
	step  diff.Step
	// notesServerChanges is set if its record says more than the live one of what the server does to the object.
	notesServerChanges bool
	// The rest is as in the desired object.
	phase                     phase
	drift                     string
	onlyWeights, fromTemplate bool
	reliesOn                  []router.Backend
}

// compare returns the writes that turn the live objects into the desired ones. Nothing else in the
// engine decides whether an object has to be written.
func compare[B any](snap *snapshot[B], objects []desired[B]) (writes []write[B], _ error) {
	for _, object := range objects {
		more, err := compareObject(snap, object)
		if err != nil {
			return nil, err
		}
		for i, w := range more {
			w.phase, w.onlyWeights, w.fromTemplate, w.reliesOn = object.phase, object.onlyWeights, object.fromTemplate, object.reliesOn
			if i == 0 {
				w.drift = object.drift
			}
			writes = append(writes, w)
		}
	}
	return writes, nil
}

// nextBatch returns the writes of the earliest phase that has any.
func nextBatch[B any](writes []write[B]) []write[B] {
	if len(writes) == 0 {
		return nil
	}
	first := slices.MinFunc(writes, func(a, b write[B]) int { return cmp.Compare(a.phase, b.phase) }).phase
	return slices.DeleteFunc(slices.Clone(writes), func(w write[B]) bool { return w.phase != first })
}

func onlyWeights[B any](writes []write[B]) bool {
	return !slices.ContainsFunc(writes, func(w write[B]) bool { return !w.onlyWeights })
}

func compareObject[B any](snap *snapshot[B], object desired[B]) ([]write[B], error) {
	if object.delete {
		return []write[B]{{step: diff.Step{Action: diff.Delete, Object: object.ref, Reason: object.reason}}}, nil
	}
	view, live := snap.view, snap.view.Loaded(object.ref)
	changes, err := compareContent(view, object)
	if err != nil {
		return nil, err
	}
	object, changes = withoutServerChanges(view, object, changes)
	if live != nil && len(changes) == 0 {
		marks, err := marksWith(view, object.ref, object.record)
		if err != nil || marks.Equal(live.Marks) {
			return nil, err
		}
	}
	after, step := &driver.Object[B]{Ref: object.ref}, diff.Step{Action: diff.Create, Object: object.ref, Changes: changes}
	if live != nil {
		*after, step.Action = *live, diff.Update
	}
	after.Body, after.Overwrote, after.Altered = object.body, false, false
	if after.Marks, err = admittedMarks(snap, *after, object); err != nil {
		return nil, err
	}
	if len(changes) > 0 {
		if err := admitServerChanges(snap, *after, object); err != nil {
			return nil, err
		}
	} else if live != nil && after.Marks.Equal(live.Marks) {
		return nil, nil // The only record that fits is the one that it has.
	}
	step.Note, step.Reason = describeClaim(view, object, after.Marks)
	if snap.config.Unversioned && live != nil && len(changes) > 0 && !after.Marks.Equal(live.Marks) {
		return inTwoWrites(live, after, step, object.record == nil), nil
	}
	if len(changes) == 0 {
		step.Note = cmp.Or(step.Note, recordOnly)
	}
	return []write[B]{{after: after, step: step, notesServerChanges: knowsMoreOfServer(object.record, view.ClaimsOn(object.ref).Original())}}, nil
}

// admittedMarks returns the marks to write, with the first of the object's records for which it has room.
func admittedMarks[B any](snap *snapshot[B], after driver.Object[B], object desired[B]) (_ ownership.Marks, err error) {
	fullest := cmp.Or(object.trimmed, object.record)
	if fullest != nil { // These are not worth a write of their own.
		fullest = ptr.To(*fullest)
		fullest.Home, fullest.Settle = cmp.Or(fullest.Home, snap.home), recordedSettle(snap)
	}
	for _, r := range append([]*record.Record{fullest}, object.smaller...) {
		if after.Marks, err = marksWith(snap.view, object.ref, r); err != nil {
			break
		}
		if err = snap.config.Platform.Admit(&after); err == nil {
			break
		}
	}
	// Last, the label is kept alone. A lost record is worked out again from that.
	if id := snap.config.Identity.ID; err != nil && len(object.smaller) > 0 && after.Marks.Claims[id].Label != "" {
		after.Marks = after.Marks.Claim(id, ownership.Mark{Label: after.Marks.Claims[id].Label})
		err = snap.config.Platform.Admit(&after)
	}
	return after.Marks, err
}

const recordOnly = "record only"

func compareContent[B any](view *view.View[B], object desired[B]) ([]diff.Change, error) {
	changes, err := view.Compare(object.ref, object.body)
	if err == nil {
		return keyByKey(changes), nil
	}
	failure := &router.Error{Kind: router.ErrInvalid, Object: object.ref, Cause: err}
	if errors.Is(err, diff.ErrLiveMutated) {
		failure.Message = "the provider or a hook changed the object that it was given"
	}
	return nil, failure
}

// keyByKey spells an object's first labels or annotations as it would any others. A plan's objects do not show our
// marks among those, and the plan would otherwise read differently from the writes that follow it.
func keyByKey(changes []diff.Change) []diff.Change {
	for at, change := range slices.Backward(changes) {
		added := jsontree.Map(change.New)
		if change.Old != nil || len(added) == 0 || change.Path != "/metadata/labels" && change.Path != "/metadata/annotations" {
			continue
		}
		var each []diff.Change
		for _, key := range slices.Sorted(maps.Keys(added)) {
			each = append(each, diff.Change{Path: change.Path + "/" + strings.NewReplacer("~", "~0", "/", "~1").Replace(key), New: added[key]})
		}
		changes = slices.Replace(changes, at, at+1, each...)
	}
	return changes
}

// inTwoWrites is for a store that cannot write marks and content in one step. The record must cover
// the content at every moment, so it is written first, and dropped last.
func inTwoWrites[B any](live, after *driver.Object[B], step diff.Step, dropsClaim bool) []write[B] {
	marksStep := diff.Step{Action: diff.Update, Object: step.Object, Note: cmp.Or(step.Note, recordOnly), Reason: step.Reason}
	contentStep := diff.Step{Action: diff.Update, Object: step.Object, Changes: step.Changes}
	between := ptr.To(*after)
	if dropsClaim {
		between.Marks = live.Marks
		return []write[B]{{after: between, step: contentStep}, {after: after, step: marksStep}}
	}
	between.Body = live.Body
	return []write[B]{{after: between, step: marksStep}, {after: after, step: contentStep}}
}

// describeClaim returns a step's Note and Reason, which are empty unless it changes our claim.
func describeClaim[B any](view *view.View[B], object desired[B], marks ownership.Marks) (note, reason string) {
	mine := view.ClaimsOn(object.ref).Mine
	switch {
	case object.record == nil:
		return "drop our claim", object.reason
	case mine == nil:
		return fmt.Sprintf("claim it: %s", object.record.Strategy), object.reason
	case len(marks.References) < len(view.Loaded(object.ref).Marks.References):
		return "drop an unsafe owner reference", object.reason
	case mine.Strategy != object.record.Strategy:
		return "", object.reason
	}
	return "", ""
}

// marksWith returns an object's marks with our record in them or, if it is nil, without our claim.
func marksWith[B any](view *view.View[B], ref diff.Ref, r *record.Record) (marks ownership.Marks, err error) {
	us, claims := view.Config.Identity, view.ClaimsOn(ref)
	if live := view.Loaded(ref); live != nil {
		marks = live.Marks
	}
	if r == nil || claims.ID != us.ID {
		marks = marks.Release(claims.ID)
	}
	// Owner references on the user's objects are the user's.
	if r != nil && r.Created || claims.Mine != nil && claims.Mine.Created {
		if claims.Mine != nil && claims.Mine.Owner.UID != us.Owner.UID {
			marks = marks.Unrefer(claims.Mine.Owner) // It has been made again, under a new UID.
		}
		if strategy := cmp.Or(r, new(record.Record)).Strategy; claims.HasOthers {
			marks = marks.Tie(us.Owner, strategy)
		} else if strategy == ownership.OwnerReference { // Tie would decode our record once more.
			marks = marks.Refer(us.Owner)
		} else {
			marks = marks.Unrefer(us.Owner)
		}
	}
	if r == nil {
		return marks, nil
	}
	mark := ownership.Mark{Label: r.Label()}
	if mark.Record, err = binding.RenamedRecord(r, view.Config.Unspell).Encode(); err != nil || marks.Claims[us.ID] == mark {
		return marks, err
	}
	if claims.ID == us.ID && marks.Claims[us.ID].Label == mark.Label && binding.RenamedRecord(claims.Original(), view.Config.Unspell).SaysTheSame(mark.Record) {
		return marks, nil
	}
	return marks.Claim(us.ID, mark), nil
}
