package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/kubeclient"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

func (s *store) List(ctx context.Context, query driver.Query) (driver.Listing[Tree], error) {
	collection := diff.Ref{Kind: query.Kind, Namespace: query.Namespace}
	if err := s.checkKind(collection); err != nil {
		return nil, err
	}
	cluster, a := s.locate(collection)
	if a.Name = query.Name; query.Lookup {
		bodies, err := s.lookUp(ctx, cluster, a, query.From)
		return cluster.listingOf(a.Kind, bodies), err
	}
	if a.Kind == kubeclient.ServiceKind() && query.Label != "" { // A router claims no Service elsewhere.
		a.Namespace = cmp.Or(a.Namespace, s.namespace)
	}
	selector, byClaimLabel := labels.Everything(), claimID(query.Label) != ""
	if query.Label != "" {
		exists, err := labels.NewRequirement(query.Label, selection.Exists, nil)
		if err != nil {
			return nil, &router.Error{Kind: router.ErrInvalid, Cause: err}
		}
		selector = selector.Add(*exists)
	}
	live := s.needsLiveList(ctx, cluster, a.Kind, query.From)
	if byClaimLabel && !live {
		if bodies, ok, err := s.searchCache(ctx, cluster, a, selector); ok {
			return cluster.listingOf(a.Kind, bodies), err
		}
	}
	live = live || byClaimLabel
	writesBefore := cluster.api.Seen.WriteCount()
	bodies, err := s.listAsFarAsAllowed(ctx, cluster, a, selector, live)
	if err != nil && !errors.Is(err, driver.ErrPartialList) {
		return nil, err
	}
	// The list of everything that anyone has claimed is not worth remembering.
	if live && query.Label != ownership.ClaimedLabel {
		s.recordList(cluster, a.Kind, bodies, writesBefore, byClaimLabel)
	}
	if byClaimLabel && cluster.api.HasCache() {
		cluster.api.Seen.RecordRead(kubeclient.SearchAddress(a.Kind, s.claim), nil, writesBefore, s.claim)
	}
	return cluster.listingOf(a.Kind, bodies), err
}

func (s *store) needsLiveList(ctx context.Context, cluster *Cluster, kind Kind, from driver.Source) bool {
	return from == driver.Live || from == driver.CompleteCache && !cluster.api.MayRuleOutStrangers(ctx, kind, s.claim, s.now())
}

func (s *store) ListNaming(ctx context.Context, query driver.Query, names driver.Names) (driver.Listing[Tree], bool) {
	collection := diff.Ref{Kind: query.Kind}
	if s.checkKind(collection) != nil {
		return nil, false
	}
	cluster, a := s.locate(collection)
	if s.needsLiveList(ctx, cluster, a.Kind, query.From) {
		return nil, false
	}
	bodies, ok := cluster.api.CachedNaming(ctx, a.Kind, names)
	return cluster.listingOf(a.Kind, bodies), ok
}

// searchCache finds a claim's objects without a list, if a cache covers the cluster. They are among those that the router has seen, and
// those to which the cache gives its label. Each that the config or a record names is read anyway, and Finalize searches live.
func (s *store) searchCache(ctx context.Context, cluster *Cluster, a kubeclient.Address, selector labels.Selector) (bodies []Tree, ok bool, _ error) {
	if !cluster.api.CacheCoversCluster {
		return nil, false, nil
	}
	cached, ok := cluster.api.CachedList(ctx, a, selector)
	if !ok {
		return nil, false, nil
	}
	candidates := cluster.api.Seen.ReadBy(s.claim, a.Kind)
	for _, body := range cached {
		candidates = pool.AppendNew(candidates, kubeclient.AddressOf(a.Kind, body))
	}
	for _, candidate := range candidates {
		body, err := cluster.api.Get(ctx, candidate, false, s.claim)
		if err != nil {
			return nil, true, err
		}
		if selector.Matches(labels.Set(jsontree.Strings(body, "metadata", "labels"))) {
			bodies = append(bodies, body)
		}
	}
	return bodies, true, nil
}

// recordList records what a live list says of the objects that have been seen before, or of all. Some are only ever read by listing.
func (s *store) recordList(cluster *Cluster, kind Kind, bodies []Tree, writesBefore uint64, all bool) {
	for _, body := range bodies {
		a := kubeclient.AddressOf(kind, body)
		if all || cluster.api.Seen.WasReadBy(s.claim, a) {
			cluster.api.Seen.RecordRead(a, body, writesBefore, s.claim)
		}
	}
}

// listingOf makes Objects only of the bodies that are kept.
func (c *Cluster) listingOf(kind Kind, bodies []Tree) driver.Listing[Tree] {
	return func(keep func(Tree) bool) []*Object {
		var kept []Tree
		for _, body := range bodies {
			if keep == nil || keep(body) {
				kept = append(kept, body)
			}
		}
		return c.oldestFirst(kind, kept)
	}
}

// oldestFirst sorts by age, which decides precedence among objects that overlap.
func (c *Cluster) oldestFirst(kind Kind, bodies []Tree) []*Object {
	objects := make([]*Object, len(bodies))
	for i, body := range bodies {
		body, _ = c.api.WholeOf(kubeclient.AddressOf(kind, body), body)
		objects[i] = objectOf(kind.Kind, body)
	}
	slices.SortFunc(objects, func(a, b *Object) int {
		return cmp.Or(
			cmp.Compare(jsontree.String(a.Body, "metadata", "creationTimestamp"), jsontree.String(b.Body, "metadata", "creationTimestamp")),
			cmp.Compare(a.Ref.Name, b.Ref.Name), cmp.Compare(a.Ref.Namespace, b.Ref.Namespace))
	})
	return objects
}

// listAsFarAsAllowed falls back on the router's own namespaces, and then returns driver.ErrPartialList too.
func (s *store) listAsFarAsAllowed(ctx context.Context, cluster *Cluster, a kubeclient.Address, selector labels.Selector, live bool) ([]Tree, error) {
	bodies, err := cluster.api.List(ctx, a, selector, live)
	if !errors.Is(err, router.ErrForbidden) || a.Namespace != "" || s.namespace == "" {
		return bodies, err
	}
	if bodies, err = s.listWhereAllowed(ctx, cluster, a, selector); err != nil {
		return nil, err
	}
	return bodies, &router.Error{Kind: router.ErrForbidden, Object: a.Ref(), Cause: driver.ErrPartialList, Message: fmt.Sprintf(
		"%ss in other namespaces have not been checked. Seeing them all takes the verb \"list\" on %q in API group %q, in all namespaces.",
		a.Kind.Kind, a.Kind.Resource, a.Kind.Group)}
}

// listWhereAllowed lists each namespace that the router uses, for a controller that has Roles and
// no ClusterRole. Being forbidden is an error only where an object of this kind is configured.
func (s *store) listWhereAllowed(ctx context.Context, cluster *Cluster, a kubeclient.Address, selector labels.Selector) (all []jsontree.Tree, err error) {
	namespaces := []string{s.namespace}
	for _, object := range s.objects {
		if !slices.Contains(namespaces, object.Ref.Namespace) {
			namespaces = append(namespaces, object.Ref.Namespace)
		}
	}
	for _, a.Namespace = range namespaces {
		found, err := cluster.api.FetchAll(ctx, a, selector)
		configured := slices.ContainsFunc(s.objects, func(o driver.Selection) bool { return o.Ref.Kind == a.Kind.Kind && o.Ref.Namespace == a.Namespace })
		if err != nil && (configured || !errors.Is(err, router.ErrForbidden)) {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}
