package kube

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/attachment"
	"github.com/trafficshift/trafficshift/internal/kubeclient"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// Access is what a router does with a kind, in the cluster of the routes.
type Access struct {
	Kind Kind
	// Namespace is empty for all, and for a kind that has none.
	Namespace string
	Verbs     []string
}

// RightsLister is a Provider that needs more than to read and update its route objects, and to list their kinds.
type RightsLister interface {
	// Rights says what else a rollout of a Traffic may take, for router.Preflight. Kinds that are not installed are passed over.
	Rights(want router.Traffic) []Access
}

// Audit asks the API server about each right, and so needs none itself.
func (p *platform) Audit(ctx context.Context, want router.Traffic) (guards []diff.Ref, missing []router.Right, _ error) {
	ofRoutes, err := p.accessToRoutes(ctx, want)
	if err != nil {
		return nil, nil, err
	}
	ofWorkloads, err := p.accessToWorkloads(ctx, want)
	if err != nil {
		return nil, nil, err
	}
	if p.mesh == p.workloads {
		ofRoutes, ofWorkloads = append(ofRoutes, ofWorkloads...), nil
	}
	if missing, err = p.mesh.missingRights(ctx, ofRoutes, false); err != nil {
		return nil, nil, err
	}
	more, err := p.workloads.missingRights(ctx, ofWorkloads, true)
	if err != nil {
		return nil, nil, err
	}
	guards, err = p.guards(ctx, want)
	return guards, append(missing, more...), err
}

func hasClone(want router.Traffic) bool {
	return slices.ContainsFunc(want.Backends(), func(b router.Backend) bool { return b.CloneOf != "" })
}

func (p *platform) accessToRoutes(ctx context.Context, want router.Traffic) (all []Access, _ error) {
	for _, kind := range p.kinds {
		if slices.ContainsFunc(p.traits.Kinds, func(written driver.Kind) bool { return written.Name == kind.Kind }) {
			all = append(all, Access{kind, "", []string{"list"}})
		}
	}
	for _, object := range p.objects {
		_, a := p.locate(object.Ref)
		if all = append(all, Access{a.Kind, a.Namespace, []string{"get", "update"}}); object.Generate {
			all = append(all, Access{a.Kind, a.Namespace, []string{"create", "delete"}})
		}
	}
	if p.rights != nil {
		all = append(all, p.rights.Rights(want)...)
	}
	for _, b := range want.Backends() {
		if b.Kind == kindServiceEntry {
			all = append(all, Access{kindOf(istioGroup, kindServiceEntry, "serviceentries"), p.namespace, []string{"list"}})
		}
	}
	copiesRules := slices.ContainsFunc(p.kinds, func(kind Kind) bool { return kind.Group == gatewayGroup }) &&
		(want.Sticky != nil || slices.ContainsFunc(want.Canaries, func(c router.Canary) bool { return len(c.Match) > 0 || c.Mirror != nil }))
	if !copiesRules && !hasClone(want) {
		return all, nil
	}
	policies, err := p.newPolicyCheck(p.settings, time.Now()).requiredKinds(ctx)
	for _, kind := range policies {
		all = append(all, Access{kind, "", []string{"list"}})
	}
	return all, err
}

// requiredKinds returns those that a check of policies fails without.
func (p *policyCheck) requiredKinds(ctx context.Context) (required []Kind, _ error) {
	installed, err := p.mesh.discover(ctx, p.fresh)
	if err != nil || p.ignored.All() {
		return nil, err
	}
	kinds, err := p.mesh.policyKinds(ctx, installed, p.fresh)
	if err != nil {
		return nil, err
	}
	for _, kind := range kinds {
		isRequired, err := p.mesh.mustBeListable(ctx, installed, kind, p.fresh)
		if err != nil {
			return nil, err
		}
		if isRequired && !p.ignored.Has(kind.GroupKind()) {
			required = pool.AppendNew(required, kind.Kind, grantKind())
		}
	}
	return required, nil
}

