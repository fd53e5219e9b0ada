package bench

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	k8sruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/yaml"

	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/nginx"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/test/internal/testbed"
	"github.com/trafficshift/trafficshift/traefik"
)

// rest stands for the seconds between two calls of a controller, in which its informers catch up.
const rest = 30 * time.Millisecond

// crowd is a namespace that fills up with other applications, and informers for the whole cluster.
type crowd struct {
	*scenario.World
	client    dynamic.Interface
	informers dynamicinformer.DynamicSharedInformerFactory
	kinds     []kube.Kind
	others    int
	owners    int
	stranger  func(number int) string
}

func newCrowd(b *testing.B) *crowd {
	return newCrowdOf(b, scenario.Stranger, slices.Concat(istio.Kinds(), gatewayapi.Kinds()))
}

func newCrowdOf(b *testing.B, stranger func(int) string, kinds []kube.Kind, options ...testbed.Option) *crowd {
	// The owner's kind has a schema, as an operator's does. One that takes any field may be a policy, and is listed at each gain of a clone.
	options = append(options, testbed.WithStandIns(testbed.StandIn{APIVersion: "acme.io/v1", Kind: "Rollout", SpecFields: []string{"steps"}}))
	cp, err := testbed.Start(b.Context(), options...) // of its own, so that no other benchmark meets the crowd
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() {
		if err := cp.Stop(); err != nil {
			b.Error(err)
		}
	})
	c := &crowd{World: scenario.NewWorld(b, cp.Platform(), "crowd"), client: dynamic.NewForConfigOrDie(cp.Config), stranger: stranger}
	c.Unwatch()
	c.informers = dynamicinformer.NewDynamicSharedInformerFactory(c.client, 0)
	c.watch(slices.Concat(kinds, kube.WorkloadKinds()))
	return c
}

func (c *crowd) watch(kinds []kube.Kind) {
	for _, kind := range kinds {
		if slices.Contains(c.kinds, kind) {
			continue
		}
		c.kinds = append(c.kinds, kind)
		c.Must(c.informers.ForResource(kind.GroupVersionResource()).Informer().AddIndexers(cache.Indexers{indexName: func(item any) ([]string, error) {
			return kube.IndexKeys(item.(k8sruntime.Object)), nil
		}}))
	}
	c.informers.Start(c.Context().Done())
	c.informers.WaitForCacheSync(c.Context().Done())
}

func (c *crowd) kind(matches func(kube.Kind) bool) schema.GroupVersionResource {
	return c.kinds[slices.IndexFunc(c.kinds, matches)].GroupVersionResource()
}

const indexName = "trafficshift"

// indexedCache is a kube.IndexedCache, as those of ctrlkit and the keeper are.
type indexedCache struct {
	kube.Listers
	crowd *crowd
}

func (c indexedCache) ListByKey(_ context.Context, kind schema.GroupVersionKind, key string) (objects []k8sruntime.Object, _ error) {
	informer := c.crowd.informerOf(kind)
	if informer == nil {
		return nil, errors.New("the kind is not cached")
	}
	items, err := informer.Informer().GetIndexer().ByIndex(indexName, key)
	for _, item := range items {
		objects = append(objects, item.(k8sruntime.Object))
	}
	return objects, err
}

func (c *crowd) informerOf(kind schema.GroupVersionKind) informers.GenericInformer {
	if i := slices.IndexFunc(c.kinds, func(k kube.Kind) bool { return k.GroupVersionKind == kind }); i >= 0 {
		return c.informers.ForResource(c.kinds[i].GroupVersionResource())
	}
	return nil
}

func (c *crowd) cache() kube.Option {
	return kube.WithClusterCache(indexedCache{func(kind schema.GroupVersionKind, namespace string) kube.Lister {
		if informer := c.informerOf(kind); informer != nil {
			return informer.Lister().ByNamespace(namespace)
		}
		return nil
	}, c})
}

// each calls do for the objects of some manifests.
func (c *crowd) each(manifests string, do func(dynamic.ResourceInterface, *unstructured.Unstructured) error) {
	for _, document := range strings.Split(strings.ReplaceAll(manifests, "$NS", c.Namespace), "---\n")[1:] {
		object := &unstructured.Unstructured{}
		c.Must(yaml.Unmarshal([]byte(document), &object.Object))
		resource := c.kind(func(k kube.Kind) bool { return k.Kind == object.GetKind() })
		if err := do(c.client.Resource(resource).Namespace(c.Namespace), object); err != nil {
			c.Errorf("%v", err)
		}
	}
}

