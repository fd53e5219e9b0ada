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
	return NewRouter(cluster, config.provider())
}

// SweepServices finalizes what the routers of NewServices left for owners that are gone.
func SweepServices(ctx context.Context, cluster *Cluster, sweep router.Sweep) ([]router.Swept, error) {
	return Sweep(ctx, cluster, func(owner ownership.Owner, namespace string) Provider {
		return ServicesConfig{Owner: owner, Namespace: namespace}.provider()
	}, sweep)
}

// ServiceClaims reports on the claims of the routers of NewServices, whoever owns them.
func ServiceClaims(ctx context.Context, cluster *Cluster, query router.ClaimQuery) ([]router.Claim, error) {
	return Claims(ctx, cluster, func(owner ownership.Owner, namespace string) Provider {
		return ServicesConfig{Owner: owner, Namespace: namespace, RoutedElsewhere: true}.provider()
	}, query)
}

func (c ServicesConfig) provider() Provider {
	lacks, offers := ^router.ServiceEditing, driver.EngineFeatures|router.CloneAnnotations
	if c.RoutedElsewhere {
		lacks, offers = router.Subsets, offers|router.HostRewrite
	}
	return Provider{Config: driver.Config[Tree]{
		Provider: "services", Owner: c.Owner, Namespace: c.Namespace, Settings: c.Settings,
		Limits: driver.Limits{Lacks: lacks, Offers: offers},
	}}
}
