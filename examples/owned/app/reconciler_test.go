package app

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trafficshift/trafficshift/owned"
	"github.com/trafficshift/trafficshift/owned/ownedtest"
	"github.com/trafficshift/trafficshift/router"
)

func TestAnAppOutlivesItsObjects(t *testing.T) {
	scheme := runtime.NewScheme()
	AddToScheme(scheme)
	web := &App{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}, Spec: Spec{Image: "web:v1"}}
	c, set := fake.NewClientBuilder().WithScheme(scheme).WithObjects(web).Build(), &ownedtest.Set{}
	r := reconcile.AsReconciler(c, &reconciler{client: c, setOf: func(*App) (owned.Set, error) { return set, nil }})
	run := func() error {
		_, err := r.Reconcile(t.Context(), reconcile.Request{NamespacedName: client.ObjectKeyFromObject(web)})
		return err
	}
	isGone := func() bool { return apierrors.IsNotFound(c.Get(t.Context(), client.ObjectKeyFromObject(web), &App{})) }

	if err := run(); err != nil || set.Get("Deployment", "", "web") != nil {
		t.Fatalf("the finalizer has to come first: %v", err)
	}
	if err := run(); err != nil || set.Get("Deployment", "", "web").(*appsv1.Deployment).Spec.Template.Spec.Containers[0].Image != "web:v1" {
		t.Fatalf("no Deployment of the image: %v", err)
	}
	if err := c.Delete(t.Context(), web); err != nil {
		t.Fatal(err)
	}
	if set.Err = router.ErrRetry; run() == nil || isGone() {
		t.Fatal("the App went while its cluster could not be reached")
	}
	if set.Err = nil; run() != nil || !isGone() || set.Get("Service", "", "web") != nil {
		t.Fatal("the App or its Service is still there")
	}
}