func (c *crowd) create(manifests string) {
	c.each(manifests, func(client dynamic.ResourceInterface, object *unstructured.Unstructured) error {
		_, err := client.Create(c.Context(), object, metav1.CreateOptions{})
		return err
	})
}

func (c *crowd) growTo(others int) {
	const writers = 8
	var group sync.WaitGroup
	for writer := range writers {
		group.Go(func() {
			for i := c.others + writer; i < others; i += writers {
				c.create(c.stranger(i))
			}
		})
	}
	group.Wait()
	c.others = others
	time.Sleep(2 * time.Second)
}

// during gives work the rollout's objects, and takes them away again.
func (c *crowd) during(rollout scenario.Rollout, work func()) {
	c.create(rollout.Manifests)
	time.Sleep(rest)
	work()
	c.Fault = nil
	c.Finalize(c.Router(rollout.Mesh), router.Force())
	c.each(rollout.Manifests, func(client dynamic.ResourceInterface, object *unstructured.Unstructured) error {
		return client.Delete(c.Context(), object.GetName(), metav1.DeleteOptions{})
	})
	c.Must(c.AwaitEndpoints(c.Context(), c.Namespace))
}

// roll takes a rollout to its end, and returns the processor time of its calls.
func (c *crowd) roll(rollout scenario.Rollout, between func()) (seconds float64) {
	for _, want := range rollout.Steps {
		call := func() (result router.Result, err error) {
			seconds += cpuSeconds(func() { result, err = c.Router(rollout.Mesh).Apply(c.Context(), want) })
			between()
			c.Must(c.AwaitEndpoints(c.Context(), c.Namespace))
			time.Sleep(rest)
			return result, err
		}
		result := c.Run(call)
		for tries := 0; result.Reason == router.ReasonNotReady && tries < 3; tries++ { // A new clone has no EndpointSlice yet.
			result = c.Run(call)
		}
		c.Check(result.Done, "%s is not done: %s", rollout.Name, result.Message)
	}
	return seconds
}

// replay makes recorded writes through the dynamic client, and returns their processor time.
func (c *crowd) replay(writes []recordedWrite) (seconds float64) {
	for _, write := range writes {
		resource, name, _ := strings.Cut(write.path[strings.Index(write.path, c.Namespace)+len(c.Namespace)+1:], "/")
		client := c.client.Resource(c.kind(func(k kube.Kind) bool { return k.Resource == resource })).Namespace(c.Namespace)
		object := &unstructured.Unstructured{}
		err := json.Unmarshal(write.body, &object.Object)
		c.Must(err)
		if write.method == http.MethodPut {
			live, err := client.Get(c.Context(), name, metav1.GetOptions{})
			c.Must(err)
			object.SetUID(live.GetUID())
			object.SetResourceVersion(live.GetResourceVersion())
			unstructured.RemoveNestedField(object.Object, "spec", "clusterIP") // The server keeps the ones that it has.
			unstructured.RemoveNestedField(object.Object, "spec", "clusterIPs")
		}
		time.Sleep(rest)
		seconds += cpuSeconds(func() {
			switch write.method {
			case http.MethodPut:
				_, err = client.Update(c.Context(), object, metav1.UpdateOptions{})
			case http.MethodPost:
				_, err = client.Create(c.Context(), object, metav1.CreateOptions{})
			default:
				err = client.Delete(c.Context(), name, metav1.DeleteOptions{})
			}
		})
		c.Must(err)
	}
	return seconds
}

// rolloutCost is the medians of several whole rollouts in a process that has run one before, and of their writes made bare.
type rolloutCost struct{ requests, coldRequests, bytes, seconds, bareSeconds float64 }

func (c *crowd) cost(rollout scenario.Rollout) rolloutCost {
	var requests, bytes, seconds, bareSeconds []float64
	c.Restart(c.cache())
	for range 6 {
		var m *meter
		c.owners++
		c.Owner.UID = fmt.Sprint("uid-", c.owners) // The process remembers nothing of a new owner.
		runtime.GC()                               // The informers' heap is the host's, and collecting it would land on one sample at random.
		c.during(rollout, func() {
			m = newMeter(c.World)
			seconds = append(seconds, c.roll(rollout, func() {}))
		})
		requests, bytes = append(requests, float64(m.requests)), append(bytes, float64(m.bytesRead))
		policies, err := c.Cluster.PolicyKinds(c.Context()) // ctrlkit and the keeper watch these from here on.
		c.Must(err)
		c.watch(policies)
		c.during(rollout, func() { bareSeconds = append(bareSeconds, c.replay(m.writes)) })
	}
	return rolloutCost{median(requests[1:]), requests[0], median(bytes[1:]), median(seconds[1:]), median(bareSeconds[1:])}
}

