package routing

import (
	"slices"

	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// The providers' names, as their records store them.
const (
	istioName    = "istio"
	gatewayName  = "gatewayapi"
	nginxName    = "nginx"
	traefikName  = "traefik"
	servicesName = "services"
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
	// Providers are the host's own. One takes the place of this module's for the kinds of route that it has.
	Providers []Provider
}

// New returns one Router for all the routes of a Spec. It does no I/O.
func New(cluster *kube.Cluster, config Config) (router.Router, error) {
	if err := config.Spec.Validate(config.Scope.Providers...); err != nil {
		return nil, err
	}
	var members []router.Member
	all := providers(config.Scope.Providers)
	for _, p := range all {
		routes := slices.DeleteFunc(slices.Clone(config.Spec.Routes), func(route Route) bool { return all.of(route) != p.name })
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
