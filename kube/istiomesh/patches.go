package istiomesh

import (
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/internal/attachment"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube/manifest"
	"github.com/trafficshift/trafficshift/router"
)

// EnvoyChanges are the requests that a shift moves to other routes and clusters of Envoy's.
type EnvoyChanges struct {
	Routes   []EnvoyRoute
	Clusters []ClusterChange
}

// ClusterChange says that some of one cluster's requests are to go to another.
type ClusterChange struct{ From, To EnvoyCluster }

// EnvoyCluster is a Service or a subset, as Istio gives it to Envoy.
type EnvoyCluster struct {
	// Host may stop short of the cluster's domain. Name is for messages.
	Host, Subset, Name string
}

// anySubset stands for a Service and all its subsets.
const anySubset = "*"

// ClonedClusters returns the changes that some clones make.
func ClonedClusters(namespace string, clones []router.Backend) (changes []ClusterChange) {
	cluster := func(service string) EnvoyCluster {
		return EnvoyCluster{service + "." + namespace + ".svc.", anySubset, "Service " + service}
	}
	for _, clone := range clones {
		changes = append(changes, ClusterChange{cluster(clone.CloneOf), cluster(clone.Service)})
	}
	return changes
}

// checkFilter refuses changes that would take requests away from one of a filter's patches.
func checkFilter(filter attachment.Policy, changes EnvoyChanges, ignored attachment.Ignored) error {
	matches := outboundMatches(filter)
	for _, route := range changes.Routes {
		for _, match := range matches {
			vhost := jsontree.Map(match, "routeConfiguration", "vhost")
			if name := jsontree.String(vhost, "route", "name"); name != "" && route.HasName(name) && route.isServedOn(jsontree.String(vhost, "name")) {
				return ignored.Refusal(filter, "it patches the route %q by name, and a match would move requests to a route of another name", name)
			}
		}
	}
	for _, change := range changes.Clusters {
		patchesOnly := func(one, other EnvoyCluster) bool {
			return slices.ContainsFunc(matches, func(match jsontree.Tree) bool { return one.meets(match) && !other.meets(match) })
		}
		if patchesOnly(change.From, change.To) && !patchesOnly(change.To, change.From) {
			return ignored.Refusal(filter, "it patches the clusters of %s and not those of %s; add a patch for that", change.From.Name, change.To.Name)
		}
	}
	return nil
}

// meets reports whether a patch applies to the cluster. Its name is "outbound|port|subset|host", and overrules the other fields.
func (c EnvoyCluster) meets(match jsontree.Tree) bool {
	host, subset := jsontree.String(match, "cluster", "service"), jsontree.String(match, "cluster", "subset")
	if name := jsontree.String(match, "cluster", "name"); name != "" {
		parts := strings.Split(name, "|")
		return len(parts) == 4 && c.hasHost(parts[3]) && (c.Subset == anySubset || c.Subset == parts[2])
	}
	return (host == "" || c.hasHost(host)) && (subset == "" || c.Subset == anySubset || c.Subset == subset)
}

func (c EnvoyCluster) hasHost(host string) bool {
	return host == c.Host || strings.HasSuffix(c.Host, ".") && strings.HasPrefix(host, c.Host)
}

// EnvoyRoute is one of the user's routes, as Istio gives it to Envoy.
type EnvoyRoute struct {
	// HasName reports whether Envoy may know it by a name.
	HasName func(name string) bool
	// Hosts are those that it is served on, in full. If there are none, it may be any.
	Hosts []string
}

// outboundMatches returns the match of each of a filter's patches that can apply to a client's proxy or a gateway.
func outboundMatches(filter attachment.Policy) (matches []jsontree.Tree) {
	for _, patch := range jsontree.List(filter.Body, "spec", "configPatches") {
		if jsontree.String(patch, "match", "context") != "SIDECAR_INBOUND" {
			matches = append(matches, jsontree.Map(patch, "match"))
		}
	}
	return matches
}

// isServedOn takes a virtual host's name, which is a host and a port, or "" for all.
func (r EnvoyRoute) isServedOn(vhost string) bool {
	host, _, _ := strings.Cut(vhost, ":")
	return host == "" || len(r.Hosts) == 0 || slices.ContainsFunc(r.Hosts, func(own string) bool { return manifest.CoversHost(own, host) })
}
