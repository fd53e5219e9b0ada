package gatewayapi

import (
	"cmp"
	"slices"
	"strings"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

const kindService = "Service"

// Spell implements driver.Naming. A backend is "name", "name.namespace", "Kind/name" or
// "Kind/name.namespace". Records store digests of these.
func (d *dialect) Spell(b router.Backend) string {
	name, isElsewhere := b.Service, b.Namespace != "" && b.Namespace != d.Namespace
	if isElsewhere {
		name += "." + b.Namespace
	}
	switch {
	case b.Kind == "" || b.Kind == kindService:
		return name
	case !isElsewhere && strings.Contains(name, "."):
		return b.Kind + driver.OwnNamespace + name
	}
	return b.Kind + "/" + name
}

// Parse implements driver.Naming.
func (d *dialect) Parse(service string) (b router.Backend) {
	if kind, name, found := strings.Cut(service, driver.OwnNamespace); found {
		return router.Backend{Kind: kind, Service: name}
	}
	if b.Service = service; strings.Contains(service, "/") {
		b.Kind, b.Service, _ = strings.Cut(service, "/")
	}
	if b.Kind == kindService {
		b.Kind = foreignService
	}
	if at := strings.LastIndex(b.Service, "."); at >= 0 {
		b.Service, b.Namespace = b.Service[:at], b.Service[at+1:]
	}
	return b
}

// foreignService is the Kind that is reported for a Service of another API group, such as Knative's. No Traffic can name it.
const foreignService = "Service.other"

// nameOf spells what a backendRef leads to.
func (d *dialect) nameOf(ref kube.Tree, routeNamespace string) string {
	b := router.Backend{Service: jsontree.String(ref, "name"), Kind: jsontree.String(ref, "kind"), Namespace: cmp.Or(jsontree.String(ref, "namespace"), routeNamespace)}
	if cmp.Or(b.Kind, kindService) == kindService && !isCoreGroup(jsontree.String(ref, "group")) {
		return kindService + "/" + d.Spell(b)
	}
	return d.Spell(b)
}

// isCoreGroup allows for "core", which Linkerd's users write.
func isCoreGroup(group string) bool { return group == "" || group == "core" }

// leadingTo returns a backendRef, which may be nil, with another backend in it. siblings are the rule's own backendRefs.
func (d *dialect) leadingTo(ref kube.Tree, b router.Backend, routeNamespace string, siblings []any) (kube.Tree, error) {
	name := d.Parse(b.Service)
	kind, namespace := cmp.Or(name.Kind, kindService), cmp.Or(name.Namespace, d.Namespace)
	group, err := d.groupOf(kind, append([]any{ref}, siblings...))
	if err != nil {
		return nil, err
	}
	ref = jsontree.With(ref, name.Service, "name")
	ref["group"], ref["kind"] = group, kind
	if namespace != routeNamespace || ref["namespace"] != nil {
		ref["namespace"] = namespace
	}
	if b.Port != 0 {
		ref["port"] = int64(b.Port)
	}
	if kind == kindService && ref["port"] == nil {
		return nil, &router.Error{Kind: router.ErrInvalid, Field: "Port", Message: "Service " + b.Service + " needs one, since the rule's own backend has none"}
	}
	return ref, nil
}

// groupOf returns a kind's API group: the caller's, or else as a rule writes it, or else the usual one.
func (d *dialect) groupOf(kind string, refs []any) (string, error) {
	if group, given := d.BackendGroups[kind]; given {
		return group, nil
	}
	if at := slices.IndexFunc(refs, func(ref any) bool {
		return cmp.Or(jsontree.String(ref, "kind"), kindService) == kind && (kind != kindService || isCoreGroup(jsontree.String(ref, "group")))
	}); at >= 0 {
		return jsontree.String(refs[at], "group"), nil
	}
	switch kind {
	case kindService:
		return "", nil
	case "InferencePool":
		return "inference.networking.k8s.io", nil
	case "ServiceImport":
		return "multicluster.x-k8s.io", nil
	}
	return "", &router.Error{Kind: router.ErrInvalid, Field: "BackendGroups", Message: "it needs the API group of " + kind + ", since the rule has no backend of that kind"}
}
