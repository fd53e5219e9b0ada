package manual

import (
	"testing"

	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/router"
)

func duringTheMove(onNginx, onGateway router.Router) (router.Router, error) {
	return router.Combine(router.Member{Name: "nginx", Router: onNginx}, router.Member{Name: "gateway", Router: onGateway})
}

func TestTheMoveFromNginxInMidRollout(t *testing.T) {
	w, gateway := scenario.NewWorld(t, scenario.InMemory(), "shop"), scenario.Meshes()[1]
	w.Create(scenario.Ingress("web", "", "shop/=shared"))
	w.Shift(w.Router(scenario.Nginx()), scenario.Clones("v1", "v2", 10))
	w.Create(gateway.Object("web", gateway.Rule("", "", "shared")))
	both, err := duringTheMove(w.Router(scenario.Nginx()), w.Router(gateway))
	w.Must(err)
	w.Shift(both, scenario.Clones("v1", "v2", 30))
	w.Expect("v1=70 v2=30")
	got := meshsim.Nginx(w.List("Ingress"), meshsim.Request{Host: "shop"}).Destinations
	w.Check(len(got) == 2 && got[1].Percent == 30, "nginx sends %v", got)

	w.Finalize(w.Router(scenario.Nginx()))
	w.Expect("v1=70 v2=30")
	w.Check(len(w.List("Ingress")) == 1, "the canary Ingress is left")
}
