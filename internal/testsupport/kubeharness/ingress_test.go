package kubeharness_test

import (
	"testing"

	"github.com/trafficshift/trafficshift/internal/testsupport/kubeharness"
	"github.com/trafficshift/trafficshift/kube/kubetest"
	"github.com/trafficshift/trafficshift/router/routertest"
)

func inMemory() kubeharness.Cluster { return kubeharness.InMemory(kubetest.New()) }

func TestConformanceOfNginx(t *testing.T) { routertest.Run(t, kubeharness.Nginx(inMemory)) }

func TestConformanceOfTraefik(t *testing.T) { routertest.Run(t, kubeharness.Traefik(inMemory)) }
