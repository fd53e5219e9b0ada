package meshes_test

import (
	"testing"

	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/kubetest"
	"github.com/trafficshift/trafficshift/test/internal/meshes"
)

func simulate(server *kubetest.Server, m *meshes.Mesh) meshsim.Mesh {
	sim := meshsim.Mesh{Ports: m.Ports}
	for _, object := range server.Objects("VirtualService", "") {
		sim.VirtualServices = append(sim.VirtualServices, object.Object)
	}
	for _, object := range server.Objects("DestinationRule", "") {
		sim.DestinationRules = append(sim.DestinationRules, object.Object)
	}
	return sim
}

// make e2e puts the same meshes to istiod, and holds meshsim to its answers.
func TestRandomMeshesInMemory(t *testing.T) {
	const count = 300
	refused := 0
	for number := range count {
		m, server := meshes.Draw(number), kubetest.New()
		cluster, err := kube.Connect(server.Config())
		if err == nil {
			err = server.Apply(m.Manifests)
		}
		if err != nil {
			t.Fatal(err)
		}
		before := simulate(server, m)
		refusal, err := m.Shift(t.Context(), cluster)
		if refusal != nil {
			refused++
			t.Log(refusal)
			continue
		}
		after := simulate(server, m)
		for _, p := range m.Probes() {
			if err == nil {
				err = m.Check(p, before.Route(p.Proxy, p.Host, p.Request), after.Route(p.Proxy, p.Host, p.Request))
			}
		}
		if err != nil {
			t.Errorf("mesh %d: %v\n%+v\n%s", number, err, m.Want, m.Manifests)
		}
	}
	if refused >= count/10 {
		t.Errorf("%d of %d meshes were refused", refused, count)
	}
}
