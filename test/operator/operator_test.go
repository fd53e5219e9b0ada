package operator_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trafficshift/trafficshift/examples/operator/api/v1alpha1"
	"github.com/trafficshift/trafficshift/test/internal/testbed"
)

// TestRelease takes an app on each provider, in each cluster, through the same life. They go in
// lockstep, so that they share their waits and one restart.
func TestRelease(t *testing.T) {
	o := startOperator(t)
	var apps []*app
	for name, cluster := range map[string]*testbed.ControlPlane{"home": home, "remote": remote} {
		for _, provider := range []v1alpha1.Provider{v1alpha1.Istio, v1alpha1.GatewayAPI} {
			apps = append(apps, newApp(t, strings.ToLower(name+"-"+string(provider)), cluster, provider))
		}
	}
	each := func(do func(*app)) {
		t.Helper()
		for _, a := range apps {
			do(a)
		}
	}
	expect := func(status, traffic string) {
		t.Helper()
		each(func(a *app) { t.Helper(); a.expect(status, traffic) })
	}
	expect("Stable v1 step 0: Done", "v1=100")

	t.Log("A release waits for its pods, and then reaches its first step.")
	each(func(a *app) { a.set(`{"revision": "v2"}`) })
	expect("Progressing v1 step 0: NotReady", "v1=100")
	each(func(a *app) { a.scale("v2", 1) })
	expect("Paused v1 step 0: Done", "v1=100")
	each(func(a *app) {
		if got := a.traffic(map[string]string{"x-canary": "true"}); got != "v2=100" {
			t.Errorf("%s: requests with the header go to %s", a.namespace, got)
		}
	})

	t.Log("A pause runs out.")
	each(func(a *app) { a.setPause(0, 3) })
	expect("Paused v1 step 1: Done", "v1=90 v2=10")

	t.Log("A new process keeps the step and its pause, and repairs what happened while none ran.")
	o.stop()
	reached := apps[0].rollout().Status.StepReachedAt
	each(func(a *app) { a.set(`{"paused": true}`) })
	for _, a := range apps[1:] {
		a.applyRoute()
	}
	o.start()
	expect("Paused v1 step 1: Done", "v1=90 v2=10")
	if now := apps[0].rollout().Status.StepReachedAt; reached == nil || !reached.Equal(now) {
		t.Errorf("the pause began at %v, and after the restart at %v", reached, now)
	}

	t.Log("A paused release stays at its step, and reconciles from the cache.")
	each(func(a *app) { a.setPause(1, 0) })
	expect("Paused v1 step 1: Done", "v1=90 v2=10")
	checkReadsFromCache(t, o, apps)

	// From here on no Rollout is waiting to be requeued, so only a watch can wake one.
	each(func(a *app) { a.set(`{"paused": false}`) })
	expect("Paused v1 step 3: Done", "v1=50 v2=50")

	t.Log("Weights that were edited, and a route that was replaced whole, are repaired.")
	for _, drift := range []func(*app){(*app).editWeight, (*app).applyRoute} {
		each(drift)
		each(func(a *app) {
			eventually(t, a.namespace+": traffic", "v1=50 v2=50", func() string { return a.traffic(nil) })
		})
		expect("Paused v1 step 3: Done", "v1=50 v2=50")
	}
	each(func(a *app) { a.awaitEvent("Drift") })
	if o.metric("rollout_router_drift_total", "HTTPRoute") < 2 || o.metric("rollout_router_drift_total", "VirtualService") < 2 {
		t.Error("drift is missing from the metrics")
	}
	each(func(a *app) {
		eventually(t, a.namespace+": the gauge", 50, func() float64 { return o.metric("rollout_canary_percent", a.namespace) })
	})

	t.Log("A canary that loses its endpoints loses its share, until they are back.")
	each(func(a *app) { a.scale("v2", 0) })
	expect("Progressing v1 step 3: Diverted", "v1=100")
	each(func(a *app) { a.awaitEvent("Diverted"); a.scale("v2", 1) })
	expect("Paused v1 step 3: Done", "v1=50 v2=50")

	t.Log("Abort.")
	each(func(a *app) { a.set(`{"abort": "v2"}`) })
	expect("Aborted v1 step 0: Done", "v1=100")

	t.Log("The next revision is not aborted, and is promoted from its first step.")
	each(func(a *app) {
		a.scale("v2", 0)
		a.scale("v3", 1)
		a.setPause(0, 600)
		a.set(`{"revision": "v3"}`)
	})
	expect("Paused v1 step 0: Done", "v1=100")
	each(func(a *app) { a.set(`{"promote": "v3"}`) })
	expect("Stable v3 step 0: Done", "v3=100")

	t.Log("A release promotes itself.")
	each(func(a *app) {
		a.scale("v1", 0)
		a.scale("v4", 1)
		a.set(`{"revision": "v4", "autoPromote": true, "steps": [{"percent": 0.5}]}`)
	})
	expect("Stable v4 step 0: Done", "v4=100")

	t.Log("Deletion in mid-release hands everything back.")
	each(func(a *app) { a.set(`{"revision": "v3", "autoPromote": false, "promote": null}`) })
	expect("Paused v4 step 1: Done", "v3=0.5 v4=99.5")
	each((*app).delete)
	each(func(a *app) {
		a.expectHandedBack()
		eventually(t, a.namespace+": the gauge", 0, func() float64 { return o.metric("rollout_canary_percent", a.namespace) })
	})
	if o.metric("rollout_router_call_seconds", "Finalize") == 0 || o.metric("rollout_router_writes_total", "delete") == 0 {
		t.Error("Finalize or its deletions are missing from the metrics")
	}
	o.audit.checkEveryRightWasUsed(t)
}

