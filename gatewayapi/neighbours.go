package gatewayapi

import (
	"cmp"
	"context"
	"slices"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/manifest"
)

// A gateway merges the rules of all the routes for a hostname, so a rule that we add competes with other teams' too.

// neighboursOf returns the rules of the other routes that may see the same requests as one of ours.
func (d *dialect) neighboursOf(ctx context.Context, view kube.View, ours *kube.Object) (groups []*ruleGroup, _ error) {
	topic := "beside " + jsontree.Seed.Text(ours.Ref.Namespace).Value(jsontree.Get(ours.Body, "spec", "parentRefs")).Value(jsontree.Get(ours.Body, "spec", "hostnames")).Short(12)
	hostnames := manifest.HostsOf(ours.Body)
	routes, err := view.FindServing(ctx, ours.Ref.Kind, topic, hostnames, func(theirs kube.Tree) bool {
		return manifest.MayShareAHost(hostnames, manifest.HostsOf(theirs)) && shareAListener(ours.Body, theirs)
	})
	for _, route := range routes {
		if route.Ref == ours.Ref {
			continue
		}
		theirs := d.groupsOf(route, " of "+route.Ref.String())
		for i, g := range theirs {
			rule := g.source()
			rule.age, rule.position, rule.count = compareAge(route, ours), i, len(theirs)
			// Where another router's copy and ours tie, to refuse would only have the two take turns.
			if rule.former = rule.standing; rule.claimID() == "" {
				groups = append(groups, g)
			}
		}
	}
	return groups, err
}

// compareAge orders routes as the API does for a tie. One that is yet to be created is the newest.
func compareAge(a, b *kube.Object) int {
	created := func(route *kube.Object) string {
		return cmp.Or(jsontree.String(route.Body, "metadata", "creationTimestamp"), "never")
	}
	return cmp.Or(cmp.Compare(created(a), created(b)), cmp.Compare(a.Ref.Namespace+"/"+a.Ref.Name, b.Ref.Namespace+"/"+b.Ref.Name))
}

func shareAListener(a, b kube.Tree) bool {
	mayBeSame := func(one, other any) bool {
		return one == nil || other == nil || jsontree.Seed.Value(one) == jsontree.Seed.Value(other)
	}
	return slices.ContainsFunc(jsontree.List(a, "spec", "parentRefs"), func(one any) bool {
		return slices.ContainsFunc(jsontree.List(b, "spec", "parentRefs"), func(other any) bool {
			sameParent := wholeParentName(one, jsontree.String(a, "metadata", "namespace")) == wholeParentName(other, jsontree.String(b, "metadata", "namespace"))
			return sameParent && mayBeSame(jsontree.Get(one, "sectionName"), jsontree.Get(other, "sectionName")) && mayBeSame(jsontree.Get(one, "port"), jsontree.Get(other, "port"))
		})
	})
}
