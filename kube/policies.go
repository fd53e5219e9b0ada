package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/trafficshift/trafficshift/internal/attachment"
	"github.com/trafficshift/trafficshift/internal/binding"
	"github.com/trafficshift/trafficshift/internal/kubeclient"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

const gatewayGroup = "gateway.networking.k8s.io"

func grantKind() Kind { return kindOf(gatewayGroup, "ReferenceGrant", "referencegrants") }

// ListPolicies lists a kind of policy in a namespace, or in all for "". The routers of a Cluster share the result, for
// as long as driver.Additions.Since allows. A kind that is not installed, or that the settings ignore, has no objects.
type ListPolicies func(ctx context.Context, kind Kind, namespace string) ([]*Object, error)

// policyCheck is one look for the policies that copies and clones would escape.
type policyCheck struct {
	*store
	ignored attachment.Ignored
	fresh   kubeclient.Freshness
	// installed are the cluster's kinds, once they have been discovered.
	installed []kubeclient.DiscoveredKind
}

func (s *store) newPolicyCheck(settings router.Settings, since time.Time) *policyCheck {
	return &policyCheck{store: s, ignored: settings.IgnorePolicies, fresh: kubeclient.Freshness{Now: s.now(), Lifetime: checkInterval, Since: since}}
}

// freshEnough returns which live reads will do. What a step need not read for itself is read once in checkInterval.
func (p *policyCheck) freshEnough(isShared bool) kubeclient.Freshness {
	fresh := p.fresh
	if isShared {
		fresh.Since = time.Time{}
	}
	return fresh
}

// target is what is about to be copied or cloned in a namespace.
type target struct {
	namespace string
	reach     attachment.Reach
}

// check refuses the copies and the clones that a policy of any vendor would not apply to.
func (p *policyCheck) check(ctx context.Context, additions driver.Additions[Tree]) error {
	// No policy can name a route of another API.
	routes := slices.DeleteFunc(slices.Clone(additions.Routes), func(route driver.CopiedRoute[Tree]) bool {
		_, a := p.locate(route.Object.Ref)
		return a.Kind.Group != gatewayGroup
	})
	if len(routes)+len(additions.Clones) == 0 || p.ignored.All() {
		return nil
	}
	var targets []target
	for _, route := range routes {
		if route.Source.Name != "" {
			targets = pool.AppendNew(targets, target{route.Object.Ref.Namespace, attachment.Rules})
		}
	}
	if len(additions.Clones) > 0 {
		targets = append(targets, target{p.namespace, attachment.Services})
	}
	policies, err := p.find(ctx, targets, len(routes) > 0)
	for _, route := range routes {
		names := make([]string, len(route.Copies))
		for i, c := range route.Copies {
			names[i] = c.Name
		}
		err = binding.WorseOf(err, attachment.CheckRule(policies, route.Object.Ref, route.Source.Name, names, p.ignored))
		err = binding.WorseOf(err, attachment.CheckEnvoyPatches(policies, route.Object.Ref, route.Object.Body, p.ignored))
	}
	for _, clone := range additions.Clones {
		err = binding.WorseOf(err, attachment.CheckClone(policies, p.namespace, clone, p.ignored))
	}
	return err
}

// find returns the policies that may attach to some targets. Beside an error, it returns those that it could read.
func (p *policyCheck) find(ctx context.Context, targets []target, addsRules bool) (policies []attachment.Policy, unread error) {
	var kinds []policyKind
	if p.installed, unread = p.mesh.discover(ctx, p.freshEnough(p.mesh.api.HasCache())); unread == nil {
		kinds, unread = p.mesh.policyKinds(ctx, p.installed, p.fresh)
	}
	for _, kind := range kinds {
		namespaces, err := p.namespacesOf(ctx, kind, targets, addsRules)
		for _, namespace := range namespaces {
			objects, failure := p.list(ctx, kind.Kind, namespace)
			for _, object := range objects {
				policies = append(policies, attachment.Policy{Ref: object.Ref, Body: object.Body})
			}
			err = cmp.Or(err, failure)
		}
		unread = cmp.Or(unread, p.unlessOptional(ctx, kind, err))
	}
	return policies, unread
}

