package appmeshtest_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/trafficshift/trafficshift/internal/ptr"

	"github.com/aws/aws-sdk-go-v2/service/appmesh"
	"github.com/aws/aws-sdk-go-v2/service/appmesh/types"

	"github.com/trafficshift/trafficshift/appmesh/appmeshtest"
)

func TestRouteRoundTrip(t *testing.T) {
	f := setup(t)
	f.want("", f.route("x", httpRoute("/old", to("a", 100))))
	spec := httpRoute("/", to("a", 0), to("b", 100))
	spec.Priority = ptr.To(int32(0))
	spec.HttpRoute.Match.Headers = []types.HttpRouteHeader{{Name: ptr.To("n"), Match: &types.HeaderMatchMethodMemberRange{
		Value: types.MatchRange{Start: ptr.To(int64(1)), End: ptr.To(int64(1<<62 + 1))},
	}}}
	must(f.c.UpdateRoute(f.ctx, &appmesh.UpdateRouteInput{MeshName: f.m, VirtualRouterName: ptr.To("r"), RouteName: ptr.To("x"), Spec: spec}))

	got := must(f.c.DescribeRoute(f.ctx, &appmesh.DescribeRouteInput{MeshName: f.m, VirtualRouterName: ptr.To("r"), RouteName: ptr.To("x")})).Route
	equal(t, reflect.DeepEqual(got.Spec, spec), true)
	equal(t, got.Status.Status, "ACTIVE")
	equal(t, *got.Metadata.Version, 2)
	equal(t, *got.Metadata.Arn, "arn:aws:appmesh:us-west-2:111111111111:mesh/m/virtualRouter/r/route/x")
	equal(t, time.Since(*got.Metadata.CreatedAt).Abs() < time.Hour, true)

	ref := must(f.c.ListRoutes(f.ctx, &appmesh.ListRoutesInput{MeshName: f.m, VirtualRouterName: ptr.To("r")})).Routes[0]
	equal(t, *ref.VirtualRouterName+*ref.RouteName+*ref.ResourceOwner, "rx"+owner)
	f.want("", f.tag(ref.Arn, "k", "v"))
	calls := f.Calls()
	equal(t, fmt.Sprint(calls[len(calls)-4:]), strings.ReplaceAll(
		"[{# UpdateRoute m r x true} {# DescribeRoute m r x false} {# ListRoutes m r  false} {# TagResource m r x true}]", "#", owner))
}

func TestDeletionOrder(t *testing.T) {
	f := setup(t)
	via := func(router string) *types.VirtualServiceSpec {
		return &types.VirtualServiceSpec{Provider: &types.VirtualServiceProviderMemberVirtualRouter{
			Value: types.VirtualRouterServiceProvider{VirtualRouterName: &router},
		}}
	}
	service := func(spec *types.VirtualServiceSpec) string {
		return code(f.c.CreateVirtualService(f.ctx, &appmesh.CreateVirtualServiceInput{MeshName: f.m, VirtualServiceName: ptr.To("s"), Spec: spec}))
	}
	f.want("NotFound", service(via("missing")), f.route("x", httpRoute("/", to("missing", 1))), f.deleteNode("missing"))
	f.want("Conflict", f.mesh(), f.node("a"), f.router("r"))
	f.want("", f.route("x", httpRoute("/", to("a", 100), to("b", 0))))
	f.want("ResourceInUse", f.deleteNode("a"), f.deleteNode("b"), f.deleteRouter(), f.deleteMesh())
	f.want("", service(via("r")), f.deleteRoute("x"), f.deleteNode("b"))
	f.want("ResourceInUse", f.deleteRouter())
	must(f.c.UpdateVirtualService(f.ctx, &appmesh.UpdateVirtualServiceInput{
		MeshName: f.m, VirtualServiceName: ptr.To("s"),
		Spec: &types.VirtualServiceSpec{Provider: &types.VirtualServiceProviderMemberVirtualNode{
			Value: types.VirtualNodeServiceProvider{VirtualNodeName: ptr.To("a")},
		}},
	}))
	f.want("ResourceInUse", f.deleteNode("a"))
	must(f.c.DeleteVirtualService(f.ctx, &appmesh.DeleteVirtualServiceInput{MeshName: f.m, VirtualServiceName: ptr.To("s")}))
	f.want("", f.deleteRouter(), f.deleteNode("a"), f.gateway())
	f.want("ResourceInUse", f.deleteMesh())
	g := must(f.c.ListVirtualGateways(f.ctx, &appmesh.ListVirtualGatewaysInput{MeshName: f.m})).VirtualGateways[0]
	must(f.c.DeleteVirtualGateway(f.ctx, &appmesh.DeleteVirtualGatewayInput{MeshName: f.m, VirtualGatewayName: g.VirtualGatewayName}))
	f.want("", f.deleteMesh())
	f.want("NotFound", f.node("a"))
	equal(t, len(f.Dump()), 0)
}

