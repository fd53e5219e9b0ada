package istio

import (
	"cmp"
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

// rule is a DestinationRule. live is what the cluster has, and body is what we want it to be.
type rule struct {
	ref diff.Ref
	// live is nil for a rule that is yet to be created.
	live, body kube.Tree
	templated  bool
}

func (r *rule) spec(field string) any { return jsontree.Get(r.body, "spec", field) }

func (r *rule) host() string { return jsontree.String(r.spec("host")) }

// mergedRules are rules that Istio merges into one, oldest first. The first says who gets it.
type mergedRules []*rule

func (g mergedRules) subset(name string) (kube.Tree, *rule) {
	for _, r := range g {
		if subset := subsetOf(r.body, name); subset != nil {
			return subset, r
		}
	}
	return nil, nil
}

func subsetOf(rule kube.Tree, name string) kube.Tree {
	for _, subset := range jsontree.List(rule, "spec", "subsets") {
		if jsontree.String(subset, "name") == name {
			return jsontree.Map(subset)
		}
	}
	return nil
}

func (g mergedRules) policy() any {
	for _, r := range g {
		if policy := r.spec("trafficPolicy"); policy != nil {
			return policy
		}
	}
	return nil
}

func (g mergedRules) isWildcard() bool { return len(g) > 0 && strings.HasPrefix(g[0].host(), "*") }

// ruleIndex finds the DestinationRules that could apply to a Service, with the templates already applied.
type ruleIndex struct {
	*mesh
	view kube.View
	// rules are those read so far, oldest first, and then those that are yet to be created.
	rules []*rule
	// read has the Services, and the namespaces that had to be listed one by one, whose rules are among them.
	read []string
}

func (m *mesh) newRuleIndex(view kube.View) *ruleIndex { return &ruleIndex{mesh: m, view: view} }

// about returns the rules that have been read, after reading those of all namespaces whose host includes a Service.
func (b *ruleIndex) about(ctx context.Context, service string) ([]*rule, error) {
	if slices.Contains(b.read, service) {
		return b.rules, nil
	}
	if err := b.readTemplated(ctx); err != nil {
		return nil, err
	}
	name, _, _ := strings.Cut(service, ".")
	objects, err := b.view.FindNaming(ctx, kindDestinationRule, service, []string{service}, func(body kube.Tree) bool {
		host := jsontree.String(body, "spec", "host")
		if !strings.HasPrefix(host, name) && !strings.HasPrefix(host, "*") {
			return false
		}
		return b.specificity(&rule{ref: diff.Ref{Namespace: namespaceOf(body)}, body: body}, service) > 0
	})
	if err == nil {
		err = b.add(ctx, objects, service)
	}
	return b.rules, err
}

func namespaceOf(object kube.Tree) string { return jsontree.String(object, "metadata", "namespace") }

// in is about for the rules of one namespace. It fails if those may not be read.
func (b *ruleIndex) in(ctx context.Context, namespace, service string) (rules []*rule, _ error) {
	if _, err := b.about(ctx, service); err != nil {
		return nil, err
	}
	if b.view.FoundOnlySome(kindDestinationRule) && !slices.Contains(b.read, namespace+"/") {
		objects, err := b.view.List(ctx, kindDestinationRule, namespace)
		if err == nil {
			err = b.add(ctx, objects, namespace+"/")
		}
		if err != nil {
			return nil, err
		}
	}
	for _, r := range b.rules {
		if r.ref.Namespace == namespace {
			rules = append(rules, r)
		}
	}
	return rules, nil
}

func (b *ruleIndex) add(ctx context.Context, objects []*kube.Object, read string) error {
	objects, err := b.withoutOtherRevisions(ctx, objects)
	known := b.rules
	for _, object := range objects {
		if !slices.ContainsFunc(known, func(r *rule) bool { return r.ref == object.Ref }) {
			b.rules = append(b.rules, &rule{ref: object.Ref, live: object.Body, body: object.Body})
		}
	}
	b.rules, b.read = slices.SortedStableFunc(slices.Values(b.rules), compareAge), append(b.read, read)
	return err
}

// compareAge orders rules as istiod does. Those that have yet to be created come last, in the order that they have.
func compareAge(a, b *rule) int {
	createdA, createdB := jsontree.String(a.live, "metadata", "creationTimestamp"), jsontree.String(b.live, "metadata", "creationTimestamp")
	if createdA == "" || createdB == "" {
		return cmp.Compare(len(createdB), len(createdA))
	}
	return cmp.Or(cmp.Compare(createdA, createdB), cmp.Compare(a.ref.Name, b.ref.Name))
}

// readTemplated makes sure that the rules which have templates are among those read.
func (b *ruleIndex) readTemplated(ctx context.Context) error {
	for _, ref := range b.ruleTemplates {
		if b.view.Want() == nil || slices.ContainsFunc(b.rules, func(r *rule) bool { return r.ref == ref }) {
			continue
		}
		object, err := b.view.Get(ctx, ref)
		if err != nil {
			return err
		}
		r := &rule{ref: ref, templated: true}
		if object != nil {
			r.live, r.body = object.Body, object.Body
		}
		if b.view.Generates(ref) {
			r.body = b.ruleFromTemplate(b.view, ref, r.live)
		}
		b.rules = append(b.rules, r)
	}
	return nil
}

// inEffect returns the rules that the proxies of a namespace apply to a Service, if no workloadSelector
// singles them out. It ignores the rules for which skip is true.
func (b *ruleIndex) inEffect(ctx context.Context, clientNamespace, service string, skip func(*rule) bool) (mergedRules, error) {
	return b.lookUp(ctx, proxyGroup{clientNamespace: clientNamespace}, service, skip)
}

// specificity ranks how closely a rule's host matches a Service: an exact host is highest, then
// longer wildcards. It is 0 if the host does not match.
func (b *ruleIndex) specificity(r *rule, service string) int {
	const exact = 1 << 16
	switch host := r.host(); {
	case b.service(host, r.ref.Namespace) == service:
		return exact
	case strings.HasPrefix(host, "*") && manifest.CoversHost(host, b.fullHost(service)):
		return len(host)
	}
	return 0
}

// selectsBackend reports whether a subset selects exactly a backend's pods: it has the labels of
// the Revision, and any others only repeat the Service's selector.
func (b *ruleIndex) selectsBackend(ctx context.Context, subset kube.Tree, backend router.Backend) (bool, error) {
	labels := jsontree.Map(subset, "labels")
	for key, value := range backend.Revision {
		if labels[key] != value {
			return false, nil
		}
	}
	if len(labels) == len(backend.Revision) {
		return true, nil
	}
	name := b.Parse(backend.Service)
	if name.Kind != "" {
		return false, nil
	}
	service, err := b.view.Get(ctx, diff.Ref{Kind: "Service", Namespace: b.home(backend.Service), Name: name.Service})
	if service == nil {
		return false, err
	}
	for key := range maps.Keys(labels) {
		if _, own := backend.Revision[key]; !own && jsontree.Get(service.Body, "spec", "selector", key) != labels[key] {
			return false, nil
		}
	}
	return true, nil
}

// subsetNameFor returns the subset by which to route to a backend. It prefers our generated subset
// if that exists already, then one of the user's that selects the backend for every proxy group.
// Failing both, it returns the generated name, and that subset is to be added.
func (b *ruleIndex) subsetNameFor(ctx context.Context, backend router.Backend) (string, error) {
	ours := subsetName(backend.Revision)
	proxyGroups, err := b.proxyGroups(ctx, backend.Service)
	if err != nil {
		return "", err
	}
	proxyGroups = slices.DeleteFunc(proxyGroups, func(g proxyGroup) bool { return !g.seesRoutes })
	if subset, _ := proxyGroups[0].rules.subset(ours); subset != nil {
		return ours, nil
	}
	for _, r := range proxyGroups[0].rules {
		for _, candidate := range jsontree.List(r.spec("subsets")) {
			name, selectsEverywhere := jsontree.String(candidate, "name"), true
			for _, a := range proxyGroups {
				subset, _ := a.rules.subset(name)
				selectsHere, err := b.selectsBackend(ctx, subset, backend)
				if err != nil {
					return "", err
				}
				selectsEverywhere = selectsEverywhere && selectsHere
			}
			if selectsEverywhere {
				return name, nil
			}
		}
	}
	return ours, nil
}

// subsetName derives a subset's name from its labels, so that a name never comes to select other
// pods. The names are stored in clusters, so the derivation must not change.
func subsetName(revision map[string]string) string {
	var words []string
	for _, key := range slices.Sorted(maps.Keys(revision)) {
		words = append(words, strings.FieldsFunc(strings.ToLower(revision[key]), func(r rune) bool {
			return (r < 'a' || r > 'z') && (r < '0' || r > '9')
		})...)
	}
	stem := strings.Join(words, "-")
	return strings.TrimPrefix(stem[:min(len(stem), 50)]+"-"+jsontree.Seed.Labels(revision).Short(6), "-")
}
