package istio

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/jsontree"
	"github.com/trafficshift/trafficshift/internal/manifest"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// A rule that we create for a Service is named after it, with ruleSuffix. If the namespace has a
// wildcard rule that some clients cannot see, those clients get a second rule, whose name also has
// exportedSuffix.
const ruleSuffix, exportedSuffix = "-trafficshift", "-exported"

func isSubset(b router.Backend) bool { return len(b.Revision) > 0 && !b.Pin && b.CloneOf == "" }

// ruleEditor works out the DestinationRules that backends need.
type ruleEditor struct {
	*ruleIndex
	touched []*rule
	parts   map[*rule][]driver.Part
}

func (m *mesh) Add(ctx context.Context, view *kube.View, need driver.Need) ([]driver.Support[kube.Tree], error) {
	if need.Want == nil || len(m.ruleTemplates) == 0 &&
		!slices.ContainsFunc(need.Backends, func(b router.Backend) bool { return isSubset(b) || b.CloneOf != "" }) {
		return nil, nil
	}
	e := &ruleEditor{ruleIndex: m.newRuleIndex(view), parts: map[*rule][]driver.Part{}}
	for _, ref := range m.ruleTemplates {
		rules, err := e.in(ctx, ref.Namespace)
		if err != nil {
			return nil, err
		}
		e.touch(rules[slices.IndexFunc(rules, func(r *rule) bool { return r.ref == ref })])
	}
	for _, b := range need.Backends {
		if isSubset(b) {
			if err := e.addSubset(ctx, b, *need.Want); err != nil {
				return nil, err
			}
		}
	}
	// Clones come from the Traffic, so that one keeps its rule while it waits to be retargeted.
	for _, b := range record.Backends(need.Want) {
		if b.CloneOf != "" {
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

// isImplicitRule reports whether a router created a rule, without a template, for a Service that
// had none.
func (b *ruleIndex) isImplicitRule(r *rule) bool {
	return !r.templated && strings.TrimSuffix(r.ref.Name, exportedSuffix) == b.service(r.host(), r.ref.Namespace)+ruleSuffix && b.view.Created(r.ref)
}

// addSubset makes sure that every proxy group has a subset for a backend. A subset of stable's
// Service gets the traffic policy of the subset that it stands in for.
func (e *ruleEditor) addSubset(ctx context.Context, b router.Backend, want router.Traffic) error {
	name, err := e.subsetNameFor(ctx, b)
	if err != nil {
		return err
	}
	proxyGroups, err := e.proxyGroups(ctx, b.Service)
	if err != nil {
		return err
	}
	part := driver.Part{Backend: router.Backend{Service: b.Service, Revision: b.Revision}, Subset: name}
	for _, a := range proxyGroups {
		existing, targetRule := a.rules.subset(name)
		if name != subsetName(b.Revision) {
			if targetRule.templated && e.view.Generates(targetRule.ref) {
				e.touch(targetRule, part) // A template's subset must reach the proxies before it is used, too.
			}
			continue
		}
		switch {
		case len(a.rules) == 0 || a.rules.isWildcard():
			if targetRule, err = e.implicitRule(ctx, a, b.Service); err != nil {
				return err
			}
		case targetRule == nil:
			targetRule = a.rules[0]
		}
		hookedByAnother := e.hookedByAnother(targetRule)
		if e.isImplicitRule(targetRule) && !hookedByAnother {
			if err := e.inherit(ctx, targetRule, a.clientNamespace, b.Service); err != nil {
				return err
			}
		}
		subset := jsontree.With(existing, name, "name")
		subset["labels"] = jsontree.FromStrings(b.Revision)
		if _, others := e.view.Claims(targetRule.ref); existing == nil || !holdsSubset(others, name) && !hookedByAnother {
			policy, known, err := e.stablePolicy(ctx, a, stableBeside(b, want))
			if err != nil {
				return err
			}
			if known && b.Service == want.Stable.Service {
				subset = jsontree.With(subset, policy, "trafficPolicy")
			}
		}
		targetRule.body = withSubset(targetRule.body, subset)
		e.touch(targetRule, part)
	}
	return nil
}

// stableBeside returns stable with the labels that a subset has kept from the user's, such as a tier.
func stableBeside(subset router.Backend, want router.Traffic) router.Backend {
	stable := want.Stable
	if !isSubset(stable) || subset.Service != stable.Service {
		return stable
	}
	kept := maps.Clone(subset.Revision)
	for _, b := range record.Backends(&want) {
		maps.DeleteFunc(kept, func(key, _ string) bool { _, ofRevision := b.Revision[key]; return ofRevision })
	}
	stable.Revision = pool.Merged(kept, stable.Revision)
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

// implicitRule finds or makes our own rule for a Service, in the namespace where it takes effect
// for a proxy group.
func (e *ruleEditor) implicitRule(ctx context.Context, a proxyGroup, service string) (*rule, error) {
	ref := diff.Ref{Kind: kindDestinationRule, Namespace: e.Namespace, Name: service + ruleSuffix}
	spec := kube.Tree{}
	if len(a.rules) > 0 && a.rules[0].ref.Namespace == a.clientNamespace {
		ref.Namespace, spec = a.clientNamespace, jsontree.With(spec, a.rules[0].spec("exportTo"), "exportTo")
	}
	rules, err := e.in(ctx, ref.Namespace)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(rules, func(r *rule) bool {
		return (mergedRules{r}).isWildcard() && e.specificity(r, service) > 0 && !r.visibleTo(a.clientNamespace)
	}) {
		ref.Name += exportedSuffix
	}
	if at := slices.IndexFunc(rules, func(r *rule) bool { return r.ref == ref }); at >= 0 {
		if !e.isImplicitRule(rules[at]) {
			return nil, &router.Error{Kind: router.ErrOwned, Object: ref,
				Message: "we need that name for a rule for " + service + ", and Settings.Adopt cannot apply because this one is not in effect for it"}
		}
		return rules[at], nil
	}
	spec["host"] = e.host(service, ref.Namespace)
	made := &rule{ref: ref, body: manifest.Generate(apiVersion, ref, nil, kube.Tree{"spec": spec})}
	e.namespaces[ref.Namespace] = append(rules, made)
	return made, nil
}

// inherit copies into our rule the policy and subsets of the wildcard or mesh-wide rule that it
// shadows. Istio applies only the closest rule, so they would otherwise be lost.
func (e *ruleEditor) inherit(ctx context.Context, own *rule, clientNamespace, service string) error {
	hidden, err := e.inEffect(ctx, clientNamespace, service, e.isImplicitRule)
	if err != nil {
		return err
	}
	if len(hidden) > 0 && !hidden.isWildcard() && hidden[0].ref.Namespace == own.ref.Namespace {
		hidden = nil // Istio merges this rule with ours, and a policy in ours could override it by being older.
	}
	own.body = jsontree.With(own.body, hidden.policy(), "spec", "trafficPolicy")
	for _, r := range slices.Backward(hidden) {
		for _, subset := range jsontree.List(r.spec("subsets")) {
			own.body = withSubset(own.body, jsontree.Map(subset))
		}
	}
	return nil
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
					names = pool.AppendNew(names, name)
				}
			}
		}
	}
	return names
}

