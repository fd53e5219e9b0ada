package kubetest

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	groupListKind = "APIGroupList"
	groupKind     = "APIGroup"
)

func (s *Server) discoverGroups() metav1.APIGroupList {
	list := metav1.APIGroupList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: groupListKind}}
	for _, k := range s.kinds {
		if k.Group == "" || s.tables[k] == nil {
			continue
		}
		version := metav1.GroupVersionForDiscovery{GroupVersion: k.GroupVersion().String(), Version: k.Version}
		at := slices.IndexFunc(list.Groups, func(group metav1.APIGroup) bool { return group.Name == k.Group })
		if at < 0 {
			at, list.Groups = len(list.Groups), append(list.Groups, metav1.APIGroup{Name: k.Group, PreferredVersion: version})
		}
		if group := &list.Groups[at]; !slices.Contains(group.Versions, version) {
			group.Versions = append(group.Versions, version)
		}
	}
	return list
}

func (s *Server) discover(c *call) (any, error) {
	list := metav1.APIResourceList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: c.version.String()}
	for _, k := range s.kinds {
		if k.GroupVersion() == c.version && s.tables[k] != nil {
			list.APIResources = append(list.APIResources, metav1.APIResource{
				Name: k.resource, SingularName: strings.ToLower(k.Kind), Kind: k.Kind, Namespaced: k.namespaced,
				Verbs: servedVerbs(),
			})
		}
	}
	if list.APIResources == nil {
		return nil, noRoute{}
	}
	return list, nil
}

// discoverAll is aggregated discovery. It is spelled by hand, since k8s.io/api has its types only from v0.30.
func (s *Server) discoverAll() tree {
	var groups []tree
	for _, group := range s.discoverGroups().Groups {
		var versions []tree
		for _, version := range group.Versions {
			var resources []tree
			for _, k := range s.kinds {
				if k.Group == group.Name && k.Version == version.Version && s.tables[k] != nil {
					resources = append(resources, k.discovered())
				}
			}
			versions = append(versions, tree{"version": version.Version, "resources": resources})
		}
		groups = append(groups, tree{"metadata": tree{"name": group.Name}, "versions": versions})
	}
	return tree{"apiVersion": "apidiscovery.k8s.io/v2", "kind": "APIGroupDiscoveryList", "items": groups}
}

func (k *kind) discovered() tree {
	scope := "Cluster"
	if k.namespaced {
		scope = "Namespaced"
	}
	return tree{
		"resource": k.resource, "singularResource": strings.ToLower(k.Kind), "scope": scope, "verbs": servedVerbs(),
		"responseKind": tree{"group": k.Group, "version": k.Version, "kind": k.Kind},
	}
}

func servedVerbs() metav1.Verbs { return metav1.Verbs{"create", "delete", "get", "list", "update"} }
