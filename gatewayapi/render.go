package gatewayapi

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/manifest"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

func (d *dialect) Render(ctx context.Context, view kube.View, object *kube.Object, edits []driver.Edit) (kube.Tree, error) {
	body, err := d.withEdits(ctx, view, object, edits)
	if failure := (*router.Error)(nil); errors.As(err, &failure) && failure.Object == (diff.Ref{}) {
		failure.Object = object.Ref
	}
	if err != nil || view.Want() == nil {
		return body, err
	}
	if err := checkGrants(ctx, view, object, &kube.Object{Ref: object.Ref, Body: body}); err != nil {
		return nil, err
	}
	if d.templates[object.Ref] != nil && view.Generates(object.Ref) {
		return d.hook(ctx, view, object.Ref, body)
	}
	return body, nil
}

func (d *dialect) withEdits(ctx context.Context, view kube.View, object *kube.Object, edits []driver.Edit) (kube.Tree, error) {
	var err error
	adds := view.Want() != nil && slices.ContainsFunc(edits, addsRulesOrBackends)
	if adds {
		if d, err = d.on(ctx, view, object, slices.ContainsFunc(edits, func(edit driver.Edit) bool { return len(edit.Copies) > 0 })); err != nil {
			return nil, err
		}
	}
	before, notes := jsontree.List(object.Body, "spec", section), manifest.ReadEdits(object.Body)
	var rules []any
	if slices.ContainsFunc(edits, addsRules) {
		rules, err = d.withCopies(ctx, view, object, &notes, edits)
	} else { // Nothing can then affect precedence.
		rules, err = driver.Splice(before, section, edits, func(rule any, edit driver.Edit) ([]any, error) {
			plain, _ := notes.Undo(jsontree.Map(rule))
			edited, err := d.ownRule(object.Ref, &notes, plain, edit)
			return []any{edited}, err
		})
	}
	if err == nil && adds {
		err = d.checkLimits(object.Ref.Kind, rules)
	}
	if err != nil {
		return nil, err
	}
	return notes.Note(jsontree.With(object.Body, jsontree.OrNil(rules), "spec", section), before, rules)
}

func addsRules(edit driver.Edit) bool { return len(edit.Copies) > 0 && len(edit.Copies[0].When) > 0 }

func addsRulesOrBackends(edit driver.Edit) bool {
	return len(edit.Copies) > 0 || slices.ContainsFunc(edit.Targets, func(target driver.Target) bool { return target.New })
}

// ownRule returns one of the user's rules with its new weights, mirrors and header edits.
func (d *dialect) ownRule(ref diff.Ref, notes *manifest.Edits, plain kube.Tree, edit driver.Edit) (kube.Tree, error) {
	weighted, err := d.withBackends(ref, plain, edit.Targets)
	own, _ := edit.InPlace()
	if err != nil || own == nil {
		return weighted, err
	}
	edited, err := d.withFilters(ref, weighted, plain, own)
	notes.Add(own, weighted, edited)
	return edited, err
}

// withCopies applies edits that add rules, and puts those where each takes just the requests that it is for.
func (d *dialect) withCopies(ctx context.Context, view kube.View, object *kube.Object, notes *manifest.Edits, edits []driver.Edit) ([]any, error) {
	ref, added := object.Ref, 0
	if err := checkRulePriorities(object.Body); err != nil {
		return nil, err
	}
	groups, err := driver.Splice(d.groupsOf(object, ""), section, edits, func(g *ruleGroup, edit driver.Edit) ([]*ruleGroup, error) {
		if err := d.addCopies(ref, notes, g, edit); err != nil {
			return nil, err
		}
		// Precedence compares every match with every other, so there must not be more than a route can hold.
		for _, c := range g.copies() {
			added += len(c.matches)
		}
		if added > maxRouteMatches {
			return nil, tooMany("matches", added, maxRouteMatches)
		}
		if d.Gateway.FirstRuleWins {
			return []*ruleGroup{g}, nil
		}
		return []*ruleGroup{g}, g.addOverlapMatches()
	})
	if err != nil {
		return nil, err
	}
	neighbours, err := d.neighboursOf(ctx, view, object)
	if err != nil {
		return nil, err
	}
	ordered, err := orderRules(groups, neighbours, d.Gateway.FirstRuleWins)
	if err == nil && d.Gateway.dropsRepeatedMatches {
		err = checkNoMatchRepeats(groups, neighbours)
	}
	if err != nil {
		return nil, err
	}
	var rendered []any
	for _, m := range ordered {
		more, err := d.renderRule(ref.Kind, m)
		if err != nil {
			return nil, err
		}
		rendered = append(rendered, more...)
	}
	return rendered, nil
}

// groupsOf returns a group for each rule of a route. suffix ends their names.
func (d *dialect) groupsOf(route *kube.Object, suffix string) (groups []*ruleGroup) {
	var longestHost int
	for _, host := range jsontree.List(route.Body, "spec", "hostnames") {
		longestHost = max(longestHost, len(jsontree.String(host)))
	}
	for i, item := range jsontree.List(route.Body, "spec", section) {
		rule := &rankedRule{rule: jsontree.Map(item), matches: readMatches(route.Ref.Kind, jsontree.Map(item), d.Gateway.precedence())}
		rule.longestHost = longestHost
		name := driver.Route{Name: jsontree.String(item, "name"), Section: section, Index: i}.String()
		groups = append(groups, &ruleGroup{name: name + suffix, rules: []*rankedRule{rule}})
	}
	return groups
}