func TestClientTokens(t *testing.T) {
	f := setup(t)
	update := func(token string, port int32) string {
		return code(f.c.UpdateVirtualNode(f.ctx, &appmesh.UpdateVirtualNodeInput{
			MeshName: f.m, VirtualNodeName: ptr.To("a"), ClientToken: &token, Spec: nodeSpec(on("http", port)),
		}))
	}
	f.want("BadRequest", update("one", 0), update("a b", 1), update(strings.Repeat("x", 37), 1))
	f.want("", update("one", 1), update("two", 2), update("one", 1))
	f.want("Conflict", update("one", 3))
	node := must(f.describeNode("a")).VirtualNode
	equal(t, *node.Spec.Listeners[0].PortMapping.Port, 2)
	equal(t, *node.Metadata.Version, 3)
}

func TestPagingSurvivesDeletion(t *testing.T) {
	f := setup(t)
	f.want("", f.node("c"), f.node("d"), f.node("e"))
	f.SetPageSize(2)
	in := &appmesh.ListVirtualNodesInput{MeshName: f.m}
	token := must(f.c.ListVirtualNodes(f.ctx, in)).NextToken
	seen := ""
	for p := appmesh.NewListVirtualNodesPaginator(f.c, in); p.HasMorePages(); seen += "|" {
		for _, n := range must(p.NextPage(f.ctx)).VirtualNodes {
			seen += *n.VirtualNodeName
			f.want("", f.deleteNode(*n.VirtualNodeName))
		}
	}
	equal(t, seen, "ab|cd|e|")
	f.want("BadRequest",
		code(f.c.ListVirtualRouters(f.ctx, &appmesh.ListVirtualRoutersInput{MeshName: f.m, NextToken: token})),
		code(f.c.ListMeshes(f.ctx, &appmesh.ListMeshesInput{Limit: ptr.To(int32(101))})))
}

func TestTags(t *testing.T) {
	f := setup(t)
	f.want("", f.nodeWith("c", &types.VirtualNodeSpec{}, tags("keep", "1", "drop", "2", "set", "3")...))
	arn := f.arn("c")
	f.want("", f.tag(arn, "set", "a:/=+-@ é"))
	must(f.c.UntagResource(f.ctx, &appmesh.UntagResourceInput{ResourceArn: arn, TagKeys: []string{"drop", "absent"}}))
	f.want("BadRequest", f.tag(arn, "k", "a,b"), f.tag(arn, "aws:k", ""), f.tag(arn, "", ""), f.tag(arn, "k", "1", "k", "2"),
		f.tag(arn, strings.Repeat("k", 129), ""), f.tag(arn, "k", strings.Repeat("v", 257)), f.tag(ptr.To("junk"), "k", ""),
		f.nodeWith("d", nodeSpec(), tags("k", "{}")...))
	f.want("NotFound", f.tag(ptr.To(*arn+"x"), "k", ""))
	var many []string
	for i := range 49 {
		many = append(many, fmt.Sprint(i), "")
	}
	f.want("TooManyTags", f.tag(arn, many...))
	equal(t, string(f.Dump()["m/virtualNode/c"]), `{"spec":{},"tags":{"keep":"1","set":"a:/=+-@ é"}}`)
	f.want("", f.tag(arn, many[2:]...))
	equal(t, len(must(f.listTags(arn)).Tags), 50)

	f.DenyTagging(owner)
	f.want("Forbidden", f.tag(arn, "set", ""), code(f.listTags(arn)), f.nodeWith("d", nodeSpec(), tags("k", "v")...))
	f.want("", f.node("d"))
}

