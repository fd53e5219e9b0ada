package traefik

import (
	"cmp"
	"context"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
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

// servicesOf returns the services of each of itemsOf, with those that we have taken out back in place.
func servicesOf(body kube.Tree) []manifest.Targets {
	items := itemsOf(body)
	lists, users := make([]manifest.Targets, len(items)), make([]manifest.Targets, 0, len(items))
	for i, item := range items {
		if lists[i] = listOf(item); !isCopy(item) {
			users = append(users, lists[i])
		}
	}
	users = manifest.WithOmitted(body, users)
	for i, item := range items {
		if !isCopy(item) {
			lists[i], users = users[0], users[1:]
		}
	}
	return lists
}

func (d dialect) Routes(ctx context.Context, view *kube.View, object *kube.Object) (routes []driver.Route, err error) {
	home, lists := object.Ref.Namespace, servicesOf(object.Body)
	if object.Ref.Kind == kindService {
		return d.routesOfService(object, lists), nil
	}
	for i, item := range itemsOf(object.Body) {
		route := driver.Route{Section: sectionRoutes, Index: i, Match: lists[i].Route, Targets: d.targets(lists[i], home)}
		if route.Name, _, _ = readMark(jsontree.String(item, "match")); route.Name != "" {
			if route, err = d.throughCompanions(ctx, view, route, lists[i], home); err != nil {
				return nil, err
			}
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
	route := driver.Route{Section: "services"}
	for _, entry := range entriesIn(object.Body["spec"]) {
		route.Mirrors = append(route.Mirrors, driver.Mirror{Target: d.target(entry, home)})
	}
	return []driver.Route{route}
}

// throughCompanions returns a copy with the targets and mirrors of the TraefikServices that we made for it.
func (d dialect) throughCompanions(ctx context.Context, view *kube.View, route driver.Route, list manifest.Targets, home string) (driver.Route, error) {
	if len(list.Entries) != 1 {
		return route, nil
	}
	entry := list.Entries[0].Value
	for _, section := range []string{"mirroring", sectionWeighted} {
		ref := diff.Ref{Kind: kindService, Namespace: home, Name: jsontree.String(entry, "name")}
		if jsontree.String(entry, "kind") != kindService || !view.IsCompanion(ref) {
			break
		}
		companion, err := view.Get(ctx, ref)
		if companion == nil {
			return route, err
		}
		switch spec := jsontree.Map(companion.Body, "spec", section); {
		case spec == nil:
		case section == sectionWeighted:
			route.Targets = d.targets(listOf(spec), home)
		default:
			for _, mirror := range jsontree.List(spec, "mirrors") {
				route.Mirrors = append(route.Mirrors, driver.Mirror{Target: d.target(jsontree.Map(mirror), home), Percent: float64(jsontree.Int(mirror, "percent"))})
			}
			entry = spec
		}
	}
	return route, nil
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
	target.Settings = manifest.Settings(entry, "name", "port", "weight")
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

func mayLeadTo(body kube.Tree, service string) bool {
	mayHaveCompanions := jsontree.Get(body, "metadata", "labels", ownership.ClaimedLabel) != nil
	return mayHaveCompanions || slices.ContainsFunc(entriesIn(body["spec"]), func(entry kube.Tree) bool { return entry["name"] == service })
}
