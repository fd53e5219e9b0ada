package appmesh_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/internal/ptr"

	"github.com/aws/aws-sdk-go-v2/service/appmesh/types"
	"go.uber.org/mock/gomock"

	"github.com/trafficshift/trafficshift/appmesh"
	"github.com/trafficshift/trafficshift/appmesh/appmeshmock"
	"github.com/trafficshift/trafficshift/router"
)

func headers(n int) tests {
	all := tests{}
	for i := range n {
		all[fmt.Sprint("h", i)] = router.StringMatch{Present: true}
	}
	return all
}

func TestBadTrafficIsRefusedWithoutAWrite(t *testing.T) {
	var ten []router.Canary
	for i := range 10 {
		ten = append(ten, share(fmt.Sprint("c", i), 1))
	}
	sticky := with(share("v2", 5))
	sticky.Sticky = &router.Sticky{Cookie: "side"}
	subsets := with(router.Canary{Service: "v1", Revision: map[string]string{"v": "2"}})
	subsets.Stable.Revision = map[string]string{"v": "1"}
	r, err := appmesh.New(appmeshmock.NewMockClient(gomock.NewController(t)), editing())
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		want router.Traffic
		kind error
		says string
	}{
		"NaN":               {with(share("v2", math.NaN())), router.ErrInvalid, "Canaries[0].Percent"},
		"110 percent":       {with(share("v2", 60), share("v3", 50)), router.ErrInvalid, "Canaries"},
		"one node twice":    {with(share("v2", 1), share("v2", 1)), router.ErrInvalid, "Canaries[1]"},
		"a long name":       {only(strings.Repeat("n", 256)), router.ErrInvalid, "Stable.Service"},
		"half a percent":    {with(share("v2", 0.5)), router.ErrUnsupported, "Canaries[0].Percent"},
		"eleven targets":    {with(ten...), router.ErrUnsupported, "11 targets"},
		"a mirror":          {with(router.Canary{Service: "v2", Mirror: &router.Mirror{Percent: 10}}), router.ErrUnsupported, "Canaries[0]"},
		"a header edit":     {with(router.Canary{Service: "v2", RequestHeaders: router.HeaderEdits{Remove: []string{"a"}}}), router.ErrUnsupported, "Canaries[0]"},
		"stickiness":        {sticky, router.ErrUnsupported, "Sticky"},
		"subsets":           {subsets, router.ErrUnsupported, "Canaries[0]"},
		"a pin":             {with(router.Canary{Service: "v2", Pin: true}), router.ErrUnsupported, "Canaries[0]"},
		"source labels":     {with(when("v2", router.Match{SourceLabels: map[string]string{"a": "b"}})), router.ErrUnsupported, "Canaries[0]"},
		"a query prefix":    {with(when("v2", router.Match{Query: tests{"a": {Prefix: "b"}}})), router.ErrUnsupported, "Canaries[0]"},
		"an unknown method": {with(when("v2", router.Match{Method: "PURGE"})), router.ErrUnsupported, "PURGE"},
		"eleven headers":    {with(when("v2", router.Match{Headers: headers(11)})), router.ErrUnsupported, "Canaries[0].Match[0]"},
		"a long header":     {with(when("v2", router.Match{Headers: tests{strings.Repeat("h", 51): {Present: true}}})), router.ErrUnsupported, "50"},
		"a long value":      {with(when("v2", version(strings.Repeat("v", 256)))), router.ErrUnsupported, "255"},
		"a long cookie":     {with(when("v2", router.Match{Cookies: tests{"c": {Exact: strings.Repeat("v", 240)}}})), router.ErrUnsupported, "255"},
		"a long path":       {with(when("v2", router.Match{Path: &router.StringMatch{Exact: strings.Repeat("/", 256)}})), router.ErrUnsupported, "255"},
	} {
		t.Run(name, func(t *testing.T) {
			wantError(t, r.Validate(c.want), c.kind, c.says)
			newWorld(t).refuses(editing(), c.want, c.kind, c.says)
		})
	}
}

