package kube

import (
	"context"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trafficshift/trafficshift/internal/attachment"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router"
)

const (
	// acceptAggregated gets every group's kinds in one reply. A server before Kubernetes 1.30 lists only the groups.
	acceptAggregated   = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json"
	acceptMetadataList = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
	policyLabel        = "gateway.networking.k8s.io/policy"
)

// policyKinds returns the kinds that are named as policies, and those whose CRD is labelled as one.
func (c *Cluster) policyKinds(ctx context.Context) ([]Kind, error) {
	kinds, err := c.listableKinds(ctx, attachment.MayHavePolicies)
	var labelled []string
	if err == nil {
		labelled, err = c.labelledPolicies(ctx)
	}
	if err != nil {
		return nil, &router.Error{Kind: router.ErrRetry, Message: "cannot find out which kinds of policy the cluster has", Cause: err}
	}
	var policies []Kind
	for _, kind := range kinds {
		isPolicy := attachment.MayBePolicy(kind.Kind) || slices.Contains(labelled, kind.Resource+"."+kind.Group)
		if isPolicy && !slices.ContainsFunc(policies, func(other Kind) bool { return other.GroupKind() == kind.GroupKind() }) {
			policies = append(policies, kind)
		}
	}
	return policies, nil
}

// listableKinds returns every version of each namespaced kind in some API groups.
func (c *Cluster) listableKinds(ctx context.Context, inGroup func(name string) bool) (kinds []Kind, _ error) {
	reply, err := send(ctx, c.client.Get().AbsPath("/apis").SetHeader("Accept", acceptAggregated))
	if err != nil {
		return nil, err
	}
	for _, group := range slices.Concat(jsontree.List(reply, "items"), jsontree.List(reply, "groups")) {
		name, aggregated := jsontree.String(group, "metadata", "name")+jsontree.String(group, "name"), reply["groups"] == nil
		if !inGroup(name) {
			continue
		}
		for _, version := range jsontree.List(group, "versions") {
			at := schema.GroupVersion{Group: name, Version: jsontree.String(version, "version")}
			if !aggregated {
				if version, err = send(ctx, c.client.Get().AbsPath("/apis", at.String())); err != nil && !apierrors.IsNotFound(err) {
					return nil, err
				}
			}
			kinds = append(kinds, kindsAmong(at, jsontree.List(version, "resources"))...)
		}
	}
	return kinds, nil
}

// kindsAmong reads resources in either form of discovery.
func kindsAmong(version schema.GroupVersion, resources []any) (kinds []Kind) {
	for _, r := range resources {
		namespaced := jsontree.String(r, "scope") == "Namespaced" || jsontree.Get(r, "namespaced") == true
		if namespaced && slices.Contains(jsontree.List(r, "verbs"), "list") {
			kind := version.WithKind(jsontree.String(r, "responseKind", "kind") + jsontree.String(r, "kind"))
			kinds = append(kinds, Kind{kind, jsontree.String(r, "resource") + jsontree.String(r, "name")})
		}
	}
	return kinds
}

// labelledPolicies returns the names of the CRDs that say they are policies. Few controllers may list
// CRDs, and a kind's name nearly always says as much, so being forbidden is not worth a warning.
func (c *Cluster) labelledPolicies(ctx context.Context) (names []string, _ error) {
	crds := Kind{schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1"}, "customresourcedefinitions"}
	list, err := send(ctx, c.request(http.MethodGet, address{kind: crds}).Param("labelSelector", policyLabel).SetHeader("Accept", acceptMetadataList))
	if err != nil && !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
		return nil, err
	}
	for _, crd := range jsontree.List(list, "items") {
		names = append(names, jsontree.String(crd, "metadata", "name"))
	}
	return names, nil
}
