package driver

import (
	"context"
	"errors"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// ErrConflict is what Platform.Write wraps when the object is not as it was read.
var ErrConflict = errors.New("the object changed since it was read")

// ErrPartialList is what Platform.List wraps, beside the objects that it found, when it may not look
// everywhere. The call goes on, and the error's Message becomes a warning.
var ErrPartialList = errors.New("the list may be incomplete")

// Platform is where objects are stored. Its errors should be *router.Error. For Kubernetes, package kube has one.
//
// It keeps each object's Marks beside its content, and gives them back byte for byte. A mark's
// Label has at most 63 characters, and its Record some hundreds, plus about 140 for each route.
type Platform[B any] interface {
	// Traits does no I/O, and always gives the same.
	Traits() Traits
	// Get returns nil, and no error, if there is no such object. If live is set, it bypasses caches.
	// Otherwise it may be stale, but not older than this process's last write of the object.
	Get(ctx context.Context, ref diff.Ref, live bool) (*Object[B], error)
	// List returns whole objects. ListingOf makes its result from a slice.
	List(ctx context.Context, query Query) (Listing[B], error)
	// Admit refuses an object that could not be stored. It does no I/O, and sees every object
	// before the first is written. It may be given one that has only a Ref and a Body.
	Admit(object *Object[B]) error
	// Write creates when before is nil, deletes when after is nil, and otherwise updates. before is
	// the Object that the Platform last returned. If the stored one is no longer that, or a created one
	// exists already, the error must wrap ErrConflict. Of after it stores Marks and Body, and Marks
	// overrules any marks in Body. It returns the object as it now is, or nil after a deletion.
	Write(ctx context.Context, before, after *Object[B]) (*Object[B], error)
}

// Traits describe a Platform.
type Traits struct {
	// Kinds are all the kinds of object that a router may write.
	Kinds []Kind
	// Cached is set if a read that is not live may be stale. A write that rests on such a read must then conflict.
	Cached bool
	// Unversioned means that an object's marks and content cannot be written in one conditional step. The engine then
	// writes a record of both states first.
	Unversioned bool
	// MissingHint is a sentence that names the setting which would create a missing backend.
	MissingHint string
	// Location names the cluster in logs.
	Location string
}

// Kind is a kind of object.
type Kind struct {
	Name string
	// Layer orders writes: lower layers are created first and deleted last. Objects that hold
	// routes are layer 0, destinations are below, and whatever points at routes is above.
	Layer int
	// RefusesInUse is set if Platform.Write will not delete one that anything uses, and returns ErrConflict instead.
	// The engine then looks for users only after such a refusal.
	RefusesInUse bool
}

// Object is an object as it was read or is to be written.
type Object[B any] struct {
	Ref diff.Ref
	// UID and Version are the Platform's own, for its preconditions.
	UID, Version string
	// Generation is optional. It rises by one with each change of the routes, so that a gateway's rejection
	// can be traced to our write, which is then taken back.
	Generation int64
	Marks      ownership.Marks
	Body       B
	// Deleting is set while the object's deletion is under way.
	Deleting bool
	// Overwrote is set by an unversioned Platform on the result of a write that replaced
	// someone else's. It counts even beside an error, since one write may take several calls.
	Overwrote bool
	// Altered is set on the result of a write whose content or marks the server has changed, as a webhook may.
	Altered bool
}

// Query selects objects of one kind.
type Query struct {
	Kind string
	// Namespace is empty for all that can be read.
	Namespace string
	// Label, if set, selects objects that have a label of this key: ownership.ClaimedLabel,
	// or ownership.KeyPrefix and a claim's ID.
	Label string
	// Lookup is set for View.Lookup, and Name then selects one object. An answer of any age will do for AnyCache, and one of
	// the last minute for CompleteCache.
	Lookup bool
	Name   string
	// From matters only to a Platform that has a cache. View.Find, which looks at strangers' objects, never asks for Live.
	From Source
}

// Source says where a list may come from.
type Source int

const (
	// AnyCache allows a list that is stale, or lacks objects.
	AnyCache Source = iota
	// CompleteCache allows a cache only if it is declared to hold every object of the kind.
	CompleteCache
	// Live allows no cache.
	Live
)

// Listing is the result of a list. It returns the objects for whose content keep is true, oldest first, so that
// nothing need be made of the others. A nil keep is true of all.
type Listing[B any] func(keep func(body B) bool) []*Object[B]

// ListingOf returns the Listing of some objects, which are given oldest first.
func ListingOf[B any](objects []*Object[B]) Listing[B] {
	return func(keep func(B) bool) []*Object[B] {
		return slices.DeleteFunc(slices.Clone(objects), func(object *Object[B]) bool { return keep != nil && !keep(object.Body) })
	}
}

// ReadinessChecker is a Platform that can see whether a backend serves. Without one, and without Settings.Readiness,
// every backend is router.Unknown.
type ReadinessChecker interface {
	// Check bypasses caches if live is set. The answer for a backend is kept, whatever Probe.Percent
	// was, until the call writes something other than routes.
	Check(ctx context.Context, probe router.Probe, live bool) (router.Health, error)
}

// ServiceResolver is a Platform whose Services select pods by labels. With it, the engine knows which pods each
// target reaches, before and after each write. Subsets, pins and clones are safe only with one.
type ServiceResolver[B any] interface {
	// Resolve says what a backend's Service selects, as the View shows it.
	Resolve(ctx context.Context, view View[B], service string) (Service, error)
	// Pods names the pods, ready or not, that have some labels. Without labels, it names the endpoints of the backend's Service.
	Pods(ctx context.Context, backend router.Probe, selector map[string]string, live bool) ([]string, error)
	// LostParts returns the parts that a destination's content shows by itself, for when its record is lost.
	LostParts(object *Object[B]) []Part
}

// Service is what a ServiceResolver says of a Service.
type Service struct {
	// Missing is set if it does not exist.
	Missing bool
	// Selector is the labels of its pods, and UserSelector is those without our pins and revisions.
	// They are empty if it has no selector, or if that cannot be read.
	Selector, UserSelector map[string]string
}

// OwnerProver is a Platform that has a garbage collector. Without one, no owner reference is ever set.
type OwnerProver interface {
	// Prove looks the owner up where objects of a kind are stored. It gets 3 attempts while it returns router.ErrRetry.
	Prove(ctx context.Context, kind string, owner ownership.Owner) (ownership.Proof, error)
}

// SharedPlatform is a Platform whose routers share state in one process.
type SharedPlatform interface {
	// Lock keeps the other routers from writing the objects, which are sorted. The engine calls unlock when the
	// call ends, and before it calls Lock for a longer list.
	Lock(ctx context.Context, refs []diff.Ref) (unlock func(), err error)
	// Forget drops what is remembered for this router. It is called once Finalize is Done.
	Forget()
}

// OriginFinder is a Platform that cannot list by label without reading everything.
type OriginFinder interface {
	// Origin names the destination of a stable backend, which exists before any route to it does. The engine makes
	// no search while that object is absent, or says that the routes have yet to be generated.
	Origin(stable router.Backend) diff.Ref
}

// Auditor is a Platform that can say more for router.Preflight.
type Auditor interface {
	// Audit returns the policies that attach to the route objects or to a Traffic's backends, and the rights
	// that a rollout of it would lack. It writes nothing, and a missing right is no error.
	Audit(ctx context.Context, want router.Traffic) (guards []diff.Ref, missing []router.Right, _ error)
}
