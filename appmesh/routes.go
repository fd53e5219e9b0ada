package appmesh

import (
	"context"
	"errors"
	"maps"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/service/appmesh/types"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

func (p *provider) Routes(_ context.Context, _ view, o *object) ([]driver.Route, error) {
	routes := make([]driver.Route, 0, len(o.Body.Routes))
	for i, name := range byPrecedence(o.Body.Routes) {
		spec := o.Body.Routes[name]
		route := driver.Route{Name: name, Section: "routes", Index: i, Match: conditionOf(spec).digest(), Opaque: spec.TcpRoute != nil}
		for _, t := range targetsOf(spec) {
			route.Targets = append(route.Targets, driver.Target{
				Backend: router.Backend{Service: value(t.VirtualNode), Port: value(t.Port)}, Weight: int64(t.Weight),
			})
		}
		routes = append(routes, route)
	}
	return routes, nil
}

func (p *provider) Render(ctx context.Context, v view, o *object, edits []driver.Edit) (body, error) {
	b := o.Body
	b.Routes = maps.Clone(b.Routes)
	var generated []matchRoute
	for _, edit := range edits {
		name := edit.Route.Name
		if edit.Drop {
			delete(b.Routes, name)
			continue
		}
		b.Routes[name] = withTargets(b.Routes[name], weighted(edit.Targets))
		more, err := matchRoutes(name, b.Routes[name], edit.Copies)
		if len(edit.Targets) > maxTargets {
			err = tooManyTargets(len(edit.Targets))
		}
		if err != nil {
			return b, about(o.Ref, name, err)
		}
		generated = append(generated, more...)
	}
	if source, err := prioritize(generated, b.Routes); err != nil {
		return b, about(o.Ref, source, err)
	}
	// The hook sees only routes that we generate. An object without a version was built from a
	// template, so that is all of its routes.
	var ours []string
	if o.Version == "" {
		ours = byPrecedence(b.Routes)
	}
	for _, g := range generated {
		b.Routes[g.name] = g.spec
		ours = append(ours, g.name)
	}
	for _, name := range ours {
		var err error
		b.Routes[name], err = p.hookRoute(o.Ref, name, b.Routes[name])
		if err != nil {
			return b, err
		}
	}
	if o.Version == "" {
		return p.nextRoutes(ctx, v, o.Ref, b)
	}
	return b, nil
}

func weighted(targets []driver.Target) []types.WeightedTarget {
	out := make([]types.WeightedTarget, len(targets))
	for i, t := range targets {
		out[i] = types.WeightedTarget{VirtualNode: &t.Backend.Service, Port: optional(t.Backend.Port), Weight: int32(max(t.Weight, 0))}
	}
	return out
}

// matchRoutes makes a route for each entry of each copy, since an App Mesh route has one match.
func matchRoutes(name string, source types.RouteSpec, copies []driver.Copy) (generated []matchRoute, err error) {
	for _, c := range copies {
		for i, m := range c.When {
			spec, ok, err := narrow(withTargets(source, weighted(c.Targets)), m)
			if ok {
				err = checkLimits(spec)
			}
			if err != nil {
				return nil, err
			}
			if ok {
				generated = append(generated, matchRoute{name: c.Name + "-" + strconv.Itoa(i), source: name, group: c.Name, spec: spec})
			}
		}
	}
	return generated, nil
}

func (p *provider) hookRoute(ref diff.Ref, name string, spec types.RouteSpec) (types.RouteSpec, error) {
	if p.Hook.Route == nil {
		return spec, nil
	}
	hooked, _, err := diff.Build(spec, func(spec *types.RouteSpec) error { return p.Hook.Route(ref.Name, name, spec) })
	if err != nil {
		return spec, &router.Error{Kind: router.ErrInvalid, Object: ref, Field: "Hook.Route", Message: "route " + name, Cause: err}
	}
	takesSameRequests := rank(hooked) == rank(spec) && conditionOf(hooked).digest() == conditionOf(spec).digest()
	if !takesSameRequests || !same(targetsOf(hooked), targetsOf(spec)) {
		return spec, &router.Error{Kind: router.ErrInvalid, Object: ref, Field: "Hook.Route",
			Message: "it changed the protocol, match, priority or targets of route " + name}
	}
	return hooked, nil
}

// about says which object and field an error concerns.
func about(ref diff.Ref, field string, err error) error {
	if e := (*router.Error)(nil); errors.As(err, &e) {
		e.Object, e.Field = ref, field
	}
	return err
}
