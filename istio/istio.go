// Package istio shifts traffic with VirtualServices and DestinationRules.
//
// Two backends with different Services are split by host. Two on one Service, told apart by
// Revision, are split by subset. The user's objects are edited as raw JSON, so fields that are
// newer than this package survive.
package istio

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
	providerName        = "istio"
	group               = "networking.istio.io"
	apiVersion          = group + "/v1"
	kindVirtualService  = "VirtualService"
	kindDestinationRule = "DestinationRule"
	kindGateway         = "Gateway"
	kindNamespace       = "Namespace"
)

// Config configures New.
type Config struct {
	Owner ownership.Owner
	// Namespace is that of the backends' Services.
	Namespace       string
	VirtualServices []VirtualService
	// DestinationRules are generated from these templates, each of which needs a name. Subsets
	// need none: they go in the rule that is in effect, or in one that is made for them.
	DestinationRules []runtime.Object
	Hook             Hook

	// Workloads is the cluster of the Services and Pods, if it is not that of the mesh's objects.
	Workloads *kube.Cluster
	// ClusterDomain defaults to "cluster.local".
	ClusterDomain string
	// RootNamespace holds the mesh-wide DestinationRules. It defaults to "istio-system".
	RootNamespace string

	Settings router.Settings
}

// VirtualService names one whose routes are shifted.
type VirtualService struct {
	Name string
	// Namespace defaults to the Config's.
	Namespace string
	// Routes limits the shift to these named routes. By default it is all that lead to stable.
	Routes []string
	// Template, a *VirtualService from any release of istio.io/client-go, has the object generated from its spec, labels and annotations, instead of the
	// user's being edited. A route in it that leads nowhere leads to stable, and if it has no
	// routes it gets one for HTTP.
	Template runtime.Object
	// Delegate says that another VirtualService delegates to this one, which may then have no
	// hosts and no gateways.
	Delegate bool
}

// Hook adjusts generated objects before they are compared with the live ones. It must give the
// same result every time, and may not change where routes lead or what subsets select. kube.HookOf makes each
// from a typed function.
type Hook struct {
	VirtualService, DestinationRule kube.Hook
}

// New returns a Router over the cluster that holds the mesh's objects. It does no I/O.
func New(cluster *kube.Cluster, config Config) (router.Router, error) {
	if len(config.VirtualServices) == 0 {
		return nil, &router.Error{Kind: router.ErrInvalid, Field: "VirtualServices", Message: "there are none"}
	}
	m := newMesh(config)
	if err := m.readTemplates(); err != nil {
		return nil, err
	}
	return kube.NewRouter(cluster, m.setup())
}

// Scope is the part of a Config that Sweep and Claims need.
type Scope struct {
	Workloads                    *kube.Cluster
	ClusterDomain, RootNamespace string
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
	return newMesh(Config{
		Owner: owner, Namespace: namespace, Workloads: s.Workloads, ClusterDomain: s.ClusterDomain, RootNamespace: s.RootNamespace,
	}).setup()
}

// Kinds returns the kinds to watch and cache in the mesh's cluster. For older CRDs, pass them to Cluster.Served.
func Kinds() []kube.Kind {
	return []kube.Kind{
		{GroupVersionKind: schema.GroupVersionKind{Group: group, Version: "v1", Kind: kindVirtualService}, Resource: "virtualservices"},
		{GroupVersionKind: schema.GroupVersionKind{Group: group, Version: "v1", Kind: kindDestinationRule}, Resource: "destinationrules"},
	}
}

// mesh is the driver.Provider of one router.
type mesh struct {
	Config
	objects []driver.Selection
	// templates holds the VirtualService and DestinationRule templates as raw JSON.
	// ruleTemplates lists the keys of the DestinationRules, in the configured order.
	templates     map[diff.Ref]kube.Tree
	ruleTemplates []diff.Ref
	delegates     map[diff.Ref]bool
}

