package driver

import (
	"context"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// View is what one call builds from. It reads each object at most once, and shows the writes that the call has made or,
// in a plan, would make. It is not safe for concurrent use, and must not be kept after the function that was given it
// has returned. Only the engine implements it, and it may gain methods.
type View[B any] interface {
	// Get returns nil if there is no such object.
	Get(ctx context.Context, ref diff.Ref) (*Object[B], error)
	// List returns the objects of a kind, oldest first. An empty namespace means all.
	List(ctx context.Context, kind, namespace string) ([]*Object[B], error)
	// Find returns the objects of a kind, in all namespaces, for whose content keep is true, oldest first. Among many
	// objects of strangers it costs less than List. topic names what is looked for, and must always come with the same test.
	Find(ctx context.Context, kind, topic string, keep func(body B) bool) ([]*Object[B], error)
	// FindNaming is Find for a keep that is true only of objects which spell out one of some hosts, Services or names, or have a wildcard
	// host. With an index, it costs the same among any number of others.
	FindNaming(ctx context.Context, kind, topic string, names []string, keep func(body B) bool) ([]*Object[B], error)
	// FindServing is FindNaming for a keep that is true only of route objects which may serve one of some hosts. Without hosts it is Find.
	FindServing(ctx context.Context, kind, topic string, hosts []string, keep func(body B) bool) ([]*Object[B], error)
	// Lookup reads objects that describe the cluster and seldom change, such as an IngressClass. Without a Name, it returns all of
	// the kind. The Platform may share one read among its routers, so that a call which writes nothing makes no request for them.
	Lookup(ctx context.Context, ref diff.Ref) ([]*Object[B], error)
	// FoundOnlySome reports whether Find was not allowed to look in every namespace for a kind. List may still be allowed in some.
	FoundOnlySome(kind string) bool
	// TargetsOf returns the targets and mirrors of everyone's routes that lead to a Service, whatever their weights.
	// For "" it returns all, at a cost that follows the size of the cluster.
	TargetsOf(ctx context.Context, service string) ([]Target, error)

	// Want returns the Traffic being applied. In Observe and Finalize it is nil.
	Want() *router.Traffic
	// Backends returns the backends that are wanted or that our records name, so that a Dialect can make sense of a
	// target whose subset has been deleted.
	Backends() []router.Backend
	// Warn adds a warning to the call's result, unless it has it already.
	Warn(warning router.Warning)

	// Claims returns this router's parts of an object that has been read, and the claims of others.
	Claims(ref diff.Ref) (mine []Part, others []Claimant)
	// Created reports whether an object that has been read is absent, or was created by a router. If not, it is the user's.
	Created(ref diff.Ref) bool
	// Generates reports whether this router's template applies to an object that has been read. It does not if the
	// object is the user's, or while the router that made it has a claim.
	Generates(ref diff.Ref) bool

	// CompanionRef names a companion of a route object, in that object's namespace. suffix tells several of one kind
	// apart. It is empty, or up to 24 lower-case letters, digits and hyphens.
	CompanionRef(of diff.Ref, kind, suffix string) diff.Ref
	// Companions returns this router's companions of a route object, in order of kind and name. They have all been read
	// before Dialect.Routes is given one of our route objects.
	Companions(of diff.Ref) []*Object[B]
	// IsCompanion reports whether an object is a companion of this router's, or would be if it were created.
	IsCompanion(ref diff.Ref) bool
	// Adopted reports whether a companion is one of StandaloneAccompanier.Predecessors.
	Adopted(ref diff.Ref) bool
}

// Claimant is another router's claim on an object.
type Claimant struct {
	Owner ownership.Owner
	// Router is its Settings.Name, or that name's default.
	Router string
	// Sibling is set for another router of our own owner.
	Sibling bool
	Parts   []Part
}
