package gatewayapi

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/manifest"
	"github.com/trafficshift/trafficshift/router"
)

// readTemplate keeps a route's template as a tree, if it has one, and returns the route's Ref.
func (d *dialect) readTemplate(route Route) (diff.Ref, error) {
	ref := diff.Ref{Kind: route.Kind, Namespace: route.Namespace, Name: route.Name}
	if route.Template == nil {
		ref.Namespace = cmp.Or(ref.Namespace, d.Namespace)
		return ref, nil
	}
	tree, implied, err := manifest.ReadTemplate(ref, route.Template)
	if err != nil {
		return ref, err
	}
	ref.Kind = cmp.Or(ref.Kind, implied)
	if ref.Kind != implied || !slices.Contains([]string{kindHTTP, kindGRPC, kindTCP, kindTLS}, implied) {
		return ref, &router.Error{Kind: router.ErrInvalid, Object: ref, Field: "Template", Message: fmt.Sprintf("this %T is not a pointer to a route of that kind", route.Template)}
	}
	ref.Name = cmp.Or(ref.Name, jsontree.String(tree, "metadata", "name"))
	ref.Namespace = cmp.Or(ref.Namespace, jsontree.String(tree, "metadata", "namespace"), d.Namespace)
	if len(jsontree.List(tree, "spec", section)) == 0 {
		tree = jsontree.With(tree, []any{kube.Tree{}}, "spec", section)
	}
	if d.templates == nil {
		d.templates = map[diff.Ref]kube.Tree{}
	}
	d.templates[ref] = tree
	return ref, checkStandard(ref, tree)
}

// checkStandard refuses experimental fields. The standard CRDs would prune them, so every Apply
// would find them missing and write the route again.
func checkStandard(ref diff.Ref, route kube.Tree) error {
	for _, rule := range jsontree.List(route, "spec", section) {
		for _, field := range []string{"sessionPersistence", "retry"} {
			if jsontree.Get(rule, field) != nil {
				return &router.Error{Kind: router.ErrUnsupported, Object: ref, Field: field,
					Message: "it is experimental, so it cannot be generated; create the route yourself, and have it edited"}
			}
		}
	}
	return nil
}

// needsDefaultBackend reports whether a template's rule has neither backends nor a redirect, and so
// is to lead to stable.
func needsDefaultBackend(rule any) bool {
	return len(jsontree.List(rule, "backendRefs")) == 0 &&
		!slices.ContainsFunc(jsontree.List(rule, "filters"), func(filter any) bool { return jsontree.Get(filter, "requestRedirect") != nil })
}

func (d *dialect) Validate(want router.Traffic) error {
	if err := cmp.Or(d.checkBackendFilters(want), d.checkTraffic(want)); err != nil {
		return err
	}
	for _, object := range d.objects {
		if want.Stable.Port == 0 && cmp.Or(want.Stable.Kind, kindService) == kindService && slices.ContainsFunc(jsontree.List(d.templates[object.Ref], "spec", section), needsDefaultBackend) {
			return &router.Error{Kind: router.ErrInvalid, Object: object.Ref, Field: "Stable.Port", Message: "it is needed for the template's rule that has no backendRefs"}
		}
	}
	return nil
}

func (d *dialect) Template(ref diff.Ref, live *kube.Object, want router.Traffic) (kube.Tree, error) {
	var stable kube.Tree
	if slices.ContainsFunc(jsontree.List(d.templates[ref], "spec", section), needsDefaultBackend) {
		var err error
		if stable, err = d.leadingTo(nil, want.Stable, ref.Namespace, nil); err != nil {
			return nil, err
		}
	}
	template := editEach(d.templates[ref], func(rule kube.Tree) kube.Tree {
		if needsDefaultBackend(rule) {
			return jsontree.With(rule, []any{stable}, "backendRefs")
		}
		return rule
	}, "spec", section)
	var current kube.Tree
	if live != nil {
		current = live.Body
	}
	return manifest.Generate(apiVersion, ref, current, withDefaults(ref.Kind, template)), nil
}

func (d *dialect) hook(ctx context.Context, view kube.View, ref diff.Ref, body kube.Tree) (hooked kube.Tree, err error) {
	hook := map[string]kube.Hook{kindHTTP: d.Hook.HTTPRoute, kindGRPC: d.Hook.GRPCRoute, kindTCP: d.Hook.TCPRoute, kindTLS: d.Hook.TLSRoute}[ref.Kind]
	if hook == nil {
		return body, nil
	}
	hooked, err = hook(ref, body)
	if err != nil {
		return nil, err
	}
	hooked = withDefaults(ref.Kind, hooked)
	return hooked, cmp.Or(checkStandard(ref, hooked), manifest.CheckHook(ctx, view, d, ref, body, hooked))
}
