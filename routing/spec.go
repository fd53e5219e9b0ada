// Package routing describes, as JSON or YAML, which routes to shift and on which Kubernetes provider. It
// is for hosts whose users choose that, in a custom resource or a file. The Argo Rollouts plugin and
// kubectl-trafficshift both read it.
package routing

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/nginx"
	"github.com/trafficshift/trafficshift/router"
)

// Spec names the routes to shift, and how. Only Routes is needed.
type Spec struct {
	// Routes may be of several providers, which are then driven as one.
	Routes []Route `json:"routes"`

	// Settle is router.Settings.Settle, written like "10s". "0s" means no wait.
	Settle string `json:"settle,omitempty"`
	// Divert says where the share of a backend that has emptied may go.
	Divert Divert `json:"divert,omitempty"`
	// AssumeReady turns off the check that a backend has ready pods, for workloads that scale to zero.
	AssumeReady bool `json:"assumeReady,omitempty"`
	// Aliases, IgnorePolicies and CloneAnnotations are added to those of router.Settings.
	Aliases          []string `json:"aliases,omitempty"`
	IgnorePolicies   []string `json:"ignorePolicies,omitempty"`
	CloneAnnotations []string `json:"cloneAnnotations,omitempty"`

	// Gateway declares what serves the routes of Gateway API, if its controller has been renamed: "alb", "azure", "cilium", "contour",
	// "envoy-gateway", "full", "gke", "istio", "kgateway", "kong", "linkerd", "nginx-gateway-fabric", "traefik" or "vpc-lattice".
	Gateway string `json:"gateway,omitempty"`
	// GatewayStatus is a gatewayapi.StatusPolicy: "required", which is the default, "optional" or "ignored".
	GatewayStatus string `json:"gatewayStatus,omitempty"`
	// BackendGroups is that of gatewayapi.Config.
	BackendGroups map[string]string `json:"backendGroups,omitempty"`
	// IngressController is what reads an Ingress's annotations: "ingress-nginx" or "traefik". By default its class says.
	IngressController string `json:"ingressController,omitempty"`
	// Labels are added to the objects that are generated beside an Ingress or an IngressRoute.
	Labels map[string]string `json:"labels,omitempty"`
}

// Route names one of the user's objects. Its kind says which provider shifts it.
type Route struct {
	// Kind is VirtualService, HTTPRoute, GRPCRoute, TCPRoute, TLSRoute, Ingress, IngressRoute or TraefikService,
	// or a kind of one of the host's own providers.
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Namespace defaults to that of the backends. An Ingress is always there, and takes none.
	Namespace string `json:"namespace,omitempty"`
	// Rules limits the shift to these named routes of a VirtualService, or rules of a Gateway API route.
	Rules []string `json:"rules,omitempty"`
}

// Divert says where the share of a backend that has emptied may go. The empty value leaves that to the host.
type Divert string

// The values of Divert.
const (
	// DivertAnywhere gives it to the backends that still serve.
	DivertAnywhere Divert = "anywhere"
	// DivertToStable gives a canary's to stable, and leaves stable's where it is.
	DivertToStable Divert = "toStable"
	// DivertNever leaves it where it is.
	DivertNever Divert = "never"
)

func gateways() map[string]gatewayapi.Gateway {
	return map[string]gatewayapi.Gateway{
		"cilium": gatewayapi.Cilium(), "envoy-gateway": gatewayapi.EnvoyGateway(), "full": gatewayapi.Full(), "istio": gatewayapi.Istio(),
		"linkerd": gatewayapi.Linkerd(), "nginx-gateway-fabric": gatewayapi.NGINXGatewayFabric(), "traefik": gatewayapi.Traefik(),
		"vpc-lattice": gatewayapi.VPCLattice(), "alb": gatewayapi.ALB(), "azure": gatewayapi.Azure(), "contour": gatewayapi.Contour(),
		"gke": gatewayapi.GKE(), "kgateway": gatewayapi.Kgateway(), "kong": gatewayapi.Kong(),
	}
}

func statusPolicies() map[string]gatewayapi.StatusPolicy {
	return map[string]gatewayapi.StatusPolicy{"required": gatewayapi.StatusRequired, "optional": gatewayapi.StatusOptional, "ignored": gatewayapi.StatusIgnored}
}

func ingressControllers() map[string]nginx.Controller {
	return map[string]nginx.Controller{"ingress-nginx": nginx.IngressNginx, "traefik": nginx.Traefik}
}

