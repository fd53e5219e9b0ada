// Package meshsim says where a request would go, given the raw JSON trees of
// Istio, Gateway API, Ingress or Traefik objects.
//
// It judges the routers in tests, so it shares no code with them and imports
// only the standard library. Numbers in a tree may be int64 or float64.
package meshsim

import (
	"cmp"
	"strings"
)

// Request is one request or connection from a client in the route's namespace.
type Request struct {
	Protocol string // "http" (the default; also gRPC), "tcp" or "tls"
	Host     string // read for Ingresses and IngressRoutes only
	Port     int
	SNI      string
	Method   string // GET by default
	Path     string // "/" by default; /service/method for gRPC

	Headers      map[string]string // names in any case
	Query        map[string]string
	SourceLabels map[string]string
}

// Destination is one place that receives a share of the requests.
type Destination struct {
	Namespace string // empty when the host is not a Service
	Service   string // the literal host when it is not a Service
	Subset    string
	// Kind and Group are those of a Gateway API backend.
	Kind, Group string

	Labels        map[string]string // the subset's
	MissingSubset bool              // the rule in effect does not define Subset

	Port    int     // 0 when the route names none
	Percent float64 // of the requests that take this route

	// RequestHeaders and ResponseHeaders hold what the route and the
	// destination set or add, under lower-case names. Adding to a value set
	// earlier joins the two with a comma. Istio's "%%" is read as "%".
	RequestHeaders, ResponseHeaders map[string]string
	// Removed lists the request and response headers removed, sorted.
	Removed []string

	// TrafficPolicy is the top-level policy of the DestinationRule in effect,
	// overlaid field by field with the subset's.
	TrafficPolicy map[string]any
}

// Outcome is what becomes of a request.
type Outcome struct {
	Matched bool
	Name    string         // of the winning route or rule
	Route   map[string]any // the winning route or rule, not copied

	// Destinations and Mirrors leave out those that get no traffic.
	Destinations, Mirrors []Destination
	// Needs lists the Services without whose pods the whole route fails.
	Needs []string
}

func (r Request) withDefaults() Request {
	r.Protocol = cmp.Or(r.Protocol, "http")
	r.Method = cmp.Or(r.Method, "GET")
	r.Path = cmp.Or(r.Path, "/")
	headers := make(map[string]string, len(r.Headers))
	for name, value := range r.Headers {
		headers[strings.ToLower(name)] = value
	}
	r.Headers = headers
	return r
}
