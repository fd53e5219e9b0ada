package testbed

import (
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Stand-ins for the CRDs that no module of ours imports.

// StandIn describes a kind.
type StandIn struct {
	APIVersion, Kind string
	// SpecFields are the only ones that its spec may have. Without them it may have any.
	SpecFields    []string
	ClusterScoped bool
	// Labels are the CRD's.
	Labels map[string]string
}

func (s StandIn) crd() *crd {
	group, version, _ := strings.Cut(s.APIVersion, "/")
	c := schemaless(group, version, s.Kind)
	c.Labels, c.Annotations = s.Labels, map[string]string{apiextensionsv1.KubeAPIApprovedAnnotation: "unapproved, a stand-in for tests"}
	if s.ClusterScoped {
		c.Spec.Scope = apiextensionsv1.ClusterScoped
	}
	if s.SpecFields != nil {
		fields := map[string]apiextensionsv1.JSONSchemaProps{}
		for _, name := range s.SpecFields {
			fields[name] = apiextensionsv1.JSONSchemaProps{XPreserveUnknownFields: new(true)}
		}
		c.Spec.Versions[0].Schema.OpenAPIV3Schema = &apiextensionsv1.JSONSchemaProps{
			Type: "object", Properties: map[string]apiextensionsv1.JSONSchemaProps{"spec": {Type: "object", Properties: fields}},
		}
	}
	return c
}

// rolloutCRD is a kind to own things with. The collector only acts on owners whose kind is installed.
func rolloutCRD() *crd {
	c := schemaless("acme.io", "v1", "Rollout")
	c.Spec.Versions[0].Subresources = &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}}
	return c
}

// traefikCRDs has every kind that Traefik watches, since it serves nothing until it has listed them all.
func traefikCRDs() (all []*crd) {
	for _, kind := range []string{
		"IngressRoute", "IngressRouteTCP", "IngressRouteUDP", "Middleware", "MiddlewareTCP",
		"ServersTransport", "ServersTransportTCP", "TLSOption", "TLSStore", "TraefikService",
	} {
		all = append(all, schemaless("traefik.io", "v1alpha1", kind))
	}
	return all
}

// schemaless returns the CRD of a namespaced kind that keeps any field.
func schemaless(group, version, kind string) *crd {
	resource, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Kind: kind})
	plural := resource.Resource
	return &crd{
		ObjectMeta: metav1.ObjectMeta{Name: plural + "." + group},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: group,
			Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: kind, Plural: plural},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: version, Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{
					OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)},
				},
			}},
		},
	}
}

// Older says how the CRDs of earlier releases differ from today's, in the ways that the library has to cope with.
// The zero value changes nothing.
type Older struct {
	// Versions has the versions at which some kinds are served, the stored one first. A kind with none is not installed.
	Versions map[string][]string
	// NoRuleNames takes the field name out of the rules of Gateway API's routes.
	NoRuleNames bool
}

// of returns CRDs as they were. Each version gets the schema that is stored today.
func (o Older) of(current []*crd) (older []*crd) {
	for _, c := range current {
		versions, differs := o.Versions[c.Spec.Names.Kind]
		if differs {
			stored := c.Spec.Versions[slices.IndexFunc(c.Spec.Versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Storage })]
			c.Spec.Versions = nil
			for i, name := range versions {
				stored.Name, stored.Storage = name, i == 0
				c.Spec.Versions = append(c.Spec.Versions, stored)
			}
		}
		for _, version := range c.Spec.Versions {
			if rules := version.Schema.OpenAPIV3Schema.Properties["spec"].Properties["rules"].Items; o.NoRuleNames && rules != nil {
				delete(rules.Schema.Properties, "name")
			}
		}
		if len(c.Spec.Versions) > 0 {
			older = append(older, c)
		}
	}
	return older
}
