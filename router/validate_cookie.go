package router

import (
	"slices"
	"strings"
)

const (
	lowerCase = "abcdefghijklmnopqrstuvwxyz"
	upperCase = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	digits    = "0123456789"
)

// validate allows nothing that could end an attribute, begin another, or be read by a proxy as a variable.
// It also refuses what browsers would drop the cookie for.
func (s *Sticky) validate() *Error {
	switch {
	case s == nil:
		return nil
	case !isToken(s.Cookie):
		return invalid("Cookie", "%q is not a cookie name", s.Cookie)
	case s.MaxAgeSeconds < 0:
		return invalid("MaxAgeSeconds", "it is negative")
	case !slices.Contains([]string{"", "Strict", "Lax", "None"}, s.SameSite):
		return invalid("SameSite", "%q is not Strict, Lax or None", s.SameSite)
	case s.SameSite == "None" && !s.IsSecure():
		return invalid("SameSite", "browsers accept None only with Secure")
	case s.Domain != "" && !isHostname(strings.TrimPrefix(s.Domain, ".")):
		return invalid("Domain", "%q is not a DNS name in lower case", s.Domain)
	case s.Path != "" && (s.Path[0] != '/' || !consistsOf(s.Path, lowerCase+upperCase+digits+"/-._~")):
		return invalid("Path", "%q must begin with /, and may hold only letters, digits and /-._~", s.Path)
	case strings.HasPrefix(s.Cookie, "__Host-") && (s.Domain != "" || len(s.Path) > 1):
		return invalid("Cookie", "browsers accept a __Host- cookie only without a Domain, and for the Path /")
	}
	return text(s.Path).under("Path")
}

func consistsOf(value, characters string) bool { return strings.Trim(value, characters) == "" }

func isDNSLabel(label string) bool {
	return label != "" && len(label) <= 63 && consistsOf(label, lowerCase+digits+"-") && strings.Trim(label, "-") == label
}

func isHostname(name string) bool {
	return len(name) <= 253 && !slices.ContainsFunc(strings.Split(name, "."), func(label string) bool { return !isDNSLabel(label) })
}
