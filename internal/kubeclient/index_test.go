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
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte("{"+tc.object+"}"), object); err != nil {
			t.Fatal(err)
		}
		found, ok := (&Client{cache: oneObject{object: object}}).CachedNaming(t.Context(), Kind{GroupVersionKind: object.GroupVersionKind()}, []string{tc.name})
		if got := map[bool]string{false: "not indexed", true: []string{"left out", "found"}[len(found)]}[ok]; got != tc.want {
			t.Errorf("%s, for %s: %s, want %s", tc.object, tc.name, got, tc.want)
		}
	}
}

func TestAnIndexOfTypedRoutesIsNotTrusted(t *testing.T) {
	ingresses := Kind{GroupVersionKind: networkingv1.SchemeGroupVersion.WithKind("Ingress")}
	if found, ok := (&Client{cache: oneObject{object: &networkingv1.Ingress{}}}).CachedNaming(t.Context(), ingresses, []string{"web"}); ok {
		t.Errorf("it says that only %v may name web", found)
	}
}
