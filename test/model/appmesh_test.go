package model

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	sdk "github.com/aws/aws-sdk-go-v2/service/appmesh"
	"github.com/aws/aws-sdk-go-v2/service/appmesh/types"
	"pgregory.net/rapid"

	"github.com/trafficshift/trafficshift/appmesh"
	"github.com/trafficshift/trafficshift/appmesh/appmeshtest"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

const libraryAccount = "111111111111"

// emulator is the mesh of App Mesh. Its Services are virtual nodes, and its objects virtual routers.
type emulator struct {
	t      *rapid.T
	ctx    context.Context
	server *appmeshtest.Server
	client *sdk.Client
	dead   map[pod]bool
	// names has the name of each of the user's routes, by object and ID.
	names map[string]map[int]string
	// byLibrary is set while a call of the library's is under way, as opposed to one of the user's.
	byLibrary bool
}

func newAppMesh(t *rapid.T) mesh {
	e := &emulator{t: t, ctx: context.Background(), server: appmeshtest.NewServer(), dead: map[pod]bool{}, names: map[string]map[int]string{}}
	e.client = e.server.Client(libraryAccount, func(o *sdk.Options) { o.Retryer = aws.NopRetryer{} })
	e.must(e.client.CreateMesh(e.ctx, &sdk.CreateMeshInput{MeshName: new(namespace)}))
	for _, name := range append(versions(), "legacy") {
		e.must(e.client.CreateVirtualNode(e.ctx, &sdk.CreateVirtualNodeInput{MeshName: new(namespace), VirtualNodeName: &name, Spec: &types.VirtualNodeSpec{
			ServiceDiscovery: &types.ServiceDiscoveryMemberDns{Value: types.DnsServiceDiscovery{Hostname: &name}},
			Listeners:        []types.Listener{{PortMapping: http80()}},
		}}))
	}
	return e
}

func http80() *types.PortMapping {
	return &types.PortMapping{Port: new(int32(80)), Protocol: types.PortProtocolHttp}
}

func (e *emulator) must(_ any, err error) {
	if err != nil {
		e.t.Fatalf("the harness failed: %v", err)
	}
}

// asUser keeps the calls that follow from the watchdog, until done is called.
func (e *emulator) asUser() (done func()) {
	was := e.byLibrary
	e.byLibrary = false
	return func() { e.byLibrary = was }
}

func (*emulator) abilities() abilities { return abilities{} }

// restart has nothing to do, since App Mesh's routers keep nothing in memory.
func (*emulator) restart(int, cacheKind) {}

// stall has nothing to do, since App Mesh has no cache.
func (*emulator) stall(bool) {}

func (e *emulator) router(_ int, c config) router.Router {
	config := appmesh.Config{Owner: ownership.Owner{Kind: "Rollout", Name: c.owner, UID: c.owner}, Mesh: namespace, Settings: c.settings}
	config.Settings.Readiness = router.ReadinessFunc(func(_ context.Context, probe router.Probe) (router.Health, error) {
		if e.dead[pod(probe.Backend.Service+"/front")] {
			return router.Empty, nil
		}
		return router.Ready, nil
	})
	for _, name := range c.objects {
		config.VirtualRouters = append(config.VirtualRouters, appmesh.VirtualRouter{Name: name})
	}
	r, err := appmesh.New(e.client, config)
	e.must(r, err)
	return r
}

func (e *emulator) watch(onRequest func(bool) fault, afterWrite func()) {
	e.byLibrary = true
	e.server.Intercept(func(call appmeshtest.Call) appmeshtest.Fault {
		if !e.byLibrary {
			return appmeshtest.Fault{}
		}
		if f := onRequest(call.Write); f != noFault {
			return appmeshtest.Fault{Code: "TooManyRequestsException", Applied: f == replyLost}
		}
		return appmeshtest.Fault{}
	})
	e.server.AfterWrite(func(appmeshtest.Call) {
		if e.byLibrary {
			afterWrite()
		}
	})
}

func (e *emulator) follow(object string, r request) (flows, mirrors []flow) {
	// The error is that no route takes the request.
	_, targets, _ := e.server.Resolve(namespace, object, appmeshtest.Request{Path: r.path, Headers: map[string]string{"x-group": r.group}})
	for _, target := range targets {
		flows = append(flows, flow{pods: selected(map[string]string{"version": target.Node}), percent: target.Percent})
	}
	return flows, nil
}

func (e *emulator) dump() string {
	var out strings.Builder
	all := e.server.Dump()
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if strings.Contains(name, "virtualRouter") {
			fmt.Fprintf(&out, "%s %.400s\n", name, strings.ReplaceAll(string(all[name]), `"`, ""))
		}
	}
	return out.String()
}

func arn(object string) *string {
	return new("arn:aws:appmesh:us-west-2:" + libraryAccount + ":mesh/" + namespace + "/virtualRouter/" + object)
}

