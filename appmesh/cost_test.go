package appmesh_test

import (
	"fmt"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/appmesh/types"

	"github.com/trafficshift/trafficshift/router"
)

// rolloutCalls counts the calls of a generated rollout, and then those of its Finalize, among other applications.
func rolloutCalls(t *testing.T, others int) (rollout, finalize int) {
	w := emptyWorld(t)
	w.addMesh()
	for i := range others {
		name := fmt.Sprint("other-", i)
		w.addNodes(name)
		w.addRouter(name, routes{"all": prefix("/", to(name, 100))})
		w.addService(name+".local", &types.VirtualServiceProviderMemberVirtualRouter{Value: types.VirtualRouterServiceProvider{VirtualRouterName: &name}})
	}
	config := generating("web", "v1", "v2")
	rollout = len(w.during(func() {
		for _, want := range []router.Traffic{with(share("v2", 10)), with(share("v2", 50)), with(share("v2", 100)), only("v2")} {
			w.apply(config, want)
		}
	}))
	return rollout, len(w.during(func() { w.finalize(config) }))
}

func TestCallsOfAGeneratedRolloutDoNotFollowTheMesh(t *testing.T) {
	alone, finalizeAlone := rolloutCalls(t, 0)
	among, finalizeAmong := rolloutCalls(t, 190)
	t.Logf("a rollout takes %d calls alone, and %d among 190 applications; Finalize takes %d and %d", alone, among, finalizeAlone, finalizeAmong)
	if among > 2*alone {
		t.Error("that is more than twice as many")
	}
}

func TestANodeThatAStrangerRoutesToIsTriedOnlyOnce(t *testing.T) {
	w, config := emptyWorld(t), generating("web", "v1", "v2")
	w.apply(config, with(share("v2", 10)))
	w.addRouter("preview", routes{"all": prefix("/", to("v2", 100))})
	w.apply(config, only("v1"))
	equal(t, writes(w.during(func() { w.once(config, only("v1")) })), nil)
}
