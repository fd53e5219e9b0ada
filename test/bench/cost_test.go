package bench

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"

	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

var worlds int

// newWorld returns a namespace of the real control plane with a VirtualService web, whose routes
// lead to legacy except for the last few.
func newWorld(b *testing.B, routes, toStable int) *scenario.World {
	cp, err := controlPlane()
	if err != nil {
		b.Fatal(err)
	}
	worlds++
	w := scenario.NewWorld(b, cp.Platform(), fmt.Sprint("bench-", worlds))
	w.Unwatch()
	w.Create(virtualService("web", routes, toStable))
	return w
}

func virtualService(name string, routes, toStable int) string {
	m := scenario.Meshes()[0]
	rules := make([]string, routes)
	for i := range rules {
		rules[i] = m.Rule(fmt.Sprint("r", i), fmt.Sprintf("/r%d/", i), map[bool]string{true: "web", false: "legacy"}[i >= routes-toStable])
	}
	return m.Object(name, rules...)
}

// useInformers has the world's routers read from client-go's informers.
func useInformers(w *scenario.World) {
	factory := dynamicinformer.NewFilteredDynamicSharedInformerFactory(dynamic.NewForConfigOrDie(w.Config), 0, w.Namespace, nil)
	listers := map[schema.GroupVersionKind]kube.Lister{}
	for _, kind := range append(istio.Kinds(), kube.WorkloadKinds()...) {
		listers[kind.GroupVersionKind] = factory.ForResource(kind.GroupVersionResource()).Lister().ByNamespace(w.Namespace)
	}
	factory.Start(w.Context().Done())
	factory.WaitForCacheSync(w.Context().Done())
	w.Restart(kube.WithClusterCache(kube.Listers(func(kind schema.GroupVersionKind, namespace string) kube.Lister {
		if namespace != w.Namespace && namespace != "" {
			return nil
		}
		return listers[kind]
	})))
}

// reconcile is what a controller does each time: New, then Apply.
func reconcile(w *scenario.World, name string, want router.Traffic) {
	r, err := istio.New(w.Cluster, istio.Config{Owner: w.Owner, Namespace: w.Namespace, VirtualServices: []istio.VirtualService{{Name: name}}})
	if err != nil {
		w.Fatalf("%v", err)
	}
	if result, err := r.Apply(w.Context(), want); err != nil || !result.Done {
		w.Fatalf("%+v, %v", result, err)
	}
}

// catchUp waits until the informers have seen the last write.
func catchUp(w *scenario.World, want router.Traffic) {
	w.Eventually("the cache has caught up", func() bool {
		w.Requests()
		reconcile(w, "web", want)
		return len(w.Requests()) == 0
	})
}

func BenchmarkNoOp(b *testing.B) {
	c, want := newCrowd(b), scenario.Hosts(10)
	measure := func(what string, target float64) {
		catchUp(c.World, want)
		report("no-op: allocations, "+what, testing.AllocsPerRun(200, func() { reconcile(c.World, "web", want) }), target)
		require(b, "no-op: requests", float64(len(c.Requests())), 0)
	}
	for b.Loop() {
		for _, routes := range []int{1, 100} {
			c.during(scenario.Rollout{Mesh: scenario.Meshes()[0], Manifests: virtualService("web", routes, 1)}, func() {
				c.Restart(c.cache())
				measure(fmt.Sprint(routes, " routes"), 218)
				useInformers(c.World)
				measure(fmt.Sprint(routes, " routes, on informers without the index"), -1)
			})
		}
	}
}

// BenchmarkStep interleaves weight steps with bare PUTs that make the same change to a twin object.
func BenchmarkStep(b *testing.B) {
	const samples = 200
	for _, routes := range []int{1, 100} {
		b.Run(fmt.Sprint(routes, " routes"), func(b *testing.B) {
			w := newWorld(b, routes, 1)
			useInformers(w)
			catchUp(w, scenario.Hosts(10))
			original := w.Get("VirtualService", "web")
			twin, err := json.Marshal(jsontree.With(original, kube.Tree{
				"name": "twin", "namespace": w.Namespace,
				"labels": jsontree.Get(original, "metadata", "labels"), "annotations": jsontree.Get(original, "metadata", "annotations"),
			}, "metadata"))
			w.Must(err)
			w.Create(string(twin))
			client := dynamic.NewForConfigOrDie(w.Config).Resource(istio.Kinds()[0].GroupVersionResource()).Namespace(w.Namespace)
			bare, err := client.Get(b.Context(), "twin", metav1.GetOptions{})
			w.Must(err)
			for b.Loop() {
				var steps, puts, waits []float64
				w.Fault = func(_ *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
					defer func(start time.Time) { waits = append(waits, time.Since(start).Seconds()) }(time.Now())
					return send()
				}
				requests := 0
				for i := range samples {
					want := scenario.Hosts(float64(11 + i%50))
					start := time.Now()
					reconcile(w, "web", want)
					steps = append(steps, time.Since(start).Seconds())
					requests += len(w.Requests())
					time.Sleep(30 * time.Millisecond) // each call meets a server and informers at rest
					catchUp(w, want)

					entries := jsontree.List(jsontree.List(bare.Object, "spec", "http")[routes-1], "route")
					jsontree.Map(entries[0])["weight"], jsontree.Map(entries[1])["weight"] = int64(89-i%50), int64(11+i%50)
					start = time.Now()
					bare, err = client.Update(b.Context(), bare, metav1.UpdateOptions{})
					puts = append(puts, time.Since(start).Seconds())
					w.Must(err)
					time.Sleep(30 * time.Millisecond)
				}
				require(b, "step: requests", float64(requests)/samples, 1)
				report(fmt.Sprintf("step: time over a bare PUT, %d routes", routes), median(steps)/median(puts), 1.1)
				report(fmt.Sprintf("step: milliseconds of that PUT, %d routes", routes), 1000*median(puts), -1)
				report(fmt.Sprintf("step: milliseconds outside the request, %d routes", routes), 1000*(median(steps)-median(waits)), -1)
			}
		})
	}
}

func BenchmarkTwentyOwners(b *testing.B) {
	const owners = 20
	for b.Loop() {
		w := newWorld(b, owners, owners)
		useInformers(w)
		var group sync.WaitGroup
		for i := range owners {
			r := w.Istio(func(c *istio.Config) {
				c.Owner.UID, c.VirtualServices[0].Routes = fmt.Sprint("uid-", i), []string{fmt.Sprint("r", i)}
			})
			group.Go(func() {
				if result, err := r.Apply(b.Context(), scenario.Hosts(float64(i+1))); err != nil || !result.Done {
					b.Errorf("%+v, %v", result, err)
				}
			})
		}
		group.Wait()
		for i := range owners {
			w.Expect(fmt.Sprintf("v1=%d v2=%d", 99-i, i+1), scenario.Get(fmt.Sprintf("/r%d/", i)))
		}
		require(b, "20 owners on one object: writes, none lost", float64(len(w.Writes())), 40)
	}
}

func BenchmarkUncached(b *testing.B) {
	for b.Loop() {
		w := newWorld(b, 1, 1)
		for i, percent := range []float64{10, 20, 20} {
			reconcile(w, "web", scenario.Hosts(percent))
			report("uncached requests: "+strings.Split("first step,later step,no-op", ",")[i], float64(len(w.Requests())), -1)
		}
	}
}
