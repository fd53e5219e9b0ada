// Package owned_test runs package owned and its example on real control planes.
package owned_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/owned"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/test/internal/testbed"
)

// home has the owners. remote has their CRDs too, so that its garbage collector would act on an owner reference.
var home, remote *testbed.ControlPlane

func TestMain(m *testing.M) {
	var errs [2]error
	var started sync.WaitGroup
	for i, cp := range []**testbed.ControlPlane{&home, &remote} {
		started.Go(func() {
			*cp, errs[i] = testbed.Start(context.Background(), testbed.WithCRDs("../../examples/owned/crd.yaml"))
		})
	}
	if started.Wait(); errors.Join(errs[:]...) != nil {
		log.Fatal(errs)
	}
	status := m.Run()
	if err := errors.Join(home.Stop(), remote.Stop()); err != nil {
		log.Fatal(err)
	}
	os.Exit(status)
}

var namespaces atomic.Int64

// world is a namespace that both clusters have. Its objects are in cp.
type world struct {
	*testing.T
	cp     *testbed.ControlPlane
	ns     string
	config *rest.Config
	// requests leaves out watches, and writes also dry runs.
	requests, writes atomic.Int64
}

func newWorld(t *testing.T, cp *testbed.ControlPlane) *world {
	w := &world{T: t, cp: cp, ns: fmt.Sprintf("set-%d", namespaces.Add(1))}
	for _, one := range []*testbed.ControlPlane{home, remote} {
		w.must(one.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: named(w.ns)}))
	}
	w.use(cp.Config)
	return w
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (w *world) use(config *rest.Config) {
	w.config = rest.CopyConfig(config)
	w.config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if !r.URL.Query().Has("watch") {
				w.requests.Add(1)
			}
			if r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") {
				w.writes.Add(1)
			}
			return next.RoundTrip(r)
		})
	})
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }

func (w *world) rollout(name string) *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "acme.io/v1", "kind": "Rollout", "metadata": map[string]any{"namespace": w.ns, "name": name}}}
}

func (w *world) newOwner(name string) ownership.Owner {
	object := w.rollout(name)
	w.must(home.Client.Create(w.Context(), object))
	return ownership.Owner{APIVersion: "acme.io/v1", Kind: "Rollout", Namespace: w.ns, Name: name, UID: string(object.GetUID())}
}

// remove deletes an owner, and returns once the garbage collector has dealt with that.
func (w *world) remove(owner ownership.Owner) {
	witness := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.ns, Name: "witness", OwnerReferences: []metav1.OwnerReference{
		{APIVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name, UID: types.UID(owner.UID)}}}}
	w.must(home.Client.Create(w.Context(), witness))
	w.must(home.Client.Delete(w.Context(), w.rollout(owner.Name)))
	w.eventually("the garbage collector has run", func() bool {
		return apierrors.IsNotFound(home.Client.Get(w.Context(), client.ObjectKeyFromObject(witness), &corev1.Secret{}))
	})
}

func (w *world) connect() *kube.Cluster {
	cluster, err := kube.Connect(w.config)
	w.must(err)
	return cluster
}

// set is that of a process which has just started.
func (w *world) set(config owned.Config) owned.Set {
	set, err := owned.New(w.connect(), config)
	w.must(err)
	return set
}

func (w *world) apply(set owned.Set, objects ...runtime.Object) diff.Plan {
	w.Helper()
	plan, err := set.Apply(w.Context(), objects...)
	w.must(err)
	return plan
}

func (w *world) finalize(set owned.Set) {
	w.Helper()
	_, err := set.Finalize(w.Context())
	w.must(err)
}

// expectNoOp fails if an Apply writes.
func (w *world) expectNoOp(set owned.Set, objects ...runtime.Object) {
	w.Helper()
	before := w.writes.Load()
	if plan := w.apply(set, objects...); len(plan) > 0 || w.writes.Load() != before {
		w.Fatalf("%d writes:\n%s", w.writes.Load()-before, plan)
	}
}

// expectRefusal fails unless an Apply is refused before any write.
func (w *world) expectRefusal(kind error, saying string, set owned.Set, objects ...runtime.Object) {
	w.Helper()
	before := w.writes.Load()
	if _, err := set.Apply(w.Context(), objects...); !errors.Is(err, kind) || !strings.Contains(err.Error(), saying) || w.writes.Load() != before {
		w.Fatalf("got %v after %d writes, want %v with %q", err, w.writes.Load()-before, kind, saying)
	}
}

// get returns nil if there is no such object.
func get[T any, P interface {
	*T
	client.Object
}](w *world, name string) P {
	w.Helper()
	object := P(new(T))
	err := w.cp.Client.Get(w.Context(), client.ObjectKey{Namespace: w.ns, Name: name}, object)
	if apierrors.IsNotFound(err) {
		return nil
	}
	w.must(err)
	return object
}

func (w *world) create(object client.Object) {
	w.Helper()
	object.SetNamespace(w.ns)
	w.must(w.cp.Client.Create(w.Context(), object, client.FieldOwner("stranger")))
}

func (w *world) update(object client.Object) {
	w.Helper()
	w.must(w.cp.Client.Update(w.Context(), object, client.FieldOwner("stranger")))
}

func (w *world) eventually(what string, holds func() bool) {
	w.Helper()
	ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
	defer cancel()
	w.must(testbed.Eventually(ctx, func(context.Context) error {
		if !holds() {
			return errors.New("not yet: " + what)
		}
		return nil
	}))
}

func configMap(name string, pairs ...string) *corev1.ConfigMap {
	object := &corev1.ConfigMap{ObjectMeta: named(name), Data: map[string]string{}}
	for i := 0; i < len(pairs); i += 2 {
		object.Data[pairs[i]] = pairs[i+1]
	}
	return object
}

func hasMarks(object client.Object) bool {
	return strings.Contains(fmt.Sprint(object.GetLabels(), object.GetAnnotations(), object.GetManagedFields()), "trafficshift")
}
