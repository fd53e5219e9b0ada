// Command operator runs the Rollout controller.
package main

import (
	"errors"
	"flag"
	"log/slog"
	"os"
	"strings"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/trafficshift/trafficshift/ctrlkit"
	"github.com/trafficshift/trafficshift/examples/operator/controller"
	"github.com/trafficshift/trafficshift/router"
)

func main() {
	if err := run(); err != nil {
		slog.Error("The operator stopped", "error", err)
		os.Exit(1)
	}
}

func run() error {
	options := controller.Options{Remotes: map[string]*rest.Config{}}
	managerOptions := manager.Options{Scheme: controller.NewScheme(), NewCache: ctrlkit.NewCache,
		LeaderElection: true, LeaderElectionID: controller.Name, LeaderElectionReleaseOnCancel: true}
	flag.StringVar(&managerOptions.LeaderElectionNamespace, "namespace", "rollout-system", "namespace of the leader election Lease")
	flag.StringVar(&managerOptions.Metrics.BindAddress, "metrics", ":8080", "address to serve metrics on, or 0 for none")
	flag.StringVar(&options.Installation, "installation", "", "a lasting name for this operator, by which restored Rollouts take their routes back")
	flag.DurationVar(&options.Settle, "settle", router.DefaultSettle, "how long proxies take to learn of a change")
	flag.Func("remote", "another cluster, as `name=kubeconfig`; may be repeated", func(value string) (err error) {
		name, path, _ := strings.Cut(value, "=")
		if name == "" || path == "" {
			return errors.New("want name=kubeconfig")
		}
		options.Remotes[name], err = clientcmd.BuildConfigFromFlags("", path)
		return err
	})
	flag.Parse()
	log.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))

	own, err := config.GetConfig()
	if err != nil {
		return err
	}
	mgr, err := manager.New(own, managerOptions)
	if err != nil {
		return err
	}
	if err := controller.Setup(mgr, options); err != nil {
		return err
	}
	return mgr.Start(signals.SetupSignalHandler())
}
