package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/kubeclient"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// A provider reads the routes of its own kinds. The user may also have put a clone's name in one of another.

// routeKinds lists the kinds that can lead to a Service, by API group.
func routeKinds() map[string][]string {
	return map[string][]string{
		"networking.k8s.io":         {"Ingress"},
		"gateway.networking.k8s.io": {"HTTPRoute", "GRPCRoute", "TCPRoute", "TLSRoute", "UDPRoute"},
		"networking.istio.io":       {"VirtualService"},
		"traefik.io":                {"IngressRoute", "IngressRouteTCP", "IngressRouteUDP", "TraefikService"},
		"projectcontour.io":         {"HTTPProxy"},
		"route.openshift.io":        {"Route"},
	}
}

// isNamedByOtherKinds reports whether a route of a kind that is not the provider's leads to a Service. It warns
// of the kinds that may not be listed.
func (s *store) isNamedByOtherKinds(ctx context.Context, view View, service diff.Ref) (bool, error) {
	known := routeKinds()
	kinds, err := s.workloads.api.ListableKinds(ctx, func(group string) bool { return known[group] != nil })
	if apierrors.IsForbidden(err) {
		view.Warn(router.Warning{Kind: router.WarningCannotRead, Message: "No route of another kind has been looked for. That takes API discovery: the verb \"get\" on the URL /apis."})
	} else if err != nil {
		return false, &router.Error{Kind: router.ErrRetry, Message: "cannot find out which kinds of route the cluster has", Cause: err}
	}
	var seen []schema.GroupKind
	if s.mesh == s.workloads {
		for _, own := range s.kinds {
			seen = append(seen, own.GroupKind())
		}
	}
	var unread []string
	for _, discovered := range kinds {
		kind := discovered.Kind
		if !slices.Contains(known[kind.Group], kind.Kind) || slices.Contains(seen, kind.GroupKind()) {
			continue
		}
		routes, err := s.workloads.routesThatMayName(ctx, kind, service)
		switch {
		case errors.Is(err, router.ErrForbidden):
			unread = append(unread, kind.Resource+"."+kind.Group)
		case err != nil:
			return false, err
		case slices.ContainsFunc(routes, func(route Tree) bool { return namesService(route, service) }):
			return true, nil
		}
	}
	if len(unread) > 0 {
		view.Warn(router.Warning{Kind: router.WarningCannotRead, Message: fmt.Sprintf(
			"A route of another kind may still lead to %s. Checking takes the verb \"list\" on %s.", service, strings.Join(unread, ", "))})
	}
	return false, nil
}

// routesThatMayName lists a kind in a Service's namespace and, where its routes may cross namespaces and that is allowed, in all.
func (c *Cluster) routesThatMayName(ctx context.Context, kind Kind, service diff.Ref) ([]Tree, error) {
	if staysAtHome := slices.Contains([]string{"Ingress", "HTTPProxy", "Route"}, kind.Kind); !staysAtHome {
		if c.api.CacheCoversCluster {
			if routes, ok := c.api.CachedNaming(ctx, kind, driver.Names{Spelled: []string{service.Name}}); ok {
				return routes, nil
			}
		}
		if routes, err := c.api.List(ctx, kubeclient.Address{Kind: kind}, labels.Everything(), !c.api.CacheCoversCluster); !errors.Is(err, router.ErrForbidden) {
			return routes, err
		}
	}
	return c.api.FetchAll(ctx, kubeclient.Address{Kind: kind, Namespace: service.Namespace}, labels.Everything())
}

func namesService(route Tree, service diff.Ref) (names bool) {
	eachService(route["spec"], "", jsontree.String(route, "metadata", "namespace"), func(namespace, name string) {
		names = names || namespace == service.Namespace && name == service.Name
	})
	return names
}

// eachService visits those that part of a route's spec leads to. field is the one that holds that part, and home is the route's namespace.
func eachService(value any, field, home string, visit func(namespace, name string)) {
	switch field {
	case "service", "services", "backendRef", "backendRefs", "mirrors", "mirroring", "fallback", "to", "alternateBackends":
		if name := jsontree.String(value, "name"); name != "" && cmp.Or(jsontree.String(value, "kind"), "Service") == "Service" {
			visit(cmp.Or(jsontree.String(value, "namespace"), home), name)
		}
	case "destination", "mirror":
		if host := strings.Split(jsontree.String(value, "host"), "."); len(host) == 1 {
			visit(home, host[0])
		} else if len(host) > 3 && host[2] == "svc" {
			visit(host[1], host[0])
		}
	}
	for key, inner := range jsontree.Map(value) {
		eachService(inner, key, home, visit)
	}
	for _, item := range jsontree.List(value) {
		eachService(item, field, home, visit)
	}
}
