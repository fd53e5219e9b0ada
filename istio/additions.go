package istio

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/istiomesh"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

func (m *mesh) CheckAdditions(ctx context.Context, view kube.View, additions driver.Additions[kube.Tree]) error {
	if additions.InEffect && additions.Since.IsZero() {
		return nil
	}
	for _, shift := range additions.Shifts {
		if err := m.checkIsUsed(ctx, view, shift.Object); err != nil {
			return err
		}
	}
	if additions.InEffect {
		return nil
	}
	if err := m.checkWaypoint(ctx, view, additions.Routes); err != nil {
		return err
	}
	if len(m.newSubsets(additions.Shifts))+len(additions.Clones) == 0 {
		return nil
	}
	return cmp.Or(m.checkRulesAreSeen(ctx, view), m.checkRevisions(ctx, view))
}

// checkRulesAreSeen refuses a new subset or a clone if some proxy may have a DestinationRule that we may not read.
// It would lack that subset, or the clone would lack its policy.
func (m *mesh) checkRulesAreSeen(ctx context.Context, view kube.View) error {
	if !view.FoundOnlySome(kindDestinationRule) {
		return nil
	}
	proxies, err := m.proxyNamespaces(ctx, view)
	if slices.Contains(proxies, istiomesh.AnyNamespace) {
		return &router.Error{Kind: router.ErrForbidden, Message: fmt.Sprintf("proxies in any namespace may have a DestinationRule of their own; "+
			`grant the verb "list" on "destinationrules" in API group %q in all namespaces, or limit the VirtualService's exportTo to those where you have it`, group)}
	}
	for _, namespace := range proxies {
		if err == nil {
			_, err = view.List(ctx, kindDestinationRule, namespace)
		}
	}
	return err
}

// proxyNamespaces returns the root namespace, and those whose proxies see the configured VirtualServices.
func (m *mesh) proxyNamespaces(ctx context.Context, view kube.View) ([]string, error) {
	routes, err := m.newRuleIndex(view).routeObjects(ctx)
	namespaces := []string{m.RootNamespace}
	for _, route := range routes {
		exportTo := jsontree.List(route.Body, "spec", "exportTo")
		if isDelegate := jsontree.Get(route.Body, "spec", "hosts") == nil; isDelegate || len(exportTo) == 0 {
			exportTo = []any{istiomesh.AnyNamespace} // A delegate's root may be exported anywhere.
		}
		for _, to := range exportTo {
			namespaces = appendNew(namespaces, strings.Replace(jsontree.String(to), ".", route.Ref.Namespace, 1))
		}
	}
	return namespaces, err
}

// newSubsets returns the subsets that are to take over requests from another of their Service's, or from all of it.
func (m *mesh) newSubsets(shifts []driver.Shift[kube.Tree]) (changes []istiomesh.ClusterChange) {
	cluster := func(t driver.Target) istiomesh.EnvoyCluster {
		return istiomesh.EnvoyCluster{Host: m.fullHost(t.Backend.Service), Subset: t.Subset, Name: cmp.Or(t.Subset, t.Backend.Service)}
	}
	for _, shift := range shifts {
		for _, edit := range shift.Edits {
			targets := slices.Clip(edit.Targets)
			for _, c := range edit.Copies {
				targets = append(targets, c.Targets...)
			}
			for _, to := range targets {
				for i, from := range edit.Route.Targets {
					isListedIdle := !to.New && i != to.From && edit.Route.Targets[to.From].Weight <= 0
					takesFromIt := to.New && i == to.From || isListedIdle && from.Weight > 0
					if takesFromIt && to.Weight > 0 && to.Subset != "" && to.Backend.Service == from.Backend.Service {
						changes = appendNew(changes, istiomesh.ClusterChange{From: cluster(from), To: cluster(to)})
					}
				}
			}
		}
	}
	return changes
}

func (m *mesh) CheckPolicies(ctx context.Context, view kube.View, additions driver.Additions[kube.Tree], list kube.ListPolicies) error {
	changes := istiomesh.EnvoyChanges{Clusters: istiomesh.ClonedClusters(m.Namespace, additions.Clones)}
	if !additions.InEffect {
		changes.Clusters = append(changes.Clusters, m.newSubsets(additions.Shifts)...)
	}
	for _, copied := range additions.Routes {
		roots, err := rootsOf(ctx, view, copied.Object)
		if err != nil {
			return err
		}
		if route, named := m.envoyRoute(copied, roots); named {
			changes.Routes = append(changes.Routes, route)
		}
	}
	if len(changes.Routes)+len(changes.Clusters) == 0 {
		return nil
	}
	// A route object that cannot be read is reported by the engine, and holds up no withdrawal from another.
	proxies, err := m.proxyNamespaces(ctx, view)
	if err != nil {
		proxies = []string{istiomesh.AnyNamespace}
	}
	return istiomesh.CheckEnvoyFilters(ctx, list, proxies, changes, m.Settings.IgnorePolicies)
}

// envoyRoute says how Envoy knows a route: by its name, then a dot and the name of the match, if that has one.
// In a delegate, the root's names come before each, with a hyphen.
func (m *mesh) envoyRoute(copied driver.CopiedRoute[kube.Tree], roots []rootRoute) (route istiomesh.EnvoyRoute, named bool) {
	spec, own := jsontree.Map(copied.Object.Body, "spec"), copied.Source.Name
	route.Hosts = m.hostsOf(copied.Object)
	isDelegate := len(route.Hosts) == 0
	route.HasName = func(name string) bool {
		switch {
		case !isDelegate:
			return strings.HasPrefix(name+".", own+".")
		case own != "":
			return strings.Contains("-"+name+".", "-"+own+".")
		}
		return slices.ContainsFunc(roots, func(root rootRoute) bool { return strings.HasPrefix(name+".", jsontree.String(root.route, "name")+".") })
	}
	hasNamedMatch := slices.ContainsFunc(jsontree.List(jsontree.List(spec, "http")[copied.Source.Index], "match"), func(match any) bool {
		return jsontree.String(match, "name") != ""
	})
	return route, own != "" || isDelegate || hasNamedMatch
}
