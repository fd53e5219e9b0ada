//go:build e2e && !noargo && !noistiod

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc"

	"github.com/trafficshift/trafficshift/test/internal/load"
	"github.com/trafficshift/trafficshift/test/internal/load/xds"
)

// onSubsets returns a Rollout, and the connection to send its requests on.
func onSubsets(t *testing.T, namespace, rollout string) (underArgo, grpc.ClientConnInterface) {
	istiod, err := sharedIstiod()
	must(t, err)
	r := startUnderArgo(t, namespace, virtualService+"---"+rollout)
	conn, err := xds.Dial(istiod.XDSAddress, r.namespace, "web", load.GRPCPort)
	must(t, err)
	t.Cleanup(func() { must(t, conn.Close()) })
	return r, conn
}

const subsetSettings = "service: web, routes: [{kind: VirtualService, name: web}]"

func TestArgoOnIstioSubsets(t *testing.T) {
	r, conn := onSubsets(t, "argo-subsets", fmt.Sprintf(argoRollout, "", subsetSettings))
	_, route, _ := strings.Cut(virtualService, "---")
	r.walkUnderArgo(route, load.GRPC(conn, nil), load.GRPC(conn, map[string]string{"x-canary": "always"}))
}

// Stable has no pods at 100%, so each way back needs Argo and the plugin to take turns.
func TestArgoWithDynamicStableScale(t *testing.T) {
	// With an abortScaleDownDelaySeconds too, Argo itself would stop halfway through the abort.
	rollout := strings.NewReplacer("scaleDownDelaySeconds: 1, abortScaleDownDelaySeconds: 1,", "", "setWeight: 25", "setWeight: 100").Replace(
		fmt.Sprintf(argoRollout, "dynamicStableScale: true,", subsetSettings))
	r, conn := onSubsets(t, "argo-dynamic", rollout)
	r.start(load.GRPC(conn, nil))
	for i, goBack := range []func(){func() { r.release("v1") }, func() { r.tell(abort) }} {
		version := fmt.Sprint("v", i+2)
		r.release(version)
		r.await("Paused", 1)
		r.awaitNoPods("v1")
		r.expect(version, 100)
		goBack()
		r.awaitNoPods(version)
		r.expect("v1", 100)
	}
	r.finish(load.Counts{})
}
