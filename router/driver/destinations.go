package driver

import (
	"context"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/router"
)

// Destinations provides what routes lead to: subsets, Services, virtual nodes.
type Destinations[B any] interface {
	// Add returns the objects that the backends need, each whole and as it should be, whether or
	// not it differs from the live one. It leaves the parts of other backends in them. A part of
	// ours that it no longer returns is removed later, once nothing uses it. A Provider and its
	// Platform may not return the same object.
	Add(ctx context.Context, view View[B], need Need) ([]Support[B], error)
	// Remove returns an object's content without the given parts, which Add once returned. A Provider
	// and its Platform are asked in turn, so it returns the content unchanged for a kind that is not its
	// own. It is not called for an object that is deleted whole.
	Remove(view View[B], object *Object[B], parts []Part) (B, error)
}

// Need is what Destinations.Add is asked for.
type Need struct {
	// Want is nil during Finalize.
	Want *router.Traffic
	// Backends are stable and the canaries, less any whose Service may not select its new revision
	// yet. One with Pin and no Revision asks for its Service's selector to be restored. A subset is
	// listed once for each set of labels that the routes need, with those labels as its Revision.
	Backends []router.Backend
}

// Support is an object that backends need.
type Support[B any] struct {
	Ref  diff.Ref
	Body B
	// Generate means that the whole object is ours to create, and to delete once it is not needed.
	// One that exists and is the user's is then router.ErrOwned, unless Settings.Adopt is set.
	// Shared means that it is never deleted, and may be the user's.
	Generate, Shared bool
	// Parts are what the object holds for these backends. It is kept while a route names one.
	Parts []Part
	// Changed lists the Parts, by index, that the live object lacks. Their backends gain no traffic
	// until Settings.Settle has passed.
	Changed []int
}

// Part is our edit to an object, for one backend. Records store it.
type Part struct {
	// Backend has Pin or CloneOf only if the part is a Service's selector. The engine then decides
	// when an existing Service may be given it.
	Backend router.Backend `json:"backend"`
	// Subset is the subset's name, if the part is one.
	Subset string `json:"subset,omitempty"`
	// Displaced holds the selector values that a pin replaced.
	Displaced map[string]string `json:"displaced,omitempty"`
}

// UseChecker knows of uses that no route's target shows.
type UseChecker[B any] interface {
	// InUse reports whether something still needs an object that would otherwise be deleted. It is then left in place.
	InUse(ctx context.Context, view View[B], object *Object[B]) (bool, error)
}

// Deriver completes the targets that the engine adds.
type Deriver[B any] interface {
	// Derive returns target, which is New, with its subset or port filled in, with Undefined set if the View lacks that
	// subset, and with all else as it was. The engine made it from source, one of the user's targets in the object named
	// by in, and gave it source's port unless the caller chose one. Destinations.Add has been asked for its backend.
	// Derive is not called for a port that the caller chose, unless the target is a subset.
	Derive(ctx context.Context, view View[B], in diff.Ref, source, target Target) (Target, error)
}
