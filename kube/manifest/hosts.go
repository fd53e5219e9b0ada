package manifest

import (
	"slices"
	"strings"
)

// CoversHost reports whether a host is a pattern, or is under its leading *.
func CoversHost(pattern, host string) bool {
	suffix, wild := strings.CutPrefix(pattern, "*")
	return pattern == host || wild && strings.HasSuffix(host, suffix)
}

// MayShareAHost reports whether one request could be for both lists of hosts. An empty list stands for any host.
func MayShareAHost(some, others []string) bool {
	return len(some) == 0 || len(others) == 0 || slices.ContainsFunc(some, func(a string) bool {
		return slices.ContainsFunc(others, func(b string) bool { return CoversHost(a, b) || CoversHost(b, a) })
	})
}
