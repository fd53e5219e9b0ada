package appmesh_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/internal/ptr"

	sdk "github.com/aws/aws-sdk-go-v2/service/appmesh"
	"github.com/aws/aws-sdk-go-v2/service/appmesh/types"

	"github.com/trafficshift/trafficshift/appmesh"
	"github.com/trafficshift/trafficshift/appmesh/appmeshtest"
	"github.com/trafficshift/trafficshift/router"
)

func TestGraphIsCreatedAndDeletedInDependencyOrder(t *testing.T) {
	w := emptyWorld(t)
	config := generating("web", "v1", "unused")
	config.OwnMesh = true
	equal(t, writes(w.during(func() { w.apply(config, only("v1")) })), []string{
		"CreateMesh shop", "CreateVirtualNode v1", "CreateVirtualRouter web", "CreateRoute all", "TagResource v1", "CreateVirtualService web.local",
	})
	for _, name := range w.named("") {
		if len(w.tags(name)) == 0 {
			t.Errorf("%s was not tagged by the call that created it", name)
		}
	}
	equal(t, writes(w.during(func() { w.finalize(config) })), []string{
		"DeleteVirtualService web.local", "TagResource v1", "DeleteRoute all", "DeleteVirtualRouter web", "DeleteVirtualNode v1", "DeleteMesh shop",
	})
}

func TestNewNodeSettlesBeforeItGetsTrafficAndDrainsBeforeItGoes(t *testing.T) {
	w := emptyWorld(t)
	config := generating("web", "v1", "v2", "v3")
	w.apply(config, with(share("v2", 5)))

	equal(t, w.once(config, with(share("v3", 5))).Reason, router.ReasonSettling)
	w.sends(get("/"), "v1=100")
	equal(t, w.named("virtualNode"), []string{"shop/virtualNode/v1", "shop/virtualNode/v2", "shop/virtualNode/v3"})

	w.apply(config, with(share("v3", 5)))
	w.sends(get("/"), "v1=95 v3=5")
	w.apply(config, only("v3"))
	w.sends(get("/"), "v3=100")
	equal(t, w.named("virtualNode"), []string{"shop/virtualNode/v3"})
}

func TestPlanIsWhatApplyThenDoes(t *testing.T) {
	w := emptyWorld(t)
	config := generating("web", "v1", "v2")
	for _, want := range []router.Traffic{with(when("v2", version("canary"))), with(share("v2", 10)), only("v2")} {
		var planned string
		w.writesNothing(func() {
			plan, err := w.router(config).Plan(t.Context(), want)
			w.ok(plan, err)
			planned = plan.String()
		})
		if done := w.apply(config, want).Changes.String(); planned != done || done == "" {
			t.Errorf("planned:\n%s\ndone:\n%s", planned, done)
		}
	}
}

func TestTemplateChangesAreWrittenAndKeepTheSplit(t *testing.T) {
	w := emptyWorld(t)
	config := generating("web", "v1", "v2")
	template := config.VirtualRouters[0].Template
	template.Routes = routes{"all": timed(3, prefix("/"))}
	config.VirtualNodes[1].Template.Backends = []types.Backend{&types.BackendMemberVirtualService{Value: types.VirtualServiceBackend{VirtualServiceName: ptr.To("db.local")}}}
	w.apply(config, with(share("v2", 10)))
	w.AfterWrite(func(appmeshtest.Call) { w.sends(get("/"), "v1=90 v2=10") })

	template.Routes, template.VirtualServices = routes{"all": prefix("/")}, []string{"web.example"}
	config.VirtualNodes[1].Template = nodeSpec("v2", http80)
	config.VirtualNodes[1].Template.ServiceDiscovery = &types.ServiceDiscoveryMemberAwsCloudMap{
		Value: types.AwsCloudMapServiceDiscovery{NamespaceName: ptr.To("shop"), ServiceName: ptr.To("web")},
	}
	w.apply(config, with(share("v2", 10)))
	if node := w.state()["shop/virtualNode/v2"]; w.route("all").HttpRoute.Timeout != nil || strings.Contains(node, "db.local") || !strings.Contains(node, "awsCloudMap") {
		t.Errorf("the timeout or the node is not as the template says: %s", node)
	}
	equal(t, w.named("virtualService"), []string{"shop/virtualService/web.example"})

	template.Routes = routes{"renamed": matching(types.HttpRouteMatch{Prefix: ptr.To("/"), Headers: []types.HttpRouteHeader{}})}
	w.apply(config, with(share("v2", 10)))
	equal(t, w.named("/route/"), []string{"shop/virtualRouter/web/route/renamed"})
}

