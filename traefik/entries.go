package traefik

import (
	"context"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/manifest"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// A canary's entry is modelled on stable's. This is what becomes of each field:
//
//	name, port, weight                        the canary's own
//	healthCheck                               left out, unless the canary is an ExternalName Service: on any other it fails the route
//	sticky                                    refused, unless the split is sticky too: it keeps a visitor on a pod, and not on a side
//	nodePortLB                                refused, unless the canary has node ports
//	nativeLB                                  refused, unless the canary has a cluster IP
//	middlewares, scheme, serversTransport     copied, and checked by checkSharedEntries
//	kind, namespace, passHostHeader, strategy,
//	responseForwarding, passiveHealthCheck    copied
//	any other                                 copied, since it may be a guard

func (r *rendering) spellAll(edit driver.Edit, targets []driver.Target) (entries []manifest.Entry) {
	for _, target := range targets {
		value := r.items[edit.Route.Index].list.Entries[target.From].Value
		if !target.Omitted {
			value = r.spell(value, target)
		}
		entries = append(entries, manifest.Entry{Name: jsontree.String(value, "name"), Value: value, Omitted: target.Omitted})
	}
	return entries
}

// spell keeps every field of the source entry that the target does not speak of.
func (r *rendering) spell(source kube.Tree, target driver.Target) kube.Tree {
	entry := jsontree.With(source, target.Weight, "weight")
	if isDefault := target.Weight == 1 && source["weight"] == nil; isDefault || target.Weight == driver.NoWeight {
		delete(entry, "weight")
	}
	if !target.New {
		return entry
	}
	if entry["name"] = target.Backend.Service; target.Backend.Port != 0 {
		entry["port"] = int64(target.Backend.Port)
	}
	if !slices.Contains(r.externalNames, target.Backend.Service) {
		delete(entry, "healthCheck")
	}
	return entry
}

// externalNames passes over a Service that cannot be read. To go without a health check holds up no way out.
func (d dialect) externalNames(ctx context.Context, view kube.View, items []item) (names []string) {
	hasHealthCheck := slices.ContainsFunc(items, func(it item) bool {
		return slices.ContainsFunc(it.list.Entries, func(e manifest.Entry) bool { return e.Value["healthCheck"] != nil })
	})
	if !hasHealthCheck {
		return nil
	}
	for _, b := range view.Backends() {
		if spec, _ := d.specOfService(ctx, view, b.Service); spec["type"] == "ExternalName" {
			names = append(names, b.Service)
		}
	}
	return names
}

// specOfService returns nil if there is no such Service.
func (d dialect) specOfService(ctx context.Context, view kube.View, name string) (kube.Tree, error) {
	service, err := view.Get(ctx, diff.Ref{Kind: "Service", Namespace: d.Namespace, Name: name})
	if service == nil {
		return nil, err
	}
	return jsontree.Map(service.Body, "spec"), nil
}

// checkFields refuses a split whose new entry would take a field that cannot work there.
func (d dialect) checkFields(ctx context.Context, view kube.View, s split) error {
	for _, e := range s.entries {
		name := jsontree.String(e.value, "name")
		if !e.isNew {
			continue
		}
		if e.value["sticky"] != nil && !s.sticks && len(s.entries) > 1 {
			return unsupported(s.object, s.route, "its entry has sticky, and a split would move a visitor from one side to the other; set Traffic.Sticky, with a cookie of another name")
		}
		if e.value["nodePortLB"] != true && e.value["nativeLB"] != true {
			continue
		}
		spec, err := d.specOfService(ctx, view, name)
		isClone := slices.ContainsFunc(view.Backends(), func(b router.Backend) bool { return b.Service == name && b.CloneOf != "" })
		switch {
		case err != nil:
			return err
		case e.value["nodePortLB"] == true && (spec["type"] == "ClusterIP" || spec == nil && isClone):
			return unsupported(s.object, s.route, "its entry has nodePortLB, and Service %s has no node port", name)
		case e.value["nativeLB"] == true && spec["clusterIP"] == "None":
			return unsupported(s.object, s.route, "its entry has nativeLB, and Service %s has no cluster IP", name)
		}
	}
	return nil
}
