package engine

import (
	"cmp"
	"math"
	"reflect"
	"slices"

	"github.com/trafficshift/trafficshift/internal/ptr"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/view"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// Two things would have every call write: a server that changes what it is sent, and a hook that
// builds something else each time. The first is learnt and left alone, and the second is refused.

// withoutServerChanges returns the desired object and its changes, unless all that they would do is
// undo the server's own. The object then keeps its live content, and its record says why.
func withoutServerChanges[B any](view *view.View[B], object desired[B], changes []diff.Change) (desired[B], []diff.Change) {
	mine := view.ClaimsOn(object.ref).Original()
	if mine == nil || object.record == nil || mine.ServerChanges == 0 && mine.Stamped == nil && !view.Wrote(object.ref) {
		return object, changes
	}
	known, stamped := mine.ServerChanges, mine.Stamped
	for _, change := range changes {
		if view.IsRestamped(object.ref, change.Path) {
			stamped = pool.AppendNew(slices.Clip(stamped), change.Path)
		}
	}
	rest := slices.DeleteFunc(slices.Clone(changes), func(change diff.Change) bool { return slices.Contains(stamped, change.Path) })
	if len(rest) > 0 && undoesServerChanges(view.Alterations(object.ref), rest) {
		known = changesDigest(rest)
	}
	if len(changes) > 0 && (len(rest) == 0 || changesDigest(rest) == known) {
		object.body, changes = view.Loaded(object.ref).Body, nil
	}
	withKnown := func(r *record.Record) *record.Record {
		if r == nil {
			return nil
		}
		r = ptr.To(*r)
		r.ServerChanges, r.Stamped = known, stamped
		return r
	}
	object.record, object.trimmed = withKnown(object.record), withKnown(object.trimmed)
	return object, changes
}

func knowsMoreOfServer(next, live *record.Record) bool {
	return next != nil && live != nil && (next.ServerChanges != live.ServerChanges || len(next.Stamped) > len(live.Stamped))
}

// admitServerChanges refuses a write from a template that leaves no room to record what the server
// makes of it. Every call would otherwise repeat the write. The way out is made regardless.
func admitServerChanges[B any](snap *snapshot[B], after driver.Object[B], object desired[B]) error {
	r := cmp.Or(object.trimmed, object.record)
	if !object.fromTemplate || r == nil || r.ServerChanges != 0 || snap.goal.alone != nil {
		return nil
	}
	object.trimmed = ptr.To(*r)
	object.trimmed.ServerChanges = record.DigestOf(math.MaxUint64) // as long as any digest
	_, err := admittedMarks(snap, after, object)
	return err
}

// undoesServerChanges reports whether every change would put back what this call has just sent.
func undoesServerChanges(toSent, changes []diff.Change) bool {
	return !slices.ContainsFunc(changes, func(change diff.Change) bool {
		return !slices.ContainsFunc(toSent, func(other diff.Change) bool { return reflect.DeepEqual(change, other) })
	})
}

func changesDigest(changes []diff.Change) record.Digest {
	h := jsontree.Seed
	for _, change := range changes {
		h = h.Text(change.Path).Value(change.Old).Text(">").Value(change.New)
	}
	return record.DigestOf(h)
}

// mayNeverSettle reports whether the writes change an object that comes from a template, or one whose
// content this call has changed already. Only then is a second evaluation worth its cost.
func mayNeverSettle[B any](writes []write[B], made diff.Plan) bool {
	return slices.ContainsFunc(writes, func(w write[B]) bool {
		again := slices.ContainsFunc(made, func(step diff.Step) bool { return step.Object == w.step.Object && len(step.Changes) > 0 })
		return len(w.step.Changes) > 0 && (w.fromTemplate || again)
	})
}

// checkRepeatable refuses writes that two evaluations of one snapshot disagree on.
func checkRepeatable[B any](first, second []write[B]) error {
	for _, w := range first {
		repeated := slices.ContainsFunc(second, func(other write[B]) bool {
			return other.step.Object == w.step.Object && changesDigest(other.step.Changes) == changesDigest(w.step.Changes)
		})
		if !repeated {
			return &router.Error{Kind: router.ErrInvalid, Object: w.step.Object, Message: "the desired state keeps changing; a hook must give the same result every time"}
		}
	}
	return nil
}
