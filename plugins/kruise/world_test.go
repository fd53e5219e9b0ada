package kruise_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/openkruise/rollouts/api/v1beta1"
	"github.com/openkruise/rollouts/pkg/trafficrouting"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	gatewayv1beta1 "sigs.k8s.io/gateway-api/apis/v1beta1"
	"sigs.k8s.io/yaml"

	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/plugins/kruise"
	"github.com/trafficshift/trafficshift/routing"
)

const hashLabel = "pod-template-hash"

// mesh is a way to route: the user's object, and the Rollout's reference to it.
type mesh struct {
	name, apiVersion, kind, spec, ref string
	subsets                           bool
}

func meshes() []mesh {
	istio := mesh{"istio", "networking.istio.io/v1", "VirtualService", "{hosts: [web], http: [{route: [{destination: {host: web}}]}]}",
		"customNetworkRefs: [{apiVersion: networking.istio.io/v1, kind: VirtualService, name: web}]", false}
	subsets := istio
	subsets.name, subsets.subsets = "subsets", true
	return []mesh{
		{"gateway", "gateway.networking.k8s.io/v1", "HTTPRoute", "{parentRefs: [{name: web}], rules: [{backendRefs: [{name: web, port: 80}]}]}", "gateway: {httpRouteName: web}", false},
		{"nginx", "networking.k8s.io/v1", "Ingress",
			"{rules: [{host: $NS, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}]}", "ingress: {name: web}", false},
		istio, subsets,
	}
}

type connection struct {
	config *rest.Config
	client client.Client
}

var (
	admin = sync.OnceValues(func() (c connection, err error) {
		klog.SetLogger(logr.Discard())
		if c.config, err = clientcmd.BuildConfigFromFlags("", os.Getenv(kubeconfigVariable)); err != nil {
			return c, err
		}
		c.config.QPS = -1
		if err = errors.Join(v1beta1.AddToScheme(scheme.Scheme), gatewayv1beta1.AddToScheme(scheme.Scheme)); err == nil {
			c.client, err = client.New(c.config, client.Options{})
		}
		return c, err
	})
	serial atomic.Int32
)

// world plays Kruise's controller and the kubelet for the Rollout web, in a namespace of its own.
type world struct {
	*testing.T
	connection
	mesh
	namespace string
	rollout   *v1beta1.Rollout
	// canary is the revision that is being released. Stable is v1.
	canary string
	tasks  kruise.Tasks
	stop   func()

	// mu is held during each write of the adapter's, and while a pod goes.
	mu   sync.Mutex
	pods map[string]bool
	// isInOutage is set from a pod's unannounced death until it has been diverted from.
	isInOutage bool
	// least is the share that the canary must have after every write.
	least float64
	// settle is the next adapter's settling time, if it is not to be the usual one.
	settle string
}

func newWorld(t *testing.T, m mesh) *world {
	c, err := admin()
	w := &world{T: t, connection: c, mesh: m, namespace: fmt.Sprint("kruise-", serial.Add(1)), canary: "v2", pods: map[string]bool{}}
	w.must(err)
	w.must(w.client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.namespace}}))
	w.create("v1", "Service", "{selector: {app: web}, ports: [{name: http, port: 80}]}")
	w.create(m.apiVersion, m.kind, m.spec)
	rollout := w.create("rollouts.kruise.io/v1beta1", "Rollout", "{workloadRef: {apiVersion: apps/v1, kind: Deployment, name: web}, strategy: {canary: {steps: [{replicas: 1}],"+
		" trafficRoutings: [{service: web, "+m.ref+"}]}}}")
	w.rollout = &v1beta1.Rollout{}
	w.must(runtime.DefaultUnstructuredConverter.FromUnstructured(rollout.Object, w.rollout))
	w.setPod("v1", true)
	w.start()
	t.Cleanup(func() { w.stop() })
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) create(apiVersion, kind, spec string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	text := fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {namespace: $NS, name: web}, spec: %s}", apiVersion, kind, spec)
	w.must(yaml.Unmarshal([]byte(strings.ReplaceAll(text, "$NS", w.namespace)), object))
	w.must(w.client.Create(w.Context(), object))
	return object
}

// start starts a controller manager with the adapter.
func (w *world) start() {
	config := rest.CopyConfig(w.config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return watchdog{w, next} })
	mgr, err := manager.New(config, manager.Options{
		Namespace: w.namespace, MetricsBindAddress: "0", Logger: logr.Discard(),
		MapperProvider: func(*rest.Config) (meta.RESTMapper, error) { return w.client.RESTMapper(), nil },
		// Kruise's own manager reads its ConfigMap in another namespace.
		ClientDisableCacheFor: []client.Object{&corev1.ConfigMap{}},
	})
	w.must(err)
	w.tasks, err = kruise.New(mgr, kruise.Options{Namespace: w.namespace, Spec: routing.Spec{Settle: cmp.Or(w.settle, "100ms"), Gateway: "full", GatewayStatus: "ignored", IngressController: "ingress-nginx"}})
	w.must(err)
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- mgr.Start(ctx) }()
	<-mgr.Elected()
	w.stop = sync.OnceFunc(func() {
		cancel()
		w.must(<-stopped)
	})
}

