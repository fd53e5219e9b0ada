package istio

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/jsontree"
	"github.com/trafficshift/trafficshift/kube"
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

// ruleIndex finds DestinationRules by namespace and host, with the templates already applied.
type ruleIndex struct {
	*mesh
	view       *kube.View
	namespaces map[string][]*rule
}

func (m *mesh) newRuleIndex(view *kube.View) *ruleIndex {
	return &ruleIndex{mesh: m, view: view, namespaces: map[string][]*rule{}}
}

// in returns the rules in a namespace, or in all namespaces for "". Each is listed only once.
func (b *ruleIndex) in(ctx context.Context, namespace string) ([]*rule, error) {
	rules, known := b.namespaces[namespace]
	if known {
		return rules, nil
	}
	objects, err := b.view.List(ctx, kindDestinationRule, namespace)
	if err != nil {
		return nil, err
	}
	for _, object := range objects {
		rules = append(rules, &rule{ref: object.Ref, live: object.Body, body: object.Body})
	}
	for _, ref := range b.ruleTemplates {
		if ref.Namespace != namespace || b.view.Want() == nil {
			continue
		}
		at := slices.IndexFunc(rules, func(r *rule) bool { return r.ref == ref })
		if at < 0 {
			at, rules = len(rules), append(rules, &rule{ref: ref})
		}
		if rules[at].templated = true; b.view.Generates(ref) {
			rules[at].body = b.ruleFromTemplate(b.view, ref, rules[at].live)
		}
	}
	b.namespaces[namespace] = rules
	return rules, nil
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
	case strings.HasPrefix(host, "*") && covers(host, b.fullHost(service)):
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
	service, err := b.view.Get(ctx, diff.Ref{Kind: "Service", Namespace: b.Namespace, Name: backend.Service})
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
