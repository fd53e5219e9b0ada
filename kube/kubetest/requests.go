package kubetest

import "slices"

// Request describes one call to the REST API. The helpers, the cache and the
// controllers make none.
type Request struct {
	// Verb is get, list, create, update or delete. The refused verbs watch, patch
	// and deletecollection are logged too.
	Verb string
	// Kind is the kind asked for, or the resource in the URL if no such kind is
	// known. Discovery is a get of the kind APIGroupList or APIResourceList.
	Kind string
	// Namespace is empty for a cluster-wide or cluster-scoped request.
	Namespace string
	// Name is empty for a list, and is the group and version for discovery.
	Name string
	// Write reports whether the verb is one that changes objects.
	Write bool
}

// Fault is a failure to inject. The zero Fault lets a request through.
type Fault struct {
	// Status is the HTTP status of the error to answer with.
	Status int
	// Applied carries the request out first, as when a reply is lost.
	Applied bool
}

// Requests returns every request since the last reset, failed ones included, oldest first.
func (s *Server) Requests() []Request {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Clone(s.requests)
}

// ResetRequests empties the log of requests.
func (s *Server) ResetRequests() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = nil
}

// Intercept calls decide before each request, in place of any earlier function; nil
// removes it. It runs on the client's goroutine without the server's lock, so it may
// call the helpers to play another writer.
func (s *Server) Intercept(decide func(Request) Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = decide
}

// AfterWrite calls observe after each write request that the server carried out, in
// place of any earlier function; nil removes it. It runs after the controllers and
// before the client has its reply, without the server's lock.
func (s *Server) AfterWrite(observe func(Request)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.afterWrite = observe
}
