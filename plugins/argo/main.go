// Argo is a traffic-router plugin for Argo Rollouts. The controller starts it, and speaks to it through
// hashicorp/go-plugin. docs/argo.md says how to install it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"time"

	"github.com/argoproj/argo-rollouts/rollout/trafficrouting/plugin/rpc"
	"github.com/go-logr/logr"
	goplugin "github.com/hashicorp/go-plugin"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/trafficshift/trafficshift/routing"
)

// version is set by a release.
var version string

// options are the plugin's args in Argo's ConfigMap.
type options struct {
	name, instanceID, namespace string
	scope                       routing.Scope
}

func main() {
	if err := run(os.Args[1:]); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "trafficshift:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	var o options
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	flags := flag.NewFlagSet("trafficshift-argo", flag.ContinueOnError)
	flags.StringVar(&o.name, "name", "trafficshift/router", "the plugin's name in Argo's ConfigMap, and so in each Rollout")
	flags.StringVar(&o.instanceID, "instance-id", "", "the controller's --instance-id, if it has one")
	flags.StringVar(&o.namespace, "namespace", "", "the controller's namespace, if it runs with --namespaced")
	flags.StringVar(&rules.ExplicitPath, "kubeconfig", "", "the controller's --kubeconfig, if it runs outside the cluster")
	flags.StringVar(&o.scope.ClusterDomain, "cluster-domain", "cluster.local", "the cluster's DNS domain, for Istio")
	flags.StringVar(&o.scope.RootNamespace, "istio-root-namespace", "istio-system", "the namespace of Istio's mesh-wide DestinationRules")
	printsVersion := flags.Bool("version", false, "print the version, and exit")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		version = info.Main.Version
	}
	if *printsVersion {
		fmt.Println(version)
		return nil
	}

	// go-plugin is about to replace os.Stderr with a pipe that Argo discards. This one reaches Argo's log.
	log := logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil))
	klog.SetLogger(log)
	log.Info("The plugin is starting", "version", version)
	ctx, stop := context.WithCancel(logr.NewContext(context.Background(), log))
	defer stop()
	go exitWithParent(os.Getppid())

	goplugin.Serve(&goplugin.ServeConfig{
		HandshakeConfig: goplugin.HandshakeConfig{ProtocolVersion: 1, MagicCookieKey: "ARGO_ROLLOUTS_RPC_PLUGIN", MagicCookieValue: "trafficrouter"},
		Plugins: goplugin.PluginSet{"RpcTrafficRouterPlugin": &rpc.RpcTrafficRouterPlugin{Impl: newPlugin(ctx, func() (*controller, error) {
			config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{}).ClientConfig()
			if err != nil {
				return nil, err
			}
			return startController(ctx, config, o)
		})}},
	})
	return nil
}

// exitWithParent keeps the plugin of a controller that was killed from holding routes against that of the next.
func exitWithParent(parent int) {
	for range time.Tick(time.Second) {
		if os.Getppid() != parent {
			os.Exit(1)
		}
	}
}
