package main

import (
	"fmt"
	"slices"

	"github.com/argoproj/argo-rollouts/pkg/apis/rollouts/v1alpha1"

	"github.com/trafficshift/trafficshift/router"
)

// stepsSoFar returns the steps up to the current one, and that one. After the last there is no current one.
func stepsSoFar(rollout *v1alpha1.Rollout) (steps []v1alpha1.CanaryStep, current v1alpha1.CanaryStep) {
	steps, index := rollout.Spec.Strategy.Canary.Steps, 0
	if rollout.Status.CurrentStepIndex != nil {
		index = max(int(*rollout.Status.CurrentStepIndex), 0)
	}
	if index >= len(steps) {
		return steps, current
	}
	return steps[:index+1], steps[index]
}

func isPastLastStep(rollout *v1alpha1.Rollout) bool {
	index := rollout.Status.CurrentStepIndex
	return index != nil && int(*index) >= len(rollout.Spec.Strategy.Canary.Steps)
}

// replaySteps returns the header and mirror routes that are in effect. Argo tells of each only during its
// own step, so reading them from the Rollout is what lets the plugin be killed at any moment.
func replaySteps(rollout *v1alpha1.Rollout) (matches []router.Match, mirror *router.Mirror, err error) {
	steps, _ := stepsSoFar(rollout)
	for i, step := range steps {
		// A later step of the same name replaces a route, or removes it if it has no match.
		if name := routeName(step); slices.ContainsFunc(steps[i+1:], func(later v1alpha1.CanaryStep) bool { return routeName(later) == name }) {
			continue
		}
		field := fmt.Sprintf("%s.steps[%d]", canaryField, i)
		if step.SetHeaderRoute != nil {
			for j, header := range step.SetHeaderRoute.Match {
				if header.HeaderValue == nil {
					return nil, nil, invalid(fmt.Sprintf("%s.setHeaderRoute.match[%d].headerValue", field, j), "it is missing")
				}
				matches = append(matches, router.Match{Headers: map[string]router.StringMatch{header.HeaderName: stringMatch(*header.HeaderValue)}})
			}
		}
		if step.SetMirrorRoute != nil && len(step.SetMirrorRoute.Match) > 0 {
			if mirror, err = withMirror(mirror, step.SetMirrorRoute, field+".setMirrorRoute"); err != nil {
				return nil, nil, err
			}
		}
	}
	return matches, mirror, nil
}

// routeName returns "" for a step that sets no route.
func routeName(step v1alpha1.CanaryStep) string {
	switch {
	case step.SetHeaderRoute != nil:
		return step.SetHeaderRoute.Name
	case step.SetMirrorRoute != nil:
		return step.SetMirrorRoute.Name
	}
	return ""
}

// withMirror adds a mirror route to those before it, which may be nil. A canary has one Mirror for them all.
func withMirror(earlier *router.Mirror, route *v1alpha1.SetMirrorRoute, field string) (*router.Mirror, error) {
	mirror := &router.Mirror{Percent: 100}
	if route.Percentage != nil {
		mirror.Percent = float64(*route.Percentage)
	}
	if mirror.Percent == 0 {
		return earlier, nil
	}
	mirrorsAll := false
	if earlier != nil {
		if earlier.Percent != mirror.Percent {
			return nil, invalid(field+".percentage", "mirror routes that are in effect together must have one percentage, and an earlier one has %v", earlier.Percent)
		}
		mirror.Match, mirrorsAll = earlier.Match, len(earlier.Match) == 0
	}
	for i, conditions := range route.Match {
		var match router.Match
		if method := conditions.Method; method != nil {
			if match.Method = method.Exact; method.Exact == "" {
				return nil, invalid(fmt.Sprintf("%s.match[%d].method", field, i), "only exact is supported")
			}
		}
		if conditions.Path != nil {
			match.Path = new(stringMatch(*conditions.Path))
		}
		match.Headers = map[string]router.StringMatch{}
		for name, value := range conditions.Headers {
			match.Headers[name] = stringMatch(value)
		}
		mirror.Match = append(mirror.Match, match)
		mirrorsAll = mirrorsAll || conditions.Method == nil && conditions.Path == nil && len(conditions.Headers) == 0
	}
	if mirrorsAll {
		mirror.Match = nil
	}
	return mirror, nil
}

func stringMatch(m v1alpha1.StringMatch) router.StringMatch {
	return router.StringMatch{Exact: m.Exact, Prefix: m.Prefix, Regex: m.Regex}
}
