package routing

import (
	"slices"

	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/nginx"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/traefik"
)

// The providers' names, as their records store them.
const (
	istioName   = "istio"
	gatewayName = "gatewayapi"
	nginxName   = "nginx"
	traefikName = "traefik"
)

// Config configures New.
type Config struct {
	Owner ownership.Owner
	// Namespace is that of the backends' Services.
	Namespace string
	Spec      Spec
	Scope     Scope
	// Settings are the host's, which Spec overrules. Every provider's router gets them. If they
	// have a Name, each router's is that, a slash, and its provider's.
	Settings router.Settings
}

// Scope is what is true of a whole cluster, and so is not for a Spec to say. The zero value is right for most.
type Scope struct {
	// Workloads is the cluster of the Services and Pods, if it is not that of the routes.
	Workloads *kube.Cluster
	// ClusterDomain and RootNamespace are those of istio.Config.
	ClusterDomain, RootNamespace string
}

// New returns one Router for all the routes of a Spec. It does no I/O.
func New(cluster *kube.Cluster, config Config) (router.Router, error) {
	if err := config.Spec.Validate(); err != nil {
		return nil, err
	}
	var members []router.Member
	for _, p := range providers() {
		routes := slices.DeleteFunc(slices.Clone(config.Spec.Routes), func(route Route) bool { return route.Provider() != p.name })
		if len(routes) == 0 {
			continue
		}
		settings := config.Spec.Settings(config.Settings)
		if settings.Name != "" {
			settings.Name += "/" + p.name // Routers of one name would take each other's claims for their own.
		}
		r, err := p.newRouter(cluster, config, routes, settings)
		if err != nil {
			return nil, err
		}
		members = append(members, router.Member{Name: p.name, Router: r})
	}
	if len(members) == 1 {
		return members[0].Router, nil
	}
	return router.Combine(members...)
}

// Provider returns "istio", "gatewayapi", "nginx" or "traefik", as in router.Claim. For an unknown kind it returns "".
func (r Route) Provider() string {
	for _, p := range providers() {
		if slices.Contains(kindNames(p.routeKinds), r.Kind) {
			return p.name
		}
	}
	return ""
}

// RouteKinds returns the kinds that a Route may name.
func RouteKinds() (kinds []kube.Kind) {
	for _, p := range providers() {
		kinds = append(kinds, p.routeKinds...)
	}
	return kinds
}

// Kinds returns the kinds to watch and cache for a Spec, apart from kube.WorkloadKinds.
func (s Spec) Kinds() (kinds []kube.Kind) {
	for _, p := range providers() {
		for _, kind := range p.kinds {
			isUsed := slices.ContainsFunc(s.Routes, func(route Route) bool {
				// No route of Gateway API needs an object of another kind.
				return route.Kind == kind.Kind || route.Provider() == p.name && p.name != gatewayName
			})
			if isUsed {
				kinds = append(kinds, kind)
			}
		}
	}
	return kinds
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

func providers() []provider {
	return []provider{
		{istioName, istio.Kinds(), istio.Kinds()[:1], onIstio},
		{gatewayName, gatewayapi.Kinds(), gatewayapi.Kinds(), onGatewayAPI},
		{nginxName, nginx.Kinds(), nginx.Kinds(), onNginx},
		{traefikName, traefik.Kinds(), traefik.Kinds()[:2], onTraefik},
	}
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
