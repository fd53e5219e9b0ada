package kube

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/trafficshift/trafficshift/internal/kubeclient"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube/manifest"
	"github.com/trafficshift/trafficshift/ownership"
)

// indexLifetime is how long a change can go unnoticed if Watch.Owners is not told of it.
const indexLifetime = time.Minute

// ownerIndex finds the Services of a pod, and the owners of a Service, without a list. It holds only the
// collections that Watch.Owners has asked about, and follows the events and this process's writes.
type ownerIndex struct {
	mu          sync.Mutex
	collections map[kubeclient.Address]*indexedCollection
}

// indexedCollection is the claimed objects of a kind, or all Services of a namespace.
type indexedCollection struct {
	loadedAt time.Time
	objects  map[kubeclient.Address]*indexedObject
	// naming has the objects whose records name each Service.
	naming kubeclient.AddressSets[record.ServiceName]
	// selecting has the Services by the keys of their selectors, and then by the values of those. Many
	// Services have the same keys, so a pod is looked up only a few times.
	selecting map[string]kubeclient.AddressSets[string]
}

type indexedObject struct {
	version string
	notedAt time.Time
	owners  map[record.ServiceName][]ownership.Owner
	// keys and values are those of a Service's selector, each joined by commas.
	keys, values string
	// hosts are those of a route object, or nil if it may serve any.
	hosts []string
}

// clusterIndex is an index, and the cluster that fills it.
type clusterIndex struct {
	*ownerIndex
	cluster *Cluster
}

// anyVersion is the key of an object or a collection. A Watch may name a kind at another version than a provider does.
func anyVersion(a kubeclient.Address) kubeclient.Address {
	a.Kind.Version = ""
	return a
}

// indexFor returns the Cluster's own index or, if it has no cache to follow, one that serves a single event.
func (c *Cluster) indexFor() clusterIndex {
	if !c.api.HasCache() {
		return clusterIndex{new(ownerIndex), c}
	}
	return clusterIndex{&c.index, c}
}

