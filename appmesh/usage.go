package appmesh

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/appmesh/types"

	"github.com/trafficshift/trafficshift/router"
)

// checkNode is the default readiness. App Mesh knows nothing of a node's endpoints.
func (p *provider) checkNode(ctx context.Context, probe router.Probe, _ bool) (router.Health, error) {
	node, err := p.store.describe(ctx, key{kind: kindNode, name: probe.Backend.Service})
	if notFound(err) || node.deleted {
		return router.Missing, nil
	}
	return router.Unknown, err
}

// InUse keeps a node that provides a virtual service, and a mesh that is not empty.
func (p *provider) InUse(ctx context.Context, v view, o *object) (bool, error) {
	switch o.Ref.Kind {
	case kindNode:
		service, err := p.store.serviceProvidedBy(ctx, keyOf(o.Ref))
		return service != "", err
	case kindMesh:
		return p.meshHasResources(ctx, v)
	}
	return false, nil
}

func (p *provider) meshHasResources(ctx context.Context, v view) (bool, error) {
	for _, kind := range []string{kindNode, kindService, kindRouter} {
		entries, err := p.store.list(ctx, kind, p.store.meshKey())
		if err != nil {
			return false, err
		}
		for _, e := range entries {
			// The view knows what a plan has deleted by now.
			if o, err := v.Get(ctx, p.store.ref(kind, e.name)); o != nil || err != nil {
				return true, err
			}
		}
	}
	gateways, err := p.store.list(ctx, kindGateway, p.store.meshKey())
	return len(gateways) > 0, err
}

// serviceProvidedBy returns the name of a virtual service that a node or virtual router provides, or "".
func (a api) serviceProvidedBy(ctx context.Context, provider key) (string, error) {
	entries, err := a.list(ctx, kindService, a.meshKey())
	if err != nil {
		return "", err
	}
	for _, e := range entries {
		service, err := a.describe(ctx, e.key)
		if err != nil {
			return "", err
		}
		if !service.deleted && providerOf(service.body) == provider {
			return e.name, nil
		}
	}
	return "", nil
}

func providerOf(service body) key {
	switch p := value(service.Service).Provider.(type) {
	case *types.VirtualServiceProviderMemberVirtualNode:
		return key{kind: kindNode, name: value(p.Value.VirtualNodeName)}
	case *types.VirtualServiceProviderMemberVirtualRouter:
		return key{kind: kindRouter, name: value(p.Value.VirtualRouterName)}
	}
	return key{}
}
