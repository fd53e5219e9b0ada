package appmeshtest

import (
	"bytes"
	"encoding/json"
)

// spec is the union of the wire shapes of every kind's spec, cut down to the
// fields that have rules. encoding/json matches the names regardless of case.
type spec struct {
	EgressFilter *struct{ Type string }

	Listeners        []listener
	ServiceDiscovery *discovery
	Backends         []backend

	Provider *struct {
		VirtualNode   *struct{ VirtualNodeName string }
		VirtualRouter *struct{ VirtualRouterName string }
	}

	Priority                                   *int32
	HTTPRoute, HTTP2Route, GRPCRoute, TCPRoute *routeBody
}

type listener struct {
	PortMapping portMapping
	HealthCheck *struct {
		Protocol                             string
		Port                                 *int32
		HealthyThreshold, UnhealthyThreshold int64
		IntervalMillis, TimeoutMillis        int64
	}
}

type portMapping struct {
	Port     int32
	Protocol string
}

type discovery struct {
	DNS         *struct{ Hostname string }
	AWSCloudMap *struct {
		NamespaceName, ServiceName string
		Attributes                 []attribute
	}
}

type attribute struct{ Key, Value string }

type backend struct {
	VirtualService struct{ VirtualServiceName string }
}

type routeBody struct {
	Action      struct{ WeightedTargets []weightedTarget }
	Match       *routeMatch
	RetryPolicy *retryPolicy
	Timeout     struct{ Idle, PerRequest *duration }
}

type weightedTarget struct {
	VirtualNode string
	Weight      int32
	Port        *int32
}

type routeMatch struct {
	Port *int32

	Prefix          *string
	Path            *struct{ Exact, Regex *string }
	Method, Scheme  string
	Headers         []headerMatch
	QueryParameters []queryMatch

	ServiceName, MethodName *string
	Metadata                []headerMatch
}

type headerMatch struct {
	Name   string
	Invert bool
	Match  *struct {
		Exact, Prefix, Suffix, Regex *string
		Range                        *struct{ Start, End int64 }
	}
}

type queryMatch struct {
	Name  string
	Match struct{ Exact *string }
}

type retryPolicy struct {
	MaxRetries                                       int64
	PerRetryTimeout                                  *duration
	HTTPRetryEvents, TCPRetryEvents, GRPCRetryEvents []string
}

type duration struct {
	Unit  string
	Value int64
}

// Protocols, as listeners name them.
const (
	protoHTTP  = "http"
	protoHTTP2 = "http2"
	protoGRPC  = "grpc"
	protoTCP   = "tcp"
)

// route returns whichever of the four route bodies is set.
func (sp *spec) route() (protocol string, body *routeBody) {
	switch {
	case sp.HTTPRoute != nil:
		return protoHTTP, sp.HTTPRoute
	case sp.HTTP2Route != nil:
		return protoHTTP2, sp.HTTP2Route
	case sp.GRPCRoute != nil:
		return protoGRPC, sp.GRPCRoute
	}
	return protoTCP, sp.TCPRoute
}

// match stands in for the one that a TCP route may leave out.
func (b *routeBody) match() *routeMatch {
	if b.Match == nil {
		return &routeMatch{}
	}
	return b.Match
}

// decodeSpec parses a spec and applies the rules that need no other resource.
func decodeSpec(k kind, data json.RawMessage) (json.RawMessage, *spec, *refusal) {
	if len(data) == 0 || string(data) == "null" {
		if k != kindMesh {
			return nil, nil, badRequest("spec is required")
		}
		data = json.RawMessage("{}")
	}
	sp := &spec{}
	if err := json.Unmarshal(data, sp); err != nil {
		return nil, nil, badRequest("malformed spec: %v", err)
	}
	return canonical(withDefaults(data)), sp, sp.check(k)
}

// withDefaults gives each health check that names no port that of its listener.
func withDefaults(data json.RawMessage) json.RawMessage {
	var fields map[string]json.RawMessage
	var listeners []map[string]map[string]json.RawMessage
	if json.Unmarshal(data, &fields) != nil || json.Unmarshal(fields["listeners"], &listeners) != nil {
		return data
	}
	for _, l := range listeners {
		if check := l["healthCheck"]; check != nil && check["port"] == nil {
			check["port"] = l["portMapping"]["port"]
		}
	}
	fields["listeners"] = encode(listeners)
	return encode(fields)
}

// canonical sorts the keys, so that equal specs are equal bytes.
func canonical(data json.RawMessage) json.RawMessage {
	d := json.NewDecoder(bytes.NewReader(data))
	d.UseNumber() // a float64 would round the ends of a header range
	var v any
	if d.Decode(&v) != nil {
		return data
	}
	return encode(v)
}
