package traefik

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/manifest"
	"github.com/trafficshift/trafficshift/router/driver"
)

// A route with one entry has a definition of that Service to itself. All routes with several share one for each
// Service and port, and the last wins. So a split could take a login off an entry, or put it on another route's.

// becomesSplit reports whether a route that has one entry gets a second, or a copy that shares definitions too.
func becomesSplit(live manifest.Targets, edit driver.Edit) bool {
	isSplit := func(targets []driver.Target) bool {
		return len(slices.DeleteFunc(slices.Clone(targets), func(t driver.Target) bool { return t.Omitted })) > 1
	}
	throughAService := func(c driver.Copy) bool { return isSplit(c.Targets) || c.Sticky != nil || len(c.Mirrors) > 0 }
	return len(live.Listed()) == 1 && (isSplit(edit.Targets) || slices.ContainsFunc(edit.Copies, throughAService))
}

// checkSharedEntries refuses to split a route if another that is split, or is about to be, has other settings for one of its Services.
func (d dialect) checkSharedEntries(ctx context.Context, view *kube.View, object *kube.Object, route manifest.Targets) error {
	for _, ours := range route.Entries {
		for _, kind := range []string{kindRoute, kindService} {
			others, err := view.Find(ctx, kind, "entries for "+ours.Name, func(body kube.Tree) bool { return mayLeadTo(body, ours.Name) })
			if err != nil {
				return err
			}
			for _, other := range others {
				if !view.IsCompanion(other.Ref) && d.definesOtherwise(other, definitionOf(ours.Value, object.Ref.Namespace)) {
					return unsupported(object.Ref, "", "routes that are split share one definition of %s and its port, and %s has other settings for it; "+
						"move those to the route, or name the port in one and number it in the other", ours.Name, other.Ref)
				}
			}
		}
	}
	return nil
}

func (d dialect) definesOtherwise(object *kube.Object, ours kube.Tree) bool {
	isShifted := slices.ContainsFunc(d.Config.Routes, func(route Route) bool { return d.refOf(route) == object.Ref })
	for _, item := range itemsOf(object.Body) {
		entries := listOf(item).Entries
		if sharesDefinitions := isShifted || len(entries) > 1 || object.Ref.Kind == kindService; !sharesDefinitions || isCopy(item) {
			continue
		}
		for _, e := range entries {
			theirs := definitionOf(e.Value, object.Ref.Namespace)
			differsIn := func(key string) bool { return !reflect.DeepEqual(ours[key], theirs[key]) }
			if isSameService := !slices.ContainsFunc([]string{"kind", "namespace", "name", "port"}, differsIn); isSameService && !reflect.DeepEqual(ours, theirs) {
				return true
			}
		}
	}
	return false
}

// definitionOf returns an entry without its weight, and with the defaults that say which Service it is.
func definitionOf(entry kube.Tree, home string) kube.Tree {
	definition := jsontree.With(entry, nil, "weight")
	definition["kind"], definition["namespace"] = cmp.Or(jsontree.String(entry, "kind"), "Service"), cmp.Or(jsontree.String(entry, "namespace"), home)
	return definition
}
