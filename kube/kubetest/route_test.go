package kubetest_test

import (
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/trafficshift/trafficshift/jsontree"
)

func TestRouteDefaults(t *testing.T) {
	const root = "path: {type: PathPrefix, value: /}"
	for _, tc := range []struct{ kind, spec, want string }{
		{"HTTPRoute", "{parentRefs: [{name: a}, {name: b, group: '', kind: Service}]}",
			"{parentRefs: [{name: a, group: gateway.networking.k8s.io, kind: Gateway}, {name: b, group: '', kind: Service}], rules: [{matches: [{" + root + "}]}]}"},
		{"HTTPRoute", "{rules: [{matches: [{method: GET, headers: [{name: a}], queryParams: [{name: b}]}]}]}",
			"{rules: [{matches: [{" + root + ", method: GET, headers: [{name: a, type: Exact}], queryParams: [{name: b, type: Exact}]}]}]}"},
		{"HTTPRoute", "{rules: [{filters: [{requestRedirect: {}}, {requestMirror: {backendRef: {name: a}, fraction: {numerator: 1}}}]}]}",
			"{rules: [{matches: [{" + root + "}], filters: [{requestRedirect: {statusCode: 302}}, " +
				"{requestMirror: {backendRef: {name: a, group: '', kind: Service}, fraction: {numerator: 1, denominator: 100}}}]}]}"},
		{"GRPCRoute", "{rules: [{}, {matches: [{method: {service: a}}]}]}", "{rules: [{}, {matches: [{method: {service: a, type: Exact}}]}]}"},
		{"TCPRoute", "{rules: [{backendRefs: [{name: a}, {name: b, weight: 0}]}]}",
			"{rules: [{backendRefs: [{name: a, group: '', kind: Service, weight: 1}, {name: b, group: '', kind: Service, weight: 0}]}]}"},
	} {
		c := newCluster(t, manifest(gateway, tc.kind, "web", "spec: "+tc.spec))
		holds(t, c.Object(tc.kind, "shop", "web"), tc.want, "spec")
	}
}

func TestRouteLimits(t *testing.T) {
	c := newCluster(t)
	for _, spec := range []string{"spec: {rules: [ITEMS]}", "spec: {rules: [{backendRefs: [ITEMS]}]}"} {
		route := func(n int) string {
			return manifest(gateway, "HTTPRoute", "web", strings.Replace(spec, "ITEMS", strings.Repeat("{name: a},", n), 1))
		}
		c.apply(route(16))
		failsWith(t, c.Apply(route(17)), apierrors.IsInvalid)
	}
}

func accept(*unstructured.Unstructured) []metav1.Condition {
	return []metav1.Condition{{Type: "Accepted", Status: metav1.ConditionTrue}}
}

func observedGeneration(route *unstructured.Unstructured) int64 {
	for _, parent := range jsontree.List(route.Object, "status", "parents") {
		return jsontree.Int(jsontree.List(parent, "conditions")[0], "observedGeneration")
	}
	return 0
}

func TestSetGateway(t *testing.T) {
	c := newCluster(t, manifest(gateway, "HTTPRoute", "web", "spec: {parentRefs: [{name: a}, {name: b}]}"), manifest(gateway, "HTTPRoute", "loose", ""))
	web := func() *unstructured.Unstructured { return c.Object("HTTPRoute", "shop", "web") }
	edit := func(host string) *unstructured.Unstructured {
		reply, err := c.routes.Update(t.Context(), &unstructured.Unstructured{Object: jsontree.With(web().Object, []any{host}, "spec", "hostnames")}, metav1.UpdateOptions{})
		must(t, err)
		return reply
	}
	c.SetGateway(accept)
	before := web()
	equal(t, len(jsontree.List(before.Object, "status", "parents")), 2)
	holds(t, c.Object("HTTPRoute", "shop", "loose"), "null", "status")
	c.SetGateway(accept)
	equal(t, web(), before)

	equal(t, observedGeneration(edit("a")), 1)
	equal(t, observedGeneration(web()), 2)

	c.SetGateway(func(*unstructured.Unstructured) []metav1.Condition {
		web() // would deadlock if the lock were held
		return nil
	})
	edit("b")
	c.SetGateway(nil)
	edit("c")
	equal(t, observedGeneration(web()), 2)
}
