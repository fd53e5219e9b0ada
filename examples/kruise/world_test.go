package kruise_test

import (
	"context"
	"maps"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/trafficshift/trafficshift/examples/kruise"
	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/kubetest"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

const httpRoute = `
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {namespace: shop, name: web}
spec:
  parentRefs: [{name: edge}]
  rules: [{backendRefs: [{name: web, port: 80}]}]
`

type mesh struct {
	name, kind, route, canaryService string
}

var (
	istioSubsets  = mesh{"istio subsets", "VirtualService", virtualService, ""}
	istioServices = mesh{"istio services", "VirtualService", virtualService, "web-canary"}
	gateway       = mesh{"gateway api", "HTTPRoute", httpRoute, "web-canary"}

	plain  = meshsim.Request{}
	tester = meshsim.Request{Headers: map[string]string{"version": "canary"}}
)

// shares maps a revision to its percentage of the requests. The key "" is for those that fail.
type shares map[string]float64

// world is a cluster with two pods of v1, in which a test plays the rollout controller.
type world struct {
	mesh
	t      *testing.T
	server *kubetest.Server
	clock  clock
	// revision is that of the canary, and last the result of the latest task.
	revision string
	last     router.Result
	original map[string]any
}

func onEveryMesh(t *testing.T, test func(*world)) {
	for _, m := range []mesh{istioSubsets, istioServices, gateway} {
		t.Run(m.name, func(t *testing.T) { test(newWorld(t, m)) })
	}
}

func newWorld(t *testing.T, m mesh) *world {
	w := &world{mesh: m, t: t, server: kubetest.New(), clock: clock{time.Unix(1e9, 0)}, revision: "v2"}
	w.server.SetGateway(func(*unstructured.Unstructured) []metav1.Condition {
		return []metav1.Condition{{Type: "Accepted", Status: "True"}, {Type: "ResolvedRefs", Status: "True"}}
	})
	w.must(w.server.Apply(service + "---" + m.route))
	w.original = w.configuration()
	w.scale("v1", 2)
	w.server.AfterWrite(func(r kubetest.Request) { w.checkServes("after " + r.Verb + " of " + r.Kind + " " + r.Name) })
	return w
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// provider shares nothing with earlier ones, as if the controller had restarted.
func (w *world) provider() *kruise.Provider {
	cluster, err := kube.Connect(w.server.Config())
	w.must(err)
	owner := ownership.Owner{APIVersion: "acme.io/v1", Kind: "Rollout", Namespace: "shop", Name: "web", UID: "1"}
	settings := router.Settings{Clock: &w.clock}
	p := &kruise.Provider{StableService: "web", CanaryService: w.canaryService,
		RevisionLabel: "revision", StableRevision: "v1", CanaryRevision: w.revision}
	if w.kind == "HTTPRoute" {
		p.Router, err = gatewayapi.New(cluster, gatewayapi.Config{Owner: owner, Namespace: "shop", Settings: settings,
			Routes: []gatewayapi.Route{{Kind: "HTTPRoute", Name: "web"}}})
	} else {
		p.Router, err = istio.New(cluster, istio.Config{Owner: owner, Namespace: "shop", Settings: settings,
			VirtualServices: []istio.VirtualService{{Name: "web"}}})
	}
	w.must(err)
	return p
}

type task func(*kruise.Provider, context.Context) (again bool, err error)

var (
	pin      task = (*kruise.Provider).PinStable
	unpin    task = (*kruise.Provider).UnpinStable
	unroute  task = (*kruise.Provider).Unroute
	finalise task = (*kruise.Provider).Finalise
)

func ensure(strategy kruise.Strategy) task {
	return func(p *kruise.Provider, ctx context.Context) (bool, error) {
		verified, err := p.EnsureRoutes(ctx, &strategy)
		return !verified, err
	}
}

func traffic(percent string) task { return ensure(kruise.Strategy{Traffic: &percent}) }

// finishes reports whether a task ends while the pods stay as they are.
func (w *world) finishes(do task) bool {
	w.t.Helper()
	for range 20 {
		p := w.provider()
		again, err := do(p, w.t.Context())
		w.must(err)
		if w.last = p.Last; !again {
			return true
		}
		w.clock.now = w.clock.now.Add(p.Last.RequeueAfter)
	}
	return false
}

func (w *world) run(tasks ...task) {
	w.t.Helper()
	for i, do := range tasks {
		if !w.finishes(do) {
			w.t.Fatalf("task %d is stuck: %s: %s", i, w.last.Reason, w.last.Message)
		}
	}
}

// scale sets the pods of a revision, which must lose no request.
func (w *world) scale(revision string, pods int) {
	w.t.Helper()
	w.crash(revision, pods)
	w.checkServes("after scaling " + revision)
}

// crash sets the pods of a revision, whatever becomes of its requests.
func (w *world) crash(revision string, pods int) {
	w.t.Helper()
	w.must(w.server.SetPods("shop", revision, map[string]string{"app": "web", "revision": revision}, pods))
}

func (w *world) checkServes(when string) {
	w.t.Helper()
	for _, request := range []meshsim.Request{plain, tester} {
		if got := w.shares(request); got[""] > 0 || len(got) == 0 {
			w.t.Errorf("%s, requests with headers %v fail: %v", when, request.Headers, got)
		}
	}
}

func (w *world) outcome(request meshsim.Request) meshsim.Outcome {
	route := w.server.Object(w.kind, "shop", "web").Object
	if w.kind == "HTTPRoute" {
		return meshsim.Gateway(route, request)
	}
	var rules []map[string]any
	for _, rule := range w.server.Objects("DestinationRule", "") {
		rules = append(rules, rule.Object)
	}
	return meshsim.Istio(route, rules, request)
}

// shares follows a request through the route, the subset and the Service to the pods.
func (w *world) shares(request meshsim.Request) shares {
	got := shares{}
	for _, d := range w.outcome(request).Destinations {
		var revisions []string
		if selector := w.selector(d.Service); selector != nil && !d.MissingSubset {
			for _, pod := range w.server.Objects("Pod", "shop") {
				has := labels.Set(pod.GetLabels())
				if labels.SelectorFromSet(selector).Matches(has) && labels.SelectorFromSet(d.Labels).Matches(has) {
					revisions = append(revisions, has["revision"])
				}
			}
		}
		if revisions == nil {
			revisions = []string{""}
		}
		for _, revision := range revisions {
			got[revision] += d.Percent / float64(len(revisions))
		}
	}
	return got
}

// selector is nil for a Service that does not exist.
func (w *world) selector(service string) map[string]string {
	object := w.server.Object("Service", "shop", service)
	if object == nil {
		return nil
	}
	selector, _, _ := unstructured.NestedStringMap(object.Object, "spec", "selector")
	return selector
}

func (w *world) expect(request meshsim.Request, want shares) {
	w.t.Helper()
	if got := w.shares(request); !maps.Equal(got, want) {
		w.t.Fatalf("requests with headers %v go to %v, want %v (%s: %s)", request.Headers, got, want, w.last.Reason, w.last.Message)
	}
}

// configuration is every object that a release may touch or leave behind.
func (w *world) configuration() map[string]any {
	all := map[string]any{}
	for _, kind := range []string{"Service", "DestinationRule", w.kind} {
		for _, o := range w.server.Objects(kind, "") {
			all[kind+" "+o.GetName()] = []any{o.Object["spec"], o.GetLabels(), o.GetAnnotations()}
		}
	}
	return all
}

func (w *world) expectHandedBack() {
	w.t.Helper()
	if difference := cmp.Diff(w.original, w.configuration()); difference != "" {
		w.t.Errorf("the release left its mark (-before +after):\n%s", difference)
	}
}
