package istio

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/manifest"
	"github.com/trafficshift/trafficshift/router"
)

// Where proxies have no rule for a Service's own host, we create one: an implicit rule. Istio applies
// only the closest rule, so ours carries the settings of the one that it hides. One public rule in the
// Service's namespace serves most proxies. Those that had other settings get a rule of their own.

const ruleSuffix = "-trafficshift"

// implicitName begins the name of an implicit rule in a namespace. One with a workloadSelector has a further
// suffix. Outside the Service's own namespace, Services of the same name must not get the same.
func (m *mesh) implicitName(service, namespace string) string {
	name, home := m.Parse(service).Service, m.home(service)
	if namespace == home {
		return name + ruleSuffix
	}
	return name + "." + home + ruleSuffix
}

// isImplicitRule reports whether a router created a rule without a template.
func (b *ruleIndex) isImplicitRule(r *rule) bool {
	if r.templated || !strings.Contains(r.ref.Name, ruleSuffix) {
		return false
	}
	service := b.service(r.host(), r.ref.Namespace)
	rest, named := strings.CutPrefix(r.ref.Name, b.implicitName(service, r.ref.Namespace))
	// An earlier release left the namespace out of every name, and made rules that end in -exported.
	if !named {
		rest, named = strings.CutPrefix(r.ref.Name, service+ruleSuffix)
	}
	return named && (slices.Contains([]string{"", "-exported", "-local"}, rest) || strings.HasPrefix(rest, "-for-")) && b.view.Created(r.ref)
}

// isPublic reports whether an implicit rule is the one for most proxies. A hook may have limited its
// exportTo, so that says nothing.
func (b *ruleIndex) isPublic(r *rule) bool {
	return r.ref.Namespace == b.home(b.service(r.host(), r.ref.Namespace)) && !r.hasSelector()
}

// ruleSettings is what a group of proxies is to go on having.
type ruleSettings struct {
	policy  any
	subsets []any
}

func (g mergedRules) settings() ruleSettings {
	s := ruleSettings{policy: g.policy()}
	for _, r := range g {
		for _, subset := range jsontree.List(r.spec("subsets")) {
			if _, from := g.subset(jsontree.String(subset, "name")); from == r {
				s.subsets = append(s.subsets, subset)
			}
		}
	}
	return s
}

func (s ruleSettings) equal(other ruleSettings) bool {
	return sameValue(s.policy, other.policy) && sameValue(s.subsets, other.subsets)
}

func sameValue(a, b any) bool { return jsontree.Seed.Value(a) == jsontree.Seed.Value(b) }

func (g mergedRules) isExact() bool { return len(g) > 0 && !g.isWildcard() }

// groupNeed is what one group of proxies needs of the rules for a Service.
type groupNeed struct {
	proxyGroup
	// required is set if it needs a rule for the Service's own host.
	required bool
	// users are the rules that it would use without ours.
	users    mergedRules
	settings ruleSettings
}

// provide calls edit with the rule that each group uses, for the groups that require one and for
// those from which one of ours hides the user's. It fails if any would end up with other settings.
func (e *ruleEditor) provide(ctx context.Context, service string, needs []groupNeed, edit func(*rule, proxyGroup) error) error {
	if !slices.ContainsFunc(needs, func(n groupNeed) bool { return n.required }) {
		return nil
	}
	public := needs[max(slices.IndexFunc(needs, func(n groupNeed) bool { return n.clientNamespace == anyNamespace }), 0)]
	// A selector for some pods must be older than one for all, which would otherwise win.
	slices.SortStableFunc(needs, func(a, b groupNeed) int { return len(b.labels) - len(a.labels) })
	// A rule that is made for one group may hide another's, so each is looked at until none is made.
	for made := true; made; {
		made = false
		for _, need := range needs {
			r, isNew, err := e.ruleFor(ctx, service, need, public)
			if err == nil && r != nil {
				if need.rules, err = e.lookUp(ctx, need.proxyGroup, service, nil); err == nil {
					err = edit(r, need.proxyGroup)
				}
			}
			if err != nil {
				return err
			}
			made = made || isNew
		}
	}
	return e.checkSettings(ctx, service, needs)
}

