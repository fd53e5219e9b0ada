package traefik

import (
	"cmp"
	"context"
	"slices"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/manifest"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router/driver"
)

// The sections of an IngressRoute and of a TraefikService. Records store a digest of each.
const (
	sectionRoutes   = "routes"
	sectionWeighted = "weighted"
)

// itemsOf returns what has a list of services: the routes of an IngressRoute, or a TraefikService's split.
func itemsOf(body kube.Tree) []any {
	if weighted := jsontree.Map(body, "spec", sectionWeighted); weighted != nil {
		return []any{weighted}
	}
	return jsontree.List(body, "spec", sectionRoutes)
}

// matchOf identifies a route. That of a TraefikService has no rule, and is 0.
func matchOf(item any) uint64 {
	rule := jsontree.String(item, "match")
	if _, digest, isCopy := readMark(rule); isCopy || rule == "" {
		return digest
	}
	return uint64(jsontree.Seed.Text(rule))
}

func listOf(item any) manifest.Targets {
	list := manifest.Targets{Route: matchOf(item)}
	for _, entry := range jsontree.List(item, "services") {
		list.Entries = append(list.Entries, manifest.Entry{Name: jsontree.String(entry, "name"), Value: jsontree.Map(entry)})
	}
	return list
}

func (d dialect) Routes(ctx context.Context, view kube.View, object *kube.Object) (routes []driver.Route, _ error) {
	notes := manifest.ReadEdits(object.Body)
	items, err := readItems(ctx, view, object, &notes)
	if err != nil {
		return nil, err
	}
	home := object.Ref.Namespace
	if object.Ref.Kind == kindService {
		return d.routesOfService(object, listsOf(items)), nil
	}
	for i, item := range items {
		route := driver.Route{Section: sectionRoutes, Index: i, Match: item.list.Route, Targets: d.targets(item.list, home), InPlace: item.inPlace}
		route.Name, _, _ = readMark(jsontree.String(item.plain, "match"))
		for at := len(route.Targets) - item.onlyInCompanion; at < len(route.Targets); at++ {
			route.Targets[at].ByCompanion = true
		}
		for _, mirror := range item.mirrors {
			route.Mirrors = append(route.Mirrors, driver.Mirror{Target: d.target(jsontree.Map(mirror), home), Percent: float64(jsontree.Int(mirror, "percent")), Added: true})
		}
		routes = append(routes, route)
	}
	return routes, nil
}

func (d dialect) routesOfService(object *kube.Object, lists []manifest.Targets) []driver.Route {
	home := object.Ref.Namespace
	if len(lists) == 1 {
		targets := d.targets(lists[0], home)
		// Unlike an IngressRoute, a TraefikService gives nothing to a lone entry of weight 0.
		if len(targets) != 1 || targets[0].Weight != 0 {
			return []driver.Route{{Section: sectionWeighted, Targets: targets}}
		}
	}
	// There is nothing to shift. As mirrors, its Services still keep a clone from being deleted.
	route := driver.Route{Section: "services", WhyNoTargets: "only a weighted TraefikService that gives some Service a weight can be shifted"}
	for _, entry := range entriesIn(object.Body["spec"]) {
		route.Mirrors = append(route.Mirrors, driver.Mirror{Target: d.target(entry, home)})
	}
	return []driver.Route{route}
}

func (d dialect) targets(list manifest.Targets, home string) (targets []driver.Target) {
	for _, e := range list.Entries {
		target := d.target(e.Value, home)
		switch {
		case e.Omitted:
			target.Omitted, target.Required, target.Weight = true, false, 0
		case target.Weight == driver.NoWeight && len(list.Entries) > 1:
			target.Weight = 1 // That is Traefik's default. The engine would count it as 0.
		}
		targets = append(targets, target)
	}
	return targets
}

func (d dialect) target(entry kube.Tree, home string) driver.Target {
	target := driver.Target{Weight: driver.NoWeight, Required: true, PortName: jsontree.String(entry, "port")}
	target.Settings = manifest.Settings(entry, "name", "port", "weight", "healthCheck")
	if entry["weight"] != nil {
		target.Weight = jsontree.Int(entry, "weight")
	}
	target.Backend.Service, target.Backend.Port = jsontree.String(entry, "name"), int32(jsontree.Int(entry, "port"))
	kind, namespace := cmp.Or(jsontree.String(entry, "kind"), "Service"), cmp.Or(jsontree.String(entry, "namespace"), home)
	if kind != "Service" || namespace != d.Namespace {
		target.Backend.Service = kind + "/" + namespace + "/" + target.Backend.Service
	}
	return target
}

// entriesIn returns all that has a name in a spec, whatever the type of its TraefikService.
func entriesIn(value any) (entries []kube.Tree) {
	for _, item := range jsontree.List(value) {
		entries = append(entries, entriesIn(item)...)
	}
	tree := jsontree.Map(value)
	if jsontree.String(tree, "name") != "" {
		entries = append(entries, tree)
	}
	for _, key := range []string{sectionRoutes, sectionWeighted, "mirroring", "highestRandomWeight", "failover", "services", "mirrors", "service", "fallback"} {
		if tree[key] != nil {
			entries = append(entries, entriesIn(tree[key])...)
		}
	}
	return entries
}

func (dialect) MayLeadTo(body kube.Tree, service string) bool {
	mayHaveCompanions := jsontree.Get(body, "metadata", "labels", ownership.ClaimedLabel) != nil
	return mayHaveCompanions || slices.ContainsFunc(entriesIn(body["spec"]), func(entry kube.Tree) bool { return entry["name"] == service })
}
