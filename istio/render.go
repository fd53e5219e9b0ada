package istio

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/manifest"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

func (m *mesh) Render(ctx context.Context, view kube.View, object *kube.Object, edits []driver.Edit) (kube.Tree, error) {
	spec := jsontree.Map(object.Body, "spec")
	if m.delegates[object.Ref] && view.Want() != nil {
		if err := checkDelegate(object.Ref, spec); err != nil {
			return nil, err
		}
	}
	var roots []rootRoute
	if slices.ContainsFunc(edits, func(edit driver.Edit) bool { return len(edit.Copies) > 0 }) {
		var err error
		if roots, err = rootsOf(ctx, view, object); err != nil {
			return nil, err
		}
	}
	notes := manifest.ReadEdits(object.Body)
	for _, section := range sections() {
		if !slices.ContainsFunc(edits, func(edit driver.Edit) bool { return edit.Route.Section == section }) {
			continue
		}
		routes, err := driver.Splice(jsontree.List(spec, section), section, edits, func(item any, edit driver.Edit) ([]any, error) {
			rendered, err := m.renderRoute(ctx, placement{view, object, roots}, &notes, jsontree.Map(item), edit)
			if failure := (*router.Error)(nil); errors.As(err, &failure) {
				failure.Object, failure.Field = object.Ref, edit.Route.String()
			}
			return rendered, err
		})
		if err != nil {
			return nil, err
		}
		spec = jsontree.With(spec, routes, section)
	}
	body, err := notes.Note(jsontree.With(object.Body, spec, "spec"), jsontree.List(object.Body, "spec", "http"), jsontree.List(spec, "http"))
	if err != nil {
		return nil, err
	}
	if m.templates[object.Ref] != nil && view.Want() != nil && view.Generates(object.Ref) {
		return m.hookVirtualService(ctx, view, object.Ref, body)
	}
	return body, nil
}

// placement is where a route stands: in which object, and under which roots if that is a delegate.
type placement struct {
	view   kube.View
	object *kube.Object
	roots  []rootRoute
}

// conditions are met by a request that meets any of them.
type conditions = []router.Match

// renderRoute returns the routes that replace one of the user's: its generated copies, then the
// route itself. Istio uses the first route that matches.
func (m *mesh) renderRoute(ctx context.Context, at placement, notes *manifest.Edits, live kube.Tree, edit driver.Edit) (routes []any, _ error) {
	source, _ := withoutEdits(notes, live)
	var own *driver.Copy
	own, edit.Copies = edit.InPlace()
	if err := m.checkEditOrder(at, source, edit); err != nil {
		return nil, err
	}
	for _, c := range edit.Copies {
		match, err := m.narrowAmongNeighbours(ctx, at, source, c.When)
		if ctx.Err() != nil {
			err = &router.Error{Kind: router.ErrRetry, Cause: ctx.Err()}
		}
		if err != nil {
			return nil, err
		}
		if len(match) == 0 {
			continue // no request of the source's can meet the condition
		}
		route, err := m.routeFor(at, source, c)
		if err != nil {
			return nil, err
		}
		route["name"], route["match"] = c.Name, match
		routes = append(routes, route)
	}
	weighted := jsontree.With(source, m.weightedDestinations(at.object.Ref.Namespace, source, edit.Targets), "route")
	if own == nil {
		return append(routes, weighted), nil
	}
	route, err := m.routeFor(at, source, *own)
	notes.Add(own, weighted, route)
	return append(routes, route), err
}

// routeFor returns a route with a copy's targets, header edits and mirrors.
func (m *mesh) routeFor(at placement, source kube.Tree, c driver.Copy) (route kube.Tree, err error) {
	namespace := at.object.Ref.Namespace
	route = jsontree.With(source, m.weightedDestinations(namespace, source, c.Targets), "route")
	if route, err = withInheritedHeaders(route, c.Targets, at.roots); err == nil {
		route, err = withHostOnDestinations(route, c.Targets, at.roots)
	}
	if err == nil {
		route, err = withHeaderEdits(route, c.Targets)
	}
	if err != nil {
		return nil, err
	}
	return m.withMirrors(namespace, route, source, c.Mirrors, at.roots)
}

// weightedDestinations returns the "route" list for some targets. Each entry starts from the entry
// of source that its target is modelled on, so that the fields we do not know are kept.
func (m *mesh) weightedDestinations(namespace string, source kube.Tree, targets []driver.Target) []any {
	destinations := make([]any, len(targets))
	for i, target := range targets {
		entry := jsontree.Map(jsontree.List(source, "route")[target.From])
		if target.New {
			entry = jsontree.With(entry, m.destination(namespace, source, target), "destination")
		}
		weight, written := jsontree.Number(entry, "weight")
		// A lone entry without a weight got all requests, so its new weight is written even if it is 0.
		tookAll := !written && len(jsontree.List(source, "route")) == 1
		switch {
		case target.Weight == driver.NoWeight:
			if written {
				entry = jsontree.With(entry, nil, "weight")
			}
		case target.Weight != int64(weight), tookAll:
			entry = jsontree.With(entry, target.Weight, "weight")
		}
		destinations[i] = entry
	}
	return destinations
}

func (m *mesh) destination(namespace string, source kube.Tree, target driver.Target) kube.Tree {
	destination := jsontree.Map(jsontree.List(source, "route")[target.From], "destination")
	if !target.New {
		return destination
	}
	host := m.host(target.Backend.Service, namespace)
	if strings.Contains(jsontree.String(destination, "host"), ".") {
		host = m.fullHost(target.Backend.Service)
	}
	destination = jsontree.With(destination, host, "host")
	destination["subset"] = target.Subset
	if target.Subset == "" {
		delete(destination, "subset")
	}
	destination["port"] = kube.Tree{"number": int64(target.Backend.Port)}
	if target.Backend.Port == 0 {
		delete(destination, "port")
	}
	return destination
}
