package nginx

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
)

// treatment is what becomes of an annotation of the user's Ingress.
type treatment int

const (
	// copied is for all that treatmentOf does not name: any may be a guard, and which of them a canary takes from its
	// source anyway differs between controllers. The test has the whole list, which ended with ingress-nginx 1.15.1.
	copied treatment = iota
	leftOut
	// refusedIfTrue means that no canary Ingress would get requests.
	refusedIfTrue
)

// treatmentOf takes an annotation's name without the prefix.
func treatmentOf(name string) treatment {
	family, _, _ := strings.Cut(name, "-")
	switch {
	case name == "ssl-passthrough": // The connection goes to the host's own backend before any path is looked at.
		return refusedIfTrue
	case name == "stream-snippet": // It is added once for each Ingress, and two cannot listen on one port.
		return leftOut
	case family == "canary":
		return leftOut
	}
	return copied
}

func isLeftOut(key string) bool {
	name, isNginx := strings.CutPrefix(key, annotationPrefix)
	return isNginx && treatmentOf(name) == leftOut || key == copiesAnnotation || ordersACertificate(key)
}

// ordersACertificate reports whether an annotation has a certificate made, which two Ingresses would fight over.
func ordersACertificate(key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	return strings.HasSuffix(domain, "cert-manager.io") || key == "kubernetes.io/tls-acme"
}

// checkAnnotations refuses an Ingress whose annotations would send a canary's share to stable.
func (d dialect) checkAnnotations(ingress *kube.Object, stable string, needsCanaryIngress bool) error {
	annotations := jsontree.Strings(ingress.Body, "metadata", "annotations")
	isTrue := func(name string) bool { set, _ := strconv.ParseBool(annotations[annotationPrefix+name]); return set }
	for key := range annotations {
		if name, isNginx := strings.CutPrefix(key, annotationPrefix); isNginx && treatmentOf(name) == refusedIfTrue && isTrue(name) && needsCanaryIngress {
			return unsupported(ingress.Ref, key, "the controller passes whole connections to the path's own backend, so a canary would get none")
		}
	}
	// A mesh's sidecar beside the controller routes by the Host, wherever the controller has sent the request.
	host, _, _ := strings.Cut(annotations[annotationPrefix+"upstream-vhost"], ":")
	service, rest, _ := strings.Cut(host, ".")
	namespace, _, _ := strings.Cut(rest, ".")
	namesStable := slices.Contains(append([]string{stable, "$service_name"}, d.Settings.Aliases...), service) &&
		slices.Contains([]string{d.Namespace, "$namespace"}, cmp.Or(namespace, d.Namespace))
	if isTrue("service-upstream") && namesStable {
		return unsupported(ingress.Ref, annotationPrefix+"upstream-vhost", "it names %s beside service-upstream, so a mesh would send the canary's share there too; shift in the mesh instead", service)
	}
	return nil
}
