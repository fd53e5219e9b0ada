package gatewayapi_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/internal/testsupport/kubeharness"
	"github.com/trafficshift/trafficshift/kube/kubetest"
	"github.com/trafficshift/trafficshift/router/routertest"
)

func TestConformance(t *testing.T) {
	routertest.Run(t, kubeharness.GatewayAPI(func() kubeharness.Cluster {
		server := kubetest.New()
		server.SetGateway(func(*unstructured.Unstructured) []metav1.Condition {
			return []metav1.Condition{
				{Type: "Accepted", Status: metav1.ConditionTrue, Reason: "Accepted"},
				{Type: "ResolvedRefs", Status: metav1.ConditionTrue, Reason: "ResolvedRefs"},
			}
		})
		return kubeharness.InMemory(server)
	}, gatewayapi.StatusRequired))
}
