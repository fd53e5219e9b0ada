package owned_test

import (
	"context"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/owned"
	"github.com/trafficshift/trafficshift/ownership"
)

func Example() {
	cluster, err := kube.Connect(&rest.Config{Host: "https://cluster.invalid"}) // once per process
	if err != nil {
		log.Fatal(err)
	}
	set, err := owned.New(cluster, owned.Config{Owner: ownership.Owner{APIVersion: "acme.io/v1", Kind: "App", Namespace: "shop", Name: "web", UID: "7f3a"}})
	if err != nil {
		log.Fatal(err)
	}
	settings := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings"}, Data: map[string]string{"level": "info"}}
	// Apply takes the same objects as Validate, and needs a real API server.
	fmt.Println(set.Validate(settings))
	fmt.Println(set.Validate(settings, settings))
	// Output:
	// <nil>
	// invalid: ConfigMap settings: objects[1]: it is given twice
}

// reconcile is the snippet of docs/owned.md.
func reconcile(ctx context.Context, cluster *kube.Cluster, owner ownership.Owner, deleted bool, deployment, service, configMap runtime.Object) (diff.Plan, error) {
	set, err := owned.New(cluster, owned.Config{Owner: owner}) // no I/O: call it in every reconcile
	if err != nil {
		return nil, err
	}
	if deleted {
		return set.Finalize(ctx)
	}
	return set.Apply(ctx, deployment, service, configMap) // the whole set, typed or unstructured
}

var _ = reconcile
