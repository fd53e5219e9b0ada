package manifest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// HookedByAnnotation holds the ID of the claim whose hook has adjusted an object that several routers
// share. The others then leave its settings alone.
const HookedByAnnotation = ownership.KeyPrefix + "hooked-by"

// Hook returns a generated object with the spec, labels and annotations that the caller's function has left it with.
type Hook func(ref diff.Ref, object jsontree.Tree) (jsontree.Tree, error)

// HookOf returns the Hook for a function of a typed object, or nil for nil.
func HookOf[T any](adjust func(*T) error) Hook {
	if adjust == nil {
		return nil
	}
	return func(ref diff.Ref, object jsontree.Tree) (jsontree.Tree, error) {
		typed := new(T)
		var unhooked, hooked jsontree.Tree
		if err := cmp.Or(Convert(ref, jsontree.With(object, nil, "status"), typed), Convert(ref, typed, &unhooked)); err != nil {
			return nil, err
		}
		// A type refuses a value of the wrong shape for a field that it has, and ignores one for a field that it lacks.
		isIgnored := func(spec any) bool { return Convert(ref, jsontree.Tree{"spec": spec}, new(T)) == nil }
		if field := firstLost(object["spec"], unhooked["spec"], isIgnored); field != "" {
			return nil, &router.Error{Kind: router.ErrUnsupported, Object: ref, Field: "Hook",
				Message: fmt.Sprintf("its type %T has no field spec%s, which would be lost; use that of a newer release", typed, field)}
		}
		if err := adjust(typed); err != nil {
			return nil, &router.Error{Kind: router.ErrInvalid, Object: ref, Field: "Hook", Cause: err}
		}
		if err := Convert(ref, typed, &hooked); err != nil {
			return nil, err
		}
		for _, path := range [][]string{{"spec"}, {"metadata", "labels"}, {"metadata", "annotations"}} {
			object = jsontree.With(object, jsontree.Get(hooked, path...), path...)
		}
		return object, nil
	}
}

// firstLost returns the path of a field that is set in a value, and missing from what a type has made of it. That is no
// loss if the type has the field, as with an enum at its default. isIgnored is given a value that has only that field.
func firstLost(value, converted any, isIgnored func(value any) bool) string {
	for i, item := range jsontree.List(value) {
		if items := jsontree.List(converted); i < len(items) {
			if path := firstLost(item, items[i], func(probe any) bool { return isIgnored([]any{probe}) }); path != "" {
				return fmt.Sprintf("[%d]%s", i, path)
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(jsontree.Map(value))) {
		field, kept := jsontree.Get(value, key), jsontree.Get(converted, key)
		isIgnoredHere := func(probe any) bool { return isIgnored(jsontree.Tree{key: probe}) }
		if path := firstLost(field, kept, isIgnoredHere); path != "" || kept == nil && !isZero(field) && isIgnoredHere([]any{[]any{}}) {
			return "." + key + path
		}
	}
	return ""
}

// isZero reports whether a raw value is one that Go's types leave out. An object is judged by its fields.
func isZero(value any) bool {
	number, isNumber := jsontree.Number(value)
	_, isList := value.([]any)
	return value == nil || value == "" || value == false || isNumber && number == 0 || isList && len(jsontree.List(value)) == 0 || jsontree.Map(value) != nil
}

// CheckHook refuses the work of a hook that has changed which requests go where. The engine
// could vouch for neither the record nor the readiness of such routes.
func CheckHook(ctx context.Context, view driver.View[jsontree.Tree], dialect driver.Dialect[jsontree.Tree], ref diff.Ref, before, after jsontree.Tree) error {
	var routes [2][]driver.Route
	for i, body := range []jsontree.Tree{before, after} {
		var err error
		if routes[i], err = dialect.Routes(ctx, view, &driver.Object[jsontree.Tree]{Ref: ref, Body: body}); err != nil {
			return err
		}
	}
	sameTarget := func(a, b driver.Target) bool {
		return a.Backend.Equal(b.Backend) && a.Subset == b.Subset && max(a.Weight, 0) == max(b.Weight, 0)
	}
	if slices.EqualFunc(routes[0], routes[1], func(a, b driver.Route) bool {
		return a.Name == b.Name && a.Match == b.Match && slices.EqualFunc(a.Targets, b.Targets, sameTarget)
	}) {
		return nil
	}
	return &router.Error{Kind: router.ErrInvalid, Object: ref, Field: "Hook",
		Message: "it changed the names, matches, destinations or weights of routes; change the template instead"}
}
