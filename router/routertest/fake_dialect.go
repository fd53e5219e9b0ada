package routertest

import (
	"context"
	"hash/fnv"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// rule is a route as a Fake stores it. It takes the requests under Path that meet any of When.
type rule struct {
	Name    string         `json:"name,omitempty"`
	Path    string         `json:"path,omitempty"`
	When    []router.Match `json:"when,omitempty"`
	Timeout time.Duration  `json:"timeout,omitempty"`
	Targets []target       `json:"targets,omitempty"`
	Mirrors []mirror       `json:"mirrors,omitempty"`
	// InPlace is set on a rule of the user's that has mirrors or header edits, which only a router can give it.
	InPlace string `json:"inPlace,omitempty"`
}

type target struct {
	Backend         router.Backend     `json:"backend"`
	Weight          int64              `json:"weight"`
	RequestHeaders  router.HeaderEdits `json:"requestHeaders,omitzero"`
	ResponseHeaders router.HeaderEdits `json:"responseHeaders,omitzero"`
}

type mirror struct {
	Backend router.Backend `json:"backend"`
	Percent float64        `json:"percent"`
}

func ruleFor(route Route) rule {
	r := rule{Name: route.Name, Path: route.Path, Timeout: route.Timeout}
	for _, service := range slices.Sorted(maps.Keys(route.To)) {
		r.Targets = append(r.Targets, target{Backend: router.Backend{Service: service}, Weight: int64(route.To[service])})
	}
	return r
}

// dialect is the driver.Dialect of a Fake.
type dialect struct{}

const section = "routes"

func (dialect) Routes(_ context.Context, _ driver.View[content], table *object) ([]driver.Route, error) {
	routes := make([]driver.Route, len(table.Body.Routes))
	for i, r := range table.Body.Routes {
		digest := fnv.New64a()
		digest.Write([]byte(r.Path))
		routes[i] = driver.Route{Name: r.Name, Section: section, Index: i, Match: digest.Sum64(), InPlace: r.InPlace}
		for _, t := range r.Targets {
			routes[i].Targets = append(routes[i].Targets, driver.Target{Backend: t.Backend, Subset: subsetOf(t.Backend), Weight: t.Weight})
		}
		for _, m := range r.Mirrors {
			routes[i].Mirrors = append(routes[i].Mirrors, driver.Mirror{Target: driver.Target{Backend: m.Backend, Subset: subsetOf(m.Backend)}, Percent: m.Percent, Added: r.InPlace != ""})
		}
	}
	return routes, nil
}

func (dialect) Render(_ context.Context, _ driver.View[content], table *object, edits []driver.Edit) (content, error) {
	rules, err := driver.Splice(table.Body.Routes, section, edits, func(source rule, edit driver.Edit) (rules []rule, _ error) {
		own, copies := edit.InPlace()
		for _, c := range copies {
			rules = append(rules, rule{Name: c.Name, Path: source.Path, When: c.When, Timeout: source.Timeout, Targets: targetsFor(c.Targets), Mirrors: mirrorsFor(c.Mirrors)})
		}
		source.Targets, source.Mirrors, source.InPlace = targetsFor(edit.Targets), nil, ""
		if own != nil {
			source.Targets, source.Mirrors, source.InPlace = targetsFor(own.Targets), mirrorsFor(own.Mirrors), own.Name
		}
		return append(rules, source), nil
	})
	return content{Routes: rules}, err
}

func mirrorsFor(wanted []driver.Mirror) (mirrors []mirror) {
	for _, m := range wanted {
		mirrors = append(mirrors, mirror{Backend: m.Target.Backend, Percent: m.Percent})
	}
	return mirrors
}

func targetsFor(wanted []driver.Target) (targets []target) {
	for _, t := range wanted {
		targets = append(targets, target{Backend: t.Backend, Weight: t.Weight, RequestHeaders: t.RequestHeaders, ResponseHeaders: t.ResponseHeaders})
	}
	return targets
}

// naming spells a backend with a Kind or a Namespace as "Kind/name@namespace", or the part of that which it has.
type naming struct{}

func (naming) Spell(b router.Backend) string {
	if b.Kind != "" {
		b.Service = b.Kind + "/" + b.Service
	}
	if b.Namespace != "" {
		b.Service += "@" + b.Namespace
	}
	return b.Service
}

func (naming) Parse(service string) (b router.Backend) {
	b.Service, b.Namespace, _ = strings.Cut(service, "@")
	if kind, name, found := strings.Cut(b.Service, "/"); found {
		b.Kind, b.Service = kind, name
	}
	return b
}
