package nginx_test

import (
	"testing"

	"github.com/trafficshift/trafficshift/internal/testsupport/kubeharness"
	"github.com/trafficshift/trafficshift/kube/kubetest"
	"github.com/trafficshift/trafficshift/router/routertest"
)

func TestConformance(t *testing.T) {
	routertest.Run(t, kubeharness.Nginx(func() kubeharness.Cluster { return kubeharness.InMemory(kubetest.New()) }))
}
