package kube_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/kubetest"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

func newWorld(t *testing.T, service string) *scenario.World {
	w, m := scenario.NewWorld(t, scenario.InMemory(), "shop"), scenario.Meshes()[0]
	w.Create(m.Object("web", m.Rule("", "", service)))
	return w
}

func TestWithACacheANoOpIsFreeAndAStepIsOneWrite(t *testing.T) {
	for _, c := range []struct {
		split func(string, string, float64, ...router.Match) router.Traffic
		with  func(kube.Cache) kube.Option
		// reads are a gain's: with a clone, the one kind of policy that the cluster has, unless the cache is known to have all of it.
		reads int
	}{{scenario.Subsets, kube.WithCache, 0}, {scenario.Clones, kube.WithCache, 1}, {scenario.Clones, kube.WithClusterCache, 0}} {
		w := newWorld(t, "shared")
		w.Restart(c.with(w.Server.Cache()))
		w.Shift(w.Istio(), c.split("v1", "v2", 10))
		w.Requests()
		for _, step := range []struct{ percent, requests int }{{10, 0}, {20, c.reads + 1}, {5, 1}} {
			w.Shift(w.Istio(), c.split("v1", "v2", float64(step.percent)))
			requests := w.Requests()
			w.Check(len(requests) == step.requests, "at %d%%: %v", step.percent, requests)
		}
	}
}

func TestAStaleCacheNeverGivesAnEarlyDone(t *testing.T) {
	for _, restart := range []bool{false, true} {
		w := newWorld(t, "web")
		w.Restart(kube.WithCache(w.Server.Cache()))
		w.Shift(w.Istio(), scenario.Hosts(10))
		w.Server.Cache().Freeze()
		w.Shift(w.Istio(), scenario.Hosts(50))
		if restart {
			w.Restart(kube.WithCache(w.Server.Cache()))
		}
		w.Shift(w.Istio(), scenario.Hosts(10)) // which is what the cache still shows
		w.Expect("v1=90 v2=10")
	}
}

// spy remembers what a cache has handed out, and how it looked then.
type spy struct {
	kube.Cache
	seen map[runtime.Object]string
}

func (s spy) Get(ctx context.Context, kind schema.GroupVersionKind, namespace, name string) (runtime.Object, error) {
	object, err := s.Cache.Get(ctx, kind, namespace, name)
	s.seen[object] = fmt.Sprint(object)
	return object, err
}

func (s spy) List(ctx context.Context, kind schema.GroupVersionKind, namespace string, selector labels.Selector) ([]runtime.Object, error) {
	objects, err := s.Cache.List(ctx, kind, namespace, selector)
	for _, object := range objects {
		s.seen[object] = fmt.Sprint(object)
	}
	return objects, err
}

func TestTheCacheIsNeverChanged(t *testing.T) {
	w := newWorld(t, "shared")
	cache := spy{w.Server.Cache(), map[runtime.Object]string{}}
	w.Restart(kube.WithCache(cache))
	for _, want := range []router.Traffic{scenario.Subsets("v1", "v2", 10), scenario.Subsets("v1", "v2", 20, scenario.Header("a", "b")), scenario.Clones("v1", "v2", 30)} {
		want.Canaries[0].RequestHeaders.Set, want.Canaries[0].Mirror = map[string]string{"a": "b"}, &router.Mirror{Percent: 1}
		w.Shift(w.Istio(), want)
	}
	w.Finalize(w.Istio())
	w.Check(len(cache.seen) > 10, "the cache was hardly read")
	for object, before := range cache.seen {
		w.Check(fmt.Sprint(object) == before, "%s became %v", before, object)
	}
}

func TestAFailedProofIsRetriedAndAForbiddenOneGivesALabel(t *testing.T) {
	for _, test := range []struct {
		status, times int
		referred      bool
		err           error
	}{{http.StatusServiceUnavailable, 2, true, nil}, {http.StatusServiceUnavailable, 99, false, router.ErrRetry}, {http.StatusForbidden, 99, false, nil}} {
		w := scenario.NewWorld(t, scenario.InMemory(), "shop")
		w.CreateOwner()
		w.Server.Intercept(func(request kubetest.Request) kubetest.Fault {
			if request.Kind != "Rollout" || test.times == 0 {
				return kubetest.Fault{}
			}
			test.times--
			return kubetest.Fault{Status: test.status}
		})
		_, err := w.Istio(w.Template("spec: {hosts: [web]}")).Apply(t.Context(), scenario.Hosts(10))
		created := w.Get("VirtualService", "web")
		w.Check(errors.Is(err, test.err) && (created == nil) == (err != nil) && (jsontree.Get(created, "metadata", "ownerReferences") != nil) == test.referred,
			"%+v gave %v and %v", test, err, created)
	}
}

