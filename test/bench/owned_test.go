package bench

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	restclient "k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/trafficshift/trafficshift/ctrlkit"
	"github.com/trafficshift/trafficshift/owned"
	"github.com/trafficshift/trafficshift/ownership"
)

type countedTransport struct {
	http.RoundTripper
	requests *atomic.Int64
}

func (c countedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	c.requests.Add(1)
	return c.RoundTripper.RoundTrip(r)
}

// BenchmarkSets keeps ConfigMaps in three ways, each over one controller-runtime cache.
func BenchmarkSets(b *testing.B) {
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	cp, err := controlPlane()
	must(err)
	ctx, config, requests := b.Context(), restclient.CopyConfig(cp.Config), new(atomic.Int64)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return countedTransport{next, requests} })
	c, err := cluster.New(config)
	must(err)
	kinds, err := ctrlkit.KindsOf(c, &corev1.ConfigMap{})
	must(err)
	connection, err := ctrlkit.ConnectSets(ctx, c, kinds...)
	must(err)
	go func() { _ = c.Start(ctx) }()
	c.GetCache().WaitForCacheSync(ctx)

	ways := []struct {
		name string
		keep func(all []*corev1.ConfigMap)
	}{
		{"owned", func(all []*corev1.ConfigMap) {
			set, err := owned.New(connection.Cluster, owned.Config{Owner: ownership.Owner{Kind: "App", Namespace: all[0].Namespace, Name: "app", UID: "1"}})
			must(err)
			objects := make([]runtime.Object, len(all))
			for i := range all {
				objects[i] = all[i]
			}
			_, err = set.Apply(ctx, objects...)
			must(err)
		}},
		{"CreateOrUpdate", func(all []*corev1.ConfigMap) {
			for _, want := range all {
				live := &corev1.ConfigMap{ObjectMeta: want.ObjectMeta}
				_, err := controllerutil.CreateOrUpdate(ctx, c.GetClient(), live, func() error { live.Data = want.Data; return nil })
				must(err)
			}
		}},
		{"server-side apply", func(all []*corev1.ConfigMap) {
			for _, want := range all {
				must(c.GetClient().Apply(ctx, applycorev1.ConfigMap(want.Name, want.Namespace).WithData(want.Data), client.FieldOwner("bench")))
			}
		}},
	}
	for _, size := range []int{3, 300} {
		for i, way := range ways {
			namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "sets-"}}
			must(cp.Client.Create(ctx, namespace))
			measure := func(version int) (perObject, milliseconds float64) {
				all := make([]*corev1.ConfigMap, size)
				for n := range all {
					all[n] = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: fmt.Sprint("c", n)}, Data: map[string]string{"version": fmt.Sprint(version)}}
				}
				time.Sleep(500 * time.Millisecond) // The cache catches up.
				before, start := requests.Load(), time.Now()
				way.keep(all)
				return float64(requests.Load()-before) / float64(size), time.Since(start).Seconds() * 1000
			}
			measure(1)
			measure(1)
			for _, job := range []struct {
				name   string
				target float64
			}{{"all changed", 2}, {"a no-op", 0}} {
				what := fmt.Sprintf("%s, %d objects, %s", way.name, size, job.name)
				perObject, milliseconds := measure(2)
				if report(what+": requests for each", perObject, -1); i == 0 {
					require(b, what+": requests for each", perObject, job.target)
				}
				report(what+": ms", milliseconds, -1)
			}
		}
	}
}
