package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trafficshift/trafficshift/internal/attachment"
	"github.com/trafficshift/trafficshift/internal/kubeclient"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router"
)

// A policy is any kind whose spec has a target. Discovery names the kinds, and their schemas say which have one.

const (
	policyLabel = "gateway.networking.k8s.io/policy"
	// schemaLifetime is how long an upgrade of a CRD can go unnoticed. A new kind is noticed within checkInterval.
	schemaLifetime = time.Hour
)

// checkInterval is how long a policy can go unnoticed, if its kind is not watched and no step is taken.
const checkInterval = time.Minute

// policyReads is what the routers of a Cluster have learnt of its policies.
type policyReads struct {
	kinds kubeclient.SharedReads[struct{}, []kubeclient.DiscoveredKind]
	// labelled and targetless are keyed by a digest of the kinds that there were.
	labelled, targetless kubeclient.SharedReads[jsontree.Hash, []string]
	lists                kubeclient.SharedReads[kubeclient.Address, []Tree]
	// unwatched has the kinds that routers have had to list at a step, since no cache has them.
	unwatched sync.Map
	// watchable has each of those at the version to watch, or nothing if that is not allowed.
	watchable kubeclient.SharedReads[Kind, []Kind]
}

// PolicyKinds returns the vendors' kinds of policy that routers have had to list so far, and that may be watched in all namespaces. Add them to a
// cache that covers the cluster, and pass their events to Watch.Owners: a step then lists none, and a new policy is noticed at once. It makes
// requests only for a kind that it has not been asked about within an hour. Beside an error, it returns the others.
func (c *Cluster) PolicyKinds(ctx context.Context) (kinds []Kind, err error) {
	if err := checkCluster(c, nil); err != nil {
		return nil, err
	}
	for key := range c.policies.unwatched.Range {
		kind := key.(Kind)
		served, failure := c.policies.watchable.Get(ctx, kind, kubeclient.Freshness{Now: time.Now(), Lifetime: schemaLifetime}, func() ([]Kind, error) {
			for _, verb := range []string{"list", "watch"} {
				if may, err := c.api.May(ctx, verb, kubeclient.Address{Kind: kind}); !may {
					return nil, err
				}
			}
			return c.Served(ctx, kind)
		})
		kinds, err = append(kinds, served...), cmp.Or(err, failure)
	}
	slices.SortFunc(kinds, func(a, b Kind) int { return cmp.Compare(a.String(), b.String()) })
	return kinds, err
}

// forget has the next check list a kind again, and look for it if it is new.
func (p *policyReads) forget(kind string) {
	p.kinds.Forget(func(struct{}) bool { return true })
	p.lists.Forget(func(a kubeclient.Address) bool { return a.Kind.Kind == kind })
}

// policyKind is a kind that may attach to a route or a Service.
type policyKind struct {
	kubeclient.DiscoveredKind
	// labelled is set if its CRD says that it is a policy.
	labelled bool
}

// discover returns the kinds of the API groups that may matter to a check of policies.
func (c *Cluster) discover(ctx context.Context, f kubeclient.Freshness) ([]kubeclient.DiscoveredKind, error) {
	return c.policies.kinds.Get(ctx, struct{}{}, f, func() ([]kubeclient.DiscoveredKind, error) {
		kinds, err := c.api.ListableKinds(ctx, func(group string) bool { return attachment.MayHavePolicies(group) || group == istioGroup })
		failure := &router.Error{Kind: router.ErrRetry, Message: "cannot find out which kinds of policy the cluster has", Cause: err}
		if apierrors.IsForbidden(err) {
			failure.Kind, failure.Message = router.ErrForbidden, `to look for policies takes API discovery: the verb "get" on the URL /apis`
		}
		if err != nil {
			return nil, failure
		}
		return kinds, nil
	})
}

const istioGroup = "networking.istio.io"

// policyKinds returns those of all kinds that may be policies. One that is named as a policy needs no schema to say so.
func (c *Cluster) policyKinds(ctx context.Context, all []kubeclient.DiscoveredKind, f kubeclient.Freshness) (kinds []policyKind, _ error) {
	labelled, err := c.policies.labelled.Get(ctx, digestOf(all), kubeclient.Freshness{Now: f.Now, Lifetime: schemaLifetime}, func() ([]string, error) { return c.labelledPolicies(ctx) })
	if err != nil {
		return nil, err
	}
	for _, kind := range all {
		if !attachment.MayHavePolicies(kind.Group) || attachment.IsKnownNotToAttach(kind.GroupKind()) {
			continue
		}
		isPolicy := policyKind{kind, slices.Contains(labelled, kind.Resource+"."+kind.Group)}
		if !isPolicy.labelled && !attachment.IsNamedAsPolicy(kind.GroupVersionKind.Kind) {
			mayAttach, err := c.mayHaveTarget(ctx, all, kind, f)
			if err != nil {
				return nil, err
			}
			if !mayAttach {
				continue
			}
		}
		kinds = append(kinds, isPolicy)
	}
	return kinds, nil
}

