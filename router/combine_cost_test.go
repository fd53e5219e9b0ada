package router_test

import (
	"testing"

	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

func TestAStepThroughCombineIsOneWriteForEachMember(t *testing.T) {
	w := scenario.NewWorld(t, scenario.InMemory(), "shop")
	w.Restart(kube.WithClusterCache(w.Server.Cache()))
	var members []router.Member
	for _, m := range scenario.Meshes() {
		w.Create(m.Object("web", m.Rule("", "", "web")))
		members = append(members, router.Member{Name: m.Name, Router: w.Router(m)})
	}
	both, err := router.Combine(members...)
	w.Must(err)
	w.Shift(both, scenario.Hosts(10))
	w.Requests()
	w.Shift(both, scenario.Hosts(20))
	requests := w.Requests()
	w.Check(len(requests) == len(members), "got %v", requests)
}
