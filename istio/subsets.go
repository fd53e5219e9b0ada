package istio

import (
	"context"
	"maps"
	"slices"

	k8slabels "k8s.io/apimachinery/pkg/labels"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

func isSubset(b router.Backend) bool { return len(b.Revision) > 0 && !b.Pin && b.CloneOf == "" }

// ruleEditor works out the DestinationRules that backends need.
type ruleEditor struct {
	*ruleIndex
	touched []*rule
	parts   map[*rule][]driver.Part
}

func (m *mesh) Add(ctx context.Context, view kube.View, need driver.Need) ([]driver.Support[kube.Tree], error) {
	if need.Want == nil || len(m.ruleTemplates) == 0 &&
		!slices.ContainsFunc(need.Backends, func(b router.Backend) bool { return isSubset(b) || b.CloneOf != "" }) {
		return nil, nil
	}
	e := &ruleEditor{ruleIndex: m.newRuleIndex(view), parts: map[*rule][]driver.Part{}}
	if err := e.readTemplated(ctx); err != nil {
		return nil, err
	}
	for _, r := range e.rules {
		e.touch(r)
	}
	for _, b := range need.Backends {
		if isSubset(b) {
			if err := e.addSubset(ctx, b, *need.Want); err != nil {
				return nil, err
			}
		}
	}
	// Clones come from the Traffic, so that one keeps its rule while it waits to be retargeted.
	for _, b := range need.Want.Backends() {
		if b.Kind, b.Namespace = "", ""; b.CloneOf != "" {
			if err := e.addClonePolicy(ctx, b); err != nil {
				return nil, err
			}
		}
	}
	return e.supports()
}

// touch adds a rule to the result, along with the parts of it that we claim.
func (e *ruleEditor) touch(r *rule, parts ...driver.Part) {
	if !slices.Contains(e.touched, r) {
		e.touched = append(e.touched, r)
	}
	for _, part := range parts {
		if !slices.ContainsFunc(e.parts[r], func(other driver.Part) bool { return other.Subset == part.Subset }) {
			e.parts[r] = append(e.parts[r], part)
		}
	}
}

// addSubset makes sure that every proxy that sees the routes has a subset for a backend. A subset of
// stable's Service gets the traffic policy of the subset that it stands in for.
func (e *ruleEditor) addSubset(ctx context.Context, b router.Backend, want router.Traffic) error {
	name, err := e.subsetNameFor(ctx, b)
	if err != nil {
		return err
	}
	groups, err := e.proxyGroups(ctx, b.Service)
	if err != nil {
		return err
	}
	part := driver.Part{Backend: router.Backend{Service: b.Service, Revision: b.Revision}, Subset: name}
	if name != subsetName(b.Revision) {
		for _, g := range groups {
			if _, r := g.rules.subset(name); r != nil && r.templated && e.view.Generates(r.ref) {
				e.touch(r, part) // A template's subset must reach the proxies before it is used, too.
			}
		}
		return nil
	}
	needs := make([]groupNeed, len(groups))
	for i, g := range groups {
		users, err := e.lookUp(ctx, g, b.Service, e.isImplicitRule)
		if err != nil {
			return err
		}
		needs[i] = groupNeed{proxyGroup: g, required: g.seesRoutes, users: users, settings: users.settings()}
	}
	return e.provide(ctx, b.Service, needs, func(r *rule, g proxyGroup) error {
		existing := subsetOf(r.body, name)
		subset := jsontree.With(existing, name, "name")
		subset["labels"] = jsontree.FromStrings(b.Revision)
		if _, others := e.view.Claims(r.ref); existing == nil || !holdsSubset(others, name) && !e.hookedByAnother(r) {
			policy, known, err := e.stablePolicy(ctx, g, stableBeside(b, want))
			if err != nil {
				return err
			}
			if known && b.Service == want.Stable.Service {
				subset = jsontree.With(subset, policy, "trafficPolicy")
			}
		}
		r.body = withSubset(r.body, subset)
		e.touch(r, part)
		return nil
	})
}

// stableBeside returns stable with the labels that a subset has kept from the user's, such as a tier.
func stableBeside(subset router.Backend, want router.Traffic) router.Backend {
	stable := want.Stable
	if !isSubset(stable) || subset.Service != stable.Service {
		return stable
	}
	kept := maps.Clone(subset.Revision)
	for _, b := range want.Backends() {
		maps.DeleteFunc(kept, func(key, _ string) bool { _, ofRevision := b.Revision[key]; return ofRevision })
	}
	stable.Revision = k8slabels.Merge(kept, stable.Revision)
	return stable
}

func holdsSubset(claimants []driver.Claimant, name string) bool {
	return slices.ContainsFunc(claimants, func(c driver.Claimant) bool {
		return slices.ContainsFunc(c.Parts, func(part driver.Part) bool { return part.Subset == name })
	})
}

func withSubset(rule, subset kube.Tree) kube.Tree {
	subsets := slices.Clone(jsontree.List(rule, "spec", "subsets"))
	if at := slices.IndexFunc(subsets, func(item any) bool { return jsontree.Get(item, "name") == subset["name"] }); at >= 0 {
		subsets[at] = subset
	} else {
		subsets = append(subsets, subset)
	}
	return jsontree.With(rule, subsets, "spec", "subsets")
}

// stablePolicy returns the traffic policy of the user's subset that selects stable or, if there is
// none, of the subset that the user's routes lead to. known is false if neither exists.
func (e *ruleEditor) stablePolicy(ctx context.Context, a proxyGroup, stable router.Backend) (policy any, known bool, _ error) {
	var name string
	if isSubset(stable) {
		var err error
		if name, err = e.subsetNameFor(ctx, stable); err != nil {
			return nil, false, err
		}
	}
	if name == "" || name == subsetName(stable.Revision) {
		routed, err := e.routedSubset(ctx, a, stable)
		if err != nil {
			return nil, false, err
		}
		if routed != "" {
			name = routed
		}
	}
	subset, _ := a.rules.subset(name)
	return subset["trafficPolicy"], subset != nil, nil
}

// routedSubset returns the user's subset that stable stands in for. Of those that the configured routes
// name, it is the one with most of stable's labels, and then the first in the last route, which is
// the most general. Weights are not looked at, since we change them.
func (e *ruleEditor) routedSubset(ctx context.Context, a proxyGroup, stable router.Backend) (best string, _ error) {
	mostShared := -1
	for _, selection := range e.objects {
		object, err := e.view.Get(ctx, selection.Ref)
		if err != nil {
			return "", err
		}
		for _, name := range e.subsetsRoutedTo(object, selection.Routes, stable.Service) {
			subset, _ := a.rules.subset(name)
			labels := jsontree.Strings(subset, "labels")
			if subset == nil || name == subsetName(labels) {
				continue // It is ours.
			}
			maps.DeleteFunc(labels, func(key, value string) bool { return stable.Revision[key] != value })
			if len(labels) > mostShared {
				best, mostShared = name, len(labels)
			}
		}
	}
	return best, nil
}

// subsetsRoutedTo lists the subsets of a Service that an object's routes name, from the last route to the first.
func (m *mesh) subsetsRoutedTo(object *kube.Object, routeNames []string, service string) (names []string) {
	if object == nil {
		return nil
	}
	for _, section := range sections() {
		for _, route := range slices.Backward(jsontree.List(object.Body, "spec", section)) {
			if len(routeNames) > 0 && !slices.Contains(routeNames, jsontree.String(route, "name")) {
				continue
			}
			for _, entry := range jsontree.List(route, "route") {
				name := jsontree.String(entry, "destination", "subset")
				if name != "" && m.service(jsontree.String(entry, "destination", "host"), object.Ref.Namespace) == service {
					names = appendNew(names, name)
				}
			}
		}
	}
	return names
}

// addClonePolicy gives a cloned Service the policy of its source, unless the user gave it one.
func (e *ruleEditor) addClonePolicy(ctx context.Context, b router.Backend) error {
	groups, err := e.proxyGroups(ctx, b.CloneOf, b.Service)
	if err != nil {
		return err
	}
	needs := make([]groupNeed, len(groups))
	for i, g := range groups {
		users, err := e.lookUp(ctx, g, b.Service, e.isImplicitRule)
		if err != nil {
			return err
		}
		needs[i] = groupNeed{proxyGroup: g, users: users, settings: ruleSettings{policy: users.policy()}}
		if users.isExact() || !g.seesRoutes {
			continue
		}
		policy := jsontree.Map(g.rules.policy())
		narrower, _, err := e.stablePolicy(ctx, g, router.Backend{Service: b.CloneOf})
		if err != nil {
			return err
		}
		for field, value := range jsontree.Map(narrower) {
			policy = jsontree.With(policy, value, field)
		}
		needs[i].settings.policy = jsontree.OrNil(policy)
		needs[i].required = !sameValue(needs[i].settings.policy, users.policy())
	}
	return e.provide(ctx, b.Service, needs, func(r *rule, _ proxyGroup) error {
		if e.isImplicitRule(r) {
			e.touch(r, driver.Part{Backend: router.Backend{Service: b.Service}})
		}
		return nil
	})
}

func (e *ruleEditor) supports() ([]driver.Support[kube.Tree], error) {
	// A rule for everyone would hide others from some proxies, until the rules for just those exist.
	isForAll := func(r *rule) bool { return e.isImplicitRule(r) && e.isPublic(r) }
	e.touched = slices.Concat(slices.DeleteFunc(slices.Clone(e.touched), isForAll), slices.DeleteFunc(e.touched, func(r *rule) bool { return !isForAll(r) }))
	supports := make([]driver.Support[kube.Tree], len(e.touched))
	for i, r := range e.touched {
		s := driver.Support[kube.Tree]{Ref: r.ref, Body: r.body, Generate: r.templated || e.isImplicitRule(r), Parts: e.parts[r]}
		var err error
		switch {
		case e.isImplicitRule(r) && !e.hookedByAnother(r):
			s.Body, err = e.hookImplicitRule(r)
		case r.templated && e.view.Generates(r.ref):
			s.Body, err = e.hookDestinationRule(r.ref, r.body)
		}
		if err != nil {
			return nil, err
		}
		for j, part := range s.Parts {
			was, is := subsetOf(r.live, part.Subset), subsetOf(s.Body, part.Subset)
			if r.live == nil || jsontree.Seed.Value(was["labels"]) != jsontree.Seed.Value(is["labels"]) {
				s.Changed = append(s.Changed, j)
			}
		}
		supports[i] = s
	}
	return supports, nil
}

func (m *mesh) Remove(_ kube.View, object *kube.Object, parts []driver.Part) (kube.Tree, error) {
	if object.Ref.Kind != kindDestinationRule {
		return object.Body, nil
	}
	subsets := slices.DeleteFunc(slices.Clone(jsontree.List(object.Body, "spec", "subsets")), func(subset any) bool {
		name := jsontree.String(subset, "name")
		// A template's own subsets come and go with the template.
		return slices.ContainsFunc(parts, func(part driver.Part) bool { return part.Subset == name && name == subsetName(part.Backend.Revision) })
	})
	return jsontree.With(object.Body, jsontree.OrNil(subsets), "spec", "subsets"), nil
}

func (m *mesh) Derive(ctx context.Context, view kube.View, in diff.Ref, _, target driver.Target) (_ driver.Target, err error) {
	if len(target.Backend.Revision) == 0 {
		return target, nil
	}
	index := m.newRuleIndex(view)
	if target.Subset, err = index.subsetNameFor(ctx, target.Backend); err != nil {
		return target, err
	}
	rules, err := index.inEffect(ctx, in.Namespace, target.Backend.Service, nil)
	subset, _ := rules.subset(target.Subset)
	target.Undefined = subset == nil
	return target, err
}

// InUse keeps a generated rule while any route names a subset that only it provides.
func (m *mesh) InUse(ctx context.Context, view kube.View, object *kube.Object) (bool, error) {
	if object.Ref.Kind != kindDestinationRule || len(jsontree.List(object.Body, "spec", "subsets")) == 0 {
		return false, nil
	}
	service := m.service(jsontree.String(object.Body, "spec", "host"), object.Ref.Namespace)
	others, err := m.newRuleIndex(view).inEffect(ctx, object.Ref.Namespace, service, func(r *rule) bool { return r.ref == object.Ref })
	if err != nil {
		return false, err
	}
	targets, err := view.TargetsOf(ctx, service)
	return slices.ContainsFunc(targets, func(target driver.Target) bool {
		elsewhere, _ := others.subset(target.Subset)
		return subsetOf(object.Body, target.Subset) != nil && elsewhere == nil
	}), err
}
