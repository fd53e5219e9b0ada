// Package gen draws random route objects, traffic and requests, from an alphabet small enough
// that they often meet.
package gen

import (
	"encoding/json"
	"flag"
	"fmt"
	"slices"
	"strings"

	"pgregory.net/rapid"

	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/router"
)

// Seed makes runs repeatable and quick, unless the flags -rapid.seed and -rapid.checks say
// otherwise. Call it before flag.Parse.
func Seed(checks int) error {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		return err
	}
	if err := flag.Set("rapid.nofailfile", "true"); err != nil {
		return err
	}
	return flag.Set("rapid.checks", fmt.Sprint(checks))
}

func pick[V any](t *rapid.T, label string, values ...V) V {
	return rapid.SampledFrom(values).Draw(t, label)
}

func chance(t *rapid.T, label string, oneIn int) bool {
	return rapid.IntRange(1, oneIn).Draw(t, label) == oneIn
}

// Rule is one of the user's routes. Its ID is in a field that routers do not read.
type Rule struct {
	ID            int
	Named         bool
	Path          string
	Exact         bool
	Header, Query string
	// Backends are "service" or "service=weight".
	Backends []string
}

// DrawRule draws a route that may lead to the Service shared.
func DrawRule(t *rapid.T, id int, toStable bool) Rule {
	splits := [][]string{{"shared"}, {"shared=7"}, {"shared=80", "legacy=20"}, {"legacy=2", "shared=1"}, {"shared=30", "legacy=0"}, {"shared=5", "legacy=1", "shared=3"}}
	if !toStable {
		splits = append(splits, []string{"legacy"}, []string{"legacy"}, []string{"legacy=1", "shared=0"})
	}
	return Rule{
		ID: id, Named: rapid.Bool().Draw(t, "named"), Path: pick(t, "path", "", "/foo", "/foo/bar", "/bar"), Exact: chance(t, "exact", 4),
		Header: pick(t, "header", "", "", "user=a", "version=canary"), Query: pick(t, "query", "", "", "", "q=1"), Backends: pick(t, "backends", splits...),
	}
}

// Tree spells the rule for a mesh.
func (r Rule) Tree(m scenario.Mesh) map[string]any {
	istio := m.Kind == "VirtualService"
	var conditions, entries, fields []string
	spell := func(list *[]string, forIstio, forGateway string, args ...any) {
		*list = append(*list, fmt.Sprintf(map[bool]string{true: forIstio, false: forGateway}[istio], args...))
	}
	if r.Path != "" && r.Exact {
		spell(&conditions, `"uri":{"exact":%q}`, `"path":{"type":"Exact","value":%q}`, r.Path)
	} else if r.Path != "" {
		spell(&conditions, `"uri":{"prefix":%q}`, `"path":{"value":%q}`, r.Path)
	}
	for field, test := range map[string]string{"headers": r.Header, "queryParams": r.Query} {
		if name, value, set := strings.Cut(test, "="); set {
			spell(&conditions, `%q:{%q:{"exact":%q}}`, `%q:[{"name":%q,"value":%q}]`, field, name, value)
		}
	}
	for _, backend := range r.Backends {
		service, weight, weighted := strings.Cut(backend, "=")
		if weighted {
			weight = `,"weight":` + weight
		}
		spell(&entries, `{"destination":{"host":%q}%s}`, `{"name":%q,"port":80%s}`, service, weight)
	}
	spell(&fields, `"route":[%s],"timeout":"%ds"`, `"backendRefs":[%s],"timeouts":{"request":"%ds"}`, strings.Join(entries, ","), r.ID+1)
	if len(conditions) > 0 {
		spell(&fields, `"match":[{%s}]`, `"matches":[{%s}]`, strings.Join(conditions, ","))
	}
	if r.Named {
		fields = append(fields, fmt.Sprintf(`"name":"rule%d"`, r.ID))
	}
	var tree map[string]any
	_ = json.Unmarshal([]byte("{"+strings.Join(fields, ",")+"}"), &tree) // a mistake above gives an empty route, which fails the test
	return tree
}

// Object spells the route object web.
func Object(m scenario.Mesh, rules []Rule) string {
	var spelled []string
	for _, rule := range rules {
		text, _ := json.Marshal(rule.Tree(m))
		spelled = append(spelled, string(text))
	}
	return m.Object("web", spelled...)
}