func TestSharedMesh(t *testing.T) {
	f := setup(t)
	g := f.as(guest)
	meshes := func() int { return len(must(g.c.ListMeshes(f.ctx, nil)).Meshes) }
	g.want("Forbidden", code(g.describeNode("a")), g.node("c"))
	equal(t, meshes(), 0)

	f.Share("m", owner, guest)
	equal(t, meshes(), 1)
	g.want("", g.node("c"), g.node("d"), g.updateNode("c"), g.tag(g.arn("c"), "k", "v"), g.deleteNode("d"))
	meta := must(f.describeNode("c")).VirtualNode.Metadata
	equal(t, *meta.MeshOwner+*meta.ResourceOwner, owner+guest)
	equal(t, *meta.Arn, "arn:aws:appmesh:us-west-2:222222222222:mesh/m@111111111111/virtualNode/c")
	g.want("Forbidden", g.updateNode("a"), g.deleteNode("a"), g.route("x", httpRoute("/", to("a", 1))), g.gateway(),
		code(g.listTags(g.arn("a"))), f.updateNode("c"), code(f.listTags(meta.Arn)))
	f.want("", f.deleteNode("c"))

	// Without MeshOwner, the name means the guest's own mesh.
	g.meshOwner = nil
	g.want("NotFound", code(g.describeNode("a")))
	g.want("", g.mesh(), f.route("x", httpRoute("/", to("a", 1))))
	equal(t, string(f.Dump()["m@"+guest]), `{"spec":{},"tags":{}}`)
	_, _, err := f.Resolve("m", "r", appmeshtest.Request{})
	equal(t, err != nil, true)
	route, _, _ := f.Resolve("m@"+owner, "r", appmeshtest.Request{})
	equal(t, route, "x")
}

func TestQuotas(t *testing.T) {
	f := setup(t)
	for i := range 50 {
		f.want("", f.route(fmt.Sprint(i), httpRoute("/", to("a", 1))))
	}
	f.SetQuota(appmeshtest.NodesPerMesh, 2)
	f.want("LimitExceeded", f.route("x", httpRoute("/", to("a", 1))), f.node("c"))
	f.want("", f.deleteNode("b"), f.node("c"))

	f.SetQuota(appmeshtest.MeshesPerAccount, 1)
	f.m = ptr.To("other")
	f.want("LimitExceeded", f.mesh())
	f.want("", f.as(guest).mesh())
}

func TestLag(t *testing.T) {
	f := setup(t)
	f.SetReadLag(2)
	f.SetDeleteLag(1)
	f.want("", f.node("c"), f.node("d"), code(f.describeNode("a")))
	f.want("NotFound", code(f.describeNode("c")), code(f.listTags(ptr.To(strings.TrimSuffix(*f.arn("a"), "a")+"c"))))
	uid := *must(f.describeNode("c")).VirtualNode.Metadata.Uid
	f.SetReadLag(0)
	f.want("", code(f.describeNode("d")), f.deleteNode("d"))
	equal(t, must(f.describeNode("d")).VirtualNode.Status.Status, "DELETED")
	f.want("NotFound", code(f.describeNode("d")))

	f.want("", f.deleteNode("c"), f.node("c"))
	again := must(f.describeNode("c")).VirtualNode
	equal(t, again.Status.Status, "ACTIVE")
	equal(t, *again.Metadata.Uid != uid, true)
}
