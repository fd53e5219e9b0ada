package istio

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	k8slabels "k8s.io/apimachinery/pkg/labels"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

// This file says which DestinationRule a proxy uses, as istiod decides it.

// proxyGroup is a set of client proxies to which the same DestinationRules apply.
type proxyGroup struct {
	clientNamespace string
	// labels are those of a workloadSelector, or nil for the proxies that none selects.
	labels map[string]string
	// seesRoutes is set if they may use the configured VirtualServices.
	seesRoutes bool
	rules      mergedRules
}

// anyNamespace stands for a namespace that has no rules, and that no exportTo names.
const anyNamespace = "*"

func (r *rule) hasSelector() bool { return r.spec("workloadSelector") != nil }

func (r *rule) selector() map[string]string {
	return jsontree.Strings(r.spec("workloadSelector"), "matchLabels")
}

func (r *rule) exportTo() []any {
	if r.hasSelector() {
		return []any{"."}
	}
	return jsontree.List(r.spec("exportTo"))
}

func exports(exportTo []any, from, to string) bool {
	return len(exportTo) == 0 || slices.ContainsFunc(exportTo, func(item any) bool { return item == "*" || item == to || item == "." && from == to })
}

func (r *rule) visibleTo(namespace string) bool {
	return exports(r.exportTo(), r.ref.Namespace, namespace)
}

func (r *rule) isPrivate() bool {
	to := r.exportTo()
	return len(to) == 1 && (to[0] == "." || to[0] == r.ref.Namespace)
}

// lookUp returns the rules that a group of proxies applies to a Service. The first namespace that has
// any for them decides alone: theirs, the Service's, or the root. In theirs, a rule for other pods
// is enough to end the search.
func (b *ruleIndex) lookUp(ctx context.Context, g proxyGroup, service string, skip func(*rule) bool) (mergedRules, error) {
	for step, namespace := range []string{g.clientNamespace, b.home(service), b.RootNamespace} {
		if namespace == anyNamespace {
			continue
		}
		rules, err := b.in(ctx, namespace, service)
		if err != nil {
			return nil, err
		}
		isLocal := step == 0
		found := b.consolidate(rules, service, func(r *rule) bool {
			switch {
			case skip != nil && skip(r):
				return false
			case isLocal && namespace != b.RootNamespace:
				return r.visibleTo(namespace)
			}
			return r.isPrivate() == isLocal
		})
		if !isLocal {
			found = slices.DeleteFunc(found, func(m mergedRules) bool { return !exports(m[0].exportTo(), "", g.clientNamespace) })
		}
		if len(found) > 0 {
			return choose(found, g.labels), nil
		}
	}
	return nil, nil
}

// choose takes the first whose selector fits and, failing that, the last that has none.
func choose(found []mergedRules, labels map[string]string) (general mergedRules) {
	for _, m := range found {
		if !m[0].hasSelector() {
			general = m
		} else if k8slabels.SelectorFromValidatedSet(m[0].selector()).Matches(k8slabels.Set(labels)) {
			return m
		}
	}
	return general
}

// consolidate merges the rules that have the most specific host for a Service, of those that count.
func (b *ruleIndex) consolidate(rules []*rule, service string, counts func(*rule) bool) (all []mergedRules) {
	var closest []*rule
	best := 1
	for _, r := range rules {
		if rank := b.specificity(r, service); rank >= best && counts(r) {
			if rank > best {
				best, closest = rank, nil
			}
			closest = append(closest, r)
		}
	}
	for _, withSelector := range []bool{true, false} {
		for _, r := range closest {
			if r.hasSelector() == withSelector {
				all = mergeInto(all, r)
			}
		}
	}
	return all
}

