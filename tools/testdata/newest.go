package main

import (
	networking "istio.io/api/networking/v1"
	networkingv1 "istio.io/client-go/pkg/apis/networking/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

func init() {
	generated = append(generated, func(cluster *kube.Cluster, owner ownership.Owner) (router.Router, error) {
		return gatewayapi.New(cluster, gatewayapi.Config{
			Owner: owner, Namespace: "shop", Routes: []gatewayapi.Route{{Name: "typed", Template: &gatewayv1.HTTPRoute{}}},
			Hook: gatewayapi.Hook{HTTPRoute: kube.HookOf(func(route *gatewayv1.HTTPRoute) error {
				route.Spec.Hostnames = append(route.Spec.Hostnames, "hooked.example")
				return nil
			})},
		})
	})
	generated = append(generated, func(cluster *kube.Cluster, owner ownership.Owner) (router.Router, error) {
		return istio.New(cluster, istio.Config{
			Owner: owner, Namespace: "shop",
			VirtualServices: []istio.VirtualService{{Name: "web", Template: &networkingv1.VirtualService{
				Spec: networking.VirtualService{
					Hosts: []string{"web"},
					Http:  []*networking.HTTPRoute{{Retries: &networking.HTTPRetry{Attempts: 2}}},
				},
			}}},
			Hook: istio.Hook{VirtualService: kube.HookOf(func(vs *networkingv1.VirtualService) error {
				vs.Spec.ExportTo = []string{"."}
				return nil
			})},
		})
	})
}
