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
	"github.com/trafficshift/trafficshift/internal/jsontree"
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
	if byClaimLabel && !cluster.versions.has(labelQueryAddress(query.Label)) {
		live = true
	}
	writesBefore := cluster.versions.writeCount()
	bodies, err := cluster.list(ctx, a, selector, live)
	var partial error
	if errors.Is(err, router.ErrForbidden) && a.namespace == "" && s.namespace != "" {
		partial = &router.Error{Kind: router.ErrForbidden, Object: collection, Cause: driver.ErrPartialList, Message: fmt.Sprintf(
			"%ss in other namespaces have not been checked. Seeing them all takes the verb \"list\" on %q in API group %q, in all namespaces.",
			a.kind.Kind, a.kind.Resource, a.kind.Group)}
		bodies, err = s.listWhereAllowed(ctx, cluster, a, selector)
	}
	if err != nil {
		return nil, err
	}
	// Some objects are only ever read by listing, so a live list must refresh their tracked
	// versions. The list of everything that anyone has claimed is not used for that.
	refreshVersions := live && query.Label != ownership.ClaimedLabel
	objects := make([]*Object, len(bodies))
	for i, body := range bodies {
		objects[i] = objectOf(query.Kind, body)
		found := address{a.kind, objects[i].Ref.Namespace, objects[i].Ref.Name}
		if refreshVersions && (byClaimLabel || cluster.versions.has(found)) {
			cluster.versions.recordRead(found, body, writesBefore, s.claim)
		}
	}
	if byClaimLabel && live && cluster.cache != nil {
		cluster.versions.recordRead(labelQueryAddress(query.Label), nil, writesBefore, s.claim)
	}
	// Oldest first, because age decides precedence among objects that overlap.
	slices.SortFunc(objects, func(a, b *Object) int {
		return cmp.Or(
			cmp.Compare(jsontree.String(a.Body, "metadata", "creationTimestamp"), jsontree.String(b.Body, "metadata", "creationTimestamp")),
			cmp.Compare(a.Ref.Name, b.Ref.Name), cmp.Compare(a.Ref.Namespace, b.Ref.Namespace))
	})
	return objects, partial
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
