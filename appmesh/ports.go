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

// App Mesh checks a target's port against its node's listeners in every write of either. A target must name a port
// if its node has several, and may name only one that the node has. This file keeps each write valid.

func portsOf(node *types.VirtualNodeSpec) (ports []int32) {
	for _, l := range value(node).Listeners {
		ports = append(ports, value(value(l.PortMapping).Port))
	}
	return ports
}

// listenersOf returns the ports that a node has or, if we generate it, is to have.
func (p *provider) listenersOf(ctx context.Context, v view, name string) ([]int32, error) {
	live, err := v.Get(ctx, p.store.ref(kindNode, name))
	if at := slices.IndexFunc(p.VirtualNodes, func(n VirtualNode) bool { return n.Name == name }); at >= 0 && err == nil && v.Generates(p.store.ref(kindNode, name)) {
		spec, err := p.nodeSpec(p.VirtualNodes[at])
		return portsOf(spec), err
	}
	return portsOf(value(live).Body.Node), err
}

// Derive makes it a driver.Deriver. A target gets its source's port if its own node listens there, and else that node's only one.
func (p *provider) Derive(ctx context.Context, v view, in diff.Ref, source, target driver.Target) (driver.Target, error) {
	port := source.Backend.Port
	if vr, _ := v.Get(ctx, in); port == 0 && slices.Contains(portsNamed(vr, target.Backend.Service), 0) {
		return target, nil // App Mesh has accepted it like that, so the node need not be read.
	}
	own, err := p.listenersOf(ctx, v, target.Backend.Service)
	if err != nil || len(own) == 0 || slices.Contains(own, port) || port == 0 && len(own) == 1 {
		return target, err
	}
	ofSource, err := p.listenersOf(ctx, v, source.Backend.Service)
	switch {
	case err != nil:
		return target, err
	case port == 0 && len(ofSource) == 1 && slices.Contains(own, ofSource[0]):
		target.Backend.Port = ofSource[0]
	case len(own) == 1 && len(ofSource) <= 1:
		target.Backend.Port = own[0]
	default:
		return target, &router.Error{Kind: router.ErrInvalid, Object: p.store.ref(kindNode, target.Backend.Service), Field: "Port",
			Message: fmt.Sprintf("it listens on %v, and nothing says which stands for the port of %s; set the backend's Port", own, source.Backend.Service)}
	}
	return target, nil
}

// portsNamed returns the port of each target that leads to a node in a virtual router, which may be nil. It is 0 where none is named.
func portsNamed(vr *object, node string) (ports []int32) {
	for _, spec := range value(vr).Body.Routes {
		for _, t := range targetsOf(spec) {
			if value(t.VirtualNode) == node {
				ports = append(ports, value(t.Port))
			}
		}
	}
	return ports
}

// nextNode returns what a generated node may be now, on its way to a spec, given the live routes that we generate.
// It keeps the listeners that they name. It stays as it is while it would have several and one of them names none.
func (p *provider) nextNode(ctx context.Context, v view, name string, live, spec *types.VirtualNodeSpec) (_ *types.VirtualNodeSpec, waitsForPorts bool, _ error) {
	var named []int32
	for _, config := range p.VirtualRouters {
		ref := p.store.ref(kindRouter, config.Name)
		vr, err := v.Get(ctx, ref)
		if err != nil {
			return nil, false, err
		}
		if config.Template != nil && v.Generates(ref) {
			named = append(named, portsNamed(vr, name)...)
		}
	}
	next := *spec
	for _, l := range value(live).Listeners {
		if port := value(value(l.PortMapping).Port); slices.Contains(named, port) && !slices.Contains(portsOf(spec), port) {
			next.Listeners = append(slices.Clip(next.Listeners), l)
		}
	}
	if len(next.Listeners) > 1 && slices.Contains(named, 0) {
		return live, true, nil
	}
	return &next, false, nil
}

// nextRoutes returns what a generated virtual router may be now, on its way to some content. While a node waits
// for its ports to be named, that is all that changes. A port stays named until its node has lost its other listeners.
func (p *provider) nextRoutes(ctx context.Context, v view, ref diff.Ref, content body) (body, error) {
	live, err := v.Get(ctx, ref)
	waiting, shrinking := map[string]int32{}, map[string]int32{}
	for _, node := range p.VirtualNodes {
		nodeRef := p.store.ref(kindNode, node.Name)
		if err != nil || portsNamed(live, node.Name) == nil && portsNamed(&object{Body: content}, node.Name) == nil {
			continue
		}
		var liveNode *object
		if liveNode, err = v.Get(ctx, nodeRef); liveNode == nil || !v.Generates(nodeRef) {
			continue
		}
		spec, err := p.nodeSpec(node)
		if err != nil {
			return content, err
		}
		next, waitsForPorts, err := p.nextNode(ctx, v, node.Name, liveNode.Body.Node, spec)
		switch {
		case err != nil:
			return content, err
		case waitsForPorts && len(portsOf(next)) == 1:
			waiting[node.Name] = portsOf(next)[0]
		case len(next.Listeners) > 1 && len(spec.Listeners) == 1:
			shrinking[node.Name] = portsOf(spec)[0]
		}
	}
	if len(waiting) > 0 && live != nil {
		return withPorts(live.Body, waiting), err
	}
	return withPorts(content, shrinking), err
}

// withPorts names the port of each target that leads to one of some nodes, and names none.
func withPorts(b body, ports map[string]int32) body {
	if len(ports) == 0 {
		return b
	}
	b.Routes = maps.Clone(b.Routes)
	for name, spec := range b.Routes {
		targets := slices.Clone(targetsOf(spec))
		for i, t := range targets {
			if t.Port == nil {
				targets[i].Port = optional(ports[value(t.VirtualNode)])
			}
		}
		b.Routes[name] = withTargets(spec, targets)
	}
	return b
}
