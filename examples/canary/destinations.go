package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router"
)

// destination is a Service that a route lists, at any weight. Router.Observe shows only those that have a share.
type destination struct {
	service, namespace, subset string
	port                       int32
	portName                   string
}

// serviceOf splits the host of a destination.
func serviceOf(host, defaultNamespace string, route object) (name, namespace string, isService bool) {
	host, isFull := strings.CutSuffix(host, ".svc.cluster.local")
	name, namespace, elsewhere := strings.Cut(host, ".")
	isService = name != "" && !strings.ContainsAny(name, "/*") && (!elsewhere || isFull || route.kind.Kind != "VirtualService")
	return name, cmp.Or(namespace, defaultNamespace), isService
}

// destinationsOf returns those of each of an object's routes.
func destinationsOf(route object) (routes [][]destination) {
	addBackend := func(backend any) {
		if to := jsontree.Map(backend, "service"); to != nil {
			routes = append(routes, []destination{{jsontree.String(to, "name"), route.GetNamespace(), "", int32(jsontree.Int(to, "port", "number")), jsontree.String(to, "port", "name")}})
		}
	}
	addBackend(jsontree.Get(route.Object, "spec", "defaultBackend"))
	for _, section := range []string{"http", "tls", "tcp", "rules", "routes", "weighted"} {
		for _, rule := range append(slices.Clip(jsontree.List(route.Object, "spec", section)), jsontree.Map(route.Object, "spec", section)) {
			for _, path := range jsontree.List(rule, "http", "paths") {
				addBackend(jsontree.Get(path, "backend"))
			}
			var listed []destination
			for _, entry := range jsontree.List(rule, "route") {
				to := jsontree.Map(entry, "destination")
				if name, namespace, isService := serviceOf(jsontree.String(to, "host"), route.GetNamespace(), route); isService {
					listed = append(listed, destination{name, namespace, jsontree.String(to, "subset"), int32(jsontree.Int(to, "port", "number")), ""})
				}
			}
			for _, ref := range slices.Concat(jsontree.List(rule, "backendRefs"), jsontree.List(rule, "services")) {
				if cmp.Or(jsontree.String(ref, "kind"), "Service") == "Service" {
					listed = append(listed, destination{jsontree.String(ref, "name"), cmp.Or(jsontree.String(ref, "namespace"), route.GetNamespace()), "", int32(jsontree.Int(ref, "port")), jsontree.String(ref, "port")})
				}
			}
			routes = append(routes, listed)
		}
	}
	return routes
}

// portsOf returns those that a made-up Service needs: each that a route names, by number or by name.
func portsOf(route object, backend router.Backend) (ports []any) {
	seen := map[string]bool{}
	for _, d := range slices.Concat(destinationsOf(route)...) {
		if name := cmp.Or(d.portName, fmt.Sprint("port-", d.port)); d.service == backend.Service && name != "port-0" && !seen[name] {
			seen[name], ports = true, append(ports, map[string]any{"name": name, "port": int64(cmp.Or(d.port, int32(20000+len(ports))))})
		}
	}
	if len(ports) == 0 {
		return []any{map[string]any{"port": int64(cmp.Or(backend.Port, 80))}}
	}
	return ports
}

// subsetLabels looks in the DestinationRules beside the route and beside the Service.
func (r *rollout) subsetLabels(ctx context.Context, route object, d destination) (labels map[string]string, defined bool, _ error) {
	if d.subset == "" {
		return nil, true, nil
	}
	for _, namespace := range []string{route.GetNamespace(), d.namespace} {
		rules, err := r.stage.client.Resource(istio.Kinds()[1].GroupVersionResource()).Namespace(namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, false, err
		}
		for _, rule := range rules.Items {
			name, in, _ := serviceOf(jsontree.String(rule.Object, "spec", "host"), namespace, route)
			for _, subset := range jsontree.List(rule.Object, "spec", "subsets") {
				if name == d.service && in == d.namespace && jsontree.String(subset, "name") == d.subset {
					return jsontree.Strings(subset, "labels"), true, nil
				}
			}
		}
	}
	return nil, false, nil
}

// makeUpSubsets stands in for a DestinationRule that is in another file. Without it the route
// leads nowhere, and could not be handed back.
func (r *rollout) makeUpSubsets(ctx context.Context, route object) error {
	if r.stage.existing {
		return nil
	}
	for _, d := range slices.Concat(destinationsOf(route)...) {
		if _, defined, err := r.subsetLabels(ctx, route, d); err != nil {
			return err
		} else if defined {
			continue
		}
		rule := object{&unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{
			"host":    d.service + "." + d.namespace + ".svc.cluster.local",
			"subsets": []any{map[string]any{"name": d.subset, "labels": map[string]any{"subset": d.subset}}},
		}}}, istio.Kinds()[1]}
		rule.SetGroupVersionKind(rule.kind.GroupVersionKind)
		rule.SetNamespace(d.namespace)
		rule.SetName(d.service + "-" + strings.ToLower(d.subset) + "-made-up")
		if err := r.stage.create(ctx, rule); err != nil {
			return err
		}
		r.printf("The manifests do not define the subset %s of %s, so it is made up. To use yours, give its file with another -f.\n", d.subset, d.service)
	}
	return nil
}

// listedCanary returns the backend that a route lists beside stable, or the zero Backend if there is none.
func (r *rollout) listedCanary(ctx context.Context, route object, stable router.Backend) (router.Backend, error) {
	for _, listed := range slices.Backward(destinationsOf(route)) {
		var others []router.Backend
		hasStable := false
		for _, d := range listed {
			labels, defined, err := r.subsetLabels(ctx, route, d)
			switch {
			case err != nil:
				return router.Backend{}, err
			case !defined || d.namespace != r.namespace:
			case d.service == stable.Service && maps.Equal(labels, stable.Revision):
				hasStable = true
			case d.service != stable.Service || disagree(labels, stable.Revision):
				others = append(others, router.Backend{Service: d.service, Revision: labels, Port: d.port})
			}
		}
		if hasStable && len(others) > 0 {
			return others[0], nil
		}
	}
	return router.Backend{}, nil
}

// disagree reports whether no pod can have both sets of labels.
func disagree(a, b map[string]string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(a)), func(key string) bool { return b[key] != "" && b[key] != a[key] })
}
