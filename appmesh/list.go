package appmesh

import (
	"cmp"
	"context"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/service/appmesh"
	"github.com/aws/aws-sdk-go-v2/service/appmesh/types"
)

// entry is a resource as a list shows it, without its spec.
type entry struct {
	key
	meta types.ResourceMetadata
}

// list returns the resources of a kind, sorted by name, since age gives no precedence in App Mesh.
// parent is the virtual router for routes, and otherwise the mesh. A missing mesh holds nothing.
func (a api) list(ctx context.Context, kind string, parent key) ([]entry, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var entries []entry
	add := func(name, arn, meshOwner, owner *string) {
		k := key{kind: kind, name: value(name)}
		if kind == kindRoute {
			k = parent.route(k.name)
		}
		entries = append(entries, entry{k, types.ResourceMetadata{Arn: arn, MeshOwner: meshOwner, ResourceOwner: owner}})
	}
	mesh, owner := &a.Mesh, optional(a.MeshOwner)
	err := eachPage(func(token *string) (*string, error) {
		switch kind {
		case kindNode:
			out, err := a.client.ListVirtualNodes(ctx, &sdk.ListVirtualNodesInput{MeshName: mesh, MeshOwner: owner, NextToken: token})
			for _, r := range value(out).VirtualNodes {
				add(r.VirtualNodeName, r.Arn, r.MeshOwner, r.ResourceOwner)
			}
			return value(out).NextToken, err
		case kindRouter:
			out, err := a.client.ListVirtualRouters(ctx, &sdk.ListVirtualRoutersInput{MeshName: mesh, MeshOwner: owner, NextToken: token})
			for _, r := range value(out).VirtualRouters {
				add(r.VirtualRouterName, r.Arn, r.MeshOwner, r.ResourceOwner)
			}
			return value(out).NextToken, err
		case kindRoute:
			out, err := a.client.ListRoutes(ctx, &sdk.ListRoutesInput{MeshName: mesh, MeshOwner: owner, VirtualRouterName: &parent.name, NextToken: token})
			for _, r := range value(out).Routes {
				add(r.RouteName, r.Arn, r.MeshOwner, r.ResourceOwner)
			}
			return value(out).NextToken, err
		case kindService:
			out, err := a.client.ListVirtualServices(ctx, &sdk.ListVirtualServicesInput{MeshName: mesh, MeshOwner: owner, NextToken: token})
			for _, r := range value(out).VirtualServices {
				add(r.VirtualServiceName, r.Arn, r.MeshOwner, r.ResourceOwner)
			}
			return value(out).NextToken, err
		}
		out, err := a.client.ListVirtualGateways(ctx, &sdk.ListVirtualGatewaysInput{MeshName: mesh, MeshOwner: owner, NextToken: token})
		for _, r := range value(out).VirtualGateways {
			add(r.VirtualGatewayName, r.Arn, r.MeshOwner, r.ResourceOwner)
		}
		return value(out).NextToken, err
	})
	if notFound(err) && kind != kindRoute {
		return nil, nil
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.name, b.name) })
	return entries, a.failure("List"+kind+"s", parent, err)
}

func (a api) meshKey() key { return key{kind: kindMesh, name: a.Mesh} }

// eachPage calls page with the token that it last returned, until there is none.
func eachPage(page func(token *string) (next *string, err error)) error {
	for token := (*string)(nil); ; {
		next, err := page(token)
		if err != nil || value(next) == "" {
			return err
		}
		if value(next) == value(token) {
			return errEndlessList
		}
		token = next
	}
}
