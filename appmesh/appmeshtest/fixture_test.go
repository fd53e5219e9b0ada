package appmeshtest_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/internal/ptr"

	"github.com/aws/aws-sdk-go-v2/service/appmesh"
	"github.com/aws/aws-sdk-go-v2/service/appmesh/types"
	"github.com/aws/smithy-go"

	"github.com/trafficshift/trafficshift/appmesh/appmeshtest"
)

const (
	owner = "111111111111"
	guest = "222222222222"
)

// fixture is one account's view of mesh m, which starts with nodes a and b and
// router r, all listening for HTTP on port 80. Its methods return the name of
// the exception without the suffix, or "" on success.
type fixture struct {
	*appmeshtest.Server
	t         *testing.T
	ctx       context.Context
	c         *appmesh.Client
	m         *string
	meshOwner *string
}

func setup(t *testing.T) fixture {
	s := appmeshtest.NewServer()
	f := fixture{Server: s, t: t, ctx: t.Context(), c: s.Client(owner), m: ptr.To("m")}
	f.want("", f.mesh(), f.node("a", on("http", 80)), f.node("b", on("http", 80)), f.router("r", on("http", 80)))
	return f
}

func (f fixture) as(account string) fixture {
	f.c, f.meshOwner = f.Client(account), ptr.To(owner)
	return f
}

func (f fixture) want(want string, got ...string) {
	f.t.Helper()
	for i, g := range got {
		if g != want {
			f.t.Errorf("result %d = %q, want %q", i, g, want)
		}
	}
}

func code[T any](_ T, err error) string {
	if api := smithy.APIError(nil); errors.As(err, &api) {
		return strings.TrimSuffix(api.ErrorCode(), "Exception")
	}
	if err != nil {
		return err.Error()
	}
	return ""
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func on(protocol types.PortProtocol, port int32) *types.PortMapping {
	return &types.PortMapping{Protocol: protocol, Port: &port}
}

func nodeSpec(ports ...*types.PortMapping) *types.VirtualNodeSpec {
	spec := &types.VirtualNodeSpec{
		ServiceDiscovery: &types.ServiceDiscoveryMemberDns{Value: types.DnsServiceDiscovery{Hostname: ptr.To("host")}},
	}
	for _, p := range ports {
		spec.Listeners = append(spec.Listeners, types.Listener{PortMapping: p})
	}
	return spec
}

func routerSpec(ports ...*types.PortMapping) *types.VirtualRouterSpec {
	spec := &types.VirtualRouterSpec{}
	for _, p := range ports {
		spec.Listeners = append(spec.Listeners, types.VirtualRouterListener{PortMapping: p})
	}
	return spec
}

func to(node string, weight int32) types.WeightedTarget {
	return types.WeightedTarget{VirtualNode: &node, Weight: weight}
}

func httpRoute(prefix string, targets ...types.WeightedTarget) *types.RouteSpec {
	return &types.RouteSpec{HttpRoute: &types.HttpRoute{
		Match:  &types.HttpRouteMatch{Prefix: &prefix},
		Action: &types.HttpRouteAction{WeightedTargets: append([]types.WeightedTarget{}, targets...)},
	}}
}

func tags(pairs ...string) (refs []types.TagRef) {
	for i := 0; i < len(pairs); i += 2 {
		refs = append(refs, types.TagRef{Key: &pairs[i], Value: &pairs[i+1]})
	}
	return refs
}

func (f fixture) mesh() string {
	return code(f.c.CreateMesh(f.ctx, &appmesh.CreateMeshInput{MeshName: f.m}))
}

func (f fixture) deleteMesh() string {
	return code(f.c.DeleteMesh(f.ctx, &appmesh.DeleteMeshInput{MeshName: f.m}))
}

func (f fixture) node(name string, ports ...*types.PortMapping) string {
	return f.nodeWith(name, nodeSpec(ports...))
}

func (f fixture) nodeWith(name string, spec *types.VirtualNodeSpec, tags ...types.TagRef) string {
	return code(f.c.CreateVirtualNode(f.ctx, &appmesh.CreateVirtualNodeInput{
		MeshName: f.m, MeshOwner: f.meshOwner, VirtualNodeName: &name, Spec: spec, Tags: tags,
	}))
}

func (f fixture) describeNode(name string) (*appmesh.DescribeVirtualNodeOutput, error) {
	return f.c.DescribeVirtualNode(f.ctx, &appmesh.DescribeVirtualNodeInput{MeshName: f.m, MeshOwner: f.meshOwner, VirtualNodeName: &name})
}

func (f fixture) arn(node string) *string { return must(f.describeNode(node)).VirtualNode.Metadata.Arn }

func (f fixture) updateNode(name string, ports ...*types.PortMapping) string {
	return code(f.c.UpdateVirtualNode(f.ctx, &appmesh.UpdateVirtualNodeInput{
		MeshName: f.m, MeshOwner: f.meshOwner, VirtualNodeName: &name, Spec: nodeSpec(ports...),
	}))
}

func (f fixture) deleteNode(name string) string {
	return code(f.c.DeleteVirtualNode(f.ctx, &appmesh.DeleteVirtualNodeInput{MeshName: f.m, MeshOwner: f.meshOwner, VirtualNodeName: &name}))
}

func (f fixture) router(name string, ports ...*types.PortMapping) string {
	return code(f.c.CreateVirtualRouter(f.ctx, &appmesh.CreateVirtualRouterInput{
		MeshName: f.m, MeshOwner: f.meshOwner, VirtualRouterName: &name, Spec: routerSpec(ports...),
	}))
}

func (f fixture) updateRouter(ports ...*types.PortMapping) string {
	return code(f.c.UpdateVirtualRouter(f.ctx, &appmesh.UpdateVirtualRouterInput{MeshName: f.m, VirtualRouterName: ptr.To("r"), Spec: routerSpec(ports...)}))
}

func (f fixture) deleteRouter() string {
	return code(f.c.DeleteVirtualRouter(f.ctx, &appmesh.DeleteVirtualRouterInput{MeshName: f.m, VirtualRouterName: ptr.To("r")}))
}

func (f fixture) route(name string, spec *types.RouteSpec) string {
	return code(f.c.CreateRoute(f.ctx, &appmesh.CreateRouteInput{
		MeshName: f.m, MeshOwner: f.meshOwner, VirtualRouterName: ptr.To("r"), RouteName: &name, Spec: spec,
	}))
}

func (f fixture) deleteRoute(name string) string {
	return code(f.c.DeleteRoute(f.ctx, &appmesh.DeleteRouteInput{MeshName: f.m, VirtualRouterName: ptr.To("r"), RouteName: &name}))
}

func (f fixture) gateway() string {
	return code(f.c.CreateVirtualGateway(f.ctx, &appmesh.CreateVirtualGatewayInput{
		MeshName: f.m, MeshOwner: f.meshOwner, VirtualGatewayName: ptr.To("g"),
		Spec: &types.VirtualGatewaySpec{Listeners: []types.VirtualGatewayListener{
			{PortMapping: &types.VirtualGatewayPortMapping{Port: ptr.To(int32(80)), Protocol: "http"}},
		}},
	}))
}

func (f fixture) tag(arn *string, pairs ...string) string {
	return code(f.c.TagResource(f.ctx, &appmesh.TagResourceInput{ResourceArn: arn, Tags: tags(pairs...)}))
}

func (f fixture) listTags(arn *string) (*appmesh.ListTagsForResourceOutput, error) {
	return f.c.ListTagsForResource(f.ctx, &appmesh.ListTagsForResourceInput{ResourceArn: arn})
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