// addClonePolicy gives a cloned Service the policy of its source, unless the user gave it one.
func (e *ruleEditor) addClonePolicy(ctx context.Context, b router.Backend) error {
	proxyGroups, err := e.proxyGroups(ctx, b.CloneOf)
	if err != nil {
		return err
	}
	for _, a := range proxyGroups {
		if len(a.rules) == 0 || a.rules.isWildcard() || a.rules[0].spec("workloadSelector") != nil {
			continue
		}
		policy := jsontree.Map(a.rules.policy())
		narrower, _, err := e.stablePolicy(ctx, a, router.Backend{Service: b.CloneOf})
		if err != nil {
			return err
		}
		for field, value := range jsontree.Map(narrower) {
			policy = jsontree.With(policy, value, field)
		}
		theirs, err := e.inEffect(ctx, a.clientNamespace, b.Service, e.isImplicitRule)
		if err != nil {
			return err
		}
		if policy == nil || len(theirs) > 0 && !theirs.isWildcard() {
			continue
		}
		own, err := e.implicitRule(ctx, a, b.Service)
		if err != nil {
			return err
		}
		if !e.hookedByAnother(own) {
			own.body = jsontree.With(own.body, policy, "spec", "trafficPolicy")
		}
		e.touch(own, driver.Part{Backend: router.Backend{Service: b.Service}})
	}
	return nil
}

func (e *ruleEditor) supports() ([]driver.Support[kube.Tree], error) {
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

func (m *mesh) Remove(_ *kube.View, object *kube.Object, parts []driver.Part) (kube.Tree, error) {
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

func (m *mesh) derive(ctx context.Context, view *kube.View, in diff.Ref, _, target driver.Target) (_ driver.Target, err error) {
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

// inUse keeps a generated rule while any route names a subset that only it provides.
func (m *mesh) inUse(ctx context.Context, view *kube.View, object *kube.Object) (bool, error) {
	if object.Ref.Kind != kindDestinationRule || len(jsontree.List(object.Body, "spec", "subsets")) == 0 {
		return false, nil
	}
	service := m.service(jsontree.String(object.Body, "spec", "host"), object.Ref.Namespace)
	others, err := m.newRuleIndex(view).inEffect(ctx, object.Ref.Namespace, service, func(r *rule) bool { return r.ref == object.Ref })
	if err != nil {
		return false, err
	}
	targets, err := view.Targets(ctx)
	return slices.ContainsFunc(targets, func(target driver.Target) bool {
		elsewhere, _ := others.subset(target.Subset)
		return target.Backend.Service == service && subsetOf(object.Body, target.Subset) != nil && elsewhere == nil
	}), err
}
