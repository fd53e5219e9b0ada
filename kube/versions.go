package kube

import (
	"cmp"
	"strings"
	"sync"

	"github.com/trafficshift/trafficshift/jsontree"
)

// maxTrackedVersions bounds memory. Finalize drops the entries of its owner, but some owners are
// never finalized.
const maxTrackedVersions = 1 << 17

// versionTracker remembers the newest resourceVersion that this process has seen of each object, so
// that a cache which lags behind is noticed and bypassed. Losing an entry only costs a live read.
type versionTracker struct {
	mu sync.Mutex
	// keepsObjects is set if there is a cache, which may hold less of an object than the API server does.
	keepsObjects bool
	// writes counts our writes, to tell whether one happened during a read.
	writes uint64
	known  map[address]seenVersion
	// awaitingCache holds, by kind, the objects that the cache has not been seen to catch up with.
	awaitingCache addressSets[Kind]
	// byClaim holds, by claim ID, the entries that a router's Finalize drops.
	byClaim addressSets[string]
}

// seenVersion is what the API server last told us about one object.
type seenVersion struct {
	// version is the last that the object had, or "" if it was never seen.
	version string
	absent  bool
	// whole is the object at that version, if it came from the API server itself.
	whole jsontree.Tree
	// lastWrite is the value of versionTracker.writes after our last write of the object.
	lastWrite uint64
	// claim is the claim ID of the router that last stored this entry.
	claim string
}

// addressSets is an index from a key to a set of objects.
type addressSets[K comparable] map[K]map[address]struct{}

func (g addressSets[K]) add(key K, a address) {
	if g[key] == nil {
		g[key] = map[address]struct{}{}
	}
	g[key][a] = struct{}{}
}

func (g addressSets[K]) remove(key K, a address) {
	delete(g[key], a)
	if len(g[key]) == 0 {
		delete(g, key)
	}
}

func versionOf(object jsontree.Tree) string {
	return jsontree.String(object, "metadata", "resourceVersion")
}

// isNewer reports whether resourceVersion a is later than b. It is false if they cannot be
// compared.
func isNewer(a, b string) bool {
	isNumber := func(version string) bool {
		return version != "" && version[0] != '0' && strings.Trim(version, "0123456789") == ""
	}
	return isNumber(a) && isNumber(b) && cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) > 0
}

// writeCount is taken before a live read, and passed to recordRead after it.
func (t *versionTracker) writeCount() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.writes
}

// recordRead stores the result of a live read, which is nil for a missing object. It is ignored if
// we wrote the object after the read began, because it may predate that write. Otherwise it is
// believed even if the version went down, as it does when a cluster is restored from a backup.
func (t *versionTracker) recordRead(a address, object jsontree.Tree, writesBefore uint64, claim string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	old := t.known[a]
	if old.lastWrite > writesBefore {
		return
	}
	t.store(a, seenVersion{version: cmp.Or(versionOf(object), old.version), absent: object == nil, whole: object, lastWrite: old.lastWrite, claim: claim})
}

// recordCached is recordRead for an object that came from the cache.
func (t *versionTracker) recordCached(a address, object jsontree.Tree, claim string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, known := t.known[a]; !known {
		t.store(a, seenVersion{version: versionOf(object), absent: object == nil, claim: claim})
	}
}

// whole returns an object as the API server last gave it, or nil.
func (t *versionTracker) whole(a address) jsontree.Tree {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.known[a].whole
}

// recordWrite stores the result of one of our writes. An empty version means that the result is
// unknown, and makes the next read a live one.
func (t *versionTracker) recordWrite(a address, result seenVersion) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.writes++
	result.lastWrite = t.writes
	t.store(a, result)
}

// store replaces an entry, and evicts an arbitrary one if the tracker is full. The caller holds mu.
func (t *versionTracker) store(a address, value seenVersion) {
	t.drop(a)
	for victim := range t.known {
		if len(t.known) >= maxTrackedVersions {
			t.drop(victim)
		}
		break
	}
	if t.known == nil {
		t.known, t.awaitingCache, t.byClaim = map[address]seenVersion{}, addressSets[Kind]{}, addressSets[string]{}
	}
	if !t.keepsObjects {
		value.whole = nil
	}
	t.known[a] = value
	t.awaitingCache.add(a.kind, a)
	t.byClaim.add(value.claim, a)
}

func (t *versionTracker) drop(a address) {
	t.byClaim.remove(t.known[a].claim, a)
	t.awaitingCache.remove(a.kind, a)
	delete(t.known, a)
}

// forget drops the entries that were stored for a claim.
func (t *versionTracker) forget(claim string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for a := range t.byClaim[claim] {
		t.drop(a)
	}
	if len(t.known) == 0 {
		t.known, t.awaitingCache, t.byClaim = nil, nil, nil // An emptied map would keep its memory.
	}
}

// confirm reports whether a cached object, which is nil if the cache has none, is at least as new
// as the last version seen. If so, lists stop waiting for it. An object never seen is not
// confirmed.
func (t *versionTracker) confirm(a address, object jsontree.Tree) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	seen, ok := t.known[a]
	if !ok {
		return false
	}
	upToDate := seen.absent
	if object != nil {
		version := versionOf(object)
		// A deleted object keeps its last version here, so a cache that still has it is behind.
		unchanged := version == seen.version && !seen.absent
		upToDate = unchanged || isNewer(version, seen.version)
	}
	if upToDate {
		t.awaitingCache.remove(a.kind, a)
	}
	return upToDate
}

// isOutdated reports whether a later version has been seen, so that a write based on this one is
// sure to conflict.
func (t *versionTracker) isOutdated(a address, version string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return isNewer(t.known[a].version, version)
}

// unconfirmed returns the objects of a collection for which the cache may still be behind.
func (t *versionTracker) unconfirmed(collection address) (objects []address) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for a := range t.awaitingCache[collection.kind] {
		if collection.namespace == "" || a.namespace == collection.namespace {
			objects = append(objects, a)
		}
	}
	return objects
}

// searchAddress is a made-up address, under which the tracker remembers that this process has listed
// a claim's objects of a kind live. Later lists by its label may then use the cache.
func searchAddress(kind Kind, claim string) address {
	return address{namespace: kind.Kind, name: claim}
}

// isUnknown reports whether our last write of an object failed, so that its version has to be read.
func (t *versionTracker) isUnknown(a address) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	seen, ok := t.known[a]
	return ok && seen.version == "" && !seen.absent
}

func (t *versionTracker) has(a address) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, ok := t.known[a]
	return ok
}