// mostListsInACall returns how often one call lists one kind whole, at most, and how many such lists there are.
func (c *crowd) mostListsInACall(rollout scenario.Rollout) (most, total int) {
	c.Restart()
	c.during(rollout, func() {
		m := newMeter(c.World)
		c.roll(rollout, func() {
			for _, count := range m.wholeLists {
				most, total = max(most, count), total+count
			}
			clear(m.wholeLists)
		})
	})
	return most, total
}

// measureAmongOthers fills in the rows of some rollouts: alone, among 1,000 other applications, and among 10,000.
func (c *crowd) measureAmongOthers(b *testing.B, rollouts []scenario.Rollout) {
	alone := map[string]rolloutCost{}
	for _, others := range []int{0, 1000, 10000} {
		c.growTo(others)
		for _, rollout := range rollouts {
			name, cost := rollout.Name+": ", c.cost(rollout)
			if others > 0 {
				report(fmt.Sprintf("%sCPU among %d, over alone", name, others), cost.seconds/alone[name].seconds, 1.2)
				require(b, fmt.Sprintf("%sbytes read among %d, over alone", name, others), cost.bytes/alone[name].bytes, 1.2)
			}
			switch others {
			case 0:
				alone[name] = cost
				require(b, name+"requests", cost.requests, requestTargets[rollout.Name])
				report(name+"requests, in a new process", cost.coldRequests, -1)
				report(name+"KB read, alone", cost.bytes/1000, -1)
				report(name+"milliseconds of CPU, alone", 1000*cost.seconds, -1)
			case 1000:
				most, _ := c.mostListsInACall(rollout)
				report(name+"CPU among 1000, over its writes made bare", cost.seconds/cost.bareSeconds, 3)
				require(b, name+"with no cache, most whole lists of a kind in a call", float64(most), 1)
			}
		}
	}
}

// requestTargets has none for nginx, where each step also writes a canary Ingress.
var requestTargets = map[string]float64{"subsets": 16, "hosts": 16, "pin and clone": 28, "nginx": -1, "traefik": 16}

func BenchmarkWholeRollouts(b *testing.B) {
	for b.Loop() {
		newCrowd(b).measureAmongOthers(b, scenario.Rollouts())
	}
}

func BenchmarkIngressRollouts(b *testing.B) {
	for b.Loop() {
		c := newCrowdOf(b, scenario.IngressStranger, slices.Concat(nginx.Kinds(), traefik.Kinds()), testbed.WithTraefikCRDs())
		c.Create(`{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: nginx, annotations: {ingressclass.kubernetes.io/is-default-class: "true"}}, spec: {controller: k8s.io/ingress-nginx}}`)
		c.measureAmongOthers(b, scenario.IngressRollouts())
	}
}

// BenchmarkWaiting compares a call that waits for pods to pin to with a no-op, among 500 others.
func BenchmarkWaiting(b *testing.B) {
	c := newCrowd(b)
	c.growTo(500)
	rollout := scenario.Rollouts()[2]
	for b.Loop() {
		cost := func(want router.Traffic, reason router.Reason) (allocations float64) {
			c.Restart(c.cache())
			c.during(rollout, func() {
				c.Try(c.Router(rollout.Mesh), want, reason)
				time.Sleep(10 * rest)
				m := newMeter(c.World)
				allocations = testing.AllocsPerRun(50, func() {
					result, err := c.Router(rollout.Mesh).Apply(b.Context(), want)
					c.Check(err == nil && result.Reason == reason, "got %+v, %v", result, err)
				})
				require(b, fmt.Sprintf("a repeated call that is %s: requests", reason), float64(m.requests), 0)
			})
			return allocations
		}
		waiting, noOp := cost(scenario.Clones("v3", "", 0), router.ReasonNotReady), cost(scenario.Clones("v1", "", 0), router.ReasonDone)
		report("a call that only waits: allocations, over a no-op's", waiting/noOp, 1.2)
	}
}
