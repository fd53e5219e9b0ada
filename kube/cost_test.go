package kube_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

func amongStrangers(t *testing.T, rollout scenario.Rollout, strangers int) *scenario.World {
	w := scenario.NewWorld(t, scenario.InMemory(), "shop")
	w.Unwatch()
	w.Create(rollout.Manifests)
	for i := range strangers {
		if slices.Contains(scenario.Meshes(), rollout.Mesh) {
			w.Create(scenario.Stranger(i))
		} else {
			w.Create(scenario.IngressStranger(i))
		}
	}
	return w
}

// wholeLists counts the lists that are begun of all routes or rules of a kind, by resource.
func wholeLists(w *scenario.World) map[string]int {
	counts := map[string]int{}
	w.Fault = func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
		resource, query := request.URL.Path[strings.LastIndex(request.URL.Path, "/")+1:], request.URL.Query()
		isList := request.Method == http.MethodGet && slices.Contains([]string{"virtualservices", "destinationrules", "httproutes", "ingresses", "ingressroutes"}, resource)
		w.Check(!isList || query.Has("limit"), "%s is not paged", request.URL)
		if isList && !query.Has("labelSelector") && !query.Has("continue") && query.Get("limit") != "1" {
			counts[resource]++
		}
		return send()
	}
	return counts
}

func TestWithACacheARolloutListsNoStranger(t *testing.T) {
	for _, rollout := range append(scenario.Rollouts(), scenario.IngressRollouts()...) {
		w := amongStrangers(t, rollout, 3)
		w.Restart(kube.WithClusterCache(w.Server.Cache()))
		lists := wholeLists(w)
		rollout.Run(w, func() {})
		if requests := w.Requests(); len(lists) > 0 || len(requests) > rollout.Requests {
			t.Errorf("%s: whole lists %v, and %d requests:\n%s", rollout.Name, lists, len(requests), strings.Join(requests, "\n"))
		}
	}
}

func TestWithoutACacheACallListsAKindOnceAndOnlyIfItMust(t *testing.T) {
	needed := map[string]string{
		"subsets": "map[destinationrules:7 virtualservices:1]", "hosts": "map[]", "pin and clone": "map[httproutes:1 virtualservices:1]",
		"nginx": "map[ingresses:4]", "traefik": "map[ingressroutes:4]",
	}
	for _, rollout := range append(scenario.Rollouts(), scenario.IngressRollouts()...) {
		w := amongStrangers(t, rollout, 3)
		lists, total := wholeLists(w), map[string]int{}
		rollout.Run(w, func() {
			for resource, count := range lists {
				w.Check(count == 1, "%s: one call lists %s %d times", rollout.Name, resource, count)
				total[resource]++
			}
			clear(lists)
		})
		w.Check(fmt.Sprint(total) == needed[rollout.Name], "%s lists %v", rollout.Name, total)
	}
}

// routeToCanary has a stranger's VirtualService name the subset that a rollout has made for v2.
func routeToCanary(w *scenario.World) {
	subsets := jsontree.List(w.Get("DestinationRule", "web"), "spec", "subsets")
	subset := jsontree.String(subsets[slices.IndexFunc(subsets, func(s any) bool { return jsontree.String(s, "labels", "version") == "v2" })], "name")
	w.Create(`{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: preview, namespace: zoo},
  spec: {hosts: [preview], http: [{route: [{destination: {host: shared.shop.svc.cluster.local, subset: ` + subset + `}}]}]}}`)
}

// oneNamespace is a cache that watches only the namespace shop.
type oneNamespace struct{ kube.Cache }

func (c oneNamespace) List(ctx context.Context, kind schema.GroupVersionKind, _ string, selector labels.Selector) ([]runtime.Object, error) {
	return c.Cache.List(ctx, kind, "shop", selector)
}

func TestASubsetStaysForARouteThatIsHardToSee(t *testing.T) {
	for name, c := range map[string]struct {
		strangers int
		hide      func(w *scenario.World)
	}{
		"on the second page": {500, func(*scenario.World) {}},
		"outside the cache":  {1, func(w *scenario.World) { w.Restart(kube.WithCache(oneNamespace{w.Server.Cache()})) }},
		"after the cache stopped": {1, func(w *scenario.World) {
			w.Restart(kube.WithClusterCache(w.Server.Cache()))
			scenario.Rollouts()[0].Run(w, func() {}) // It has been seen to cover the cluster.
			w.Shift(w.Istio(), scenario.Subsets("v1", "v2", 10))
			w.Server.Cache().Freeze()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w := amongStrangers(t, scenario.Rollouts()[0], c.strangers)
			w.Shift(w.Istio(), scenario.Subsets("v1", "v2", 10))
			c.hide(w)
			subsets := fmt.Sprint(jsontree.Get(w.Get("DestinationRule", "web"), "spec", "subsets"))
			routeToCanary(w)
			w.Shift(w.Istio(), scenario.Subsets("v1", "", 0))
			w.Check(fmt.Sprint(jsontree.Get(w.Get("DestinationRule", "web"), "spec", "subsets")) == subsets, "a subset is gone:\n%v", w.Get("DestinationRule", "web"))
		})
	}
}

func TestAStaleCacheNeitherFeedsAnEmptyBackendNorDivertsFromAFullOne(t *testing.T) {
	w := newWorld(t, "web")
	w.Restart(kube.WithClusterCache(w.Server.Cache()))
	w.Shift(w.Istio(), scenario.Hosts(0))
	w.Server.Cache().Freeze()
	w.Scale("v2", 0)
	w.Try(w.Istio(), scenario.Hosts(10), router.ReasonNotReady)
	w.Expect("v1=100")

	w.Server.Cache().Thaw()
	w.Scale("v2", 1)
	w.Shift(w.Istio(), scenario.Hosts(10))
	w.Scale("v1", 0)
	w.Server.Cache().Freeze()
	w.Scale("v1", 1)
	w.Shift(w.Istio(), scenario.Hosts(10))
	w.Expect("v1=90 v2=10")
}

