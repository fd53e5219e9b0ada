package provider

import (
	"cmp"
	"context"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/manifest"
	"github.com/trafficshift/trafficshift/router/driver"
)

// dialect reads and spells spec.weighted.services, which is an object's one route.
type dialect struct {
	namespace string
}

// entries returns the live list, with the entries that Render took out back in their places. Traefik fails
// the whole route while it lists a Service that has no pods, even at weight 0.
func entries(body kube.Tree) []manifest.Entry {
	var list manifest.Targets
	for _, item := range jsontree.List(body, "spec", "weighted", "services") {
		list.Entries = append(list.Entries, manifest.Entry{Name: jsontree.String(item, "name"), Value: jsontree.Map(item)})
	}
	return manifest.WithOmitted(body, []manifest.Targets{list})[0].Entries
}

func (d dialect) Routes(_ context.Context, _ kube.View, object *kube.Object) ([]driver.Route, error) {
	route, all := driver.Route{Section: "weighted"}, entries(object.Body)
	for _, entry := range all {
		target := d.target(entry.Value, object.Ref.Namespace)
		target.Omitted, target.Required = entry.Omitted, !entry.Omitted
		switch {
		case entry.Omitted:
			target.Weight = 0
		case target.Weight == driver.NoWeight && len(all) > 1:
			target.Weight = 1 // Traefik counts no weight as 1, and the engine as 0. They agree only on a lone entry.
		}
		route.Targets = append(route.Targets, target)
	}
	if len(all) == 0 || len(all) == 1 && route.Targets[0].Weight == 0 {
		return nil, nil // It is a TraefikService of another type, or one that serves nothing.
	}
	return []driver.Route{route}, nil
}

func (d dialect) target(entry kube.Tree, home string) driver.Target {
	text := func(key string) string { value, _ := entry[key].(string); return value }
	target := driver.Target{Weight: driver.NoWeight}
	if weight, written := entry["weight"].(int64); written {
		target.Weight = weight
	}
	target.Backend.Service = text("name")
	// What is not a Service of our namespace gets a name that no such Service could have.
	if kind, namespace := cmp.Or(text("kind"), "Service"), cmp.Or(text("namespace"), home); kind != "Service" || namespace != d.namespace {
		target.Backend.Service = kind + "/" + namespace + "/" + text("name")
	}
	// A named port stays 0, so a canary's entry inherits the name.
	if port, numbered := entry["port"].(int64); numbered {
		target.Backend.Port = int32(port)
	}
	return target
}

func (dialect) Render(_ context.Context, _ kube.View, object *kube.Object, edits []driver.Edit) (kube.Tree, error) {
	if len(edits) == 0 {
		return object.Body, nil
	}
	// There is one route, and no feature that would take a copy of it.
	var list manifest.Targets
	for _, target := range edits[0].Targets {
		entry := spell(entries(object.Body)[target.From].Value, target)
		list.Entries = append(list.Entries, manifest.Entry{Name: jsontree.String(entry, "name"), Value: entry, Omitted: target.Omitted})
	}
	body := jsontree.With(object.Body, list.Listed(), "spec", "weighted", "services")
	return manifest.NoteOmitted(body, []manifest.Targets{list})
}

// ForgetOmitted makes it a driver.OmissionKeeper.
func (dialect) ForgetOmitted(body kube.Tree, routes []uint64) (kube.Tree, error) {
	return manifest.ForgetOmitted(body, []manifest.Targets{{Entries: entries(body)}}, routes)
}

// spell keeps every field of the source entry that the target does not speak of.
func spell(source kube.Tree, target driver.Target) kube.Tree {
	entry := jsontree.With(source, target.Weight, "weight")
	if target.Weight == driver.NoWeight {
		delete(entry, "weight")
	}
	if target.New {
		entry["name"] = target.Backend.Service
		if target.Backend.Port != 0 {
			entry["port"] = int64(target.Backend.Port)
		}
	}
	return entry
}
