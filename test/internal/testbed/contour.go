package testbed

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
)

const contourModule = "github.com/projectcontour/contour"

// Contour is Contour's controller, without an Envoy. Routes of any namespace attach to it with the
// parent {namespace: projectcontour, name: contour}.
type Contour struct {
	// XDSAddress is where an Envoy would get its configuration, in cleartext.
	XDSAddress string

	process *process
}

const contourGateway = `
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: contour}
spec: {controllerName: projectcontour.io/gateway-controller}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {namespace: projectcontour, name: contour}
spec:
  gatewayClassName: contour
  listeners:
  - {name: http, protocol: HTTP, port: 80, allowedRoutes: {namespaces: {from: All}}}
`

func contourProgram(ctx context.Context) (paths, error) {
	found, err := fromModule(ctx, "contour", paths{"contour": contourModule + "/cmd/contour"})
	if err != nil {
		return nil, err
	}
	tool, err := toolDir(ctx, "contour")
	if err != nil {
		return nil, err
	}
	source, err := run(ctx, tool, "go", "list", "-m", "-f", "{{.Dir}}", contourModule)
	found["crds"] = filepath.Join(source, "examples", "contour", "01-crds.yaml")
	return found, err
}

// StartContour starts Contour, and returns once it has programmed its Gateway. Run one at a time on a control plane.
func StartContour(ctx context.Context, cp *ControlPlane) (*Contour, error) {
	found, err := fetch(ctx, NeedContour)
	if err != nil {
		return nil, err
	}
	crds, err := readCRDs(found["crds"])
	if err == nil {
		err = cp.install(crds)
	}
	if err != nil {
		return nil, err
	}
	ports, err := freePorts(4)
	if err != nil {
		return nil, err
	}
	config := filepath.Join(cp.dir, "contour.yaml")
	if err := os.WriteFile(config, []byte("gateway: {gatewayRef: {namespace: projectcontour, name: contour}}\n"), 0o600); err != nil {
		return nil, err
	}
	if err := cp.Apply(ctx, contourGateway); err != nil {
		return nil, err
	}
	c := &Contour{XDSAddress: loopback(ports[0])}
	flags := []string{"serve", "--insecure", "--kubeconfig", cp.Kubeconfig, "-c", config, "--disable-leader-election", "--kubernetes-client-qps=500", "--kubernetes-client-burst=500"}
	for i, server := range []string{"xds", "http", "health", "debug-http"} {
		flags = append(flags, fmt.Sprintf("--%s-address", server), "127.0.0.1", fmt.Sprintf("--%s-port", server), strconv.Itoa(ports[i]))
	}
	// It watches these at alpha versions, which the standard CRDs no longer serve.
	for _, kind := range []string{"tlsroutes", "tcproutes", "backendtlspolicies"} {
		flags = append(flags, "--disable-feature", kind)
	}
	if c.process, err = cp.launch(found["contour"], nil, flags...); err != nil {
		return nil, err
	}
	return c, c.process.await(ctx, func(ctx context.Context) error { return cp.gatewayProgrammed(ctx, "projectcontour", "contour") })
}

// Stop ends Contour. Its Gateway stays, with nothing to write route status.
func (c *Contour) Stop() error { return c.process.stop() }
