// Package kube is how routers reach a Kubernetes cluster. It also holds what the Kubernetes
// providers share: readiness from EndpointSlices and Pods, and the pinning and cloning of
// Services, which NewServices offers as a Router of its own.
package kube

import (
	"net/http"
	"sync"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/trafficshift/trafficshift/router"
)

// Cluster is a connection to one API server. Make one for each cluster, and share it among all
// routers: they then take turns on an object instead of conflicting. It is safe for concurrent use.
type Cluster struct {
	client   *rest.RESTClient
	cache    Cache
	versions versionTracker
	locks    locks
	coverage coverage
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
	cache  Cache
	client *http.Client
}

// WithCache has reads come from the embedder's own cache wherever a stale answer can do no harm.
func WithCache(cache Cache) Option { return func(o *options) { o.cache = cache } }

// WithHTTPClient shares an HTTP client that was made from the same config.
func WithHTTPClient(client *http.Client) Option { return func(o *options) { o.client = client } }

// Connect returns a Cluster. It makes no request and starts no goroutine. Unless config sets a
// rate limit there is none, and the server's priority and fairness applies.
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
	c := &Cluster{cache: o.cache}
	c.versions.keepsObjects = o.cache != nil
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