// listCounter counts a cache's lists, by kind.
type listCounter struct {
	kube.Cache
	lists map[string]int
}

func (c listCounter) List(ctx context.Context, kind schema.GroupVersionKind, namespace string, selector labels.Selector) ([]runtime.Object, error) {
	c.lists[kind.Kind]++
	return c.Cache.List(ctx, kind, namespace, selector)
}

func TestACallThatOnlyWaitsMakesNoRequestAndLooksAtNoRoute(t *testing.T) {
	w := newWorld(t, "shared")
	cache := listCounter{w.Server.Cache(), map[string]int{}}
	w.Restart(kube.WithClusterCache(cache))
	w.Try(w.Istio(), scenario.Clones("v3", "", 0), router.ReasonNotReady)
	w.Requests()
	clear(cache.lists)
	w.Try(w.Istio(), scenario.Clones("v3", "", 0), router.ReasonNotReady)
	requests := w.Requests()
	w.Check(len(requests) == 0 && cache.lists["VirtualService"] == 0, "it requests %v, and lists %v", requests, cache.lists)

	w = scenario.NewWorld(t, scenario.InMemory(), "shop")
	w.CreateOwner()
	w.Restart(kube.WithClusterCache(w.Server.Cache()))
	for range 2 {
		w.Requests()
		result, err := w.Istio(w.Template("spec: {hosts: [shared]}")).Apply(t.Context(), scenario.Subsets("v1", "v2", 10))
		w.Check(err == nil && result.Reason == router.ReasonSettling, "got %+v, %v", result, err)
	}
	requests = w.Requests()
	w.Check(len(requests) == 0, "while a route is yet to be generated, it requests %v", requests)
}

func TestCopiesThatCouldNotBeStoredAreRefusedBeforeAnyWrite(t *testing.T) {
	for _, c := range []struct {
		routes, mirrored int
		word             string
	}{{100, 32, "would take about"}, {100, 0, "etcd"}} {
		w := scenario.NewWorld(t, scenario.InMemory(), "shop")
		w.Create(scenario.Meshes()[0].ManyRoutes(c.routes))
		w.Refuses(w.Istio(), scenario.LargestTraffic(16, 32, c.mirrored), router.ErrUnsupported, c.word)
	}
}

func TestWatchFollowsWritesAndEventsWithoutListingAgain(t *testing.T) {
	w := newWorld(t, "web")
	cache := listCounter{w.Server.Cache(), map[string]int{}}
	w.Restart(kube.WithClusterCache(cache))
	watch := kube.Watch{Cluster: w.Cluster, Kinds: istio.Kinds()}
	woken := func(kind, name string, labels map[string]string) int {
		owners, err := watch.Owners(t.Context(), kind, &metav1.ObjectMeta{Namespace: "shop", Name: name, Labels: labels})
		w.Must(err)
		return len(owners)
	}
	byPod := func(version string) int {
		return woken("Pod", "a", map[string]string{"app": "web", "version": version})
	}
	w.Check(byPod("v2") == 0, "a pod wakes someone before any rollout")
	w.Shift(w.Istio(), scenario.Hosts(10))
	clear(cache.lists)
	w.Check(byPod("v2") == 1 && byPod("v9") == 0, "after our own write, pods of v2 wake %d, and of v9 %d", byPod("v2"), byPod("v9"))

	w.Edit("Service", "web-canary", func(service kube.Tree) { jsontree.Map(service, "spec", "selector")["version"] = "v9" })
	woken("Service", "web-canary", nil)
	w.Check(byPod("v2") == 0 && byPod("v9") == 1, "after a new selector, pods of v2 wake %d, and of v9 %d", byPod("v2"), byPod("v9"))

	w.Delete("VirtualService", "web")
	woken("VirtualService", "web", nil)
	w.Check(byPod("v9") == 0 && len(cache.lists) == 0, "after a deletion, a pod wakes %d, and the lists are %v", byPod("v9"), cache.lists)
}

func TestAStaleCacheDoesNotHideThatASubsetHasLostItsPods(t *testing.T) {
	for name, lose := range map[string]func(*scenario.World){
		"they have gone": func(w *scenario.World) { w.Scale("v2", 0) },
		"the Service no longer selects them": func(w *scenario.World) {
			w.Edit("Service", "shared", func(service kube.Tree) { jsontree.Map(service, "spec", "selector")["version"] = "v1" })
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "shared")
			w.Restart(kube.WithClusterCache(w.Server.Cache()))
			w.Shift(w.Istio(), scenario.Subsets("v1", "v2", 10))
			w.Server.Cache().Freeze()
			lose(w)
			result, err := w.Istio().Apply(t.Context(), scenario.Subsets("v1", "v2", 100))
			w.Check(err == nil && !result.Done, "got %+v, %v", result, err)
			w.Expect("v1=100")
		})
	}
}

func TestAWatchThatHasYetToBringBackOurWriteCostsNoList(t *testing.T) {
	w := amongStrangers(t, scenario.Rollouts()[0], 3)
	w.Restart(kube.WithClusterCache(w.Server.Cache()))
	w.Server.Cache().Freeze()
	lists := wholeLists(w)
	r := w.Istio(func(c *istio.Config) { c.Settings.Settle = -1 })
	w.Shift(r, scenario.Subsets("v1", "v2", 10))
	w.Shift(r, scenario.Subsets("v1", "v2", 10, scenario.Header("x-beta", "1")))
	w.Check(len(lists) == 0, "it lists %v", lists)
}
