package testbed

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
)

// Platform returns the control plane as the shared scenarios know it.
func (cp *ControlPlane) Platform() scenario.Platform {
	return scenario.Platform{
		Config: cp.Config, Apply: cp.Apply, SetPods: cp.SetPods, AwaitEndpoints: cp.AwaitEndpoints,
		SetStatus: func(ctx context.Context, object *unstructured.Unstructured) error {
			return cp.Client.Status().Update(ctx, object)
		},
	}
}
