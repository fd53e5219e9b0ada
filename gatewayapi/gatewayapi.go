// Package gatewayapi shifts traffic with the routes of Gateway API: HTTPRoute,
// GRPCRoute, TCPRoute and TLSRoute, attached to a Gateway or to a Service.
//
// There are no subsets, so every backend needs a Service of its own. Backend.CloneOf makes one.
package gatewayapi

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/istiomesh"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

const (
	group       = "gateway.networking.k8s.io"
	apiVersion  = group + "/v1"
	kindHTTP    = "HTTPRoute"
	kindGRPC    = "GRPCRoute"
	kindTCP     = "TCPRoute"
	kindTLS     = "TLSRoute"
	kindGrant   = "ReferenceGrant"
	kindGateway = "Gateway"
	kindClass   = "GatewayClass"
)

// Config configures New.
type Config struct {
	Owner ownership.Owner
	// Namespace is that of the backends' Services.
	Namespace string
	Routes    []Route
	Hook      Hook
	// BackendGroups gives the API group of a Backend.Kind. It is needed for a kind other than InferencePool
	// and ServiceImport, unless each rule has a backend of that kind already.
	BackendGroups map[string]string

	// Workloads is the cluster of the Services and Pods, if it is not that of the routes.
	Workloads *kube.Cluster
	// Gateway declares what serves the routes. Few need it: by default that is found from each route's
	// status, or else from the class of its Gateway.
	Gateway Gateway
	// Status says what the gateway must have reported before a result is Done.
	Status StatusPolicy

	Settings router.Settings
}

// Route names one whose rules are shifted.
type Route struct {
	// Kind is "HTTPRoute", "GRPCRoute", "TCPRoute" or "TLSRoute". A Template implies it.
	Kind string
	Name string
	// Namespace defaults to the Config's.
	Namespace string
	// Rules limits the shift to these named rules. By default it is all that lead to stable.
	Rules []string
	// Template, a pointer to one of those four types from any release of Gateway API, has the object generated from its spec,
	// labels and annotations, instead of the user's being edited. A rule in it that leads nowhere
	// leads to stable, which then needs a Port, and if it has no rules it gets one.
	Template runtime.Object
}

// Hook adjusts generated routes before they are compared with the live ones. It must give the
// same result every time, and may not change the rules' names, matches or backends. kube.HookOf makes each from a typed function.
type Hook struct {
	HTTPRoute, GRPCRoute, TCPRoute, TLSRoute kube.Hook
}

// New returns a Router over the cluster that holds the routes. It does no I/O.
func New(cluster *kube.Cluster, config Config) (router.Router, error) {
	g := config.Gateway
	negativeLimit := min(g.MaxWeight, g.MaxBackends, g.MaxRules, g.MaxMatches, g.MaxHeaders, g.MaxCookies) < 0 || g.Settle < 0
	weightTooSmall := g.MaxWeight > 0 && g.MaxWeight < 100
	switch {
	case len(config.Routes) == 0:
		return nil, &router.Error{Kind: router.ErrInvalid, Field: "Routes", Message: "there are none"}
	case config.Status < StatusRequired || config.Status > StatusIgnored:
		return nil, &router.Error{Kind: router.ErrInvalid, Field: "Status", Message: "it is not a StatusPolicy"}
	case negativeLimit || weightTooSmall:
		return nil, &router.Error{Kind: router.ErrInvalid, Field: "Gateway", Message: "a limit is negative, or MaxWeight is below 100"}
	}
	d := &dialect{Config: config, objects: make([]driver.Selection, len(config.Routes))}
	for i, route := range config.Routes {
		ref, err := d.readTemplate(route)
		if err != nil {
			return nil, err
		}
		d.objects[i] = driver.Selection{Ref: ref, Routes: route.Rules, Generate: route.Template != nil}
	}
	return kube.NewRouter(cluster, d.setup())
}