func TestADeleteSparesANamesake(t *testing.T) {
	w := scenario.NewWorld(t, scenario.InMemory(), "shop")
	r, m := w.Istio(w.Template("spec: {hosts: [web]}")), scenario.Meshes()[0]
	w.Shift(r, scenario.Hosts(10))
	w.Server.Intercept(func(request kubetest.Request) kubetest.Fault {
		if request.Verb == "delete" {
			w.Server.Delete(m.Kind, "shop", "web")
			w.Create(m.Object("web", m.Rule("", "", "legacy")))
		}
		return kubetest.Fault{}
	})
	w.Finalize(r)
	w.Expect("old=100")
}

func TestARecordThatDoesNotFitIsRefused(t *testing.T) {
	w := newWorld(t, "web")
	w.Edit("VirtualService", "web", func(object kube.Tree) {
		jsontree.Map(object, "metadata")["annotations"] = kube.Tree{"notes": strings.Repeat("x", 256<<10-100)}
	})
	w.Refuses(w.Istio(), scenario.Hosts(10), router.ErrUnsupported, "262144")
}

func TestAnEndpointWithoutConditionsIsReady(t *testing.T) {
	w := newWorld(t, "web")
	w.Create("{apiVersion: v1, kind: Service, metadata: {name: manual, namespace: shop}, spec: {ports: [{port: 80}]}}")
	for conditions, want := range map[string]router.Health{"{}": router.Ready, "{ready: false, serving: true}": router.Empty} {
		w.Create(`{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, ports: [{port: 80}], endpoints: [{addresses: [192.0.2.1], conditions: ` + conditions + `}],
  metadata: {name: manual, namespace: shop, labels: {kubernetes.io/service-name: manual}}}`)
		got, err := w.Cluster.Readiness().Check(t.Context(), router.Probe{Namespace: "shop", Backend: router.Backend{Service: "manual"}})
		w.Check(err == nil && got == want, "%s gave %s, %v", conditions, got, err)
	}
}

func TestAnIngressOfOnesOwnGetsItsServices(t *testing.T) {
	w := scenario.NewWorld(t, scenario.InMemory(), "shop")
	before := w.Snapshot()
	r, err := kube.NewServices(w.Cluster, kube.ServicesConfig{Owner: w.Owner, Namespace: "shop", RoutedElsewhere: true, Settings: w.Settings()})
	w.Must(err)
	w.Try(r, scenario.Clones("v1", "v3", 10), router.ReasonNotReady)
	w.Scale("v3", 1)
	w.Shift(r, scenario.Clones("v1", "v3", 10))
	result, err := r.Apply(t.Context(), scenario.Clones("v1", "", 0))
	w.Check(err == nil && result.Reason == router.ReasonDraining && w.Get("Service", "shared-canary") != nil, "got %+v, %v", result, err)
	w.Restores(r, before)
}

func TestNothingPanicsOnZeroValues(t *testing.T) {
	_, connect := kube.Connect(nil)
	_, services := kube.NewServices(nil, kube.ServicesConfig{})
	_, unconnected := kube.NewServices(new(kube.Cluster), kube.ServicesConfig{})
	_, sweep := kube.SweepServices(t.Context(), newWorld(t, "web").Cluster, router.Sweep{})
	_, watch := kube.Watch{}.Owners(t.Context(), "Pod", nil)
	for i, err := range []error{connect, services, unconnected, sweep, watch} {
		if !errors.Is(err, router.ErrInvalid) {
			t.Errorf("call %d gave %v", i, err)
		}
	}
}

// asksFor is a dialect that reads one object, and finds no routes.
type asksFor diff.Ref

func (ref asksFor) Routes(ctx context.Context, view kube.View, _ *kube.Object) ([]driver.Route, error) {
	_, err := view.Get(ctx, diff.Ref(ref))
	return nil, err
}

func (asksFor) Render(_ context.Context, _ kube.View, object *kube.Object, _ []driver.Edit) (kube.Tree, error) {
	return object.Body, nil
}

func (asksFor) Proxy() driver.Proxy { return driver.Proxy{Features: router.Weights} }

func TestAKindThatWasNotDeclaredIsAnError(t *testing.T) {
	w := newWorld(t, "web")
	r, err := kube.NewRouter(w.Cluster, kube.Setup{
		Config: driver.Config{
			ProviderName: "test", Owner: w.Owner, Namespace: w.Namespace,
			Objects: []driver.Selection{{Ref: diff.Ref{Kind: "VirtualService", Namespace: w.Namespace, Name: "web"}}},
		},
		Provider: asksFor{Kind: "ConfigMap", Namespace: w.Namespace, Name: "web"}, RouteKinds: istio.Kinds()[:1],
	})
	w.Must(err)
	w.Refuses(r, scenario.Hosts(10), router.ErrInvalid, "ConfigMap", "ReadKinds")
}

func TestSlowChecksDoNotShortenASubsetsSettling(t *testing.T) {
	w := newWorld(t, "shared")
	w.Fault = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		if !strings.Contains(request.URL.Path, "/namespaces/") { // Discovery, and a list of the whole cluster.
			w.Advance(router.DefaultSettle)
		}
		return send()
	}
	w.Shift(w.Istio(), scenario.Subsets("v1", "v2", 10, scenario.Header("a", "b")))
}
