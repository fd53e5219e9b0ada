package traefik

import (
	"context"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/manifest"
)

// A route that mirrors or sticks names just one TraefikService of ours, which has the weights. This file reads such a
// route as if it still listed its Services.

// item is one of itemsOf.
type item struct {
	// plain is without our TraefikService and our Middleware. inPlace is as in driver.Route.
	plain   kube.Tree
	inPlace string
	// list has the weights that are in effect, and the entries that we have taken out back in place.
	list manifest.Targets
	// onlyInCompanion counts the entries at the end of list that the route's own note lacks, since a call was cut short.
	onlyInCompanion int
	mirrors         []any
}

func listsOf(items []item) (lists []manifest.Targets) {
	for _, item := range items {
		lists = append(lists, item.list)
	}
	return lists
}

// usersLists returns those of the items that are not copies.
func usersLists(items []item) []manifest.Targets {
	return listsOf(slices.DeleteFunc(slices.Clone(items), func(item item) bool { return isCopy(item.plain) }))
}

// notedItems returns the items as the object alone describes them.
func notedItems(body kube.Tree, notes *manifest.Edits) []item {
	live := itemsOf(body)
	items := make([]item, len(live))
	for i, route := range live {
		if items[i].plain = jsontree.Map(route); !isCopy(route) {
			items[i].plain, items[i].inPlace = notes.Undo(items[i].plain)
		}
		items[i].list = listOf(items[i].plain)
	}
	return items
}

// withOmitted puts back the entries that we have taken out of the user's routes.
func withOmitted(body kube.Tree, items []item) []item {
	whole := manifest.WithOmitted(body, usersLists(items))
	for i := range items {
		if !isCopy(items[i].plain) {
			items[i].list, whole = whole[0], whole[1:]
		}
	}
	return items
}

func readItems(ctx context.Context, view kube.View, object *kube.Object, notes *manifest.Edits) ([]item, error) {
	items := notedItems(object.Body, notes)
	var inEffect map[int][]any
	for i, route := range itemsOf(object.Body) {
		services, mirrors, err := throughCompanions(ctx, view, object.Ref.Namespace, route)
		if err != nil {
			return nil, err
		}
		it := &items[i]
		if it.mirrors = mirrors; services != nil && it.inPlace != "" {
			if inEffect == nil {
				inEffect = map[int][]any{}
			}
			inEffect[i] = services
		} else if it.inPlace == "" {
			it.withoutCompanions(view, object.Ref.Namespace, services)
		}
	}
	items = withOmitted(object.Body, items)
	for i, services := range inEffect {
		items[i].takeWeights(services)
	}
	return items, nil
}

// withoutCompanions is for a copy, and for a route whose note is lost. The names of our objects say whose they are.
func (it *item) withoutCompanions(view kube.View, home string, services []any) {
	isOurs := func(kind string, ref any) bool {
		name := jsontree.String(ref, "name")
		if !view.IsCompanion(diff.Ref{Kind: kind, Namespace: home, Name: name}) {
			return false
		}
		it.inPlace = name[strings.LastIndex(name, "trafficshift-"):]
		return true
	}
	if services != nil && isOurs(kindService, jsontree.List(it.plain, "services")[0]) {
		it.plain = jsontree.With(it.plain, services, "services")
		it.list = listOf(it.plain)
	}
	middlewares := jsontree.List(it.plain, "middlewares")
	if at := slices.IndexFunc(middlewares, func(ref any) bool { return isOurs(kindMiddleware, ref) }); at >= 0 {
		it.plain = jsontree.With(it.plain, jsontree.OrNil(slices.Delete(slices.Clone(middlewares), at, at+1)), "middlewares")
	}
}

// takeWeights makes the list say what our TraefikService does. That is written before the route, so the two may differ.
func (it *item) takeWeights(services []any) {
	isLone := len(services) == 1
	services, it.list.Entries = slices.Clone(services), slices.Clone(it.list.Entries)
	for i, e := range it.list.Entries {
		at := slices.IndexFunc(services, func(entry any) bool { return serviceAndPort(jsontree.Map(entry), "") == serviceAndPort(e.Value, "") })
		if it.list.Entries[i].Omitted = at < 0; at < 0 {
			continue
		}
		if keepsItsWeight := isLone && !e.Omitted; !keepsItsWeight { // A lone entry is written there without one.
			it.list.Entries[i].Value = jsontree.With(e.Value, jsontree.Get(services[at], "weight"), "weight")
		}
		services = slices.Delete(services, at, at+1)
	}
	it.list.Entries, it.onlyInCompanion = append(it.list.Entries, listOf(kube.Tree{"services": services}).Entries...), len(services)
}

// throughCompanions returns the entries and the mirrors of the TraefikServices that we have made for a route, if it names one.
func throughCompanions(ctx context.Context, view kube.View, home string, route any) (services, mirrors []any, _ error) {
	entries := jsontree.List(route, "services")
	if len(entries) != 1 {
		return nil, nil, nil
	}
	entry := entries[0]
	for _, section := range []string{"mirroring", sectionWeighted} {
		ref := diff.Ref{Kind: kindService, Namespace: home, Name: jsontree.String(entry, "name")}
		if jsontree.String(entry, "kind") != kindService || !view.IsCompanion(ref) {
			break
		}
		companion, err := view.Get(ctx, ref)
		if companion == nil {
			return nil, mirrors, err
		}
		if spec := jsontree.Map(companion.Body, "spec", section); spec != nil && section == sectionWeighted {
			services = jsontree.List(spec, "services")
		} else if spec != nil {
			entry, mirrors = spec, jsontree.List(spec, "mirrors")
		}
	}
	return services, mirrors, nil
}
