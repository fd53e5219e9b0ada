package bench

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

func inMemory(b *testing.B) *scenario.World {
	w := scenario.NewWorld(b, scenario.InMemory(), "scale")
	w.Unwatch()
	w.Restart(kube.WithCache(w.Server.Cache()))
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