func (e *emulator) put(object string, routes []route, keepMarks bool) {
	defer e.asUser()()
	if !e.exists(object) {
		e.must(e.client.CreateVirtualRouter(e.ctx, &sdk.CreateVirtualRouterInput{
			MeshName: new(namespace), VirtualRouterName: &object, Spec: &types.VirtualRouterSpec{Listeners: []types.VirtualRouterListener{{PortMapping: http80()}}},
		}))
	}
	e.deleteRoutes(object)
	e.names[object] = map[int]string{}
	if !keepMarks {
		e.untag(object, "")
	}
	for _, r := range routes {
		e.add(object, r)
	}
}

func (e *emulator) deleteRoutes(object string) {
	listed, err := e.client.ListRoutes(e.ctx, &sdk.ListRoutesInput{MeshName: new(namespace), VirtualRouterName: &object})
	e.must(listed, err)
	for _, r := range listed.Routes {
		e.must(e.client.DeleteRoute(e.ctx, &sdk.DeleteRouteInput{MeshName: new(namespace), VirtualRouterName: &object, RouteName: r.RouteName}))
	}
}

// untag removes the tags whose keys have a prefix, and returns how many others there are.
func (e *emulator) untag(object, prefix string) (left int) {
	listed, err := e.client.ListTagsForResource(e.ctx, &sdk.ListTagsForResourceInput{ResourceArn: arn(object)})
	e.must(listed, err)
	var keys []string
	for _, tag := range listed.Tags {
		if strings.HasPrefix(*tag.Key, prefix) {
			keys = append(keys, *tag.Key)
		}
	}
	if len(keys) > 0 {
		e.must(e.client.UntagResource(e.ctx, &sdk.UntagResourceInput{ResourceArn: arn(object), TagKeys: keys}))
	}
	return len(listed.Tags) - len(keys)
}

func (e *emulator) create(object string, r route, targets []types.WeightedTarget) {
	e.names[object][r.id] = r.name
	e.must(e.client.CreateRoute(e.ctx, &sdk.CreateRouteInput{MeshName: new(namespace), VirtualRouterName: &object, RouteName: &r.name, Spec: &types.RouteSpec{
		Priority:  new(int32(500)),
		HttpRoute: &types.HttpRoute{Match: &types.HttpRouteMatch{Prefix: new(r.prefix())}, Action: &types.HttpRouteAction{WeightedTargets: targets}},
	}}))
}

func (e *emulator) add(object string, r route) {
	defer e.asUser()()
	var targets []types.WeightedTarget
	for _, entry := range r.entries() {
		targets = append(targets, types.WeightedTarget{VirtualNode: &entry.service, Weight: int32(entry.weight)})
	}
	e.create(object, r, targets)
}

func (e *emulator) rewrite(object string, id int, as route, keep bool) {
	defer e.asUser()()
	live, err := e.client.DescribeRoute(e.ctx, &sdk.DescribeRouteInput{MeshName: new(namespace), VirtualRouterName: &object, RouteName: new(e.names[object][id])})
	e.must(live, err)
	if !keep {
		e.remove(object, id)
	}
	e.create(object, as, live.Route.Spec.HttpRoute.Action.WeightedTargets)
}

func (e *emulator) remove(object string, id int) {
	defer e.asUser()()
	e.must(e.client.DeleteRoute(e.ctx, &sdk.DeleteRouteInput{MeshName: new(namespace), VirtualRouterName: &object, RouteName: new(e.names[object][id])}))
}

// reverse has nothing to do, since App Mesh's routes are in no list.
func (*emulator) reverse(string) {}

func (e *emulator) deleteObject(object string) {
	defer e.asUser()()
	e.deleteRoutes(object)
	e.must(e.client.DeleteVirtualRouter(e.ctx, &sdk.DeleteVirtualRouterInput{MeshName: new(namespace), VirtualRouterName: &object}))
	delete(e.names, object)
}

func (e *emulator) exists(object string) bool { return e.names[object] != nil }

func (e *emulator) fill(object string, full bool) {
	defer e.asUser()()
	var tags []types.TagRef
	for used := e.untag(object, filler); full && used < 50; used++ {
		tags = append(tags, types.TagRef{Key: new(fmt.Sprint(filler, used)), Value: new("x")})
	}
	if len(tags) > 0 {
		e.must(e.client.TagResource(e.ctx, &sdk.TagResourceInput{ResourceArn: arn(object), Tags: tags}))
	}
}

// setQuota has nothing to do, since these routers create only routes, which a call that is cut short covers.
func (*emulator) setQuota(bool) {}

func (e *emulator) setPod(p pod, alive bool) { e.dead[p] = !alive }

// setService has nothing to do, since App Mesh refuses to delete a node that a route names.
func (*emulator) setService(string, bool) {}

func (*emulator) hasService(string) bool { return true }

// A weighted target is never omitted and has no settings, and a virtual node no selector.

func (*emulator) omitsEntries(string) bool { return false }

func (*emulator) editAdded(string, []route) int { return 0 }

func (*emulator) countEdited(string) int { return 0 }

func (*emulator) podsOfService(string) []pod { return nil }

func (*emulator) setHash(string) {}
