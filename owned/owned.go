// Package owned keeps a set of Kubernetes objects of any kind on behalf of an owner, in its cluster or in another.
//
// The API server does the merging and the defaults, by server-side apply. Package ownership decides how each object is tied
// to the owner, and package diff describes the changes. Errors are of the type *router.Error.
package owned

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// Config configures New. Only Owner is needed.
type Config struct {
	Owner ownership.Owner
	// Name tells apart the sets of one owner. Two of one name, in one cluster, would release each other's objects.
	Name string
	// Namespace is for the objects that name none. It defaults to the owner's. With Roles only, Finalize looks in no other.
	Namespace string
	// Scheme gives the kind of a typed object that does not say it. It defaults to client-go's, which has the built-in kinds.
	Scheme runtime.ObjectTyper
	// Adopt allows editing an object that exists, and that no set has created. It is never deleted, and is handed back as it was.
	Adopt bool
	// TakeFields allows changing a field that another manager holds. Its value comes back when it is dropped from the set.
	TakeFields bool
	// Ownership overrules the choice of strategy, within what is safe.
	Ownership ownership.Policy
}

// Set is the objects of one owner. It keeps no state in memory, so a controller can make one in every reconcile.
// Package ownedtest has a fake.
type Set interface {
	// Validate does no I/O.
	Validate(objects ...runtime.Object) error
	// Plan lists what Apply would write, by the server's dry run. It writes nothing.
	Plan(ctx context.Context, objects ...runtime.Object) (diff.Plan, error)
	// Apply makes the set just these objects, each with just these fields of ours. Other people's fields stay. Every
	// object is checked before the first is written. With an error, the plan still lists the writes that were made.
	Apply(ctx context.Context, objects ...runtime.Object) (diff.Plan, error)
	// Observe lists the objects that the set has now.
	Observe(ctx context.Context) ([]Member, error)
	// Finalize deletes what the set has created, unless another owner still has it, and takes its fields out of everything
	// else. It is finished when it returns no error. If the owner's deletion orphans its dependents, all stays as it is.
	Finalize(ctx context.Context) (diff.Plan, error)
}

// Member is an object of a Set.
type Member struct {
	Object   diff.Ref
	Strategy ownership.Strategy
}

// New returns the Set of an owner in a cluster. It does no I/O.
func New(cluster *kube.Cluster, config Config) (Set, error) {
	if err := config.Owner.Validate(); err != nil {
		return nil, &router.Error{Kind: router.ErrInvalid, Field: "Owner", Cause: err}
	}
	s, err := newSet(cluster, config)
	if err != nil {
		return nil, err
	}
	return s, nil
}

type set struct {
	Config
	cluster *kube.Cluster
	objects kube.Objects
	// id is that of the claim.
	id string
	// exactUID leaves alone what a successor of the owner has taken back.
	exactUID bool
}

func newSet(cluster *kube.Cluster, config Config) (_ *set, err error) {
	if config.Scheme == nil {
		config.Scheme = scheme.Scheme
	}
	config.Name, config.Namespace = cmp.Or(config.Name, "default"), cmp.Or(config.Namespace, config.Owner.Namespace)
	s := &set{Config: config, cluster: cluster, id: config.Owner.ClaimID("set/" + config.Name)}
	s.objects, err = kube.ObjectsOf(cluster, s.id)
	return s, err
}

func (s *set) Observe(ctx context.Context) (members []Member, _ error) {
	claimed, err := s.claimed(ctx, nil, false)
	for _, a := range inOrder(claimed) {
		members = append(members, Member{a.Ref(), s.recordOn(claimed[a]).Strategy})
	}
	return members, err
}

// claimed returns the objects that are the set's. Some only have its label, as Kubernetes copies a Service's to its endpoints.
func (s *set) claimed(ctx context.Context, namespaces []string, live bool) (map[kube.Address]*kube.Object, error) {
	namespaces = slices.Compact(slices.Sorted(slices.Values(append(namespaces, s.Namespace))))
	claimed, err := s.objects.Claimed(ctx, slices.DeleteFunc(namespaces, func(name string) bool { return name == "" }), live)
	maps.DeleteFunc(claimed, func(_ kube.Address, object *kube.Object) bool { return s.recordOn(object) == nil })
	return claimed, err
}

func inOrder(objects map[kube.Address]*kube.Object) []kube.Address {
	return slices.SortedFunc(maps.Keys(objects), func(a, b kube.Address) int { return strings.Compare(a.Ref().String(), b.Ref().String()) })
}
