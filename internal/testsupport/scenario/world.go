// Package scenario holds the tests that run twice: on the in-memory cluster, and in the test
// module on a real control plane. They use the public API only, and judge by where requests go.
package scenario

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/kubetest"
	"github.com/trafficshift/trafficshift/nginx"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/traefik"
)

// T is what testing.T and rapid.T have in common.
type T interface {
	Helper()
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Context() context.Context
}

// Platform is a cluster to run on.
type Platform struct {
	Config *rest.Config
	// Apply creates or replaces objects, and their namespaces.
	Apply   func(ctx context.Context, manifests string) error
	SetPods func(ctx context.Context, namespace, group string, labels map[string]string, n int) error
	// AwaitEndpoints returns once EndpointSlices agree with Services and Pods.
	AwaitEndpoints func(ctx context.Context, namespace string) error
	// SetStatus replaces an object's status with the one that it has here.
	SetStatus func(ctx context.Context, object *unstructured.Unstructured) error
	// Admit has a mutating webhook change each Service, route and rule that is written in a namespace, until ctx ends.
	// Without it, the World does that to the library's requests.
	Admit func(ctx context.Context, namespace string, mutate func(object map[string]any)) error
	// Versions has the version at which a kind is served, if that is not v1, or "" if it is not installed.
	Versions map[string]string
	// Server is set for the in-memory cluster.
	Server *kubetest.Server
}

// InMemory returns a new in-memory cluster.
func InMemory() Platform {
	s := kubetest.New()
	return Platform{
		Config: s.Config(), Server: s,
		Apply: func(_ context.Context, manifests string) error { return s.Apply(manifests) },
		SetPods: func(_ context.Context, namespace, group string, labels map[string]string, n int) error {
			return s.SetPods(namespace, group, labels, n)
		},
		AwaitEndpoints: func(context.Context, string) error { return nil },
		SetStatus:      func(_ context.Context, object *unstructured.Unstructured) error { return s.Update(object) },
	}
}

// World is one namespace, a clock that moves only when told, and a watchdog that checks the
// cluster after every write of the library's.
type World struct {
	T
	Platform
	Namespace string
	Owner     ownership.Owner
	Cluster   *kube.Cluster
	// Fault, if set, carries out each of the library's requests.
	Fault func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error)

	client   dynamic.Interface
	elapsed  atomic.Int64
	mu       sync.Mutex
	pods     map[string]int
	requests []string
	// writing has the watchdog see one write at a time.
	writing sync.Mutex
	webhook atomic.Pointer[func(object kube.Tree)]
	watchdog
}

// NewWorld returns a world whose Services web, web-canary and legacy select versions v1, v2 and
// old, each of which has a pod. The Service shared selects all of them.
func NewWorld(t T, platform Platform, namespace string) *World {
	w := &World{T: t, Platform: platform, Namespace: namespace, pods: map[string]int{}}
	w.Owner = ownership.Owner{APIVersion: "acme.io/v1", Kind: "Rollout", Namespace: namespace, Name: "web", UID: "uid-" + namespace}
	var err error
	w.client, err = dynamic.NewForConfig(platform.Config)
	w.Must(err)
	w.Restart()
	w.Create(service("web", "v1") + service("web-canary", "v2") + service("legacy", "old") + service("shared", ""))
	for _, version := range []string{"v1", "v2", "old"} {
		w.Scale(version, 1)
	}
	return w
}

func service(name, version string) string {
	if version != "" {
		version = ", version: " + version
	}
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: $NS}, spec: {selector: {app: web%s}, ports: [{name: http, port: 80}]}}\n", name, version)
}

// Restart forgets all that the library has in memory.
func (w *World) Restart(opts ...kube.Option) {
	config := rest.CopyConfig(w.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return tap{w, next} })
	var err error
	w.Cluster, err = kube.Connect(config, opts...)
	w.Must(err)
}

type tap struct {
	w    *World
	next http.RoundTripper
}

func (t tap) RoundTrip(request *http.Request) (*http.Response, error) {
	w := t.w
	send := func() (*http.Response, error) {
		w.mu.Lock()
		w.requests = append(w.requests, request.Method+" "+request.URL.Path)
		w.mu.Unlock()
		if mutate := w.webhook.Load(); mutate != nil && w.Admit == nil && (request.Method == http.MethodPut || request.Method == http.MethodPost) {
			w.Must(rewriteBody(request, *mutate))
		}
		if request.Method == http.MethodGet || w.unwatched {
			return t.next.RoundTrip(request)
		}
		w.writing.Lock()
		defer w.writing.Unlock()
		w.inspect("")
		response, err := t.next.RoundTrip(request)
		if strings.Contains(request.URL.Path, "/services") {
			w.Must(w.AwaitEndpoints(w.Context(), w.Namespace))
		}
		w.inspect(request.Method + " " + request.URL.Path)
		return response, err
	}
	if w.Fault != nil {
		return w.Fault(request, send)
	}
	return send()
}

// Writes returns the library's write requests since the last call of Writes or Requests.
func (w *World) Writes() (writes []string) {
	for _, request := range w.Requests() {
		if !strings.HasPrefix(request, http.MethodGet) {
			writes = append(writes, request)
		}
	}
	return writes
}