// Validate returns a router.ErrInvalid whose Field is spelled as in JSON. It does no I/O. own are the host's providers.
func (s Spec) Validate(own ...Provider) error {
	if err := checkProviders(own); err != nil {
		return err
	}
	if len(s.Routes) == 0 {
		return invalid("routes", "there are none; name at least one, by its kind and name")
	}
	for i := range s.Routes {
		if err := s.validateRoute(i, own); err != nil {
			return err
		}
	}
	if settle, err := time.ParseDuration(s.Settle); s.Settle != "" && (err != nil || settle < 0) {
		return invalid("settle", `%q is not a duration such as "10s"`, s.Settle)
	}
	for _, choice := range []struct {
		field, value string
		allowed      []string
	}{
		{"divert", string(s.Divert), []string{string(DivertAnywhere), string(DivertToStable), string(DivertNever)}},
		{"gateway", s.Gateway, slices.Sorted(maps.Keys(gateways()))},
		{"gatewayStatus", s.GatewayStatus, slices.Sorted(maps.Keys(statusPolicies()))},
		{"ingressController", s.IngressController, slices.Sorted(maps.Keys(ingressControllers()))},
	} {
		if choice.value != "" && !slices.Contains(choice.allowed, choice.value) {
			return invalid(choice.field, "%q is not one of %s", choice.value, strings.Join(choice.allowed, ", "))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(s.Labels)) {
		if problems := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(s.Labels[key])...); len(problems) > 0 {
			return invalid("labels", "%q: %s", key, problems[0])
		}
	}
	return s.refuseUnusedOptions(own)
}

func (s Spec) validateRoute(i int, own []Provider) error {
	route, field := s.Routes[i], fmt.Sprintf("routes[%d]", i)
	provider := route.Provider(own...)
	isRepeated := slices.ContainsFunc(s.Routes[:i], func(other Route) bool {
		return other.Kind == route.Kind && other.Name == route.Name && other.Namespace == route.Namespace
	})
	switch {
	case provider == "":
		return invalid(field+".kind", "%q is not one of %s", route.Kind, strings.Join(kindNames(RouteKinds(own...)), ", "))
	case len(validation.IsDNS1123Subdomain(route.Name)) > 0:
		return invalid(field+".name", "%q is not the name of an object", route.Name)
	case route.Namespace != "" && len(validation.IsDNS1123Label(route.Namespace)) > 0:
		return invalid(field+".namespace", "%q is not the name of a namespace", route.Namespace)
	case route.Namespace != "" && provider == nginxName:
		return invalid(field+".namespace", "an Ingress must be in the namespace of its Services, so it takes none")
	case isRepeated:
		return invalid(field, "%s %s is named twice", route.Kind, route.Name)
	case len(route.Rules) > 0 && (provider == nginxName || provider == traefikName):
		return invalid(field+".rules", "the rules of %s %s have no names; all that lead to stable are shifted", route.Kind, route.Name)
	case slices.Contains(route.Rules, ""):
		return invalid(field+".rules", "a name is empty")
	}
	return nil
}

// refuseUnusedOptions catches an option that would do nothing, since it was probably meant for a route that is missing.
func (s Spec) refuseUnusedOptions(own []Provider) error {
	for _, option := range []struct {
		field     string
		isSet     bool
		providers []string
	}{
		{"gateway", s.Gateway != "", []string{gatewayName}},
		{"gatewayStatus", s.GatewayStatus != "", []string{gatewayName}},
		{"backendGroups", len(s.BackendGroups) > 0, []string{gatewayName}},
		{"ingressController", s.IngressController != "", []string{nginxName}},
		{"labels", len(s.Labels) > 0, []string{nginxName, traefikName}},
	} {
		isUsed := slices.ContainsFunc(s.Routes, func(route Route) bool { return slices.Contains(option.providers, route.Provider(own...)) })
		if option.isSet && !isUsed {
			return invalid(option.field, "it is for the provider %s, and none of the routes is", strings.Join(option.providers, " or "))
		}
	}
	return nil
}

// Settings returns a host's settings with what a valid Spec says in place of them.
func (s Spec) Settings(defaults router.Settings) router.Settings {
	settings := defaults
	if settle, err := time.ParseDuration(s.Settle); err == nil {
		if settings.Settle = settle; settle == 0 {
			settings.Settle = -1
		}
	}
	if s.Divert != "" {
		settings.NoDivert, settings.DivertOnlyToStable = s.Divert == DivertNever, s.Divert == DivertToStable
	}
	if s.AssumeReady {
		settings.Readiness = router.AssumeReady()
	}
	settings.Aliases = slices.Concat(defaults.Aliases, s.Aliases)
	settings.IgnorePolicies = slices.Concat(defaults.IgnorePolicies, s.IgnorePolicies)
	settings.CloneAnnotations = slices.Concat(defaults.CloneAnnotations, s.CloneAnnotations)
	return settings
}

// Reword returns the message of a result, a warning or an error, with a Spec's fields in place of the Go
// settings that it advises.
func Reword(message string) string {
	return strings.NewReplacer(
		"Settings.Aliases", "the setting aliases",
		"Settings.IgnorePolicies", "the setting ignorePolicies",
		"Settings.CloneAnnotations", "cloneAnnotations",
		"set Config.Controller", "set ingressController",
		"set Config.Status", "set gatewayStatus to optional",
		" Settings.Readiness can check it.", "",
	).Replace(message)
}

func invalid(field, format string, args ...any) error {
	return &router.Error{Kind: router.ErrInvalid, Field: field, Message: fmt.Sprintf(format, args...)}
}
