package kubeclient

import (
	"context"
	"slices"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/trafficshift/trafficshift/router/driver"
)

// oneObject is an indexed cache that has one.
type oneObject struct {
	Cache
	object runtime.Object
}

func (c oneObject) ListByKey(_ context.Context, _ schema.GroupVersionKind, key string) ([]runtime.Object, error) {
	if slices.Contains(IndexKeys(c.object), key) {
		return []runtime.Object{c.object}, nil
	}
	return nil, nil
}

func TestTheIndexLeavesOutOnlyWhatCannotConcernAName(t *testing.T) {
	const istio, ingress = "apiVersion: networking.istio.io/v1, kind: VirtualService, ", "apiVersion: networking.k8s.io/v1, kind: Ingress, "
	for _, tc := range []struct{ object, name, want string }{
		{istio + "spec: {http: [{route: [{destination: {host: web}}]}]}", "web.shop.svc.cluster.local", "found"},
		{istio + "spec: {http: [{mirror: {host: web.shop.svc.cluster.local}}]}", "web", "found"},
		{istio + "spec: {hosts: [Shop.Example]}", "shop.example", "found"},
		{istio + "spec: {hosts: ['*.example']}", "shop.example", "found"},
		{istio + "spec: {host: '*.shop.svc.cluster.local'}", "web", "found"},
		{istio + "metadata: {name: web}", "web", "found"},
		{istio + "spec: {hosts: [cart.shop.svc.cluster.local], exportTo: ['*']}", "web.shop.svc.cluster.local", "left out"},
		{istio + "spec: {hosts: [web-canary]}", "web", "left out"},
		{istio + "spec: {hosts: [cart.example]}", "*.example", "not indexed"},
		{ingress + "metadata: {labels: {trafficshift.dev/claimed: 'true'}}", "web", "found"},
		{ingress + "metadata: {annotations: {nginx.ingress.kubernetes.io/canary: 'true'}}", "web", "found"},
		{ingress + "spec: {defaultBackend: {service: {name: cart}}}", "web", "left out"},
		{"apiVersion: acme.io/v1, kind: Route, spec: {to: cart}", "web", "not indexed"},
	} {
		if got := lookUp(t, tc.object, driver.Names{Spelled: []string{tc.name}}); got != tc.want {
			t.Errorf("%s, for %s: %s, want %s", tc.object, tc.name, got, tc.want)
		}
	}
}

func TestTheIndexLeavesOutOnlyWhatCannotServeAHost(t *testing.T) {
	const (
		ingress      = "apiVersion: networking.k8s.io/v1, kind: Ingress, "
		httpRoute    = "apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, "
		ingressRoute = "apiVersion: traefik.io/v1alpha1, kind: IngressRoute, "
		forCart      = "spec: {rules: [{host: cart.example, http: {}}]}"
	)
	for object, want := range map[string]string{
		ingress + "spec: {rules: [{host: shop.example, http: {}}]}":             "found",
		ingress + "spec: {rules: [{host: '*.example', http: {}}]}":              "found",
		ingress + "spec: {rules: [{host: cart.example, http: {}}, {http: {}}]}": "found",
		ingress + forCart: "left out",
		ingress + forCart + ", metadata: {annotations: {nginx.ingress.kubernetes.io/server-alias: 'a.example,shop.example'}}": "found",
		httpRoute + "spec: {hostnames: [cart.example]}":                                                                       "left out",
		httpRoute + "spec: {rules: [{}]}":                                                                                     "found",
		ingressRoute + "spec: {routes: [{match: 'Host(`cart.example`) && Path(`/`)'}]}":                                       "left out",
		ingressRoute + "spec: {routes: [{match: 'Host(`cart.example`) || Path(`/`)'}]}":                                       "found",
		ingressRoute + "spec: {routes: [{match: 'Host(`cart.example`)'}, {match: 'Path(`/`)'}]}":                              "found",
		ingressRoute + "spec: {routes: [{match: 'HostRegexp(`.+`)'}]}":                                                        "found",
	} {
		if got := lookUp(t, object, driver.Names{Served: []string{"shop.example"}}); got != want {
			t.Errorf("%s: %s, want %s", object, got, want)
		}
	}
}

// lookUp says what an index of one object makes of it.
func lookUp(t *testing.T, fields string, names driver.Names) string {
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte("{"+fields+"}"), object); err != nil {
		t.Fatal(err)
	}
	found, ok := (&Client{cache: oneObject{object: object}}).CachedNaming(t.Context(), Kind{GroupVersionKind: object.GroupVersionKind()}, names)
	return map[bool]string{false: "not indexed", true: []string{"left out", "found"}[len(found)]}[ok]
}

func TestAnIndexOfTypedRoutesIsNotTrusted(t *testing.T) {
	ingresses := Kind{GroupVersionKind: networkingv1.SchemeGroupVersion.WithKind("Ingress")}
	if found, ok := (&Client{cache: oneObject{object: &networkingv1.Ingress{}}}).CachedNaming(t.Context(), ingresses, driver.Names{Spelled: []string{"web"}}); ok {
		t.Errorf("it says that only %v may name web", found)
	}
}
