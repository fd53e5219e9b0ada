package kubeclient

import "k8s.io/apimachinery/pkg/runtime/schema"

// Kind is a kind of namespaced object that routers read.
type Kind struct {
	schema.GroupVersionKind
	// Resource is its plural, as in URLs and RBAC rules.
	Resource string
}

// GroupVersionResource returns what informers know the kind by.
func (k Kind) GroupVersionResource() schema.GroupVersionResource {
	return k.GroupVersion().WithResource(k.Resource)
}

// ServiceKind is that of Services.
func ServiceKind() Kind {
	return Kind{schema.GroupVersionKind{Version: "v1", Kind: "Service"}, "services"}
}

// PodKind is that of Pods.
func PodKind() Kind { return Kind{schema.GroupVersionKind{Version: "v1", Kind: "Pod"}, "pods"} }

// SliceKind is that of EndpointSlices.
func SliceKind() Kind {
	return Kind{schema.GroupVersionKind{Group: "discovery.k8s.io", Version: "v1", Kind: "EndpointSlice"}, "endpointslices"}
}

// RootOf returns the path of a kind's API group and version.
func RootOf(k Kind) string {
	if k.Group == "" {
		return "/api/" + k.Version
	}
	return "/apis/" + k.Group + "/" + k.Version
}
