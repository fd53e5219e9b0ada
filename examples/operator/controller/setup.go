// Package controller reconciles Rollouts. It decides where traffic should be, and leaves getting
// it there to trafficshift.
package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/trafficshift/trafficshift/ctrlkit"
	"github.com/trafficshift/trafficshift/examples/operator/api/v1alpha1"
	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/kube"
)

// Name is the operator's name in Events and in its Lease.
const Name = "rollout-operator"

// Options configures Setup. The zero value works.
type Options struct {
	// Installation is that of ownership.Owner. It must differ between operators that share a mesh.
	Installation string
	// Remotes are the other clusters that a Rollout may name.
	Remotes map[string]*rest.Config
	// Settle is that of router.Settings.
	Settle time.Duration
	// Metrics defaults to the registry that the manager serves.
	Metrics prometheus.Registerer
}

// NewScheme returns the scheme for the manager. It needs none of the mesh's kinds.
func NewScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(errors.Join(corev1.AddToScheme(scheme), discoveryv1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)))
	return scheme
}

// Setup adds the controller to a manager that has the scheme of NewScheme.
func Setup(mgr manager.Manager, options Options) error {
	events := mgr.GetEventRecorder(Name)
	reporter, err := ctrlkit.NewReporter(ctrlkit.ReporterOptions{Events: events, Metrics: options.Metrics, Prefix: "rollout"})
	if err != nil {
		return err
	}
	clusters := map[string]cluster.Cluster{"": mgr}
	for name, config := range options.Remotes {
		if name == "" {
			return errors.New("a remote cluster needs a name")
		}
		remote, err := cluster.New(config, func(o *cluster.Options) { o.Scheme, o.NewCache = mgr.GetScheme(), ctrlkit.NewCache })
		if err == nil {
			err = mgr.Add(remote)
		}
		if err != nil {
			return fmt.Errorf("cluster %q: %w", name, err)
		}
		clusters[name] = remote
	}

	r := &reconciler{client: mgr.GetClient(), events: events, reporter: reporter, options: options, clusters: map[string]*kube.Cluster{}}
	b := builder.ControllerManagedBy(mgr).For(&v1alpha1.Rollout{}).WithOptions(ctrlkit.ControllerOptions())
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	httpRoute := gatewayapi.Kinds()[0]
	for name, c := range clusters {
		connection, err := ctrlkit.Connect(ctx, c, append(istio.Kinds(), httpRoute)...)
		if err != nil {
			return fmt.Errorf("cluster %q: %w", name, err)
		}
		r.clusters[name] = connection.Cluster
		b = b.WatchesRawSource(connection.Source(ctrlkit.Owners{Kind: v1alpha1.GroupVersion.WithKind(v1alpha1.Kind).GroupKind(), Installation: options.Installation}))
	}
	return b.Complete(r)
}
