package gatewayapi

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

// checkGrants refuses to add a backend in another namespace than the route's that no ReferenceGrant
// allows, since the gateway would answer 500.
func checkGrants(ctx context.Context, view kube.View, before, after *kube.Object) error {
	known := backendsElsewhere(before)
	var refused []diff.Ref
	for _, backend := range backendsElsewhere(after) {
		if slices.Contains(known, backend) {
			continue
		}
		grants, err := view.List(ctx, kindGrant, backend.Namespace)
		if err != nil {
			return err
		}
		granted := func(b diff.Ref) bool {
			return slices.ContainsFunc(grants, func(grant *kube.Object) bool { return grantAllows(grant, before.Ref, b) })
		}
		if !granted(backend) && needsGrant(before, backend.Namespace, known, granted) {
			refused = append(refused, backend)
		}
	}
	if len(refused) > 0 {
		return &router.Error{Kind: router.ErrRejected, Object: before.Ref, Message: missingGrants(before.Ref, refused)}
	}
	return nil
}

// needsGrant reports whether a route's gateway asks for grants in a namespace. The route's present backends
// there show that, if it has any. Otherwise a Gateway does, and a mesh, whose parents are Services, does not.
func needsGrant(route *kube.Object, namespace string, present []diff.Ref, granted func(diff.Ref) bool) bool {
	if slices.ContainsFunc(present, func(b diff.Ref) bool { return b.Namespace == namespace }) {
		return slices.ContainsFunc(present, granted)
	}
	parents := jsontree.List(route.Body, "spec", "parentRefs")
	return len(parents) == 0 || slices.ContainsFunc(parents, func(parent any) bool { return jsontree.String(parent, "kind") != kindService })
}

// grantAllows reports whether a ReferenceGrant lets a route refer to a backend.
func grantAllows(grant *kube.Object, route, backend diff.Ref) bool {
	fromRoute := func(from any) bool {
		return jsontree.String(from, "kind") == route.Kind && jsontree.String(from, "namespace") == route.Namespace
	}
	toBackend := func(to any) bool {
		return jsontree.String(to, "kind") == backend.Kind && cmp.Or(jsontree.String(to, "name"), backend.Name) == backend.Name
	}
	return grant.Ref.Namespace == backend.Namespace && slices.ContainsFunc(jsontree.List(grant.Body, "spec", "from"), fromRoute) &&
		slices.ContainsFunc(jsontree.List(grant.Body, "spec", "to"), toBackend)
}

func missingGrants(route diff.Ref, backends []diff.Ref) string {
	sentences := make([]string, len(backends))
	for i, b := range backends {
		sentences[i] = fmt.Sprintf("a ReferenceGrant in namespace %q must let %ss of namespace %q refer to %s %s", b.Namespace, route.Kind, route.Namespace, b.Kind, b.Name)
	}
	return cmp.Or(strings.Join(sentences, "; "), "a ReferenceGrant is missing")
}

// backendsElsewhere returns what a route refers to outside its own namespace.
func backendsElsewhere(object *kube.Object) (backends []diff.Ref) {
	add := func(ref any) {
		if namespace := jsontree.String(ref, "namespace"); namespace != "" && namespace != object.Ref.Namespace {
			backend := diff.Ref{Kind: cmp.Or(jsontree.String(ref, "kind"), kindService), Namespace: namespace, Name: jsontree.String(ref, "name")}
			if !slices.Contains(backends, backend) {
				backends = append(backends, backend)
			}
		}
	}
	for _, rule := range jsontree.List(object.Body, "spec", section) {
		for _, ref := range jsontree.List(rule, "backendRefs") {
			add(ref)
		}
		for _, filter := range jsontree.List(rule, "filters") {
			add(jsontree.Get(filter, "requestMirror", "backendRef"))
		}
	}
	return backends
}
