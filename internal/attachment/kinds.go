package attachment

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Reach is what the policies of an API group can attach to, of what a shift copies.
type Reach int

// A Reach is any of these.
const (
	Rules Reach = 1 << iota
	Services
)

// Vendors returns the API groups of Gateway API and of the proxies' makers. Their policies guard requests, so a kind
// of theirs that may not be listed stops a step. The roles that this project ships cover them.
func Vendors() map[string]Reach {
	return map[string]Reach{
		"gateway.networking.k8s.io": Services, "gateway.networking.x-k8s.io": Services,
		"security.istio.io": Services, "extensions.istio.io": Services, "telemetry.istio.io": Services,
		"kuma.io": Services, "networking.gke.io": Services, "gateway.k8s.aws": Services,
		"gateway.envoyproxy.io": Rules | Services, "gateway.nginx.org": Rules | Services, "policy.linkerd.io": Rules | Services,
		"gateway.kgateway.dev": Rules | Services, "gateway.solo.io": Rules | Services, "agentgateway.dev": Rules | Services,
		"configuration.konghq.com": Rules | Services, "apisix.apache.org": Rules | Services, "kuadrant.io": Rules | Services,
		"application-networking.k8s.aws": Rules | Services, "alb.networking.azure.io": Rules | Services,
	}
}

// MayHavePolicies is false of Kubernetes' own API groups, and of those that are known to hold no policy with a target.
// Flagger's Canary may name a Service as its target, and guards nothing.
func MayHavePolicies(group string) bool {
	isKnown := slices.Contains([]string{"networking.istio.io", "traefik.io", "flagger.app"}, group)
	return Vendors()[group] != 0 || strings.Contains(group, ".") && !strings.HasSuffix(group, ".k8s.io") && !isKnown
}

// IsNamedAsPolicy reports whether a kind is named as Gateway API says that policies should be.
func IsNamedAsPolicy(kind string) bool {
	return strings.HasSuffix(kind, "Policy") && !strings.HasSuffix(kind, "NetworkPolicy")
}

// IsKnownNotToAttach spares a look at the schemas of Gateway API, whose policies are all named so.
func IsKnownNotToAttach(kind schema.GroupKind) bool {
	return strings.HasPrefix(kind.Group, "gateway.networking.") && !IsNamedAsPolicy(kind.Kind)
}

// AttachesFromAnywhere reports whether a kind's policies need no ReferenceGrant to affect another namespace.
func AttachesFromAnywhere(kind schema.GroupKind) bool {
	return kind.Group == "kuma.io" || PatchesEnvoy(kind)
}

// PatchesEnvoy reports whether a kind is for CheckEnvoyPatches.
func PatchesEnvoy(kind schema.GroupKind) bool { return kind.Kind == "EnvoyPatchPolicy" }
