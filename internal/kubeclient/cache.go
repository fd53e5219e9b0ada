package kubeclient

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/trafficshift/trafficshift/jsontree"
)

// Get reads an object that we may write, and returns nil if there is none. That it is missing is never taken from the cache
// alone, and neither is one that may bear a claim which the cache has not heard of.
func (c *Client) Get(ctx context.Context, a Address, live bool, claim string) (Tree, error) {
	if !live {
		if cached, ok := c.Cached(ctx, a); ok {
			if object, usable := c.usable(a, cached, claim); usable {
				return object, nil
			}
		}
	}
	writesBefore := c.Seen.WriteCount()
	object, err := c.Fetch(ctx, a)
	if err == nil {
		c.Seen.RecordRead(a, object, writesBefore, claim)
	}
	return object, err
}

// usable returns what to build on in place of a live read. An object without a claim is checked if it comes to a write.
func (c *Client) usable(a Address, cached Tree, claim string) (_ Tree, ok bool) {
	seen, known := c.Seen.Of(a)
	if !known {
		searchMissedIt := c.Seen.WasReadBy(claim, SearchAddress(a.Kind, claim)) && !c.Seen.WasReadBy(claim, a)
		return cached, cached != nil && !isClaimed(cached) && searchMissedIt
	}
	whole, isWhole := c.WholeOf(a, cached)
	return whole, !c.Seen.isAheadOf(a, cached) && (isWhole || !isClaimed(cached) && !isClaimed(seen.Whole))
}

// GetReadOnly is Get for an object that we will not write. isCached says whether the cache had it, and was not known to be behind.
func (c *Client) GetReadOnly(ctx context.Context, a Address, live bool) (_ Tree, isCached bool, _ error) {
	if !live {
		object, _ := c.Cached(ctx, a)
		if object != nil && !c.Seen.isAheadOf(a, object) {
			return object, true, nil
		}
		if seen, _ := c.Seen.Of(a); object != nil && seen.Whole != nil {
			return seen.Whole, false, nil // It is a better hint than the cache would have been.
		}
	}
	object, err := c.Fetch(ctx, a)
	return object, false, err
}

// Cached looks an object up in the cache. If ok is false the cache cannot say, and the API server
// must be asked. A nil object with ok set means that the object does not exist.
func (c *Client) Cached(ctx context.Context, a Address) (object Tree, ok bool) {
	if c.cache == nil {
		return nil, false
	}
	found, err := c.cache.Get(ctx, c.AsServed(a.Kind).GroupVersionKind, a.Namespace, a.Name)
	if err == nil {
		return treeOf(a.Kind, found)
	}
	return nil, apierrors.IsNotFound(err) && !IsKindNotServed(err)
}

// List reads a collection from the cache if that has the kind, and otherwise from the API server.
func (c *Client) List(ctx context.Context, a Address, selector labels.Selector, live bool) ([]Tree, error) {
	if !live {
		if objects, ok := c.CachedList(ctx, a, selector); ok {
			return objects, nil
		}
	}
	return c.FetchAll(ctx, a, selector)
}

// CachedList is Cached for a collection.
func (c *Client) CachedList(ctx context.Context, a Address, selector labels.Selector) (objects []Tree, ok bool) {
	if c.cache == nil {
		return nil, false
	}
	if objects, ok = c.selectedByKey(ctx, a, selector); ok {
		return objects, true
	}
	found, err := c.cache.List(ctx, c.AsServed(a.Kind).GroupVersionKind, a.Namespace, selector)
	if err != nil {
		return nil, false
	}
	return treesOf(a.Kind, found)
}

func treesOf(kind Kind, found []runtime.Object) (objects []Tree, ok bool) {
	objects = make([]Tree, len(found))
	for i, item := range found {
		if objects[i], ok = treeOf(kind, item); !ok {
			return nil, false
		}
	}
	return objects, true
}

// treeOf converts a cached object to raw JSON. It refuses typed objects other than Services, Pods
// and EndpointSlices, because their Go types may have dropped fields that we would write back.
func treeOf(kind Kind, object runtime.Object) (Tree, bool) {
	if raw, ok := object.(runtime.Unstructured); ok {
		return raw.UnstructuredContent(), true
	}
	mayBeTyped := kind == ServiceKind() || kind == PodKind() || kind == SliceKind()
	if object == nil || !mayBeTyped {
		return nil, false
	}
	tree, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	return tree, err == nil
}

// usualLag is how long a watch that works may take to bring back a write. It is less than any default wait, so a
// stalled one is noticed before something is removed.
const usualLag = 3 * time.Second

// MayRuleOutStrangers reports whether the cache may say that nobody's object of a kind is in the way. It has to be declared
// to cover the cluster, and must not lack what a router has seen itself, unless that has only just been written.
func (c *Client) MayRuleOutStrangers(ctx context.Context, kind Kind, claim string, now time.Time) bool {
	return c.CacheCoversCluster && !slices.ContainsFunc(c.Seen.ReadBy(claim, kind), func(a Address) bool {
		cached, ok := c.Cached(ctx, a)
		seen, _ := c.Seen.Of(a)
		return !ok || c.Seen.isAheadOf(a, cached) && now.Sub(seen.WrittenAt).Abs() > usualLag
	})
}

// AddressOf returns where an object of a kind is.
func AddressOf(kind Kind, body Tree) Address {
	metadata := jsontree.Map(body, "metadata")
	return Address{Kind: kind, Namespace: jsontree.String(metadata, "namespace"), Name: jsontree.String(metadata, "name")}
}
