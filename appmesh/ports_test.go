package appmesh_test

import (
	"os"
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/internal/ptr"

	sdk "github.com/aws/aws-sdk-go-v2/service/appmesh"
	"github.com/aws/aws-sdk-go-v2/service/appmesh/types"

	"github.com/trafficshift/trafficshift/appmesh"
	"github.com/trafficshift/trafficshift/router"
)

func toPort(node string, number int32) types.WeightedTarget {
	return types.WeightedTarget{VirtualNode: &node, Weight: 100, Port: &number}
}

func TestACanaryIsReachedOnItsOwnPort(t *testing.T) {
	w := emptyWorld(t)
	w.addMesh()
	w.addNode("v1", port(8080, types.PortProtocolHttp))
	w.addNode("v2", port(8081, types.PortProtocolHttp))
	w.addNode("v3", port(8082, types.PortProtocolHttp), port(8083, types.PortProtocolHttp))
	w.addRouter("web", routes{"all": prefix("/", toPort("v1", 8080))})
	before := w.state()
	w.refuses(editing(), with(share("v3", 10)), router.ErrInvalid, "8082", "Port")
	w.apply(editing(), with(share("v2", 10)))
	w.sends(get("/"), "v1:8080=90 v2:8081=10")
	w.apply(editing(), with(router.Canary{Service: "v3", Port: 8083, Percent: 10}))
	w.sends(get("/"), "v1:8080=90 v3:8083=10")
	w.finalize(editing())
	w.isBackTo(before)
}

func TestGeneratedResourcesGainAListenerAndLoseItAgain(t *testing.T) {
	w, one, two := emptyWorld(t), generating("web", "v1", "v2"), generating("web")
	ports := []types.PortMapping{http80, port(81, types.PortProtocolHttp)}
	for _, name := range []string{"v1", "v2"} {
		two.VirtualNodes = append(two.VirtualNodes, appmesh.VirtualNode{Name: name, Template: nodeSpec(name, ports...)})
	}
	two.VirtualRouters[0].Template.Listeners = listeners(ports...)
	two.VirtualRouters[0].Template.Routes = routes{
		"all":   matching(types.HttpRouteMatch{Prefix: ptr.To("/"), Port: ptr.To(int32(80))}, toPort("v1", 80)),
		"admin": matching(types.HttpRouteMatch{Prefix: ptr.To("/"), Port: ptr.To(int32(81))}, toPort("v1", 81)),
	}
	want := with(share("v2", 10))
	w.apply(one, want)
	w.apply(two, want)
	w.sends(request{Port: 81, Path: "/"}, "v1:81=90 v2:81=10")
	w.apply(one, want)
	w.sends(get("/"), "v1=90 v2=10")
}

func TestAHealthCheckWithoutAPortIsNotWrittenAgain(t *testing.T) {
	w, config := emptyWorld(t), generating("web", "v1")
	config.VirtualNodes[0].Template.Listeners[0].HealthCheck = &types.HealthCheckPolicy{
		Protocol: types.PortProtocolHttp, HealthyThreshold: ptr.To(int32(2)), UnhealthyThreshold: ptr.To(int32(2)), IntervalMillis: ptr.To(int64(5000)), TimeoutMillis: ptr.To(int64(2000)),
	}
	w.apply(config, only("v1"))
	stored, err := w.client.DescribeVirtualNode(t.Context(), &sdk.DescribeVirtualNodeInput{MeshName: ptr.To(mesh), VirtualNodeName: ptr.To("v1")})
	w.ok(stored, err)
	if got := stored.VirtualNode.Spec.Listeners[0].HealthCheck.Port; got == nil || *got != 80 {
		t.Fatalf("the emulator does not fill the port in, as AWS does: %v", got)
	}
	w.writesNothing(func() { w.once(config, only("v1")) })
}

func TestWeightsThatSumToMoreThanAHundredAreShifted(t *testing.T) {
	w := newWorld(t, routes{"all": prefix("/", to("v1", 100), to("legacy", 100))})
	before := w.state()
	w.apply(editing(), with(share("v2", 10)))
	w.sends(get("/"), "legacy=50 v1=45 v2=5")
	w.finalize(editing())
	w.isBackTo(before)
}

// AWS creates its service-linked role with an account's first mesh, in the name of the caller.
func TestTheDocumentedPolicyAllowsAnAccountsFirstMesh(t *testing.T) {
	page, err := os.ReadFile("../docs/appmesh.md")
	if err != nil || !strings.Contains(string(page), `"Action": "iam:CreateServiceLinkedRole"`) {
		t.Errorf("the policy lacks iam:CreateServiceLinkedRole: %v", err)
	}
}
