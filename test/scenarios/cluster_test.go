package scenarios

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"

	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/test/internal/testbed"
)

func TestRemoteMesh(t *testing.T) {
	remote, err := testbed.Start(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := remote.Stop(); err != nil {
			t.Error(err)
		}
	})
	home, mesh := scenario.NewWorld(t, cp.Platform(), "remote"), scenario.NewWorld(t, remote.Platform(), "remote")
	home.CreateOwner()
	mesh.CreateOwner() // a namesake, which proves nothing
	mesh.Owner = home.Owner
	before := mesh.Snapshot()
	r := mesh.Istio(mesh.Template("spec: {hosts: [shared]}"), func(c *istio.Config) { c.Workloads = home.Cluster })

	home.Scale("v2", 0)
	mesh.Try(r, scenario.Subsets("v1", "v2", 10), router.ReasonNotReady)
	home.Scale("v2", 1)
	mesh.Shift(r, scenario.Subsets("v1", "v2", 10))

	mesh.Create(fmt.Sprintf(`{apiVersion: networking.istio.io/v1, kind: DestinationRule, spec: {host: control}, metadata: {name: control, namespace: $NS,
  ownerReferences: [{apiVersion: acme.io/v1, kind: Rollout, name: web, uid: %q}]}}`, home.Owner.UID))
	mesh.Eventually("the control is collected", func() bool { return mesh.Get("DestinationRule", "control") == nil })
	mesh.Expect("v1=90 v2=10")
	mesh.Check(!strings.Contains(mesh.Snapshot(), home.Owner.UID), "there is an owner reference:\n%s", mesh.Snapshot())
	mesh.Restores(r, before)

	t.Run("without Istio's CRDs", func(t *testing.T) {
		mesh.T = t
		crd := &unstructured.Unstructured{}
		crd.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
		crd.SetName("virtualservices.networking.istio.io")
		mesh.Must(remote.Client.Delete(t.Context(), crd))
		mesh.Must(testbed.Eventually(t.Context(), func(ctx context.Context) error {
			if _, err := r.Observe(ctx); !errors.Is(err, router.ErrUnsupported) {
				return fmt.Errorf("got %w", err)
			}
			return nil
		}))
		mesh.Refuses(r, scenario.Hosts(10), router.ErrUnsupported, "virtualservices.networking.istio.io", "CRD")
		mesh.Finalize(r)
	})
}

func TestInformersAnswerEveryRead(t *testing.T) {
	w := scenario.NewWorld(t, cp.Platform(), "informers")
	m := scenario.Meshes()[0]
	w.Create(m.Object("web", m.Rule("", "", "shared")))
	before := w.Snapshot()
	factory := dynamicinformer.NewDynamicSharedInformerFactory(dynamic.NewForConfigOrDie(cp.Config), 0)
	resources := map[schema.GroupVersionKind]schema.GroupVersionResource{}
	for _, kind := range append(istio.Kinds(), kube.WorkloadKinds()...) {
		resources[kind.GroupVersionKind] = kind.GroupVersionResource()
		factory.ForResource(kind.GroupVersionResource())
	}
	factory.Start(t.Context().Done())
	factory.WaitForCacheSync(t.Context().Done())
	cache := kube.Listers(func(kind schema.GroupVersionKind, namespace string) kube.Lister {
		return factory.ForResource(resources[kind]).Lister().ByNamespace(namespace)
	})
	w.Restart(kube.WithCache(cache))

	for _, percent := range []float64{10, 20, 30} {
		w.Shift(w.Istio(), scenario.Subsets("v1", "v2", percent))
	}
	w.Eventually("a no-op makes no request", func() bool {
		w.Shift(w.Istio(), scenario.Subsets("v1", "v2", 30))
		return len(w.Requests()) == 0
	})
	w.Shift(w.Istio(), scenario.Subsets("v1", "v2", 40))
	w.Check(len(w.Writes()) == 1, "a step takes more than one write")
	cached, err := cache.List(t.Context(), istio.Kinds()[0].GroupVersionKind, w.Namespace, labels.Everything())
	w.Check(err == nil && len(cached) == 1, "got %v, %v", cached, err)
	w.Restores(w.Istio(), before)
}

func TestTheCanaryExampleRunsOnACluster(t *testing.T) {
	for _, file := range []string{"", "examples/canary/testdata/httproute.yaml"} {
		run := exec.CommandContext(t.Context(), "go", "run", "./examples/canary", "-kubeconfig", cp.Kubeconfig, "-settle", "50ms", "-f", file)
		run.Dir = filepath.Join("..", "..")
		if out, err := run.CombinedOutput(); err != nil || !strings.Contains(string(out), "Running on the cluster") || !strings.Contains(string(out), "handed back") {
			t.Errorf("%v\n%s", err, out)
		}
	}
}
