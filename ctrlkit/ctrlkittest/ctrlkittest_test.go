package ctrlkittest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/trafficshift/trafficshift/ctrlkit/ctrlkittest"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/routing"
)

const (
	service = `
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}, spec: {selector: {app: web}, ports: [{port: 80}]}}
---
# An empty document is passed over.
---
`
	virtualService = `{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: web, namespace: shop},
  spec: {hosts: [web], http: [{route: [{destination: {host: web}}]}]}}`
	httpRoute = `{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: web, namespace: shop},
  spec: {parentRefs: [{name: edge}], rules: [{backendRefs: [{name: web, port: 80, weight: 1}]}]}}`
	ingress = `{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: nginx}, spec: {controller: k8s.io/ingress-nginx}}
---
{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web, namespace: shop},
  spec: {ingressClassName: nginx, rules: [{host: shop, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}]}}`
	ingressRoute = "{apiVersion: traefik.io/v1alpha1, kind: IngressRoute, metadata: {name: web, namespace: shop},\n" +
		"  spec: {routes: [{kind: Rule, match: 'Host(`shop`)', services: [{name: web, port: 80}]}]}}"
)

var owner = ownership.Owner{APIVersion: "v1", Kind: "ConfigMap", Namespace: "shop", Name: "web", UID: "1"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func pod(version string) client.Object {
	return ctrlkittest.ReadyPod("shop", version, map[string]string{"app": "web", "version": version})
}

// newRouter returns one for the last of some manifests, which is in a new fake client with a pod of v1.
func newRouter(t *testing.T, manifests string, funcs interceptor.Funcs, types ...func(*runtime.Scheme) error) (router.Router, client.Client, client.Object) {
	scheme := runtime.NewScheme()
	for _, add := range append(types, clientgoscheme.AddToScheme) {
		must(t, add(scheme))
	}
	objects := ctrlkittest.Objects(t, service+manifests)
	route := objects[len(objects)-1]
	c := fake.NewClientBuilder().WithScheme(scheme).WithObjects(append(objects, pod("v1"))...).WithInterceptorFuncs(funcs).Build()
	spec := routing.Spec{Settle: "0s", Routes: []routing.Route{{Kind: route.GetObjectKind().GroupVersionKind().Kind, Name: "web"}}}
	r, err := routing.New(ctrlkittest.Cluster(t, c), routing.Config{Owner: owner, Namespace: "shop", Spec: spec})
	must(t, err)
	return r, c, route
}

func quarterToV2(subsets bool) router.Traffic {
	want := router.Traffic{Stable: router.Backend{Service: "web", Revision: map[string]string{"version": "v1"}}, Canaries: []router.Canary{{
		Service: "web", Revision: map[string]string{"version": "v2"}, Percent: 25,
		Match: []router.Match{{Headers: map[string]router.StringMatch{"x-beta": {Exact: "1"}}}},
	}}}
	if !subsets {
		want.Stable.Pin, want.Canaries[0].Service, want.Canaries[0].CloneOf = true, "web-canary", "web"
	}
	return want
}

func TestEveryProviderRunsOnAFakeClient(t *testing.T) {
	for name, test := range map[string]struct {
		route   string
		subsets bool
		types   []func(*runtime.Scheme) error
	}{
		"Istio":             {virtualService, true, nil},
		"Istio at v1beta1":  {strings.Replace(virtualService, "/v1", "/v1beta1", 1), true, nil},
		"Gateway API":       {httpRoute, false, nil},
		"Gateway API typed": {httpRoute, false, []func(*runtime.Scheme) error{gatewayv1.Install}},
		"nginx":             {ingress, false, nil},
		"Traefik":           {ingressRoute, false, nil},
	} {
		t.Run(name, func(t *testing.T) {
			r, c, route := newRouter(t, test.route, interceptor.Funcs{}, test.types...)
			stored := func() *unstructured.Unstructured {
				object := &unstructured.Unstructured{}
				object.SetGroupVersionKind(route.GetObjectKind().GroupVersionKind())
				must(t, c.Get(t.Context(), client.ObjectKeyFromObject(route), object))
				return object
			}
			expect := func(reason router.Reason, shares int) {
				t.Helper()
				result, err := r.Apply(t.Context(), quarterToV2(test.subsets))
				seen, _ := r.Observe(t.Context())
				if err != nil || result.Reason != reason || !hasRouteWith(seen, shares) {
					t.Fatalf("got %s (%s), %v and %+v, want %s", result.Reason, result.Message, err, seen.Routes, reason)
				}
			}
			before := fmt.Sprint(stored().Object["spec"])
			expect(router.ReasonNotReady, 1)
			must(t, c.Create(t.Context(), pod("v2")))
			expect(router.ReasonDone, 2)
			if object := stored(); object.GetLabels()[ownership.ClaimedLabel] == "" || len(jsontree.List(object.Object, "status", "parents")) > 0 {
				t.Errorf("the client has %v", object)
			}
			must(t, c.Delete(t.Context(), pod("v2")))
			expect(router.ReasonDiverted, 1)
			result, err := r.Finalize(t.Context())
			if after := fmt.Sprint(stored().Object["spec"]); err != nil || !result.Done || after != before || len(stored().GetLabels()) > 0 {
				t.Errorf("Finalize gave %s, %v and left %v", result.Message, err, stored())
			}
		})
	}
}

// hasRouteWith reports whether the most that any route is split is among so many backends.
func hasRouteWith(seen router.Observation, shares int) bool {
	most := 0
	for _, route := range seen.Routes {
		most = max(most, len(route.Shares))
	}
	return most == shares
}

func TestWhatATestStoresOverrulesTheStandIns(t *testing.T) {
	rejected := strings.TrimSuffix(httpRoute, "}") + `, status: {parents: [{parentRef: {name: edge}, controllerName: a.io/b,
    conditions: [{type: Accepted, status: "False", reason: NotAllowedByListeners}]}]}}`
	r, _, _ := newRouter(t, rejected, interceptor.Funcs{})
	if _, err := r.Apply(t.Context(), router.Traffic{Stable: router.Backend{Service: "web"}}); !errors.Is(err, router.ErrRejected) {
		t.Errorf("a rejected route gave %v", err)
	}

	r, c, _ := newRouter(t, virtualService, interceptor.Funcs{})
	must(t, c.Create(t.Context(), &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "empty", Labels: map[string]string{discoveryv1.LabelServiceName: "web"}},
	}))
	if result, err := r.Apply(t.Context(), router.Traffic{Stable: router.Backend{Service: "web"}}); result.Reason != router.ReasonUnserved {
		t.Errorf("an empty EndpointSlice gave %s, %v", result.Reason, err)
	}
}

