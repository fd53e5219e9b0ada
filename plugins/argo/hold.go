package main

import (
	"time"

	"github.com/argoproj/argo-rollouts/pkg/apis/rollouts/v1alpha1"

	"github.com/trafficshift/trafficshift/router"
)

// defaultScaleDownDelay is Argo's, after a promotion and after an abort.
const defaultScaleDownDelay = 30 * time.Second

// maxRouteHold bounds the hold for a header or mirror route. While Argo is held, no analysis and no
// deadline can abort the Rollout, and going on without such a route fails no request.
const maxRouteHold = time.Minute

// holdReason says why Argo must not go on yet, or returns "". Argo waits for VerifyWeight only on a setWeight step and at
// the maximum weight, so elsewhere the one way to stop it is an error from SetWeight, which it retries within seconds.
func holdReason(rollout *v1alpha1.Rollout, g *goal, d demand, result router.Result, heldFor time.Duration) string {
	_, step := stepsSoFar(rollout)
	isRouteStep := routeName(step) != "" && hasManagedRoutes(rollout, d)
	// A hold also stops Argo from starting pods, so it may wait only for those that Argo has seen ready.
	waitsForPods := result.Reason == router.ReasonNotReady || result.Reason == router.ReasonServiceMissing
	argoSeesPods := isRouteStep // It removes the managed routes whenever it sees no pod of the canary.
	if result.Backend.Equal(g.Traffic.Stable) {
		argoSeesPods = d.weight == 0 && !isScaledToZero(rollout) // It asks for that only once stable has all its pods.
	}
	switch {
	case result.Settled, waitsForPods && !argoSeesPods:
		return ""
	case isRouteStep && heldFor < max(maxRouteHold, 3*g.settings.settle()):
		return "the route " + routeName(step) + " is not in effect yet"
	case scalesDownAtOnce(rollout, g.settings, d):
		return "Argo would scale down pods that may still get requests"
	}
	return ""
}

// mustNotWaitForVerification reports whether NotVerified could stop Argo for good. At the maximum weight it ends
// Argo's reconcile before anything is scaled, and on the way back from there stable may have no pods until then.
func mustNotWaitForVerification(rollout *v1alpha1.Rollout, weight int32) bool {
	return int64(weight) == maxWeight(rollout) && (rollout.Status.Abort || isPromoted(rollout))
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
	isDropped := func(hash string) bool { return hash != "" && hash != d.canaryHash && hash != d.stableHash }
	return s.Service != "" && (isDropped(stored.canaryHash) || isDropped(stored.stableHash))
}
