//go:build e2e && !noistiod

package e2e

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/kubetest"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/test/internal/gen"
	"github.com/trafficshift/trafficshift/test/internal/load"
	"github.com/trafficshift/trafficshift/test/internal/load/xds"
)

const virtualService = `
apiVersion: v1
kind: Service
metadata: {namespace: $NS, name: web}
spec: {selector: {app: web}, ports: [{name: grpc, port: 7070}]}
---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {namespace: $NS, name: web}
spec: {hosts: [web], http: [{route: [{destination: {host: web}}]}]}
`

// throughIstiod starts a rollout under load, and returns how to send it marked calls.
func throughIstiod(t *testing.T, namespace string) (*rollout, *load.Backend, load.Call) {
	istiod, err := sharedIstiod()
	must(t, err)
	r := newRollout(t, namespace, virtualService)
	v1 := deploy(t, namespace, "v1")
	r.router, err = istio.New(r.cluster, istio.Config{
		Owner: r.owner(), Namespace: namespace, Settings: settings(), VirtualServices: []istio.VirtualService{{Name: "web"}},
	})
	must(t, err)
	conn, err := xds.Dial(istiod.XDSAddress, namespace, "web", load.GRPCPort)
	must(t, err)
	t.Cleanup(func() { must(t, conn.Close()) })
	r.start(load.GRPC(conn, nil))
	return r, v1, load.GRPC(conn, map[string]string{"x-canary": "always"})
}

func TestIstioHostRollout(t *testing.T) {
	r, v1, markedCall := throughIstiod(t, "rollout-hosts")
	r.walk(clones, v1, markedCall)
}

func TestIstioSubsetRollout(t *testing.T) {
	r, v1, markedCall := throughIstiod(t, "rollout-subsets")
	r.walk(subsets, v1, markedCall)
}

func TestIstioEmptyStable(t *testing.T) {
	r, v1, markedCall := throughIstiod(t, "empty-stable")
	r.shift(subsets("v1", "", 0))
	deploy(t, r.namespace, "v2")
	r.shift(subsets("v1", "v2", 0, marked()))
	r.expectAll(markedCall, "v2")

	alive := r.load.Counts()
	r.retire(v1)
	var excused load.Counts
	for _, percent := range []float64{50, 80} {
		result, err := r.router.Apply(t.Context(), subsets("v1", "v2", percent))
		if err != nil || !result.Settled || result.Reason != router.ReasonDiverted {
			t.Fatalf("got %+v, %v", result, err)
		}
		if percent == 50 {
			time.Sleep(time.Second) // for that Apply to reach the client
			excused = r.load.Counts().Since(alive)
		}
		r.expect("v2", 100)
	}
	r.shift(subsets("v2", "", 0))
	r.finalize()
	r.expect("v2", 100)
	r.finish(excused)
}

func TestIstiodAdmitsAllThatWeWrite(t *testing.T) {
	istiod, err := sharedIstiod()
	must(t, err)
	admitted, m := 0, scenario.Meshes()[0]
	rapid.Check(t, func(t *rapid.T) {
		w := scenario.NewWorld(t, scenario.InMemory(), "admission")
		w.Scale("v3", 1)
		w.Create(gen.Object(m, gen.DrawRules(t)))
		w.Server.AfterWrite(func(request kubetest.Request) {
			if object := w.Get(request.Kind, request.Name); object != nil && request.Kind != "Service" {
				admitted++
				w.Must(istiod.Admit(t.Context(), jsontree.With(object, kube.Tree{"namespace": w.Namespace, "name": request.Name}, "metadata")))
			}
		})
		subsets := rapid.Bool().Draw(t, "subsets")
		for range 2 {
			if want := gen.DrawTraffic(t, subsets); planned(t, w.Istio(), want) {
				w.Shift(w.Istio(), want)
			}
		}
		w.Finalize(w.Istio())
	})
	if t.Logf("istiod admitted %d objects", admitted); admitted == 0 {
		t.Error("nothing was written")
	}
}

func planned(t *rapid.T, r router.Router, want router.Traffic) bool {
	_, err := r.Plan(t.Context(), want)
	return err == nil
}
