package kube

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/router"
)

// Any annotation of a Service may be what guards it, so a clone takes all but those in these two lists, and those by
// which a deployment tool tracks its objects.

// publishingAnnotations have a controller make routes, registrations or scrapes for a Service, or are that controller's report on it.
func publishingAnnotations() []string {
	return []string{
		"getambassador.io/config", "consul.hashicorp.com/service-*", "service.cilium.io/global", "service.cilium.io/shared", "io.cilium/global-service",
		"mirror.linkerd.io/*", "skupper.io/*", "field.cattle.io/*", "gethomepage.dev/*",
		"prometheus.io/*", "ad.datadoghq.com/*", "argo-rollouts.argoproj.io/*", "rollouts.kruise.io/*", "flagger.app/*",
	}
}

// allocatingAnnotations have a controller give a Service an address, a DNS name or a certificate, which two cannot share.
func allocatingAnnotations() []string {
	return []string{
		"external-dns.alpha.kubernetes.io/*", "cert-manager.io/*", "service.beta.kubernetes.io/*",
		"service.beta.openshift.io/*", "service.alpha.openshift.io/*", "cloud.google.com/neg*", "networking.gke.io/load-balancer*",
		"metallb.io/*", "metallb.universe.tf/*", "lbipam.cilium.io/*", "io.cilium/lb-ipam*", "kube-vip.io/*", "tailscale.com/*",
		"dns.alpha.kubernetes.io/*", "coredns.io/hostname", "k8s.ngrok.com/*", "service.kubernetes.io/load-balancer*", "loadbalancer.openstack.org/*",
		"load-balancer.hetzner.cloud/*", "kubernetes.digitalocean.com/*", "kubernetes.io/elb.*", "cloud.google.com/load-balancer-type", "cloud.google.com/l4-rbs",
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
	return !isListed(key, allocatingAnnotations()) && (!isListed(key, publishingAnnotations()) || isListed(key, s.moreAnnotations))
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
