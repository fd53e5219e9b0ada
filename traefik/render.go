package traefik

import (
	"context"
	"slices"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/manifest"
	"github.com/trafficshift/trafficshift/router/driver"
)

func (d dialect) Render(ctx context.Context, view *kube.View, object *kube.Object, edits []driver.Edit) (kube.Tree, error) {
	section, items, lists := sectionRoutes, itemsOf(object.Body), servicesOf(object.Body)
	if object.Ref.Kind == kindService {
		section = sectionWeighted
	}
	edited := slices.Clone(lists)
	rendered, err := driver.Splice(items, section, edits, func(item any, edit driver.Edit) ([]any, error) {
		at := edit.Route.Index
		if len(edit.Copies) > 0 && section == sectionWeighted {
			return nil, unsupported(object.Ref, "", weightsOnly)
		}
		edited[at].Entries = spellAll(lists[at], edit.Targets)
		if becomesSplit(lists[at], edit) {
			if err := d.checkSharedEntries(ctx, view, object, lists[at]); err != nil {
				return nil, err
			}
		}
		copies, err := copiesOf(ctx, view, object, lists[at], edit)
		return append(copies, jsontree.With(jsontree.Map(item), edited[at].Listed(), "services")), err
	})
	if err != nil || len(edits) == 0 {
		return object.Body, err
	}
	body := jsontree.With(object.Body, rendered, "spec", section)
	if section == sectionWeighted {
		body = jsontree.With(object.Body, rendered[0], "spec", section)
	}
	return manifest.NoteOmitted(body, withoutCopies(items, edited))
}

func forgetOmitted(body kube.Tree, routes []uint64) (kube.Tree, error) {
	return manifest.ForgetOmitted(body, withoutCopies(itemsOf(body), servicesOf(body)), routes)
}

// withoutCopies returns the lists of those items that are the user's.
func withoutCopies(items []any, lists []manifest.Targets) (users []manifest.Targets) {
	for i, item := range items {
		if !isCopy(item) {
			users = append(users, lists[i])
		}
	}
	return users
}

func spellAll(source manifest.Targets, targets []driver.Target) (entries []manifest.Entry) {
	for _, target := range targets {
		value := source.Entries[target.From].Value
		if !target.Omitted {
			value = spell(value, target)
		}
		entries = append(entries, manifest.Entry{Name: jsontree.String(value, "name"), Value: value, Omitted: target.Omitted})
	}
	return entries
}

// spell keeps every field of the source entry that the target does not speak of.
func spell(source kube.Tree, target driver.Target) kube.Tree {
	entry := jsontree.With(source, target.Weight, "weight")
	if isDefault := target.Weight == 1 && source["weight"] == nil; isDefault || target.Weight == driver.NoWeight {
		delete(entry, "weight")
	}
	if target.New {
		if entry["name"] = target.Backend.Service; target.Backend.Port != 0 {
			entry["port"] = int64(target.Backend.Port)
		}
	}
	return entry
}

// copiesOf returns the routes to generate from one of the user's.
func copiesOf(ctx context.Context, view *kube.View, object *kube.Object, source manifest.Targets, edit driver.Edit) (routes []any, _ error) {
	if !takesCopies(object.Body, edit) {
		return nil, nil
	}
	item := jsontree.Map(itemsOf(object.Body)[edit.Route.Index])
	rivals, err := rivalsOf(ctx, view, object, edit.Route)
	if err != nil {
		return nil, err
	}
	// All copies have one priority, so each leaves out the requests of those before it.
	excluded := rivals
	for _, c := range edit.Copies {
		parts, err := partsOf(view, object.Ref, source, c)
		if err != nil {
			return nil, err
		}
		rule, condition := jsontree.String(item, "match"), anyOf(c.When)
		route := jsontree.With(item, copyRule(c.Name, rule, condition, excluded), "match")
		route["priority"], route["services"] = priorityOf(item)+1, parts.services
		if parts.middleware != nil {
			route["middlewares"] = append(slices.Clip(jsontree.List(item, "middlewares")), parts.middleware)
		}
		routes, excluded = append(routes, route), append(slices.Clip(excluded), condition)
	}
	return routes, nil
}

// takesCopies is false for a route that gets no request: of two with the same rule, Traefik keeps the last.
func takesCopies(body kube.Tree, edit driver.Edit) bool {
	return len(edit.Copies) > 0 && !slices.ContainsFunc(itemsOf(body)[edit.Route.Index+1:], func(later any) bool {
		return !isCopy(later) && matchOf(later) == edit.Route.Match
	})
}
