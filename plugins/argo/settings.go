package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/argoproj/argo-rollouts/pkg/apis/rollouts/v1alpha1"

	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/routing"
)

const canaryField = "spec.strategy.canary"

// settings are what a Rollout has under trafficRouting.plugins and the plugin's name.
type settings struct {
	routing.Spec
	// Service selects the pods of every revision, which are told apart by Istio subsets. It
	// takes the place of the Rollout's stableService and canaryService.
	Service string `json:"service,omitempty"`
}

// usesPlugin reports whether a Rollout has settings for the plugin, right or wrong.
func usesPlugin(rollout *v1alpha1.Rollout, name string) bool {
	canary := rollout.Spec.Strategy.Canary
	if canary == nil || canary.TrafficRouting == nil {
		return false
	}
	_, has := canary.TrafficRouting.Plugins[name]
	return has
}

// readSettings returns valid settings, or an error that gives the whole path of a field.
func readSettings(rollout *v1alpha1.Rollout, name string) (settings, error) {
	field := canaryField + ".trafficRouting.plugins[" + name + "]"
	if !usesPlugin(rollout, name) {
		return settings{}, invalid(field, "it is missing; if Argo's ConfigMap gives the plugin another name, pass that as --name in its args")
	}
	s, err := routing.Decode[settings](rollout.Spec.Strategy.Canary.TrafficRouting.Plugins[name])
	if err == nil {
		err = s.Validate()
	}
	if wrong, ok := errors.AsType[*router.Error](err); ok && wrong.Field != "" {
		return settings{}, invalid(field+"."+wrong.Field, "%s", wrong.Message)
	} else if err != nil {
		return settings{}, fmt.Errorf("%s: %w", field, err)
	}
	return s, checkBackends(rollout.Spec.Strategy.Canary, s, field)
}

// checkBackends makes sure that a Rollout has just one way to tell its revisions apart. field is the path of its settings.
func checkBackends(canary *v1alpha1.CanaryStrategy, s settings, field string) (err error) {
	hasServices := canary.StableService != "" || canary.CanaryService != ""
	withoutSubsets := slices.IndexFunc(s.Routes, func(route routing.Route) bool { return route.Provider() != "istio" })
	switch {
	case s.Service != "" && (hasServices || canary.PingPong != nil):
		err = invalid(field+".service", "it is for Istio subsets, so the Rollout can have no stableService, canaryService or pingPong")
	case s.Service != "" && withoutSubsets >= 0:
		err = invalid(fmt.Sprintf("%s.routes[%d].kind", field, withoutSubsets), "only a VirtualService has subsets; use stableService and canaryService instead of service")
	case s.Service != "" || !hasServices && canary.PingPong != nil:
	case canary.StableService == "":
		err = invalid(canaryField+".stableService", "it is needed, with canaryService; on Istio, the plugin's setting service can replace both")
	case canary.CanaryService == "":
		err = invalid(canaryField+".canaryService", "it is needed, with stableService")
	}
	return err
}

// defaults divert only toward stable, since a canary that has passed no analysis should not get stable's share.
func defaults() router.Settings {
	return router.Settings{DivertOnlyToStable: true, Settle: router.DefaultSettle}
}

func (s settings) settle() time.Duration { return max(s.Settings(defaults()).Settle, 0) }

func (s settings) usesProvider(provider string) bool {
	return slices.ContainsFunc(s.Routes, func(route routing.Route) bool { return route.Provider() == provider })
}

func invalid(field, format string, args ...any) error {
	return &router.Error{Kind: router.ErrInvalid, Field: field, Message: fmt.Sprintf(format, args...)}
}
