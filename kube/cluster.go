// Package kube is how routers reach a Kubernetes cluster. It also holds what the Kubernetes
// providers share: readiness from EndpointSlices and Pods, and the pinning and cloning of
// Services, which NewServices offers as a Router of its own.
package kube

import (
	"cmp"
	"net/http"
	"sync"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/engine"
)

const defaultTimeout = 30 * time.Second

// Cluster is a connection to one API server. Make one for each cluster, and share it among all
// routers: they then take turns on an object instead of conflicting. It is safe for concurrent use.
type Cluster struct {
	client *rest.RESTClient
	// timeout is that of each request.
	timeout            time.Duration
	cache              Cache
	cacheCoversCluster bool

	seen     lastSeen
	memory   engine.Memory
	locks    locks
	index    ownerIndex
	served   servedVersions
	schemas  schemas
	policies policyReads
	// ownerResources has the plural of each discoveredKind of owner.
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
	config = dynamic.ConfigFor(config)
	config.ContentType, config.AcceptContentTypes = acceptJSON, acceptJSON
	if config.QPS == 0 {
		config.QPS = -1
	}
	if config.WarningHandler == nil {
		config.WarningHandler = rest.NoWarnings{} // client-go would print them. They go to the context's logger.
	}
	c := &Cluster{timeout: cmp.Or(config.Timeout, defaultTimeout), cache: o.cache, cacheCoversCluster: o.cacheCoversCluster}
	c.seen.keepsObjects = o.cache != nil
	var err error
	if o.client == nil {
		o.client, err = rest.HTTPClientFor(config)
	}
	if err == nil {
		c.client, err = rest.UnversionedRESTClientForConfigAndClient(config, o.client)
	}
	if err != nil {
		return nil, &router.Error{Kind: router.ErrInvalid, Message: "the rest.Config is unusable", Cause: err}
	}
	return c, nil
}