func TestAnInterceptorsErrorReachesTheRouter(t *testing.T) {
	for failure, want := range map[error]error{
		apierrors.NewForbidden(schema.GroupResource{}, "web", errors.New("no")): router.ErrForbidden,
		apierrors.NewConflict(schema.GroupResource{}, "web", errors.New("no")):  router.ErrRetry,
		errors.New("the network is down"):                                       router.ErrRetry,
	} {
		r, _, _ := newRouter(t, virtualService, interceptor.Funcs{
			Update: func(context.Context, client.WithWatch, client.Object, ...client.UpdateOption) error { return failure },
		})
		if _, err := r.Apply(t.Context(), quarterToV2(true)); !errors.Is(err, want) {
			t.Errorf("%v gave %v", failure, err)
		}
	}
}

func Example() {
	t := new(testing.T) // A test passes its own.
	c := fake.NewClientBuilder().
		WithObjects(ctrlkittest.Objects(t, service+virtualService)...).
		WithObjects(ctrlkittest.ReadyPod("shop", "web-1", map[string]string{"app": "web", "version": "v1"})).
		Build()
	r, _ := istio.New(ctrlkittest.Cluster(t, c), istio.Config{
		Owner: owner, Namespace: "shop", VirtualServices: []istio.VirtualService{{Name: "web"}}, Settings: router.Settings{Settle: -1},
	})
	result, err := r.Apply(context.Background(), quarterToV2(true))
	fmt.Println(result.Message, err)
	// Output: Waiting for web{version=v2} to have a ready endpoint. <nil>
}
