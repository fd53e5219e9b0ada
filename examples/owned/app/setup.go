package app

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trafficshift/trafficshift/ctrlkit"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/owned"
	"github.com/trafficshift/trafficshift/ownership"
)

// installation is this operator's lasting name, by which owned.Sweep finds what a vanished App has left.
const installation = "app-operator"

// Setup adds the controller to a manager. remote may be nil; otherwise the manager has to run it.
func Setup(ctx context.Context, mgr manager.Manager, remote cluster.Cluster) error {
	b := builder.ControllerManagedBy(mgr).For(&App{})
	connected := map[bool]*kube.Cluster{}
	for isRemote, c := range map[bool]cluster.Cluster{false: mgr, true: remote} {
		if c == nil {
			continue
		}
		kinds, err := ctrlkit.KindsOf(c, &appsv1.Deployment{}, &corev1.Service{}, &corev1.ConfigMap{})
		if err != nil {
			return err
		}
		connection, err := ctrlkit.ConnectSets(ctx, c, kinds...)
		if err != nil {
			return err
		}
		connected[isRemote] = connection.Cluster
		b = b.WatchesRawSource(connection.Source(ctrlkit.Owners{Kind: Kind.GroupKind(), Installation: installation}))
	}
	r := &reconciler{client: mgr.GetClient(), setOf: func(app *App) (owned.Set, error) {
		return owned.New(connected[app.Spec.Remote], owned.Config{Owner: ownership.Owner{
			APIVersion: Kind.GroupVersion().String(), Kind: Kind.Kind, Namespace: app.Namespace, Name: app.Name, UID: string(app.UID), Installation: installation,
		}})
	}}
	return b.Complete(reconcile.AsReconciler(mgr.GetClient(), r))
}
