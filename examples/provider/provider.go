// Package provider is an example of a provider that is written outside the library, with its
// public API only. It shifts the weights of Traefik's TraefikServices.
//
// It passes the conformance suite, and carries traffic on a real Traefik in this module's end-to-end
// tests. For production, package traefik does more.
package provider

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// Setup completes a router's Config, whose Objects are weighted TraefikServices. Pass its result to kube.NewRouter,
// or itself to package routing.
func Setup(config driver.Config) kube.Setup {
	config.ProviderName = "acme-traefik"
	kind := schema.GroupVersionKind{Group: "traefik.io", Version: "v1alpha1", Kind: "TraefikService"}
	return kube.Setup{Config: config, Provider: dialect{config.Namespace}, RouteKinds: []kube.Kind{{GroupVersionKind: kind, Resource: "traefikservices"}}}
}

// Proxy has no matches: a TraefikService splits requests, and does not look at them.
func (dialect) Proxy() driver.Proxy {
	return driver.Proxy{Features: router.Weights | router.ServiceEditing, Weights: driver.Weights{LoneTakesAll: true}, Idle: driver.IdleOmitted}
}
