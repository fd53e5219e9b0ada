package istio

import (
	"cmp"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router/matching"
)

// Istio can negate only a test of a header. The path, the host and the method are headers to Envoy.

// maxAlternatives bounds the matches that leaving out other VirtualServices' requests may take.
const maxAlternatives = 64

// withoutClaims returns matches for the requests that meet one of these, and no claim.
func withoutClaims(matches []any, claims []claim) ([]any, error) {
	for _, c := range claims {
		var rest []any
		for _, m := range matches {
			alternatives, ok := without(jsontree.Map(m), c)
			if !ok || len(rest)+len(alternatives) > maxAlternatives {
				return nil, unsupported("with a condition it would take requests from %s, which Istio cannot be told to leave out; give it a path of its own", c.by.Ref)
			}
			for _, alternative := range alternatives {
				if !slices.ContainsFunc(rest, func(other any) bool { return reflect.DeepEqual(other, alternative) }) {
					rest = append(rest, alternative)
				}
			}
		}
		matches = rest
	}
	return matches, nil
}

// without returns one alternative for each way in which a request can meet a match and fail a claim.
func without(m kube.Tree, c claim) (alternatives []kube.Tree, ok bool) {
	if isDisjoint(m, c.match) {
		return []kube.Tree{m}, true
	}
	patterns, ok := headerPatterns(c.match)
	if !ok {
		return nil, false
	}
	if c.hosts != nil {
		hosts := make([]string, len(c.hosts))
		for i, host := range c.hosts {
			hosts[i] = strings.Replace(regexp.QuoteMeta(host), `\*`, ".*", 1)
		}
		alternatives = append(alternatives, withoutHeader(m, ":authority", "(?i:"+strings.Join(hosts, "|")+")(?::[0-9]+)?"))
	}
	for _, name := range slices.Sorted(maps.Keys(patterns)) {
		alternatives = append(alternatives, withoutHeader(m, name, patterns[name]))
	}
	if slices.ContainsFunc(alternatives, func(alternative kube.Tree) bool { return alternative == nil }) {
		return nil, false
	}
	elsewhere := c.otherGateways
	if own := jsontree.List(m, "gateways"); len(own) > 0 {
		elsewhere = slices.DeleteFunc(slices.Clone(elsewhere), func(gateway any) bool {
			_, short, _ := strings.Cut(jsontree.String(gateway), "/")
			return !slices.Contains(own, gateway) && !slices.Contains(own, any(short))
		})
	}
	if len(elsewhere) == 0 {
		return alternatives, true
	}
	testsSource := m["sourceLabels"] != nil || m["sourceNamespace"] != nil // Istio ignores those beside gateways.
	return append(alternatives, jsontree.With(m, elsewhere, "gateways")), !testsSource
}

// isDisjoint reports whether the paths or the methods of two matches surely differ.
func isDisjoint(a, b kube.Tree) bool {
	n := narrowing{match: a, possible: true}
	for _, field := range []string{"uri", "method"} {
		if test, understood := parseStringMatch(jsontree.Map(b, field)); understood && a["ignoreUriCase"] != true && b["ignoreUriCase"] != true {
			n.and(test, field)
		}
	}
	return !n.possible
}

// headerPatterns says a match as regexes on headers. It cannot if the match tests anything else.
func headerPatterns(m kube.Tree) (patterns map[string]string, ok bool) {
	patterns = map[string]string{}
	for field := range m {
		if !slices.Contains(append(stringFields(), "headers", "ignoreUriCase", "name", "statPrefix"), field) {
			return nil, false
		}
	}
	for name, test := range jsontree.Map(m, "headers") {
		if patterns[strings.ToLower(name)], ok = patternOf(jsontree.Map(test)); !ok || strings.HasPrefix(name, "@") {
			return nil, false
		}
	}
	for _, field := range stringFields()[1:] {
		if test := jsontree.Map(m, field); test != nil {
			if patterns[":"+field], ok = patternOf(test); !ok {
				return nil, false
			}
		}
	}
	uri := jsontree.Map(m, "uri")
	if isCatchAll(kube.Tree{"uri": m["uri"]}) {
		return patterns, true
	}
	path, ok := patternOf(uri)
	if uri["regex"] != nil {
		path, ok = matching.WithinPath(jsontree.String(uri, "regex"))
	} else if m["ignoreUriCase"] == true {
		path = "(?i:" + path + ")"
	}
	if uri["prefix"] == nil {
		path += `(?:\?.*)?` // The header has the query too.
	}
	patterns[":path"] = path
	return patterns, ok
}

// patternOf is false for a test that an empty value meets, since withoutHeaders takes a missing header for an empty one.
func patternOf(test kube.Tree) (pattern string, ok bool) {
	switch {
	case jsontree.String(test, "exact") != "":
		return regexp.QuoteMeta(jsontree.String(test, "exact")), true
	case jsontree.String(test, "prefix") != "":
		return regexp.QuoteMeta(jsontree.String(test, "prefix")) + ".*", true
	}
	pattern = "(?:" + jsontree.String(test, "regex") + ")"
	whole, err := regexp.Compile("^" + pattern + "$")
	return pattern, err == nil && !whole.MatchString("")
}

// withoutHeader returns a match that also leaves out the requests whose header meets a pattern, or nil if none can.
func withoutHeader(m kube.Tree, name, pattern string) kube.Tree {
	if earlier := jsontree.Map(m, "withoutHeaders", name); earlier != nil {
		theirs, ok := patternOf(earlier)
		if !ok {
			return nil
		}
		pattern = cmp.Or(jsontree.String(earlier, "regex"), theirs) + "|" + pattern
	}
	if len(pattern) > maxRegex {
		return nil
	}
	return jsontree.With(m, kube.Tree{"regex": pattern}, "withoutHeaders", name)
}
