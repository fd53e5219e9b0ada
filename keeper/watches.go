package keeper

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// watches is the routers' cache. A kind is watched from the first goal that needs it, so a
// host needs no CRD that its users do not. Until an informer has synced, routers ask the API server.
type watches struct {
	cluster *kube.Cluster
	client  dynamic.Interface
	// lifetime is that of the informers.
	lifetime  context.Context
	namespace string
	wake      func(ownership.Owner)

	mu        sync.RWMutex
	informers map[schema.GroupKind]watchedKind
	// meshKinds are those of the providers.
	meshKinds []kube.Kind
}

type watchedKind struct {
	informers.GenericInformer
	version string
}

func newWatches(lifetime context.Context, config *rest.Config, namespace string, wake func(ownership.Owner)) (_ *watches, err error) {
	config = rest.CopyConfig(config)
	config.QPS = -1 // client-go's default of 5 a second would delay a diversion. The server's own limits apply.
	w := &watches{lifetime: lifetime, namespace: namespace, wake: wake, informers: map[schema.GroupKind]watchedKind{}}
	if w.client, err = dynamic.NewForConfig(config); err != nil {
		return nil, err
	}
	withCache := kube.WithClusterCache
	if namespace != "" {
		withCache = kube.WithCache
	}
	w.cluster, err = kube.Connect(config, withCache(indexedCache{w.lister, w}))
	return w, err
}

// synced returns nil for a kind that cannot be read from an informer yet.
func (w *watches) synced(kind schema.GroupVersionKind) informers.GenericInformer {
	w.mu.RLock()
	defer w.mu.RUnlock()
	if watched, has := w.informers[kind.GroupKind()]; has && watched.version == kind.Version && watched.Informer().HasSynced() {
		return watched
	}
	return nil
}

func (w *watches) lister(kind schema.GroupVersionKind, namespace string) kube.Lister {
	informer, isElsewhere := w.synced(kind), w.namespace != "" && namespace != "" && namespace != w.namespace
	if informer == nil || isElsewhere {
		return nil
	}
	return informer.Lister().ByNamespace(namespace)
}

const indexName = "trafficshift"

// indexedCache is a kube.IndexedCache.
type indexedCache struct {
	kube.Listers
	watches *watches
}

func (c indexedCache) ListByKey(_ context.Context, kind schema.GroupVersionKind, key string) (objects []runtime.Object, _ error) {
	informer := c.watches.synced(kind)
	if informer == nil {
		return nil, errors.New("the kind is not cached")
	}
	items, err := informer.Informer().GetIndexer().ByIndex(indexName, key)
	for _, item := range items {
		objects = append(objects, item.(runtime.Object))
	}
	return objects, err
}

func indexKeys(item any) ([]string, error) { return kube.IndexKeys(item.(runtime.Object)), nil }

// start watches what a goal's router reads. What fails is tried again at the next call.
func (w *watches) start(ctx context.Context, goal Goal) error {
	w.mu.RLock()
	missing := slices.DeleteFunc(slices.Concat(goal.Kinds, kube.WorkloadKinds()), func(kind kube.Kind) bool {
		_, has := w.informers[kind.GroupKind()]
		return has || kind.Kind == "Pod" && !hasSubsets(goal.Traffic) // Only subsets need Pods, of which there may be many.
	})
	w.mu.RUnlock()
	served, err := w.cluster.Served(ctx, missing...)
	for _, kind := range served {
		err = cmp.Or(err, w.startKind(kind, !slices.Contains(kube.WorkloadKinds(), kind)))
	}
	return err
}

// startPolicies watches the kinds of policy that routers have come to need. They list a kind that cannot be watched.
func (w *watches) startPolicies(ctx context.Context) {
	kinds, _ := w.cluster.PolicyKinds(ctx)
	for _, kind := range kinds {
		_ = w.startKind(kind, false)
	}
}

func hasSubsets(traffic router.Traffic) bool {
	isSubset := func(b router.Backend) bool { return len(b.Revision) > 0 && !b.Pin && b.CloneOf == "" }
	return isSubset(traffic.Stable) || slices.ContainsFunc(traffic.Canaries, func(c router.Canary) bool { return isSubset(c.Backend()) })
}

func (w *watches) startKind(kind kube.Kind, isOfProvider bool) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, has := w.informers[kind.GroupKind()]; has {
		return nil
	}
	generic := dynamicinformer.NewFilteredDynamicInformer(w.client, kind.GroupVersionResource(), w.namespace, 0,
		cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc, indexName: indexKeys}, nil)
	informer := generic.Informer()
	if _, err := informer.AddEventHandler(onEachSide(func(object *unstructured.Unstructured) { w.changed(kind, informer, object) })); err != nil {
		return err
	}
	if kind.Kind == "Pod" {
		if err := informer.SetTransform(withoutManagedFields); err != nil {
			return err
		}
	}
	w.informers[kind.GroupKind()] = watchedKind{generic, kind.Version}
	if isOfProvider {
		w.meshKinds = append(slices.Clip(w.meshKinds), kind)
	}
	go informer.Run(w.lifetime.Done())
	return nil
}

func (w *watches) changed(kind kube.Kind, informer cache.SharedIndexInformer, object *unstructured.Unstructured) {
	// Until then, finding the owners of each object in the first list would take requests.
	if !informer.HasSynced() && !cache.WaitForCacheSync(w.lifetime.Done(), informer.HasSynced) {
		return
	}
	w.mu.RLock()
	watch := kube.Watch{Cluster: w.cluster, Kinds: w.meshKinds}
	w.mu.RUnlock()
	owners, _ := watch.Owners(w.lifetime, kind.Kind, object) // An owner that is missed is called at the next resync.
	for _, owner := range owners {
		w.wake(owner)
	}
}

// onEachSide calls handle for the old and the new version of an object, since an edit may wipe out what says whose it is.
func onEachSide(handle func(*unstructured.Unstructured)) cache.ResourceEventHandler {
	one := func(item any) {
		if tombstone, ok := item.(cache.DeletedFinalStateUnknown); ok {
			item = tombstone.Obj
		}
		if object, ok := item.(*unstructured.Unstructured); ok {
			handle(object)
		}
	}
	return cache.ResourceEventHandlerFuncs{AddFunc: one, DeleteFunc: one, UpdateFunc: func(before, after any) {
		one(before)
		one(after)
	}}
}

func withoutManagedFields(item any) (any, error) {
	if object, ok := item.(*unstructured.Unstructured); ok {
		object.SetManagedFields(nil)
	}
	return item, nil
}
