package testbed

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/istio"
)

// Platform returns the control plane as the shared scenarios know it.
func (cp *ControlPlane) Platform() scenario.Platform {
	versions := map[string]string{}
	for _, kind := range append(istio.Kinds(), gatewayapi.Kinds()...) {
		versions[kind.Kind] = cp.servedVersion(kind.GroupVersionKind)
	}
	return scenario.Platform{
		Versions: versions,
		Config:   cp.Config, Apply: cp.Apply, SetPods: cp.SetPods, AwaitEndpoints: cp.AwaitEndpoints, Admit: cp.Admit,
		SetStatus: func(ctx context.Context, object *unstructured.Unstructured) error {
			return cp.Client.Status().Update(ctx, object)
		},
	}
}
