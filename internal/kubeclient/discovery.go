package kubeclient

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trafficshift/trafficshift/jsontree"
)

const (
	// acceptAggregated gets every group's kinds in one reply. A server before Kubernetes 1.30 lists only the groups.
	acceptAggregated = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json"
	// AcceptMetadataList is AcceptMetadata for a list.
	AcceptMetadataList = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
)

// DiscoveredKind is a kind that the cluster serves.
type DiscoveredKind struct {
	Kind
	Namespaced bool
}

// ListableKinds returns the kinds of some API groups, each at the first version that has it.
func (c *Client) ListableKinds(ctx context.Context, inGroup func(name string) bool) (kinds []DiscoveredKind, _ error) {
	reply, err := c.Send(ctx, c.Path("/apis").SetHeader("Accept", acceptAggregated))
	if err != nil {
		return nil, err
	}
	for _, group := range slices.Concat(jsontree.List(reply, "items"), jsontree.List(reply, "groups")) {
		name, aggregated := jsontree.String(group, "metadata", "name")+jsontree.String(group, "name"), reply["groups"] == nil
		if !inGroup(name) {
			continue
		}
		first := len(kinds)
		for _, version := range jsontree.List(group, "versions") {
			at := schema.GroupVersion{Group: name, Version: jsontree.String(version, "version")}
			if !aggregated {
				// A group that is unavailable has a server of its own, and so holds no CRD.
				if version, err = c.Send(ctx, c.Path("/apis", at.String())); err != nil && !apierrors.IsNotFound(err) && !apierrors.IsServiceUnavailable(err) {
					return nil, err
				}
			}
			for _, kind := range kindsAmong(at, jsontree.List(version, "resources")) {
				if !slices.ContainsFunc(kinds[first:], func(other DiscoveredKind) bool { return other.Resource == kind.Resource }) {
					kinds = append(kinds, kind)
				}
			}
		}
	}
	return kinds, nil
}

// KindsAt returns the kinds of one API group at one version, or none if that is not served.
func (c *Client) KindsAt(ctx context.Context, version schema.GroupVersion) ([]DiscoveredKind, error) {
	reply, err := c.Send(ctx, c.Path(RootOf(Kind{GroupVersionKind: version.WithKind("")})))
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, DiscoveryError(err)
	}
	return kindsAmong(version, jsontree.List(reply, "resources")), nil
}

// kindsAmong reads resources in either form of discovery.
func kindsAmong(version schema.GroupVersion, resources []any) (kinds []DiscoveredKind) {
	for _, r := range resources {
		namespaced := jsontree.String(r, "scope") == "Namespaced" || jsontree.Get(r, "namespaced") == true
		if slices.Contains(jsontree.List(r, "verbs"), "list") {
			kind := version.WithKind(jsontree.String(r, "responseKind", "kind") + jsontree.String(r, "kind"))
			kinds = append(kinds, DiscoveredKind{Kind: Kind{kind, jsontree.String(r, "resource") + jsontree.String(r, "name")}, Namespaced: namespaced})
		}
	}
	return kinds
}
