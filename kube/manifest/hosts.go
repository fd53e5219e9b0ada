package manifest

import (
	"cmp"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/jsontree"
)

// HostsOf returns those that a VirtualService, a route of Gateway API, an Ingress or an IngressRoute serves, or nil if that may be any.
func HostsOf(route jsontree.Tree) (hosts []string) {
	for _, host := range slices.Concat(jsontree.List(route, "spec", "hosts"), jsontree.List(route, "spec", "hostnames")) {
		hosts = append(hosts, jsontree.String(host))
	}
	for _, rule := range jsontree.List(route, "spec", "rules") {
		if jsontree.Get(rule, "http") != nil {
			hosts = append(hosts, cmp.Or(jsontree.String(rule, "host"), "*"))
		}
	}
	aliases := jsontree.String(route, "metadata", "annotations", "nginx.ingress.kubernetes.io/server-alias")
	hosts = append(hosts, strings.Fields(strings.ReplaceAll(aliases, ",", " "))...)
	for _, item := range jsontree.List(route, "spec", "routes") {
		// Only a rule of Traefik's that begins with its one host is understood.
		rule := strings.TrimLeft(jsontree.String(item, "match"), "( ")
		host, _, _ := strings.Cut(strings.TrimPrefix(rule, "Host("), ")")
		if !strings.HasPrefix(rule, "Host(") || strings.Contains(rule, "||") || strings.ContainsAny(host, `,{\`) {
			return nil
		}
		hosts = append(hosts, strings.ToLower(strings.Trim(host, "`\" ")))
	}
	return hosts
}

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
