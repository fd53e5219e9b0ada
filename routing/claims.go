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
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/traefik"
)

// Claims reports on the claims of all this module's Kubernetes providers, in order of owner. It writes nothing.
// A kind that cannot be listed does not stop the rest: the error comes beside the claims that were found.
func Claims(ctx context.Context, cluster *kube.Cluster, scope Scope, query router.ClaimQuery) ([]router.Claim, error) {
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
	add(istio.Claims(ctx, cluster, istio.Scope(scope), query))
	add(gatewayapi.Claims(ctx, cluster, gatewayapi.Scope{Workloads: scope.Workloads}, query))
	add(nginx.Claims(ctx, cluster, nginx.Scope{Workloads: scope.Workloads}, query))
	add(traefik.Claims(ctx, cluster, traefik.Scope{Workloads: scope.Workloads}, query))
	add(kube.ServiceClaims(ctx, cmp.Or(scope.Workloads, cluster), query))

	all = withoutRepeats(all)
	slices.SortStableFunc(all, func(a, b router.Claim) int {
		return cmp.Or(cmp.Compare(a.Owner.Namespace, b.Owner.Namespace), cmp.Compare(a.Owner.Name, b.Owner.Name), cmp.Compare(a.Owner.Kind, b.Owner.Kind))
	})
	return all, errors.Join(errs...)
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
