package match

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router"
)

// maxCookies bounds the cookies of one match. They may come in any order, and RE2 has no
// lookahead, so the pattern lists every order.
const maxCookies = 3

// foldCookies turns a match's cookies into a regex on their header, which is all that proxies
// can test. It changes the match's Headers, whose names must be in lower case. If no request can meet the match, ok is false.
func foldCookies(m router.Match) (_ router.Match, ok bool, err error) {
	cookies := m.Cookies
	m.Cookies = nil
	if len(cookies) == 0 {
		return m, true, nil
	}
	if len(cookies) > maxCookies {
		return m, false, &router.Error{Kind: router.ErrUnsupported,
			Message: fmt.Sprintf("one condition would test %d cookies, and the limit is %d", len(cookies), maxCookies)}
	}
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(cookies)) {
		value, err := cookieValuePattern(cookies[name])
		if err != nil {
			return m, false, err
		}
		pairs = append(pairs, regexp.QuoteMeta(name)+"="+value)
	}
	// The anchors are for a proxy that searches rather than matches.
	test, ok, err := Intersect(m.Headers["cookie"], router.StringMatch{Regex: `^(?:.*; *)?` + inAnyOrder(pairs) + `(?:;.*)?$`})
	m.Headers = put(m.Headers, "cookie", test)
	return m, ok, err
}

func inAnyOrder(pairs []string) string {
	if len(pairs) == 1 {
		return pairs[0]
	}
	orders := make([]string, len(pairs))
	for i, first := range pairs {
		orders[i] = first + `(?:;.*)?; *` + inAnyOrder(slices.Concat(pairs[:i], pairs[i+1:]))
	}
	return "(?:" + strings.Join(orders, "|") + ")"
}

func cookieValuePattern(test router.StringMatch) (string, error) {
	switch {
	case test.Exact != "":
		return regexp.QuoteMeta(test.Exact), nil
	case test.Regex == "":
		return regexp.QuoteMeta(test.Prefix) + "[^;]*", nil
	}
	tree, err := syntax.Parse(test.Regex, syntax.Perl)
	if err != nil {
		return "", &router.Error{Kind: router.ErrInvalid, Cause: err}
	}
	if !confine(tree, ';', true, true) {
		return "", &router.Error{Kind: router.ErrUnsupported,
			Message: fmt.Sprintf("the cookie regex %q has a semicolon, or an anchor that is not at its edge", test.Regex)}
	}
	return "(?:" + tree.String() + ")", nil
}

// WithinPath returns a pattern that matches what one for a whole path does, and never runs on into the query.
func WithinPath(pattern string) (_ string, ok bool) {
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil || !confine(tree, '?', true, true) {
		return "", false
	}
	return "(?:" + tree.String() + ")", true
}

// confine rewrites a pattern, in place, so that it cannot run on past a separator, and reports
// whether it could. first and last say whether it is at an edge of the whole pattern, where an
// anchor can be dropped.
func confine(tree *syntax.Regexp, separator rune, first, last bool) bool {
	switch tree.Op {
	case syntax.OpBeginText, syntax.OpBeginLine:
		*tree = syntax.Regexp{Op: syntax.OpEmptyMatch}
		return first
	case syntax.OpEndText, syntax.OpEndLine:
		*tree = syntax.Regexp{Op: syntax.OpEmptyMatch}
		return last
	case syntax.OpLiteral:
		return !slices.Contains(tree.Rune, separator)
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		tree.Op, tree.Rune = syntax.OpCharClass, without(separator, []rune{0, unicode.MaxRune})
	case syntax.OpCharClass:
		tree.Rune = without(separator, tree.Rune)
	case syntax.OpStar, syntax.OpPlus, syntax.OpRepeat:
		first, last = false, false
	}
	for i, sub := range tree.Sub {
		inRow := tree.Op == syntax.OpConcat
		if !confine(sub, separator, first && (!inRow || i == 0), last && (!inRow || i == len(tree.Sub)-1)) {
			return false
		}
	}
	return true
}

func without(separator rune, ranges []rune) (out []rune) {
	for bounds := range slices.Chunk(ranges, 2) {
		if low, high := bounds[0], min(bounds[1], separator-1); low <= high {
			out = append(out, low, high)
		}
		if low, high := max(bounds[0], separator+1), bounds[1]; low <= high {
			out = append(out, low, high)
		}
	}
	return out
}

// stickyValue is the cookie value that keeps a visitor on backends[index]. It is a digest of every
// backend, so that a new revision makes all earlier cookies void. Browsers store it.
func stickyValue(backends []router.Backend, index int) string {
	h := jsontree.Seed
	for _, b := range backends {
		h = h.Text(b.Service).Labels(b.Revision)
	}
	return h.Uint(uint64(index)).Short(10)
}

// SetCookie returns the value of the set-cookie header that keeps a visitor on backends[index].
func SetCookie(sticky router.Sticky, backends []router.Backend, index int) string {
	cookie := sticky.Cookie + "=" + stickyValue(backends, index) + "; Path=" + cmp.Or(sticky.Path, "/") + "; HttpOnly"
	if sticky.MaxAgeSeconds > 0 {
		cookie += fmt.Sprintf("; Max-Age=%d", sticky.MaxAgeSeconds)
	}
	if sticky.IsSecure() {
		cookie += "; Secure"
	}
	if sticky.SameSite != "" {
		cookie += "; SameSite=" + sticky.SameSite
	}
	if sticky.Domain != "" {
		cookie += "; Domain=" + sticky.Domain
	}
	return cookie
}