// Scope is the part of a Config that Sweep and Claims need.
type Scope struct {
	Workloads *kube.Cluster
	Status    StatusPolicy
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
	d := &dialect{Config: Config{Owner: owner, Namespace: namespace, Workloads: s.Workloads, Status: s.Status}}
	return d.setup()
}

// Kinds returns the kinds of route, HTTPRoute first. Watch and cache those that you configure.
// Routers list all four, to learn whether a route still needs a clone. For older CRDs, pass them to Cluster.Served.
func Kinds() []kube.Kind {
	return []kube.Kind{kind(kindHTTP, "httproutes"), kind(kindGRPC, "grpcroutes"), kind(kindTCP, "tcproutes"), kind(kindTLS, "tlsroutes")}
}

func kind(name, resource string) kube.Kind {
	return kube.Kind{GroupVersionKind: schema.GroupVersionKind{Group: group, Version: "v1", Kind: name}, Resource: resource}
}

// dialect is the driver.Provider of one router.
type dialect struct {
	Config
	objects   []driver.Selection
	templates map[diff.Ref]kube.Tree
}

func (d *dialect) setup() kube.Setup {
	return kube.Setup{
		Config:   driver.Config{ProviderName: "gatewayapi", Owner: d.Owner, Namespace: d.Namespace, Settings: d.Settings, Objects: d.objects},
		Provider: d, RouteKinds: Kinds(), Workloads: d.Workloads,
		ReadKinds: append(istiomesh.Kinds(), kind(kindGrant, "referencegrants"), kind(kindGateway, "gateways"), kind(kindClass, "gatewayclasses")),
	}
}

var _ interface {
	driver.Validator
	driver.Recogniser[kube.Tree]
	driver.Templater[kube.Tree]
	driver.StatusReporter[kube.Tree]
	driver.Prefilter[kube.Tree]
	driver.Naming
	driver.Mesh[kube.Tree]
	kube.PolicyChecker
	kube.RightsLister
} = (*dialect)(nil)

// features are those of the API. A gateway may lack some.
const features = router.Weights | router.HeaderMatch | router.HeaderPattern | router.CookieMatch | router.QueryMatch | router.QueryPattern |
	router.PathMatch | router.MethodMatch | router.Mirroring | router.HeaderEditing | router.HostRewrite |
	router.Stickiness | router.ServiceEditing | router.OtherKinds | router.OtherNamespaces

func (d *dialect) Proxy() driver.Proxy { return d.Gateway.proxy() }

func (g Gateway) proxy() driver.Proxy {
	return driver.Proxy{
		Features: features &^ g.Lacks, Settle: g.Settle,
		Weights:  driver.Weights{Max: int64(limit(g.MaxWeight, 1_000_000)), MaxTotal: int64(g.maxTotalWeight), Total: int64(g.totalWeight)},
		Matching: driver.Matching{FirstWins: g.FirstRuleWins, PrefixBySegment: true},
	}
}

func (d *dialect) Rights(want router.Traffic) []kube.Access {
	rights := istiomesh.Rights(want, d.Namespace)
	if d.Gateway == (Gateway{}) { // Until the route may be read, nothing says where its Gateways are.
		rights = append(rights, kube.Access{Kind: kind(kindGateway, "gateways"), Verbs: []string{"get"}}, kube.Access{Kind: kind(kindClass, "gatewayclasses"), Verbs: []string{"get"}})
	}
	for _, b := range want.Backends() {
		namespace := cmp.Or(b.Namespace, d.Namespace)
		if slices.ContainsFunc(d.objects, func(route driver.Selection) bool { return route.Ref.Namespace != namespace }) {
			rights = append(rights, kube.Access{Kind: kind(kindGrant, "referencegrants"), Namespace: namespace, Verbs: []string{"list"}})
		}
	}
	return rights
}

// limit returns the gateway's declared limit, or the API's if that is lower or none is declared.
func limit(declared, standard int) int { return min(cmp.Or(declared, standard), standard) }

func unsupported(format string, args ...any) error {
	return &router.Error{Kind: router.ErrUnsupported, Message: fmt.Sprintf(format, args...)}
}
