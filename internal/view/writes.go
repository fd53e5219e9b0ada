package view

import (
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/router/driver"
)

// A View shows the writes that the call has made, or is about to judge.

// Put shows a write of the call's: what was sent, and what the server stored. Both are nil after a deletion.
func (v *View[B]) Put(step diff.Step, sent, stored *driver.Object[B]) error {
	ref := step.Object
	before := v.entries[ref]
	if err := v.remember(ref, stored, before == nil || before.object == nil || before.created); err != nil {
		return err
	}
	written := v.entries[ref]
	if written.sent = sent; v.WasAltered(ref) && len(step.Changes) == 0 {
		for _, change := range v.Alterations(ref) {
			written.restamped = append(written.restamped, change.Path)
		}
	}
	return nil
}

// Compare returns how some content differs from an object's. It notices if the object has been changed since it was read.
func (v *View[B]) Compare(ref diff.Ref, body B) ([]diff.Change, error) {
	var baseline diff.Baseline[B]
	if read := v.entries[ref]; read != nil {
		baseline = read.baseline
	}
	return baseline.Compare(body, diff.AllPresent())
}

// Alterations returns the changes that would turn a stored object back into what this call has sent, if it has written it.
func (v *View[B]) Alterations(ref diff.Ref) (changes []diff.Change) {
	if v.Wrote(ref) {
		changes, _ = v.Compare(ref, v.entries[ref].sent.Body) // What was sent has been compared before.
	}
	return changes
}

// IsRestamped reports whether the server changed a field when this call wrote just a record.
func (v *View[B]) IsRestamped(ref diff.Ref, path string) bool {
	return v.Wrote(ref) && slices.Contains(v.entries[ref].restamped, path)
}

// WasAltered reports whether the server has stored something else than this call last wrote.
func (v *View[B]) WasAltered(ref diff.Ref) bool { return v.Loaded(ref) != nil && v.Loaded(ref).Altered }

// Wrote reports whether the call has created or updated an object through this View.
func (v *View[B]) Wrote(ref diff.Ref) bool {
	return v.entries[ref] != nil && v.entries[ref].sent != nil
}

// Suppose shows a write that has not been made, until undo is called.
func (v *View[B]) Suppose(ref diff.Ref, object *driver.Object[B]) (undo func()) {
	before := v.entries[ref]
	v.entries[ref] = &entry[B]{object: object, created: before == nil || before.object == nil || before.created}
	return func() {
		v.entries[ref] = before
		if before == nil {
			delete(v.entries, ref)
		}
	}
}

// HasCreated reports whether the call has created an object of some name.
func (v *View[B]) HasCreated(name string) bool {
	for ref, entry := range v.entries {
		if entry.created && ref.Name == name {
			return true
		}
	}
	return false
}
