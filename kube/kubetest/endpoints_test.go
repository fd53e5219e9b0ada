package kubetest_test

import (
	"fmt"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube/kubetest"
)

// endpoints lists a Service's pods, each with the conditions that are true.
func (c *cluster) endpoints(service string) (out []string) {
	c.t.Helper()
	list, err := c.resource("discovery.k8s.io/v1", "endpointslices").Namespace("shop").List(c.t.Context(),
		metav1.ListOptions{LabelSelector: "kubernetes.io/service-name=" + service})
	must(c.t, err)
	for _, slice := range list.Items {
		for _, endpoint := range jsontree.List(slice.Object, "endpoints") {
			line := jsontree.String(endpoint, "targetRef", "name")
			for _, condition := range []string{"ready", "serving", "terminating"} {
				if jsontree.Get(endpoint, "conditions", condition) == true {
					line += " " + condition
				}
			}
			out = append(out, line)
		}
	}
	return out
}

func TestSlicesFollowPodsAndSelectors(t *testing.T) {
	c := newCluster(t, service("web", "selector: {app: web}"), service("canary", "selector: {app: web, rev: b}"))
	must(t, c.SetPods("shop", "a", map[string]string{"app": "web", "rev": "a"}, 2))
	must(t, c.SetPods("zoo", "b", map[string]string{"app": "web", "rev": "b"}, 1))
	equal(t, c.endpoints("web"), []string{"a-0 ready serving", "a-1 ready serving"})
	equal(t, c.endpoints("canary"), nil)

	must(t, c.SetPods("shop", "a", map[string]string{"app": "web", "rev": "b"}, 1))
	equal(t, c.endpoints("canary"), []string{"a-0 ready serving"})
	c.apply(service("canary", "selector: {rev: c}"))
	equal(t, c.endpoints("canary"), nil)

	c.Delete("EndpointSlice", "shop", c.Objects("EndpointSlice", "shop")[1].GetName())
	equal(t, c.endpoints("web"), []string{"a-0 ready serving"})
	must(t, c.SetPods("shop", "a", nil, 0))
	equal(t, c.endpoints("web"), nil)

	c.Delete("Service", "shop", "web")
	c.apply(service("canary", ""))
	equal(t, names(c.Objects("", "shop")), []string{"canary"})
	failsWith(t, c.SetPods("shop", "Bad", nil, 1), apierrors.IsInvalid)
}

func TestEndpointConditions(t *testing.T) {
	pod := func(name, status string) string {
		return manifest("v1", "Pod", name+", labels: {app: web}, finalizers: [acme.io/hold]", "status: {"+status+"}")
	}
	c := newCluster(t, service("web", "selector: {app: web}"), service("all", "selector: {app: web}, publishNotReadyAddresses: true"),
		pod("done", "phase: Succeeded"), pod("leaving", "conditions: [{type: Ready, status: 'True'}]"), pod("starting", ""))
	c.Delete("Pod", "shop", "leaving")
	equal(t, c.endpoints("web"), []string{"leaving serving terminating", "starting"})
	equal(t, c.endpoints("all"), []string{"leaving ready serving terminating", "starting ready"})
}

func TestSlicePorts(t *testing.T) {
	c := newCluster(t, manifest("v1", "Pod", "a, labels: {app: web}", "spec: {containers: [{ports: [{name: http, containerPort: 8080}]}]}"),
		service("web", "selector: {app: web}, ports: [{name: a, port: 80, targetPort: http}, {name: b, port: 81, targetPort: 8081}, {name: c, port: 82, targetPort: none}]"))
	holds(t, c.Objects("EndpointSlice", "")[0],
		"[{name: a, port: 8080, protocol: TCP}, {name: b, port: 8081, protocol: TCP}]", "ports")
}

func TestHandMadeSliceIsKept(t *testing.T) {
	c := newCluster(t, manifest("discovery.k8s.io/v1", "EndpointSlice", "mine, labels: {kubernetes.io/service-name: web}",
		"endpoints: [{targetRef: {name: vm}, conditions: {ready: true}}]"), service("web", ""))
	must(t, c.SetPods("shop", "a", map[string]string{"app": "web"}, 1))
	equal(t, c.endpoints("web"), []string{"vm ready"})
}

// The cost of a change should not grow with the number of rollouts in the namespace.
func BenchmarkSetPods(b *testing.B) {
	for _, rollouts := range []int{100, 10000} {
		b.Run(fmt.Sprint(rollouts), func(b *testing.B) {
			s := kubetest.New()
			for i := range rollouts {
				app := fmt.Sprint("web-", i)
				must(b, s.Apply(service(app, "selector: {a-role: stable, app: "+app+"}")))
				must(b, s.SetPods("shop", app, map[string]string{"a-role": "stable", "app": app}, 1))
			}
			for b.Loop() {
				must(b, s.SetPods("shop", "web-7", map[string]string{"a-role": "stable", "app": "web-7"}, 1))
			}
		})
	}
}
