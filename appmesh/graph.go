package appmesh

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/appmesh/types"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

type support = driver.Support[body]

// Template builds a generated virtual router before any traffic is shifted.
func (p *provider) Template(ref diff.Ref, _ *object, want router.Traffic) (body, error) {
	t := p.VirtualRouters[slices.IndexFunc(p.VirtualRouters, func(vr VirtualRouter) bool { return vr.Name == ref.Name })].Template
	b := body{Router: &types.VirtualRouterSpec{Listeners: t.Listeners}, Routes: maps.Clone(t.Routes)}
	for name, spec := range t.Routes {
		if len(targetsOf(spec)) == 0 {
			b.Routes[name] = withTargets(spec, weighted([]driver.Target{{Backend: want.Stable, Weight: maxWeight}}))
		}
	}
	return b, nil
}

// Add returns what is generated around the virtual routers: the mesh, nodes and virtual services.
func (p *provider) Add(ctx context.Context, v view, need driver.Need) (supports []support, err error) {
	if need.Want == nil {
		return nil, nil
	}
	supports, err = p.mesh(ctx, v)
	if err != nil {
		return nil, err
	}
	for _, node := range p.VirtualNodes {
		if p.needs(need, node.Name) {
			more, err := p.node(ctx, v, node)
			if err != nil {
				return nil, err
			}
			supports = append(supports, more...)
		}
	}
	for _, vr := range p.VirtualRouters {
		for _, name := range value(vr.Template).VirtualServices {
			more, err := p.service(ctx, v, name, vr.Name)
			if err != nil {
				return nil, err
			}
			supports = append(supports, more...)
		}
	}
	return supports, nil
}

// Remove has nothing to do, because generated resources are deleted whole and never in part.
func (p *provider) Remove(_ view, o *object, _ []driver.Part) (body, error) { return o.Body, nil }

// needs reports whether a node is one of the backends, or a target in a template's route.
func (p *provider) needs(need driver.Need, node string) bool {
	for _, vr := range p.VirtualRouters {
		for _, spec := range value(vr.Template).Routes {
			if slices.ContainsFunc(targetsOf(spec), func(t types.WeightedTarget) bool { return value(t.VirtualNode) == node }) {
				return true
			}
		}
	}
	return slices.ContainsFunc(need.Backends, func(b router.Backend) bool { return b.Service == node })
}

// mesh claims a mesh only to create it or to help delete it, since the tags of one mesh could
// not hold a claim for every rollout in it.
func (p *provider) mesh(ctx context.Context, v view) ([]support, error) {
	ref := p.store.ref(kindMesh, p.Mesh)
	if p.MeshTemplate == nil {
		// The first virtual router has been read, and proves that the mesh is there.
		if vr, err := v.Get(ctx, p.store.ref(kindRouter, p.VirtualRouters[0].Name)); vr != nil || err != nil {
			return nil, err
		}
	}
	live, err := v.Get(ctx, ref)
	s := support{Ref: ref, Body: body{Mesh: p.MeshTemplate}, Generate: true, Shared: !p.OwnMesh}
	switch {
	case err != nil:
		return nil, err
	case live == nil && p.MeshTemplate == nil:
		return nil, &router.Error{Kind: router.ErrNoRoute, Object: ref, Message: "it does not exist; set Config.MeshTemplate to have it created"}
	case live == nil:
	case p.MeshTemplate != nil && (v.Generates(ref) || p.OwnMesh && v.Created(ref)):
		s.Body = live.Body
	default:
		return nil, nil
	}
	return []support{s}, nil
}

// nodeSpec returns what a generated node is to be.
func (p *provider) nodeSpec(node VirtualNode) (*types.VirtualNodeSpec, error) {
	ref, spec := p.store.ref(kindNode, node.Name), node.Template
	if p.Hook.VirtualNode != nil {
		hooked, _, err := diff.Build(*spec, func(spec *types.VirtualNodeSpec) error { return p.Hook.VirtualNode(node.Name, spec) })
		if err != nil {
			return nil, &router.Error{Kind: router.ErrInvalid, Object: ref, Field: "Hook.VirtualNode", Cause: err}
		}
		spec = &hooked
	}
	if spec.ServiceDiscovery == nil {
		return nil, &router.Error{Kind: router.ErrInvalid, Object: ref, Field: "ServiceDiscovery", Message: "a node with a listener needs it"}
	}
	return withDefaults(*spec), nil
}

// withDefaults fills in what App Mesh would, so that a node which is as asked is never written again.
func withDefaults(spec types.VirtualNodeSpec) *types.VirtualNodeSpec {
	spec.Listeners = slices.Clone(spec.Listeners)
	for i, l := range spec.Listeners {
		if l.HealthCheck != nil && l.HealthCheck.Port == nil {
			check := *l.HealthCheck
			check.Port, spec.Listeners[i].HealthCheck = value(l.PortMapping).Port, &check
		}
	}
	return &spec
}

func (p *provider) node(ctx context.Context, v view, node VirtualNode) ([]support, error) {
	ref := p.store.ref(kindNode, node.Name)
	spec, err := p.nodeSpec(node)
	if err != nil {
		return nil, err
	}
	live, err := v.Get(ctx, ref)
	if live != nil {
		spec, _, err = p.nextNode(ctx, v, node.Name, live.Body.Node, spec)
	}
	if err != nil {
		return nil, err
	}
	s := support{Ref: ref, Body: body{Node: spec}, Parts: []driver.Part{{Backend: router.Backend{Service: node.Name}}}}
	if live == nil {
		s.Changed = []int{0}
	}
	return p.generate(v, s, live), nil
}

func (p *provider) service(ctx context.Context, v view, name, virtualRouter string) ([]support, error) {
	ref := p.store.ref(kindService, name)
	live, err := v.Get(ctx, ref)
	if err != nil {
		return nil, err
	}
	// A virtual service that we use without changing it must already lead to our virtual router.
	usedAsIs := live != nil && !v.Generates(ref) && (p.Settings.Adopt || v.Created(ref))
	if usedAsIs && providerOf(live.Body) != (key{kind: kindRouter, name: virtualRouter}) {
		return nil, &router.Error{Kind: router.ErrOwned, Object: ref,
			Message: fmt.Sprintf("it is not ours to change, and its provider is not virtual router %s", virtualRouter)}
	}
	spec := &types.VirtualServiceSpec{Provider: &types.VirtualServiceProviderMemberVirtualRouter{
		Value: types.VirtualRouterServiceProvider{VirtualRouterName: &virtualRouter},
	}}
	return p.generate(v, support{Ref: ref, Body: body{Service: spec}}, live), nil
}

// generate offers an object to the engine, which refuses one that is the user's. An adopted
// one is used as it is: with no edit to undo, it needs no claim.
func (p *provider) generate(v view, s support, live *object) []support {
	if p.Settings.Adopt && !v.Created(s.Ref) {
		return nil
	}
	s.Generate = true
	if !v.Generates(s.Ref) {
		s.Body = live.Body
	}
	return []support{s}
}
