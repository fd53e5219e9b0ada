package model

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
)

// The pods and the Services of a cluster.

// setPod leaves a dead pod of v3 in place, unready. Its Service publishes such addresses.
func (c *cluster) setPod(p pod, alive bool) {
	name := strings.ReplaceAll(string(p), "/", "-")
	if !alive && p.labels()["version"] != "v3" {
		c.server.Delete("Pod", namespace, name)
		return
	}
	object := manifest(kube.WorkloadKinds()[2].GroupVersionKind, name, tree{"containers": []any{tree{"name": "app", "image": "app"}}})
	object["status"] = tree{"conditions": []any{tree{"type": "Ready", "status": map[bool]string{true: "True", false: "False"}[alive]}}}
	c.write(jsontree.With(object, jsontree.FromStrings(p.labels()), "metadata", "labels"))
}

func (c *cluster) setService(name string, exists bool) {
	if !exists {
		c.server.Delete("Service", namespace, name)
		return
	}
	selector := tree{"app": name}
	if slices.Contains(versions(), name) {
		selector = tree{"app": "web", "version": name}
	}
	ports := []any{tree{"port": int64(80)}}
	for i := 1; i < c.ports; i++ {
		ports[0] = tree{"name": "p0", "port": int64(80)}
		ports = append(ports, tree{"name": fmt.Sprint("p", i), "port": int64(80 + i)})
	}
	c.write(manifest(serviceKind(), name, tree{"selector": selector, "ports": ports, "publishNotReadyAddresses": name == "v3"}))
}

func (c *cluster) hasService(name string) bool { return c.get(serviceKind(), name) != nil }

func (c *cluster) podsOfService(name string) []pod {
	return c.flows([]meshsim.Destination{{Service: name}})[0].pods
}

func (c *cluster) setHash(version string) {
	service := jsontree.With(c.get(serviceKind(), "web"), nil, "spec", "selector", hashLabel)
	if version != "" {
		service = jsontree.With(service, version, "spec", "selector", hashLabel)
	}
	c.must(c.server.Update(&unstructured.Unstructured{Object: service}))
}
