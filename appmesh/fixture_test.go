package appmesh_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/trafficshift/trafficshift/internal/ptr"

	sdk "github.com/aws/aws-sdk-go-v2/service/appmesh"
	"github.com/aws/aws-sdk-go-v2/service/appmesh/types"
	"github.com/google/go-cmp/cmp"

	"github.com/trafficshift/trafficshift/appmesh"
	"github.com/trafficshift/trafficshift/appmesh/appmeshtest"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

const (
	account = "111111111111"
	guest   = "222222222222"
	mesh    = "shop"
)

type (
	request = appmeshtest.Request
	routes  = map[string]types.RouteSpec
	tests   = map[string]router.StringMatch
)

type clock struct{ now time.Time }

func (c *clock) Now() time.Time { return c.now }

// world is an emulated account. Every call of a verb makes a new router.
type world struct {
	*testing.T
	*appmeshtest.Server
	client    *sdk.Client
	clock     *clock
	meshOwner *string
}

func emptyWorld(t *testing.T) *world {
	server := appmeshtest.NewServer()
	return &world{T: t, Server: server, client: server.Client(account), clock: &clock{time.Unix(1_800_000_000, 0)}}
}

// newWorld has the mesh, the nodes v1 to v3 and legacy, and virtual router web with the given
// routes. By default that is one route, to v1.
func newWorld(t *testing.T, given ...routes) *world {
	w := emptyWorld(t)
	w.addMesh()
	w.addNodes("v1", "v2", "v3", "legacy")
	w.addRouter("web", append(given, routes{"all": prefix("/", to("v1", 100))})[0])
	return w
}

// asGuest returns the same world, as seen by an account that the mesh is shared with.
func (w *world) asGuest() *world {
	w.Share(mesh, account, guest)
	return &world{T: w.T, Server: w.Server, client: w.Client(guest), clock: w.clock, meshOwner: ptr.To(account)}
}

func owner(name string) ownership.Owner {
	return ownership.Owner{APIVersion: "acme.io/v1", Kind: "Rollout", Namespace: "shop", Name: name, UID: "uid-" + name, Installation: "blue"}
}

// editing shifts the user's virtual router web.
func editing(named ...string) appmesh.Config {
	return appmesh.Config{Owner: owner("web"), Mesh: mesh, VirtualRouters: []appmesh.VirtualRouter{{Name: "web", Routes: named}}}
}

// generating makes a virtual router and a virtual service called name, and the given nodes.
func generating(name string, nodes ...string) appmesh.Config {
	return appmesh.Config{
		Owner: owner(name), Mesh: mesh, MeshTemplate: &types.MeshSpec{}, VirtualNodes: generatedNodes(nodes...),
		VirtualRouters: []appmesh.VirtualRouter{{Name: name, Template: &appmesh.RouterTemplate{
			Listeners: listeners(http80), Routes: routes{"all": prefix("/")}, VirtualServices: []string{name + ".local"},
		}}},
	}
}

func generatedNodes(names ...string) (nodes []appmesh.VirtualNode) {
	for _, name := range names {
		nodes = append(nodes, appmesh.VirtualNode{Name: name, Template: nodeSpec(name, http80)})
	}
	return nodes
}

var http80 = port(80, types.PortProtocolHttp)

func port(number int32, protocol types.PortProtocol) types.PortMapping {
	return types.PortMapping{Port: &number, Protocol: protocol}
}

func listeners(ports ...types.PortMapping) (all []types.VirtualRouterListener) {
	for _, p := range ports {
		all = append(all, types.VirtualRouterListener{PortMapping: &p})
	}
	return all
}

func nodeSpec(name string, ports ...types.PortMapping) *types.VirtualNodeSpec {
	spec := &types.VirtualNodeSpec{ServiceDiscovery: &types.ServiceDiscoveryMemberDns{Value: types.DnsServiceDiscovery{Hostname: ptr.To(name + ".local")}}}
	for _, p := range ports {
		spec.Listeners = append(spec.Listeners, types.Listener{PortMapping: &p})
	}
	return spec
}

func to(node string, weight int32) types.WeightedTarget {
	return types.WeightedTarget{VirtualNode: &node, Weight: weight}
}

func matching(m types.HttpRouteMatch, targets ...types.WeightedTarget) types.RouteSpec {
	return types.RouteSpec{HttpRoute: &types.HttpRoute{Match: &m, Action: &types.HttpRouteAction{WeightedTargets: targets}}}
}

