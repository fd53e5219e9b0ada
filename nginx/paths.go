package nginx

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/manifest"
	"github.com/trafficshift/trafficshift/ownership"
)

// path is one path of one host of an Ingress.
type path struct {
	host string
	// rule and index say where it is in the Ingress.
	rule, index int
	item        kube.Tree
}

func pathsOf(ingress kube.Tree) (paths []path) {
	for r, rule := range jsontree.List(ingress, "spec", "rules") {
		for i, item := range jsontree.List(rule, "http", "paths") {
			paths = append(paths, path{jsontree.String(rule, "host"), r, i, jsontree.Map(item)})
		}
	}
	return paths
}

// digest is the same for a path and its canary. Records store it.
func (p path) digest() uint64 {
	return uint64(jsontree.Seed.Text(p.host).Text(jsontree.String(p.item, "path")).Text(jsontree.String(p.item, "pathType")))
}

func (p path) backend() kube.Tree { return jsontree.Map(p.item, "backend") }

func (p path) String() string { return p.host + cmp.Or(jsontree.String(p.item, "path"), "/") }

func serviceOf(backend kube.Tree) string { return jsontree.String(backend, "service", "name") }

// upstreamOf names what the controller attaches a split to. A port's name and its number are two upstreams.
func upstreamOf(backend kube.Tree) string {
	port := jsontree.Map(backend, "service", "port")
	return serviceOf(backend) + ":" + cmp.Or(jsontree.String(port, "name"), strconv.FormatInt(jsontree.Int(port, "number"), 10))
}

// backendsOf returns each path's backend, and before it the user's own if that has been replaced.
func backendsOf(ingress kube.Tree, paths []path) []manifest.Targets {
	lists := make([]manifest.Targets, len(paths))
	for i, p := range paths {
		lists[i] = manifest.Targets{Route: p.digest(), Entries: []manifest.Entry{{Name: serviceOf(p.backend()), Value: p.backend()}}}
	}
	return manifest.WithOmitted(ingress, lists)
}

func withBackend(ingress kube.Tree, p path, backend kube.Tree) kube.Tree {
	rules := slices.Clone(jsontree.List(ingress, "spec", "rules"))
	items := slices.Clone(jsontree.List(rules[p.rule], "http", "paths"))
	items[p.index] = jsontree.With(p.item, backend, "backend")
	rules[p.rule] = jsontree.With(jsontree.Map(rules[p.rule]), items, "http", "paths")
	return jsontree.With(ingress, rules, "spec", "rules")
}

func defaultBackendOf(ingress kube.Tree) kube.Tree {
	return jsontree.Map(ingress, "spec", "defaultBackend")
}

func (dialect) MayLeadTo(ingress kube.Tree, service string) bool {
	mayHaveCanary := jsontree.Get(ingress, "metadata", "labels", ownership.ClaimedLabel) != nil
	return mayHaveCanary || serviceOf(defaultBackendOf(ingress)) == service ||
		slices.ContainsFunc(pathsOf(ingress), func(p path) bool { return serviceOf(p.backend()) == service })
}

func (dialect) ForgetOmitted(ingress kube.Tree, paths []uint64) (kube.Tree, error) {
	return manifest.ForgetOmitted(ingress, backendsOf(ingress, pathsOf(ingress)), paths)
}
