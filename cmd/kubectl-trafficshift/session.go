package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/pflag"

	_ "k8s.io/client-go/plugin/pkg/client/auth" // kubectl reads kubeconfigs that log in with OIDC.
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/routing"
)

// session is what all commands share: the streams, and the flags that say which cluster to use.
type session struct {
	in          io.Reader
	out, errOut terminal

	kubeconfig string
	overrides  clientcmd.ConfigOverrides
	scope      routing.Scope
	settle     settleFlag
}

func (s *session) bind(flags *pflag.FlagSet) {
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	clientcmd.BindOverrideFlags(&s.overrides, flags, names)
	flags.StringVar(&s.kubeconfig, "kubeconfig", "", "Path to the kubeconfig file")
	flags.Var(&s.settle, "settle", "How long proxies are given to learn of a change (default: the owner's, or what the proxy needs)")
	flags.StringVar(&s.scope.ClusterDomain, "cluster-domain", "cluster.local", "The cluster's DNS domain, for Istio")
	flags.StringVar(&s.scope.RootNamespace, "istio-root-namespace", "istio-system", "The namespace of Istio's mesh-wide DestinationRules")
}

// connection is a cluster, and the namespace that the flags or the kubeconfig chose.
type connection struct {
	config    *rest.Config
	cluster   *kube.Cluster
	namespace string
}

func (s *session) connect() (c connection, err error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = s.kubeconfig
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &s.overrides)
	if c.config, err = loader.ClientConfig(); clientcmd.IsEmptyConfig(err) {
		return c, fmt.Errorf("there is no kubeconfig; set %s, or pass --kubeconfig", clientcmd.RecommendedConfigPathEnvVar)
	} else if err != nil {
		return c, err
	}
	c.config.WarningHandler = rest.NoWarnings{} // client-go would print a server's text unescaped.
	if c.namespace, _, err = loader.Namespace(); err != nil {
		return c, err
	}
	c.cluster, err = kube.Connect(c.config)
	return c, err
}

func (s *session) settings() router.Settings { return router.Settings{Settle: time.Duration(s.settle)} }

// settleFlag is router.Settings.Settle, for which 0 is the default and a negative value is no wait.
type settleFlag time.Duration

func (*settleFlag) Type() string { return "duration" }

func (*settleFlag) String() string { return "" }

func (f *settleFlag) Set(text string) error {
	settle, err := time.ParseDuration(text)
	if *f = settleFlag(cmp.Or(settle, -1)); settle < 0 {
		return errors.New("it cannot be negative")
	}
	return err
}

// bindOutput declares -o, and returns what reports whether it asks for JSON.
func bindOutput(flags *pflag.FlagSet) func() (asJSON bool, _ error) {
	format := flags.StringP("output", "o", "", "Output format: json")
	return func() (bool, error) {
		if *format != "" && *format != "json" {
			return false, fmt.Errorf("--output is %q; the only format is json", *format)
		}
		return *format == "json", nil
	}
}

// bindDryRun declares --dry-run, and returns what reports whether to stop at the plan. The plan needs the cluster, so client and server are the same.
func bindDryRun(flags *pflag.FlagSet) func() (onlyPlans bool, _ error) {
	value := flags.String("dry-run", "none", "Only show the plan: client, server or none")
	flags.Lookup("dry-run").NoOptDefVal = "client"
	return func() (bool, error) {
		if !slices.Contains([]string{"client", "server", "true", "none", "false"}, *value) {
			return false, fmt.Errorf("--dry-run is %q; it must be client, server or none", *value)
		}
		return *value != "none" && *value != "false", nil
	}
}