// checkReadsFromCache wakes each Rollout until a round costs no request but the status update.
// Earlier rounds may read live, while the cache catches up with the operator's writes.
func checkReadsFromCache(t *testing.T, o *operator, apps []*app) {
	t.Helper()
	seconds := 0
	eventually(t, "requests of a reconcile that changes nothing", "", func() string {
		before := o.audit.requests()
		seconds++
		for _, a := range apps {
			a.setPause(0, seconds) // of a step that has passed
			a.await("Paused v1 step 1: Done")
		}
		after := o.audit.requests()
		status := right{"update", v1alpha1.GroupVersion.Group, "rollouts/status"}
		after[status] = before[status]
		return cmp.Diff(before, after, cmp.AllowUnexported(right{}))
	})
}

func TestKeepRouting(t *testing.T) {
	startOperator(t)
	a := newApp(t, "keep", home, v1alpha1.Istio)
	a.await("Stable v1 step 0: Done")
	a.scale("v2", 1)
	a.set(`{"revision": "v2", "steps": [{"percent": 20}], "keepRouting": true}`)
	a.await("Paused v1 step 1: Done")
	a.delete()
	a.awaitGone()
	if got := a.traffic(nil); got != "v1=80 v2=20" {
		t.Errorf("traffic is %s", got)
	}
}

func TestMistakesAreReported(t *testing.T) {
	startOperator(t)
	a := newApp(t, "mistakes", home, v1alpha1.Istio)
	a.await("Stable v1 step 0: Done")

	a.set(`{"route": "typo"}`)
	a.await("Stable v1 step 0: NoRoute")
	a.awaitEvent("NoRoute")
	a.set(`{"route": "web", "revision": "v2", "steps": [{"percent": 0.001}]}`)
	a.await("Progressing v1 step 0: Unsupported")

	moved := a.rollout()
	moved.Spec.Cluster = "east"
	if err := a.rollouts.Update(t.Context(), moved); !apierrors.IsInvalid(err) {
		t.Errorf("moving a Rollout to another cluster: %v", err)
	}
	a.delete()
	a.expectHandedBack()

	lost := &v1alpha1.Rollout{Spec: moved.Spec}
	lost.Namespace, lost.Name, lost.Spec.Cluster = a.namespace, "web", "nowhere"
	must(t, a.rollouts.Create(t.Context(), lost))
	a.await("  step 0: Invalid")
	a.delete()
	a.awaitGone()
}

func TestAKindThatIsInstalledLaterIsWatched(t *testing.T) {
	crd := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}}
	crd.SetName("httproutes.gateway.networking.k8s.io")
	must(t, remote.Client.Delete(t.Context(), crd))
	eventually(t, "the CRD is gone", true, func() bool {
		return apierrors.IsNotFound(remote.Client.Get(t.Context(), client.ObjectKeyFromObject(crd), crd))
	})
	startOperator(t)
	must(t, remote.UpgradeCRDs(t.Context()))

	a := newApp(t, "late", remote, v1alpha1.GatewayAPI)
	a.await("Stable v1 step 0: Done")
	a.scale("v2", 1)
	a.set(`{"revision": "v2", "steps": [{"percent": 20}]}`)
	a.expect("Paused v1 step 1: Done", "v1=80 v2=20")
	a.scale("v2", 0)
	a.expect("Progressing v1 step 1: Diverted", "v1=100")
	a.delete()
	a.expectHandedBack()
}
