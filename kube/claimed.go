package kube

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/trafficshift/trafficshift/internal/kubeclient"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// Nothing says which kinds a claim's objects are of, once its process has ended. So each Cluster asks once which kinds have any
// claimed object, and adds those that it writes.
type claimedKinds struct {
	// resolved has the kubeclient.DiscoveredKind of each schema.GroupVersionKind.
	resolved sync.Map
	// found is by namespace. For "" it has the kinds that may be listed in all.
	found kubeclient.SharedReads[string, kindsFound]

	mu      sync.Mutex
	written []Kind
}

type kindsFound struct {
	claimed []Kind
	// forbidden are the namespaced kinds that may not be listed there.
	forbidden []kubeclient.DiscoveredKind
}

func (c *claimedKinds) note(a Address) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.written = pool.AppendNew(slices.Clip(c.written), a.Kind)
}

// Claimed returns the objects that have the claim's label, or any claim's if the ID is empty. Kinds that may not be listed in all
// namespaces are looked for in those given. Unless live is set, a process lists each kind once and then goes by what it has seen and by the cache.
func (o Objects) Claimed(ctx context.Context, namespaces []string, live bool) (map[Address]*Object, error) {
	collections, err := o.cluster.claimedCollections(ctx, namespaces, live)
	if err != nil {
		return nil, err
	}
	label := ownership.KeyPrefix + cmp.Or(o.claim, strings.TrimPrefix(ownership.ClaimedLabel, ownership.KeyPrefix))
	exists, err := labels.NewRequirement(label, selection.Exists, nil)
	if err != nil {
		return nil, &router.Error{Kind: router.ErrInvalid, Cause: err}
	}
	objects := map[Address]*Object{}
	for _, collection := range collections {
		bodies, err := o.listClaimed(ctx, collection, labels.NewSelector().Add(*exists), live)
		if err != nil {
			return nil, err
		}
		for _, body := range bodies {
			objects[kubeclient.AddressOf(collection.Kind, body)] = objectOf(collection.Kind.Kind, body)
		}
	}
	return objects, nil
}

func (o Objects) listClaimed(ctx context.Context, collection Address, selector labels.Selector, live bool) (bodies []Tree, _ error) {
	api, searched := o.cluster.api, kubeclient.SearchAddress(collection.Kind, o.claim)
	searched.Name += collection.Namespace
	if !live && api.HasCache() && api.Seen.WasReadBy(o.claim, searched) {
		known := api.Seen.ReadBy(o.claim, collection.Kind)
		cached, _ := api.CachedList(ctx, collection, selector)
		candidates := map[Address]bool{}
		for _, a := range known {
			seen, _ := api.Seen.Of(a)
			candidates[a] = !seen.Absent && (seen.Whole == nil || selector.Matches(labels.Set(jsontree.Strings(seen.Whole, "metadata", "labels"))))
		}
		for _, body := range cached {
			candidates[kubeclient.AddressOf(collection.Kind, body)] = true
		}
		for a, mayBeOurs := range candidates {
			if !mayBeOurs {
				continue
			}
			body, err := api.Get(ctx, a, false, o.claim)
			if err != nil {
				return nil, err
			}
			if body != nil {
				bodies = append(bodies, body)
			}
		}
		return bodies, nil
	}
	writesBefore := api.Seen.WriteCount()
	bodies, err := api.FetchAll(ctx, collection, selector)
	if errors.Is(err, router.ErrForbidden) && collection.Namespace == "" {
		bodies, err = nil, nil // It is one that this process has written, and is among the collections of each namespace too.
	}
	if err == nil && o.claim != "" {
		for _, body := range bodies {
			api.Seen.RecordRead(kubeclient.AddressOf(collection.Kind, body), body, writesBefore, o.claim)
		}
		api.Seen.RecordRead(searched, nil, writesBefore, o.claim)
	}
	return bodies, err
}

// claimedCollections returns each kind that may have claimed objects, in all namespaces or else in each of some.
func (c *Cluster) claimedCollections(ctx context.Context, namespaces []string, live bool) (collections []Address, _ error) {
	fresh := kubeclient.Freshness{Now: time.Now(), Lifetime: lookupLifetime}
	if live {
		fresh.Lifetime = checkInterval
	}
	everywhere, err := c.claimed.found.Get(ctx, "", fresh, func() (kindsFound, error) {
		core, err := c.api.KindsAt(ctx, schema.GroupVersion{Version: "v1"})
		if err != nil {
			return kindsFound{}, err
		}
		others, err := c.api.ListableKinds(ctx, func(group string) bool { return group != "events.k8s.io" && group != "metrics.k8s.io" })
		if err != nil {
			return kindsFound{}, kubeclient.DiscoveryError(err)
		}
		return c.findClaimedKinds(ctx, append(slices.DeleteFunc(core, isNeverApplied), others...), "")
	})
	if err != nil {
		return nil, err
	}
	c.claimed.mu.Lock()
	written := c.claimed.written
	c.claimed.mu.Unlock()
	add := func(kind Kind, namespace string) {
		if !slices.ContainsFunc(collections, func(a Address) bool { return a.Kind.GroupKind() == kind.GroupKind() && a.Namespace == namespace }) {
			collections = append(collections, Address{Kind: kind, Namespace: namespace})
		}
	}
	for _, kind := range slices.Concat(written, everywhere.claimed) {
		if !slices.ContainsFunc(everywhere.forbidden, func(other kubeclient.DiscoveredKind) bool { return other.GroupKind() == kind.GroupKind() }) {
			add(kind, "")
			continue
		}
		for _, namespace := range namespaces {
			add(kind, namespace)
		}
	}
	for _, namespace := range namespaces {
		there, err := c.claimed.found.Get(ctx, namespace, fresh, func() (kindsFound, error) { return c.findClaimedKinds(ctx, everywhere.forbidden, namespace) })
		if err != nil {
			return nil, err
		}
		for _, kind := range there.claimed {
			add(kind, namespace)
		}
	}
	return collections, nil
}

// isNeverApplied is true of kinds that are costly to list, or that only warn when they are.
func isNeverApplied(kind kubeclient.DiscoveredKind) bool {
	return kind.Resource == "events" || kind.Resource == "componentstatuses"
}

func (c *Cluster) findClaimedKinds(ctx context.Context, kinds []kubeclient.DiscoveredKind, namespace string) (found kindsFound, _ error) {
	lists, errs := make([]Tree, len(kinds)), make([]error, len(kinds))
	InParallel(len(kinds), func(i int) {
		request := c.api.Request(http.MethodGet, Address{Kind: kinds[i].Kind, Namespace: namespace})
		lists[i], errs[i] = c.api.Send(ctx, request.Param("labelSelector", ownership.ClaimedLabel).Param("limit", "1").SetHeader("Accept", kubeclient.AcceptMetadataList))
	})
	for i, kind := range kinds {
		switch err := errs[i]; {
		case apierrors.IsForbidden(err) && kind.Namespaced:
			found.forbidden = append(found.forbidden, kind)
		case apierrors.IsForbidden(err), apierrors.IsNotFound(err), apierrors.IsServiceUnavailable(err), apierrors.IsMethodNotSupported(err):
		case err != nil:
			return found, kubeclient.RequestError("list", Address{Kind: kind.Kind, Namespace: namespace}, err)
		case len(jsontree.List(lists[i], "items")) > 0 || jsontree.String(lists[i], "metadata", "continue") != "":
			found.claimed = append(found.claimed, kind.Kind)
		}
	}
	return found, nil
}
