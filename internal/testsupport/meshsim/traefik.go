package meshsim

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// traefikObjects are the IngressRoutes, TraefikServices and Middlewares of one namespace.
type traefikObjects []map[string]any

func (all traefikObjects) spec(kind, name string) tree {
	for _, object := range all {
		if tree(object).str("kind") == kind && tree(object).at("metadata").str("name") == name {
			return tree(object).at("spec")
		}
	}
	return nil
}

// Traefik routes a request as Traefik 3.7 does. It is an error if two routes of one priority take it, since
// either could win. A route that names an object which is missing leads nowhere.
func Traefik(objects []map[string]any, r Request) (out Outcome, _ error) {
	r, all := r.withDefaults(), traefikObjects(objects)
	var taking []tree
	for _, object := range all {
		routes := tree(object).at("spec").list("routes")
		for i, route := range routes {
			expression, err := parser.ParseExpr(route.str("match"))
			if err != nil {
				return out, fmt.Errorf("rule %s: %w", route.str("match"), err)
			}
			replaced := slices.ContainsFunc(routes[i+1:], func(later tree) bool { return later.str("match") == route.str("match") })
			if meetsRule(expression, r) && !replaced {
				taking = append(taking, route)
			}
		}
	}
	priority := func(route tree) float64 { return cmp.Or(route.num("priority", 0), float64(len(route.str("match")))) }
	slices.SortStableFunc(taking, func(a, b tree) int { return cmp.Compare(priority(b), priority(a)) })
	switch {
	case len(taking) == 0:
		return out, nil
	case len(taking) > 1 && priority(taking[0]) == priority(taking[1]):
		return out, fmt.Errorf("%s and %s both take the request", taking[0].str("match"), taking[1].str("match"))
	}
	route := taking[0]
	out = Outcome{Matched: true, Route: route}
	services := route.list("services")
	if len(services) == 1 {
		out.follow(all, services[0], 100, r)
	} else {
		out.split(all, route, 100, r)
	}
	for _, ref := range route.list("middlewares") {
		spec := all.spec("Middleware", ref.str("name"))
		if spec == nil && !strings.Contains(ref.str("name"), "@") {
			out.Matched = false
		}
		for i := range out.Destinations {
			d := &out.Destinations[i]
			d.setHeaders(d.RequestHeaders, spec.at("headers").stringMap("customRequestHeaders"))
			d.setHeaders(d.ResponseHeaders, spec.at("headers").stringMap("customResponseHeaders"))
		}
	}
	if !out.Matched {
		return Outcome{}, nil
	}
	return out, nil
}

func (d *Destination) setHeaders(headers, values map[string]string) {
	for name, value := range values {
		if value == "" {
			d.Removed = append(d.Removed, strings.ToLower(name))
		} else {
			headers[strings.ToLower(name)] = value
		}
	}
	slices.Sort(d.Removed)
}

// follow adds where a percentage of the requests goes through one entry.
func (out *Outcome) follow(all traefikObjects, entry tree, percent float64, r Request) {
	if entry.str("kind") != "TraefikService" {
		out.Needs = append(out.Needs, entry.str("name"))
		if percent > 0 {
			out.Destinations = append(out.Destinations, Destination{
				Service: entry.str("name"), Port: int(entry.num("port", 0)), Percent: percent, RequestHeaders: map[string]string{}, ResponseHeaders: map[string]string{},
			})
		}
		return
	}
	switch spec := all.spec("TraefikService", entry.str("name")); {
	case spec.has("weighted"):
		out.split(all, spec.at("weighted"), percent, r)
	case spec.has("mirroring"):
		out.follow(all, spec.at("mirroring"), percent, r)
		for _, mirror := range spec.at("mirroring").list("mirrors") {
			out.Needs = append(out.Needs, mirror.str("name"))
			if share := mirror.num("percent", 0); share > 0 {
				out.Mirrors = append(out.Mirrors, Destination{Service: mirror.str("name"), Port: int(mirror.num("port", 0)), Percent: share})
			}
		}
	default:
		out.Matched = false
	}
}

// split gives a visitor whose cookie names an entry that has weight to that entry, and any other a cookie.
func (out *Outcome) split(all traefikObjects, weighted tree, percent float64, r Request) {
	entries, cookie := weighted.list("services"), weighted.at("sticky", "cookie")
	pin := func(entry tree) string { return cookie.str("name") + "=on-" + entry.str("name") }
	pinned := slices.IndexFunc(entries, func(entry tree) bool {
		return cookie != nil && entry.num("weight", 1) > 0 && slices.Contains(strings.Split(r.Headers["cookie"], "; "), pin(entry))
	})
	weights, total := make([]float64, len(entries)), 0.0
	for i, entry := range entries {
		if pinned < 0 || pinned == i {
			weights[i] = entry.num("weight", 1)
		}
		total += weights[i]
	}
	for i, entry := range entries {
		first := len(out.Destinations)
		out.follow(all, entry, percent*weights[i]/max(total, 1), r)
		for _, d := range out.Destinations[first:] {
			if cookie != nil && pinned < 0 {
				d.ResponseHeaders["set-cookie"] = pin(entry) + cookieAttributes(cookie)
			}
		}
	}
}

func cookieAttributes(cookie tree) string {
	text := "; Path=" + cmp.Or(cookie.str("path"), "/")
	if cookie.has("domain") {
		text += "; Domain=" + cookie.str("domain")
	}
	if cookie.has("maxAge") {
		text += fmt.Sprintf("; Max-Age=%.0f", cookie.num("maxAge", 0))
	}
	if cookie["httpOnly"] == true {
		text += "; HttpOnly"
	}
	if cookie["secure"] == true {
		text += "; Secure"
	}
	if sameSite := map[string]string{"lax": "Lax", "strict": "Strict", "none": "None"}[cookie.str("sameSite")]; sameSite != "" {
		text += "; SameSite=" + sameSite
	}
	return text
}

func meetsRule(expression ast.Expr, r Request) bool {
	switch e := ast.Unparen(expression).(type) {
	case *ast.UnaryExpr:
		return !meetsRule(e.X, r)
	case *ast.BinaryExpr:
		if e.Op == token.LOR {
			return meetsRule(e.X, r) || meetsRule(e.Y, r)
		}
		return meetsRule(e.X, r) && meetsRule(e.Y, r)
	case *ast.CallExpr:
		var args []string
		for _, arg := range e.Args {
			text, _ := strconv.Unquote(arg.(*ast.BasicLit).Value)
			args = append(args, text)
		}
		return meetsMatcher(e.Fun.(*ast.Ident).Name, args, r)
	}
	return false
}

func meetsMatcher(name string, args []string, r Request) bool {
	subject, isPattern := strings.CutSuffix(name, "Regexp")
	got, sent := map[string]string{"Host": r.Host, "Path": r.Path, "PathPrefix": r.Path, "Method": r.Method}[subject]
	switch subject {
	case "Header":
		got, sent = r.Headers[strings.ToLower(args[0])]
	case "Query":
		got, sent = r.Query[args[0]]
	}
	want := args[len(args)-1]
	if isPattern {
		found, _ := regexp.MatchString(want, got)
		return sent && found
	}
	return sent && (got == want || subject == "PathPrefix" && strings.HasPrefix(got, want))
}
