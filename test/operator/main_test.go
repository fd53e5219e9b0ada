// Package operator_test runs examples/operator on real control planes, with the rights that it ships.
package operator_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/trafficshift/trafficshift/ctrlkit"
	"github.com/trafficshift/trafficshift/examples/operator/controller"
	"github.com/trafficshift/trafficshift/test/internal/testbed"
)

const (
	example = "../../examples/operator"
	account = "system:serviceaccount:rollout-system:rollout-operator"
)

// home holds the Rollouts. The operator knows remote as "east".
var home, remote *testbed.ControlPlane

func TestMain(m *testing.M) {
	ctx, cancel := context.WithTimeout(context.Background(), 9*time.Minute)
	var homeErr, remoteErr error
	var started sync.WaitGroup
	started.Go(func() { home, homeErr = startCluster(ctx, "account.yaml", "rbac-traffic.yaml", "rbac-operator.yaml") })
	started.Go(func() { remote, remoteErr = startCluster(ctx, "account.yaml", "rbac-traffic.yaml") })
	started.Wait()
	cancel()

	code, err := 0, errors.Join(homeErr, remoteErr)
	if err == nil {
		code = m.Run()
	}
	for _, cp := range []*testbed.ControlPlane{home, remote} {
		if cp != nil {
			err = errors.Join(err, cp.Stop())
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// startCluster installs the CRD even in the remote cluster, so that its garbage collector would
// act on an owner reference.
func startCluster(ctx context.Context, files ...string) (*testbed.ControlPlane, error) {
	cp, err := testbed.Start(ctx, testbed.WithCRDs(filepath.Join(example, "config", "crd.yaml")))
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		manifests, err := os.ReadFile(filepath.Join(example, "config", file))
		if err == nil {
			err = cp.Apply(ctx, string(manifests))
		}
		if err != nil {
			return cp, err
		}
	}
	return cp, nil
}

// operator is the example's process, with leader election as in its main.
type operator struct {
	t       testing.TB
	audit   *audit
	metrics *prometheus.Registry
	stop    func()
}

func startOperator(t testing.TB) *operator {
	o := &operator{t: t, audit: &audit{used: map[right]int{}, refused: map[right]int{}}}
	o.start()
	t.Cleanup(func() {
		o.stop()
		// The test bed's own kind has no schema, and so may be a policy. Such a kind is read where that is allowed, and needs no right.
		delete(o.audit.refused, right{"list", "acme.io", "rollouts"})
		for r, times := range o.audit.refused {
			t.Errorf("the shipped roles refused %+v %d times", r, times)
		}
	})
	return o
}

func (o *operator) start() {
	credentials := func(cp *testbed.ControlPlane) *rest.Config {
		c, err := cp.ConfigFor(account)
		must(o.t, err)
		c.Wrap(o.audit.wrap)
		return c
	}
	mgr, err := manager.New(credentials(home), manager.Options{
		Scheme: controller.NewScheme(), NewCache: ctrlkit.NewCache,
		LeaderElection: true, LeaderElectionID: controller.Name, LeaderElectionNamespace: "rollout-system", LeaderElectionReleaseOnCancel: true,
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)},
	})
	must(o.t, err)
	o.metrics = prometheus.NewRegistry()
	must(o.t, controller.Setup(mgr, controller.Options{
		Installation: "test", Remotes: map[string]*rest.Config{"east": credentials(remote)}, Settle: time.Second, Metrics: o.metrics,
	}))
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- mgr.Start(ctx) }()
	o.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-stopped; err != nil {
			o.t.Errorf("the manager: %v", err)
		}
	})
}

// metric adds up the series of a name that have a label of the given value.
func (o *operator) metric(name, labelValue string) (sum float64) {
	families, _ := o.metrics.Gather()
	for _, family := range families {
		for _, m := range family.GetMetric() {
			for _, label := range m.GetLabel() {
				if family.GetName() == name && label.GetValue() == labelValue {
					sum += m.GetCounter().GetValue() + m.GetGauge().GetValue() + float64(m.GetHistogram().GetSampleCount())
				}
			}
		}
	}
	return sum
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually waits for get to return want.
func eventually[T comparable](t testing.TB, what string, want T, get func() T) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 45*time.Second)
	defer cancel()
	must(t, testbed.Eventually(ctx, func(context.Context) error {
		if got := get(); got != want {
			return fmt.Errorf("%s: got %v, want %v", what, got, want)
		}
		return nil
	}))
}
