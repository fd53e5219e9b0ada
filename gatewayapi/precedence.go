package gatewayapi

import (
	"cmp"
	"maps"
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
	// standing is as orderRules has set it, and former is that of a user's rule without any of our copies.
	standing
	former standing
}

// standing is what decides between rules whose matches do not.
type standing struct {
	// age is below 0 in a route that is older than ours, and above 0 in one that is newer.
	age int
	// position is the rule's index among all the rules of its route, of which there are count.
	position, count int
	longestHost     int
}

func (g *ruleGroup) source() *rankedRule { return g.rules[len(g.rules)-1] }

func (g *ruleGroup) copies() []*rankedRule { return g.rules[:len(g.rules)-1] }

// takesPrecedence reports whether match a surely wins over match b for a request that meets both.
func takesPrecedence(a match, ofA standing, b match, ofB standing) bool {
	if a.precedence == summed && !a.grpc {
		sum := func(m match, s standing) int { return m.rank()[0] + s.longestHost + s.count - s.position }
		return sum(a, ofA) > sum(b, ofB)
	}
	return cmp.Or(a.compare(b), ofB.age-ofA.age, ofB.position-ofA.position) > 0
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
// before its source. If the wrong rule would then win some requests, it tries the copies at the end
// of the route, where they lose ties with the user's other rules.
func orderRules(groups, neighbours []*ruleGroup, firstRuleWins bool) (ordered []*rankedRule, err error) {
	for i, g := range groups {
		g.source().position, g.source().count = i, len(groups)
		g.source().former = g.source().standing
	}
	for _, copiesLast := range []bool{false, true} {
		ordered = nil
		for _, g := range groups {
			if !copiesLast {
				ordered = append(ordered, g.copies()...)
			}
			ordered = append(ordered, g.source())
		}
		if copiesLast {
			ordered = appendCopies(ordered, groups)
		}
		for i, m := range ordered {
			m.position, m.count = i, len(ordered)
		}
		if firstRuleWins {
			return ordered, nil
		}
		if err = checkPrecedence(groups, neighbours); err == nil {
			return ordered, nil
		}
	}
	return nil, err
}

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

// appendCopies appends the copies, those of the more specific sources first.
func appendCopies(ordered []*rankedRule, groups []*ruleGroup) []*rankedRule {
	groups = slices.Clone(groups)
	slices.SortStableFunc(groups, func(a, b *ruleGroup) int {
		return slices.MaxFunc(b.source().matches, match.compare).compare(slices.MaxFunc(a.source().matches, match.compare))
	})
	start := len(ordered)
	for start > 0 && ordered[start-1].claimID() != "" {
		start--
	}
	for _, g := range groups {
		ordered = append(ordered, g.copies()...)
	}
	// Sort the generated rules at the end by claim. If each owner put its own last, two owners
	// would reorder the route for ever.
	slices.SortStableFunc(ordered[start:], func(a, b *rankedRule) int { return strings.Compare(a.claimID(), b.claimID()) })
	return ordered
}

// checkPrecedence fails if, in the present order, a copy would lose requests that it should get, or
// any rule would take requests that it should not.
func checkPrecedence(groups, neighbours []*ruleGroup) error {
	all := slices.Concat(groups, neighbours)
	for _, g := range groups {
		for i, rule := range g.rules {
			for _, m := range rule.matches {
				if g.losesToLaterRule(i, m) {
					return unsupported("no rule for that condition can be made to win over rule %s", g.name)
				}
				if other := g.outrankedGroup(rule, m, all); other != nil {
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
// could lose them to match m of one of this group's rules. It returns nil if there is none.
func (g *ruleGroup) outrankedGroup(rule *rankedRule, m match, groups []*ruleGroup) *ruleGroup {
	original := readMatch(m.kind(), m.source)
	original.precedence = m.precedence
	for _, other := range groups {
		if other == g {
			continue
		}
		for _, theirs := range other.source().matches {
			wonBefore := takesPrecedence(theirs, other.source().former, original, g.source().former)
			if wonBefore && takesRequests(m, rule, theirs, other.rules) {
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
			if takesPrecedence(theirs, other.standing, m, rule.standing) && theirs.covers(m, wanted) {
				return false
			}
		}
	}
	return true
}

// checkNoMatchRepeats fails if a copy has a match that another rule has too.
func checkNoMatchRepeats(groups, neighbours []*ruleGroup) error {
	for _, g := range groups {
		for _, c := range g.copies() {
			repeats := func(theirs match) bool {
				return slices.ContainsFunc(c.matches, func(m match) bool { return m.path == theirs.path && maps.Equal(m.tests, theirs.tests) })
			}
			for _, other := range slices.Concat(groups, neighbours) {
				if slices.ContainsFunc(other.rules, func(rule *rankedRule) bool { return rule != c && slices.ContainsFunc(rule.matches, repeats) }) {
					return unsupported("narrowed to that condition, rule %s would repeat a match of rule %s, and this gateway drops one of two such rules", g.name, other.name)
				}
			}
		}
	}
	return nil
}
