package driver

import (
	"context"
	"time"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/router"
)

// Validator adds checks to Router.Validate.
type Validator interface {
	// Validate does no I/O. It is given only a Traffic that is valid and that the Proxy allows, as the caller wrote it.
	Validate(want router.Traffic) error
}

// Recogniser is a Provider whose route objects may be served by different proxies.
type Recogniser[B any] interface {
	// Recognise says who serves a route object, which is live or comes from a template. Of the result, only the Name, fewer Features,
	// the Weights' Max, MaxTotal and Total, Matching.FirstWins, StepsReported and a longer Settle count. It should read through View.Lookup.
	// Beside router.ErrForbidden it returns what is safe to assume, and the error is reported only if the Traffic needs more.
	// Any other error stops a Traffic that has a canary, but no way out.
	Recognise(ctx context.Context, view View[B], object *Object[B]) (Proxy, error)
}

// Templater is a Provider that can generate route objects.
type Templater[B any] interface {
	// Template builds the content of an object whose Selection says Generate, with all its traffic going to stable. live
	// is nil if there is no such object yet. Whatever of live the result leaves out is removed, except for its marks.
	Template(ref diff.Ref, live *Object[B], want router.Traffic) (B, error)
}

// StatusReporter is a Provider whose proxy says whether it has accepted a route object.
type StatusReporter[B any] interface {
	// Status returns a Result that is not Done while the proxy has not accepted an object, and an error if it has
	// refused it. Only Done, Reason and Message are read. Neither stops a write, but no destination is removed meanwhile,
	// and the error is returned once nothing is left to write. An object that is being handed back waits only for ReasonPending.
	Status(object *Object[B]) (router.Result, error)
}

// OmissionKeeper is a Provider that stores omitted targets in their object. See IdleOmitted.
type OmissionKeeper[B any] interface {
	// ForgetOmitted returns content without what it stores for some routes, which are given by their Match. It is
	// for routes that Finalize leaves as they are, so that nobody puts those targets back.
	ForgetOmitted(body B, routes []uint64) (B, error)
}

// Prefilter is a Provider that can pass over strangers' objects at less cost than by Dialect.Routes.
type Prefilter[B any] interface {
	// MayLeadTo may be false only of a route object that has no target and no mirror whose Backend has this Service.
	MayLeadTo(body B, service string) bool
}

// Naming converts between a backend that has a Kind or a Namespace, and the one word by which the engine
// knows it. A Validator and a ReadinessChecker are given the former. All else has the latter as its Service.
// router.OtherKinds and router.OtherNamespaces need one.
type Naming interface {
	// Spell returns what Dialect.Routes gives as the Service of a target that leads to a backend. For
	// a Service of the router's namespace, that is its name.
	Spell(backend router.Backend) string
	// Parse is the inverse. It fills in Service, and Kind and Namespace unless they are the defaults.
	Parse(service string) router.Backend
}

// OwnNamespace may stand in a spelling between a kind and a name that has a dot, to say that no namespace follows.
// Records store a slash in its place.
const OwnNamespace = "/./"

// Mesh is a Provider whose proxies reach more than the pods of one cluster.
type Mesh[B any] interface {
	// Beyond says what else they may reach of a backend that has been found router.Empty.
	Beyond(ctx context.Context, view View[B], query BeyondQuery) (Beyond, error)
}

// BeyondQuery is a backend that has no ready pod.
type BeyondQuery struct {
	Namespace string
	// Selector is the labels that its pods would have.
	Selector map[string]string
	// Stable is set if it is stable. Only then does Beyond.OtherClusters matter.
	Stable bool
}

// Beyond is what a mesh reaches apart from this cluster's pods.
type Beyond struct {
	// Machines is set if the backend serves from something else than a pod.
	Machines bool
	// OtherClusters is set if it may have pods that cannot be seen. Stable then keeps its share.
	OtherClusters bool
}

// AdditionChecker refuses copies, clones and targets that would escape something which applies to their originals,
// such as a policy, or would harm a neighbour.
type AdditionChecker[B any] interface {
	// CheckAdditions is called before the first write of a call that is to make them, now or after a wait, and in every
	// Apply for those in effect. It may do I/O of its own.
	CheckAdditions(ctx context.Context, view View[B], additions Additions[B]) error
}

// Additions are what a Traffic adds to the user's routes and Services, as it will be once nothing waits.
type Additions[B any] struct {
	// InEffect is set if they are being checked again, since a policy or a neighbour may have arrived. Only
	// router.ErrUnsupported is then heeded, and has them withdrawn. Otherwise they are about to be made, or to
	// get more requests, and any error stops that.
	InEffect bool
	// Since is when the call began, if it is about to take a step. The answer must then rest on nothing
	// that was read before. If it is zero, a read of the last minute will do.
	Since time.Time

	// Routes are those that have copies.
	Routes []CopiedRoute[B]
	Clones []router.Backend
	// Shifts and Companions are those of the route objects in which a backend gets its first requests, or all if InEffect is set.
	Shifts     []Shift[B]
	Companions []Companion[B]
	// Objects are the route objects that are to be created or to get a copy, with the content that they will have.
	Objects []*Object[B]
}

// CopiedRoute is one of the user's routes, and the routes that are generated from it.
type CopiedRoute[B any] struct {
	// Object is the live one, or what its template gives. Source is the route's place in it.
	Object *Object[B]
	Source Route
	Copies []Copy
}

// Shift is what Dialect.Render is given for one object.
type Shift[B any] struct {
	Object *Object[B]
	Edits  []Edit
}

// Index is a Platform that can look objects up by the names in them. View.FindNaming and View.FindServing use it.
type Index[B any] interface {
	// ListNaming is List for a Query of a whole kind, and may leave out the objects that have nothing to do with any of the names. If ok is false, List is used.
	ListNaming(ctx context.Context, query Query, names Names) (_ Listing[B], ok bool)
}

// Names is what an Index is asked for.
type Names struct {
	// Spelled are wanted wherever an object has them.
	Spelled []string
	// Served are hosts. A route object that has no host, or a wildcard, may serve one without spelling it.
	Served []string
}
