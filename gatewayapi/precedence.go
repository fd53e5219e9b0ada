package gatewayapi

import (
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router/driver"
)

// Gateway API picks the most specific match, and uses the order of rules only to break ties. So
// putting a generated copy before the user's rule does not ensure that it wins, and narrowing it
// can make it outrank an unrelated rule. This file finds an order in which every request goes
// where it should, or reports that there is none.

// ruleGroup is one of the user's rules, and the copies that are to take precedence over it.
type ruleGroup struct {
	name string
	// rules are in the intended order of precedence: the copies, and last the user's rule.
	rules []*rankedRule
}

// rankedRule is a rule together with what decides its precedence: its matches and its position.
type rankedRule struct {
	// rule is the raw JSON. A copy gets its name and matches later, from renderRule.
	rule kube.Tree
	// copy is nil for a rule that was already in the route.
	copy    *driver.Copy
	matches []match
	// position is the rule's index in the route, as set by orderRules.
	position int
}

func (g *ruleGroup) source() *rankedRule { return g.rules[len(g.rules)-1] }

func (g *ruleGroup) copies() []*rankedRule { return g.rules[:len(g.rules)-1] }

// takesPrecedence reports whether match a wins over match b for a request that meets both.
func takesPrecedence(a match, ruleOfA *rankedRule, b match, ruleOfB *rankedRule) bool {
	if order := a.compare(b); order != 0 {
		return order > 0
	}
	return ruleOfA.position < ruleOfB.position
}

// addOverlapMatches makes each copy win over the later rules of its group. Where a later rule has a
// more specific match, the copy gets an extra match for the requests that meet both, which is at
// least as specific.
func (g *ruleGroup) addOverlapMatches() error {
	for i, earlier := range slices.Backward(g.copies()) {
		own := earlier.matches
		for _, later := range g.rules[i+1:] {
			for _, theirs := range later.matches {
				for _, mine := range own {
					if theirs.compare(mine) <= 0 {
						continue // The copy is earlier, so it also wins a tie.
					}
					winsOverlap := func(m match) bool { return m.compare(theirs) >= 0 && m.covers(mine, theirs) }
					if slices.ContainsFunc(earlier.matches, winsOverlap) {
						continue
					}
					both, ok, err := mine.and(theirs)
					if err != nil {
						return err
					}
					if ok {
						earlier.matches = append(earlier.matches, both)
					}
					if len(earlier.matches) > maxRouteMatches {
						return tooMany("matches", len(earlier.matches), maxRouteMatches)
					}
				}
			}
		}
	}
	return nil
}

// withoutOverlapMatches undoes addOverlapMatches, by leaving out each match that an earlier one covers.
func withoutOverlapMatches(kind string, matches []any) (kept []any) {
	if len(matches) < 2 {
		return matches
	}
	var earlier []match
	for _, item := range matches {
		m := readMatch(kind, jsontree.Map(item))
		if !slices.ContainsFunc(earlier, func(other match) bool { return other.covers(m, m) }) {
			earlier, kept = append(earlier, m), append(kept, item)
		}
	}
	return kept
}

// orderRules returns the rules in the order in which to write them. It first tries each copy just
// before its source. If the wrong rule would then win some requests, it tries the conditional
// copies at the end of the route, where they lose ties with the user's other rules.
func orderRules(kind string, groups []*ruleGroup, firstRuleWins bool) (ordered []*rankedRule, err error) {
	for _, conditionalLast := range []bool{false, true} {
		ordered = nil
		for _, g := range groups {
			ordered = append(ordered, slices.DeleteFunc(slices.Clone(g.rules), func(m *rankedRule) bool { return conditionalLast && m.conditional() })...)
		}
		if conditionalLast {
			ordered = appendConditionalCopies(ordered, groups)
		}
		for i, m := range ordered {
			m.position = i
		}
		if firstRuleWins {
			return ordered, nil
		}
		err = checkPrecedence(kind, groups)
		if err == nil {
			return ordered, nil
		}
	}
	return nil, err
}

