package kubetest_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube/kubetest"
)

const (
	istio   = "networking.istio.io/v1"
	gateway = "gateway.networking.k8s.io/v1"
)

// cluster is a server with clients for the namespace shop.
type cluster struct {
	*kubetest.Server
	t                         *testing.T
	client                    dynamic.Interface
	services, virtual, routes dynamic.ResourceInterface
}

func newCluster(t *testing.T, manifests ...string) *cluster {
	t.Helper()
	c := &cluster{Server: kubetest.New(), t: t}
	var err error
	c.client, err = dynamic.NewForConfig(c.Config())
	must(t, err)
	c.services = c.resource("v1", "services").Namespace("shop")
	c.virtual = c.resource(istio, "virtualservices").Namespace("shop")
	c.routes = c.resource(gateway, "httproutes").Namespace("shop")
	c.apply(manifests...)
	return c
}

func (c *cluster) resource(apiVersion, name string) dynamic.NamespaceableResourceInterface {
	return c.client.Resource(schema.FromAPIVersionAndKind(apiVersion, "").GroupVersion().WithResource(name))
}

func (c *cluster) apply(manifests ...string) {
	c.t.Helper()
	for _, m := range manifests {
		must(c.t, c.Apply(m))
	}
}

// manifest spells an object in shop. Its metadata begins with the name.
func manifest(apiVersion, kind, metadata, rest string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {namespace: shop, name: %s}\n%s\n", apiVersion, kind, metadata, rest)
}

func service(metadata, spec string) string {
	return manifest("v1", "Service", metadata, "spec: {"+spec+"}")
}

func virtual(metadata, rest string) string { return manifest(istio, "VirtualService", metadata, rest) }

func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	must(t, yaml.Unmarshal([]byte(text), &object.Object))
	return object
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if d := cmp.Diff(want, got); d != "" {
		t.Errorf("-want +got:\n%s", d)
	}
}

func failsWith(t *testing.T, err error, is func(error) bool) {
	t.Helper()
	if !is(err) {
		t.Errorf("wrong error: %v", err)
	}
}

// holds checks the value at path against YAML.
func holds(t *testing.T, object *unstructured.Unstructured, want string, path ...string) {
	t.Helper()
	data, err := json.Marshal(jsontree.Get(object.Object, path...))
	must(t, err)
	var got, wanted any
	must(t, json.Unmarshal(data, &got))
	must(t, yaml.Unmarshal([]byte(want), &wanted))
	equal(t, got, wanted)
}

func names(objects []*unstructured.Unstructured) (out []string) {
	for _, object := range objects {
		out = append(out, object.GetName())
	}
	return out
}