func prefix(path string, targets ...types.WeightedTarget) types.RouteSpec {
	return matching(types.HttpRouteMatch{Prefix: &path}, targets...)
}

func ranked(priority int32, spec types.RouteSpec) types.RouteSpec {
	spec.Priority = &priority
	return spec
}

func timed(seconds int64, spec types.RouteSpec) types.RouteSpec {
	spec.HttpRoute.Timeout = &types.HttpTimeout{PerRequest: &types.Duration{Unit: types.DurationUnitS, Value: &seconds}}
	return spec
}

func only(stable string) router.Traffic {
	return router.Traffic{Stable: router.Backend{Service: stable}}
}

func with(canaries ...router.Canary) router.Traffic {
	return router.Traffic{Stable: router.Backend{Service: "v1"}, Canaries: canaries}
}

func share(node string, percent float64) router.Canary {
	return router.Canary{Service: node, Percent: percent}
}

func when(node string, matches ...router.Match) router.Canary {
	return router.Canary{Service: node, Match: matches}
}

func version(value string) router.Match {
	return router.Match{Headers: tests{"version": {Exact: value}}}
}

func get(path string, headers ...string) request {
	r := request{Path: path, Headers: map[string]string{}}
	for pair := range slices.Chunk(headers, 2) {
		r.Headers[pair[0]] = pair[1]
	}
	return r
}

func (w *world) ok(_ any, err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) addMesh() {
	w.Helper()
	w.ok(w.client.CreateMesh(w.Context(), &sdk.CreateMeshInput{MeshName: ptr.To(mesh)}))
}

func (w *world) addNodes(names ...string) {
	w.Helper()
	for _, name := range names {
		w.addNode(name, http80)
	}
}

func (w *world) addNode(name string, ports ...types.PortMapping) {
	w.Helper()
	w.ok(w.client.CreateVirtualNode(w.Context(), &sdk.CreateVirtualNodeInput{MeshName: ptr.To(mesh), MeshOwner: w.meshOwner, VirtualNodeName: &name, Spec: nodeSpec(name, ports...)}))
}

func (w *world) addRouter(name string, all routes, ports ...types.PortMapping) {
	w.Helper()
	if len(ports) == 0 {
		ports = append(ports, http80)
	}
	w.ok(w.client.CreateVirtualRouter(w.Context(), &sdk.CreateVirtualRouterInput{
		MeshName: ptr.To(mesh), MeshOwner: w.meshOwner, VirtualRouterName: &name, Spec: &types.VirtualRouterSpec{Listeners: listeners(ports...)},
	}))
	for route, spec := range all {
		w.addRoute(name, route, spec)
	}
}

func (w *world) addRoute(vr, name string, spec types.RouteSpec) {
	w.Helper()
	w.ok(w.client.CreateRoute(w.Context(), &sdk.CreateRouteInput{MeshName: ptr.To(mesh), MeshOwner: w.meshOwner, VirtualRouterName: &vr, RouteName: &name, Spec: &spec}))
}

func (w *world) addService(name string, provider types.VirtualServiceProvider) {
	w.Helper()
	w.ok(w.client.CreateVirtualService(w.Context(), &sdk.CreateVirtualServiceInput{MeshName: ptr.To(mesh), VirtualServiceName: &name, Spec: &types.VirtualServiceSpec{Provider: provider}}))
}

func byWeb() types.VirtualServiceProvider {
	return &types.VirtualServiceProviderMemberVirtualRouter{Value: types.VirtualRouterServiceProvider{VirtualRouterName: ptr.To("web")}}
}

func byNode(name string) types.VirtualServiceProvider {
	return &types.VirtualServiceProviderMemberVirtualNode{Value: types.VirtualNodeServiceProvider{VirtualNodeName: &name}}
}

// route returns a route of virtual router web.
func (w *world) route(name string) types.RouteSpec {
	w.Helper()
	out, err := w.client.DescribeRoute(w.Context(), &sdk.DescribeRouteInput{MeshName: ptr.To(mesh), VirtualRouterName: ptr.To("web"), RouteName: &name})
	w.ok(out, err)
	return *out.Route.Spec
}

func (w *world) setCatchAll(spec types.RouteSpec) {
	w.Helper()
	w.ok(w.client.UpdateRoute(w.Context(), &sdk.UpdateRouteInput{MeshName: ptr.To(mesh), VirtualRouterName: ptr.To("web"), RouteName: ptr.To("all"), Spec: &spec}))
}

const webARN = "arn:aws:appmesh:us-west-2:" + account + ":mesh/shop/virtualRouter/web"

