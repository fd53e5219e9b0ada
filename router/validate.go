package router

import (
	"fmt"
	"maps"
	"math"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Limits on a Traffic. Past them, Validate returns ErrUnsupported.
const (
	maxCanaries = 16
	maxMatches  = 32 // in one list
	maxEntries  = 16 // in one map of conditions, labels or header edits
	maxText     = 1024
	// maxPatternText bounds the time that parsing takes. No record has room for more.
	maxPatternText = 256 << 10
)

// Validate checks what holds on every provider. Router.Validate calls it, and then checks
// what its own provider can do.
func (t Traffic) Validate() error {
	if len(t.Canaries) > maxCanaries {
		return tooMany(len(t.Canaries), maxCanaries).under("Canaries")
	}
	if size := t.patternText(); size > maxPatternText {
		return &Error{Kind: ErrUnsupported, Field: "Canaries", Message: fmt.Sprintf("their regexes take %d bytes to store, and the limit is %d", size, maxPatternText)}
	}
	if err := t.Stable.validate(); err != nil {
		return err.under("Stable")
	}
	var total float64
	matchedMirrors := 0
	for i, canary := range t.Canaries {
		err := first(canary.validate(), distinct(canary.Backend(), t.Stable))
		for _, earlier := range t.Canaries[:i] {
			err = first(err, distinct(canary.Backend(), earlier.Backend()))
		}
		if canary.Mirror != nil && len(canary.Mirror.Match) > 0 {
			if matchedMirrors++; matchedMirrors > 1 {
				err = first(err, &Error{Kind: ErrUnsupported, Field: "Mirror.Match", Message: "only one canary may mirror by match"})
			}
		}
		if err != nil {
			return err.under(fmt.Sprintf("Canaries[%d]", i))
		}
		total += canary.Percent
	}
	if total > 100+1e-9 {
		return invalid("Canaries", "their Percent adds up to %v, which is more than 100", total)
	}
	if err := t.Sticky.validate(); err != nil {
		return err.under("Sticky")
	}
	return nil
}

// patternText returns the least that the Traffic's regexes take in JSON.
func (t Traffic) patternText() (size int) {
	add := func(test StringMatch) {
		if test.Regex != "" {
			size += len(test.Regex) + len(`"":{"regex":""}`)
		}
	}
	for _, c := range t.Canaries {
		lists := [2][]Match{c.Match}
		if c.Mirror != nil {
			lists[1] = c.Mirror.Match
		}
		for _, m := range slices.Concat(lists[:]...) {
			if m.Path != nil {
				add(*m.Path)
			}
			for _, tests := range [...]map[string]StringMatch{m.Headers, m.Cookies, m.Query} {
				for _, test := range tests {
					add(test)
				}
			}
		}
	}
	return size
}

func (b Backend) validate() *Error {
	switch {
	case b.Service == "":
		return invalid("Service", "it is empty")
	case !consistsOf(b.Kind, lowerCase+upperCase+digits):
		return invalid("Kind", "%q is not a kind", b.Kind)
	case b.Namespace != "" && !isDNSLabel(b.Namespace):
		return invalid("Namespace", "%q is not a namespace", b.Namespace)
	case b.Port < 0 || b.Port > math.MaxUint16:
		return invalid("Port", "%d is not a port", b.Port)
	case b.CloneOf != "" && len(b.Revision) == 0:
		return invalid("Revision", "a clone needs one, or it would select the same pods as %q", b.CloneOf)
	case b.CloneOf == b.Service:
		return invalid("CloneOf", "a Service cannot be a clone of itself")
	}
	return first(text(b.Service).under("Service"), labels(b.Revision).under("Revision"))
}

func distinct(b, other Backend) *Error {
	if !b.sameService(other) {
		return nil
	}
	switch {
	case contains(b.Revision, other.Revision) || contains(other.Revision, b.Revision):
		return invalid("Service", "%s and %s overlap; two backends on one Service need Revisions that tell their pods apart", other, b)
	case b.Pin || other.Pin:
		return invalid("Pin", "Service %q is shared by two backends, so it cannot be pinned", b.Service)
	case b.CloneOf != "" || other.CloneOf != "":
		return invalid("CloneOf", "Service %q is shared by two backends, so it cannot be a clone", b.Service)
	}
	return nil
}

func contains(all, some map[string]string) bool {
	for key, value := range some {
		if got, ok := all[key]; !ok || got != value {
			return false
		}
	}
	return true
}

func (c Canary) validate() *Error {
	err := first(c.Backend().validate(), percent(c.Percent).under("Percent"), matches("Match", c.Match),
		c.RequestHeaders.validate(true).under("RequestHeaders"), c.ResponseHeaders.validate(false).under("ResponseHeaders"))
	if host := c.Host(); host != "" && !isHostname(host) {
		err = first(err, invalid("RequestHeaders.Set", "the Host %q is not a DNS name in lower case, without a port", host))
	}
	if c.MatchPercent != nil {
		if len(c.Match) == 0 {
			err = first(err, invalid("MatchPercent", "it needs a Match"))
		}
		err = first(err, percent(*c.MatchPercent).under("MatchPercent"))
	}
	if c.Mirror != nil {
		err = first(err, percent(c.Mirror.Percent).under("Mirror.Percent"), matches("Mirror.Match", c.Mirror.Match))
	}
	return err
}

func percent(p float64) *Error {
	switch {
	case !(p >= 0 && p <= 100):
		return invalid("", "%v is not between 0 and 100", p)
	case math.Abs(p*100-math.Round(p*100)) > 1e-6 || p > 0 && p < 0.005:
		return &Error{Kind: ErrUnsupported, Message: fmt.Sprintf("%v is not a multiple of 0.01", p)}
	}
	return nil
}

func matches(field string, list []Match) *Error {
	if len(list) > maxMatches {
		return tooMany(len(list), maxMatches).under(field)
	}
	for i, match := range list {
		if err := match.validate(); err != nil {
			return err.under(fmt.Sprintf("%s[%d]", field, i))
		}
	}
	return nil
}

func (m Match) validate() *Error {
	if len(m.Headers)+len(m.Cookies)+len(m.Query)+len(m.SourceLabels) == 0 && m.Path == nil && m.Method == "" {
		return invalid("", "it has no condition")
	}
	err := first(
		entries(m.Headers, isToken, StringMatch.validate).under("Headers"),
		unique(slices.Sorted(maps.Keys(m.Headers))).under("Headers"),
		entries(m.Cookies, isToken, StringMatch.validateCookie).under("Cookies"),
		entries(m.Query, isName, StringMatch.validate).under("Query"),
		labels(m.SourceLabels).under("SourceLabels"))
	if m.Path != nil {
		err = first(err, m.Path.validate().under("Path"))
		if m.Path.Regex == "" && !strings.HasPrefix(m.Path.Exact+m.Path.Prefix, "/") {
			err = first(err, invalid("Path", "it needs a Regex, or an Exact or Prefix that starts with /"))
		}
	}
	if m.Method != "" && (!isToken(m.Method) || m.Method != strings.ToUpper(m.Method)) {
		err = first(err, invalid("Method", "%q is not an HTTP method in upper case", m.Method))
	}
	return err
}

func (s StringMatch) validate() *Error {
	set := 0
	for _, isSet := range [...]bool{s.Exact != "", s.Prefix != "", s.Regex != "", s.Present} {
		if isSet {
			set++
		}
	}
	if set != 1 {
		return invalid("", "exactly one of Exact, Prefix, Regex and Present must be set")
	}
	if err := text(s.Exact + s.Prefix + s.Regex); err != nil || s.Regex == "" {
		return err
	}
	// Providers wrap it in a group, which an open \Q would swallow.
	for _, pattern := range []string{s.Regex, "(?:" + s.Regex + ")"} {
		if _, err := syntax.Parse(pattern, syntax.Perl); err != nil {
			return &Error{Kind: ErrInvalid, Field: "Regex", Cause: err}
		}
	}
	return nil
}

func (s StringMatch) validateCookie() *Error {
	if strings.Contains(s.Exact+s.Prefix, ";") {
		return invalid("", "a cookie's value cannot hold a semicolon")
	}
	return s.validate()
}

func (e HeaderEdits) validate(maySetHost bool) *Error {
	if e.IsZero() {
		return nil
	}
	editable := func(name string) bool { return isToken(name) && !strings.EqualFold(name, "host") }
	settable := func(name string) bool { return editable(name) || maySetHost && isToken(name) }
	value := func(value string) *Error {
		if value == "" {
			return invalid("", "it is empty")
		}
		return text(value)
	}
	removed := make(map[string]string, len(e.Remove))
	for _, name := range e.Remove {
		removed[name] = name
	}
	return first(entries(e.Set, settable, value).under("Set"), entries(e.Add, editable, value).under("Add"),
		entries(removed, editable, value).under("Remove"),
		unique(slices.Concat(slices.Sorted(maps.Keys(e.Set)), slices.Sorted(maps.Keys(e.Add)), e.Remove)))
}

func labels(values map[string]string) *Error { return entries(values, isName, text) }

// entries checks a map. Of several faults it reports the same one every time.
func entries[V any](values map[string]V, validKey func(string) bool, validValue func(V) *Error) *Error {
	if len(values) > maxEntries {
		return tooMany(len(values), maxEntries)
	}
	var found *Error
	var at string
	for key, value := range values {
		err := validValue(value)
		if !validKey(key) {
			err = invalid("", "the name is not allowed")
		}
		if err != nil && (found == nil || key < at) {
			found, at = err, key
		}
	}
	if found == nil {
		return nil
	}
	return found.under(fmt.Sprintf("[%q]", at))
}

func unique(headers []string) *Error {
	for i, name := range headers[:min(len(headers), 3*maxEntries)] {
		if slices.ContainsFunc(headers[:i], func(other string) bool { return strings.EqualFold(name, other) }) {
			return invalid("", "header %q appears twice", name)
		}
	}
	return nil
}

func text(value string) *Error {
	switch {
	case len(value) > maxText:
		return &Error{Kind: ErrUnsupported, Message: fmt.Sprintf("it has %d bytes, and the limit is %d", len(value), maxText)}
	case !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl):
		return invalid("", "%q has a line break, a control character or bytes that are not UTF-8", value)
	}
	return nil
}

func isName(name string) bool { return name != "" && text(name) == nil }

// isToken reports whether name is a token of RFC 9110.
func isToken(name string) bool {
	return name != "" && len(name) <= 256 && !strings.ContainsFunc(name, func(r rune) bool {
		return r <= ' ' || r >= unicode.MaxASCII || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r)
	})
}

func first(errs ...*Error) *Error {
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

func invalid(field, format string, args ...any) *Error {
	return &Error{Kind: ErrInvalid, Field: field, Message: fmt.Sprintf(format, args...)}
}

func tooMany(n, limit int) *Error {
	return &Error{Kind: ErrUnsupported, Message: fmt.Sprintf("it has %d entries, and the limit is %d", n, limit)}
}

// under puts e's field beneath parent. Paths are built on the way out, so that valid
// input pays nothing for them.
func (e *Error) under(parent string) *Error {
	if e == nil {
		return nil
	}
	if e.Field != "" && e.Field[0] != '[' {
		parent += "."
	}
	e.Field = parent + e.Field
	return e
}
