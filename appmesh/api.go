package appmesh

import (
	"context"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/service/appmesh"
	"github.com/aws/aws-sdk-go-v2/service/appmesh/types"

	"github.com/trafficshift/trafficshift/diff"
)

// The kinds of resource, written as in the names of their operations.
const (
	kindMesh    = "Mesh"
	kindNode    = "VirtualNode"
	kindRouter  = "VirtualRouter"
	kindRoute   = "Route"
	kindService = "VirtualService"
	kindGateway = "VirtualGateway"
)

// requestTimeout bounds an operation with the SDK's own retries and pages, since the SDK sets no limit.
const requestTimeout = time.Minute

// body is the content of an object. A virtual router and all its routes are one object, because
// a route's meaning depends on its siblings. The JSON names serve only for the paths in a plan.
type body struct {
	Mesh    *types.MeshSpec            `json:"mesh"`
	Node    *types.VirtualNodeSpec     `json:"virtualNode"`
	Service *types.VirtualServiceSpec  `json:"virtualService"`
	Router  *types.VirtualRouterSpec   `json:"virtualRouter"`
	Routes  map[string]types.RouteSpec `json:"routes"`
}

// key names a resource of the mesh. router is set for a route.
type key struct{ kind, name, router string }

func keyOf(ref diff.Ref) key { return key{kind: ref.Kind, name: ref.Name} }

func (k key) route(name string) key { return key{kindRoute, name, k.name} }

// resource is what the API says of one resource. A route's body has that route alone.
type resource struct {
	meta    types.ResourceMetadata
	body    body
	deleted bool
}

// api makes one request at a time, the same way for every kind. Each input is new and has no
// client token, so the SDK draws a fresh one and keeps it across its own retries.
type api struct {
	client Client
	Scope
}

func (a api) ref(kind, name string) diff.Ref {
	if kind == kindMesh {
		return diff.Ref{Kind: kind, Name: name}
	}
	return diff.Ref{Kind: kind, Namespace: a.Mesh, Name: name}
}

// foreign reports whether another account created a resource.
func (a api) foreign(meta types.ResourceMetadata) bool {
	account := a.Account
	if a.MeshOwner == "" {
		account = value(meta.MeshOwner)
	}
	return value(meta.ResourceOwner) != account
}

func (a api) describe(ctx context.Context, k key) (resource, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	mesh, owner, done := &a.Mesh, optional(a.MeshOwner), a.finish("Describe", k)
	switch k.kind {
	case kindMesh:
		out, err := a.client.DescribeMesh(ctx, &sdk.DescribeMeshInput{MeshName: mesh, MeshOwner: owner})
		return done(fromMesh(value(out).Mesh), err)
	case kindNode:
		out, err := a.client.DescribeVirtualNode(ctx, &sdk.DescribeVirtualNodeInput{MeshName: mesh, MeshOwner: owner, VirtualNodeName: &k.name})
		return done(fromNode(value(out).VirtualNode), err)
	case kindRouter:
		out, err := a.client.DescribeVirtualRouter(ctx, &sdk.DescribeVirtualRouterInput{MeshName: mesh, MeshOwner: owner, VirtualRouterName: &k.name})
		return done(fromRouter(value(out).VirtualRouter), err)
	case kindRoute:
		out, err := a.client.DescribeRoute(ctx, &sdk.DescribeRouteInput{MeshName: mesh, MeshOwner: owner, VirtualRouterName: &k.router, RouteName: &k.name})
		return done(fromRoute(k.name, value(out).Route), err)
	}
	out, err := a.client.DescribeVirtualService(ctx, &sdk.DescribeVirtualServiceInput{MeshName: mesh, MeshOwner: owner, VirtualServiceName: &k.name})
	return done(fromService(value(out).VirtualService), err)
}

func (a api) create(ctx context.Context, k key, b body, tags []types.TagRef) (resource, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	mesh, owner, done := &a.Mesh, optional(a.MeshOwner), a.finish("Create", k)
	switch k.kind {
	case kindMesh:
		out, err := a.client.CreateMesh(ctx, &sdk.CreateMeshInput{MeshName: mesh, Spec: b.Mesh, Tags: tags})
		return done(fromMesh(value(out).Mesh), err)
	case kindNode:
		out, err := a.client.CreateVirtualNode(ctx, &sdk.CreateVirtualNodeInput{MeshName: mesh, MeshOwner: owner, VirtualNodeName: &k.name, Spec: b.Node, Tags: tags})
		return done(fromNode(value(out).VirtualNode), err)
	case kindRouter:
		out, err := a.client.CreateVirtualRouter(ctx, &sdk.CreateVirtualRouterInput{MeshName: mesh, MeshOwner: owner, VirtualRouterName: &k.name, Spec: b.Router, Tags: tags})
		return done(fromRouter(value(out).VirtualRouter), err)
	case kindRoute:
		out, err := a.client.CreateRoute(ctx, &sdk.CreateRouteInput{
			MeshName: mesh, MeshOwner: owner, VirtualRouterName: &k.router, RouteName: &k.name, Spec: withoutEmptyLists(b.Routes[k.name]), Tags: tags,
		})
		return done(fromRoute(k.name, value(out).Route), err)
	}
	out, err := a.client.CreateVirtualService(ctx, &sdk.CreateVirtualServiceInput{MeshName: mesh, MeshOwner: owner, VirtualServiceName: &k.name, Spec: b.Service, Tags: tags})
	return done(fromService(value(out).VirtualService), err)
}

