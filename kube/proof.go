package kube

import (
	"context"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/kubeclient"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// Prove reports whether an owner exists in the cluster that holds objects of a kind. That cluster's
// garbage collector would delete an object whose owner reference it cannot resolve.
func (s *store) Prove(ctx context.Context, kind string, owner ownership.Owner) (ownership.Proof, error) {
	cluster, _ := s.locate(diff.Ref{Kind: kind})
	return cluster.prove(ctx, owner)
}

func (c *Cluster) prove(ctx context.Context, owner ownership.Owner) (ownership.Proof, error) {
	metadata, err := c.ownerMetadata(ctx, owner)
	switch {
	case apierrors.IsForbidden(err):
		return ownership.Forbidden, nil
	case err != nil && (!apierrors.IsNotFound(err) || kubeclient.IsKindNotServed(err)):
		return "", &router.Error{Kind: router.ErrRetry, Object: diff.Ref{Kind: owner.Kind, Namespace: owner.Namespace, Name: owner.Name},
			Message: "cannot tell whether the owner is in this cluster", Cause: err}
	case jsontree.String(metadata, "uid") != owner.UID:
		return ownership.Absent, nil
	case metadata["deletionTimestamp"] == nil:
		return ownership.Present, nil
	case slices.Contains(jsontree.List(metadata, "finalizers"), any(metav1.FinalizerOrphanDependents)):
		return ownership.Orphaning, nil
	}
	return ownership.Deleting, nil
}

// ownerMetadata finds the owner's resource by discovery and reads its metadata. It returns nil if
// the cluster cannot have such an object.
func (c *Cluster) ownerMetadata(ctx context.Context, owner ownership.Owner) (jsontree.Tree, error) {
	kind := Kind{GroupVersionKind: schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind)}
	for _, segment := range []string{kind.Group, kind.Version, owner.Namespace, owner.Name} {
		if kind.Version == "" || len(rest.IsValidPathSegmentName(segment)) > 0 {
			return nil, nil
		}
	}
	var err error
	if kind.Resource, err = c.resourceOf(ctx, kubeclient.DiscoveredKind{Kind: kind, Namespaced: owner.Namespace != ""}); kind.Resource == "" {
		return nil, err
	}
	object, err := c.api.Send(ctx, c.api.Request(http.MethodGet, kubeclient.Address{Kind: kind, Namespace: owner.Namespace, Name: owner.Name}).SetHeader("Accept", kubeclient.AcceptMetadata))
	return jsontree.Map(object, "metadata"), err
}

// resourceOf returns a kind's plural, or "" if the cluster lacks the kind. One that is found is remembered.
func (c *Cluster) resourceOf(ctx context.Context, kind kubeclient.DiscoveredKind) (string, error) {
	if known, ok := c.ownerResources.Load(kind); ok {
		return known.(string), nil
	}
	served, err := c.api.Send(ctx, c.api.Path(kubeclient.RootOf(kind.Kind)))
	if apierrors.IsNotFound(err) {
		if versions, failure := c.api.VersionsOf(ctx, kind.Group); !slices.Contains(versions, kind.Version) {
			return "", failure
		}
	}
	for _, resource := range jsontree.List(served, "resources") {
		name := jsontree.String(resource, "name")
		isSubresource, sameScope := strings.Contains(name, "/"), jsontree.Get(resource, "namespaced") == kind.Namespaced
		if jsontree.String(resource, "kind") == kind.GroupVersionKind.Kind && !isSubresource && sameScope {
			c.ownerResources.Store(kind, name)
			return name, nil
		}
	}
	return "", err
}
