package nginx

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/manifest"
	"github.com/trafficshift/trafficshift/router/driver"
)

// The sections of an Ingress's routes. Records store a digest of the first.
const (
	sectionPaths = "paths"
	// sectionHeaders has a route for each path whose canary tests a header.
	sectionHeaders = "headers"
	sectionDefault = "defaultBackend"
)

// canaryPath is what a canary Ingress does to one path.
type canaryPath struct {
	backend kube.Tree
	// weight is a part of whole.
	weight int64
	header headerTest
	// copyName is the engine's name for the requests that meet header.
	copyName string
}

// canariesOf reads our canary Ingresses of a source, keyed by the digest of each path.
func canariesOf(view kube.View, source *kube.Object) map[uint64]canaryPath {
	canaries := map[uint64]canaryPath{}
	for _, companion := range slices.Backward(view.Companions(source.Ref)) {
		annotations := jsontree.Strings(companion.Body, "metadata", "annotations")
		if !isCanary(companion.Body) || isBridge(companion.Ref) {
			continue
		}
		var copyNames map[string]string
		_ = json.Unmarshal([]byte(annotations[copiesAnnotation]), &copyNames) // Without names, its test is written afresh.
		for _, p := range pathsOf(companion.Body) {
			canary := canaryPath{backend: p.backend(), weight: weightIn(annotations), header: headerTestIn(annotations)}
			if name := copyNames[strconv.FormatUint(p.digest(), 36)]; (driver.Route{Name: name}).Generated() && canary.header != (headerTest{}) {
				canary.copyName = name
			}
			canaries[p.digest()] = canary
		}
	}
	return canaries
}

// Routes has one route for each path, which shows its canary too.
func (d dialect) Routes(_ context.Context, view kube.View, ingress *kube.Object) (routes []driver.Route, _ error) {
	paths, canaries := pathsOf(ingress.Body), canariesOf(view, ingress)
	for i, backends := range backendsOf(ingress.Body, paths) {
		canary := canaries[backends.Route]
		if canary.copyName != "" {
			matched := d.target(ingress, canary.backend, whole)
			matched.ByCompanion = true
			routes = append(routes, driver.Route{
				Name: canary.copyName, Section: sectionHeaders, Index: len(routes) - i, Targets: []driver.Target{matched},
				Match: uint64(jsontree.Hash(backends.Route).Text(canary.header.name).Text(canary.header.value).Text(canary.header.pattern)),
			})
		}
		routes = append(routes, driver.Route{Section: sectionPaths, Index: i, Match: backends.Route, Targets: d.targets(ingress, backends, canary)})
	}
	// No canary can be set beside a default backend. As a mirror it is never shifted, and still keeps a clone from being deleted.
	if backend := defaultBackendOf(ingress.Body); serviceOf(backend) != "" {
		routes = append(routes, driver.Route{
			Section: sectionDefault, Mirrors: []driver.Mirror{{Target: d.target(ingress, backend, 0)}},
			WhyNoTargets: "its default backend is " + serviceOf(backend) + ", and a default backend cannot be split, so give it a path",
		})
	}
	return routes, nil
}

// targets has the user's backend first. Either of the two Ingresses may name it, or neither.
func (d dialect) targets(ingress *kube.Object, backends manifest.Targets, canary canaryPath) (targets []driver.Target) {
	for _, e := range backends.Entries {
		target := d.target(ingress, e.Value, 0)
		if target.Omitted = e.Omitted; !e.Omitted {
			target.Weight, target.Required = whole-canary.weight, d.Controller != Traefik
		}
		targets = append(targets, target)
	}
	if canary.weight == 0 {
		return targets
	}
	if at := slices.IndexFunc(backends.Entries, func(e manifest.Entry) bool { return upstreamOf(e.Value) == upstreamOf(canary.backend) }); at >= 0 {
		targets[at].Weight, targets[at].Omitted = targets[at].Weight+canary.weight, false
		return targets
	}
	added := d.target(ingress, canary.backend, canary.weight)
	added.ByCompanion = true
	return append(targets, added)
}

func (d dialect) target(ingress *kube.Object, backend kube.Tree, weight int64) driver.Target {
	port := jsontree.Map(backend, "service", "port")
	target := driver.Target{Weight: weight, PortName: jsontree.String(port, "name")}
	target.Backend.Service, target.Backend.Port = serviceOf(backend), int32(jsontree.Int(port, "number"))
	switch {
	case target.Backend.Service == "":
		target.Backend.Service = jsontree.String(backend, "resource", "kind") + "/" + jsontree.String(backend, "resource", "name")
	case ingress.Ref.Namespace != d.Namespace:
		target.Backend.Service += "." + ingress.Ref.Namespace
	}
	return target
}