// update is not for a mesh.
func (a api) update(ctx context.Context, k key, b body) (resource, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	mesh, owner, done := &a.Mesh, optional(a.MeshOwner), a.finish("Update", k)
	switch k.kind {
	case kindNode:
		out, err := a.client.UpdateVirtualNode(ctx, &sdk.UpdateVirtualNodeInput{MeshName: mesh, MeshOwner: owner, VirtualNodeName: &k.name, Spec: b.Node})
		return done(fromNode(value(out).VirtualNode), err)
	case kindRouter:
		out, err := a.client.UpdateVirtualRouter(ctx, &sdk.UpdateVirtualRouterInput{MeshName: mesh, MeshOwner: owner, VirtualRouterName: &k.name, Spec: b.Router})
		return done(fromRouter(value(out).VirtualRouter), err)
	case kindRoute:
		out, err := a.client.UpdateRoute(ctx, &sdk.UpdateRouteInput{
			MeshName: mesh, MeshOwner: owner, VirtualRouterName: &k.router, RouteName: &k.name, Spec: withoutEmptyLists(b.Routes[k.name]),
		})
		return done(fromRoute(k.name, value(out).Route), err)
	}
	out, err := a.client.UpdateVirtualService(ctx, &sdk.UpdateVirtualServiceInput{MeshName: mesh, MeshOwner: owner, VirtualServiceName: &k.name, Spec: b.Service})
	return done(fromService(value(out).VirtualService), err)
}

func (a api) delete(ctx context.Context, k key) (err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	mesh, owner := &a.Mesh, optional(a.MeshOwner)
	switch k.kind {
	case kindMesh:
		_, err = a.client.DeleteMesh(ctx, &sdk.DeleteMeshInput{MeshName: mesh})
	case kindNode:
		_, err = a.client.DeleteVirtualNode(ctx, &sdk.DeleteVirtualNodeInput{MeshName: mesh, MeshOwner: owner, VirtualNodeName: &k.name})
	case kindRouter:
		_, err = a.client.DeleteVirtualRouter(ctx, &sdk.DeleteVirtualRouterInput{MeshName: mesh, MeshOwner: owner, VirtualRouterName: &k.name})
	case kindRoute:
		_, err = a.client.DeleteRoute(ctx, &sdk.DeleteRouteInput{MeshName: mesh, MeshOwner: owner, VirtualRouterName: &k.router, RouteName: &k.name})
	default:
		_, err = a.client.DeleteVirtualService(ctx, &sdk.DeleteVirtualServiceInput{MeshName: mesh, MeshOwner: owner, VirtualServiceName: &k.name})
	}
	return a.failure("Delete"+k.kind, k, err)
}

func (a api) finish(verb string, k key) func(resource, error) (resource, error) {
	return func(r resource, err error) (resource, error) {
		if err == nil && r.meta.Arn == nil {
			err = errEmptyReply
		}
		return r, a.failure(verb+k.kind, k, err)
	}
}

func fromMesh(data *types.MeshData) resource {
	d := value(data)
	return resource{value(d.Metadata), body{Mesh: d.Spec}, value(d.Status).Status == types.MeshStatusCodeDeleted}
}

func fromNode(data *types.VirtualNodeData) resource {
	d := value(data)
	return resource{value(d.Metadata), body{Node: d.Spec}, value(d.Status).Status == types.VirtualNodeStatusCodeDeleted}
}

func fromRouter(data *types.VirtualRouterData) resource {
	d := value(data)
	return resource{value(d.Metadata), body{Router: d.Spec}, value(d.Status).Status == types.VirtualRouterStatusCodeDeleted}
}

func fromRoute(name string, data *types.RouteData) resource {
	d := value(data)
	routes := map[string]types.RouteSpec{name: value(d.Spec)}
	return resource{value(d.Metadata), body{Routes: routes}, value(d.Status).Status == types.RouteStatusCodeDeleted}
}

func fromService(data *types.VirtualServiceData) resource {
	d := value(data)
	return resource{value(d.Metadata), body{Service: d.Spec}, value(d.Status).Status == types.VirtualServiceStatusCodeDeleted}
}