// mustBeListable reports whether a kind that may not be listed stops a step.
func (c *Cluster) mustBeListable(ctx context.Context, all []kubeclient.DiscoveredKind, kind policyKind, f kubeclient.Freshness) (bool, error) {
	if kind.labelled || attachment.Vendors()[kind.Group] == 0 {
		return kind.labelled, nil
	}
	return c.mayHaveTarget(ctx, all, kind.DiscoveredKind, f)
}

func digestOf(kinds []kubeclient.DiscoveredKind) (sum jsontree.Hash) {
	for _, kind := range kinds {
		sum += jsontree.Seed.Text(kind.Group).Text(kind.Version).Text(kind.Resource)
	}
	return sum
}

// mayHaveTarget is also true of a kind that takes any field, or whose schema is not published.
func (c *Cluster) mayHaveTarget(ctx context.Context, all []kubeclient.DiscoveredKind, kind kubeclient.DiscoveredKind, f kubeclient.Freshness) (bool, error) {
	var siblings jsontree.Hash
	for i, other := range all {
		if other.GroupVersion() == kind.GroupVersion() {
			siblings += digestOf(all[i : i+1])
		}
	}
	targetless, err := c.policies.targetless.Get(ctx, siblings, kubeclient.Freshness{Now: f.Now, Lifetime: schemaLifetime}, func() ([]string, error) {
		return c.targetlessKinds(ctx, kind.Kind)
	})
	return !slices.Contains(targetless, kind.GroupVersionKind.Kind), err
}

// openAPIDocument is the little that targetlessKinds needs of a document that may take megabytes.
type openAPIDocument struct {
	Components struct {
		Schemas map[string]struct {
			Kinds      []schema.GroupVersionKind `json:"x-kubernetes-group-version-kind"`
			Properties struct {
				Spec *struct {
					Properties   map[string]struct{} `json:"properties"`
					KeepsUnknown bool                `json:"x-kubernetes-preserve-unknown-fields"`
				} `json:"spec"`
			} `json:"properties"`
			KeepsUnknown bool `json:"x-kubernetes-preserve-unknown-fields"`
		} `json:"schemas"`
	} `json:"components"`
}

// targetlessKinds returns those of one kind's group and version whose schemas have no room for a target.
func (c *Cluster) targetlessKinds(ctx context.Context, of Kind) (kinds []string, _ error) {
	var document openAPIDocument
	data, err := c.api.Path("/openapi/v3", kubeclient.RootOf(of)).DoRaw(ctx)
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || apierrors.IsServiceUnavailable(err) {
		return nil, nil
	}
	if err = cmp.Or(err, json.Unmarshal(data, &document)); err != nil {
		return nil, &router.Error{Kind: router.ErrRetry, Message: "cannot read the schemas of " + of.GroupVersion().String(), Cause: err}
	}
	for _, s := range document.Components.Schemas {
		mayAttach := s.KeepsUnknown
		if spec := s.Properties.Spec; spec != nil {
			mayAttach = spec.KeepsUnknown || slices.ContainsFunc(attachment.TargetFields(), func(field string) bool { _, has := spec.Properties[field]; return has })
		}
		if !mayAttach && len(s.Kinds) == 1 {
			kinds = append(kinds, s.Kinds[0].Kind)
		}
	}
	return kinds, nil
}

// labelledPolicies returns the names of the CRDs that say they are policies. Few controllers may list CRDs, and
// such a kind is looked at all the same, so being forbidden is no error.
func (c *Cluster) labelledPolicies(ctx context.Context) (names []string, _ error) {
	crds := kubeclient.Address{Kind: Kind{GroupVersionKind: schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}, Resource: "customresourcedefinitions"}}
	list, err := c.api.Send(ctx, c.api.Request(http.MethodGet, crds).Param("labelSelector", policyLabel).SetHeader("Accept", kubeclient.AcceptMetadataList))
	if err != nil && !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
		return nil, kubeclient.RequestError("list", crds, err)
	}
	for _, crd := range jsontree.List(list, "items") {
		names = append(names, jsontree.String(crd, "metadata", "name"))
	}
	return names, nil
}
