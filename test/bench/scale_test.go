package bench

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/metrics"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

func inMemory(b *testing.B) *scenario.World {
	w := scenario.NewWorld(b, scenario.InMemory(), "scale")
	w.Unwatch()
	w.Restart(kube.WithClusterCache(w.Server.Cache()))
	return w
}

// measure returns the seconds that work takes, and the bytes that it allocates.
func measure(work func()) (seconds, bytes float64) {
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	start := time.Now()
	work()
	seconds = time.Since(start).Seconds()
	runtime.ReadMemStats(&after)
	return seconds, float64(after.TotalAlloc - before.TotalAlloc)
}

func liveBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// peakBytes returns how far the heap grows while work runs, garbage included. It looks every millisecond.
func peakBytes(work func()) (peak float64) {
	before, done := liveBytes(), make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	for {
		metrics.Read(heap)
		peak = max(peak, float64(heap[0].Value.Uint64())-before)
		select {
		case <-done:
			return peak
		case <-time.After(time.Millisecond):
		}
	}
}

func BenchmarkManagedRoutes(b *testing.B) {
	cost := func(routes int) (seconds, bytes float64) {
		w := inMemory(b)
		w.Create(virtualService("web", routes, routes))
		reconcile(w, "web", scenario.Hosts(10))
		var times []float64
		for i := range 21 {
			seconds, bytes = measure(func() { reconcile(w, "web", scenario.Hosts(float64(11+i))) })
			times = append(times, seconds)
		}
		return median(times), bytes
	}
	for b.Loop() {
		smallTime, smallBytes := cost(100)
		largeTime, largeBytes := cost(1000)
		report("100 to 1,000 managed routes: time grows", largeTime/smallTime, 12)
		report("100 to 1,000 managed routes: memory grows", largeBytes/smallBytes, 12)
	}
}

// BenchmarkRollouts takes each rollout through two steps, a no-op and Finalize.
func BenchmarkRollouts(b *testing.B) {
	cost := func(rollouts int) (seconds, bytes, retained float64) {
		w := inMemory(b)
		var manifests strings.Builder
		for i := range rollouts {
			manifests.WriteString(virtualService(fmt.Sprint("web-", i), 1, 1))
		}
		w.Create(manifests.String())
		each := func(do func(name string)) {
			for i := range rollouts {
				w.Owner.UID = fmt.Sprint("uid-", i)
				do(fmt.Sprint("web-", i))
				w.Requests()
				w.Server.ResetRequests()
			}
		}
		seconds, bytes = measure(func() {
			for _, percent := range []float64{10, 20, 20} {
				each(func(name string) { reconcile(w, name, scenario.Hosts(percent)) })
			}
			each(func(name string) {
				w.Finalize(w.Istio(func(c *istio.Config) { c.VirtualServices[0].Name, c.Settings = name, router.Settings{Settle: -1} }))
			})
		})
		// What goes when the Cluster does is what it had kept.
		with := liveBytes()
		w.Restart()
		retained = with - liveBytes()
		runtime.KeepAlive(w)
		return seconds, bytes, retained
	}
	for b.Loop() {
		smallTime, smallBytes, _ := cost(1000)
		largeTime, largeBytes, retained := cost(10000)
		report("1,000 to 10,000 rollouts: time grows", largeTime/smallTime, 12)
		report("1,000 to 10,000 rollouts: memory grows", largeBytes/smallBytes, 12)
		report("bytes retained per rollout after Finalize", max(retained, 0)/10000, 1)
	}
}

// BenchmarkOwners times the event of a pod, where each rollout has a Service and a VirtualService of its own.
func BenchmarkOwners(b *testing.B) {
	cost := func(rollouts int) float64 {
		w := inMemory(b)
		var manifests strings.Builder
		for i := range rollouts {
			name, m := fmt.Sprint("app-", i), scenario.Meshes()[0]
			fmt.Fprintf(&manifests, "---\n{apiVersion: v1, kind: Service, metadata: {name: %[1]s, namespace: $NS}, spec: {selector: {app: %[1]s}, ports: [{port: 80}]}}\n%s",
				name, m.Object(name, m.Rule("", "", name)))
		}
		w.Create(manifests.String())
		for i := range rollouts {
			name := fmt.Sprint("app-", i)
			w.Owner.UID = name
			_, err := w.Istio(func(c *istio.Config) { c.VirtualServices[0].Name = name }).Apply(b.Context(), router.Traffic{Stable: router.Backend{Service: name}}, router.Force())
			w.Must(err)
		}
		watch, pod := kube.Watch{Cluster: w.Cluster, Kinds: istio.Kinds()}, &metav1.ObjectMeta{Namespace: w.Namespace, Name: "a", Labels: map[string]string{"app": "app-7"}}
		var times []float64
		for range 21 {
			seconds, _ := measure(func() {
				for range 1000 {
					if owners, err := watch.Owners(b.Context(), "Pod", pod); err != nil || len(owners) != 1 {
						b.Fatalf("got %v, %v", owners, err)
					}
				}
			})
			times = append(times, seconds/1000)
		}
		return median(times)
	}
	for b.Loop() {
		few, many := cost(10), cost(10000)
		report("Watch.Owners: microseconds for a pod, among 10,000 rollouts", 1e6*many, -1)
		report("Watch.Owners: that, over 10 rollouts", many/few, 3)
	}
}

// BenchmarkLargestInputs gives the worst of inputs at and past the limits. The in-memory API server's
// work is counted too.
func BenchmarkLargestInputs(b *testing.B) {
	for b.Loop() {
		var worstSeconds, worstBytes float64
		for _, m := range scenario.Meshes() {
			for _, c := range []struct{ routes, canaries, matches, mirrored int }{
				{100, 16, 32, 32}, {100, 16, 32, 0}, {1, 16, 32, 32}, {10, 16, 32, 0}, {1000, 16, 0, 0}, {1000, 1, 1, 0}, {5000, 1, 0, 0}, {1, 100, 100, 0},
			} {
				if m.Kind == "HTTPRoute" {
					c.routes = min(c.routes, 16)
				}
				want := scenario.LargestTraffic(c.canaries, c.matches, c.mirrored)
				var err error
				w := withRoutes(b, m, c.routes)
				apply := func() { _, err = w.Router(m).Apply(b.Context(), want, router.Force()) }
				bytes := peakBytes(apply)
				w = withRoutes(b, m, c.routes) // To watch the heap takes processor time too.
				seconds := cpuSeconds(apply)
				if writes := w.Writes(); err != nil && (len(writes) > 0 || !errors.Is(err, router.ErrUnsupported)) {
					b.Errorf("%s, %+v: %v, after %v", m.Name, c, err, writes)
				}
				b.Logf("%s, %+v: %.2f s, %.0f MB, refused: %t", m.Name, c, seconds, bytes/1e6, err != nil)
				worstSeconds, worstBytes = max(worstSeconds, seconds), max(worstBytes, bytes)
			}
		}
		report("the largest inputs: seconds of CPU, at worst", worstSeconds, 1)
		report("the largest inputs: MB of heap, at worst", worstBytes/1e6, 200)
	}
}
