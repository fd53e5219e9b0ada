package kube

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/trafficshift/trafficshift/internal/kubeclient"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/engine"
)

// OtherClaims reports what the records say of the claims of all providers but some known ones. It looks at Services,
// Ingresses and every custom kind that it may list, in the query's namespace if it has one.
func OtherClaims(ctx context.Context, cluster *Cluster, known []string, query router.ClaimQuery) ([]router.Claim, error) {
	if err := checkCluster(cluster, nil); err != nil {
		return nil, err
	}
	kinds, err := cluster.api.ListableKinds(ctx, mayHoldRoutes)
	if err != nil {
		return nil, kubeclient.DiscoveryError(err)
	}
	kinds = append(slices.DeleteFunc(kinds, func(kind kubeclient.DiscoveredKind) bool { return !kind.Namespaced }), kubeclient.DiscoveredKind{Kind: kubeclient.ServiceKind(), Namespaced: true})
	found, errs := make([][]*Object, len(kinds)), make([]error, len(kinds))
	InParallel(len(kinds), func(i int) {
		found[i], errs[i] = cluster.claimedObjects(ctx, kubeclient.Address{Kind: kinds[i].Kind, Namespace: query.Namespace})
	})
	return engine.Describe(slices.Concat(found...), known, query), errors.Join(errs...)
}

// mayHoldRoutes is false of Kubernetes' own API groups, but for those of Ingresses and of Gateway API.
func mayHoldRoutes(group string) bool {
	return strings.HasSuffix(group, "networking.k8s.io") || strings.Contains(group, ".") && !strings.HasSuffix(group, ".k8s.io")
}

// claimedObjects returns only metadata. A kind that may not be listed, or whose server is down, has none to show.
func (c *Cluster) claimedObjects(ctx context.Context, a kubeclient.Address) (objects []*Object, _ error) {
	list, err := c.api.Send(ctx, c.api.Request(http.MethodGet, a).Param("labelSelector", ownership.ClaimedLabel).SetHeader("Accept", kubeclient.AcceptMetadataList))
	if err != nil && !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) && !apierrors.IsServiceUnavailable(err) {
		return nil, kubeclient.RequestError("list", a, err)
	}
	for _, item := range jsontree.List(list, "items") {
		objects = append(objects, objectOf(a.Kind.Kind, jsontree.Map(item)))
	}
	return objects, nil
}
