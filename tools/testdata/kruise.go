package main

import (
	gatewayv1beta1 "sigs.k8s.io/gateway-api/apis/v1beta1"

	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

func init() {
	generated = append(generated, func(cluster *kube.Cluster, owner ownership.Owner) (router.Router, error) {
		return gatewayapi.New(cluster, gatewayapi.Config{
			Owner: owner, Namespace: "shop", Routes: []gatewayapi.Route{{Name: "typed", Template: &gatewayv1beta1.HTTPRoute{}}},
			Hook: gatewayapi.Hook{HTTPRoute: kube.HookOf(func(route *gatewayv1beta1.HTTPRoute) error {
				route.Spec.Hostnames = append(route.Spec.Hostnames, "hooked.example")
				return nil
			})},
		})
	})
}
