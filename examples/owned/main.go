// Command owned runs the App operator. Install crd.yaml first.
package main

import (
	"flag"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/trafficshift/trafficshift/ctrlkit"
	"github.com/trafficshift/trafficshift/examples/owned/app"
)

func main() {
	remote := flag.String("remote", "", "the `kubeconfig` of the cluster for Apps that are remote")
	flag.Parse()
	log.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))
	if err := run(*remote); err != nil {
		slog.Error("The operator stopped", "error", err)
		os.Exit(1)
	}
}

func run(kubeconfig string) error {
	own, err := config.GetConfig()
	if err != nil {
		return err
	}
	app.AddToScheme(scheme.Scheme)
	mgr, err := manager.New(own, manager.Options{NewCache: ctrlkit.NewCache})
	if err != nil {
		return err
	}
	var remote cluster.Cluster
	if kubeconfig != "" {
		other, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
		if err != nil {
			return err
		}
		if remote, err = cluster.New(other, func(o *cluster.Options) { o.NewCache = ctrlkit.NewCache }); err != nil {
			return err
		}
		if err := mgr.Add(remote); err != nil {
			return err
		}
	}
	ctx := signals.SetupSignalHandler()
	if err := app.Setup(ctx, mgr, remote); err != nil {
		return err
	}
	return mgr.Start(ctx)
}
