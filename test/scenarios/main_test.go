// Package scenarios runs the shared scenarios, and those that need a second cluster or RBAC,
// on real control planes.
package scenarios

import (
	"context"
	"log"
	"os"
	"testing"

	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/test/internal/testbed"
)

var cp *testbed.ControlPlane

func TestMain(m *testing.M) {
	var err error
	if cp, err = testbed.Start(context.Background(), testbed.WithCRDs("testdata"), testbed.WithTraefikCRDs()); err != nil {
		log.Fatal(err)
	}
	status := m.Run()
	if err := cp.Stop(); err != nil {
		log.Fatal(err)
	}
	os.Exit(status)
}

func TestOnARealControlPlane(t *testing.T) { scenario.Run(t, cp.Platform) }
