package scenario

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

// In these scenarios the host's cache has stalled, or holds only part of the cluster.

func cacheScenarios() []func(*World, Mesh) {
	return []func(*World, Mesh){
		aCacheThatLacksTheServiceGetsItsClone, aStalledCacheGivesAnEmptyCanaryNoMore, aStalledCacheAbortsToNoEmptyStable, aServiceThatTheCacheNeverGetsIsFound,
	}
}

// hostCache has the world's namespace, and no other.
type hostCache struct {
	w *World
	// lacks, if set, is true of the objects that it leaves out.
	lacks func(kind, name string) bool
	// stalled has all that it holds, by kind, once it hears of no more changes.
	stalled map[string][]kube.Tree
}

func (c *hostCache) kinds() []string {
	kinds := []string{"Service", "EndpointSlice", "Pod", c.w.mesh.Kind}
	if c.w.mesh == Meshes()[0] {
		kinds = append(kinds, "DestinationRule")
	}
	return kinds
}

func (c *hostCache) stall() {
	c.stalled = map[string][]kube.Tree{}
	for _, kind := range c.kinds() {
		c.stalled[kind] = c.w.List(kind)
	}
}

func (c *hostCache) List(_ context.Context, kind schema.GroupVersionKind, namespace string, selector labels.Selector) (objects []runtime.Object, _ error) {
	all, isStalled := c.stalled[kind.Kind]
	if !slices.Contains(c.kinds(), kind.Kind) {
		return nil, errors.New("the kind is not cached")
	} else if !isStalled {
		all = c.w.List(kind.Kind)
	}
	for _, body := range all {
		object := &unstructured.Unstructured{Object: body}
		isLacked := c.lacks != nil && c.lacks(kind.Kind, object.GetName())
		if !isLacked && (namespace == "" || namespace == c.w.Namespace) && selector.Matches(labels.Set(object.GetLabels())) {
			objects = append(objects, object)
		}
	}
	return objects, nil
}

func (c *hostCache) Get(ctx context.Context, kind schema.GroupVersionKind, namespace, name string) (runtime.Object, error) {
	objects, err := c.List(ctx, kind, namespace, labels.Everything())
	for _, object := range objects {
		if jsontree.String(object.(*unstructured.Unstructured).Object, "metadata", "name") == name {
			return object, nil
		}
	}
	if err == nil {
		err = apierrors.NewNotFound(schema.GroupResource{Resource: kind.Kind}, name)
	}
	return nil, err
}

func aCacheThatLacksTheServiceGetsItsClone(w *World, m Mesh) {
	before := plain(w, m, "shared")
	for _, lacks := range []func(kind, name string) bool{
		func(_, name string) bool { return name == "shared" },
		func(kind, _ string) bool { return kind != m.Kind },
		func(string, string) bool { return true },
	} {
		w.Restart(kube.WithCache(&hostCache{w: w, lacks: lacks}))
		w.Shift(w.Router(m), Clones("v1", "v2", 50))
		w.Expect("v1=50 v2=50")
		w.Restores(w.Router(m), before)
	}
}

// stallsAtHalf shifts to 50%, and then has the cache hear nothing more.
func stallsAtHalf(w *World, m Mesh) {
	plain(w, m, "web")
	cache := &hostCache{w: w}
	w.Restart(kube.WithClusterCache(cache))
	w.Shift(w.Router(m), Hosts(50))
	cache.stall()
}

func aStalledCacheGivesAnEmptyCanaryNoMore(w *World, m Mesh) {
	stallsAtHalf(w, m)
	w.Scale("v2", 0)
	result, err := w.Router(m).Apply(w.Context(), Hosts(100))
	w.Check(err == nil && !result.Done, "got %+v, %v", result, err)
	w.Expect("v1=100")
	w.Advance(router.DefaultSettle)
	result, err = w.Router(m).Apply(w.Context(), Hosts(100))
	w.Check(err == nil && !result.Done, "later it gets %+v, %v", result, err)
	w.Expect("v1=100")
}

func aStalledCacheAbortsToNoEmptyStable(w *World, m Mesh) {
	stallsAtHalf(w, m)
	w.Scale("v1", 0)
	result, err := w.Router(m).Apply(w.Context(), only("web"))
	w.Check(err == nil && !result.Done, "got %+v, %v", result, err)
	w.Scale("v1", 1)
	w.Shift(w.Router(m), only("web"))
	w.Expect("v1=100")
}

func aServiceThatTheCacheNeverGetsIsFound(w *World, m Mesh) {
	plain(w, m, "web")
	cache := &hostCache{w: w}
	w.Restart(kube.WithClusterCache(cache))
	want := Hosts(10)
	want.Canaries[0].Service, want.Canaries[0].CloneOf, want.Canaries[0].Revision = "clone", "late", Version("v2")
	w.Try(w.Router(m), want, router.ReasonServiceMissing)
	cache.stall()
	w.Create(service("late", ""))
	w.Shift(w.Router(m), want)
	w.Expect("v1=90 v2=10")
}

func aRouteOutsideTheCacheKeepsTheClone(w *World) {
	plain(w, Meshes()[0], "shared")
	w.Restart(kube.WithCache(&hostCache{w: w}))
	w.Shift(w.Istio(), Clones("v1", "v2", 10))
	w.Create(`{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: preview, namespace: $NS-zoo},
  spec: {hosts: [preview.$NS], http: [{route: [{destination: {host: shared-canary.$NS.svc.cluster.local}}]}]}}`)
	w.Shift(w.Istio(), Clones("v1", "", 0))
	w.Check(w.Get("Service", "shared-canary") != nil, "the clone is gone")
}
