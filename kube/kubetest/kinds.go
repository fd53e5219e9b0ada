package kubetest

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	discoveryGroup = "discovery.k8s.io"
	istioGroup     = "networking.istio.io"
	gatewayGroup   = "gateway.networking.k8s.io"
)

// kind describes one resource type. Only its version changes, under the server's lock.
type kind struct {
	schema.GroupVersionKind
	resource   string
	namespaced bool
}

func newKind(gvk schema.GroupVersionKind, namespaced bool) *kind {
	plural, _ := meta.UnsafeGuessKindToResource(gvk)
	if gvk.Kind == "Gateway" {
		plural.Resource = "gateways" // the guess is "gatewaies"
	}
	return &kind{GroupVersionKind: gvk, resource: plural.Resource, namespaced: namespaced}
}

func (k *kind) groupResource() schema.GroupResource {
	return schema.GroupResource{Group: k.Group, Resource: k.resource}
}

func (k *kind) isCore(name string) bool { return k.Group == "" && k.Kind == name }

// isCustom reports whether a real cluster would serve the kind from a CRD.
func (k *kind) isCustom() bool {
	return k.Group != "" && k.Group != "apps" && k.Group != discoveryGroup && k.Group != "networking.k8s.io"
}

func (k *kind) isRoute() bool {
	switch k.Kind {
	case "HTTPRoute", "GRPCRoute", "TCPRoute", "TLSRoute":
		return k.Group == gatewayGroup
	}
	return false
}

// installDefaults installs the kinds that every Server starts with.
func (s *Server) installDefaults() {
	add := func(group, name string) *kind {
		return s.install(newKind(schema.GroupVersionKind{Group: group, Version: "v1", Kind: name}, name != "Namespace" && !strings.HasSuffix(name, "Class")))
	}
	add("", "Namespace")
	s.pod = add("", "Pod")
	s.service = add("", "Service")
	s.slice = add(discoveryGroup, "EndpointSlice")
	add(istioGroup, "DestinationRule")
	add(istioGroup, "VirtualService")
	add(istioGroup, "WorkloadEntry")
	s.install(newKind(schema.GroupVersionKind{Group: istioGroup, Version: "v1alpha3", Kind: "EnvoyFilter"}, true))
	for _, name := range []string{"Gateway", "GatewayClass", "GRPCRoute", "HTTPRoute", "ReferenceGrant", "TCPRoute", "TLSRoute"} {
		add(gatewayGroup, name)
	}
}

// install makes k served. A kind is installed while it has a table.
func (s *Server) install(k *kind) *kind {
	if s.kindOf(k.GroupKind()) == nil {
		s.kinds = append(s.kinds, k)
	}
	if s.tables[k] == nil {
		s.tables[k] = newTable()
	}
	if k.Group == "networking.k8s.io" && k.Kind == "Ingress" && s.tables[s.kindNamed("IngressClass")].get(key{name: "nginx"}) == nil {
		s.installIngressNginx()
	}
	// Traefik's CRDs come together, and a router writes kinds of which the user may have no object.
	for _, name := range []string{"IngressRoute", "TraefikService", "Middleware"} {
		if sibling := k.GroupVersion().WithKind(name); k.Group == "traefik.io" && s.kindOf(sibling.GroupKind()) == nil {
			s.install(newKind(sibling, true))
		}
	}
	return k
}

func (s *Server) findKind(match func(*kind) bool) *kind {
	for _, k := range s.kinds {
		if match(k) {
			return k
		}
	}
	return nil
}

func (s *Server) kindOf(gk schema.GroupKind) *kind {
	return s.findKind(func(k *kind) bool { return k.GroupKind() == gk })
}

// kindNamed resolves "Kind" or "Kind.group".
func (s *Server) kindNamed(name string) *kind {
	if k := s.findKind(func(k *kind) bool { return k.Kind == name }); k != nil {
		return k
	}
	return s.kindOf(schema.ParseGroupKind(name))
}

// key names an object of the kind. A cluster-scoped kind ignores the namespace.
func (k *kind) key(namespace, name string) key {
	if !k.namespaced {
		namespace = ""
	}
	return key{namespace, name}
}

// installIngressNginx adds the class that ingress-nginx comes with.
func (s *Server) installIngressNginx() {
	_ = s.apply(tree{ // It is valid.
		"apiVersion": "networking.k8s.io/v1", "kind": "IngressClass", "metadata": tree{"name": "nginx", "uid": "ingress-nginx"},
		"spec": tree{"controller": "k8s.io/ingress-nginx"},
	})
}
