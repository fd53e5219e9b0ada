package main

import (
	"fmt"
	"slices"

	"github.com/argoproj/argo-rollouts/pkg/apis/rollouts/v1alpha1"

	"github.com/trafficshift/trafficshift/router"
)

const hashLabel = v1alpha1.DefaultRolloutUniqueLabelKey

// demand is what Argo asks for in one reconcile, over several calls.
type demand struct {
	stableHash, canaryHash string
	weight                 int32
	experiments            []v1alpha1.WeightDestination
	// withoutRoutes is set by RemoveManagedRoutes: header and mirror routes are off.
	withoutRoutes bool
	// inEffect has the header and mirror routes that this canary has been given.
	inEffect router.Canary
}

// demandInStatus returns the last one that Argo has stored.
func demandInStatus(rollout *v1alpha1.Rollout) (d demand, stored bool) {
	weights := rollout.Status.Canary.Weights
	if weights == nil {
		return d, false
	}
	return demand{
		stableHash: weights.Stable.PodTemplateHash, canaryHash: weights.Canary.PodTemplateHash,
		weight: weights.Canary.Weight, experiments: weights.Additional,
		// The steps are another revision's.
		withoutRoutes: weights.Canary.PodTemplateHash != rollout.Status.CurrentPodHash,
	}, true
}

func isPromoted(rollout *v1alpha1.Rollout) bool {
	return rollout.Status.StableRS == rollout.Status.CurrentPodHash
}

func isScaledToZero(rollout *v1alpha1.Rollout) bool {
	return rollout.Spec.Replicas != nil && *rollout.Spec.Replicas == 0
}

func usesPingPong(rollout *v1alpha1.Rollout) bool {
	canary := rollout.Spec.Strategy.Canary
	return canary.PingPong != nil && canary.StableService == ""
}

// services returns the Services that Argo points at the two revisions.
func services(rollout *v1alpha1.Rollout) (stable, canary string) {
	spec := rollout.Spec.Strategy.Canary
	switch {
	case !usesPingPong(rollout):
		return spec.StableService, spec.CanaryService
	case rollout.Status.Canary.StablePingPong == v1alpha1.PPPing:
		return spec.PingPong.PingService, spec.PingPong.PongService
	}
	return spec.PingPong.PongService, spec.PingPong.PingService
}

// trafficOf turns a demand into a Traffic.
func trafficOf(rollout *v1alpha1.Rollout, s settings, d demand) (want router.Traffic, err error) {
	backend := func(service, hash string) router.Backend {
		if s.Service == "" {
			return router.Backend{Service: service} // Argo sets its selector.
		}
		return router.Backend{Service: s.Service, Revision: map[string]string{hashLabel: hash}}
	}
	canaryOf := func(b router.Backend, weight int32) router.Canary {
		return router.Canary{Service: b.Service, Revision: b.Revision, Percent: percentOf(rollout, weight)}
	}
	if err := checkStepWeight(rollout, d.weight); err != nil {
		return want, err
	}
	stableService, canaryService := services(rollout)
	want.Stable = backend(stableService, d.stableHash)

	// The canary Service is listed between releases too, so that a route which names it gives it nothing.
	if hasCanary := s.Service == "" || d.canaryHash != "" && d.canaryHash != d.stableHash; hasCanary {
		canary := canaryOf(backend(canaryService, d.canaryHash), d.weight)
		switch {
		case !hasManagedRoutes(rollout, d):
		case isPastLastStep(rollout): // A rollback within rollbackWindow gets there without taking the steps.
			canary.Match, canary.Mirror = d.inEffect.Match, d.inEffect.Mirror
		default:
			if canary.Match, canary.Mirror, err = replaySteps(rollout); err != nil {
				return router.Traffic{}, err
			}
		}
		want.Canaries = append(want.Canaries, canary)
	}
	for _, experiment := range d.experiments {
		if isUnreachable(s, experiment) {
			continue
		}
		b := backend(experiment.ServiceName, experiment.PodTemplateHash)
		isTaken := b.Equal(want.Stable) || slices.ContainsFunc(want.Canaries, func(other router.Canary) bool { return b.Equal(other.Backend()) })
		if steps, _ := stepsSoFar(rollout); isTaken {
			return router.Traffic{}, invalid(fmt.Sprintf("%s.steps[%d].experiment.templates", canaryField, len(steps)-1),
				"a template leads to %s, as another backend does; give each a label of its own in metadata.labels", b)
		}
		want.Canaries = append(want.Canaries, canaryOf(b, experiment.Weight))
	}
	return want, nil
}

// isUnreachable is true for a moment of each experiment, and for good of one whose containers have no ports, since Argo then makes it no Service.
func isUnreachable(s settings, experiment v1alpha1.WeightDestination) bool {
	return s.Service == "" && experiment.ServiceName == "" || s.Service != "" && experiment.PodTemplateHash == ""
}

func hasUnreachableExperiment(s settings, d demand) bool {
	return slices.ContainsFunc(d.experiments, func(e v1alpha1.WeightDestination) bool { return e.Weight > 0 && isUnreachable(s, e) })
}

func hasManagedRoutes(rollout *v1alpha1.Rollout, d demand) bool {
	return !d.withoutRoutes && !rollout.Status.Abort && !rollout.Status.PromoteFull && !isPromoted(rollout)
}

func maxWeight(rollout *v1alpha1.Rollout) int64 {
	if limit := rollout.Spec.Strategy.Canary.TrafficRouting.MaxTrafficWeight; limit != nil && *limit > 0 {
		return int64(*limit)
	}
	return 100
}

// hundredths is how many of a router's smallest shares make up all the traffic.
const hundredths = 10000

// percentOf rounds down, since Argo computes some weights from the number of pods that can take them.
func percentOf(rollout *v1alpha1.Rollout, weight int32) float64 {
	return float64(int64(weight)*hundredths/maxWeight(rollout)) / 100
}

// checkStepWeight refuses to round a weight that the user wrote, unless the Rollout is on its way out of the steps.
func checkStepWeight(rollout *v1alpha1.Rollout, weight int32) error {
	isExact := int64(weight)*hundredths%maxWeight(rollout) == 0
	at := slices.IndexFunc(rollout.Spec.Strategy.Canary.Steps, func(step v1alpha1.CanaryStep) bool { return step.SetWeight != nil && *step.SetWeight == weight })
	if isExact || at < 0 || !hasManagedRoutes(rollout, demand{}) {
		return nil
	}
	return invalid(fmt.Sprintf("%s.steps[%d].setWeight", canaryField, at), "%d of %d is not a whole number of hundredths of a percent", weight, maxWeight(rollout))
}

// withoutManagedRoutes returns a Traffic that has only its weights.
func withoutManagedRoutes(traffic router.Traffic) router.Traffic {
	traffic.Canaries = slices.Clone(traffic.Canaries)
	for i := range traffic.Canaries {
		traffic.Canaries[i].Match, traffic.Canaries[i].Mirror = nil, nil
	}
	return traffic
}
