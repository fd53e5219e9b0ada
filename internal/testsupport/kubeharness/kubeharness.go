// Package kubeharness is the routertest.Harness of each Kubernetes provider. It reaches
// the cluster only through the API, so it serves for the in-memory server and for a real one.
package kubeharness

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/kubetest"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/routertest"
)

type tree = jsontree.Tree

// Cluster is an API server, and what stands in for its kubelets.
type Cluster struct {
	Config *rest.Config
	// SetPods makes a group of n ready pods. It creates the namespace if that is needed.
	SetPods func(ctx context.Context, namespace, group string, labels map[string]string, n int) error
	// AwaitEndpoints returns once the EndpointSlices of a namespace have caught up.
	AwaitEndpoints func(ctx context.Context, namespace string) error
	// Apply creates objects. On the in-memory server, that also installs their kinds.
	Apply func(ctx context.Context, manifests string) error
}

// InMemory returns a Cluster over server.
func InMemory(server *kubetest.Server) Cluster {
	return Cluster{
		Config: server.Config(),
		SetPods: func(_ context.Context, namespace, group string, labels map[string]string, n int) error {
			return server.SetPods(namespace, group, labels, n)
		},
		AwaitEndpoints: func(context.Context, string) error { return nil },
		Apply:          func(_ context.Context, manifests string) error { return server.Apply(manifests) },
	}
}

// dialect is what differs between the providers. All routes are in one object, named routeObject.
type dialect struct {
	// kinds are those that routers write beside Services, the kind of the route object first.
	kinds []kube.Kind
	// morePorts is how many ports each Service has after 80.
	morePorts int
	// spec is that of the route object, apart from its list of routes, which is named section.
	spec    tree
	section string
	// timeout is the path of a route's timeout.
	timeout []string
	route   func(routertest.Route) tree
	// policy is the manifest of an object that attaches to the route $ROUTE, in the namespace $NS.
	policy string
	router func(cluster *kube.Cluster, namespace string, config routertest.Config) (router.Router, error)
	sweep  func(ctx context.Context, cluster *kube.Cluster, sweep router.Sweep) ([]router.Swept, error)
	// otherKind is a backend that is not a Service, and whose readiness cannot be known.
	otherKind router.Backend
	// otherObject is the manifest that it needs, if any.
	otherObject string
	// grant, if set, is the manifest of what lets routes in $NS lead to the namespace $NS-next.
	grant string
	send  func(m *mesh, object tree, request meshsim.Request) (meshsim.Outcome, error)
}

const routeObject = "web"

// namespaces counts the meshes of this process, each of which has a namespace of its own.
var namespaces atomic.Int64

// mesh is one namespace.
type mesh struct {
	dialect
	ctx       context.Context
	cluster   Cluster
	client    dynamic.Interface
	namespace string
	// listed holds what was read since the last write. The suite looks far more often than anyone writes.
	listed map[kube.Kind]*unstructured.UnstructuredList
	// guarded is the name of the route that has a policy.
	guarded string
}

func (d dialect) newMesh(t testing.TB, cluster Cluster) routertest.Mesh {
	t.Helper()
	return d.deployed(t, cluster).forSuite()
}

func (d dialect) deployed(t testing.TB, cluster Cluster) *mesh {
	t.Helper()
	m := &mesh{dialect: d, ctx: t.Context(), cluster: cluster, namespace: fmt.Sprint("conformance-", namespaces.Add(1))}
	m.listed = map[kube.Kind]*unstructured.UnstructuredList{}
	var err error
	if m.client, err = dynamic.NewForConfig(cluster.Config); err == nil {
		err = m.deploy()
	}
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func (m *mesh) forSuite() routertest.Mesh {
	return routertest.Mesh{
		Router: m.newRouter, AddRoute: m.addRoute, SetTimeout: m.setTimeout, SetReady: m.setReady, EditRecords: m.editRecords,
		AttachPolicy: m.attachPolicy, Send: m.reply, Destinations: m.destinations, Objects: m.objects,
		AddElsewhere: m.addElsewhere, Annotate: m.annotate, Annotations: m.annotations, Sweep: m.sweepAll,
	}
}

func (m *mesh) newRouter(config routertest.Config) (router.Router, error) {
	hooked := rest.CopyConfig(m.cluster.Config)
	hooked.Wrap(func(next http.RoundTripper) http.RoundTripper { return hook{m, next, config.BeforeWrite} })
	cluster, err := kube.Connect(hooked)
	if err != nil {
		return nil, err
	}
	// An owner in the objects' namespace could be referred to, were it not absent.
	config.Owner.Namespace = m.namespace
	return m.router(cluster, m.namespace, config)
}

func (m *mesh) sweepAll(sweep router.Sweep) ([]router.Swept, error) {
	defer clear(m.listed)
	cluster, err := kube.Connect(m.cluster.Config)
	if err != nil {
		return nil, err
	}
	// Other meshes may share the cluster, and the suite has damaged some of their records.
	swept, err := m.sweep(m.ctx, cluster, sweep)
	if errors.Is(err, router.ErrRecord) {
		err = nil
	}
	return swept, err
}

// hook announces a router's writes. After one to a Service it waits for the endpoints, because
// the suite's clock does not.
type hook struct {
	mesh        *mesh
	next        http.RoundTripper
	beforeWrite func() error
}

func (h hook) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet {
		return h.next.RoundTrip(request)
	}
	if err := h.beforeWrite(); err != nil {
		return nil, err
	}
	response, err := h.next.RoundTrip(request)
	clear(h.mesh.listed)
	if err != nil || !strings.Contains(request.URL.Path, "/services") {
		return response, err
	}
	if err := h.mesh.cluster.AwaitEndpoints(request.Context(), h.mesh.namespace); err != nil {
		_ = response.Body.Close()
		return nil, err
	}
	return response, nil
}
