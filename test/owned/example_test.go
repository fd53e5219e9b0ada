package owned_test

import (
	"errors"
	"os"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/trafficshift/trafficshift/examples/owned/app"
)

func TestTheExampleOperatorWithItsOwnRights(t *testing.T) {
	here := newWorld(t, home)
	there := &world{T: t, cp: remote, ns: here.ns}
	role, err := os.ReadFile("../../examples/owned/rbac.yaml")
	here.must(err)
	for _, w := range []*world{here, there} {
		w.must(w.cp.Apply(t.Context(), string(role)+`---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: app-operator},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: app-operator}, subjects: [{kind: User, name: app-operator}]}`))
		w.config, err = w.cp.ConfigFor("app-operator")
		w.must(err)
	}
	kinds := runtime.NewScheme()
	here.must(scheme.AddToScheme(kinds))
	app.AddToScheme(kinds)
	mgr, err := manager.New(here.config, manager.Options{Scheme: kinds, Metrics: metricsserver.Options{BindAddress: "0"}})
	here.must(err)
	other, err := cluster.New(there.config)
	here.must(errors.Join(err, mgr.Add(other), app.Setup(t.Context(), mgr, other)))
	go func() { _ = mgr.Start(t.Context()) }()
	admin, err := client.New(home.Config, client.Options{Scheme: kinds})
	here.must(err)

	for _, w := range []*world{here, there} {
		var apps []*app.App
		for _, name := range []string{"a", "b"} {
			apps = append(apps, &app.App{ObjectMeta: metav1.ObjectMeta{Namespace: w.ns, Name: name}, Spec: app.Spec{Image: "v1", Remote: w == there}})
			w.must(admin.Create(t.Context(), apps[len(apps)-1]))
		}
		lists := func(count int) bool {
			directory := get[corev1.ConfigMap](w, "directory")
			return directory == nil && count == 0 || directory != nil && len(directory.Data) == count && count > 0
		}
		w.eventually("both are listed", func() bool {
			return lists(2) && get[corev1.Service](w, "b") != nil && get[appsv1.Deployment](w, "b") != nil
		})
		w.must(w.cp.Client.Delete(t.Context(), get[corev1.Service](w, "b")))
		w.eventually("an event has brought the Service back", func() bool { return get[corev1.Service](w, "b") != nil })
		edited := get[appsv1.Deployment](w, "b")
		edited.Spec.Template.Spec.Containers[0].Image = "drift"
		w.update(edited)
		w.eventually("and the image", func() bool { return get[appsv1.Deployment](w, "b").Spec.Template.Spec.Containers[0].Image == "v1" })
		for i, one := range apps {
			w.must(admin.Delete(t.Context(), one))
			w.eventually("it is gone, with its objects", func() bool {
				return admin.Get(t.Context(), client.ObjectKeyFromObject(one), &app.App{}) != nil && lists(1-i) && get[appsv1.Deployment](w, one.Name) == nil
			})
		}
	}
}