// mergeInto adds a rule to each earlier one that is for some of the same clients. It also stands on its
// own, unless the last of the earlier ones has absorbed it.
func mergeInto(all []mergedRules, next *rule) []mergedRules {
	includes := func(a, b []any) bool {
		return !slices.ContainsFunc(b, func(to any) bool { return !slices.Contains(a, to) })
	}
	standsAlone := true
	for i, earlier := range all {
		theirs := earlier[0].exportTo()
		same := includes(theirs, next.exportTo()) && includes(next.exportTo(), theirs)
		wider := len(theirs) > 0 && includes(next.exportTo(), theirs)
		sameKind := earlier[0].hasSelector() == next.hasSelector()
		if standsAlone = true; !same && !wider || sameKind && !maps.Equal(earlier[0].selector(), next.selector()) {
			continue
		}
		standsAlone, all[i] = !same && !sameKind, append(earlier, next)
	}
	if standsAlone {
		return append(all, mergedRules{next})
	}
	return all
}

// proxyGroups returns every group of proxies that has rules of its own for some Services, with the
// rules that it applies to the first. The Service's namespace comes first.
func (b *ruleIndex) proxyGroups(ctx context.Context, services ...string) (groups []proxyGroup, _ error) {
	routes, err := b.routeObjects(ctx)
	if err != nil {
		return nil, err
	}
	var all []*rule
	for _, service := range services {
		if all, err = b.about(ctx, service); err != nil {
			return nil, err
		}
	}
	home := b.home(services[0])
	candidates := []proxyGroup{{clientNamespace: home}, {clientNamespace: anyNamespace}, {clientNamespace: b.RootNamespace}}
	add := func(namespace any, labels map[string]string) {
		g := proxyGroup{clientNamespace: jsontree.String(namespace), labels: labels}
		known := slices.ContainsFunc(candidates, func(other proxyGroup) bool { return other.isFor(g.clientNamespace, labels) })
		if !known && isLabel(g.clientNamespace) {
			candidates = append(candidates, g)
		}
	}
	for _, route := range routes {
		add(route.Ref.Namespace, nil)
		for _, namespace := range jsontree.List(route.Body, "spec", "exportTo") {
			add(namespace, nil)
		}
	}
	for _, r := range all {
		if slices.ContainsFunc(services, func(service string) bool { return b.specificity(r, service) > 0 }) {
			add(r.ref.Namespace, r.selector())
			for _, namespace := range append([]any{r.ref.Namespace}, r.exportTo()...) {
				add(namespace, nil)
			}
		}
	}
	for _, g := range candidates {
		g.seesRoutes = g.clientNamespace == home || slices.ContainsFunc(routes, g.sees)
		g.rules, err = b.lookUp(ctx, g, services[0], nil)
		if errors.Is(err, router.ErrForbidden) && g.clientNamespace != home {
			b.view.Warn(router.Warning{Kind: router.WarningCannotRead, Message: fmt.Sprintf(
				"Proxies in namespace %q are taken to have no DestinationRule of their own. Checking takes the verb \"list\" on \"destinationrules\" in API group %q.",
				g.clientNamespace, group)})
			continue
		} else if err != nil {
			return nil, err
		}
		groups = append(groups, g)
	}
	return groups, nil
}

func (g proxyGroup) isFor(namespace string, labels map[string]string) bool {
	return g.clientNamespace == namespace && maps.Equal(g.labels, labels)
}

// sees is true of every group for a delegate, whose root may be exported anywhere. A gateway's pods may
// be in any namespace too.
func (g proxyGroup) sees(route *kube.Object) bool {
	spec := jsontree.Map(route.Body, "spec")
	return spec["hosts"] == nil || g.clientNamespace == route.Ref.Namespace || exports(jsontree.List(spec, "exportTo"), route.Ref.Namespace, g.clientNamespace)
}

// routeObjects returns the configured VirtualServices, each as its template has it if that applies.
func (b *ruleIndex) routeObjects(ctx context.Context) (routes []*kube.Object, _ error) {
	for _, selection := range b.objects {
		object, err := b.view.Get(ctx, selection.Ref)
		if err != nil {
			return nil, err
		}
		if template := b.templates[selection.Ref]; object == nil || template != nil && b.view.Generates(selection.Ref) {
			object = &kube.Object{Ref: selection.Ref, Body: template}
		}
		routes = append(routes, object)
	}
	return routes, nil
}
