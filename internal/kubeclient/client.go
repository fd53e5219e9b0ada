// Package kubeclient is how package kube talks to an API server: requests, discovery, and when a host's cache may
// stand in for them. It knows nothing of routes, Services or policies.
package kubeclient

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/trafficshift/trafficshift/jsontree"
)

const defaultTimeout = 30 * time.Second

// Tree is a whole object as raw JSON.
type Tree = jsontree.Tree

// Cache is kube.Cache.
type Cache interface {
	Get(ctx context.Context, kind schema.GroupVersionKind, namespace, name string) (runtime.Object, error)
	List(ctx context.Context, kind schema.GroupVersionKind, namespace string, selector labels.Selector) ([]runtime.Object, error)
}

// Client is safe for concurrent use.
type Client struct {
	// CacheCoversCluster is set if the host has declared that its cache holds every object of its kinds.
	CacheCoversCluster bool
	Seen               LastSeen
	Host               string

	rest *rest.RESTClient
	// timeout is that of each request.
	timeout time.Duration
	cache   Cache
	served  servedVersions
}

// New makes no request. httpClient and cache may be nil.
func New(config *rest.Config, httpClient *http.Client, cache Cache, coversCluster bool) (_ *Client, err error) {
	config = dynamic.ConfigFor(config)
	config.ContentType, config.AcceptContentTypes = AcceptJSON, AcceptJSON
	if config.QPS == 0 {
		config.QPS = -1
	}
	if config.WarningHandler == nil {
		config.WarningHandler = rest.NoWarnings{} // client-go would print them. They go to the context's logger.
	}
	c := &Client{Host: config.Host, timeout: cmp.Or(config.Timeout, defaultTimeout), cache: cache, CacheCoversCluster: coversCluster}
	c.Seen.keepsObjects = cache != nil
	if httpClient == nil {
		httpClient, err = rest.HTTPClientFor(config)
	}
	if err == nil {
		c.rest, err = rest.UnversionedRESTClientForConfigAndClient(config, httpClient)
	}
	return c, err
}

// HasCache reports whether a read that is not live may be stale.
func (c *Client) HasCache() bool { return c.cache != nil }
