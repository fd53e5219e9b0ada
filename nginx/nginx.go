// Package nginx shifts traffic with the canary annotations of ingress-nginx, which is retired, and of
// Traefik's implementation of them.
//
// Each of the user's Ingresses gets a canary Ingress, which the router creates and deletes. While a
// canary has all the traffic, the user's Ingress names it directly, so that stable may have no pods.
package nginx

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

const (
	kindIngress = "Ingress"
	// whole is the total weight of a path, so that one unit is 0.01%.
	whole = 10000

	features = router.Weights | router.HeaderMatch | router.HeaderPattern | router.CookieMatch | router.ServiceEditing
)

// Config configures New.
type Config struct {
	Owner ownership.Owner
	// Namespace is that of the Ingresses and of the backends' Services.
	Namespace string
	Ingresses []Ingress
	// Controller says what reads the annotations. Set it for an ingress-nginx that has been renamed, or when a refusal names it.
	Controller Controller
	// Labels are added to each canary Ingress. It has its source's anyway, except for those by which a
	// deployment tool would prune it. Set any of those that the controller selects Ingresses by.
	Labels map[string]string

	// Workloads is the cluster of the Services and Pods, if it is not that of the Ingresses.
	Workloads *kube.Cluster
	Settings  router.Settings
}

// Ingress names one of the user's. All its paths that lead to stable are shifted.
type Ingress struct {
	Name string
}

// Controller is an implementation of the canary annotations.
type Controller int

const (
	// FromClass looks up each Ingress's class, and refuses one whose controller is not k8s.io/ingress-nginx. Traefik
	// serves that class too, and the two cannot be told apart, so only what is safe behind both is written.
	FromClass Controller = iota
	// IngressNginx is kubernetes/ingress-nginx, under any name.
	IngressNginx
	// Traefik is the kubernetesingressnginx provider of Traefik, from 3.7. It allows a canary's
	// Service to be used by another Ingress too.
	Traefik
)

// New returns a Router over the cluster that holds the Ingresses. It does no I/O.
func New(cluster *kube.Cluster, config Config) (router.Router, error) {
	switch {
	case len(config.Ingresses) == 0:
		return nil, &router.Error{Kind: router.ErrInvalid, Field: "Ingresses", Message: "there are none"}
	case config.Controller < FromClass || config.Controller > Traefik:
		return nil, &router.Error{Kind: router.ErrInvalid, Field: "Controller", Message: "it is not a Controller"}
	}
	return kube.NewRouter(cluster, dialect{config}.setup())
}

// Scope is the part of a Config that Sweep and Claims need.
type Scope struct {
	Workloads  *kube.Cluster
	Controller Controller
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
	return dialect{Config{Owner: owner, Namespace: namespace, Workloads: s.Workloads, Controller: s.Controller}}.setup()
}

// Kinds returns the kind to watch and cache, which is Ingress.
func Kinds() []kube.Kind {
	return []kube.Kind{{GroupVersionKind: schema.GroupVersionKind{Group: "networking.k8s.io", Version: "v1", Kind: kindIngress}, Resource: "ingresses"}}
}

// dialect is the driver.Provider of one router.
type dialect struct{ Config }

func (d dialect) setup() kube.Setup {
	objects := make([]driver.Selection, len(d.Ingresses))
	for i, ingress := range d.Ingresses {
		objects[i].Ref = diff.Ref{Kind: kindIngress, Namespace: d.Namespace, Name: ingress.Name}
	}
	return kube.Setup{
		Config:   driver.Config{ProviderName: "nginx", Owner: d.Owner, Namespace: d.Namespace, Settings: d.Settings, Objects: objects},
		Provider: d, RouteKinds: Kinds(), ReadKinds: []kube.Kind{classKind()}, Workloads: d.Workloads,
	}
}

var _ interface {
	driver.Validator
	driver.Recogniser[kube.Tree]
	kube.RightsLister
	driver.StandaloneAccompanier[kube.Tree]
	driver.OmissionKeeper[kube.Tree]
	driver.Prefilter[kube.Tree]
	driver.AdditionChecker[kube.Tree]
} = dialect{}

func (dialect) Proxy() driver.Proxy {
	return driver.Proxy{
		Features: features, Weights: driver.Weights{MaxTotal: whole, MaxTargets: 2, DistinctTargets: true},
		Idle: driver.IdleOmitted, Steps: driver.StepsSettle,
	}
}

func (d dialect) Rights(router.Traffic) []kube.Access {
	rights := []kube.Access{{Kind: Kinds()[0], Namespace: d.Namespace, Verbs: []string{"create", "delete"}}}
	if d.Controller == FromClass {
		rights = append(rights, kube.Access{Kind: classKind(), Verbs: []string{"list"}})
	}
	return rights
}

func unsupported(object diff.Ref, field, format string, args ...any) error {
	return &router.Error{Kind: router.ErrUnsupported, Object: object, Field: field, Message: fmt.Sprintf(format, args...)}
}
