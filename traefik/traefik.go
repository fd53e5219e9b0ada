// Package traefik shifts traffic on Traefik's IngressRoutes and weighted TraefikServices, of the API
// group traefik.io.
//
// Traefik fails a whole route if any Service in it has no pods, even at weight 0. So a backend that gets
// nothing is taken out of its route, and put back as the user wrote it.
package traefik

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

const (
	kindRoute      = "IngressRoute"
	kindService    = "TraefikService"
	kindMiddleware = "Middleware"
)

// Config configures New.
type Config struct {
	Owner ownership.Owner
	// Namespace is that of the backends' Services.
	Namespace string
	Routes    []Route
	// Labels are added to each object that is generated. It has its IngressRoute's anyway, except for those by
	// which a deployment tool would prune it. Set any of those that are in Traefik's labelSelector.
	Labels map[string]string

	// Workloads is the cluster of the Services and Pods, if it is not that of the routes.
	Workloads *kube.Cluster
	Settings  router.Settings
}

// Route names one of the user's objects. All its routes that lead to stable are shifted.
type Route struct {
	// Kind is "IngressRoute", which is the default, or "TraefikService", which has weights only.
	Kind string
	Name string
	// Namespace defaults to the Config's.
	Namespace string
}

// New returns a Router over the cluster that holds the routes. It does no I/O.
func New(cluster *kube.Cluster, config Config) (router.Router, error) {
	if len(config.Routes) == 0 {
		return nil, &router.Error{Kind: router.ErrInvalid, Field: "Routes", Message: "there are none"}
	}
	return kube.NewRouter(cluster, dialect{config}.setup())
}

// Scope is the part of a Config that Sweep and Claims need.
type Scope struct {
	Workloads *kube.Cluster
}

// Sweep finalizes what this package's routers left for owners that are gone.
func Sweep(ctx context.Context, cluster *kube.Cluster, scope Scope, sweep router.Sweep) ([]router.Swept, error) {
	return kube.Sweep(ctx, cluster, scope.setup, sweep)
}

// Claims reports on the claims of this package's routers, whoever owns them. Beside an error, it returns those that it found.
func Claims(ctx context.Context, cluster *kube.Cluster, scope Scope, query router.ClaimQuery) ([]router.Claim, error) {
	return kube.Claims(ctx, cluster, scope.setup, query)
}

func (s Scope) setup(owner ownership.Owner, namespace string) kube.Setup {
	return dialect{Config{Owner: owner, Namespace: namespace, Workloads: s.Workloads}}.setup()
}

// Kinds returns the kinds to watch and cache: IngressRoute, TraefikService and Middleware.
func Kinds() []kube.Kind {
	return []kube.Kind{kind(kindRoute, "ingressroutes"), kind(kindService, "traefikservices"), kind(kindMiddleware, "middlewares")}
}

func kind(name, resource string) kube.Kind {
	return kube.Kind{GroupVersionKind: schema.GroupVersionKind{Group: "traefik.io", Version: "v1alpha1", Kind: name}, Resource: resource}
}

// dialect is the driver.Provider of one router.
type dialect struct{ Config }

func (d dialect) refOf(route Route) diff.Ref {
	return diff.Ref{Kind: cmp.Or(route.Kind, kindRoute), Namespace: cmp.Or(route.Namespace, d.Namespace), Name: route.Name}
}

func (d dialect) setup() kube.Setup {
	objects := make([]driver.Selection, len(d.Config.Routes))
	for i, route := range d.Config.Routes {
		objects[i].Ref = d.refOf(route)
	}
	return kube.Setup{
		Config:   driver.Config{ProviderName: "traefik", Owner: d.Owner, Namespace: d.Namespace, Settings: d.Settings, Objects: objects},
		Provider: d, RouteKinds: Kinds()[:2], DestinationKinds: Kinds()[2:], Workloads: d.Workloads,
	}
}

var _ interface {
	driver.Validator
	kube.RightsLister
	driver.Accompanier[kube.Tree]
	driver.OmissionKeeper[kube.Tree]
	driver.Prefilter[kube.Tree]
	driver.AdditionChecker[kube.Tree]
} = dialect{}

const features = router.Weights | router.HeaderMatch | router.HeaderPattern | router.CookieMatch | router.QueryMatch | router.QueryPattern |
	router.PathMatch | router.PathRegex | router.MethodMatch | router.Mirroring | router.HeaderEditing | router.Stickiness | router.ServiceEditing

func (dialect) Proxy() driver.Proxy {
	return driver.Proxy{Features: features, Weights: driver.Weights{LoneTakesAll: true}, Idle: driver.IdleOmitted, Steps: driver.StepsSettle, NativeSticky: true}
}

func (d dialect) Rights(want router.Traffic) (rights []kube.Access) {
	needsCompanions := want.Sticky != nil || slices.ContainsFunc(want.Canaries, func(c router.Canary) bool {
		return c.Mirror != nil || !c.RequestHeaders.IsZero() || !c.ResponseHeaders.IsZero()
	})
	for _, route := range d.Config.Routes {
		for _, kind := range Kinds()[1:] {
			if needsCompanions {
				rights = append(rights, kube.Access{Kind: kind, Namespace: d.refOf(route).Namespace, Verbs: []string{"get", "create", "update", "delete"}})
			}
		}
	}
	return rights
}

func unsupported(object diff.Ref, field, format string, args ...any) error {
	return &router.Error{Kind: router.ErrUnsupported, Object: object, Field: field, Message: fmt.Sprintf(format, args...)}
}
