package istio

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/manifest"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// sections returns the fields of a VirtualService's spec that hold routes.
func sections() [3]string { return [...]string{"http", "tcp", "tls"} }

func (m *mesh) Routes(ctx context.Context, view kube.View, object *kube.Object) ([]driver.Route, error) {
	spec, count := jsontree.Map(object.Body, "spec"), 0
	for _, section := range sections() {
		count += len(jsontree.List(spec, section))
	}
	routes := make([]driver.Route, 0, count)
	targets := make([]driver.Target, 0, count+1) // one array for all, as most routes have one target
	r := resolver{mesh: m, view: view, clientNamespace: object.Ref.Namespace}
	notes := manifest.ReadEdits(object.Body)
	for _, section := range sections() {
		for i, live := range jsontree.List(spec, section) {
			item, inPlace := withoutEdits(&notes, jsontree.Map(live))
			route := driver.Route{
				Name: jsontree.String(item, "name"), Section: section, Index: i, Opaque: section != "http", Alternatives: len(jsontree.List(item, "match")),
				Match: uint64(jsontree.Seed.Value(item["match"])), InPlace: inPlace,
			}
			if delegate := jsontree.String(item, "delegate", "name"); delegate != "" {
				route.WhyNoTargets = "it delegates to " + delegate + ", so name that delegate in its place"
			}
			first := len(targets)
			for _, entry := range jsontree.List(item, "route") {
				target := r.target(ctx, jsontree.Map(entry, "destination"))
				if weight, written := jsontree.Number(entry, "weight"); written {
					target.Weight = int64(weight)
				}
				target.Host, target.Settings = cmp.Or(hostSetBy(item), hostSetBy(entry)), manifest.Settings(jsontree.Map(entry), "destination", "weight")
				targets = append(targets, target)
			}
			route.Targets = targets[first:len(targets):len(targets)]
			for _, mirror := range mirrorsOf(jsontree.Map(live)) {
				percent := 100.0
				if jsontree.Get(mirror, "percentage") != nil {
					percent, _ = jsontree.Number(mirror, "percentage", "value")
				}
				isUsers := slices.ContainsFunc(mirrorsOf(item), func(theirs any) bool { return sameValue(theirs, mirror) })
				route.Mirrors = append(route.Mirrors, driver.Mirror{Target: r.target(ctx, jsontree.Map(mirror, "destination")), Percent: percent, Added: !isUsers})
			}
			routes = append(routes, route)
		}
	}
	return routes, r.err
}

// MayLeadTo makes it a driver.Prefilter.
func (m *mesh) MayLeadTo(body kube.Tree, service string) bool {
	name, _, _ := strings.Cut(service, ".")
	leadsThere := func(entry any) bool {
		host := jsontree.String(entry, "destination", "host")
		return strings.HasPrefix(host, name) && m.service(host, namespaceOf(body)) == service
	}
	spec := jsontree.Map(body, "spec")
	for _, section := range sections() {
		for _, item := range jsontree.List(spec, section) {
			if route := jsontree.Map(item); slices.ContainsFunc(jsontree.List(route, "route"), leadsThere) || slices.ContainsFunc(mirrorsOf(route), leadsThere) {
				return true
			}
		}
	}
	return false
}

// resolver reads destinations as the proxies of one namespace do. It keeps its first error.
type resolver struct {
	*mesh
	view            kube.View
	clientNamespace string
	backends        []router.Backend
	rules           *ruleIndex
	err             error
}

func (r *resolver) target(ctx context.Context, destination kube.Tree) driver.Target {
	target := driver.Target{Subset: jsontree.String(destination, "subset"), Weight: driver.NoWeight}
	target.Backend.Service = r.service(jsontree.String(destination, "host"), r.clientNamespace)
	target.Backend.Port = int32(jsontree.Int(destination, "port", "number"))
	if target.Subset != "" && r.err == nil && r.mayBeOurs(target.Backend.Service) {
		target.Backend.Revision, target.Undefined, r.err = r.subset(ctx, target.Backend.Service, target.Subset)
	}
	return target
}

// mayBeOurs reports whether the subsets of a host are worth looking up.
func (r *resolver) mayBeOurs(service string) bool {
	if r.rules == nil {
		r.rules, r.backends = r.newRuleIndex(r.view), r.view.Backends()
	}
	return isBackend(service) || slices.ContainsFunc(r.backends, func(b router.Backend) bool { return b.Service == service })
}

// subset returns the labels that a subset selects. If those are the pods of a known backend, that
// backend's Revision is returned instead, so that the engine sees the two as equal.
func (r *resolver) subset(ctx context.Context, service, name string) (labels map[string]string, undefined bool, _ error) {
	rules, err := r.rules.inEffect(ctx, r.clientNamespace, service, nil)
	if err != nil {
		return nil, false, err
	}
	subset, _ := rules.subset(name)
	for _, b := range r.backends {
		if b.Service != service || len(b.Revision) == 0 {
			continue
		}
		// A subset of ours that has been deleted is still known by its name.
		if subset == nil && subsetName(b.Revision) == name {
			return b.Revision, true, nil
		}
		if selects, err := r.rules.selectsBackend(ctx, subset, b); selects || err != nil {
			return b.Revision, false, err
		}
	}
	if subset != nil {
		return jsontree.Strings(subset, "labels"), false, nil
	}
	undefined, err = r.undefinedEverywhere(ctx, service, name)
	return nil, undefined, err
}

// undefinedEverywhere reports whether no DestinationRule defines a subset. All namespaces are
// searched, because a client in any of them may have a rule of its own.
func (r *resolver) undefinedEverywhere(ctx context.Context, service, name string) (bool, error) {
	all, err := r.rules.about(ctx, service)
	return !slices.ContainsFunc(all, func(rule *rule) bool {
		return r.rules.specificity(rule, service) > 0 && subsetOf(rule.body, name) != nil
	}), err
}
