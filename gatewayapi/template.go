package gatewayapi

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/manifest"
	"github.com/trafficshift/trafficshift/router"
)

// readTemplate keeps a route's template as a tree, if it has one, and returns the route's Ref.
func (d *dialect) readTemplate(route Route) (diff.Ref, error) {
	ref := diff.Ref{Kind: route.Kind, Namespace: route.Namespace, Name: route.Name}
	var implied string
	switch route.Template.(type) {
	case nil:
		ref.Namespace = cmp.Or(ref.Namespace, d.Namespace)
		return ref, nil
	case *gatewayv1.HTTPRoute, *gatewayv1.GRPCRoute, *gatewayv1.TCPRoute, *gatewayv1.TLSRoute:
		implied = reflect.TypeOf(route.Template).Elem().Name()
	}
	ref.Kind = cmp.Or(ref.Kind, implied)
	if implied == "" || ref.Kind != implied || reflect.ValueOf(route.Template).IsNil() {
		return ref, &router.Error{Kind: router.ErrInvalid, Object: ref, Field: "Template",
			Message: fmt.Sprintf("this %T is not a pointer to a v1 route of that kind", route.Template)}
	}
	var tree kube.Tree
	if err := manifest.Convert(ref, route.Template, &tree); err != nil {
		return ref, err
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
	if err := cmp.Or(d.checkBackendFilters(want), d.checkCookies(want)); err != nil {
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
	switch {
	case ref.Kind == kindHTTP && d.Hook.HTTPRoute != nil:
		hooked, err = manifest.Hook(ref, body, d.Hook.HTTPRoute)
	case ref.Kind == kindGRPC && d.Hook.GRPCRoute != nil:
		hooked, err = manifest.Hook(ref, body, d.Hook.GRPCRoute)
	case ref.Kind == kindTCP && d.Hook.TCPRoute != nil:
		hooked, err = manifest.Hook(ref, body, d.Hook.TCPRoute)
	case ref.Kind == kindTLS && d.Hook.TLSRoute != nil:
		hooked, err = manifest.Hook(ref, body, d.Hook.TLSRoute)
	default:
		return body, nil
	}
	if err != nil {
		return nil, err
	}
	hooked = withDefaults(ref.Kind, hooked)
	return hooked, cmp.Or(checkStandard(ref, hooked), manifest.CheckHook(ctx, view, d, ref, body, hooked))
}