func TestListenersComeAndGoWithoutAGap(t *testing.T) {
	w := emptyWorld(t)
	config := generating("web", "v1")
	template := config.VirtualRouters[0].Template
	single := *template
	w.apply(config, only("v1"))
	w.AfterWrite(func(appmeshtest.Call) { w.sends(request{Port: 80}, "v1=100") })

	on := func(number int32) types.RouteSpec {
		return matching(types.HttpRouteMatch{Prefix: ptr.To("/"), Port: &number})
	}
	template.Listeners, template.Routes = listeners(http80, port(81, types.PortProtocolHttp)), routes{"all": on(80), "admin": on(81)}
	w.apply(config, only("v1"))
	w.sends(request{Port: 81}, "v1=100")

	*template = single
	w.apply(config, only("v1"))
	equal(t, w.named("/route/"), []string{"shop/virtualRouter/web/route/all"})
}

func TestNodeThatOnlyATemplateNamesIsGenerated(t *testing.T) {
	w := emptyWorld(t)
	config := generating("web", "v1", "v2", "images")
	config.VirtualRouters[0].Template.Routes["images"] = prefix("/images", to("images", 1))
	w.apply(config, with(share("v2", 10)))
	w.sends(get("/images"), "images=100")
	w.finalize(config)
	equal(t, w.named(""), []string{"shop"})
}

func TestHookEditsOnlyWhatIsGenerated(t *testing.T) {
	w := newWorld(t)
	config := editing()
	config.VirtualNodes = generatedNodes("v4")
	config.Hook.VirtualNode = func(_ string, spec *types.VirtualNodeSpec) error {
		spec.Logging = &types.Logging{AccessLog: &types.AccessLogMemberFile{Value: types.FileAccessLog{Path: ptr.To("/dev/stdout")}}}
		return nil
	}
	config.Hook.Route = func(_, _ string, spec *types.RouteSpec) error {
		*spec = timed(42, *spec)
		return nil
	}
	want := with(when("v4", version("canary")))
	w.apply(config, want)
	if state := w.state(); !strings.Contains(state["shop/virtualNode/v4"], "/dev/stdout") || !strings.Contains(state[w.matchRoutes()[0]], `"value":42`) {
		t.Errorf("the hooks left no trace: %v", state)
	}
	if w.route("all").HttpRoute.Timeout != nil || config.VirtualNodes[0].Template.Logging != nil {
		t.Error("a hook changed the user's route or template")
	}

	working := config.Hook
	config.Hook.Route = func(_, _ string, spec *types.RouteSpec) error {
		spec.HttpRoute.Match.Headers = nil
		return nil
	}
	w.refuses(config, want, router.ErrInvalid, "Hook.Route", "match")

	broken := errors.New("broken")
	config.Hook = appmesh.Hook{Route: func(string, string, *types.RouteSpec) error { return broken }}
	w.refuses(config, want, broken, "Hook.Route")
	config.Hook = appmesh.Hook{Route: working.Route, VirtualNode: func(string, *types.VirtualNodeSpec) error { return broken }}
	w.refuses(config, want, broken, "Hook.VirtualNode")
}

func TestNamesakeIsRefusedOrAdoptedAndNeverDeleted(t *testing.T) {
	w := newWorld(t, routes{"theirs": timed(7, prefix("/", to("v1", 100)))})
	w.addService("web.local", byWeb())
	before := w.state()
	config := generating("web", "v1", "v4")
	w.refuses(config, with(share("v4", 10)), router.ErrOwned, "Settings.Adopt")

	config.Settings.Adopt = true
	w.apply(config, with(share("v4", 10)))
	w.sends(get("/"), "v1=90 v4=10")
	w.finalize(config)
	w.isBackTo(before)
}

