package meshsim

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

const (
	rootNamespace = "istio-system"
	serviceSuffix = ".svc.cluster.local"
)

// rule is a DestinationRule, or several merged into one.
type rule struct {
	host     string
	exportTo []string          // sorted
	selector map[string]string // nil when the rule is for every workload
	policy   tree
	subsets  []tree // the first of each name wins
}

// qualify expands a short host. One with any dot is literal.
func qualify(host, namespace string) string {
	if host == "*" || strings.ContainsAny(host, ".:") {
		return host
	}
	return host + "." + namespace + serviceSuffix
}

func (s sidecar) resolve(destination tree, percent float64) Destination {
	host := qualify(destination.str("host"), s.namespace)
	d := Destination{
		Service: host,
		Subset:  destination.str("subset"),
		Port:    int(destination.at("port").num("number", 0)),
		Percent: percent,
	}
	if short, ok := strings.CutSuffix(host, serviceSuffix); ok && strings.Count(short, ".") == 1 {
		d.Service, d.Namespace, _ = strings.Cut(short, ".")
	}

	effective := s.ruleFor(host, d.Namespace)
	policy := map[string]any{}
	maps.Copy(policy, effective.policy)
	if d.Subset != "" {
		i := slices.IndexFunc(effective.subsets, func(subset tree) bool { return subset.str("name") == d.Subset })
		if d.MissingSubset = i < 0; !d.MissingSubset {
			d.Labels = effective.subsets[i].stringMap("labels")
			maps.Copy(policy, effective.subsets[i].at("trafficPolicy"))
		}
	}
	if len(policy) > 0 {
		d.TrafficPolicy = policy
	}
	return d
}

// ruleFor finds the rule in effect. The first namespace that has one decides
// alone: nothing is inherited from a wildcard or from the root namespace.
func (s sidecar) ruleFor(host, serviceNamespace string) rule {
	found := mostSpecific(host, s.merged(s.namespace, func(r rule) bool {
		if s.namespace == rootNamespace {
			return r.privateTo(rootNamespace) // mesh-wide rules come last even here
		}
		return r.exportedTo(s.namespace) || slices.Contains(r.exportTo, ".")
	}))
	for _, namespace := range []string{serviceNamespace, rootNamespace} {
		if len(found) == 0 && namespace != "" {
			found = mostSpecific(host, s.merged(namespace, func(r rule) bool { return !r.privateTo(namespace) }))
			found = slices.DeleteFunc(found, func(r rule) bool { return !r.exportedTo(s.namespace) })
		}
	}
	var general rule
	for _, r := range found {
		if r.selector == nil {
			general = r // of rules that could not be merged, the newest wins
		} else if selects(r.selector, s.labels) {
			return r
		}
	}
	return general
}

func (r rule) exportedTo(namespace string) bool {
	return len(r.exportTo) == 0 || slices.Contains(r.exportTo, "*") || slices.Contains(r.exportTo, namespace)
}

func (r rule) privateTo(namespace string) bool {
	return len(r.exportTo) == 1 && (r.exportTo[0] == "." || r.exportTo[0] == namespace)
}

// mostSpecific keeps the rules for host itself, or else for its longest wildcard.
func mostSpecific(host string, rules []rule) []rule {
	var best string
	for _, r := range rules {
		if r.host == host || best != host && covers(r.host, host) && len(r.host) > len(best) {
			best = r.host
		}
	}
	return slices.DeleteFunc(rules, func(r rule) bool { return r.host != best })
}

// merged returns the rules of a namespace that pass keep, merged oldest first.
func (s sidecar) merged(namespace string, keep func(rule) bool) []rule {
	var out []rule
	for _, object := range slices.SortedStableFunc(slices.Values(s.rules), mergeOrder) {
		if tree(object).at("metadata").str("namespace") != namespace {
			continue
		}
		if r := readRule(object); keep(r) {
			out = merge(out, r)
		}
	}
	return out
}

// mergeOrder puts rules with a selector first, then the oldest, then sorts by name.
func mergeOrder(a, b map[string]any) int {
	general := func(t tree) int {
		if t.at("spec").has("workloadSelector") {
			return 0
		}
		return 1
	}
	ma, mb := tree(a).at("metadata"), tree(b).at("metadata")
	return cmp.Or(
		general(a)-general(b),
		cmp.Compare(ma.str("creationTimestamp"), mb.str("creationTimestamp")),
		cmp.Compare(ma.str("name"), mb.str("name")),
	)
}

func readRule(object tree) rule {
	spec := object.at("spec")
	r := rule{
		host:     qualify(spec.str("host"), object.at("metadata").str("namespace")),
		exportTo: slices.Sorted(slices.Values(spec.strings("exportTo"))),
		policy:   spec.at("trafficPolicy"),
		subsets:  spec.list("subsets"),
	}
	if spec.has("workloadSelector") {
		r.exportTo, r.selector = []string{"."}, map[string]string{}
		maps.Copy(r.selector, spec.at("workloadSelector").stringMap("matchLabels"))
	}
	return r
}

// merge folds next into each older rule that is for the same host and clients,
// and keeps it as a rule of its own when the last one it met does not absorb it.
func merge(rules []rule, next rule) []rule {
	separate := true
	for i := range rules {
		older := &rules[i]
		if older.host != next.host {
			continue
		}
		sameExport := slices.Equal(older.exportTo, next.exportTo)
		widerExport := len(older.exportTo) > 0 &&
			!slices.ContainsFunc(older.exportTo, func(to string) bool { return !slices.Contains(next.exportTo, to) })
		sameKind := (older.selector == nil) == (next.selector == nil)
		if !sameExport && !widerExport || sameKind && !maps.Equal(older.selector, next.selector) {
			separate = true
			continue
		}
		separate = !sameExport && !sameKind
		older.subsets = slices.Concat(older.subsets, next.subsets)
		if older.policy == nil {
			older.policy = next.policy
		}
	}
	if separate {
		rules = append(rules, next)
	}
	return rules
}
