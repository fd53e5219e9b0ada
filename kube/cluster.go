// Package kube is how routers reach a Kubernetes cluster. It also holds what the Kubernetes
// providers share: readiness from EndpointSlices and Pods, and the pinning and cloning of
// Services, which NewServices offers as a Router of its own.
package kube

import (
	"net/http"
	"sync"

	"k8s.io/client-go/rest"

	"github.com/trafficshift/trafficshift/internal/kubeclient"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/engine"
)

// Cluster is a connection to one API server. Make one for each cluster, and share it among all
// routers: they then take turns on an object instead of conflicting. It is safe for concurrent use.
type Cluster struct {
	api *kubeclient.Client

	memory   engine.Memory
	locks    kubeclient.Locks
	index    ownerIndex
	policies policyReads
	claimed  claimedKinds
	lookups  kubeclient.SharedReads[kubeclient.Address, []Tree]
	// schemas has the fields of each kind's spec.
	schemas kubeclient.SharedReads[Kind, fields]
	// ownerResources has the plural of each kubeclient.DiscoveredKind of owner.
	ownerResources sync.Map
}

// Option adjusts Connect.
type Option func(*options)

type options struct {
	cache              Cache
	cacheCoversCluster bool
	client             *http.Client
}

// WithCache has reads come from the embedder's own cache wherever a stale answer can do no harm. Before a
// subset or a clone is made or removed, other people's routes are still listed from the API server.
func WithCache(cache Cache) Option {
	return func(o *options) { o.cache, o.cacheCoversCluster = cache, false }
}

// WithClusterCache is WithCache for a cache that watches every namespace, and selects by no label or field.
// It is also trusted to show other people's routes, so that no call lists a whole kind.
func WithClusterCache(cache Cache) Option {
	return func(o *options) { o.cache, o.cacheCoversCluster = cache, cache != nil }
}

// WithHTTPClient shares an HTTP client that was made from the same config.
func WithHTTPClient(client *http.Client) Option { return func(o *options) { o.client = client } }

// Connect returns a Cluster. It makes no request and starts no goroutine. Unless config sets a
// rate limit there is none, and the server's priority and fairness applies. Unless it sets a Timeout,
// a request may take 30 seconds.
func Connect(config *rest.Config, opts ...Option) (*Cluster, error) {
	if config == nil {
		return nil, &router.Error{Kind: router.ErrInvalid, Message: "the rest.Config is nil"}
	}
	var o options
	for _, opt := range opts {
		if opt != nil {
			opt(&o)
		}
	}
	api, err := kubeclient.New(config, o.client, o.cache, o.cacheCoversCluster)
	if err != nil {
		return nil, &router.Error{Kind: router.ErrInvalid, Message: "the rest.Config is unusable", Cause: err}
	}
	return &Cluster{api: api}, nil
}