func (w *world) tagWeb(key, value string) {
	w.Helper()
	w.ok(w.client.TagResource(w.Context(), &sdk.TagResourceInput{ResourceArn: ptr.To(webARN), Tags: []types.TagRef{{Key: &key, Value: &value}}}))
}

func (w *world) tags(resource string) map[string]string {
	w.Helper()
	var stored struct{ Tags map[string]string }
	w.ok(nil, json.Unmarshal(w.Dump()[resource], &stored))
	return stored.Tags
}

func (w *world) router(config appmesh.Config) router.Router {
	w.Helper()
	config.Settings.Clock = w.clock
	r, err := appmesh.New(w.client, config)
	w.ok(r, err)
	return r
}

func (w *world) try(config appmesh.Config, want router.Traffic) (router.Result, error) {
	w.Helper()
	return w.router(config).Apply(w.Context(), want)
}

func (w *world) once(config appmesh.Config, want router.Traffic) router.Result {
	w.Helper()
	result, err := w.try(config, want)
	w.ok(result, err)
	return result
}

// apply calls Apply until it is Done, and checks that one more writes nothing.
func (w *world) apply(config appmesh.Config, want router.Traffic) router.Result {
	w.Helper()
	return w.untilDone(func() (router.Result, error) { return w.try(config, want) })
}

func (w *world) finalize(config appmesh.Config, opts ...router.Option) {
	w.Helper()
	w.untilDone(func() (router.Result, error) { return w.router(config).Finalize(w.Context(), opts...) })
}

func (w *world) untilDone(call func() (router.Result, error)) (total router.Result) {
	w.Helper()
	for range 10 {
		result, err := call()
		w.ok(result, err)
		result.Changes, result.Drift = append(total.Changes, result.Changes...), append(total.Drift, result.Drift...)
		if total = result; result.Done {
			w.writesNothing(func() { w.ok(call()) })
			return total
		}
		w.clock.now = w.clock.now.Add(result.RequeueAfter)
	}
	w.Fatalf("never Done: %s: %s", total.Reason, total.Message)
	return total
}

// during returns the calls that f makes.
func (w *world) during(f func()) []appmeshtest.Call {
	w.Helper()
	before := len(w.Calls())
	f()
	return w.Calls()[before:]
}

func writes(calls []appmeshtest.Call) (names []string) {
	for _, call := range calls {
		if call.Write {
			names = append(names, call.Operation+" "+call.Name)
		}
	}
	return names
}

func (w *world) writesNothing(f func()) {
	w.Helper()
	if made := writes(w.during(f)); len(made) > 0 {
		w.Fatalf("wrote %v, want no write", made)
	}
}

// refuses checks that Apply fails before any write.
func (w *world) refuses(config appmesh.Config, want router.Traffic, kind error, words ...string) {
	w.Helper()
	w.writesNothing(func() {
		w.Helper()
		_, err := w.try(config, want)
		wantError(w.T, err, kind, words...)
	})
}

func wantError(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	if !errors.Is(err, kind) || !errors.As(err, new(*router.Error)) {
		t.Fatalf("got error %v, want a *router.Error of kind %q", err, kind)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("error %q does not say %q", err, word)
		}
	}
}

// where spells the targets of a request, such as "v1=90 v2=10". It adds a port other than 80.
func (w *world) where(vr string, r request) string {
	_, targets, err := w.Resolve(mesh, vr, r)
	if err != nil {
		return "nowhere: " + err.Error()
	}
	var all []string
	for _, target := range targets {
		all = append(all, fmt.Sprintf("%s=%v", strings.TrimSuffix(fmt.Sprint(target.Node, ":", target.Port), ":80"), target.Percent))
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

// sends checks where virtual router web sends a request.
func (w *world) sends(r request, want string) {
	w.Helper()
	if got := w.where("web", r); got != want {
		w.Errorf("%+v goes to %q, want %q", r, got, want)
	}
}

func (w *world) state() map[string]string {
	state := map[string]string{}
	for name, data := range w.Dump() {
		state[name] = string(data)
	}
	return state
}

func (w *world) isBackTo(state map[string]string) {
	w.Helper()
	equal(w.T, w.state(), state)
}

// named lists the resources whose path has a part.
func (w *world) named(part string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w.Dump())), func(name string) bool { return !strings.Contains(name, part) })
}

func (w *world) matchRoutes() []string { return w.named("/route/trafficshift-") }

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if d := cmp.Diff(want, got); d != "" {
		t.Errorf("(-want +got):\n%s", d)
	}
}
