package routing

import (
	"cmp"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/nginx"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
	"github.com/trafficshift/trafficshift/traefik"
)

// Provider is a host's own provider for Kubernetes. It completes a Config with its ProviderName, and returns
// the Setup for that. It is also called with the zero Config, to learn its name and its kinds.
type Provider func(config driver.Config) kube.Setup

// Provider returns the name that a router.Claim has for the route: that of one of a host's own providers, or else
// "istio", "gatewayapi", "nginx" or "traefik". For an unknown kind it returns "".
func (r Route) Provider(own ...Provider) string { return providers(own).of(r) }

// RouteKinds returns the kinds that a Route may name, with a host's own providers.
func RouteKinds(own ...Provider) (kinds []kube.Kind) {
	for _, p := range providers(own) {
		kinds = appendNew(kinds, p.routeKinds...)
	}
	return kinds
}

// Kinds returns the kinds to watch and cache for a Spec, apart from kube.WorkloadKinds. own are the host's providers.
func (s Spec) Kinds(own ...Provider) (kinds []kube.Kind) {
	all := providers(own)
	for _, p := range all {
		for _, kind := range p.kinds {
			isUsed := slices.ContainsFunc(s.Routes, func(route Route) bool {
				// No route of Gateway API needs an object of another kind.
				return all.of(route) == p.name && (route.Kind == kind.Kind || p.name != gatewayName)
			})
			if isUsed {
				kinds = appendNew(kinds, kind)
			}
		}
	}
	return kinds
}

func appendNew(kinds []kube.Kind, more ...kube.Kind) []kube.Kind {
	return append(kinds, slices.DeleteFunc(slices.Clone(more), func(kind kube.Kind) bool { return slices.Contains(kinds, kind) })...)
}

func kindNames(kinds []kube.Kind) (names []string) {
	for _, kind := range kinds {
		names = append(names, kind.Kind)
	}
	return names
}

type provider struct {
	name              string
	kinds, routeKinds []kube.Kind
	newRouter         func(*kube.Cluster, Config, []Route, router.Settings) (router.Router, error)
}

// providerList is in order of precedence.
type providerList []provider

func providers(own []Provider) (all providerList) {
	for _, p := range own {
		setup := p(driver.Config{})
		all = append(all, provider{setup.ProviderName, slices.Concat(setup.RouteKinds, setup.DestinationKinds), setup.RouteKinds, p.newRouter})
	}
	return append(all,
		provider{istioName, istio.Kinds(), istio.Kinds()[:1], onIstio},
		provider{gatewayName, gatewayapi.Kinds(), gatewayapi.Kinds(), onGatewayAPI},
		provider{nginxName, nginx.Kinds(), nginx.Kinds(), onNginx},
		provider{traefikName, traefik.Kinds(), traefik.Kinds()[:2], onTraefik})
}

// checkProviders refuses two providers of one name, which would take each other's claims for their own.
func checkProviders(own []Provider) error {
	if slices.ContainsFunc(own, func(p Provider) bool { return p == nil }) {
		return invalid("Providers", "one is nil")
	}
	all := providers(own)
	for i, p := range all[:len(own)] {
		if p.name == "" || p.name == servicesName || slices.ContainsFunc(all[i+1:], func(other provider) bool { return other.name == p.name }) {
			return invalid("Providers", "each needs a ProviderName of its own, and one has %q", p.name)
		}
	}
	return nil
}

func (all providerList) of(route Route) string {
	for _, p := range all {
		if slices.Contains(kindNames(p.routeKinds), route.Kind) {
			return p.name
		}
	}
	return ""
}

func (p Provider) setup(scope Scope, config driver.Config) kube.Setup {
	setup := p(config)
	setup.Workloads = cmp.Or(setup.Workloads, scope.Workloads)
	return setup
}

func (p Provider) newRouter(cluster *kube.Cluster, c Config, routes []Route, settings router.Settings) (router.Router, error) {
	config := driver.Config{Owner: c.Owner, Namespace: c.Namespace, Settings: settings}
	for _, route := range routes {
		ref := diff.Ref{Kind: route.Kind, Namespace: cmp.Or(route.Namespace, c.Namespace), Name: route.Name}
		config.Objects = append(config.Objects, driver.Selection{Ref: ref, Routes: route.Rules})
	}
	return kube.NewRouter(cluster, p.setup(c.Scope, config))
}

func onIstio(cluster *kube.Cluster, c Config, routes []Route, settings router.Settings) (router.Router, error) {
	config := istio.Config{
		Owner: c.Owner, Namespace: c.Namespace, Settings: settings,
		Workloads: c.Scope.Workloads, ClusterDomain: c.Scope.ClusterDomain, RootNamespace: c.Scope.RootNamespace,
	}
	for _, route := range routes {
		config.VirtualServices = append(config.VirtualServices, istio.VirtualService{Name: route.Name, Namespace: route.Namespace, Routes: route.Rules})
	}
	return istio.New(cluster, config)
}

func onGatewayAPI(cluster *kube.Cluster, c Config, routes []Route, settings router.Settings) (router.Router, error) {
	config := gatewayapi.Config{
		Owner: c.Owner, Namespace: c.Namespace, Settings: settings, Workloads: c.Scope.Workloads,
		Gateway: gateways()[c.Spec.Gateway], Status: statusPolicies()[c.Spec.GatewayStatus], BackendGroups: c.Spec.BackendGroups,
	}
	for _, route := range routes {
		config.Routes = append(config.Routes, gatewayapi.Route{Kind: route.Kind, Name: route.Name, Namespace: route.Namespace, Rules: route.Rules})
	}
	return gatewayapi.New(cluster, config)
}

func onNginx(cluster *kube.Cluster, c Config, routes []Route, settings router.Settings) (router.Router, error) {
	config := nginx.Config{
		Owner: c.Owner, Namespace: c.Namespace, Settings: settings, Workloads: c.Scope.Workloads,
		Controller: ingressControllers()[c.Spec.IngressController], Labels: c.Spec.Labels,
	}
	for _, route := range routes {
		config.Ingresses = append(config.Ingresses, nginx.Ingress{Name: route.Name})
	}
	return nginx.New(cluster, config)
}

func onTraefik(cluster *kube.Cluster, c Config, routes []Route, settings router.Settings) (router.Router, error) {
	config := traefik.Config{Owner: c.Owner, Namespace: c.Namespace, Settings: settings, Workloads: c.Scope.Workloads, Labels: c.Spec.Labels}
	for _, route := range routes {
		config.Routes = append(config.Routes, traefik.Route{Kind: route.Kind, Name: route.Name, Namespace: route.Namespace})
	}
	return traefik.New(cluster, config)
}
