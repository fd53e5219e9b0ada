package gatewayapi

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

// checkGrants refuses to add a backend in another namespace that no ReferenceGrant allows, since
// the gateway would answer 500. It does so only if a grant allows one of the present backends. If
// none does, or grants cannot be read, it is left to the gateway to decide.
func (d *dialect) checkGrants(ctx context.Context, view *kube.View, before, after *kube.Object) error {
	if before.Ref.Namespace == d.Namespace {
		return nil
	}
	known := d.services(before)
	added := slices.DeleteFunc(d.services(after), func(name string) bool { return slices.Contains(known, name) })
	if len(added) == 0 {
		return nil
	}
	grants, err := view.List(ctx, kindGrant, d.Namespace)
	if errors.Is(err, router.ErrForbidden) {
		view.Warn(router.Warning{Kind: router.WarningCannotRead, Message: fmt.Sprintf(
			"No ReferenceGrant has been checked. That takes the verb \"list\" on \"referencegrants\" in API group %q, in namespace %q.", group, d.Namespace)})
	} else if err != nil {
		return err
	}
	granted := func(service string) bool {
		return slices.ContainsFunc(grants, func(grant *kube.Object) bool { return grantAllows(grant, before.Ref, service) })
	}
	added = slices.DeleteFunc(added, granted)
	if len(added) > 0 && slices.ContainsFunc(known, granted) {
		return &router.Error{Kind: router.ErrRejected, Object: before.Ref, Message: d.missingGrant(before.Ref, added...)}
	}
	return nil
}

// grantAllows reports whether a ReferenceGrant lets a route refer to a Service.
func grantAllows(grant *kube.Object, route diff.Ref, service string) bool {
	fromRoute := func(from any) bool {
		return jsontree.String(from, "kind") == route.Kind && jsontree.String(from, "namespace") == route.Namespace
	}
	toService := func(to any) bool {
		name := jsontree.String(to, "name")
		return jsontree.String(to, "kind") == "Service" && (name == "" || name == service)
	}
	return slices.ContainsFunc(jsontree.List(grant.Body, "spec", "from"), fromRoute) &&
		slices.ContainsFunc(jsontree.List(grant.Body, "spec", "to"), toService)
}

func (d *dialect) missingGrant(route diff.Ref, services ...string) string {
	return fmt.Sprintf("a ReferenceGrant in namespace %q must let %ss of namespace %q refer to Service %s",
		d.Namespace, route.Kind, route.Namespace, strings.Join(services, ", "))
}

// services returns the Services in the backends' namespace that a route refers to.
func (d *dialect) services(object *kube.Object) (names []string) {
	for _, rule := range jsontree.List(object.Body, "spec", section) {
		refs := slices.Clone(jsontree.List(rule, "backendRefs"))
		for _, filter := range jsontree.List(rule, "filters") {
			refs = append(refs, jsontree.Get(filter, "requestMirror", "backendRef"))
		}
		for _, ref := range refs {
			name := d.target(jsontree.Map(ref), object.Ref.Namespace).Backend.Service
			if name != "" && !strings.ContainsAny(name, "./") && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}
