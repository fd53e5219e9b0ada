package kube

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trafficshift/trafficshift/internal/kubeclient"
)

// Kind is a kind of namespaced object that routers read. It has a schema.GroupVersionKind, embedded, and its Resource,
// which is its plural as in URLs and RBAC rules. Its method GroupVersionResource returns what informers know it by.
type Kind = kubeclient.Kind

// WorkloadKinds returns the kinds that routers read in the workloads' cluster: Service,
// EndpointSlice and Pod. Pods are read only for a Revision that a Service does not select by.
func WorkloadKinds() []Kind {
	return []Kind{kubeclient.ServiceKind(), kubeclient.SliceKind(), kubeclient.PodKind()}
}

// Served returns those of some kinds that the cluster has, each at the version that routers will read.
// Watch and cache these. Routers need no such call: they find the version themselves.
func (c *Cluster) Served(ctx context.Context, kinds ...Kind) ([]Kind, error) {
	if err := checkCluster(c, nil); err != nil {
		return nil, err
	}
	var served []Kind
	for _, kind := range kinds {
		version, err := c.api.DiscoverVersion(ctx, kind)
		if err != nil {
			return nil, kubeclient.RequestError("discover", kubeclient.Address{Kind: kind}, err)
		}
		if kind.Version = version; version != "" {
			served = append(served, kind)
		}
	}
	return served, nil
}

func kindOf(group, name, resource string) Kind {
	return Kind{GroupVersionKind: schema.GroupVersionKind{Group: group, Version: "v1", Kind: name}, Resource: resource}
}
