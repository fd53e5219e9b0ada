package main

import (
	"context"
	"time"

	"github.com/argoproj/argo-rollouts/pkg/apis/rollouts/v1alpha1"
	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/routing"
)

func logOutcomes(log logr.Logger) func(ownership.Owner, router.Result, error) {
	return func(owner ownership.Owner, result router.Result, err error) {
		log := log.WithValues("rollout", owner.Namespace+"/"+owner.Name)
		for _, drift := range result.Drift {
			log.Info("Repaired drift", "object", drift.Object.String(), "message", drift.Message)
		}
		if err != nil {
			result.Message = err.Error()
		}
		log.Info(routing.Reword(result.Message), "reason", result.Reason)
		for _, warning := range result.Warnings {
			log.Info(routing.Reword(warning.Message), "warning", warning.Kind)
		}
	}
}

// reportUnverified makes an Event of an error, once, as Argo would have if it had been given it.
func (c *controller) reportUnverified(ctx context.Context, t *tracked, rollout *v1alpha1.Rollout, failure error) {
	message, now := rpcError(failure).ErrorString, time.Now().UTC().Format(time.RFC3339)
	if failure == nil || message == t.reported {
		t.reported = message
		return
	}
	_, err := c.client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "events"}).Namespace(rollout.Namespace).Create(ctx, &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "Event", "metadata": map[string]any{"generateName": rollout.Name + "-"},
		"involvedObject": map[string]any{
			"apiVersion": v1alpha1.SchemeGroupVersion.String(), "kind": rolloutKind, "namespace": rollout.Namespace, "name": rollout.Name, "uid": string(rollout.UID),
		},
		"type": "Warning", "reason": "WeightVerifyError", "message": message, "source": map[string]any{"component": "trafficshift"}, "firstTimestamp": now, "lastTimestamp": now,
	}}, metav1.CreateOptions{})
	if err == nil {
		t.reported = message
	}
	logr.FromContextOrDiscard(ctx).Error(err, "The weight cannot be verified: "+message)
}
