package testbed

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Traefik is a running Gateway API implementation. Routes of any namespace attach
// to it with the parent {namespace: traefik, name: web}.
type Traefik struct {
	// Address is the listener's host and port. It takes HTTP and cleartext gRPC.
	Address string
	// URL is Address as an HTTP URL, with no trailing slash.
	URL string

	process *process
}

const traefikGateway = `
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: traefik}
spec: {controllerName: traefik.io/gateway-controller}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {namespace: traefik, name: web}
spec:
  gatewayClassName: traefik
  listeners:
  - {name: web, protocol: HTTP, port: %d, allowedRoutes: {namespaces: {from: All}}}
`

// StartTraefik starts Traefik and returns once it has programmed its Gateway. Run
// one at a time on a control plane, under [Isolate] if requests are to be sent.
func StartTraefik(ctx context.Context, cp *ControlPlane, moreFlags ...string) (*Traefik, error) {
	found, err := fetch(ctx, NeedTraefik)
	if err != nil {
		return nil, err
	}
	ports, err := freePorts(1)
	if err != nil {
		return nil, err
	}
	if err := cp.Apply(ctx, fmt.Sprintf(traefikGateway, ports[0])); err != nil {
		return nil, err
	}
	t := &Traefik{Address: loopback(ports[0]), URL: "http://" + loopback(ports[0])}
	if t.process, err = cp.launch(found["traefik"], []string{"KUBECONFIG=" + cp.Kubeconfig}, append([]string{
		"--global.checknewversion=false", "--global.sendanonymoususage=false",
		"--entrypoints.web.address=" + t.Address,
		"--providers.kubernetesgateway", "--providers.providersthrottleduration=100ms",
	}, moreFlags...)...); err != nil {
		return nil, err
	}
	if err := t.process.await(ctx, func(ctx context.Context) error { return cp.gatewayProgrammed(ctx, "traefik", "web") }); err != nil {
		return nil, err
	}
	return t, nil
}

func (cp *ControlPlane) gatewayProgrammed(ctx context.Context, namespace, name string) error {
	gateway := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "gateway.networking.k8s.io/v1", "kind": "Gateway"}}
	if err := cp.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, gateway); err != nil {
		return err
	}
	conditions, _, err := unstructured.NestedSlice(gateway.Object, "status", "conditions")
	if slices.ContainsFunc(conditions, func(item any) bool {
		c, _ := item.(map[string]any)
		return c["type"] == "Programmed" && c["status"] == "True" && c["observedGeneration"] == gateway.GetGeneration()
	}) {
		return nil
	}
	return errors.Join(fmt.Errorf("the Gateway is not programmed: %v", conditions), err)
}

// Stop ends Traefik. Its Gateway stays, with nothing to write route status.
func (t *Traefik) Stop() error { return t.process.stop() }
