package model

import (
	"fmt"
	"slices"

	"pgregory.net/rapid"

	"github.com/trafficshift/trafficshift/router"
)

func pick[V any](t *rapid.T, label string, values ...V) V {
	return rapid.SampledFrom(values).Draw(t, label)
}

// chance is true about once in oneIn, and shrinks to false.
func chance(t *rapid.T, label string, oneIn int) bool {
	return rapid.SampledFrom(append(make([]bool, oneIn-1), true)).Draw(t, label)
}

// style is how a Traffic tells versions apart.
type style string

const (
	byHost   style = "hosts"
	bySubset style = "subsets"
	byClone  style = "a pin and clones"
)

// drawOrigin draws where the user's routes lead.
func drawOrigin(t *rapid.T, can abilities) destination {
	origins := []destination{{service: "v1"}}
	if can.kubernetes {
		origins = append(origins, destination{service: "web"}, destination{service: "web"})
	}
	if can.subsets {
		origins = append(origins, destination{"web", "v1"}, destination{"web", "v1"}, destination{"web", "front"}, destination{"web", "v1-front"})
	}
	return pick(t, "origin", origins...)
}

func (m *machine) drawRoute(t *rapid.T) route {
	m.serial++
	r := route{id: m.serial, path: m.serial, to: m.origin, withLegacy: chance(t, "withLegacy", 4), listsV2: m.listsV2}
	if m.routesDiffer {
		r.listsV2 = chance(t, "this one lists v2", 3)
	}
	if m.can.singleCanary {
		r.withLegacy, r.listsV2 = false, false
	}
	if m.can.ingress && m.origin.service == "web" {
		r.listsV2 = false // No Traffic would name it, so it would be the user's own doing that the route fails with its pods.
	}
	if !m.can.kubernetes || rapid.Bool().Draw(t, "named") {
		r.name = fmt.Sprint("route-", r.id)
	}
	return r
}

func (m *machine) drawStyle(t *rapid.T) style {
	switch {
	case m.origin.service != "web":
		return byHost
	case m.style != "" && !chance(t, "another style", 6):
		return m.style
	case m.can.subsets:
		return pick(t, "style", bySubset, bySubset, byClone)
	}
	return byClone
}

// drawTraffic draws any Traffic: a step, a promotion, an abort, a rollback or a new revision is
// whatever happens to follow the last.
func (m *machine) drawTraffic(t *rapid.T) router.Traffic { return m.drawTrafficIn(t, m.drawStyle(t)) }

// styleOf returns a Traffic's style, or otherwise if it is just the whole Service.
func styleOf(want router.Traffic, otherwise style) style {
	switch {
	case want.Stable.Pin:
		return byClone
	case len(want.Stable.Revision) > 0:
		return bySubset
	}
	return otherwise
}

func (m *machine) drawTrafficIn(t *rapid.T, s style) router.Traffic {
	m.style = s
	order := versions()
	if m.calls > 0 {
		order = rapid.Permutation(order).Draw(t, "versions")
	}
	backend := func(i int) router.Backend {
		revision := map[string]string{"version": order[i]}
		switch {
		case m.style == byHost:
			return router.Backend{Service: order[i]}
		case m.style == bySubset:
			return router.Backend{Service: "web", Revision: revision}
		case i == 0:
			return router.Backend{Service: "web", Revision: revision, Pin: true}
		}
		return router.Backend{Service: fmt.Sprint("clone-", i), Revision: revision, CloneOf: "web"}
	}
	want := router.Traffic{Stable: backend(0)}
	if m.style != byHost && chance(t, "the whole Service", 12) {
		return router.Traffic{Stable: router.Backend{Service: "web"}}
	}
	left := 100.0
	for i := range pick(t, "canaries", 0, 1, 1, 1, 2) {
		if i > 0 && m.can.singleCanary {
			break
		}
		b := backend(i + 1)
		canary := router.Canary{Service: b.Service, Revision: b.Revision, CloneOf: b.CloneOf, Percent: min(left, pick(t, "percent", 0.0, 10, 50, 100))}
		left -= canary.Percent
		want.Canaries = append(want.Canaries, m.withFeatures(t, canary, i == 0))
	}
	if m.can.kubernetes && !m.can.singleCanary && chance(t, "sticky", 8) {
		want.Sticky = &router.Sticky{Cookie: "side"}
	}
	return want
}

func (m *machine) withFeatures(t *rapid.T, canary router.Canary, first bool) router.Canary {
	drawMatch := func() []router.Match {
		if !m.can.singleCanary && chance(t, "by path", 4) {
			return []router.Match{{Path: &router.StringMatch{Prefix: pick(t, "path", requestsTo(m.routes["web"][0])[1:]...).path}}}
		}
		return []router.Match{{Headers: map[string]router.StringMatch{"x-group": {Exact: pick(t, "group", "a", "b")}}}}
	}
	if chance(t, "match", 3) {
		canary.Match = drawMatch()
		if !m.can.singleCanary && chance(t, "part of the match", 4) {
			canary.MatchPercent = new(50.0)
		}
	}
	if m.can.singleCanary {
		return canary
	}
	if m.can.kubernetes && chance(t, "mirror", 8) {
		canary.Mirror = &router.Mirror{Percent: 10}
		if first && rapid.Bool().Draw(t, "mirror a match") {
			canary.Mirror.Match = drawMatch()
		}
	}
	isSplit := canary.Percent > 0 && canary.Percent < 100 || canary.MatchPercent != nil
	if mayEdit := m.can.kubernetes && (!m.can.ingress || !isSplit); mayEdit && chance(t, "header edit", 8) {
		canary.RequestHeaders.Set = map[string]string{"x-track": "canary"}
		if !m.can.ingress && rapid.Bool().Draw(t, "a cookie too") {
			canary.ResponseHeaders.Add = map[string]string{"set-cookie": canaryCookie}
		}
	}
	return canary
}

// drawLiveRoute draws one of the user's routes, and returns its object and its place there.
func (m *machine) drawLiveRoute(t *rapid.T) (object string, at int) {
	object = pick(t, "object", objects()...)
	return object, rapid.IntRange(0, len(m.routes[object])-1).Draw(t, "route")
}

func (m *machine) drawPods(t *rapid.T) []pod {
	pods := selected(map[string]string{"version": pick(t, "version", versions()...)})
	if m.can.subsets && chance(t, "one tier", 4) {
		return slices.Delete(pods, 0, 1)
	}
	return pods
}
