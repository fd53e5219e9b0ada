package kubetest_test

import (
	"fmt"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trafficshift/trafficshift/jsontree"
)

func TestServiceDefaults(t *testing.T) {
	c := newCluster(t)
	created, err := c.services.Create(t.Context(), parse(t, service("web", "selector: {}, ports: [{port: 80, targetPort: 0}]")), metav1.CreateOptions{})
	must(t, err)
	holds(t, created, fmt.Sprintf(`{type: ClusterIP, sessionAffinity: None, clusterIP: %[1]s, clusterIPs: [%[1]s], ipFamilies: [IPv4],
 ipFamilyPolicy: SingleStack, internalTrafficPolicy: Cluster, ports: [{port: 80, protocol: TCP, targetPort: 80}]}`,
		jsontree.String(created.Object, "spec", "clusterIP")), "spec")

	c.apply(service("outside", "type: ExternalName, externalName: example.com"))
	holds(t, c.Object("Service", "shop", "outside"), "{type: ExternalName, externalName: example.com, sessionAffinity: None}", "spec")
}

func TestServiceKeepsItsAddresses(t *testing.T) {
	web := service("web", "type: LoadBalancer, externalTrafficPolicy: Local, ports: [{name: a, port: 80}, {name: b, port: 81}]")
	c := newCluster(t, web)
	before := c.Object("Service", "shop", "web")
	ports := map[int64]bool{0: true, jsontree.Int(before.Object, "spec", "healthCheckNodePort"): true}
	for _, port := range jsontree.List(before.Object, "spec", "ports") {
		ports[jsontree.Int(port, "nodePort")] = true
	}
	equal(t, len(ports), 4)

	after, err := c.services.Update(t.Context(), parse(t, web), metav1.UpdateOptions{})
	must(t, err)
	equal(t, after, before)
}

func TestServiceRefusals(t *testing.T) {
	c := newCluster(t, service("web", "type: NodePort, clusterIP: 10.96.0.2, ports: [{port: 80, nodePort: 30080}]"))
	for _, bad := range []string{
		service("web", "clusterIP: 10.96.0.3"),
		service("copy", "clusterIP: 10.96.0.2"),
		service("copy", "clusterIPs: [10.96.0.2]"),
		service("copy", "clusterIP: nonsense"),
		service("copy", "type: NodePort, ports: [{port: 80, nodePort: 30080}]"),
		service("copy", "type: NodePort, ports: [{port: 80, nodePort: 80}]"),
		service("copy", "ports: [{port: 80, nodePort: 30081}]"),
		service("copy", "selector: {a: b c}"),
	} {
		if err := c.Apply(bad); !apierrors.IsInvalid(err) {
			t.Errorf("%s: got %v", bad, err)
		}
	}
	c.apply(service("a", "clusterIP: None"), service("b", "clusterIP: None"))
	c.apply(service("web", "ports: [{port: 80, nodePort: 30080}]")) // a change of type frees the port
	c.apply(service("copy", "type: NodePort, ports: [{port: 80, nodePort: 30080}]"))
}
