package istio

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/attachment"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

func (m *mesh) checkAdditions(ctx context.Context, view *kube.View, additions driver.Additions[kube.Tree]) error {
	if err := m.checkWaypoint(ctx, view, additions.Routes); err != nil {
		return err
	}
	roots := map[diff.Ref][]rootRoute{}
	for _, route := range additions.Routes {
		var err error
		if roots[route.Object.Ref], err = rootsOf(ctx, view, route.Object); err != nil {
			return err
		}
	}
	return attachment.CheckEnvoyFilters(ctx, view, additions, m.Namespace, m.Settings.IgnorePolicies,
		func(route driver.CopiedRoute[kube.Tree]) (attachment.EnvoyRoute, bool) {
			return m.envoyRoute(route, roots[route.Object.Ref])
		})
}

// envoyRoute says how Envoy knows a route: by its name, then a dot and the name of the match, if that has one.
// In a delegate, the root's names come before each, with a hyphen.
func (m *mesh) envoyRoute(copied driver.CopiedRoute[kube.Tree], roots []rootRoute) (route attachment.EnvoyRoute, named bool) {
	spec, own := jsontree.Map(copied.Object.Body, "spec"), copied.Source.Name
	route.Hosts = m.hostsOf(copied.Object)
	isDelegate := len(route.Hosts) == 0
	route.HasName = func(name string) bool {
		switch {
		case !isDelegate:
			return strings.HasPrefix(name+".", own+".")
		case own != "":
			return strings.Contains("-"+name+".", "-"+own+".")
		}
		return slices.ContainsFunc(roots, func(root rootRoute) bool { return strings.HasPrefix(name+".", jsontree.String(root.route, "name")+".") })
	}
	hasNamedMatch := slices.ContainsFunc(jsontree.List(jsontree.List(spec, "http")[copied.Source.Index], "match"), func(match any) bool {
		return jsontree.String(match, "name") != ""
	})
	return route, own != "" || isDelegate || hasNamedMatch
}

const useWaypointLabel = "istio.io/use-waypoint"

// checkWaypoint refuses source labels behind a waypoint, which drops every match that has them.
func (m *mesh) checkWaypoint(ctx context.Context, view *kube.View, routes []driver.CopiedRoute[kube.Tree]) error {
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
			waypoint, err := m.waypointOf(ctx, view, service)
			if err != nil {
				return err
			}
			if waypoint != "" && waypoint != "none" {
				return &router.Error{Kind: router.ErrUnsupported, Object: route.Object.Ref, Field: route.Source.String(),
					Message: "Service " + service + " uses the waypoint " + waypoint + ", which ignores a match on source labels"}
			}
		}
	}
	return nil
}

// waypointOf returns the Service's label or, failing that, its namespace's.
func (m *mesh) waypointOf(ctx context.Context, view *kube.View, service string) (string, error) {
	for _, ref := range []diff.Ref{{Kind: "Service", Namespace: m.Namespace, Name: service}, {Kind: kindNamespace, Name: m.Namespace}} {
		object, err := view.Get(ctx, ref)
		if errors.Is(err, router.ErrForbidden) {
			view.Warn(router.Warning{Kind: router.WarningCannotRead, Message: fmt.Sprintf(
				"A waypoint would ignore the match on source labels. Checking for one takes the verb \"get\" on %s.", ref)})
		} else if err != nil {
			return "", err
		}
		if object != nil && jsontree.String(object.Body, "metadata", "labels", useWaypointLabel) != "" {
			return jsontree.String(object.Body, "metadata", "labels", useWaypointLabel), nil
		}
	}
	return "", nil
}