// DrawRules draws routes of which at least one leads to stable.
func DrawRules(t *rapid.T) (rules []Rule) {
	count := rapid.IntRange(1, 4).Draw(t, "rules")
	sure := rapid.IntRange(0, count-1).Draw(t, "sure")
	for id := range count {
		rules = append(rules, DrawRule(t, id, id == sure))
	}
	return rules
}

// Versions are those that Traffic names.
func Versions() []string { return []string{"v1", "v2", "v3"} }

func drawMatch(t *rapid.T) router.Match {
	return pick(t, "match",
		scenario.Header("version", "canary"), scenario.Header("User", "b"),
		router.Match{Headers: map[string]router.StringMatch{"user": {Present: true}}},
		router.Match{Headers: map[string]router.StringMatch{"version": {Prefix: "can"}, "user": {Regex: "a|b"}}},
		router.Match{Cookies: map[string]router.StringMatch{"beta": {Exact: "a.b"}}},
		router.Match{Query: map[string]router.StringMatch{"q": {Exact: "1"}}},
		router.Match{Path: &router.StringMatch{Prefix: "/foo"}}, router.Match{Method: "POST"})
}

// DrawTraffic draws a split of the Service shared: by subsets, or by a pin and clones.
func DrawTraffic(t *rapid.T, subsets bool) router.Traffic {
	versions := rapid.Permutation(Versions()).Draw(t, "versions")
	want := router.Traffic{Stable: router.Backend{Service: "shared", Revision: scenario.Version(versions[0]), Pin: !subsets}}
	left := 10000
	for i := range pick(t, "canaries", 0, 1, 1, 1, 2) {
		points := min(left, pick(t, "points", 0, 1, 500, 3333, 5000, 10000))
		canary := router.Canary{Service: "shared", Revision: scenario.Version(versions[i+1]), Percent: float64(points) / 100}
		if left -= points; !subsets {
			canary.Service, canary.CloneOf = fmt.Sprint("clone-", i), "shared"
		}
		for range pick(t, "matches", 0, 0, 1, 1, 2) {
			canary.Match = append(canary.Match, drawMatch(t))
		}
		if chance(t, "edits", 5) {
			canary.RequestHeaders.Set = map[string]string{"track": pick(t, "value", "canary", "100%", "%A%")}
		}
		if chance(t, "mirror", 5) {
			if canary.Mirror = (&router.Mirror{Percent: pick(t, "mirrored", 0.5, 100)}); i == 0 && rapid.Bool().Draw(t, "narrow") {
				canary.Mirror.Match = []router.Match{drawMatch(t)}
			}
		}
		want.Canaries = append(want.Canaries, canary)
	}
	if chance(t, "sticky", 6) {
		want.Sticky = &router.Sticky{Cookie: "side", MaxAgeSeconds: 60}
	}
	return want
}

// DrawRequests draws requests.
func DrawRequests(t *rapid.T) (requests []meshsim.Request) {
	for range 12 {
		request := meshsim.Request{Path: pick(t, "path", "/", "/foo", "/foo/bar", "/foo/x", "/bar"), Method: pick(t, "method", "GET", "GET", "POST"), Headers: map[string]string{}}
		for _, header := range [][]string{{"user", "a", "b"}, {"version", "canary", "candy"}, {"cookie", "x=1; beta=a.b", "beta=aXb"}} {
			if value := pick(t, header[0], append([]string{""}, header[1:]...)...); value != "" {
				request.Headers[header[0]] = value
			}
		}
		if rapid.Bool().Draw(t, "query") {
			request.Query = map[string]string{"q": "1"}
		}
		requests = append(requests, request)
	}
	return requests
}

// Meets says whether a request meets one of the matches that DrawTraffic draws.
func Meets(request meshsim.Request, m router.Match) bool {
	met := (m.Method == "" || m.Method == request.Method) && (m.Path == nil || strings.HasPrefix(request.Path, m.Path.Prefix)) &&
		(m.Query == nil || request.Query != nil) && (m.Cookies == nil || slices.Contains(strings.Split(request.Headers["cookie"], "; "), "beta=a.b"))
	for name, test := range m.Headers {
		value, present := request.Headers[strings.ToLower(name)]
		met = met && present && (test.Exact == "" || value == test.Exact) && strings.HasPrefix(value, test.Prefix) &&
			(test.Regex == "" || slices.Contains(strings.Split(test.Regex, "|"), value))
	}
	return met
}
