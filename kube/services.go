package kube

import (
	"context"

	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// ServicesConfig configures NewServices.
type ServicesConfig struct {
	Owner ownership.Owner
	// Namespace is that of the Services.
	Namespace string
	// RoutedElsewhere says that the caller's own ingress provider sees to shares, matches and
	// the like. Without it, a Traffic that has any is router.ErrUnsupported.
	RoutedElsewhere bool
	Settings        router.Settings
}

// NewServices returns a Router that only pins and clones Services. It does no I/O.
//
// It reads no routes, so it cannot tell that a pin would empty a subset which one of them names.
// For blue/green, pin stable to one revision and then to the next. With RoutedElsewhere, route
// to a canary once Apply is Done, and unroute it before you drop it from the Traffic.
func NewServices(cluster *Cluster, config ServicesConfig) (router.Router, error) {
	return NewRouter(cluster, config.setup())
}

// SweepServices finalizes what the routers of NewServices left for owners that are gone.
func SweepServices(ctx context.Context, cluster *Cluster, sweep router.Sweep) ([]router.Swept, error) {
	return Sweep(ctx, cluster, func(owner ownership.Owner, namespace string) Setup {
		return ServicesConfig{Owner: owner, Namespace: namespace}.setup()
	}, sweep)
}

// ServiceClaims reports on the claims of the routers of NewServices, whoever owns them.
func ServiceClaims(ctx context.Context, cluster *Cluster, query router.ClaimQuery) ([]router.Claim, error) {
	return Claims(ctx, cluster, func(owner ownership.Owner, namespace string) Setup {
		return ServicesConfig{Owner: owner, Namespace: namespace, RoutedElsewhere: true}.setup()
	}, query)
}

func (c ServicesConfig) setup() Setup {
	provider := withoutRoutes{router.ServiceEditing}
	if c.RoutedElsewhere {
		provider.features = ^(router.Subsets | router.OtherKinds | router.OtherNamespaces)
	}
	return Setup{Config: driver.Config{ProviderName: "services", Owner: c.Owner, Namespace: c.Namespace, Settings: c.Settings}, Provider: provider}
}

// withoutRoutes is the driver.Provider of a router that has no route object.
type withoutRoutes struct{ features router.Feature }

func (w withoutRoutes) Proxy() driver.Proxy { return driver.Proxy{Features: w.features} }

func (withoutRoutes) Routes(context.Context, View, *Object) ([]driver.Route, error) { return nil, nil }

func (withoutRoutes) Render(_ context.Context, _ View, object *Object, _ []driver.Edit) (Tree, error) {
	return object.Body, nil
}