// load lists a collection, unless that was done lately.
func (x clusterIndex) load(ctx context.Context, a kubeclient.Address) error {
	x.mu.Lock()
	if x.collections == nil {
		x.collections = map[kubeclient.Address]*indexedCollection{}
	}
	c := x.collections[anyVersion(a)]
	if c == nil {
		c = &indexedCollection{objects: map[kubeclient.Address]*indexedObject{}, naming: kubeclient.AddressSets[record.ServiceName]{}, selecting: map[string]kubeclient.AddressSets[string]{}}
		x.collections[anyVersion(a)] = c
	}
	start := time.Now()
	isFresh := start.Sub(c.loadedAt) < indexLifetime
	x.mu.Unlock()
	if isFresh {
		return nil
	}
	selector := labels.Everything()
	if a.Kind != kubeclient.ServiceKind() {
		selector = labels.SelectorFromValidatedSet(labels.Set{ownership.ClaimedLabel: "true"})
	}
	bodies, err := x.cluster.api.List(ctx, a, selector, false)
	if err != nil {
		return err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, body := range bodies {
		c.put(kubeclient.AddressOf(a.Kind, body), body)
	}
	for object, indexed := range c.objects {
		if indexed.notedAt.Before(start) { // It is neither in the list, nor has it been written since.
			c.put(object, nil)
		}
	}
	c.loadedAt = start
	return nil
}

// changed reads an object from the cache, since an event does not say whether it still exists.
func (x clusterIndex) changed(ctx context.Context, a kubeclient.Address) {
	if body, ok := x.cluster.api.Cached(ctx, a); ok {
		x.note(a, body)
	}
}

// note stores an object, which is nil once it is gone, if its collection is indexed.
func (x *ownerIndex) note(a kubeclient.Address, body Tree) {
	collection := kubeclient.Address{Kind: a.Kind}
	if a.Kind == kubeclient.ServiceKind() {
		collection.Namespace = a.Namespace
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if c := x.collections[anyVersion(collection)]; c != nil {
		c.put(a, body)
	}
}

func (c *indexedCollection) put(a kubeclient.Address, body Tree) {
	isService := a.Kind == kubeclient.ServiceKind()
	a = anyVersion(a)
	if old := c.objects[a]; old != nil {
		if old.notedAt = time.Now(); body != nil && (kubeclient.VersionOf(body) == old.version || kubeclient.IsNewer(old.version, kubeclient.VersionOf(body))) {
			return
		}
		c.remove(a, old)
	}
	if body == nil {
		return
	}
	indexed := &indexedObject{version: kubeclient.VersionOf(body), notedAt: time.Now(), owners: record.OwnersByService(marksOf(jsontree.Map(body, "metadata")))}
	for service := range indexed.owners {
		c.naming.Add(service, a)
	}
	if indexed.owners[guardsKey()] != nil {
		indexed.hosts = manifest.HostsOf(body)
	}
	if isService {
		// A pinned Service waits for pods that it does not select yet.
		selector := unpinnedSelector(objectOf(kubeclient.ServiceKind().Kind, body))
		if wider := record.WithoutRevisionHashes(selector); len(wider) > 0 {
			selector = wider
		}
		indexed.keys = strings.Join(slices.Sorted(maps.Keys(selector)), ",")
		indexed.values, _ = valuesOf(selector, indexed.keys)
	}
	if indexed.keys != "" {
		if c.selecting[indexed.keys] == nil {
			c.selecting[indexed.keys] = kubeclient.AddressSets[string]{}
		}
		c.selecting[indexed.keys].Add(indexed.values, a)
	}
	if len(indexed.owners) > 0 || indexed.keys != "" {
		c.objects[a] = indexed
	}
}

func (c *indexedCollection) remove(a kubeclient.Address, old *indexedObject) {
	for service := range old.owners {
		c.naming.Remove(service, a)
	}
	if c.selecting[old.keys].Remove(old.values, a); len(c.selecting[old.keys]) == 0 {
		delete(c.selecting, old.keys)
	}
	delete(c.objects, a)
}

// valuesOf joins the values of some labels. If one is missing, ok is false.
func valuesOf(all map[string]string, keys string) (values string, ok bool) {
	for key := range strings.SplitSeq(keys, ",") {
		value, has := all[key]
		if values += value + ","; !has {
			return "", false
		}
	}
	return values, true
}

func (x *ownerIndex) servicesSelecting(services kubeclient.Address, podLabels map[string]string) (names []string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for keys, byValues := range x.collections[anyVersion(services)].selecting {
		if values, ok := valuesOf(podLabels, keys); ok {
			for service := range byValues[values] {
				names = append(names, service.Name)
			}
		}
	}
	slices.Sort(names)
	return names
}

// appendOwners adds those whose records in a collection name any of some Services.
func (x *ownerIndex) appendOwners(owners []ownership.Owner, collection kubeclient.Address, namespace string, services []string) []ownership.Owner {
	x.mu.Lock()
	defer x.mu.Unlock()
	c := x.collections[anyVersion(collection)]
	for _, name := range services {
		service := record.ServiceName{Namespace: namespace, Name: name}
		for holder := range c.naming[service] {
			for _, owner := range c.objects[holder].owners[service] {
				owners = pool.AppendNew(owners, owner)
			}
		}
	}
	return owners
}

func guardsKey() record.ServiceName { return record.ServiceName{Name: record.AnyGuard} }

// appendGuarded adds those who have a copy or a clone through an object of a collection, if that may serve any of some hosts.
func (x *ownerIndex) appendGuarded(owners []ownership.Owner, collection kubeclient.Address, hosts []string) []ownership.Owner {
	x.mu.Lock()
	defer x.mu.Unlock()
	c := x.collections[anyVersion(collection)]
	for holder := range c.naming[guardsKey()] {
		if indexed := c.objects[holder]; manifest.MayShareAHost(indexed.hosts, hosts) {
			owners = pool.AppendNew(owners, indexed.owners[guardsKey()]...)
		}
	}
	return owners
}
