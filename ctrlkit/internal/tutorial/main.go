// This program is a controller for Splits.
package main

import (
	"log"
	"log/slog"

	"github.com/go-logr/logr"
	ctrl "sigs.k8s.io/controller-runtime"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/trafficshift/trafficshift/ctrlkit"
	"github.com/trafficshift/trafficshift/gatewayapi"
)

func main() {
	ctrl.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))
	ctx := ctrl.SetupSignalHandler()
	scheme, err := newScheme()
	check(err)
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{
		Scheme:   scheme,
		NewCache: ctrlkit.NewCache,
		Metrics:  metricsserver.Options{BindAddress: "0"}, // ":8080" would serve them
	})
	check(err)

	connection, err := ctrlkit.Connect(ctx, mgr, gatewayapi.Kinds()...)
	check(err)
	reporter, err := ctrlkit.NewReporter(ctrlkit.ReporterOptions{Events: mgr.GetEventRecorder("split")})
	check(err)
	check(ctrl.NewControllerManagedBy(mgr).
		For(&Split{}).
		WithOptions(ctrlkit.ControllerOptions()). // enough workers, and a deadline
		WatchesRawSource(connection.Source(ctrlkit.Owners{Kind: splitKind.GroupKind()})).
		Complete(&reconciler{client: mgr.GetClient(), cluster: connection.Cluster, reporter: reporter}))
	check(mgr.Start(ctx))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
