package gatewayapi

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

func (d *dialect) Render(ctx context.Context, view *kube.View, object *kube.Object, edits []driver.Edit) (kube.Tree, error) {
	live, err := view.Get(ctx, object.Ref)
	if err == nil && view.Want() != nil && slices.ContainsFunc(edits, addsRulesOrBackends) {
		d, err = d.on(live, *view.Want())
	}
	var rules []any
	if err == nil {
		rules, err = d.renderRules(object.Ref, jsontree.List(object.Body, "spec", section), edits)
	}
	if err == nil && view.Want() != nil && slices.ContainsFunc(edits, addsRulesOrBackends) {
		err = d.checkLimits(rules)
	}
	if err != nil {
		if failure, ok := errors.AsType[*router.Error](err); ok {
			failure.Object = object.Ref
		}
		return nil, err
	}
	body := jsontree.With(object.Body, jsontree.OrNil(rules), "spec", section)
	if view.Want() == nil {
		return body, nil
	}
	if err := checkGrants(ctx, view, object, &kube.Object{Ref: object.Ref, Body: body}); err != nil {
		return nil, err
	}
	if d.templates[object.Ref] != nil && view.Generates(object.Ref) {
		return d.hook(ctx, view, object.Ref, body)
	}
	return body, nil
}

func addsRulesOrBackends(edit driver.Edit) bool {
	return len(edit.Copies) > 0 || slices.ContainsFunc(edit.Targets, func(target driver.Target) bool { return target.New })
}

// renderRules applies the edits to a route's rules. Precedence is worked out only if there are
// copies, since a change of weights cannot affect it.
func (d *dialect) renderRules(ref diff.Ref, rules []any, edits []driver.Edit) ([]any, error) {
	if !slices.ContainsFunc(edits, func(edit driver.Edit) bool { return len(edit.Copies) > 0 }) {
		return driver.Splice(rules, section, edits, func(rule any, edit driver.Edit) ([]any, error) {
			edited, err := d.withBackends(ref, jsontree.Map(rule), edit.Targets)
			return []any{edited}, err
		})
	}
	groups := make([]*ruleGroup, len(rules))
	for i, item := range rules {
		rule := jsontree.Map(item)
		name := driver.Route{Name: jsontree.String(rule, "name"), Section: section, Index: i}.String()
		groups[i] = &ruleGroup{name: name, rules: []*rankedRule{{rule: rule, matches: readMatches(ref.Kind, rule, d.Gateway.MethodIsHeader)}}}
	}
	added := 0
	groups, err := driver.Splice(groups, section, edits, func(g *ruleGroup, edit driver.Edit) ([]*ruleGroup, error) {
		if err := d.addCopies(ref, g, edit); err != nil {
			return nil, err
		}
		// Precedence compares every match with every other, so there must not be more than a route can hold.
		for _, c := range g.copies() {
			added += len(c.matches)
		}
		if added > maxRouteMatches+maxRules { // A copy for all requests may need none written.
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
	ordered, err := orderRules(ref.Kind, groups, d.Gateway.FirstRuleWins)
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

// addCopies applies an edit to a group that so far holds only the user's rule.
func (d *dialect) addCopies(ref diff.Ref, g *ruleGroup, edit driver.Edit) (err error) {
	source := g.source()
	g.rules = nil
	for i := range edit.Copies {
		c := &rankedRule{copy: &edit.Copies[i]}
		c.matches, err = narrow(ref.Kind, source.matches, c.copy.When)
		if err != nil {
			return err
		}
		if len(c.matches) == 0 {
			continue // no request of the source's can meet the condition
		}
		if c.rule, err = d.withBackends(ref, source.rule, c.copy.Targets); err == nil {
			c.rule, err = d.withFilters(ref, c.rule, source.rule, c.copy)
		}
		if err != nil {
			return err
		}
		g.rules = append(g.rules, c)
	}
	source.rule, err = d.withBackends(ref, source.rule, edit.Targets)
	g.rules = append(g.rules, source)
	return err
}

// narrow ANDs each of a rule's matches with each condition. Pairs that no request can meet are left
// out.
func narrow(kind string, matches []match, conditions []router.Match) (narrowed []match, _ error) {
	if len(conditions) == 0 {
		return slices.Clone(matches), nil
	}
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