// conditional reports whether a rule is a copy that takes only some of its source's requests.
func (m *rankedRule) conditional() bool { return m.copy != nil && len(m.copy.When) > 0 }

// claimID returns the part of a generated rule's name that says whose it is, or "".
func (m *rankedRule) claimID() string {
	name := jsontree.String(m.rule, "name")
	if m.copy != nil {
		name = m.copy.Name
	}
	if !(driver.Route{Name: name}).Generated() {
		return ""
	}
	return strings.Split(name, "-")[1]
}

// appendConditionalCopies appends the conditional copies, those of the more specific sources first.
func appendConditionalCopies(ordered []*rankedRule, groups []*ruleGroup) []*rankedRule {
	groups = slices.Clone(groups)
	slices.SortStableFunc(groups, func(a, b *ruleGroup) int {
		return slices.MaxFunc(b.source().matches, match.compare).compare(slices.MaxFunc(a.source().matches, match.compare))
	})
	start := len(ordered)
	for start > 0 && ordered[start-1].claimID() != "" {
		start--
	}
	for _, g := range groups {
		ordered = append(ordered, slices.DeleteFunc(slices.Clone(g.rules), func(m *rankedRule) bool { return !m.conditional() })...)
	}
	// Sort the generated rules at the end by claim. If each owner put its own last, two owners
	// would reorder the route for ever.
	slices.SortStableFunc(ordered[start:], func(a, b *rankedRule) int { return strings.Compare(a.claimID(), b.claimID()) })
	return ordered
}

// checkPrecedence fails if, in the present order, a copy would lose requests that it should get
// or take requests that it should not.
func checkPrecedence(kind string, groups []*ruleGroup) error {
	for _, g := range groups {
		for i, c := range g.copies() {
			for _, m := range c.matches {
				if g.losesToLaterRule(i, m) {
					return unsupported("no rule for that condition can be made to win over rule %s", g.name)
				}
				if other := g.outrankedGroup(kind, c, m, groups); other != nil {
					return unsupported("narrowed to that condition, rule %s would outrank rule %s and take its requests", g.name, other.name)
				}
			}
		}
	}
	return nil
}

// losesToLaterRule reports whether a later rule of the group could take requests that meet m,
// which is a match of the copy at index i.
func (g *ruleGroup) losesToLaterRule(i int, m match) bool {
	for _, later := range g.rules[i+1:] {
		for _, theirs := range later.matches {
			if takesRequests(theirs, later, m, g.rules[:i+1]) {
				return true
			}
		}
	}
	return false
}

// outrankedGroup returns another group that wins some requests over this group's source, but
// could lose them to match m of the copy c. It returns nil if there is none.
func (g *ruleGroup) outrankedGroup(kind string, c *rankedRule, m match, groups []*ruleGroup) *ruleGroup {
	original := readMatch(kind, m.source)
	original.methodIsHeader = m.methodIsHeader
	for _, other := range groups {
		if other == g {
			continue
		}
		for _, theirs := range other.source().matches {
			wonBefore := takesPrecedence(theirs, other.source(), original, g.source())
			if wonBefore && takesRequests(m, c, theirs, other.rules) {
				return other
			}
		}
	}
	return nil
}

// takesRequests reports whether match m of a rule could win requests that also meet wanted, and
// so should go to one of the intended rules. It cannot if one of those has a match that covers
// all such requests and takes precedence over m.
func takesRequests(m match, rule *rankedRule, wanted match, intended []*rankedRule) bool {
	if !m.overlaps(wanted) {
		return false
	}
	for _, other := range intended {
		for _, theirs := range other.matches {
			if takesPrecedence(theirs, other, m, rule) && theirs.covers(m, wanted) {
				return false
			}
		}
	}
	return true
}
