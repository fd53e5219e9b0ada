package routing

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/nginx"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
	"github.com/trafficshift/trafficshift/traefik"
)

// Claims reports on the claims of all this module's Kubernetes providers and of the Scope's, in order of owner. It writes nothing.
// A kind that cannot be listed does not stop the rest: the error comes beside the claims that were found.
func Claims(ctx context.Context, cluster *kube.Cluster, scope Scope, query router.ClaimQuery) ([]router.Claim, error) {
	if err := checkProviders(scope.Providers); err != nil {
		return nil, err
	}
	var all []router.Claim
	var errs []error
	add := func(claims []router.Claim, err error) {
		all = append(all, claims...)
		for _, err := range split(err) {
			// Every provider lists Services, and would fail at that alike.
			if !slices.ContainsFunc(errs, func(other error) bool { return other.Error() == err.Error() }) {
				errs = append(errs, err)
			}
		}
	}
	add(istio.Claims(ctx, cluster, istio.Scope{Workloads: scope.Workloads, ClusterDomain: scope.ClusterDomain, RootNamespace: scope.RootNamespace}, query))
	add(gatewayapi.Claims(ctx, cluster, gatewayapi.Scope{Workloads: scope.Workloads}, query))
	add(nginx.Claims(ctx, cluster, nginx.Scope{Workloads: scope.Workloads}, query))
	add(traefik.Claims(ctx, cluster, traefik.Scope{Workloads: scope.Workloads}, query))
	add(kube.ServiceClaims(ctx, cmp.Or(scope.Workloads, cluster), query))
	for _, p := range scope.Providers {
		add(kube.Claims(ctx, cluster, func(owner ownership.Owner, namespace string) kube.Setup {
			return p.setup(scope, driver.Config{Owner: owner, Namespace: namespace})
		}, query))
	}

	all = withoutRepeats(all)
	slices.SortStableFunc(all, func(a, b router.Claim) int {
		return cmp.Or(cmp.Compare(a.Owner.Namespace, b.Owner.Namespace), cmp.Compare(a.Owner.Name, b.Owner.Name), cmp.Compare(a.Owner.Kind, b.Owner.Kind))
	})
	return all, errors.Join(errs...)
}

// OtherClaims reports on the claims that Claims leaves out, since their provider is not among these. Each has what its
// records say, no Handle, and an Err that says so. It lists every custom kind that it may, which takes a request for each.
func OtherClaims(ctx context.Context, cluster *kube.Cluster, scope Scope, query router.ClaimQuery) ([]router.Claim, error) {
	if err := checkProviders(scope.Providers); err != nil {
		return nil, err
	}
	known := []string{servicesName}
	for _, p := range providers(scope.Providers) {
		known = append(known, p.name)
	}
	return kube.OtherClaims(ctx, cluster, known, query)
}

func split(err error) []error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return joined.Unwrap()
	}
	if err == nil {
		return nil
	}
	return []error{err}
}

// withoutRepeats keeps one report of an unreadable record on a Service, which every provider has found.
// The best is the one that knows the owner, and then the one with the most objects.
func withoutRepeats(claims []router.Claim) (kept []router.Claim) {
	best := map[string]int{}
	for i, claim := range claims {
		at, seen := best[claim.ID]
		if !seen || claims[at].Provider == "" && (claim.Provider != "" || len(claim.Objects) > len(claims[at].Objects)) {
			best[claim.ID] = i
		}
	}
	for i, claim := range claims {
		if claim.Provider != "" || best[claim.ID] == i {
			kept = append(kept, claim)
		}
	}
	return kept
}