// ruleFor returns the rule to edit for a group, or nil if it needs none.
func (e *ruleEditor) ruleFor(ctx context.Context, service string, need, public groupNeed) (r *rule, isNew bool, _ error) {
	now, err := e.lookUp(ctx, need.proxyGroup, service, nil)
	usesOurs := len(now) > 0 && e.isImplicitRule(now[0])
	switch {
	case err != nil:
		return nil, false, err
	case !usesOurs && !need.required && now.settings().equal(need.users.settings()):
		return nil, false, nil
	case !usesOurs && now.isExact() && now.settings().equal(need.users.settings()):
		return now[0], false, nil
	}
	// A rule in the proxies' own namespace ends the search before it reaches the Service's.
	endsLocally := need.clientNamespace != e.home(service) && slices.ContainsFunc(e.rules, func(r *rule) bool {
		return r.ref.Namespace == need.clientNamespace && e.specificity(r, service) > 0 && r.visibleTo(need.clientNamespace) && (need.clientNamespace != e.RootNamespace || r.isPrivate())
	})
	hasOwnSelector := len(now) > 0 && now[0].hasSelector()
	isPublic := need.clientNamespace == anyNamespace || need.settings.equal(public.settings) && !endsLocally && !hasOwnSelector
	if r, isNew, err = e.implicitRule(ctx, service, need.proxyGroup, isPublic); err != nil || e.hookedByAnother(r) {
		return r, isNew, err
	}
	settings := need.settings
	if usesOurs && len(need.users) > 0 && now[0] == r && !r.hasSelector() && slices.Contains(now, need.users[0]) {
		settings = ruleSettings{} // Istio merges the user's rule with ours, which would override it by being older.
	}
	r.body = jsontree.With(r.body, settings.policy, "spec", "trafficPolicy")
	for _, subset := range settings.subsets {
		r.body = withSubset(r.body, jsontree.Map(subset))
	}
	return r, isNew, nil
}

// implicitRule finds or makes our public rule for a Service, or the one for just a group.
func (e *ruleEditor) implicitRule(ctx context.Context, service string, g proxyGroup, isPublic bool) (_ *rule, isNew bool, _ error) {
	ref, spec, suffix := diff.Ref{Kind: kindDestinationRule, Namespace: g.clientNamespace}, kube.Tree{}, ""
	selectsPods := func(r *rule) bool {
		return r.ref.Namespace == g.clientNamespace && r.hasSelector() && e.specificity(r, service) > 0
	}
	switch {
	case isPublic:
		ref.Namespace = e.home(service)
	case len(g.labels) > 0:
		spec["workloadSelector"], suffix = kube.Tree{"matchLabels": jsontree.FromStrings(g.labels)}, "-for-"+jsontree.Seed.Labels(g.labels).Short(6)
	case g.clientNamespace == e.home(service), slices.ContainsFunc(e.rules, selectsPods):
		// A plain private rule would lose to a newer public one, and be absorbed by one that has a selector.
		// One that selects every pod does neither.
		spec["workloadSelector"], suffix = kube.Tree{}, "-local"
	default:
		spec["exportTo"] = []any{"."}
	}
	ref.Name = e.implicitName(service, ref.Namespace) + suffix
	rules, err := e.in(ctx, ref.Namespace, service)
	if err != nil {
		return nil, false, err
	}
	for _, r := range slices.Backward(rules) {
		sameSelector := r.hasSelector() == (suffix != "") && (suffix == "" || maps.Equal(r.selector(), g.labels))
		if sameSelector && e.specificity(r, service) > 0 && e.isImplicitRule(r) {
			return r, false, nil
		}
	}
	namesake, err := e.view.Get(ctx, ref)
	if err != nil {
		return nil, false, err
	}
	if namesake != nil || slices.ContainsFunc(rules, func(r *rule) bool { return r.ref == ref }) {
		return nil, false, &router.Error{Kind: router.ErrOwned, Object: ref,
			Message: "we need that name for a rule for " + service + ", and Settings.Adopt cannot apply because this one is not in effect for it"}
	}
	spec["host"] = e.host(service, ref.Namespace)
	made := &rule{ref: ref, body: manifest.Generate(apiVersion, ref, nil, kube.Tree{"spec": spec})}
	e.rules = append(e.rules, made)
	return made, true, nil
}

// checkSettings refuses rules under which a group would lose its policy, or lack the rule that it requires.
func (e *ruleEditor) checkSettings(ctx context.Context, service string, needs []groupNeed) error {
	limitedByHook := slices.ContainsFunc(e.touched, func(r *rule) bool { return e.isImplicitRule(r) && e.isPublic(r) && len(r.exportTo()) > 0 })
	for _, need := range needs {
		now, err := e.lookUp(ctx, need.proxyGroup, service, nil)
		if err != nil {
			return err
		}
		hooked := limitedByHook || len(now) > 0 && e.hookedByAnother(now[0])
		if hooked || sameValue(now.policy(), need.settings.policy) && (now.isExact() || !need.required) {
			continue
		}
		failure := &router.Error{Kind: router.ErrUnsupported,
			Message: "no rule for " + service + " can be added beside it without changing the traffic policy of proxies in namespace " + need.clientNamespace}
		if inTheWay := slices.Concat(need.users, now); len(inTheWay) > 0 {
			failure.Object = inTheWay[0].ref
		}
		return failure
	}
	return nil
}
