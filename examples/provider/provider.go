// Package provider is an example of a provider that is written outside the library, with its
// public API only. It shifts the weights of Traefik's TraefikServices.
//
// It passes the conformance suite, and carries traffic on a real Traefik in this module's end-to-end
// tests. For production, package traefik does more.
package provider

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// A TraefikService splits requests and does not look at them: matches are an IngressRoute's.
// All else that takes a generated route is missing for the same reason.
const lacks = router.HeaderMatch | router.CookieMatch | router.QueryMatch | router.PathMatch |
	router.MethodMatch | router.SourceLabelMatch | router.Mirroring | router.HeaderEditing |
	router.Stickiness | router.Subsets

// Config configures New.
type Config struct {
	Owner ownership.Owner
	// Namespace is that of the TraefikServices and of the backends' Services.
	Namespace string
	// TraefikServices names the user's weighted TraefikServices.
	TraefikServices []string
	Settings        router.Settings
}

// Kind returns the kind to watch and cache.
func Kind() kube.Kind {
	return kube.Kind{
		GroupVersionKind: schema.GroupVersionKind{Group: "traefik.io", Version: "v1alpha1", Kind: "TraefikService"},
		Resource:         "traefikservices",
	}
}

// New returns a Router over the cluster that holds the TraefikServices. It does no I/O.
func New(cluster *kube.Cluster, config Config) (router.Router, error) {
	if len(config.TraefikServices) == 0 {
		return nil, &router.Error{Kind: router.ErrInvalid, Field: "TraefikServices", Message: "there are none"}
	}
	var objects []driver.Selection
	for _, name := range config.TraefikServices {
		objects = append(objects, driver.Selection{Ref: diff.Ref{Kind: Kind().Kind, Namespace: config.Namespace, Name: name}})
	}
	return kube.NewRouter(cluster, kube.Provider{
		RouteKinds: []kube.Kind{Kind()},
		Config: driver.Config[kube.Tree]{
			Provider: "traefik", Owner: config.Owner, Namespace: config.Namespace, Settings: config.Settings,
			Objects: objects,
			Limits:  driver.Limits{Lacks: lacks, LoneTakesAll: true, OmitsIdle: true},
			Dialect: dialect{namespace: config.Namespace},
		},
	})
}
