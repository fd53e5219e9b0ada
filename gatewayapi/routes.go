package gatewayapi

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/manifest"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// section is the field of a route's spec that holds its rules.
const section = "rules"

func (d *dialect) Routes(_ context.Context, _ kube.View, object *kube.Object) ([]driver.Route, error) {
	rules := jsontree.List(object.Body, "spec", section)
	routes := make([]driver.Route, len(rules))
	notes := manifest.ReadEdits(object.Body)
	for i, live := range rules {
		rule, inPlace := notes.Undo(jsontree.Map(live))
		route := driver.Route{
			InPlace: inPlace,
			Name:    jsontree.String(rule, "name"), Section: section, Index: i, Opaque: object.Ref.Kind == kindTCP || object.Ref.Kind == kindTLS,
			Match: uint64(jsontree.Seed.Value(jsontree.Get(rule, "matches"))), Alternatives: len(jsontree.List(rule, "matches")),
		}
		if route.Generated() {
			route.Requests = uint64(jsontree.Seed.Value(jsontree.OrNil(withoutOverlapMatches(object.Ref.Kind, jsontree.List(rule, "matches")))))
		}
		for _, ref := range jsontree.List(rule, "backendRefs") {
			target := d.target(jsontree.Map(ref), object.Ref.Namespace)
			target.Host, target.Settings = cmp.Or(hostSetBy(ref), hostSetBy(rule)), manifest.Settings(jsontree.Map(ref), "group", "kind", "namespace", "name", "port", "weight")
			route.Targets = append(route.Targets, target)
		}
		for _, filter := range jsontree.List(live, "filters") {
			if mirror := jsontree.Map(filter, "requestMirror"); mirror != nil {
				isUsers := slices.ContainsFunc(jsontree.List(rule, "filters"), func(theirs any) bool { return jsontree.Seed.Value(theirs) == jsontree.Seed.Value(filter) })
				route.Mirrors = append(route.Mirrors, driver.Mirror{
					Target: d.target(jsontree.Map(mirror, "backendRef"), object.Ref.Namespace), Percent: mirrorPercent(mirror), Added: !isUsers,
				})
			}
		}
		routes[i] = route
	}
	return routes, nil
}

// MayLeadTo makes it a driver.Prefilter.
func (d *dialect) MayLeadTo(body kube.Tree, service string) bool {
	namesIt := func(ref any) bool {
		name := jsontree.String(ref, "name")
		return strings.Contains(service, name) && d.target(jsontree.Map(ref), jsontree.String(body, "metadata", "namespace")).Backend.Service == service
	}
	mirrorsToIt := func(filter any) bool { return namesIt(jsontree.Get(filter, "requestMirror", "backendRef")) }
	return slices.ContainsFunc(jsontree.List(body, "spec", section), func(rule any) bool {
		return slices.ContainsFunc(jsontree.List(rule, "backendRefs"), namesIt) || slices.ContainsFunc(jsontree.List(rule, "filters"), mirrorsToIt)
	})
}

// target reads a backendRef.
func (d *dialect) target(ref kube.Tree, routeNamespace string) driver.Target {
	return driver.Target{Weight: weightOf(ref), Backend: router.Backend{Service: d.nameOf(ref, routeNamespace), Port: int32(jsontree.Int(ref, "port"))}}
}

func weightOf(ref kube.Tree) int64 {
	if weight, written := jsontree.Number(ref, "weight"); written {
		return int64(weight)
	}
	return 1
}

func mirrorPercent(mirror kube.Tree) float64 {
	if percent, written := jsontree.Number(mirror, "percent"); written {
		return percent
	}
	if fraction := jsontree.Map(mirror, "fraction"); fraction != nil {
		return 100 * float64(jsontree.Int(fraction, "numerator")) / float64(cmp.Or(jsontree.Int(fraction, "denominator"), 100))
	}
	return 100
}