// unlessOptional drops a missing right, or a server that is down, for a kind that is not known to guard requests.
func (p *policyCheck) unlessOptional(ctx context.Context, kind policyKind, err error) error {
	if !errors.Is(err, router.ErrForbidden) && !apierrors.IsServiceUnavailable(err) {
		return err
	}
	required, failure := p.mesh.mustBeListable(ctx, p.installed, kind, p.fresh)
	if !required {
		return failure
	}
	return err
}

// namespacesOf returns those from which a kind may attach to some targets: their own, and those that a ReferenceGrant there names.
func (p *policyCheck) namespacesOf(ctx context.Context, kind policyKind, targets []target, addsRules bool) (namespaces []string, unread error) {
	reach := cmp.Or(attachment.Vendors()[kind.Group], attachment.Rules|attachment.Services)
	targets = slices.DeleteFunc(slices.Clone(targets), func(t target) bool { return t.reach&reach == 0 })
	isNeeded := len(targets) > 0
	if attachment.PatchesEnvoy(kind.GroupKind()) {
		isNeeded = addsRules
	}
	switch {
	case !isNeeded || p.ignored.Has(kind.GroupKind()):
		return nil, nil
	case !kind.Namespaced || attachment.AttachesFromAnywhere(kind.GroupKind()):
		return []string{""}, nil
	}
	for _, t := range targets {
		namespaces = pool.AppendNew(namespaces, t.namespace)
		if kind.Group == gatewayGroup {
			continue // The API's own policies attach only within their namespace.
		}
		grants, err := p.list(ctx, grantKind(), t.namespace)
		unread = cmp.Or(unread, err)
		for _, grant := range grants {
			for _, from := range jsontree.List(grant.Body, "spec", "from") {
				if jsontree.String(from, "group") == kind.Group && jsontree.String(from, "kind") == kind.GroupVersionKind.Kind {
					namespaces = pool.AppendNew(namespaces, jsontree.String(from, "namespace"))
				}
			}
		}
	}
	return namespaces, unread
}

// list is a ListPolicies. Between live reads, it adds what the host's cache has of the kind.
func (p *policyCheck) list(ctx context.Context, kind Kind, namespace string) (objects []*Object, _ error) {
	isInstalled := p.installed == nil || slices.ContainsFunc(p.installed, func(other kubeclient.DiscoveredKind) bool { return other.GroupKind() == kind.GroupKind() })
	if !isInstalled || p.ignored.Has(kind.GroupKind()) {
		return nil, nil
	}
	a := kubeclient.Address{Kind: kind, Namespace: namespace}
	cached, isCached := p.mesh.api.CachedList(ctx, a, labels.Everything())
	if p.mesh.api.CacheCoversCluster && !isCached && (kind.Group == istioGroup || attachment.Vendors()[kind.Group] != 0) {
		p.mesh.policies.unwatched.Store(kind, true)
	}
	fresh := p.freshEnough(isCached && p.mesh.api.CacheCoversCluster)
	bodies, err := p.mesh.policies.lists.Get(ctx, a, fresh, func() ([]Tree, error) { return p.mesh.api.FetchAll(ctx, a, labels.Everything()) })
	if fresh.Since.IsZero() {
		bodies = slices.Concat(bodies, cached)
	}
	// Of two versions of an object, the newer counts.
	at := map[kubeclient.Address]int{}
	for _, body := range bodies {
		object := objectOf(kind.Kind, body)
		if i, known := at[kubeclient.AddressOf(kind, body)]; !known {
			at[kubeclient.AddressOf(kind, body)], objects = len(objects), append(objects, object)
		} else if kubeclient.IsNewer(object.Version, objects[i].Version) {
			objects[i] = object
		}
	}
	if refusal := (*router.Error)(nil); errors.As(err, &refusal) && errors.Is(err, router.ErrForbidden) {
		err = &router.Error{Kind: router.ErrForbidden, Object: refusal.Object, Cause: refusal.Cause,
			Message: fmt.Sprintf("to look for what guards these requests, %s; or add %q to Settings.IgnorePolicies", refusal.Message, kind.GroupKind())}
	}
	return objects, err
}
