package operator_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/trafficshift/trafficshift/examples/operator/api/v1alpha1"
)

// BenchmarkAbortAmong150Steps reports how long an abort takes to reach its route, when 150 other Rollouts have just been told to take a step.
func BenchmarkAbortAmong150Steps(b *testing.B) {
	startOperator(b)
	apps := make([]*app, 151)
	for i := range apps {
		apps[i] = newApp(b, fmt.Sprint("many-", i), home, v1alpha1.Istio)
		apps[i].scale("v2", 1)
	}
	for _, a := range apps {
		a.await("Stable v1 step 0: Done")
		a.set(`{"revision": "v2", "steps": [{"percent": 10}]}`)
	}
	for _, a := range apps {
		a.await("Paused v1 step 1: Done")
	}
	var asked sync.WaitGroup
	for _, a := range apps[1:] {
		asked.Go(func() { a.set(`{"steps": [{"percent": 50}]}`) })
	}
	asked.Wait()
	start := time.Now()
	apps[0].set(`{"abort": "v2"}`)
	eventually(b, "traffic", "v1=100", func() string { return apps[0].traffic(nil) })
	b.ReportMetric(time.Since(start).Seconds(), "s/abort")
	for _, a := range apps[1:] {
		eventually(b, "traffic", "v1=50 v2=50", func() string { return a.traffic(nil) })
	}
	b.ReportMetric(time.Since(start).Seconds(), "s/all-steps")
	b.ReportMetric(0, "ns/op") // That would be mostly the setup.
}
