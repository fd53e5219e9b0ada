package istio

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

// rule is a DestinationRule as it is, or as we mean it to be.
type rule struct {
	ref diff.Ref
	// live is nil for a rule that is yet to be created.
	live, body kube.Tree
	templated  bool
}

func (r *rule) spec(field string) any { return jsontree.Get(r.body, "spec", field) }

func (r *rule) host() string { return jsontree.String(r.spec("host")) }

func (r *rule) visibleTo(namespace string) bool {
	exportTo := jsontree.List(r.spec("exportTo"))
	return len(exportTo) == 0 || slices.ContainsFunc(exportTo, func(to any) bool {
		return to == "*" || to == namespace || to == "." && r.ref.Namespace == namespace
	})
}

// merged is the rules for one host in one namespace, oldest first, which Istio reads as one.
type merged []*rule

func (g merged) subset(name string) (kube.Tree, *rule) {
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

func (g merged) policy() any {
	for _, r := range g {
		if policy := r.spec("trafficPolicy"); policy != nil {
			return policy
		}
	}
	return nil
}

func (g merged) isWildcard() bool { return len(g) > 0 && strings.HasPrefix(g[0].host(), "*") }

// ruleBook finds DestinationRules, with the templates already applied.
type ruleBook struct {
	*mesh
	view       *kube.View
	namespaces map[string][]*rule
}

func (m *mesh) newRuleBook(view *kube.View) *ruleBook {
	return &ruleBook{mesh: m, view: view, namespaces: map[string][]*rule{}}
}

func (b *ruleBook) in(ctx context.Context, namespace string) ([]*rule, error) {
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

// inEffect returns the rules that proxies in a namespace apply to a Service, were it not for
// those that skip reports. The first namespace with any rule wins, then the most specific host.
func (b *ruleBook) inEffect(ctx context.Context, viewer, service string, skip func(*rule) bool) (best merged, _ error) {
	order := []string{viewer, b.Namespace, b.RootNamespace}
	if viewer == b.RootNamespace || viewer == anywhere {
		order = order[1:]
	}
	for _, namespace := range order {
		rules, err := b.in(ctx, namespace)
		if err != nil {
			return nil, err
		}
		bestRank := 0
		for _, r := range rules {
			rank := b.specificity(r, service)
			switch {
			case rank == 0 || rank < bestRank || r.spec("workloadSelector") != nil || !r.visibleTo(viewer) || skip != nil && skip(r):
			case rank > bestRank:
				best, bestRank = merged{r}, rank
			default:
				best = append(best, r)
			}
		}
		if best != nil {
			break
		}
	}
	return best, nil
}

// specificity is 0 for a rule that is not about a Service.
func (b *ruleBook) specificity(r *rule, service string) int {
	const exact = 1 << 16
	switch host := r.host(); {
	case b.service(host, r.ref.Namespace) == service:
		return exact
	case strings.HasPrefix(host, "*") && covers(host, b.fullHost(service)):
		return len(host)
	}
	return 0
}

// audience is a set of proxies that go by the same rules.
type audience struct {
	viewer string
	rules  merged
}

// anywhere stands for a namespace that has no rules, and that no exportTo names.
const anywhere = "*"

// viewers returns the namespaces that the configured routes are written for, the Service's first.
func (b *ruleBook) viewers(ctx context.Context) ([]string, error) {
	viewers := []string{b.Namespace}
	for _, selection := range b.objects {
		body := b.templates[selection.Ref]
		if object, err := b.view.Get(ctx, selection.Ref); err != nil {
			return nil, err
		} else if object != nil && (body == nil || !b.view.Generates(selection.Ref)) {
			body = object.Body
		}
		viewers = append(viewers, selection.Ref.Namespace)
		for _, gateway := range jsontree.List(body, "spec", "gateways") {
			if namespace, _, qualified := strings.Cut(jsontree.String(gateway), "/"); qualified {
				viewers = append(viewers, namespace)
			}
		}
		exportTo := jsontree.List(body, "spec", "exportTo")
		if len(exportTo) == 0 {
			viewers = append(viewers, anywhere)
		}
		for _, namespace := range exportTo {
			viewers = append(viewers, jsontree.String(namespace))
		}
	}
	viewers = slices.DeleteFunc(viewers, func(viewer string) bool {
		return viewer != b.Namespace && viewer != anywhere && len(validation.IsDNS1123Label(viewer)) > 0
	})
	slices.Sort(viewers[1:])
	return slices.Compact(viewers), nil
}

// audiences returns everyone whom we know to follow the configured routes to a Service. A subset
// has to exist for all of them.
func (b *ruleBook) audiences(ctx context.Context, service string) (all []audience, _ error) {
	viewers, err := b.viewers(ctx)
	if err != nil {
		return nil, err
	}
	for _, viewer := range viewers {
		rules, err := b.inEffect(ctx, viewer, service, nil)
		if errors.Is(err, router.ErrForbidden) && viewer != b.Namespace {
			continue // as for any other namespace, we must suppose that it has no rule of its own
		} else if err != nil {
			return nil, err
		}
		all = append(all, audience{viewer, rules})
		for _, r := range b.namespaces[viewer] {
			if r.spec("workloadSelector") != nil && b.service(r.host(), viewer) == service {
				all = append(all, audience{viewer, merged{r}})
			}
		}
	}
	return all, nil
}

// fits reports whether a subset selects just a backend's pods. It may repeat the Service's selector.
func (b *ruleBook) fits(ctx context.Context, subset kube.Tree, backend router.Backend) (bool, error) {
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

// nameFor returns the subset to route a backend by: ours if that exists, else one of the user's
// that fits for every audience, else ours.
func (b *ruleBook) nameFor(ctx context.Context, backend router.Backend) (string, error) {
	ours := subsetName(backend.Revision)
	audiences, err := b.audiences(ctx, backend.Service)
	if err != nil {
		return "", err
	}
	if subset, _ := audiences[0].rules.subset(ours); subset != nil {
		return ours, nil
	}
	for _, r := range audiences[0].rules {
		for _, candidate := range jsontree.List(r.spec("subsets")) {
			name, fits := jsontree.String(candidate, "name"), true
			for _, a := range audiences {
				subset, _ := a.rules.subset(name)
				fitsHere, err := b.fits(ctx, subset, backend)
				if err != nil {
					return "", err
				}
				fits = fits && fitsHere
			}
			if fits {
				return name, nil
			}
		}
	}
	return ours, nil
}

// subsetName is made of the revision, so that no subset is ever relabelled. Objects store it.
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
