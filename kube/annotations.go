package kube

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/router"
)

// istioExportTo limits who sees a Service, so a clone without it would be seen by more.
const istioExportTo = "networking.istio.io/exportTo"

// protocolAnnotations say how to talk to a Service's pods: the protocol, TLS and health checks.
func protocolAnnotations() []string {
	return []string{
		"konghq.com/protocol", "konghq.com/client-cert", "konghq.com/tls-verify*", "konghq.com/ca-certificates*",
		"projectcontour.io/upstream-protocol.*",
		"traefik.ingress.kubernetes.io/service.serversscheme", "traefik.ingress.kubernetes.io/service.serverstransport",
		"alb.ingress.kubernetes.io/backend-protocol*", "alb.ingress.kubernetes.io/healthcheck-*", "alb.ingress.kubernetes.io/success-codes",
		"cloud.google.com/app-protocols", "cloud.google.com/backend-config", "service.alpha.kubernetes.io/app-protocols",
		"haproxy.org/server-proto", "haproxy.org/server-ssl", "haproxy.org/check*",
		"config.linkerd.io/opaque-ports",
	}
}

// allocatingAnnotations have a controller give a Service an address, a DNS name or a certificate, which two cannot share.
func allocatingAnnotations() []string {
	return []string{
		"external-dns.alpha.kubernetes.io/*", "cert-manager.io/*", "service.beta.kubernetes.io/*",
		"service.beta.openshift.io/*", "service.alpha.openshift.io/*", "cloud.google.com/neg*", "networking.gke.io/load-balancer*",
		"metallb.io/*", "metallb.universe.tf/*", "lbipam.cilium.io/*", "io.cilium/lb-ipam*", "kube-vip.io/*", "tailscale.com/*",
	}
}

// isListed reports whether a key is in a list, in which a final * stands for any text.
func isListed(key string, list []string) bool {
	return slices.ContainsFunc(list, func(entry string) bool {
		prefix, wild := strings.CutSuffix(entry, "*")
		return key == entry || wild && strings.HasPrefix(key, prefix)
	})
}

// copiesAnnotation reports whether a clone takes an annotation from its source. Tracking ones are dropped later.
func (s selectors) copiesAnnotation(key string) bool {
	asked := isListed(key, protocolAnnotations()) || isListed(key, s.moreAnnotations)
	return key == istioExportTo || s.keepsAnnotations && asked && !isListed(key, allocatingAnnotations())
}

func checkCloneAnnotations(keys []string) error {
	for _, key := range keys {
		if isListed(key, allocatingAnnotations()) {
			return &router.Error{Kind: router.ErrInvalid, Field: "Settings.CloneAnnotations",
				Message: fmt.Sprintf("%q allocates an address, a DNS name or a certificate, which a clone must not share", key)}
		}
	}
	return nil
}
