package nginx

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router/driver"
)

// ingress-nginx writes a path's own backend into nginx.conf, which takes a reload. Its workers learn of backends apart from
// that, and answer 503 for one that no Ingress names any longer, or that they have yet to hear of. So while a path's
// backend changes, the old and the new one each have a canary Ingress of weight 0.

func isBridge(companion diff.Ref) bool {
	return strings.Contains(companion.Name[max(strings.LastIndex(companion.Name, "-trafficshift-"), 0):], "-"+driver.BridgeSuffix)
}

// bridges returns one for each Service that a path of the source is about to leave or to take up. While a canary has
// all the requests, stable's stays, so that an abort need not wait for a new one.
func (d dialect) bridges(ctx context.Context, view kube.View, source *kube.Object, plans []pathPlan) (bridges []driver.Companion[kube.Tree], _ error) {
	if d.Controller == Traefik {
		return nil, nil
	}
	paths, isNew, canaries := map[string][]pathPlan{}, map[string]bool{}, canariesOf(view, source)
	for _, p := range plans {
		if upstreamOf(p.main) == upstreamOf(p.path.backend()) {
			continue
		}
		for _, backend := range []kube.Tree{p.path.backend(), p.main} {
			if group := paths[serviceOf(backend)]; len(group) == 0 || group[len(group)-1].index != p.index {
				paths[serviceOf(backend)] = append(group, pathPlan{path: p.path, index: p.index, canary: canaryPath{backend: backend}})
			}
		}
		isNew[serviceOf(p.main)] = isNew[serviceOf(p.main)] || upstreamOf(canaries[p.path.digest()].backend) != upstreamOf(p.main)
	}
	refFor := func(service string) diff.Ref {
		return view.CompanionRef(source.Ref, kindIngress, driver.BridgeSuffix+jsontree.Seed.Text(service).Short(6))
	}
	for _, service := range slices.Sorted(maps.Keys(paths)) {
		ref := refFor(service)
		live, err := view.Get(ctx, ref)
		if err != nil {
			return nil, err
		}
		bridges = append(bridges, driver.Companion[kube.Tree]{Ref: ref, Body: d.canaryIngress(ref, source.Body, live, paths[service]), Introduces: isNew[service]})
	}
	want := view.Want()
	if want == nil || len(paths) > 0 || slices.ContainsFunc(plans, func(p pathPlan) bool { return p.canary.backend != nil || serviceOf(p.main) == want.Stable.Service }) {
		return bridges, nil
	}
	for _, live := range view.Companions(source.Ref) {
		if live.Ref == refFor(want.Stable.Service) {
			bridges = append(bridges, driver.Companion[kube.Tree]{Ref: live.Ref, Body: live.Body})
		}
	}
	return bridges, nil
}