// Requests returns the library's requests since the last call of Writes or Requests.
func (w *World) Requests() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	requests := w.requests
	w.requests = nil
	return requests
}

// Now implements router.Clock.
func (w *World) Now() time.Time { return time.Unix(1_800_000_000, w.elapsed.Load()) }

// Advance moves the clock.
func (w *World) Advance(d time.Duration) { w.elapsed.Add(int64(d)) }

// Must fails the test on an error.
func (w *World) Must(err error) {
	w.Helper()
	if err != nil {
		w.Fatalf("%v", err)
	}
}

// Create creates or replaces objects. $NS stands for the namespace.
func (w *World) Create(manifests string) {
	w.Helper()
	w.Must(w.Apply(w.Context(), strings.ReplaceAll(manifests, "$NS", w.Namespace)))
	if strings.Contains(manifests, "kind: Service,") {
		w.Must(w.AwaitEndpoints(w.Context(), w.Namespace))
	}
}

// Scale sets the number of ready pods of a version.
func (w *World) Scale(version string, n int) {
	w.Helper()
	w.pods[version] = n
	w.Must(w.SetPods(w.Context(), w.Namespace, version, map[string]string{"app": "web", "version": version}, n))
}

func (w *World) resource(kind string) dynamic.ResourceInterface {
	resource := schema.GroupVersionResource{Group: "acme.io", Version: "v1", Resource: "rollouts"}
	for _, k := range slices.Concat(istio.Kinds(), gatewayapi.Kinds(), nginx.Kinds(), traefik.Kinds(), kube.WorkloadKinds()) {
		if k.Kind == kind {
			k.Version = cmp.Or(w.Versions[kind], k.Version)
			resource = k.GroupVersionResource()
		}
	}
	return w.client.Resource(resource).Namespace(w.Namespace)
}

// List returns the objects of a kind, by name.
func (w *World) List(kind string) (objects []kube.Tree) {
	w.Helper()
	if w.Server != nil {
		for _, object := range w.Server.Objects(kind, w.Namespace) {
			objects = append(objects, object.Object)
		}
		return objects
	}
	if version, known := w.Versions[kind]; known && version == "" {
		return nil
	}
	list, err := w.resource(kind).List(w.Context(), metav1.ListOptions{})
	w.Must(err)
	for _, item := range list.Items {
		objects = append(objects, item.Object)
	}
	return objects
}

// Get returns nil if there is no such object.
func (w *World) Get(kind, name string) kube.Tree { return named(w.List(kind), name) }

func named(objects []kube.Tree, name string) kube.Tree {
	for _, object := range objects {
		if jsontree.String(object, "metadata", "name") == name {
			return object
		}
	}
	return nil
}

// Edit changes an object as a user would.
func (w *World) Edit(kind, name string, edit func(object kube.Tree)) {
	w.Helper()
	object := w.Get(kind, name)
	edit(object)
	_, err := w.resource(kind).Update(w.Context(), &unstructured.Unstructured{Object: object}, metav1.UpdateOptions{})
	w.Must(err)
}

// Delete deletes an object.
func (w *World) Delete(kind, name string) {
	w.Helper()
	w.Must(w.resource(kind).Delete(w.Context(), name, metav1.DeleteOptions{}))
}

// Snapshot spells out all that a user or a proxy could notice of the objects that routers write.
// That includes our labels, though not the records, which hold times.
func (w *World) Snapshot() string {
	w.Helper()
	all := map[string]any{}
	kinds := []string{"VirtualService", "DestinationRule", "HTTPRoute", "GRPCRoute", "TCPRoute", "TLSRoute", "Service"}
	if w.Server != nil || w.mesh.isIngress() {
		kinds = append(kinds, ingressKinds()...)
	}
	for _, kind := range kinds {
		for _, object := range w.List(kind) {
			metadata, spec := jsontree.Map(object, "metadata"), jsontree.Map(object, "spec")
			annotations := jsontree.Strings(metadata, "annotations")
			for key := range annotations {
				if strings.HasPrefix(key, ownership.KeyPrefix) {
					annotations[key] = "(a record)"
				}
			}
			if name := jsontree.String(metadata, "name"); jsontree.Get(metadata, "labels", ownership.ClaimedLabel) != nil && kind == "Service" && name != "shared" {
				spec = jsontree.With(jsontree.With(spec, nil, "clusterIP"), nil, "clusterIPs")
			}
			all[kind+" "+jsontree.String(metadata, "name")] = []any{metadata["labels"], annotations, metadata["ownerReferences"], spec}
		}
	}
	text, err := yaml.Marshal(all)
	w.Must(err)
	return string(text)
}

// Settings returns those of a router that follows the world's clock, and waits equally long on every proxy.
func (w *World) Settings() router.Settings {
	return router.Settings{Clock: w, Settle: router.DefaultSettle}
}

// KillAfter has the in-memory server fail every request that follows the first for which isLast is true.
func (w *World) KillAfter(isLast func(kubetest.Request) bool) {
	var isKilled atomic.Bool
	w.Server.Intercept(func(r kubetest.Request) kubetest.Fault {
		if isKilled.Load() {
			return kubetest.Fault{Status: http.StatusInternalServerError}
		}
		isKilled.Store(isLast(r))
		return kubetest.Fault{}
	})
}
