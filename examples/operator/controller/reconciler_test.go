package controller

import (
	"fmt"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trafficshift/trafficshift/ctrlkit/ctrlkittest"
	"github.com/trafficshift/trafficshift/examples/operator/api/v1alpha1"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
)

const shop = `
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}, spec: {selector: {app: web}, ports: [{port: 80}]}}
---
{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: web, namespace: shop},
  spec: {parentRefs: [{name: edge}], rules: [{backendRefs: [{name: web, port: 80, weight: 1}]}]}}
`

// A real router writes to the reconciler's own fake client.
func TestAReleaseWaitsForItsPodsAndIsHandedBack(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	pod := func(version string) client.Object {
		return ctrlkittest.ReadyPod("shop", version, map[string]string{"app": "web", "version": version})
	}
	rollout := &v1alpha1.Rollout{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "1"},
		Spec: v1alpha1.Spec{
			Provider: v1alpha1.GatewayAPI, Route: "web", Service: "web", RevisionLabel: "version", Revision: "v1", Steps: []v1alpha1.Step{{Percent: 25}},
		},
	}
	key, objects := client.ObjectKeyFromObject(rollout), ctrlkittest.Objects(t, shop)
	c := fake.NewClientBuilder().WithScheme(NewScheme()).WithStatusSubresource(rollout).WithObjects(append(objects, rollout, pod("v1"))...).Build()
	r := &reconciler{client: c, events: &events.FakeRecorder{}, options: Options{Settle: -1}, clusters: map[string]*kube.Cluster{"": ctrlkittest.Cluster(t, c)}}

	expect := func(want string) {
		t.Helper()
		for range 3 { // Each write of the Rollout would wake the reconciler again.
			_, err := r.Reconcile(t.Context(), reconcile.Request{NamespacedName: key})
			must(err)
		}
		got := "gone"
		if err := c.Get(t.Context(), key, rollout); !apierrors.IsNotFound(err) {
			must(err)
			got = fmt.Sprint(rollout.Status.Phase, " ", rollout.Status.Conditions[0].Reason)
		}
		route := objects[1].(*unstructured.Unstructured)
		must(c.Get(t.Context(), key, route))
		for _, backend := range jsontree.List(jsontree.List(route.Object, "spec", "rules")[0], "backendRefs") {
			if weight := jsontree.Get(backend, "weight"); weight != int64(0) {
				got += fmt.Sprint(", ", jsontree.String(backend, "name"), "=", weight)
			}
		}
		if got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	expect("Stable Done, web=1")

	rollout.Spec.Revision = "v2"
	must(c.Update(t.Context(), rollout))
	expect("Progressing NotReady, web=1")

	must(c.Create(t.Context(), pod("v2")))
	expect("Paused Done, web=75, web-canary=25")

	must(c.Delete(t.Context(), rollout))
	expect("gone, web=1")
}
