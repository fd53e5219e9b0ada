package ctrlkittest

import (
	"context"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// findSeededKinds has the client add to its scheme the kinds of the unstructured objects that it was built
// with. It does that only when one is first asked for, and a request's path does not spell a kind.
func (t *transport) findSeededKinds(ctx context.Context) {
	for group, kinds := range map[string][]string{
		"":                          {"Service", "Pod"},
		"discovery.k8s.io":          {"EndpointSlice"},
		"networking.k8s.io":         {"Ingress", "IngressClass"},
		"networking.istio.io":       {"VirtualService", "DestinationRule", "ServiceEntry", "EnvoyFilter"},
		"gateway.networking.k8s.io": {"HTTPRoute", "GRPCRoute", "TCPRoute", "TLSRoute", "Gateway", "GatewayClass", "ReferenceGrant", "BackendTLSPolicy"},
		"traefik.io":                {"IngressRoute", "TraefikService", "Middleware"},
	} {
		for _, name := range kinds {
			for _, version := range []string{"v1", "v1beta1", "v1alpha3", "v1alpha2", "v1alpha1"} {
				kind := schema.GroupVersionKind{Group: group, Version: version, Kind: name}
				if t.client.Scheme().Recognizes(kind) {
					continue
				}
				if seeded, _ := t.list(ctx, kind, "", labels.Everything()); len(seeded) > 0 { // An error is an interceptor's, and meant for a router.
					_, _ = t.get(ctx, kind, client.ObjectKeyFromObject(&seeded[0]))
				}
			}
		}
	}
}

// kinds returns those in the client's scheme that are objects, in a fixed order.
func (t *transport) kinds() []schema.GroupVersionKind {
	scheme := t.client.Scheme()
	kinds := slices.DeleteFunc(slices.Collect(maps.Keys(scheme.AllKnownTypes())), func(kind schema.GroupVersionKind) bool {
		object, _ := scheme.New(kind) // It is in the scheme.
		_, hasMetadata := object.(metav1.Object)
		return !hasMetadata || kind.Version == runtime.APIVersionInternal
	})
	slices.SortFunc(kinds, func(a, b schema.GroupVersionKind) int { return strings.Compare(a.String(), b.String()) })
	return kinds
}

// resourceOf guesses the plural as the fake client does.
func resourceOf(kind schema.GroupVersionKind) schema.GroupVersionResource {
	plural, _ := meta.UnsafeGuessKindToResource(kind)
	return plural
}

// kindOf returns the zero kind for a resource that the client has never been given, so that a router may
// create the first of them. For one that it has at another version only, the error sends the router to discovery.
func (t *transport) kindOf(resource schema.GroupVersionResource) (_ schema.GroupVersionKind, err error) {
	for _, kind := range t.kinds() {
		if kind.Group != resource.Group || resourceOf(kind).Resource != resource.Resource {
			continue
		}
		if kind.Version == resource.Version {
			return kind, nil
		}
		err = errNotServed()
	}
	return schema.GroupVersionKind{}, err
}

// discover describes all groups, one group, or one version of a group.
func (t *transport) discover(of schema.GroupVersion) any {
	var groups []metav1.APIGroup
	var resources metav1.APIResourceList
	for _, kind := range t.kinds() {
		if len(groups) == 0 || groups[len(groups)-1].Name != kind.Group {
			groups = append(groups, metav1.APIGroup{Name: kind.Group})
		}
		group, version := &groups[len(groups)-1], metav1.GroupVersionForDiscovery{GroupVersion: kind.GroupVersion().String(), Version: kind.Version}
		if !slices.Contains(group.Versions, version) {
			group.Versions = append(group.Versions, version)
		}
		if kind.GroupVersion() == of {
			resources.APIResources = append(resources.APIResources,
				metav1.APIResource{Name: resourceOf(kind).Resource, Kind: kind.Kind, Namespaced: true, Verbs: []string{"get", "list"}})
		}
	}
	switch at := slices.IndexFunc(groups, func(group metav1.APIGroup) bool { return group.Name == of.Group }); {
	case of.Empty():
		return metav1.APIGroupList{Groups: groups}
	case of.Version == "" && at >= 0:
		return groups[at]
	}
	return resources
}