func newMesh(config Config) *mesh {
	config.ClusterDomain = cmp.Or(config.ClusterDomain, "cluster.local")
	config.RootNamespace = cmp.Or(config.RootNamespace, istiomesh.DefaultRootNamespace)
	m := &mesh{Config: config, objects: make([]driver.Selection, len(config.VirtualServices))}
	for i, vs := range config.VirtualServices {
		ref := diff.Ref{Kind: kindVirtualService, Namespace: vs.Namespace, Name: vs.Name}
		template, generates := metadataOf(vs.Template)
		ref.Namespace, ref.Name = cmp.Or(ref.Namespace, template.Namespace, config.Namespace), cmp.Or(ref.Name, template.Name)
		m.objects[i] = driver.Selection{Ref: ref, Routes: vs.Routes, Generate: generates}
		if vs.Delegate {
			if m.delegates == nil {
				m.delegates = map[diff.Ref]bool{}
			}
			m.delegates[ref] = true
		}
	}
	return m
}

func (m *mesh) setup() kube.Setup {
	kinds := Kinds()
	return kube.Setup{
		Config:   driver.Config{ProviderName: providerName, Owner: m.Owner, Namespace: m.Namespace, Settings: m.Settings, Objects: m.objects},
		Provider: m, RouteKinds: kinds[:1], DestinationKinds: kinds[1:], Workloads: m.Workloads,
		ReadKinds: append(istiomesh.Kinds(), gatewayKind()),
	}
}

var _ interface {
	driver.Validator
	driver.Templater[kube.Tree]
	driver.Prefilter[kube.Tree]
	driver.Naming
	driver.Mesh[kube.Tree]
	driver.Destinations[kube.Tree]
	driver.Deriver[kube.Tree]
	driver.UseChecker[kube.Tree]
	driver.AdditionChecker[kube.Tree]
	kube.PolicyChecker
	kube.RightsLister
} = (*mesh)(nil)

const features = router.Weights | router.HeaderMatch | router.HeaderPattern | router.CookieMatch | router.QueryMatch | router.QueryPattern |
	router.PathMatch | router.PathRegex | router.MethodMatch | router.SourceLabelMatch | router.Mirroring | router.HeaderEditing | router.HostRewrite |
	router.Stickiness | router.Subsets | router.ServiceEditing | router.OtherKinds | router.OtherNamespaces

func (*mesh) Proxy() driver.Proxy {
	return driver.Proxy{Features: features, Settle: istiomesh.Settle, Weights: driver.Weights{Max: 1<<31 - 1, LoneTakesAll: true}, Matching: driver.Matching{FirstWins: true}}
}

func gatewayKind() kube.Kind {
	return kube.Kind{GroupVersionKind: schema.GroupVersionKind{Group: group, Version: "v1", Kind: kindGateway}, Resource: "gateways"}
}

func (m *mesh) Rights(want router.Traffic) []kube.Access {
	get := []string{"get"}
	rights := append(istiomesh.Rights(want, m.Namespace), kube.Access{Kind: istiomesh.Kinds()[1], Verbs: get})
	// A proxy in any namespace may have a rule of its own, which then needs the subsets too.
	if len(m.ruleTemplates) > 0 || slices.ContainsFunc(want.Backends(), func(b router.Backend) bool { return isSubset(b) || b.CloneOf != "" }) {
		rights = append(rights, kube.Access{Kind: Kinds()[1], Verbs: []string{"get", "create", "update", "delete"}})
	}
	if want.Sticky != nil || slices.ContainsFunc(want.Canaries, func(c router.Canary) bool { return len(c.Match) > 0 || c.Mirror != nil }) {
		rights = append(rights, kube.Access{Kind: gatewayKind(), Verbs: get})
	}
	return rights
}

func (m *mesh) Beyond(ctx context.Context, view kube.View, query driver.BeyondQuery) (driver.Beyond, error) {
	return istiomesh.Beyond(ctx, view, query, m.RootNamespace)
}

func invalid(ref diff.Ref, field, format string, args ...any) error {
	return &router.Error{Kind: router.ErrInvalid, Object: ref, Field: field, Message: fmt.Sprintf(format, args...)}
}

func unsupported(format string, args ...any) error {
	return &router.Error{Kind: router.ErrUnsupported, Message: fmt.Sprintf(format, args...)}
}
