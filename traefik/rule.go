package traefik

import (
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router"
)

// A route has no name, so the rule of a generated one ends in a mark: a condition that every request
// meets, since no header's name has a colon. It holds the copy's name, and a digest of the requests that it is for.
const (
	markStart = ` && !Header("trafficshift:copy", "`
	markEnd   = `")`
)

func readMark(rule string) (name string, digest uint64, isCopy bool) {
	at := strings.LastIndex(rule, markStart)
	if at < 0 || !strings.HasSuffix(rule[at+len(markStart):], markEnd) {
		return "", 0, false
	}
	name, text, _ := strings.Cut(strings.TrimSuffix(rule[at+len(markStart):], markEnd), " ")
	digest, _ = strconv.ParseUint(text, 36, 64) // A damaged one only has the route written afresh.
	return name, digest, true
}

func isCopy(route any) bool {
	_, _, marked := readMark(jsontree.String(route, "match"))
	return marked
}

// copyRule returns the rule for the requests that meet source and condition, and none of excluded.
func copyRule(name, source, condition string, excluded []string) string {
	rule, digest := "("+strings.TrimSpace(source)+") && ("+condition+")", jsontree.Seed.Text(source).Text(condition)
	for _, other := range excluded {
		rule += " && !(" + strings.TrimSpace(other) + ")"
	}
	return rule + markStart + name + " " + strconv.FormatUint(uint64(digest), 36) + markEnd
}

// anyOf returns the condition for meeting any of the matches.
func anyOf(matches []router.Match) string {
	alternatives := make([]string, len(matches))
	for i, m := range matches {
		var all []string
		for _, name := range slices.Sorted(maps.Keys(m.Headers)) {
			all = append(all, valueTest("Header", name, m.Headers[name]))
		}
		for _, name := range slices.Sorted(maps.Keys(m.Query)) {
			all = append(all, valueTest("Query", name, m.Query[name]))
		}
		if m.Path != nil {
			all = append(all, pathTest(*m.Path))
		}
		if m.Method != "" {
			all = append(all, matcher("Method", m.Method))
		}
		alternatives[i] = strings.Join(all, " && ")
	}
	return strings.Join(alternatives, " || ")
}

func valueTest(subject, name string, test router.StringMatch) string {
	if test.Exact != "" {
		return matcher(subject, name, test.Exact)
	}
	return matcher(subject+"Regexp", name, anchored(test))
}

func pathTest(test router.StringMatch) string {
	switch {
	case test.Exact != "":
		return matcher("Path", test.Exact)
	case test.Prefix != "":
		return matcher("PathPrefix", test.Prefix)
	}
	return matcher("PathRegexp", anchored(test))
}

// anchored returns a pattern for Traefik, which searches a value instead of matching it whole.
func anchored(test router.StringMatch) string {
	if test.Regex != "" {
		return "^(?:" + test.Regex + ")$"
	}
	return "^" + regexp.QuoteMeta(test.Prefix)
}

// matcher quotes as Go does, since Traefik reads a rule as a Go expression. The usual backticks cannot hold a backtick.
func matcher(name string, args ...string) string {
	quoted := make([]string, len(args))
	for i, arg := range args {
		quoted[i] = strconv.Quote(arg)
	}
	return name + "(" + strings.Join(quoted, ", ") + ")"
}

// withoutDomains respells each Host of a valid rule as a HostRegexp. Traefik takes every Host in a rule for one that its
// route serves, even a negated one. A copy that left out a rival's would then have that host's TLS options reset, for being in conflict.
func withoutDomains(rule string) string {
	files := token.NewFileSet()
	expression, _ := parser.ParseExprFrom(files, "", rule, 0)
	var out strings.Builder
	var done int
	for node := range ast.Preorder(expression) {
		call, isCall := node.(*ast.CallExpr)
		if !isCall {
			continue
		}
		if c, _ := conditionOf(call); c.matcher == "host" {
			pattern := strings.Replace(regexp.QuoteMeta(strings.TrimSuffix(c.argument, ".")), `\*`, `[^.]+`, 1)
			out.WriteString(rule[done:files.Position(call.Pos()).Offset] + matcher("HostRegexp", `(?i)^`+pattern+`\.?$`))
			done = files.Position(call.End()).Offset
		}
	}
	return out.String() + rule[done:]
}

// checkPatterns fails if one is too large for Go's regexp, as can happen once the cookies of a match are joined.
func checkPatterns(matches []router.Match) error {
	for _, m := range matches {
		for _, test := range m.Headers {
			var failure *syntax.Error
			if _, err := syntax.Parse(anchored(test), syntax.Perl); errors.As(err, &failure) {
				return errors.New(failure.Code.String()) // The error itself repeats the whole pattern.
			}
		}
	}
	return nil
}

// readsOtherwiseInV2 reports whether a rule that is valid in both of Traefik's syntaxes may mean another thing in the older:
// there, braces hold a variable, and a query is written as one text.
func readsOtherwiseInV2(c condition) bool {
	switch c.matcher {
	case "path", "pathprefix":
		return strings.Contains(c.argument, "{")
	case "hostregexp":
		return regexp.MustCompile(`(^|[^\\pP])\{[a-zA-Z_]`).MatchString(c.argument)
	case "query":
		return strings.Contains(c.argument, "=")
	}
	return slices.ContainsFunc(c.operands, readsOtherwiseInV2)
}
