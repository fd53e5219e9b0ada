package traefik

import (
	"go/ast"
	"go/parser"
	"go/token"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"
)

// condition is a parsed rule: a matcher with its argument, or an operator with its operands.
type condition struct {
	// matcher is in lower case, as Traefik also allows.
	matcher, argument string
	operator          token.Token
	operands          []condition
}

// parseRule reports whether Traefik 3 could load a rule. One that it could not overlaps everything.
func parseRule(rule string) (_ condition, valid bool) {
	expression, err := parser.ParseExpr(rule)
	if err != nil {
		return condition{}, false
	}
	return conditionOf(expression)
}

func conditionOf(expression ast.Expr) (c condition, valid bool) {
	switch e := ast.Unparen(expression).(type) {
	case *ast.BinaryExpr:
		left, leftValid := conditionOf(e.X)
		right, rightValid := conditionOf(e.Y)
		return condition{operator: e.Op, operands: []condition{left, right}}, leftValid && rightValid && (e.Op == token.LAND || e.Op == token.LOR)
	case *ast.UnaryExpr:
		_, valid := conditionOf(e.X)
		return c, valid && e.Op == token.NOT
	case *ast.CallExpr:
		name, isName := e.Fun.(*ast.Ident)
		if !isName || len(e.Args) == 0 {
			return c, false
		}
		c.matcher = strings.ToLower(name.Name)
		if literal, isLiteral := e.Args[0].(*ast.BasicLit); isLiteral && len(e.Args) == 1 {
			c.argument, _ = strconv.Unquote(literal.Value) // Without one, nothing is known of it.
		}
		takesOne := slices.Contains([]string{"host", "hostregexp", "path", "pathprefix", "pathregexp", "method", "clientip", "query", "queryregexp"}, c.matcher)
		takesTwo := slices.Contains([]string{"header", "headerregexp", "query", "queryregexp"}, c.matcher)
		return c, takesOne && len(e.Args) == 1 || takesTwo && len(e.Args) == 2
	}
	return c, false
}

// areDisjoint reports whether hosts, paths or methods show that no request meets both conditions.
func areDisjoint(a, b condition) bool {
	if a.operands == nil {
		a, b = b, a
	}
	switch a.operator {
	case token.LOR:
		return areDisjoint(a.operands[0], b) && areDisjoint(a.operands[1], b)
	case token.LAND:
		return areDisjoint(a.operands[0], b) || areDisjoint(a.operands[1], b)
	}
	if b.matcher == "hostregexp" {
		a, b = b, a
	}
	if a.matcher == "hostregexp" && a.argument != "" && b.argument != "" {
		return servesOtherHosts(a.argument, b)
	}
	if a.argument == "" || b.argument == "" || strings.ContainsAny(a.argument+b.argument, "*{") {
		return false
	}
	isPath := func(c condition) bool { return c.matcher == "path" || c.matcher == "pathprefix" }
	includes := func(outer, inner condition) bool {
		return outer.argument == inner.argument || outer.matcher == "pathprefix" && strings.HasPrefix(inner.argument, outer.argument)
	}
	if isPath(a) && isPath(b) {
		return !includes(a, b) && !includes(b, a)
	}
	return a.matcher == b.matcher && (a.matcher == "host" || a.matcher == "method") && !strings.EqualFold(a.argument, b.argument)
}

// servesOtherHosts reports whether no host meets both a HostRegexp's pattern and another matcher.
func servesOtherHosts(pattern string, other condition) bool {
	var ending string
	switch other.matcher {
	case "hostregexp":
		ending = endingOf(other.argument)
	case "host":
		host := strings.ToLower(strings.TrimSuffix(other.argument, "."))
		if !strings.ContainsAny(host, "*{") {
			matches, err := regexp.MatchString(pattern, host)
			return err == nil && !matches
		}
		ending = host[strings.LastIndexAny(host, "*}")+1:]
	}
	own := endingOf(pattern)
	return !strings.HasSuffix(own, ending) && !strings.HasSuffix(ending, own)
}

// endingOf returns the text, in lower case, that all matches of a pattern end in.
func endingOf(pattern string) string {
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil || tree.Op != syntax.OpConcat {
		return ""
	}
	literal, anchor := tree.Sub[len(tree.Sub)-2], tree.Sub[len(tree.Sub)-1]
	if literal.Op != syntax.OpLiteral || anchor.Op != syntax.OpEndText {
		return ""
	}
	return strings.ToLower(string(literal.Rune))
}
