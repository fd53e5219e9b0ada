package gatewayapi

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/istiomesh"
	"github.com/trafficshift/trafficshift/router/driver"
)

// CheckPolicies looks for those, unless the routes are known to be served by others than Istio.
func (d *dialect) CheckPolicies(ctx context.Context, view kube.View, additions driver.Additions[kube.Tree], list kube.ListPolicies) error {
	if len(additions.Routes)+len(additions.Clones) == 0 {
		return nil
	}
	var controllers []string
	proxies := []string{istiomesh.DefaultRootNamespace}
	for _, object := range d.objects {
		live, _ := view.Get(ctx, object.Ref) // One that cannot be read is reported by the engine.
		controllers = append(controllers, d.controllersOf(live)...)
		proxies = append(proxies, proxyNamespaces(cmp.Or(live, &kube.Object{Ref: object.Ref, Body: d.templates[object.Ref]}))...)
	}
	onIstio := slices.Contains(controllers, istioController)
	if len(controllers) > 0 && !onIstio {
		return nil
	}
	changes := istiomesh.EnvoyChanges{Clusters: istiomesh.ClonedClusters(d.Namespace, additions.Clones)}
	for _, copied := range additions.Routes {
		// Istio names a rule without a name after its place, and a copy changes the places of the rules after it.
		byPlace := copied.Object.Ref.Namespace + "." + copied.Object.Ref.Name + "."
		if onIstio || copied.Source.Name != "" {
			changes.Routes = append(changes.Routes, istiomesh.EnvoyRoute{HasName: func(name string) bool { return name == copied.Source.Name || strings.HasPrefix(name, byPlace) }})
		}
	}
	return istiomesh.CheckEnvoyFilters(ctx, list, proxies, changes, d.Settings.IgnorePolicies)
}

// proxyNamespaces returns those of a route's Gateways. The proxies of a mesh may be anywhere.
func proxyNamespaces(route *kube.Object) (namespaces []string) {
	for _, parent := range jsontree.List(route.Body, "spec", "parentRefs") {
		if jsontree.String(parent, "kind") == kindService {
			return []string{istiomesh.AnyNamespace}
		}
		namespaces = append(namespaces, cmp.Or(jsontree.String(parent, "namespace"), route.Ref.Namespace))
	}
	return namespaces
}
