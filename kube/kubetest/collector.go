package kubetest

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trafficshift/trafficshift/jsontree"
)

func ownersOf(object tree) []any { return jsontree.List(object, "metadata", "ownerReferences") }

// collect plays the garbage collector for one change.
func (s *Server) collect(c change) {
	if c.after != nil {
		s.checkOwners(c.kind, c.at)
	} else {
		s.eachDependent(uidOf(c.before), s.checkOwners)
	}
}

func (s *Server) eachDependent(uid string, visit func(*kind, key)) {
	for _, k := range s.kinds {
		for _, at := range sorted(s.tables[k].having(term{facet: byOwner, value: uid})) {
			visit(k, at)
		}
	}
}

// checkOwners deletes an object whose owners are all gone. One that has an owner
// left only loses its references to the others.
func (s *Server) checkOwners(k *kind, at key) {
	object := s.tables[k].get(at)
	owners := ownersOf(object)
	left := slices.DeleteFunc(slices.Clone(owners), func(owner any) bool { return s.ownerGone(owner, at.namespace) })
	switch len(left) {
	case len(owners):
	case 0:
		s.delete(k, at)
	default:
		s.store(k, jsontree.With(object, left, "metadata", "ownerReferences"))
	}
}

func (s *Server) ownerGone(reference any, namespace string) bool {
	gvk := schema.FromAPIVersionAndKind(jsontree.String(reference, "apiVersion"), jsontree.String(reference, "kind"))
	k := s.kindOf(gvk.GroupKind())
	if k == nil {
		return true
	}
	if k.namespaced && namespace == "" {
		return false // a real collector cannot resolve this, and never acts on it
	}
	owner := s.tables[k].get(k.key(namespace, jsontree.String(reference, "name")))
	return uidOf(owner) != jsontree.String(reference, "uid")
}

// orphan removes every reference to an owner.
func (s *Server) orphan(uid string) {
	s.eachDependent(uid, func(k *kind, at key) {
		object := s.tables[k].get(at)
		left := slices.DeleteFunc(slices.Clone(ownersOf(object)), func(owner any) bool { return jsontree.String(owner, "uid") == uid })
		s.store(k, jsontree.With(object, jsontree.OrNil(left), "metadata", "ownerReferences"))
	})
}
