package istio

import (
	"cmp"
	"slices"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/manifest"
	"github.com/trafficshift/trafficshift/router/driver"
)

// Several routers can keep their subsets in one rule that they created. If each rebuilt its policies,
// they would undo each other's hooks for ever. So the first to have a hook says so on the rule, and
// while it has a claim there, the others only add and remove their own subsets.

func (b *ruleIndex) hookedByAnother(r *rule) bool {
	id := jsontree.String(r.live, "metadata", "annotations", manifest.HookedByAnnotation)
	if id == "" {
		return false
	}
	_, others := b.view.Claims(r.ref)
	return slices.ContainsFunc(others, func(other driver.Claimant) bool { return other.Owner.ClaimID(other.Router) == id })
}

func (b *ruleIndex) hookImplicitRule(r *rule) (kube.Tree, error) {
	body, err := b.hookDestinationRule(r.ref, r.body)
	if err != nil {
		return nil, err
	}
	if b.Hook.DestinationRule == nil {
		return jsontree.With(body, nil, "metadata", "annotations", manifest.HookedByAnnotation), nil
	}
	return jsontree.With(body, b.Owner.ClaimID(cmp.Or(b.Settings.Name, providerName)), "metadata", "annotations", manifest.HookedByAnnotation), nil
}
