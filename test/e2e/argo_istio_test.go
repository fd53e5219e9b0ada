//go:build e2e && !noargo && !noistiod

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/test/internal/load"
	"github.com/trafficshift/trafficshift/test/internal/load/xds"
)

func TestArgoOnIstioSubsets(t *testing.T) {
	istiod, err := sharedIstiod()
	must(t, err)
	r := startUnderArgo(t, "argo-subsets", virtualService+"---"+fmt.Sprintf(argoRollout, "", "service: web, routes: [{kind: VirtualService, name: web}]"))
	conn, err := xds.Dial(istiod.XDSAddress, r.namespace, "web", load.GRPCPort)
	must(t, err)
	t.Cleanup(func() { must(t, conn.Close()) })
	_, route, _ := strings.Cut(virtualService, "---")
	r.walkUnderArgo(route, load.GRPC(conn, nil), load.GRPC(conn, map[string]string{"x-canary": "always"}))
}
