package router

import (
	"maps"
	"slices"
	"strings"
)

// Traffic is where requests should go. Promotion, abort, blue/green and a new revision are
// all just another Traffic.
type Traffic struct {
	// Stable takes whatever the canaries leave.
	Stable   Backend  `json:"stable"`
	Canaries []Canary `json:"canaries,omitempty"`
	// Sticky keeps each visitor on the side that Percent first gave them.
	Sticky *Sticky `json:"sticky,omitempty"`
}

// Backend is one version of a service.
type Backend struct {
	// Service names a Service or, on App Mesh, a virtual node. With Kind, it names an object of that kind.
	Service string `json:"service"`
	// Kind is for a backend that is not a Service: on Gateway API an InferencePool, a ServiceImport or
	// any other kind; on Istio a ServiceEntry, with its host as Service.
	Kind string `json:"kind,omitempty"`
	// Namespace is for a backend outside the router's namespace. One that has it, or a Kind, cannot be
	// pinned or cloned.
	Namespace string `json:"namespace,omitempty"`
	// Revision is the pod labels that single out this version. Istio routes to them with a
	// subset, unless Pin or CloneOf makes the Service itself select them. Other providers
	// route to the Service, and use Revision for readiness.
	Revision map[string]string `json:"revision,omitempty"`
	// Port is for the destinations that we add, in every route. It is needed only where it
	// differs from the route's own. The user's destinations keep theirs.
	Port int32 `json:"port,omitempty"`
	// Pin narrows the Service's selector to Revision, once such a pod is ready. With no
	// Revision it restores the selector.
	Pin bool `json:"pin,omitempty"`
	// CloneOf has the Service created as a copy of the one named, selecting Revision.
	// The copy is deleted when no Traffic names it and no route leads to it.
	CloneOf string `json:"cloneOf,omitempty"`
}

// String returns "service" or "service{label=value}", and with all its parts "Kind/service.namespace{label=value}".
func (b Backend) String() string {
	name := b.Service
	if b.Kind != "" {
		name = b.Kind + "/" + name
	}
	if b.Namespace != "" {
		name += "." + b.Namespace
	}
	if len(b.Revision) == 0 {
		return name
	}
	labels := slices.Sorted(maps.Keys(b.Revision))
	for i, key := range labels {
		labels[i] = key + "=" + b.Revision[key]
	}
	return name + "{" + strings.Join(labels, ",") + "}"
}

// Canary is a backend that takes part of stable's traffic. Its first seven fields are
// those of Backend.
type Canary struct {
	Service   string            `json:"service"`
	Kind      string            `json:"kind,omitempty"`
	Namespace string            `json:"namespace,omitempty"`
	Revision  map[string]string `json:"revision,omitempty"`
	Port      int32             `json:"port,omitempty"`
	Pin       bool              `json:"pin,omitempty"`
	CloneOf   string            `json:"cloneOf,omitempty"`

	// Percent is its share of the requests that no Match takes, from 0 to 100 in steps of 0.01.
	Percent float64 `json:"percent,omitempty"`
	// Match sends it the requests that meet any entry. The first such canary wins.
	Match []Match `json:"match,omitempty"`
	// MatchPercent sends it only that share of the matching requests, and stable the rest.
	// Nil means all of them.
	MatchPercent *float64 `json:"matchPercent,omitempty"`
	// Mirror sends it copies of requests, whose responses are dropped.
	Mirror *Mirror `json:"mirror,omitempty"`
	// RequestHeaders and ResponseHeaders edit the traffic routed to it. They do not apply to what
	// is mirrored to it. On Envoy, a mirrored request has the edits of the backend that it was routed to.
	// RequestHeaders.Set may give it a Host of its own.
	RequestHeaders  HeaderEdits `json:"requestHeaders,omitzero"`
	ResponseHeaders HeaderEdits `json:"responseHeaders,omitzero"`
}

// Backend returns the canary's backend.
func (c Canary) Backend() Backend {
	return Backend{Service: c.Service, Kind: c.Kind, Namespace: c.Namespace, Revision: c.Revision, Port: c.Port, Pin: c.Pin, CloneOf: c.CloneOf}
}

// Host returns the Host that RequestHeaders sets, or "".
func (c Canary) Host() string {
	for name, value := range c.RequestHeaders.Set {
		if strings.EqualFold(name, "host") {
			return value
		}
	}
	return ""
}

// Match is met by a request that meets all of its conditions. It needs at least one.
// Matches, mirrors, header edits and stickiness leave TCP and TLS routes alone.
type Match struct {
	// Headers is keyed by name, in any case.
	Headers map[string]StringMatch `json:"headers,omitempty"`
	Cookies map[string]StringMatch `json:"cookies,omitempty"`
	Query   map[string]StringMatch `json:"query,omitempty"`
	// Path prefixes are matched by whole segments on Gateway API, and as text elsewhere.
	Path *StringMatch `json:"path,omitempty"`
	// Method is an HTTP method, such as "GET".
	Method string `json:"method,omitempty"`
	// SourceLabels are labels of the calling pod.
	SourceLabels map[string]string `json:"sourceLabels,omitempty"`
}

// StringMatch tests a value. Exactly one field is set.
type StringMatch struct {
	Exact  string `json:"exact,omitempty"`
	Prefix string `json:"prefix,omitempty"`
	// Regex is in RE2 syntax, and must match the whole value.
	Regex string `json:"regex,omitempty"`
	// Present is met by any value.
	Present bool `json:"present,omitempty"`
}

// Mirror says which requests are copied to a canary.
type Mirror struct {
	// Percent is the share that is copied. At 0, none is.
	Percent float64 `json:"percent"`
	// Match limits mirroring to requests that meet any entry. One canary at most may set it.
	Match []Match `json:"match,omitempty"`
}

// HeaderEdits changes headers. Values are literal text.
type HeaderEdits struct {
	Set    map[string]string `json:"set,omitempty"`
	Add    map[string]string `json:"add,omitempty"`
	Remove []string          `json:"remove,omitempty"`
}

// IsZero reports whether e changes nothing.
func (e HeaderEdits) IsZero() bool { return len(e.Set)+len(e.Add)+len(e.Remove) == 0 }

// Sticky pins visitors with a cookie. The pin ends when its side's share falls to zero, or
// when a backend's Service or Revision changes.
type Sticky struct {
	// Cookie is the cookie's name.
	Cookie string `json:"cookie"`
	// MaxAgeSeconds is the cookie's lifetime. At 0 it lasts for the browser's session.
	MaxAgeSeconds int32 `json:"maxAgeSeconds,omitempty"`
	// Secure keeps the cookie to HTTPS. A name that begins with __Secure- or __Host- implies it.
	Secure bool `json:"secure,omitempty"`
	// SameSite is "Strict", "Lax" or "None", which needs Secure. If it is empty, the browser decides.
	SameSite string `json:"sameSite,omitempty"`
	// Domain shares the cookie with that domain's subdomains.
	Domain string `json:"domain,omitempty"`
	// Path defaults to "/".
	Path string `json:"path,omitempty"`
}

// IsSecure reports whether the cookie is kept to HTTPS, by Secure or by its name.
func (s Sticky) IsSecure() bool {
	return s.Secure || strings.HasPrefix(s.Cookie, "__Secure-") || strings.HasPrefix(s.Cookie, "__Host-")
}

// Backends returns stable, and then each canary's backend.
func (t Traffic) Backends() []Backend {
	all := append(make([]Backend, 0, 1+len(t.Canaries)), t.Stable)
	for _, canary := range t.Canaries {
		all = append(all, canary.Backend())
	}
	return all
}
