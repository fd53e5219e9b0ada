package main

import (
	"slices"
	"time"

	"github.com/argoproj/argo-rollouts/pkg/apis/rollouts/v1alpha1"

	"github.com/trafficshift/trafficshift/router"
)

// defaultScaleDownDelay is Argo's, after a promotion and after an abort.
const defaultScaleDownDelay = 30 * time.Second

// holdReason says why Argo must not go on yet, or returns "". Argo heeds VerifyWeight only on a setWeight
// step, so elsewhere the one way to stop it is an error from SetWeight, which it retries within seconds.
//
// A hold also stops Argo from starting pods, so none may wait for a pod that Argo has yet to start.
func holdReason(rollout *v1alpha1.Rollout, g *goal, d demand, result router.Result) string {
	if result.Settled {
		return ""
	}
	// Argo removes the managed routes whenever it sees no pod of the canary, so here it has seen one.
	if _, step := stepsSoFar(rollout); routeName(step) != "" && hasManagedRoutes(rollout, d) {
		return "the route " + routeName(step) + " is not in effect yet"
	}
	waitsForPods := result.Reason == router.ReasonNotReady || result.Reason == router.ReasonServiceMissing
	// Argo calls only while stable has its pods, so a wait for those ends without it.
	waitsForCanary := waitsForPods && !result.Backend.Equal(g.traffic.Stable)
	if !waitsForCanary && scalesDownAtOnce(rollout, g.settings, d) {
		return "Argo would scale down pods that may still get requests"
	}
	return ""
}

// scalesDownAtOnce reports whether Argo would remove pods before a shift can be expected to end. That
// takes one settling time for a new subset and one for the drain, and a third is the margin.
func scalesDownAtOnce(rollout *v1alpha1.Rollout, s settings, d demand) bool {
	canary := rollout.Spec.Strategy.Canary
	isShort := func(seconds *int32) bool {
		if seconds == nil {
			return defaultScaleDownDelay < 3*s.settle()
		}
		return time.Duration(*seconds)*time.Second < 3*s.settle()
	}
	switch {
	case canary.DynamicStableScale:
		return true
	case isPromoted(rollout):
		return isShort(canary.ScaleDownDelaySeconds)
	case rollout.Status.Abort:
		neverScalesDown := canary.AbortScaleDownDelaySeconds != nil && *canary.AbortScaleDownDelaySeconds == 0
		return !neverScalesDown && isShort(canary.AbortScaleDownDelaySeconds)
	}
	// A revision that has been superseded lives only as long as a Service selects it, or the status names it.
	stored, _ := demandInStatus(rollout)
	inUse := []string{"", d.canaryHash, d.stableHash}
	return s.Service != "" && !(slices.Contains(inUse, stored.canaryHash) && slices.Contains(inUse, stored.stableHash))
}