func TestLimitsThatDependOnTheRouteAreCheckedBeforeAnyWrite(t *testing.T) {
	w := newWorld(t)
	crowd := []types.WeightedTarget{to("v1", 100)}
	for i := range 9 {
		w.addNodes(fmt.Sprint("idle", i))
		crowd = append(crowd, to(fmt.Sprint("idle", i), 0))
	}
	w.setCatchAll(prefix("/", crowd...))
	config := editing()
	config.VirtualNodes = generatedNodes("v4")
	w.refuses(config, with(share("v4", 10)), router.ErrUnsupported, "11 targets")

	w.setCatchAll(matching(types.HttpRouteMatch{Prefix: ptr.To("/"), Headers: []types.HttpRouteHeader{{Name: ptr.To("tenant")}}}, to("v1", 100)))
	w.refuses(config, with(when("v4", router.Match{Headers: headers(10)})), router.ErrUnsupported, "11 headers")

	config.VirtualNodes[0].Template.ServiceDiscovery = nil
	w.refuses(config, with(share("v4", 10)), router.ErrInvalid, "ServiceDiscovery")
}

func TestBadConfigIsRefusedByNew(t *testing.T) {
	type config = appmesh.Config
	route := func(name string, spec types.RouteSpec) func(*config) {
		return func(c *config) { c.VirtualRouters[0].Template.Routes = routes{name: spec} }
	}
	client := appmeshmock.NewMockClient(gomock.NewController(t))
	for says, spoil := range map[string]func(*config){
		"Owner":                    func(c *config) { c.Owner.Name = "" },
		"Mesh: a name":             func(c *config) { c.Mesh = "" },
		"MeshOwner":                func(c *config) { c.MeshOwner, c.Account = "me", guest },
		"Account":                  func(c *config) { c.MeshOwner = account },
		"another account":          func(c *config) { c.MeshOwner, c.Account = account, guest },
		"OwnMesh":                  func(c *config) { c.OwnMesh, c.MeshTemplate = true, nil },
		"VirtualRouters: it is":    func(c *config) { c.VirtualRouters = nil },
		"VirtualNodes[1].Name":     func(c *config) { c.VirtualNodes = generatedNodes("v1", "v1") },
		"VirtualNodes[0].Template": func(c *config) { c.VirtualNodes[0].Template = nil },
		"needs a listener":         func(c *config) { c.VirtualNodes[0].Template.Listeners = nil },
		"VirtualServices[1]":       func(c *config) { c.VirtualRouters[0].Template.VirtualServices = []string{"a", "a"} },
		"Routes: it is empty":      func(c *config) { c.VirtualRouters[0].Template.Routes = nil },
		"exactly one":              route("all", types.RouteSpec{}),
		"needs a Match":            route("all", types.RouteSpec{HttpRoute: &types.HttpRoute{}}),
		"no listener":              route("all", types.RouteSpec{TcpRoute: &types.TcpRoute{}}),
		"priority":                 route("all", ranked(1001, prefix("/"))),
		"add up to 101":            route("all", prefix("/", to("v1", 100), to("v2", 1))),
		"at least 0":               route("all", prefix("/", to("v1", -1))),
		"start with a slash":       route("all", prefix("api")),
		"reserved":                 route("trafficshift-a-b", prefix("/")),
	} {
		t.Run(says, func(t *testing.T) {
			c := generating("web", "v1")
			spoil(&c)
			_, err := appmesh.New(client, c)
			wantError(t, err, router.ErrInvalid, says)
		})
	}
	_, err := appmesh.New(nil, editing())
	wantError(t, err, router.ErrInvalid, "client")
	_, err = appmesh.Sweep(t.Context(), client, appmesh.Scope{Mesh: mesh}, router.Sweep{})
	wantError(t, err, router.ErrInvalid, "Installation")
}
