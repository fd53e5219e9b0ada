// Package ctrlkittest runs real routers on controller-runtime's fake client, so that a reconciler's unit
// test finds their writes in the client that it gave the reconciler.
//
// The mesh's kinds need not be in the client's scheme. A fake client runs no controllers, so routers are
// shown the work of two, which is never stored:
//
//   - A Service for which the client has no EndpointSlice has the ready Pods that it selects.
//   - A route of Gateway API that has no status is accepted by all its parents.
//
// Nothing is validated, defaulted or collected as garbage. The client's interceptors see every read and write.
package ctrlkittest

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trafficshift/trafficshift/kube"
)

// Cluster returns what a provider's New takes. Its routers read and write through c, and open no socket.
func Cluster(t testing.TB, c client.Client) *kube.Cluster {
	t.Helper()
	if c == nil {
		t.Fatal("the client is nil")
	}
	adapter := &transport{client: c}
	adapter.findSeededKinds(context.Background())
	cluster, err := kube.Connect(&rest.Config{Host: "http://fake.invalid"}, kube.WithHTTPClient(&http.Client{Transport: adapter}))
	if err != nil {
		t.Fatal(err)
	}
	return cluster
}

// Objects returns the objects in YAML or JSON documents, for a fake client's WithObjects.
func Objects(t testing.TB, manifests string) (objects []client.Object) {
	t.Helper()
	// Without a final newline, the reader drops a last line that just fills its buffer.
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests + "\n"))
	for n := 1; ; n++ {
		var object *unstructured.Unstructured
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return objects
		} else if err != nil {
			t.Fatalf("document %d: %v", n, err)
		}
		if object != nil {
			objects = append(objects, object)
		}
	}
}

// ReadyPod returns a Pod that can serve.
func ReadyPod(namespace, name string, labels map[string]string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: maps.Clone(labels)},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	}
}
