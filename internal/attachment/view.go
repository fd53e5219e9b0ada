package attachment

import (
	"context"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router/driver"
)

// CheckEnvoyFilters refuses the additions that an EnvoyFilter would not apply to. It reads the filters of
// all namespaces through the View, since each applies to the proxies of its own. describe returns false
// for a route that Envoy cannot know by a name.
func CheckEnvoyFilters(ctx context.Context, view *driver.View[jsontree.Tree], additions driver.Additions[jsontree.Tree], namespace string,
	ignored Ignored, describe func(driver.CopiedRoute[jsontree.Tree]) (EnvoyRoute, bool),
) error {
	var routes []EnvoyRoute
	for _, copied := range additions.Routes {
		if route, named := describe(copied); named {
			routes = append(routes, route)
		}
	}
	if ignored.All() || len(routes)+len(additions.Clones) == 0 {
		return nil
	}
	objects, err := view.List(ctx, EnvoyFilterKind, "")
	if err != nil {
		return err
	}
	filters := make([]Policy, len(objects))
	for i, object := range objects {
		filters[i] = Policy{object.Ref, object.Body}
	}
	for _, route := range routes {
		if err := CheckEnvoyRoute(filters, route, ignored); err != nil {
			return err
		}
	}
	for _, clone := range additions.Clones {
		if err := CheckEnvoyCluster(filters, namespace, clone, ignored); err != nil {
			return err
		}
	}
	return nil
}
