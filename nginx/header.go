package nginx

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

// By default ingress-nginx drops, with only a line in its log, an annotation that has any character
// beyond letters, digits and these.
const (
	plainPunctuation   = "-._~/:"
	patternPunctuation = plainPunctuation + `^$[](){}*+?|&=\`
)

// headerTest is the one condition that a canary Ingress can have. It has a value or a pattern.
type headerTest struct{ name, value, pattern string }

func headerTestIn(annotations map[string]string) headerTest {
	const key = canaryAnnotation + "-by-header"
	return headerTest{annotations[key], annotations[key+"-value"], annotations[key+"-pattern"]}
}

func (h headerTest) annotations() kube.Tree {
	annotations := kube.Tree{}
	for suffix, text := range map[string]string{"": h.name, "-value": h.value, "-pattern": h.pattern} {
		if text != "" {
			annotations[canaryAnnotation+"-by-header"+suffix] = text
		}
	}
	return annotations
}

// headerTestFor says in one test that a request meets any of the matches.
func headerTestFor(matches []router.Match) (h headerTest, err error) {
	var alternatives []string
	for _, m := range matches {
		for name, test := range m.Headers {
			if name = strings.ToLower(name); len(m.Headers) > 1 || h.name != "" && h.name != name {
				return h, unsupported(diff.Ref{}, "", "the canary annotations test one header only, or else cookies only")
			}
			if h.name = name; len(matches) == 1 && hasOnly(test.Exact, plainPunctuation) {
				h.value = test.Exact
			}
			alternatives = append(alternatives, patternFor(test))
		}
	}
	if !hasOnly(h.name, plainPunctuation) {
		return h, unsupported(diff.Ref{}, "", "the canary annotations cannot name the header %q", h.name)
	}
	if h.value == "" {
		h.pattern, err = inAllowedCharacters("^(?:" + strings.Join(alternatives, "|") + ")$")
	}
	return h, err
}

func patternFor(test router.StringMatch) string {
	switch {
	case test.Exact != "":
		return regexp.QuoteMeta(test.Exact)
	case test.Regex != "":
		return "(?:" + test.Regex + ")"
	}
	return regexp.QuoteMeta(test.Prefix) + ".*"
}

// inAllowedCharacters respells an RE2 pattern so that ingress-nginx accepts it, and PCRE reads it alike.
func inAllowedCharacters(pattern string) (string, error) {
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return "", &router.Error{Kind: router.ErrInvalid, Cause: err}
	}
	dropNames(tree) // The annotations cannot have the < and > around a group's name.
	// This comes before Simplify, which could write a large class out a thousand times.
	if printed := tree.String(); strings.Contains(printed, `\x{`) || strings.ContainsFunc(printed, func(r rune) bool { return r > unicode.MaxASCII }) {
		return "", unsupported(diff.Ref{}, "", "the canary annotations cannot test for characters beyond ASCII, as %q does", pattern)
	}
	// Simplify writes {1,3} out, and a comma that is syntax could not be escaped.
	tree = tree.Simplify()
	var out strings.Builder
	for _, r := range tree.String() {
		if hasOnly(string(r), patternPunctuation) {
			out.WriteRune(r)
		} else {
			fmt.Fprintf(&out, `\x%02x`, r)
		}
	}
	return out.String(), nil
}

func dropNames(tree *syntax.Regexp) {
	tree.Name = ""
	for _, sub := range tree.Sub {
		dropNames(sub)
	}
}

// hasOnly reports whether a text is made of ASCII letters, digits and the given punctuation.
func hasOnly(text, punctuation string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(punctuation, r)
	})
}
