package driver

import (
	"context"
	"errors"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// ErrConflict is what Store.Write wraps when the object is not as it was read.
var ErrConflict = errors.New("the object changed since it was read")

// ErrPartialList is what Store.List wraps, beside the objects that it found, when it may not look
// everywhere. The call goes on, and the error's Message becomes a warning.
var ErrPartialList = errors.New("the list may be incomplete")

// Config describes one router to the engine. Its function fields are optional.
type Config[B any] struct {
	// Provider is the provider's name, such as "istio". Records store it, so it must never change.
	Provider string
	Owner    ownership.Owner
	// Namespace is that of the backends. Records store it, and a change is router.ErrInvalid.
	Namespace string
	Settings  router.Settings

	// Objects are the objects whose routes are shifted. With none, only destinations are kept.
	Objects []Selection
	// Kinds are all the kinds of object that the router may write.
	Kinds  []Kind
	Limits Limits

	Store        Store[B]
	Dialect      Dialect[B]
	Destinations []Destinations[B]

	// Naming is needed to offer router.OtherKinds or router.OtherNamespaces.
	Naming Naming

	// Validate adds the provider's checks to Router.Validate. It does no I/O, and is given only a
	// Traffic that is valid and within Limits, as the caller wrote it.
	Validate func(want router.Traffic) error
	// Template builds the content of an object whose Selection says Generate, with all its traffic
	// going to stable. live is nil if there is no such object yet. Whatever of live the result
	// leaves out is removed, except for its marks.
	Template func(ref diff.Ref, live *Object[B], want router.Traffic) (B, error)
	// Derive returns target, which is New, with its subset or port filled in, with Undefined set if
	// the View lacks that subset, and with all else as it was. The engine made it from source, one of the user's targets in the object named by in, and
	// gave it source's port unless the caller chose one. Destinations.Add has been asked for its
	// backend. Derive is not called for a port that the caller chose, unless the target is a subset.
	Derive func(ctx context.Context, view *View[B], in diff.Ref, source, target Target) (Target, error)
	// CheckAdditions refuses copies, clones and targets that would escape something which applies to their
	// originals, such as a policy, or would harm a neighbour. It is called before the first write of a call that
	// is to make them, now or after a wait, and in every Apply for those in effect. It may do I/O of its own.
	CheckAdditions func(ctx context.Context, view *View[B], additions Additions[B]) error
	// LimitsOf returns the further limits that a live route object reveals, as when its status names
	// the proxy. Only Lacks, which may list any feature, MaxWeight and FirstMatchWins are read. It does no I/O.
	LimitsOf func(object *Object[B]) Limits
	// Status returns a Result that is not Done while the data plane has not accepted a route
	// object, and an error if it has refused it. Only Done, Reason and Message are read. Neither
	// stops a write, but no destination is removed meanwhile, and the error is returned once
	// nothing is left to write. An object that is being handed back waits only for ReasonPending.
	Status func(object *Object[B]) (router.Result, error)
	// Confirm is Status for a data plane that has to be asked, and may do I/O of its own. It is called
	// in every evaluation in which Status, if there is one, is Done.
	Confirm func(ctx context.Context, view *View[B], object *Object[B]) (router.Result, error)
	// Companions returns the other objects that edits need, each whole and in the order of writing. It is given just
	// what Dialect.Render is, so the shares are those that are safe now. One that it no longer returns is
	// deleted. Dialect.Routes must report what an object and its View.Companions do together.
	Companions func(ctx context.Context, view *View[B], object *Object[B], edits []Edit) ([]Companion[B], error)
	// IdleCompanion returns the content of a companion that takes effect alone, changed so that it takes no
	// request. That is written before it is deleted, since a deletion may be refused or held up.
	IdleCompanion func(body B) B
	// Predecessors returns the objects that another controller has made to do a companion's work for a route
	// object. With Settings.Adopt they are among View.Companions. They are made idle, and never deleted.
	Predecessors func(ctx context.Context, view *View[B], object *Object[B]) ([]diff.Ref, error)
	// ForgetOmitted returns content without what it stores of the omitted targets of some routes, which are
	// given by their Match. It is for routes that are left as they are, so that nobody puts those targets back.
	ForgetOmitted func(body B, routes []uint64) (B, error)
	// InUse reports whether something that is not a route's target still needs an object that
	// would otherwise be deleted. It is then left in place.
	InUse func(ctx context.Context, view *View[B], object *Object[B]) (bool, error)
	// Check is the readiness used when Settings has none. If live is set, it bypasses caches.
	// Without either, every backend is router.Unknown. The answer for a backend is kept, whatever
	// Probe.Percent was, until the call writes something other than routes.
	Check func(ctx context.Context, probe router.Probe, live bool) (router.Health, error)
	// Resolve says what a backend's Service selects, as the View shows it. With it, the engine knows
	// which pods each target reaches, before and after each write. A subset that it asks for then keeps
	// the other labels of the one that it stands in for. Without it, Services are known only by Check.
	Resolve func(ctx context.Context, view *View[B], service string) (Service, error)
	// Pods names the pods, ready or not, that have some labels. Without labels, it names the endpoints of the
	// backend's Service. With it and Resolve, the engine knows whether two backends reach the same pods.
	Pods func(ctx context.Context, backend router.Probe, selector map[string]string, live bool) ([]string, error)
	// Beyond says what else the mesh may reach of a backend that Check has found Empty.
	Beyond func(ctx context.Context, view *View[B], query BeyondQuery) (Beyond, error)
	// LostParts returns the parts that a destination's content shows by itself, for when its record is lost.
	LostParts func(object *Object[B]) []Part
	// MissingHint names the setting that would create a missing backend.
	MissingHint string
	// Prove looks the owner up where objects of a kind are stored. Without it, no owner
	// reference is ever set.
	Prove func(ctx context.Context, kind string, owner ownership.Owner) (ownership.Proof, error)
	// Lock keeps the other routers of this process from writing the objects, which are sorted. The
	// engine calls unlock when the call ends, and before it calls Lock for a longer list.
	Lock func(ctx context.Context, refs []diff.Ref) (unlock func(), err error)
	// AlwaysLive is for a Store without a cache, whose answers need no second read.
	AlwaysLive bool
	// Memory is optional. Give all the routers of a process that use one store the same.
	Memory *Memory
	// Scan reads all objects of a kind for View.Find, where that can be done at less cost than by Store.List.
	// If complete is set, it may use only a cache that is declared to hold them all. It may return ErrPartialList.
	Scan func(ctx context.Context, kind string, complete bool) (Listing[B], error)
	// MayLeadTo spares Dialect.Routes the objects of strangers. It may be false only of a route
	// object that has no target and no mirror whose Backend has this Service.
	MayLeadTo func(body B, service string) bool
	// Origin is for a Store that cannot list by label without reading everything. It names the
	// destination of a stable backend, which exists before any route to it does. The engine then makes no
	// search while that object is absent, or says that the routes have yet to be generated.
	Origin func(stable router.Backend) diff.Ref
	// RefusesInUse lists the kinds of which the Store will not delete an object that anything uses, and
	// returns ErrConflict instead. The engine then looks for users only after such a refusal.
	RefusesInUse []string
	// Forget is called once Finalize is Done, so that the Store can drop what it remembers.
	Forget func()
}

// Naming converts between a backend that has a Kind or a Namespace, and the one word by which the engine
// knows it. Config.Validate and Config.Check are given the former. All else has the latter as its Service.
type Naming interface {
	// Spell returns what Dialect.Routes gives as the Service of a target that leads to a backend. For
	// a Service of the router's namespace, that is its name.
	Spell(backend router.Backend) string
	// Parse is the inverse. It fills in Service, and Kind and Namespace unless they are the defaults.
	Parse(service string) router.Backend
}

// EngineFeatures are those for Limits.Offers that need nothing of a provider. router.CookieAttributes has an
// effect only with router.Stickiness.
const EngineFeatures = router.CookieAttributes | router.StableOnlyDiversion | router.KeepingSweep | router.FinalizePlans

// Listing is the objects of one kind. It returns those for whose content keep is true, oldest first.
type Listing[B any] func(keep func(body B) bool) []*Object[B]

// Service is what Config.Resolve says of a Service.
type Service struct {
	// Missing is set if it does not exist.
	Missing bool
	// Selector is the labels of its pods, and UserSelector is those without our pins and revisions.
	// They are empty if it has no selector, or if that cannot be read.
	Selector, UserSelector map[string]string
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

// Selection names an object whose routes are shifted.
type Selection struct {
	Ref diff.Ref
	// Routes limits the shift to these named routes.
	Routes []string
	// Generate has the object made by Config.Template.
	Generate bool
}

// Kind is a kind of object.
type Kind struct {
	Name string
	// Layer orders writes: lower layers are created first and deleted last. Objects that hold
	// routes are layer 0, destinations are below, and whatever points at routes is above.
	Layer int
}

// Limits is what a provider cannot do. A zero number means no limit.
type Limits struct {
	// Lacks must list every feature up to router.Weights that the provider does not have: 0 claims them all.
	Lacks router.Feature
	// Offers lists the later features that it has. Any other is refused, so a provider never seems to
	// have one that is newer than itself.
	Offers router.Feature
	// PercentStep is the smallest share, if that is more than 0.01.
	PercentStep float64
	// MaxWeight bounds each weight of a route, and MaxTotal their sum.
	MaxWeight, MaxTotal int64
	// LoneTakesAll means that a route's only target gets all traffic, even at weight 0.
	LoneTakesAll bool
	// DistinctTargets means that a route may not name one destination twice.
	DistinctTargets bool
	// FirstMatchWins means that the routes of an object are tried in order.
	FirstMatchWins bool
	// PrefixBySegment means that the path prefix /api matches /api/v2, and not /apiv2.
	PrefixBySegment bool
	// Unversioned means that an object's marks and content cannot be written in one
	// conditional step. The engine then writes a record of both states first.
	Unversioned bool

	// MaxTargets bounds the backends among which a route is split on the way to what was asked.
	// Config.Validate has to refuse a Traffic that asks for more.
	MaxTargets int
	// OmitsIdle means that a route must not list a backend which gets nothing. See Target.Omitted.
	OmitsIdle bool
	// ListsAhead means that a route must list a backend at weight 0 before it gives it traffic. The backend
	// gains once Settings.Settle has passed, and Config.Status and Config.Confirm are Done.
	ListsAhead bool
	// SettlesSteps is for a proxy that reports no status. Each change of a route then takes Settings.Settle
	// to be Done. ListsAhead and NamesCompanions imply it.
	SettlesSteps bool
	// NamesCompanions means that routes refer to their companions, which are then created and given time to
	// settle first, and deleted last. Otherwise a companion takes effect alone, and is written after its route object.
	NamesCompanions bool
	// NativeSticky means that the proxy has stickiness of its own. See Copy.Sticky.
	NativeSticky bool
}

// Object is an object as it was read or is to be written.
type Object[B any] struct {
	Ref diff.Ref
	// UID and Version are the Store's own, for its preconditions.
	UID, Version string
	// Generation is optional. It rises by one with each change of the routes, so that a gateway's rejection
	// can be traced to our write, which is then taken back.
	Generation int64
	Marks      ownership.Marks
	Body       B
	// Deleting is set while the object's deletion is under way.
	Deleting bool
	// Overwrote is set by an unversioned Store on the result of a write that replaced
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
}

// Store reads and writes objects. Its errors should be *router.Error.
//
// It keeps each object's Marks beside its content, and gives them back byte for byte. A mark's
// Label has at most 63 characters, and its Record some hundreds, plus about 140 for each route.
type Store[B any] interface {
	// Get returns nil, and no error, if there is no such object. If live is set, it bypasses caches.
	// Otherwise it may be stale, but not older than this process's last write of the object.
	Get(ctx context.Context, ref diff.Ref, live bool) (*Object[B], error)
	// List returns whole objects, oldest first. live is as for Get.
	List(ctx context.Context, query Query, live bool) ([]*Object[B], error)
	// Admit refuses an object that could not be stored. It does no I/O, and sees every object
	// before the first is written. It may be given one that has only a Ref and a Body.
	Admit(object *Object[B]) error
	// Write creates when before is nil, deletes when after is nil, and otherwise updates. before is
	// the Object that the Store last returned. If the stored one is no longer that, or a created one
	// exists already, the error must wrap ErrConflict. Of after it stores Marks and Body, and Marks
	// overrules any marks in Body. It returns the object as it now is, or nil after a deletion.
	Write(ctx context.Context, before, after *Object[B]) (*Object[B], error)
}

// Dialect reads and writes the routes in an object's content. Its methods do no I/O of their own: the View is all they see.
type Dialect[B any] interface {
	// Routes lists all routes of an object, generated ones too, in order, with Index counting from 0
	// in each Section. It is also given other people's objects, so it passes over what it does not
	// understand, and it is given the results of Config.Template and Render, which have no Marks.
	// The engine does not change the result.
	Routes(ctx context.Context, view *View[B], object *Object[B]) ([]Route, error)
	// Render returns the object's content with edits made, and all else as it was. The edits are in
	// order of Section and Index, one for each route that is managed or to be dropped, even if
	// nothing in it changes. Splice does the bookkeeping. Routes must read back from the result the
	// same targets with the same weights, or the next evaluation takes them for someone else's edit.
	Render(ctx context.Context, view *View[B], object *Object[B], edits []Edit) (B, error)
}

// Destinations provides what routes lead to: subsets, Services, virtual nodes.
type Destinations[B any] interface {
	// Add returns the objects that the backends need, each whole and as it should be, whether or
	// not it differs from the live one. It leaves the parts of other backends in them. A part of
	// ours that it no longer returns is removed later, once nothing uses it. No two Destinations
	// may return the same object.
	Add(ctx context.Context, view *View[B], need Need) ([]Support[B], error)
	// Remove returns an object's content without the given parts, which Add once returned. Every
	// Destinations is asked in turn, so it returns the content unchanged for a kind that is not its
	// own. It is not called for an object that is deleted whole.
	Remove(view *View[B], object *Object[B], parts []Part) (B, error)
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
