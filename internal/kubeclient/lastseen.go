package kubeclient

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/trafficshift/trafficshift/jsontree"
)

// maxLastSeen bounds memory. Finalize drops the objects of its owner, but some owners are never finalized.
const maxLastSeen = 1 << 17

// LastSeen has the objects that routers name, as the API server last gave them. A cached copy is used only if it is no
// older. To lose an entry costs only a live read.
type LastSeen struct {
	mu sync.Mutex
	// keepsObjects is set if there is a cache, which may hold less of an object than the API server does.
	keepsObjects bool
	// writes counts our writes, to tell whether one happened during a read.
	writes  uint64
	objects map[Address]Sighting
	// byClaim has, by claim ID, the objects that a router has read or written, and a SearchAddress for each kind that it has searched.
	byClaim AddressSets[string]
}

// Sighting is what the API server last said of one object. After a write that failed, it has no version and is not absent.
type Sighting struct {
	Version string
	Absent  bool
	Whole   Tree
	// WrittenAt is when a router last wrote it, by that router's clock.
	WrittenAt time.Time
	// lastWrite is the value of LastSeen.writes after our last write of the object.
	lastWrite uint64
}

// AddressSets is an index from a key to a set of objects.
type AddressSets[K comparable] map[K]map[Address]bool

// Add puts an object in a key's set.
func (g AddressSets[K]) Add(key K, a Address) {
	if g[key] == nil {
		g[key] = map[Address]bool{}
	}
	g[key][a] = true
}

// Remove takes it out again.
func (g AddressSets[K]) Remove(key K, a Address) {
	delete(g[key], a)
	if len(g[key]) == 0 {
		delete(g, key)
	}
}

// SearchAddress is a made-up address, which stands for a live list of a claim's objects of a kind.
func SearchAddress(kind Kind, claim string) Address {
	return Address{Namespace: kind.Kind, Name: claim}
}

// VersionOf returns an object's resourceVersion.
func VersionOf(object Tree) string { return jsontree.String(object, "metadata", "resourceVersion") }

// IsNewer reports whether resourceVersion a is later than b. It is false if they cannot be compared.
func IsNewer(a, b string) bool {
	isNumber := func(version string) bool {
		return version != "" && version[0] != '0' && strings.Trim(version, "0123456789") == ""
	}
	return isNumber(a) && isNumber(b) && cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) > 0
}

// WriteCount is taken before a live read, and passed to RecordRead after it.
func (l *LastSeen) WriteCount() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.writes
}

// RecordRead stores the result of a live read, which is nil for a missing object. It is ignored if we wrote the object after the
// read began. Otherwise it is believed even if the version went down, as it does when a cluster is restored from a backup.
func (l *LastSeen) RecordRead(a Address, object Tree, writesBefore uint64, claim string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	read := l.objects[a]
	if read.lastWrite <= writesBefore {
		read.Version, read.Absent, read.Whole = VersionOf(object), object == nil, object
	}
	l.store(a, read, claim)
}

// RecordWrite stores the result of a write.
func (l *LastSeen) RecordWrite(a Address, result Sighting, claim string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.writes++
	result.lastWrite = l.writes
	l.store(a, result, claim)
}

// store forgets some claim if there are too many entries. The caller holds mu.
func (l *LastSeen) store(a Address, value Sighting, claim string) {
	for victim := range l.byClaim {
		if len(l.objects) >= maxLastSeen {
			l.drop(victim)
		}
		break
	}
	if l.objects == nil {
		l.objects, l.byClaim = map[Address]Sighting{}, AddressSets[string]{}
	}
	if !l.keepsObjects {
		value.Whole = nil
	}
	l.objects[a] = value
	l.byClaim.Add(claim, a)
}

func (l *LastSeen) drop(claim string) {
	for a := range l.byClaim[claim] {
		delete(l.objects, a)
	}
	if delete(l.byClaim, claim); len(l.byClaim) == 0 {
		l.objects, l.byClaim = nil, nil // An emptied map would keep its memory.
	}
}

// Forget drops all that a router has read or written.
func (l *LastSeen) Forget(claim string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.drop(claim)
}

// Of returns what the API server last said of an object.
func (l *LastSeen) Of(a Address) (_ Sighting, known bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	seen, known := l.objects[a]
	return seen, known
}

// isAheadOf reports whether a cached copy, which is nil if the cache has none, is known to be out of date.
func (l *LastSeen) isAheadOf(a Address, cached Tree) bool {
	seen, known := l.Of(a)
	if !known || seen.Absent || cached == nil {
		return known && seen.Absent != (cached == nil)
	}
	return VersionOf(cached) != seen.Version && !IsNewer(VersionOf(cached), seen.Version)
}

// WasReadBy reports whether a router has read or written an object.
func (l *LastSeen) WasReadBy(claim string, a Address) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.byClaim[claim][a]
}

// ReadBy returns the objects of a kind that a router has read or written.
func (l *LastSeen) ReadBy(claim string, kind Kind) (objects []Address) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for a := range l.byClaim[claim] {
		objects = append(objects, a)
	}
	return slices.DeleteFunc(objects, func(a Address) bool { return a.Kind != kind })
}
