// Package argo_test drives plugins/argo through Argo's own RPC client, on a real control plane, with the
// rights that the plugin ships. The tests play the controller; test/e2e runs the real one.
package argo_test

import (
	"context"
	"errors"
	"log"
	"os"
	"testing"

	"github.com/trafficshift/trafficshift/test/internal/testbed"
)

var (
	cp      *testbed.ControlPlane
	program testbed.ArgoPlugin
)

func TestMain(m *testing.M) {
	var err error
	if cp, err = testbed.Start(context.Background(), testbed.WithTraefikCRDs(), testbed.WithArgoCRDs()); err != nil {
		log.Fatal(err)
	}
	status := 1
	if program, err = testbed.InstallArgoPlugin(context.Background(), cp); err == nil {
		status = m.Run()
	}
	if err = errors.Join(err, cp.Stop()); err != nil {
		log.Fatal(err)
	}
	os.Exit(status)
}
