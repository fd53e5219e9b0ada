package kube

import (
	"context"
	"maps"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube/manifest"
	"github.com/trafficshift/trafficshift/router"
)

// clone returns a Service like b.CloneOf that selects b.Revision, or nil if neither Service exists.
// Addresses and load balancers stay with the source.
func (s selectors) clone(ctx context.Context, view View, b router.Backend, live *Object) (Tree, error) {
	source, err := view.Get(ctx, serviceRef(s.namespace, b.CloneOf))
	if err != nil || source == nil && live == nil {
		return nil, err
	}
	var current Tree
	if live != nil {
		current = live.Body
	}
	if source == nil {
		// The source is gone, but the clone can still be retargeted.
		return withSelector(current, selectorFor(live, b.Revision)), nil
	}
	if err := checkHasSelector(source, "CloneOf"); err != nil {
		return nil, err
	}
	selector := selectorFor(source, b.Revision)
	from := jsontree.Map(source.Body, "spec")
	spec := jsontree.With(jsontree.Map(current, "spec"), jsontree.FromStrings(selector), "selector")
	spec["type"] = "ClusterIP"
	var ports []any
	for _, port := range jsontree.List(from, "ports") {
		ports = append(ports, jsontree.With(jsontree.Map(port), nil, "nodePort"))
	}
	spec = jsontree.With(spec, jsontree.OrNil(ports), "ports")
	copied := []string{"sessionAffinity", "sessionAffinityConfig", "publishNotReadyAddresses", "internalTrafficPolicy", "trafficDistribution"}
	if live == nil {
		// The API server restricts changes to these, so they are copied only on creation.
		copied = append(copied, "ipFamilies", "ipFamilyPolicy")
		if from["clusterIP"] == "None" {
			spec["clusterIP"] = "None"
		}
	}
	for _, field := range copied {
		spec = jsontree.With(spec, from[field], field)
	}
	annotations := maps.Clone(jsontree.Map(source.Body, "metadata", "annotations"))
	maps.DeleteFunc(annotations, func(key string, _ any) bool { return !s.copiesAnnotation(key) })
	metadata := Tree{"labels": jsontree.Get(source.Body, "metadata", "labels"), "annotations": annotations}
	return manifest.Generate("v1", serviceRef(s.namespace, b.Service), current, Tree{"metadata": metadata, "spec": spec}), nil
}
