package kube

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/trafficshift/trafficshift/internal/kubeclient"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router"
)

// An old CRD lacks some fields, such as the name of a rule. The API server would refuse the write of the
// routes, but by then a clone or a subset has been made. So its schema is read first.

// fields is the fields that an object may have, or those of a list's items. Nil allows any.
type fields map[string]fields

// checkFields refuses an object that has a field which the cluster's CRD lacks.
func (s *store) checkFields(ctx context.Context, object *Object) error {
	cluster, a := s.locate(object.Ref)
	kind, fresh := cluster.api.AsServed(a.Kind), kubeclient.Freshness{Now: s.now(), Lifetime: lookupLifetime}
	began, read := time.Now(), func() (fields, error) { return cluster.readSchema(ctx, kind) }
	spec, err := cluster.schemas.Get(ctx, kind, fresh, read)
	// The CRD may have been upgraded since, so a refusal rests only on a fresh read.
	if fresh.Since = began; spec.firstUnknown(object.Body["spec"]) != "" {
		spec, err = cluster.schemas.Get(ctx, kind, fresh, read)
	}
	if err != nil {
		return err
	}
	if path := spec.firstUnknown(object.Body["spec"]); path != "" {
		return &router.Error{Kind: router.ErrUnsupported, Object: object.Ref, Field: "spec" + path,
			Message: "the cluster's CRD is too old to hold this field; upgrade it, or shift by weight alone"}
	}
	return nil
}

// readSchema returns nil if the server does not give one out. The write itself is then the check.
func (c *Cluster) readSchema(ctx context.Context, kind Kind) (spec fields, _ error) {
	document, err := c.api.Send(ctx, c.api.Path("/openapi/v3", kubeclient.RootOf(kind)))
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return nil, &router.Error{Kind: router.ErrRetry, Message: "cannot read the schema of " + kind.Kind, Cause: err}
	}
	isKind := func(gvk any) bool {
		return jsontree.String(gvk, "kind") == kind.Kind && jsontree.String(gvk, "group") == kind.Group
	}
	for _, schema := range jsontree.Map(document, "components", "schemas") {
		if slices.ContainsFunc(jsontree.List(schema, "x-kubernetes-group-version-kind"), isKind) {
			spec = fieldsOf(jsontree.Map(schema, "properties", "spec"))
		}
	}
	return spec, nil
}

func fieldsOf(schema Tree) fields {
	if items := jsontree.Map(schema, "items"); items != nil {
		return fieldsOf(items)
	}
	properties := jsontree.Map(schema, "properties")
	if properties == nil || schema["x-kubernetes-preserve-unknown-fields"] == true {
		return nil
	}
	known := make(fields, len(properties))
	for name, property := range properties {
		known[name] = fieldsOf(jsontree.Map(property))
	}
	return known
}

// firstUnknown returns the path of a field of value that is not allowed, or "".
func (f fields) firstUnknown(value any) string {
	if f == nil {
		return ""
	}
	for i, item := range jsontree.List(value) {
		if path := f.firstUnknown(item); path != "" {
			return fmt.Sprintf("[%d]%s", i, path)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(jsontree.Map(value))) {
		inner, allowed := f[name]
		if path := inner.firstUnknown(jsontree.Get(value, name)); path != "" || !allowed {
			return "." + name + path
		}
	}
	return ""
}