func (p *platform) accessToWorkloads(ctx context.Context, want router.Traffic) (all []Access, _ error) {
	services, list := kubeclient.ServiceKind(), []string{"list"}
	if p.editsServices {
		all = append(all, Access{services, p.namespace, list})
	}
	for _, b := range want.Backends() {
		namespace := cmp.Or(b.Namespace, p.namespace)
		all = append(all, Access{services, namespace, []string{"get"}})
		if p.settings.Readiness == nil {
			all = append(all, Access{kubeclient.SliceKind(), namespace, list}, Access{kubeclient.PodKind(), namespace, list})
		}
		switch {
		case b.CloneOf != "":
			all = append(all, Access{services, namespace, []string{"create", "update", "delete"}})
		case b.Pin:
			all = append(all, Access{services, namespace, []string{"update"}})
		case b.Kind == kindPool && p.settings.Readiness == nil:
			for _, kind := range poolKinds() {
				all = append(all, Access{kind, namespace, []string{"get"}})
			}
		}
	}
	if !hasClone(want) {
		return all, nil
	}
	// A clone is deleted only once no route of any kind leads to it.
	known := routeKinds()
	kinds, err := p.workloads.api.ListableKinds(ctx, func(group string) bool { return known[group] != nil })
	if err != nil {
		return nil, kubeclient.DiscoveryError(err)
	}
	for _, kind := range kinds {
		if holdsRoutes(kind.Kind) {
			all = append(all, Access{kind.Kind, "", list})
		}
	}
	return all, nil
}

// guards passes over the kinds that may not be listed.
func (p *platform) guards(ctx context.Context, want router.Traffic) (guards []diff.Ref, _ error) {
	var guarded []diff.Ref
	var targets []target
	for _, object := range p.objects {
		guarded, targets = append(guarded, object.Ref), pool.AppendNew(targets, target{object.Ref.Namespace, attachment.Rules})
	}
	for _, b := range want.Backends() {
		service := serviceRef(cmp.Or(b.Namespace, p.namespace), cmp.Or(b.CloneOf, b.Service))
		guarded, targets = append(guarded, service), pool.AppendNew(targets, target{service.Namespace, attachment.Services})
	}
	policies, err := p.newPolicyCheck(router.Settings{}, time.Now()).find(ctx, targets, false)
	for _, policy := range policies {
		if slices.ContainsFunc(guarded, policy.AttachesTo) {
			guards = pool.AppendNew(guards, policy.Ref)
		}
	}
	if errors.Is(err, router.ErrForbidden) {
		err = nil
	}
	return guards, err
}

// missingRights returns one for each kind and namespace, in order.
func (c *Cluster) missingRights(ctx context.Context, needed []Access, inWorkloads bool) (missing []router.Right, _ error) {
	if len(needed) == 0 {
		return nil, nil
	}
	installed, err := c.api.ListableKinds(ctx, func(group string) bool {
		return slices.ContainsFunc(needed, func(access Access) bool { return access.Kind.Group == group })
	})
	if err != nil {
		return nil, kubeclient.DiscoveryError(err)
	}
	verbs := map[kubeclient.Address][]string{}
	for _, access := range needed {
		if access.Kind.Group == "" || slices.ContainsFunc(installed, func(kind kubeclient.DiscoveredKind) bool { return kind.GroupKind() == access.Kind.GroupKind() }) {
			a := anyVersion(kubeclient.Address{Kind: access.Kind, Namespace: access.Namespace})
			verbs[a] = pool.AppendNew(verbs[a], access.Verbs...)
		}
	}
	for a, wanted := range verbs {
		right := router.Right{Namespace: a.Namespace, APIGroup: a.Kind.Group, Resource: a.Kind.Resource, InWorkloads: inWorkloads}
		for _, verb := range wanted {
			allowed, err := c.api.May(ctx, verb, a)
			if err != nil {
				return nil, err
			}
			if !allowed {
				right.Verbs = append(right.Verbs, verb)
			}
		}
		if len(right.Verbs) > 0 {
			missing = append(missing, right)
		}
	}
	slices.SortFunc(missing, func(a, b router.Right) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.APIGroup, b.APIGroup), cmp.Compare(a.Resource, b.Resource))
	})
	return missing, nil
}
