package main

import (
	_ "embed"
	"fmt"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/trafficshift/trafficshift/ctrlkit/ctrlkittest"
	"github.com/trafficshift/trafficshift/router/routertest"
)

var (
	//go:embed shop.yaml
	shopYAML string
	//go:embed split.yaml
	splitYAML string
)

func TestSplit(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	scheme, err := newScheme()
	must(err)
	must(gatewayv1.Install(scheme))

	split := ctrlkittest.Objects(t, splitYAML)[0]
	split.SetUID("1") // A fake client gives out none, and an owner needs one.
	stablePod := ctrlkittest.ReadyPod("shop", "old", map[string]string{"app": "web", "version": "v1"})
	canaryPod := ctrlkittest.ReadyPod("shop", "new", map[string]string{"app": "web", "version": "v2"})
	c := fake.NewClientBuilder().WithScheme(scheme).WithStatusSubresource(&Split{}).
		WithObjects(ctrlkittest.Objects(t, shopYAML)...).WithObjects(split, stablePod).Build()
	clock := &routertest.Clock{}
	r := &reconciler{client: c, cluster: ctrlkittest.Cluster(t, c), clock: clock}

	// expect reconciles until the waits are over, and checks the condition and the route.
	key := client.ObjectKeyFromObject(split)
	expect := func(want string) {
		t.Helper()
		for range 3 {
			_, err := r.Reconcile(t.Context(), reconcile.Request{NamespacedName: key})
			must(err)
			clock.Advance(time.Minute)
		}
		got, stored, route := "gone", &Split{}, &gatewayv1.HTTPRoute{}
		if c.Get(t.Context(), key, stored) == nil {
			got = stored.Status.Conditions[0].Reason
		}
		must(c.Get(t.Context(), key, route))
		for _, backend := range route.Spec.Rules[0].BackendRefs {
			got += fmt.Sprintf(" %s=%d", backend.Name, *backend.Weight)
		}
		if got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}

	expect("NotReady web=1")

	must(c.Create(t.Context(), canaryPod))
	expect("Done web=90 web-canary=10")

	must(c.Delete(t.Context(), canaryPod))
	expect("Diverted web=1")

	must(c.Delete(t.Context(), split))
	expect("gone web=1")
}
