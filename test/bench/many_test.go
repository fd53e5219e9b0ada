package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/router"
)

type bodyCountedByAll struct {
	io.ReadCloser
	count *atomic.Int64
}

func (c bodyCountedByAll) Read(p []byte) (int, error) {
	n, err := c.ReadCloser.Read(p)
	c.count.Add(int64(n))
	return n, err
}

// BenchmarkManyAtOnce has 150 rollouts begin by subsets, and then add a header.
func BenchmarkManyAtOnce(b *testing.B) {
	const rollouts = 150
	c, m := newCrowd(b), scenario.Meshes()[0]
	bytesRead := func(prefix string, workers int) float64 {
		var manifests strings.Builder
		for i := range rollouts {
			name := fmt.Sprint(prefix, i)
			fmt.Fprintf(&manifests, "---\n{apiVersion: v1, kind: Service, metadata: {name: %[1]s, namespace: $NS}, spec: {selector: {app: web}, ports: [{name: http, port: 80}]}}\n"+
				"---\n{apiVersion: networking.istio.io/v1, kind: %[2]s, metadata: {name: %[1]s, namespace: $NS}, spec: {hosts: [%[1]s], http: [{route: [{destination: {host: %[1]s}}]}]}}\n", name, m.Kind)
		}
		c.create(manifests.String())
		time.Sleep(2 * time.Second)
		c.Restart(c.cache())
		var count atomic.Int64
		c.Fault = func(_ *http.Request, send func() (*http.Response, error)) (*http.Response, error) {
			response, err := send()
			if err == nil {
				response.Body = bodyCountedByAll{response.Body, &count}
			}
			return response, err
		}
		for _, matches := range [][]router.Match{nil, {scenario.Header("x-beta", "1")}} {
			var group sync.WaitGroup
			for worker := range workers {
				group.Go(func() {
					for i := worker; i < rollouts; i += workers {
						name, want := fmt.Sprint(prefix, i), scenario.Subsets("v1", "v2", 10, matches...)
						want.Stable.Service, want.Canaries[0].Service = name, name
						r := c.Istio(func(config *istio.Config) {
							config.Owner.UID, config.VirtualServices[0].Name, config.Settings.Settle = name, name, -1
						})
						if result, err := r.Apply(b.Context(), want); err != nil || !result.Done {
							b.Errorf("%s: %s, %v", name, result.Message, err)
						}
					}
				})
			}
			group.Wait()
		}
		return float64(count.Load())
	}
	for b.Loop() {
		inTurn := bytesRead("in-turn-", 1)
		require(b, "bytes read by 150 rollouts at once, over one after another", bytesRead("at-once-", rollouts)/inTurn, 1.5)
	}
}

// withRoutes returns an in-memory cluster whose route object web has so many routes or paths to the Service web.
func withRoutes(b *testing.B, m scenario.Mesh, count int) *scenario.World {
	w, rules := inMemory(b), make([]string, count)
	for i := range rules {
		if rules[i] = fmt.Sprintf("shop/p%d=web", i); m == scenario.Traefik() {
			rules[i] = scenario.TraefikRoute(fmt.Sprintf(`Host("h%d")`, i), 0, "web")
		}
	}
	switch m {
	case scenario.Nginx():
		w.Create(scenario.Ingress("web", "", rules...))
	case scenario.Traefik():
		w.Create(scenario.IngressRoute("web", rules...))
	default:
		w.Create(m.ManyRoutes(count))
	}
	return w
}

// BenchmarkManyRoutes gives each provider 100 and 1,000 routes or paths, on the in-memory cluster.
func BenchmarkManyRoutes(b *testing.B) {
	for _, m := range []scenario.Mesh{scenario.Meshes()[0], scenario.Nginx(), scenario.Traefik()} {
		cost := func(count int) (seconds, bytes float64) {
			var times []float64
			for range 5 {
				w := withRoutes(b, m, count)
				seconds, bytes = measure(func() {
					_, err := w.Router(m).Apply(b.Context(), scenario.Beta(10))
					w.Must(err)
				})
				times = append(times, seconds)
			}
			return median(times), bytes
		}
		smallTime, smallBytes := cost(100)
		largeTime, largeBytes := cost(1000)
		report(m.Name+", a header on 1,000 routes: seconds", largeTime, 1)
		report(m.Name+", a header on 1,000 routes: MB allocated", largeBytes/1e6, 200)
		report(m.Name+", that over 100: time", largeTime/smallTime, 12)
		report(m.Name+", that over 100: memory", largeBytes/smallBytes, 12)

		w, worst := withRoutes(b, m, 1000), 0.0
		for _, deadline := range []time.Duration{10 * time.Millisecond, 30 * time.Millisecond, 60 * time.Millisecond} {
			ctx, cancel := context.WithTimeout(b.Context(), deadline)
			start := time.Now()
			if _, err := w.Router(m).Apply(ctx, scenario.Beta(10)); err != nil && !errors.Is(err, router.ErrRetry) {
				b.Error(err)
			}
			worst = max(worst, (time.Since(start) - deadline).Seconds())
			cancel()
		}
		report(m.Name+", milliseconds past a deadline", 1000*worst, 100)
	}
}
