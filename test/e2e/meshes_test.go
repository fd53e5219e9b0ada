//go:build e2e && !noistiod

package e2e

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/test/internal/envoy"
	"github.com/trafficshift/trafficshift/test/internal/meshes"
)

// judge asks istiod where probes go.
type judge struct {
	*testing.T
	conn *grpc.ClientConn
}

func (j judge) list(kind kube.Kind) (objects []map[string]any) {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(kind.GroupVersionKind)
	must(j.T, cp.Client.List(j.Context(), list))
	for _, item := range list.Items {
		objects = append(objects, item.Object)
	}
	return objects
}

// outcomes returns istiod's answer to each probe of each mesh. istiod does not say when it has caught
// up, so it is asked until it agrees with meshsim, and a disagreement that lasts fails the test.
func (j judge) outcomes(batch []*meshes.Mesh) (all [][]meshsim.Outcome) {
	sim := meshsim.Mesh{VirtualServices: j.list(istio.Kinds()[0]), DestinationRules: j.list(istio.Kinds()[1])}
	var disagreement string
	for range 4 {
		time.Sleep(time.Second)
		configs := map[string]*envoy.Config{}
		all, disagreement = make([][]meshsim.Outcome, len(batch)), ""
		for i, m := range batch {
			sim.Ports = m.Ports
			for _, p := range m.Probes() {
				key := fmt.Sprint(p.Proxy)
				if configs[key] == nil {
					var err error
					configs[key], err = envoy.Fetch(j.Context(), j.conn, p.Proxy, p.Request.Port)
					must(j.T, err)
				}
				outcome := configs[key].Route(p.Host, p.Request)
				if got, want := meshes.Spell(sim.Route(p.Proxy, p.Host, p.Request)), meshes.Spell(outcome); got != want {
					disagreement = fmt.Sprintf("%+v\nmeshsim: %s\n istiod: %s\n%s", p, got, want, m.Manifests)
				}
				all[i] = append(all[i], outcome)
			}
		}
		if disagreement == "" {
			return all
		}
	}
	j.Error(disagreement)
	return all
}

func inParallel(batch []*meshes.Mesh, do func(int, *meshes.Mesh)) {
	var group sync.WaitGroup
	for i, m := range batch {
		group.Go(func() { do(i, m) })
	}
	group.Wait()
}

// run creates, shifts, judges and removes some meshes, and returns how many were refused.
func (j judge) run(cluster *kube.Cluster, batch []*meshes.Mesh) (refused int) {
	errs, refusals := make([]error, len(batch)), make([]error, len(batch))
	inParallel(batch, func(i int, m *meshes.Mesh) { errs[i] = cp.Apply(j.Context(), m.Manifests) })
	for _, err := range errs {
		must(j.T, err)
	}
	before := j.outcomes(batch)
	inParallel(batch, func(i int, m *meshes.Mesh) { refusals[i], errs[i] = m.Shift(j.Context(), cluster) })
	after := j.outcomes(batch)
	for i, m := range batch {
		if refusals[i] != nil {
			refused++
			j.Log(refusals[i])
			continue
		}
		for at, p := range m.Probes() {
			if errs[i] == nil {
				errs[i] = m.Check(p, before[i][at], after[i][at])
			}
		}
		if errs[i] != nil {
			j.Errorf("%v\n%+v\n%s", errs[i], m.Want, m.Manifests)
		}
	}
	// What is left would make each proxy's configuration ever larger.
	j.clear(meshes.Root)
	j.clear(meshes.Client)
	j.clear(meshes.Edge)
	inParallel(batch, func(_ int, m *meshes.Mesh) { j.clear(m.ID) })
	return refused
}

func (j judge) clear(namespace string) {
	for _, kind := range append(istio.Kinds(), kube.WorkloadKinds()[0]) {
		object := &unstructured.Unstructured{}
		object.SetGroupVersionKind(kind.GroupVersionKind)
		if err := cp.Client.DeleteAllOf(j.Context(), object, client.InNamespace(namespace)); err != nil {
			j.Error(err)
		}
	}
}

func TestRandomMeshesOnIstiod(t *testing.T) {
	const count, batchSize = 300, 20
	istiod, err := sharedIstiod()
	must(t, err)
	conn, err := grpc.NewClient(istiod.XDSAddress, grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	defer conn.Close()
	cluster, err := kube.Connect(cp.Config)
	must(t, err)
	must(t, cp.Apply(t.Context(), meshes.Gateways))
	refused := 0
	for first := 0; first < count && !t.Failed(); first += batchSize {
		batch := make([]*meshes.Mesh, batchSize)
		for i := range batch {
			batch[i] = meshes.Draw(first + i)
		}
		refused += judge{t, conn}.run(cluster, batch)
	}
	if t.Logf("%d meshes were shifted, and %d refused", count-refused, refused); refused >= count/10 {
		t.Error("a refusal must be the exception")
	}
}
