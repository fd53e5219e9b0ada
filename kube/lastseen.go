package kube

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/trafficshift/trafficshift/jsontree"
)

// maxLastSeen bounds memory. Finalize drops the objects of its owner, but some owners are never finalized.
const maxLastSeen = 1 << 17

// lastSeen has the objects that routers name, as the API server last gave them. A cached copy is used only if it is no
// older. To lose an entry costs only a live read.
type lastSeen struct {
	mu sync.Mutex
	// keepsObjects is set if there is a cache, which may hold less of an object than the API server does.
	keepsObjects bool
	// writes counts our writes, to tell whether one happened during a read.
	writes  uint64
	objects map[address]sighting
	// byClaim has, by claim ID, the objects that a router has read or written, and a searchAddress for each kind that it has searched.
	byClaim addressSets[string]
}

// sighting is what the API server last said of one object. After a write that failed, it has no version and is not absent.
type sighting struct {
	version string
	absent  bool
	whole   Tree
	// lastWrite is the value of lastSeen.writes after our last write of the object.
	lastWrite uint64
}

// addressSets is an index from a key to a set of objects.
type addressSets[K comparable] map[K]map[address]bool

func (g addressSets[K]) add(key K, a address) {
	if g[key] == nil {
		g[key] = map[address]bool{}
	}
	g[key][a] = true
}

func (g addressSets[K]) remove(key K, a address) {
	delete(g[key], a)
	if len(g[key]) == 0 {
		delete(g, key)
	}
}

// searchAddress is a made-up address, which stands for a live list of a claim's objects of a kind.
func searchAddress(kind Kind, claim string) address {
	return address{namespace: kind.Kind, name: claim}
}

func versionOf(object Tree) string { return jsontree.String(object, "metadata", "resourceVersion") }

// isNewer reports whether resourceVersion a is later than b. It is false if they cannot be compared.
func isNewer(a, b string) bool {
	isNumber := func(version string) bool {
		return version != "" && version[0] != '0' && strings.Trim(version, "0123456789") == ""
	}
	return isNumber(a) && isNumber(b) && cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) > 0
}

// writeCount is taken before a live read, and passed to recordRead after it.
func (l *lastSeen) writeCount() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.writes
}

// recordRead stores the result of a live read, which is nil for a missing object. It is ignored if we wrote the object after the
// read began. Otherwise it is believed even if the version went down, as it does when a cluster is restored from a backup.
func (l *lastSeen) recordRead(a address, object Tree, writesBefore uint64, claim string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	read := l.objects[a]
	if read.lastWrite <= writesBefore {
		read.version, read.absent, read.whole = versionOf(object), object == nil, object
	}
	l.store(a, read, claim)
}

func (l *lastSeen) recordWrite(a address, result sighting, claim string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.writes++
	result.lastWrite = l.writes
	l.store(a, result, claim)
}

// store forgets some claim if there are too many entries. The caller holds mu.
func (l *lastSeen) store(a address, value sighting, claim string) {
	for victim := range l.byClaim {
		if len(l.objects) >= maxLastSeen {
			l.drop(victim)
		}
		break
	}
	if l.objects == nil {
		l.objects, l.byClaim = map[address]sighting{}, addressSets[string]{}
	}
	if !l.keepsObjects {
		value.whole = nil
	}
	l.objects[a] = value
	l.byClaim.add(claim, a)
}

func (l *lastSeen) drop(claim string) {
	for a := range l.byClaim[claim] {
		delete(l.objects, a)
	}
	if delete(l.byClaim, claim); len(l.byClaim) == 0 {
		l.objects, l.byClaim = nil, nil // An emptied map would keep its memory.
	}
}

func (l *lastSeen) forget(claim string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.drop(claim)
}

func (l *lastSeen) of(a address) (_ sighting, known bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	seen, known := l.objects[a]
	return seen, known
}

// isAheadOf reports whether a cached copy, which is nil if the cache has none, is known to be out of date.
func (l *lastSeen) isAheadOf(a address, cached Tree) bool {
	seen, known := l.of(a)
	if !known || seen.absent || cached == nil {
		return known && seen.absent != (cached == nil)
	}
	return versionOf(cached) != seen.version && !isNewer(versionOf(cached), seen.version)
}

func (l *lastSeen) wasReadBy(claim string, a address) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.byClaim[claim][a]
}

// readBy returns the objects of a kind that a router has read or written. ok is false unless it has searched for them live.
func (l *lastSeen) readBy(claim string, kind Kind) (objects []address, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for a := range l.byClaim[claim] {
		objects = append(objects, a)
	}
	return slices.DeleteFunc(objects, func(a address) bool { return a.kind != kind }), l.byClaim[claim][searchAddress(kind, claim)]
}