// addCopies applies an edit to a group that so far holds only the user's rule.
func (d *dialect) addCopies(ref diff.Ref, notes *manifest.Edits, g *ruleGroup, edit driver.Edit) (err error) {
	source := g.source()
	plain, _ := notes.Undo(source.rule)
	_, copies := edit.InPlace()
	g.rules = nil
	for i := range copies {
		c := &rankedRule{copy: &copies[i], standing: source.standing}
		c.matches, err = narrow(ref.Kind, source.matches, c.copy.When)
		if err != nil {
			return err
		}
		if len(c.matches) == 0 {
			continue // no request of the source's can meet the condition
		}
		if c.rule, err = d.withBackends(ref, plain, c.copy.Targets); err == nil {
			c.rule, err = d.withFilters(ref, c.rule, plain, c.copy)
		}
		if err != nil {
			return err
		}
		g.rules = append(g.rules, c)
	}
	if source.rule, err = d.ownRule(ref, notes, plain, edit); err == nil && d.Gateway.picksPathFirst {
		err = g.addRuleForTheRest(source)
	}
	g.rules = append(g.rules, source)
	return err
}

// addRuleForTheRest is for a gateway that chooses a path before it looks at anything else. Where a copy has a narrower path than
// its source, the requests for that path which the copy does not take need a rule there that does what the source does.
func (g *ruleGroup) addRuleForTheRest(source *rankedRule) error {
	rest := &rankedRule{rule: source.rule, standing: source.standing}
	for _, c := range g.rules {
		for _, m := range c.matches {
			original := readMatch(m.kind(), m.source)
			if m.path == original.path || len(m.tests) == 0 || slices.ContainsFunc(rest.matches, func(other match) bool { return other.path == m.path }) {
				continue
			}
			if len(original.tests) > 0 {
				return unsupported("this gateway would answer 404 on that path to the requests that rule %s does not match; leave the path out of the match", g.name)
			}
			original.path, original.precedence = m.path, m.precedence
			rest.matches, rest.copy = append(rest.matches, original), &driver.Copy{Name: c.copy.Name + "-rest"}
		}
	}
	if rest.copy != nil {
		g.rules = append(g.rules, rest)
	}
	return nil
}

// checkRulePriorities refuses to add a rule where an annotation refers to rules by their place.
func checkRulePriorities(route kube.Tree) error {
	for _, key := range slices.Sorted(maps.Keys(jsontree.Map(route, "metadata", "annotations"))) {
		if strings.HasPrefix(key, "application-networking.k8s.aws/rule-") {
			return unsupported("its annotation %s names a rule by its place, which a rule for a match would change", key)
		}
	}
	return nil
}

// narrow ANDs each of a rule's matches with each condition. Pairs that no request can meet are left
// out.
func narrow(kind string, matches []match, conditions []router.Match) (narrowed []match, _ error) {
	for _, m := range matches {
		for _, condition := range conditions {
			other, err := conditionMatch(kind, condition)
			if err != nil {
				return nil, err
			}
			both, ok, err := m.and(other)
			if err != nil {
				return nil, err
			}
			if ok {
				narrowed = append(narrowed, both)
			}
		}
	}
	if len(narrowed) > maxRouteMatches {
		return nil, tooMany("matches", len(narrowed), maxRouteMatches)
	}
	return narrowed, nil
}

// renderRule returns a rule as raw JSON. A copy becomes several rules if one cannot hold all its
// matches.
func (d *dialect) renderRule(kind string, m *rankedRule) (rules []any, _ error) {
	if m.copy == nil {
		return []any{m.rule}, nil
	}
	perRule, rewrites := limit(d.Gateway.MaxMatches, maxRuleMatches), replacesPrefix(m.rule)
	if rewrites {
		perRule = 1 // The CRD allows ReplacePrefixMatch only in a rule with exactly one match.
	}
	for chunk := range slices.Chunk(m.matches, perRule) {
		var matches []any
		for _, entry := range chunk {
			if rewrites && entry.path != readMatch(kind, entry.source).path {
				return nil, unsupported("a rule replaces the prefix that it matches, so a path condition would change the rewrite")
			}
			rendered, err := entry.render(kind)
			if err != nil {
				return nil, err
			}
			if len(rendered) > 0 {
				matches = append(matches, rendered)
			}
		}
		rule := jsontree.With(m.rule, jsontree.OrNil(matches), "matches")
		rule["name"] = m.copy.Name
		if len(rules) > 0 {
			rule["name"] = m.copy.Name + "-" + strconv.Itoa(len(rules))
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

// replacesPrefix reports whether a rule, or one of its backendRefs, has a filter that rewrites the
// matched path prefix.
func replacesPrefix(parent any) bool {
	return slices.ContainsFunc(jsontree.List(parent, "filters"), func(filter any) bool {
		return jsontree.String(filter, "urlRewrite", "path", "type") == "ReplacePrefixMatch" ||
			jsontree.String(filter, "requestRedirect", "path", "type") == "ReplacePrefixMatch"
	}) || slices.ContainsFunc(jsontree.List(parent, "backendRefs"), replacesPrefix)
}

func (d *dialect) withBackends(ref diff.Ref, rule kube.Tree, targets []driver.Target) (kube.Tree, error) {
	refs := make([]any, len(targets))
	for i, target := range targets {
		backend, err := d.backendRef(ref, rule, target)
		if err != nil {
			return nil, err
		}
		if target.Weight != weightOf(backend) {
			backend = jsontree.With(backend, target.Weight, "weight")
		}
		refs[i] = backend
	}
	return jsontree.With(rule, refs, "backendRefs"), nil
}

func (d *dialect) backendRef(ref diff.Ref, rule kube.Tree, target driver.Target) (kube.Tree, error) {
	refs := jsontree.List(rule, "backendRefs")
	if !target.New {
		return jsontree.Map(refs[target.From]), nil
	}
	return d.leadingTo(jsontree.Map(refs[target.From]), target.Backend, ref.Namespace, refs)
}