// watchdog follows requests after every write.
type watchdog struct {
	*world
	next http.RoundTripper
}

func (w watchdog) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet || strings.HasSuffix(request.URL.Path, "/events") {
		return w.next.RoundTrip(request)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	response, err := w.next.RoundTrip(request)
	for _, headers := range []map[string]string{nil, testers()} {
		if shares := w.shares(headers); shares[nobody] > 0 && !w.isInOutage || shares[w.canary] < w.least {
			w.Errorf("after %s %s, requests go to %v", request.Method, request.URL.Path, shares)
		}
	}
	return response, err
}

const nobody = "none"

func testers() map[string]string { return map[string]string{"x-beta": "yes", "cookie": "beta=always"} }

func (w *world) list(apiVersion, kind string) (objects []map[string]any) {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(schema.FromAPIVersionAndKind(apiVersion, kind+"List"))
	if err := w.client.List(context.Background(), list, client.InNamespace(w.namespace)); err != nil {
		w.Error(err)
	}
	for _, item := range list.Items {
		objects = append(objects, item.Object)
	}
	return objects
}

// shares says which revisions get a request, through the route, the subset and the Service.
func (w *world) shares(headers map[string]string) map[string]float64 {
	routes, request := w.list(w.apiVersion, w.kind), meshsim.Request{Host: w.namespace, Path: "/", Headers: headers}
	var outcome meshsim.Outcome
	switch {
	case len(routes) == 0:
	case w.kind == "Ingress":
		outcome = meshsim.Nginx(routes, request)
	case w.kind == "HTTPRoute":
		outcome = meshsim.Gateway(routes[0], request)
	default:
		outcome = meshsim.Istio(routes[0], w.list(w.apiVersion, "DestinationRule"), request)
	}
	shares, services := map[string]float64{}, w.list("v1", "Service")
	for _, d := range outcome.Destinations {
		var reached []string
		for _, service := range services {
			for revision := range w.pods {
				pod := labels.Set{"app": "web", hashLabel: revision}
				selects := func(selector map[string]string) bool { return labels.SelectorFromSet(selector).Matches(pod) }
				if jsontree.String(service, "metadata", "name") == d.Service && selects(jsontree.Strings(service, "spec", "selector")) && selects(d.Labels) && !d.MissingSubset {
					reached = append(reached, revision)
				}
			}
		}
		if len(reached) == 0 {
			reached = []string{nobody}
		}
		for _, revision := range reached {
			shares[revision] += d.Percent / float64(len(reached))
		}
	}
	return shares
}

func (w *world) where(headers map[string]string) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	shares := w.shares(headers)
	var words []string
	for _, revision := range slices.Sorted(maps.Keys(shares)) {
		words = append(words, fmt.Sprintf("%s=%.4g", revision, shares[revision]))
	}
	return strings.Join(words, ",")
}

// setPod starts or stops a revision's pod.
func (w *world) setPod(revision string, runs bool) {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.namespace, Name: revision, Labels: map[string]string{"app": "web", hashLabel: revision}},
		Spec:       corev1.PodSpec{NodeName: "testbed", Containers: []corev1.Container{{Name: "app", Image: "none"}}},
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !runs {
		delete(w.pods, revision)
		w.must(w.client.Delete(w.Context(), pod, client.GracePeriodSeconds(0)))
		return
	}
	w.pods[revision] = true
	w.must(w.client.Create(w.Context(), pod))
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, PodIP: "192.0.2." + revision[1:], Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
	w.must(w.client.Status().Update(w.Context(), pod))
}

// snapshot spells all that the user has written, and all that is beside it.
func (w *world) snapshot() (text string) {
	for _, object := range slices.Concat(w.list("v1", "Service"), w.list(w.apiVersion, w.kind), w.list("networking.istio.io/v1", "DestinationRule")) {
		metadata := jsontree.Map(object, "metadata")
		text += fmt.Sprintln(metadata["name"], metadata["labels"], metadata["annotations"], object["spec"])
	}
	return text
}

func (w *world) routingContext(step v1beta1.TrafficRoutingStrategy) *trafficrouting.TrafficRoutingContext {
	refs := slices.Clone(w.rollout.Spec.Strategy.GetTrafficRouting())
	refs[0].GracePeriodSeconds = 0
	return &trafficrouting.TrafficRoutingContext{
		Namespace: w.namespace, ObjectRef: refs, Strategy: step, DisableGenerateCanaryService: w.subsets,
		OwnerRef:         *metav1.NewControllerRef(w.rollout, v1beta1.SchemeGroupVersion.WithKind("Rollout")),
		RevisionLabelKey: hashLabel, StableRevision: "v1", CanaryRevision: w.canary,
	}
}

// until calls holds until it is true. An error is tried again, as Kruise would.
func (w *world) until(what string, holds func() (bool, error)) {
	w.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(150 * time.Millisecond) {
		isSo, err := holds()
		if isSo && err == nil {
			return
		}
		if time.Now().After(deadline) {
			w.Fatalf("%s did not end: %v; requests go to %s\n%s", what, err, w.where(nil), w.snapshot())
		}
	}
}
