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
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

func (s *store) List(ctx context.Context, query driver.Query, live bool) ([]*Object, error) {
	collection := diff.Ref{Kind: query.Kind, Namespace: query.Namespace}
	if err := s.checkKind(collection); err != nil {
		return nil, err
	}
	cluster, a := s.locate(collection)
	if a.kind == serviceKind() {
		a.namespace = cmp.Or(a.namespace, s.namespace)
	}
	selector, byClaimLabel := labels.Everything(), claimID(query.Label) != ""
	if query.Label != "" {
		exists, err := labels.NewRequirement(query.Label, selection.Exists, nil)
		if err != nil {
			return nil, &router.Error{Kind: router.ErrInvalid, Cause: err}
		}
		selector = selector.Add(*exists)
	}
	// A new process cannot know whether its cache has what the previous process wrote, so its
	// first list of a claim's objects is live.
	searched := searchAddress(a.kind, claimID(query.Label))
	live = live || byClaimLabel && !cluster.versions.has(searched) && !cluster.hasNone(ctx, a)
	writesBefore := cluster.versions.writeCount()
	bodies, err := s.listAsFarAsAllowed(ctx, cluster, a, selector, live)
	if err != nil && !errors.Is(err, driver.ErrPartialList) {
		return nil, err
	}
	// The list of everything that anyone has claimed is not worth tracking.
	if live && query.Label != ownership.ClaimedLabel {
		s.refreshVersions(cluster, a.kind, bodies, writesBefore, byClaimLabel)
	}
	if byClaimLabel && live && cluster.cache != nil {
		cluster.versions.recordRead(searched, nil, writesBefore, s.claim)
	}
	return cluster.oldestFirst(a.kind, bodies), err
}

// refreshVersions records what a live list says of the tracked objects, or of all. Some are only ever read by listing.
func (s *store) refreshVersions(cluster *Cluster, kind Kind, bodies []Tree, writesBefore uint64, all bool) {
	for _, body := range bodies {
		if a := addressOf(kind, body); all || cluster.versions.has(a) {
			cluster.versions.recordRead(a, body, writesBefore, s.claim)
		}
	}
}

func addressOf(kind Kind, body Tree) address {
	metadata := jsontree.Map(body, "metadata")
	return address{kind, jsontree.String(metadata, "namespace"), jsontree.String(metadata, "name")}
}

// oldestFirst sorts by age, which decides precedence among objects that overlap.
func (c *Cluster) oldestFirst(kind Kind, bodies []Tree) []*Object {
	objects := make([]*Object, len(bodies))
	for i, body := range bodies {
		body, _ = c.wholeOf(addressOf(kind, body), body)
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
func (s *store) listAsFarAsAllowed(ctx context.Context, cluster *Cluster, a address, selector labels.Selector, live bool) ([]Tree, error) {
	bodies, err := cluster.list(ctx, a, selector, live)
	if !errors.Is(err, router.ErrForbidden) || a.namespace != "" || s.namespace == "" {
		return bodies, err
	}
	if bodies, err = s.listWhereAllowed(ctx, cluster, a, selector); err != nil {
		return nil, err
	}
	return bodies, &router.Error{Kind: router.ErrForbidden, Object: a.ref(), Cause: driver.ErrPartialList, Message: fmt.Sprintf(
		"%ss in other namespaces have not been checked. Seeing them all takes the verb \"list\" on %q in API group %q, in all namespaces.",
		a.kind.Kind, a.kind.Resource, a.kind.Group)}
}

// listWhereAllowed lists each namespace that the router uses, for a controller that has Roles and
// no ClusterRole. Being forbidden is an error only where an object of this kind is configured.
func (s *store) listWhereAllowed(ctx context.Context, cluster *Cluster, a address, selector labels.Selector) (all []jsontree.Tree, err error) {
	namespaces := []string{s.namespace}
	for _, object := range s.objects {
		if !slices.Contains(namespaces, object.Ref.Namespace) {
			namespaces = append(namespaces, object.Ref.Namespace)
		}
	}
	for _, a.namespace = range namespaces {
		found, err := cluster.fetchAll(ctx, a, selector)
		configured := slices.ContainsFunc(s.objects, func(o driver.Selection) bool { return o.Ref.Kind == a.kind.Kind && o.Ref.Namespace == a.namespace })
		if err != nil && (configured || !errors.Is(err, router.ErrForbidden)) {
			return nil, err
		}
		all = append(all, found...)
	}
	return all, nil
}
