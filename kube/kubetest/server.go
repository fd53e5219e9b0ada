package kubetest

import (
	"maps"
	"slices"
	"strconv"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/trafficshift/trafficshift/jsontree"
)

// Server is an in-memory cluster. Make one with [New]. It is safe for concurrent use.
type Server struct {
	mu     sync.RWMutex
	kinds  []*kind // every kind ever installed, oldest first
	tables map[*kind]*table
	cache  Cache

	pod, service, slice *kind

	version    uint64      // the last resourceVersion
	serial     uint64      // the last number spent on a UID, a name or an address
	nodePort   int64       // where the search for a free node port resumes
	podGroups  map[key]int // how many pods SetPods made for each group
	changes    []change    // what the controllers have yet to see
	requests   []Request
	intercept  func(Request) Fault
	afterWrite func(Request)
	gateway    func(*unstructured.Unstructured) []metav1.Condition
}

// change is one write. A creation has no before, and a removal no after.
type change struct {
	kind          *kind
	at            key
	before, after tree
}

// New returns a cluster that holds no objects.
func New() *Server {
	s := &Server{tables: map[*kind]*table{}, podGroups: map[key]int{}}
	s.cache.server = s
	s.installDefaults()
	return s
}

// Config returns a new client configuration that reaches s, with no rate limit.
func (s *Server) Config() *rest.Config {
	return &rest.Config{
		Host:          "http://kubetest.invalid",
		Transport:     s,
		QPS:           -1,
		ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeJSON},
	}
}

// mutate runs write under the lock, and then the controllers.
func (s *Server) mutate(write func()) {
	s.mu.Lock()
	write()
	routes := s.runControllers()
	gateway := s.gateway
	s.mu.Unlock()
	s.reportRoutes(gateway, routes)
}

// runControllers works until nothing more changes, and returns the writes to routes.
func (s *Server) runControllers() (routes []change) {
	for len(s.changes) > 0 {
		batch := s.changes
		s.changes = nil
		services := keySet{}
		for _, c := range batch {
			s.collect(c)
			s.affectedServices(c, services)
			if c.kind.isRoute() && c.after != nil {
				routes = append(routes, c)
			}
		}
		for _, at := range sorted(services) {
			s.syncSlice(at)
		}
	}
	return routes
}

// store gives object the next resourceVersion and returns what it stored.
func (s *Server) store(k *kind, object tree) tree {
	s.version++
	object = jsontree.With(object, strconv.FormatUint(s.version, 10), "metadata", "resourceVersion")
	at := keyOf(object)
	var terms []term
	if k == s.service {
		terms = append(addressTerms(object), s.selectorTerms(object)...)
	}
	s.changes = append(s.changes, change{k, at, s.tables[k].get(at), object})
	s.tables[k].put(at, object, terms)
	return object
}

// drop removes an object, whatever its finalizers.
func (s *Server) drop(k *kind, at key) {
	if before := s.tables[k].get(at); before != nil {
		s.version++
		s.tables[k].remove(at)
		s.changes = append(s.changes, change{k, at, before, nil})
	}
}

func (s *Server) nextSerial() uint64 {
	s.serial++
	return s.serial
}

func sorted(keys keySet) []key { return slices.SortedFunc(maps.Keys(keys), compareKeys) }
