package istio

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// This file says whether any proxy would act on a VirtualService.

const (
	useWaypointLabel   = "istio.io/use-waypoint"
	dataplaneModeLabel = "istio.io/dataplane-mode"
	// revisionLabel has only the istiod of that revision read an object. On a namespace, it has that one inject sidecars.
	revisionLabel = "istio.io/rev"
)

func labelOf(object kube.Tree, key string) string {
	return jsontree.String(object, "metadata", "labels", key)
}

// checkIsUsed refuses to split a VirtualService that is only for the mesh, if the mesh would not follow it.
func (m *mesh) checkIsUsed(ctx context.Context, view kube.View, route *kube.Object) error {
	want, hosts := view.Want(), jsontree.List(route.Body, "spec", "hosts")
	isForAGateway := slices.ContainsFunc(jsontree.List(route.Body, "spec", "gateways"), func(gateway any) bool { return gateway != "mesh" })
	if isDelegate := len(hosts) == 0; isDelegate || isForAGateway || want.Aborts(router.Traffic{Stable: want.Stable}) {
		return nil
	}
	for _, b := range want.Backends() {
		service, err := m.serviceNamed(ctx, view, cmp.Or(b.CloneOf, b.Service))
		if err != nil {
			return err
		}
		if jsontree.String(service, "spec", "clusterIP") == "None" {
			return &router.Error{Kind: router.ErrUnsupported, Object: route.Ref, Message: "Service " + cmp.Or(b.CloneOf, b.Service) +
				" is headless, so a sidecar sends each request to the address that its caller chose; use a Service that has a cluster IP"}
		}
	}
	for _, host := range hosts {
		if d, err := m.dataplaneOf(ctx, view, m.service(jsontree.String(host), route.Ref.Namespace)); err != nil || !d.isAmbient || d.waypoint != "" {
			return err
		}
	}
	return &router.Error{Kind: router.ErrUnsupported, Object: route.Ref,
		Message: "its hosts are in an ambient namespace and have no waypoint, so no proxy would read it; give the Service or its namespace the label " + useWaypointLabel}
}

// serviceNamed takes a result of mesh.service. It returns nil for a Service that is missing, and for any other host.
// A caller who has replaced readiness may have no right to read Services.
func (m *mesh) serviceNamed(ctx context.Context, view kube.View, name string) (kube.Tree, error) {
	b := m.Parse(name)
	if b.Kind != "" {
		return nil, nil
	}
	service, err := view.Get(ctx, diff.Ref{Kind: "Service", Namespace: m.home(name), Name: b.Service})
	if service != nil {
		return service.Body, nil
	}
	if errors.Is(err, router.ErrForbidden) && m.Settings.Readiness != nil {
		err = nil
	}
	return nil, err
}

// dataplane is how requests for a Service pass through the mesh.
type dataplane struct {
	// isAmbient is set if its namespace has no sidecars.
	isAmbient bool
	waypoint  string
}

// dataplaneOf takes a result of mesh.service. A Service's own label overrules its namespace's.
func (m *mesh) dataplaneOf(ctx context.Context, view kube.View, name string) (d dataplane, _ error) {
	service, err := m.serviceNamed(ctx, view, name)
	if err != nil || m.Parse(name).Kind != "" {
		return d, err
	}
	var namespace kube.Tree
	found, err := view.Lookup(ctx, diff.Ref{Kind: kindNamespace, Name: m.home(name)})
	if len(found) > 0 {
		namespace = found[0].Body
	}
	injectsSidecars := labelOf(namespace, "istio-injection") == "enabled"
	d.isAmbient = labelOf(namespace, dataplaneModeLabel) == "ambient" && !injectsSidecars
	if waypoint := cmp.Or(labelOf(service, useWaypointLabel), labelOf(namespace, useWaypointLabel)); waypoint != "none" {
		d.waypoint = waypoint
	}
	return d, err
}

// checkWaypoint refuses source labels behind a waypoint, which drops every match that has them.
func (m *mesh) checkWaypoint(ctx context.Context, view kube.View, routes []driver.CopiedRoute[kube.Tree]) error {
	testsSource := func(c driver.Copy) bool {
		return slices.ContainsFunc(c.When, func(match router.Match) bool { return len(match.SourceLabels) > 0 })
	}
	for _, route := range routes {
		if !slices.ContainsFunc(route.Copies, testsSource) {
			continue
		}
		for _, host := range jsontree.List(route.Object.Body, "spec", "hosts") {
			service := m.service(jsontree.String(host), route.Object.Ref.Namespace)
			if !isBackend(service) {
				continue
			}
			d, err := m.dataplaneOf(ctx, view, service)
			if err != nil {
				return err
			}
			if d.waypoint != "" {
				return &router.Error{Kind: router.ErrUnsupported, Object: route.Object.Ref, Field: route.Source.String(),
					Message: "Service " + service + " uses the waypoint " + d.waypoint + ", which ignores a match on source labels"}
			}
		}
	}
	return nil
}

// revisionOf returns the revision of Istio that all the configured VirtualServices are labelled for, or "" if any may read some.
func (b *ruleIndex) revisionOf(ctx context.Context) (revision string, _ error) {
	routes, err := b.routeObjects(ctx)
	for i, route := range routes {
		if i > 0 && labelOf(route.Body, revisionLabel) != revision {
			return "", err
		}
		revision = labelOf(route.Body, revisionLabel)
	}
	return revision, err
}

// withoutOtherRevisions leaves out the rules that no istiod reads together with the configured VirtualServices.
func (b *ruleIndex) withoutOtherRevisions(ctx context.Context, rules []*kube.Object) ([]*kube.Object, error) {
	if !slices.ContainsFunc(rules, func(r *kube.Object) bool { return labelOf(r.Body, revisionLabel) != "" }) {
		return rules, nil
	}
	revision, err := b.revisionOf(ctx)
	return slices.DeleteFunc(rules, func(r *kube.Object) bool {
		own := labelOf(r.Body, revisionLabel)
		return revision != "" && own != "" && own != revision
	}), err
}

// checkRevisions refuses subsets and clones that would rest on a rule which some revision lacks, although it reads the routes.
func (m *mesh) checkRevisions(ctx context.Context, view kube.View) error {
	index := m.newRuleIndex(view)
	for _, b := range view.Want().Backends() {
		if !isSubset(b) && b.CloneOf == "" {
			continue
		}
		rules, err := index.about(ctx, cmp.Or(b.CloneOf, b.Service))
		at := slices.IndexFunc(rules, func(r *rule) bool { return labelOf(r.body, revisionLabel) != "" })
		if err != nil {
			return err
		} else if at < 0 {
			continue
		}
		if revision, err := index.revisionOf(ctx); err != nil || revision == "" {
			return cmp.Or(err, error(&router.Error{Kind: router.ErrUnsupported, Object: rules[at].ref, Field: revisionLabel,
				Message: "only one revision of Istio reads it, and any may read the routes, so another's proxies would lack the canary's subset or policy; " +
					"give the VirtualService the same label, with one for each revision, or take the label off the rule"}))
		}
	}
	return nil
}
