package controller

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trafficshift/trafficshift/ctrlkit"
	"github.com/trafficshift/trafficshift/examples/operator/api/v1alpha1"
	"github.com/trafficshift/trafficshift/router"
)

// decide sets the phase from the spec and the progress so far, and returns its traffic.
func decide(rollout *v1alpha1.Rollout) router.Traffic {
	spec, status := &rollout.Spec, &rollout.Status
	if status.CanaryRevision != spec.Revision || spec.Abort == spec.Revision {
		status.CanaryRevision, status.Step, status.StepReachedAt = spec.Revision, 0, nil
	}
	passed := int(status.Step) >= len(spec.Steps)
	switch {
	case status.StableRevision == spec.Revision:
		status.Phase, status.CanaryRevision = v1alpha1.Stable, ""
		return allTo(spec, spec.Revision)
	case status.StableRevision != "" && spec.Abort == spec.Revision:
		status.Phase = v1alpha1.Aborted
		return allTo(spec, status.StableRevision)
	case status.StableRevision == "", spec.Promote == spec.Revision, passed && spec.AutoPromote && !spec.Paused:
		status.Phase = v1alpha1.Promoting
		return allTo(spec, spec.Revision)
	}
	status.Phase = v1alpha1.Progressing
	want := allTo(spec, status.StableRevision)
	if len(spec.Steps) > 0 {
		want.Canaries = []router.Canary{canaryOf(spec, spec.Steps[min(int(status.Step), len(spec.Steps)-1)])}
	}
	return want
}

// advance records the progress that a result allows, and returns what is left of a pause. The
// next step is applied only after this status is stored, so a stale read never steps back.
func advance(rollout *v1alpha1.Rollout, result router.Result, now time.Time) time.Duration {
	spec, status := &rollout.Spec, &rollout.Status
	switch {
	case !ctrlkit.Ready(result):
		status.StepReachedAt = nil // a pause proves nothing unless the canary has its traffic
	case status.Phase == v1alpha1.Promoting:
		*status = v1alpha1.Status{Phase: v1alpha1.Stable, StableRevision: spec.Revision, Conditions: status.Conditions}
	case status.Phase == v1alpha1.Progressing:
		status.Phase = v1alpha1.Paused
		if int(status.Step) >= len(spec.Steps) {
			break
		}
		if status.StepReachedAt == nil {
			status.StepReachedAt = &metav1.Time{Time: now}
		}
		pause := time.Duration(spec.Steps[status.Step].PauseSeconds) * time.Second
		if left := status.StepReachedAt.Add(pause).Sub(now); left > 0 || spec.Paused {
			return max(left, 0)
		}
		status.Phase, status.Step, status.StepReachedAt = v1alpha1.Progressing, status.Step+1, nil
	}
	return 0
}

// Istio tells revisions apart with subsets. Gateway API has none, so there the Service is pinned
// to the stable revision, and cloned for the canary.
func allTo(spec *v1alpha1.Spec, revision string) router.Traffic {
	return router.Traffic{Stable: router.Backend{
		Service:  spec.Service,
		Revision: map[string]string{spec.RevisionLabel: revision},
		Pin:      spec.Provider == v1alpha1.GatewayAPI,
	}}
}

func canaryOf(spec *v1alpha1.Spec, step v1alpha1.Step) router.Canary {
	canary := router.Canary{Service: spec.Service, Revision: map[string]string{spec.RevisionLabel: spec.Revision}, Percent: step.Percent}
	if spec.Provider == v1alpha1.GatewayAPI {
		canary.Service, canary.CloneOf = spec.Service+"-canary", spec.Service
	}
	if len(step.Headers) > 0 {
		headers := map[string]router.StringMatch{}
		for name, value := range step.Headers {
			headers[name] = router.StringMatch{Exact: value}
		}
		canary.Match = []router.Match{{Headers: headers}}
	}
	return canary
}
