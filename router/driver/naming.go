package driver

import (
	"cmp"
	"slices"

	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/router"
)

// The engine knows a backend by one word, as Naming spells it. This file converts at the edges: what the
// caller asks for and is told, what readiness is asked, and what records store. A Traffic keeps its Kind
// and Namespace beside the spelled Service, so that it converts back to just what the caller wrote.

// isLocal reports whether a backend is a Service of the router's namespace.
func (c *Config[B]) isLocal(b router.Backend) bool {
	return (b.Kind == "" || b.Kind == "Service") && (b.Namespace == "" || b.Namespace == c.Namespace)
}

// spell also has a word for a backend that the provider cannot name, as a peer's may be.
func (c *Config[B]) spell(b router.Backend) string {
	switch {
	case c.isLocal(b):
		return b.Service
	case c.Naming == nil:
		return router.Backend{Service: b.Service, Kind: b.Kind, Namespace: b.Namespace}.String()
	}
	return c.Naming.Spell(b)
}

func (c *Config[B]) unspell(b router.Backend) string { return c.parsed(b).Service }

// parsed returns one of the engine's backends in the caller's terms.
func (c *Config[B]) parsed(b router.Backend) router.Backend {
	if c.Naming != nil && b.Service != "" {
		name := c.Naming.Parse(b.Service)
		b.Service, b.Kind, b.Namespace = name.Service, name.Kind, name.Namespace
	}
	return b
}

// outward returns a probe as readiness is to be asked it.
func (c *Config[B]) outward(probe router.Probe) router.Probe {
	probe.Backend = c.parsed(probe.Backend)
	probe.Namespace = cmp.Or(probe.Backend.Namespace, c.Namespace)
	return probe
}

func isQualifiedCanary(c router.Canary) bool { return record.IsQualified(c.Backend()) }

// hasQualified reports whether any backend of a Traffic, which may be nil, has a Kind or a Namespace.
func hasQualified(t *router.Traffic) bool {
	return t != nil && (record.IsQualified(t.Stable) || slices.ContainsFunc(t.Canaries, isQualifiedCanary))
}

// renamed returns a Traffic whose qualified backends have another Service. If there are none, it is t itself.
func renamed(t *router.Traffic, name func(router.Backend) string) *router.Traffic {
	if !hasQualified(t) {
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

// renamedRecord is renamed for the Traffic in a record, which may be nil.
func renamedRecord(r *record.Record, name func(router.Backend) string) *record.Record {
	if r == nil || !hasQualified(r.Asked) && !slices.ContainsFunc(r.CanariesInEffect(), isQualifiedCanary) && (r.Gain == nil || !hasQualified(&r.Gain.Before)) {
		return r
	}
	out := *r
	if r.Gain != nil {
		out.Gain = &record.Gain{Before: *renamed(&r.Gain.Before, name), Generation: r.Gain.Generation}
	}
	if out.Asked = renamed(r.Asked, name); r.InEffect != nil {
		out.InEffect = &renamed(&router.Traffic{Canaries: *r.InEffect}, name).Canaries
	}
	return &out
}

// withBackends returns an observation with each backend of its routes and drains converted.
func withBackends(seen router.Observation, convert func(router.Backend) router.Backend) router.Observation {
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

// inward returns a backend as the engine knows it.
func (c *Config[B]) inward(b router.Backend) router.Backend {
	b.Service, b.Kind, b.Namespace = c.spell(b), "", ""
	return b
}
