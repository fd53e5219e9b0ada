package attachment

import (
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router"
)

// EnvoyFilterKind is the kind of Istio's patches to a proxy's configuration.
const EnvoyFilterKind = "EnvoyFilter"

// EnvoyRoute is one of the user's routes, as Istio gives it to Envoy.
type EnvoyRoute struct {
	// HasName reports whether Envoy may know it by a name.
	HasName func(name string) bool
	// Hosts are those that it is served on, in full. If there are none, it may be any.
	Hosts []string
}

// outboundMatches returns the match of each of a filter's patches that can apply to a client's proxy or a gateway.
func outboundMatches(filter Policy) (matches []jsontree.Tree) {
	for _, patch := range jsontree.List(filter.Body, "spec", "configPatches") {
		if jsontree.String(patch, "match", "context") != "SIDECAR_INBOUND" {
			matches = append(matches, jsontree.Map(patch, "match"))
		}
	}
	return matches
}

// CheckEnvoyRoute refuses to copy a route that an EnvoyFilter patches by its name.
func CheckEnvoyRoute(filters []Policy, route EnvoyRoute, ignored Ignored) error {
	for _, filter := range filters {
		for _, match := range outboundMatches(filter) {
			vhost := jsontree.Map(match, "routeConfiguration", "vhost")
			name := jsontree.String(vhost, "route", "name")
			if name == "" || !route.HasName(name) || !route.isServedOn(jsontree.String(vhost, "name")) {
				continue
			}
			const text = "it patches the route %q by name, and a match, a mirror, a header edit or stickiness would move requests to a route of another name"
			if err := ignored.refusal(filter.Ref, text, name); err != nil {
				return err
			}
		}
	}
	return nil
}

// isServedOn takes a virtual host's name, which is a host and a port, or "" for all.
func (r EnvoyRoute) isServedOn(vhost string) bool {
	host, _, _ := strings.Cut(vhost, ":")
	return host == "" || len(r.Hosts) == 0 || slices.ContainsFunc(r.Hosts, func(own string) bool {
		suffix, wild := strings.CutPrefix(own, "*")
		return own == host || wild && strings.HasSuffix(host, suffix)
	})
}

// CheckEnvoyCluster refuses to clone a Service whose clusters an EnvoyFilter patches, unless it patches the clone's too.
func CheckEnvoyCluster(filters []Policy, namespace string, clone router.Backend, ignored Ignored) error {
	for _, filter := range filters {
		patches := func(service string) bool {
			host := service + "." + namespace + ".svc."
			return slices.ContainsFunc(outboundMatches(filter), func(match jsontree.Tree) bool {
				cluster := jsontree.Map(match, "cluster")
				return strings.HasPrefix(jsontree.String(cluster, "service"), host) || strings.Contains(jsontree.String(cluster, "name"), "|"+host)
			})
		}
		if !patches(clone.CloneOf) || patches(clone.Service) {
			continue
		}
		if err := ignored.refusal(filter.Ref, "it patches the clusters of Service %s and not those of its clone; add a patch for %s", clone.CloneOf, clone.Service); err != nil {
			return err
		}
	}
	return nil
}
