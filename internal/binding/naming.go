package binding

import (
	"cmp"
	"slices"

	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/router"
)

// The engine knows a backend by one word, as Naming spells it. This file converts at the edges: what the
// caller asks for and is told, what readiness is asked, and what records store. A Traffic keeps its Kind
// and Namespace beside the spelled Service, so that it converts back to just what the caller wrote.

// IsLocal reports whether a backend is a Service of the router's namespace.
func (c *Binding[B]) IsLocal(b router.Backend) bool {
	return (b.Kind == "" || b.Kind == "Service") && (b.Namespace == "" || b.Namespace == c.Namespace)
}

// Spell also has a word for a backend that the provider cannot name, as a peer's may be.
func (c *Binding[B]) Spell(b router.Backend) string {
	switch {
	case c.IsLocal(b):
		return b.Service
	case c.Naming == nil:
		return router.Backend{Service: b.Service, Kind: b.Kind, Namespace: b.Namespace}.String()
	}
	return c.Naming.Spell(b)
}

// Unspell returns the Service that the caller wrote for one of the engine's backends.
func (c *Binding[B]) Unspell(b router.Backend) string { return c.Parsed(b).Service }

// Parsed returns one of the engine's backends in the caller's terms.
func (c *Binding[B]) Parsed(b router.Backend) router.Backend {
	if c.Naming != nil && b.Service != "" {
		name := c.Naming.Parse(b.Service)
		b.Service, b.Kind, b.Namespace = name.Service, name.Kind, name.Namespace
	}
	return b
}

// Outward returns a probe as readiness is to be asked it.
func (c *Binding[B]) Outward(probe router.Probe) router.Probe {
	probe.Backend = c.Parsed(probe.Backend)
	probe.Namespace = cmp.Or(probe.Backend.Namespace, c.Namespace)
	return probe
}

func isQualifiedCanary(c router.Canary) bool { return record.IsQualified(c.Backend()) }

// HasQualified reports whether any backend of a Traffic, which may be nil, has a Kind or a Namespace.
func HasQualified(t *router.Traffic) bool {
	return t != nil && (record.IsQualified(t.Stable) || slices.ContainsFunc(t.Canaries, isQualifiedCanary))
}

// Renamed returns a Traffic whose qualified backends have another Service. If there are none, it is t itself.
func Renamed(t *router.Traffic, name func(router.Backend) string) *router.Traffic {
	if !HasQualified(t) {
		return t
	}
	out := *t
	if out.Canaries = slices.Clone(t.Canaries); record.IsQualified(t.Stable) {
		out.Stable.Service = name(t.Stable)
	}
	for i, canary := range t.Canaries {
		if isQualifiedCanary(canary) {
			out.Canaries[i].Service = name(canary.Backend())
		}
	}
	return &out
}

// RenamedRecord is Renamed for the Traffic in a record, which may be nil.
func RenamedRecord(r *record.Record, name func(router.Backend) string) *record.Record {
	if r == nil || !HasQualified(r.Asked) && !slices.ContainsFunc(r.CanariesInEffect(), isQualifiedCanary) && (r.Gain == nil || !HasQualified(&r.Gain.Before)) {
		return r
	}
	out := *r
	if r.Gain != nil {
		out.Gain = &record.Gain{Before: *Renamed(&r.Gain.Before, name), Generation: r.Gain.Generation}
	}
	if out.Asked = Renamed(r.Asked, name); r.InEffect != nil {
		out.InEffect = &Renamed(&router.Traffic{Canaries: *r.InEffect}, name).Canaries
	}
	return &out
}

// WithBackends returns an observation with each backend of its routes and drains converted.
func WithBackends(seen router.Observation, convert func(router.Backend) router.Backend) router.Observation {
	converted := func(shares []router.Share) []router.Share {
		shares = slices.Clone(shares)
		for i := range shares {
			shares[i].Backend = convert(shares[i].Backend)
		}
		return shares
	}
	seen.Routes, seen.Draining = slices.Clone(seen.Routes), slices.Clone(seen.Draining)
	for i, route := range seen.Routes {
		seen.Routes[i].Shares, seen.Routes[i].Mirrors = converted(route.Shares), converted(route.Mirrors)
	}
	for i, b := range seen.Draining {
		seen.Draining[i] = convert(b)
	}
	return seen
}

// Inward returns a backend as the engine knows it.
func (c *Binding[B]) Inward(b router.Backend) router.Backend {
	b.Service, b.Kind, b.Namespace = c.Spell(b), "", ""
	return b
}
