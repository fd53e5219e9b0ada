package manifest

import (
	"context"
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

// Hook returns object with the spec, labels and annotations that a typed hook leaves it with.
func Hook[T any](ref diff.Ref, object jsontree.Tree, hook func(*T) error) (jsontree.Tree, error) {
	typed := new(T)
	if err := Convert(ref, jsontree.With(object, nil, "status"), typed); err != nil {
		return nil, err
	}
	if err := hook(typed); err != nil {
		return nil, &router.Error{Kind: router.ErrInvalid, Object: ref, Field: "Hook", Cause: err}
	}
	var hooked jsontree.Tree
	if err := Convert(ref, typed, &hooked); err != nil {
		return nil, err
	}
	for _, path := range [][]string{{"spec"}, {"metadata", "labels"}, {"metadata", "annotations"}} {
		object = jsontree.With(object, jsontree.Get(hooked, path...), path...)
	}
	return object, nil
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