func TestUsersNodeOrServiceIsNotOverwritten(t *testing.T) {
	w := newWorld(t)
	w.refuses(generating("cart", "v1"), only("v1"), router.ErrOwned, "VirtualNode shop/v1", "Settings.Adopt")

	w.addService("cart.local", byNode("legacy"))
	config := generating("cart")
	w.refuses(config, only("v1"), router.ErrOwned, "VirtualService shop/cart.local", "Settings.Adopt")
	config.Settings.Adopt = true
	w.refuses(config, only("v1"), router.ErrOwned, "its provider is not")
}

func TestNodeThatOthersUseIsNotDeleted(t *testing.T) {
	for name, use := range map[string]func(*world){
		"as a target":   func(w *world) { w.addRouter("theirs", routes{"all": prefix("/", to("v1", 100), to("v4", 0))}) },
		"as a provider": func(w *world) { w.addService("preview.local", byNode("v4")) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			config := editing()
			config.VirtualNodes = generatedNodes("v4")
			w.apply(config, with(share("v4", 10)))
			use(w)
			w.apply(config, only("v1"))
			w.finalize(config)
			equal(t, w.named("v4"), []string{"shop/virtualNode/v4"})
			equal(t, len(w.tags("shop/virtualNode/v4")), 0)
		})
	}
}

func TestRouterThatProvidesAnothersServiceKeepsItsRoutes(t *testing.T) {
	w := emptyWorld(t)
	config := generating("web", "v1")
	w.apply(config, only("v1"))
	w.addService("theirs.local", byWeb())
	_, err := w.router(config).Finalize(t.Context())
	wantError(t, err, router.ErrOwned, "theirs.local", "router.Keep")
	w.finalize(config, router.Keep())
	w.sends(get("/"), "v1=100")
}

func TestRouterDroppedFromTheConfigIsHandedBack(t *testing.T) {
	w := newWorld(t)
	w.addRouter("admin", routes{"all": prefix("/", to("v1", 100))})
	config := editing()
	config.VirtualRouters = append(config.VirtualRouters, appmesh.VirtualRouter{Name: "admin"})
	w.apply(config, with(share("v2", 10)))
	equal(t, w.where("admin", get("/")), "v1=90 v2=10")
	w.apply(editing(), with(share("v2", 10)))
	equal(t, w.where("admin", get("/")), "v1=100")
	equal(t, len(w.tags("shop/virtualRouter/admin")), 0)
}

func TestMissingMeshIsCreatedOnlyOnRequest(t *testing.T) {
	config := generating("web", "v1")
	config.MeshTemplate = nil
	emptyWorld(t).refuses(config, only("v1"), router.ErrNoRoute, "Mesh shop", "MeshTemplate")
}

func TestMeshIsDeletedOnlyIfMadeOwnedAndEmpty(t *testing.T) {
	gateway := func(w *world) {
		w.ok(w.client.CreateVirtualGateway(t.Context(), &sdk.CreateVirtualGatewayInput{
			MeshName: ptr.To(mesh), VirtualGatewayName: ptr.To("edge"), Spec: &types.VirtualGatewaySpec{Listeners: []types.VirtualGatewayListener{
				{PortMapping: &types.VirtualGatewayPortMapping{Port: ptr.To(int32(80)), Protocol: types.VirtualGatewayPortProtocolHttp}},
			}},
		}))
	}
	nothing := func(*world) {}
	for name, c := range map[string]struct {
		own            bool
		before, during func(*world)
		left           string
	}{
		"shared by default": {false, nothing, nothing, "[shop]"},
		"owned":             {true, nothing, nothing, "[]"},
		"there before us":   {true, (*world).addMesh, nothing, "[shop]"},
		"holding a node":    {true, nothing, func(w *world) { w.addNodes("ecs") }, "[shop shop/virtualNode/ecs]"},
		"holding a gateway": {true, nothing, gateway, "[shop shop/virtualGateway/edge]"},
	} {
		t.Run(name, func(t *testing.T) {
			w := emptyWorld(t)
			config := generating("web", "v1")
			config.OwnMesh = c.own
			c.before(w)
			w.apply(config, only("v1"))
			c.during(w)
			w.finalize(config)
			equal(t, fmt.Sprint(w.named("")), c.left)
			if c.left != "[]" {
				equal(t, len(w.tags(mesh)), 0)
			}
		})
	}
}
