package manual

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/rest"

	"github.com/trafficshift/trafficshift/appmesh"
	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// These are here to be compiled.
var _ = []any{connectWithInformers, migration, everything}

func connectWithInformers(config *rest.Config, factory dynamicinformer.DynamicSharedInformerFactory) (*kube.Cluster, error) {
	listers := map[schema.GroupVersionKind]func(namespace string) kube.Lister{}
	for _, kind := range append(istio.Kinds(), kube.WorkloadKinds()...) {
		lister := factory.ForResource(kind.GroupVersionResource()).Lister()
		listers[kind.GroupVersionKind] = func(namespace string) kube.Lister { return lister.ByNamespace(namespace) }
	}
	return kube.Connect(config, kube.WithClusterCache(kube.Listers(func(kind schema.GroupVersionKind, namespace string) kube.Lister {
		if in, cached := listers[kind]; cached {
			return in(namespace)
		}
		return nil
	})))
}

func migration(client appmesh.Client, cluster *kube.Cluster, owner ownership.Owner) (router.Router, error) {
	old, err := appmesh.New(client, appmesh.Config{
		Owner: owner, Mesh: "shop", VirtualRouters: []appmesh.VirtualRouter{{Name: "web"}},
	})
	if err != nil {
		return nil, err
	}
	next, err := gatewayapi.New(cluster, gatewayapi.Config{
		Owner: owner, Namespace: "shop", Routes: []gatewayapi.Route{{Kind: "HTTPRoute", Name: "web"}},
		Gateway: gatewayapi.VPCLattice(),
	})
	if err != nil {
		return nil, err
	}
	return router.Combine(router.Member{Name: "appmesh", Router: old}, router.Member{Name: "lattice", Router: next})
}

func everything() router.Traffic {
	return router.Traffic{
		Stable: router.Backend{Service: "web"},
		Canaries: []router.Canary{{
			Service: "web-canary",
			Percent: 0.5,
			Match: []router.Match{ // any of these
				{Cookies: map[string]router.StringMatch{"beta": {Present: true}}},
				{Method: "GET", Path: &router.StringMatch{Prefix: "/search"}}, // both of these
			},
			Mirror:         &router.Mirror{Percent: 10},
			RequestHeaders: router.HeaderEdits{Set: map[string]string{"x-track": "canary"}},
		}},
		Sticky: &router.Sticky{Cookie: "web-side", MaxAgeSeconds: 3600},
	}
}
