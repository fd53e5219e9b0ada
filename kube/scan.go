package kube

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router/driver"
)

// A watch delivers in order, so a cache that has our latest write of a kind has all that came before it.
// It can then say who else uses a Service, provided that it watches every namespace.

const (
	// cachePatience is how long a cache is given to deliver our writes, before the whole kind is listed instead.
	cachePatience = 100 * time.Millisecond
	// coverageLifetime is how long a cache is believed to watch every namespace, once it has been seen to.
	coverageLifetime = 10 * time.Minute
)

// scan is driver.Config.Scan.
func (s *store) scan(ctx context.Context, kind string, complete bool) (driver.Listing[Tree], error) {
	if err := s.checkKind(diff.Ref{Kind: kind}); err != nil {
		return nil, err
	}
	cluster, a := s.locate(diff.Ref{Kind: kind})
	bodies, ok := cluster.scanCache(ctx, a, complete, s.claim)
	var err error
	if !ok {
		writesBefore := cluster.versions.writeCount()
		if bodies, err = s.listAsFarAsAllowed(ctx, cluster, a, labels.Everything(), true); err != nil && !errors.Is(err, driver.ErrPartialList) {
			return nil, err
		}
		s.refreshVersions(cluster, a.kind, bodies, writesBefore, false)
	}
	return func(keep func(Tree) bool) []*Object {
		var kept []Tree
		for _, body := range bodies {
			if keep(body) {
				kept = append(kept, body)
			}
		}
		return cluster.oldestFirst(a.kind, kept)
	}, err
}

// scanCache returns all objects of a kind, if the cache can be trusted with that.
func (c *Cluster) scanCache(ctx context.Context, a address, complete bool, claim string) (bodies []Tree, ok bool) {
	if c.cache == nil || !c.awaitCache(ctx, a, claim) {
		return nil, false
	}
	bodies, ok = c.cachedList(ctx, a, labels.Everything())
	return bodies, ok && (!complete || c.cacheCovers(ctx, a, len(bodies)))
}

// awaitCache reports whether the cache has this process's writes of a kind, or gets them in a moment.
// It does not wait for one that has been found to lag, until that has caught up.
func (c *Cluster) awaitCache(ctx context.Context, collection address, claim string) bool {
	awaited := c.stillAwaited(ctx, c.versions.unconfirmed(collection))
	for _, a := range awaited {
		if _, cached := c.cached(ctx, a); !cached {
			return false
		}
		if c.versions.isUnknown(a) {
			_, _ = c.get(ctx, a, true, claim) // If that fails, the object stays awaited.
		}
	}
	mayWait := !c.coverage.of(collection.kind).lags
	for pause, waited := time.Millisecond, time.Duration(0); len(awaited) > 0 && mayWait && waited < cachePatience; pause += pause / 2 {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(pause):
		}
		waited, awaited = waited+pause, c.stillAwaited(ctx, awaited)
	}
	c.coverage.update(collection.kind, func(k *kindCoverage) { k.lags = len(awaited) > 0 })
	return len(awaited) == 0
}

// cacheCovers reports whether a cache that holds so many objects of a kind watches every namespace. One
// that is kept to a few has fewer than the API server counts, and would hide the routes and rules of the rest.
func (c *Cluster) cacheCovers(ctx context.Context, a address, cached int) bool {
	if time.Since(c.coverage.of(a.kind).confirmedAt) < coverageLifetime {
		return true
	}
	page, err := c.do(ctx, a, func(a address) *rest.Request {
		return c.request(http.MethodGet, a).Param("limit", "1").SetHeader("Accept", acceptMetadataList)
	})
	remaining := int(jsontree.Int(page, "metadata", "remainingItemCount"))
	uncounted := remaining == 0 && jsontree.String(page, "metadata", "continue") != ""
	if err != nil || uncounted || cached < len(jsontree.List(page, "items"))+remaining {
		return false
	}
	c.coverage.update(a.kind, func(k *kindCoverage) { k.confirmedAt = time.Now() })
	return true
}

// hasNone reports whether the cache and the API server agree that a cluster has no object of a kind.
func (c *Cluster) hasNone(ctx context.Context, a address) bool {
	if c.cache == nil || a.namespace != "" || c.coverage.of(a.kind).hasHadObjects {
		return false
	}
	found, err := c.cache.List(ctx, c.served.of(a.kind).GroupVersionKind, "", labels.Everything())
	c.coverage.update(a.kind, func(k *kindCoverage) { k.hasHadObjects = len(found) > 0 })
	return err == nil && len(found) == 0 && c.cacheCovers(ctx, a, 0)
}

// coverage is what has been learnt of the cache, for each kind.
type coverage struct {
	mu    sync.Mutex
	kinds map[Kind]kindCoverage
}

type kindCoverage struct {
	// confirmedAt is when it last had as many objects as the API server.
	confirmedAt time.Time
	// lags is set if it has failed to deliver a write in time.
	lags bool
	// hasHadObjects spares each new rollout a list of them all, only to learn that there are some.
	hasHadObjects bool
}

func (c *coverage) of(kind Kind) kindCoverage {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.kinds[kind]
}

func (c *coverage) update(kind Kind, change func(*kindCoverage)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.kinds == nil {
		c.kinds = map[Kind]kindCoverage{}
	}
	known := c.kinds[kind]
	change(&known)
	c.kinds[kind] = known
}
