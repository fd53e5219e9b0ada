package view

import (
	"context"
	"errors"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/binding"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// List returns the objects of a kind, oldest first. An empty namespace means all. Among many
// objects of strangers, Find costs less.
func (v *View[B]) List(ctx context.Context, kind, namespace string) ([]*driver.Object[B], error) {
	return v.ListBy(ctx, driver.Query{Kind: kind, Namespace: namespace})
}

// ListBy is List for any query. The View decides where it is read from.
func (v *View[B]) ListBy(ctx context.Context, query driver.Query) ([]*driver.Object[B], error) {
	refs, err := v.listed(ctx, query)
	if err != nil {
		return nil, err
	}
	var created []diff.Ref
	for ref, entry := range v.entries {
		inScope := ref.Kind == query.Kind && (query.Namespace == "" || query.Namespace == ref.Namespace)
		if entry.created && inScope && !slices.Contains(refs, ref) {
			created = append(created, ref)
		}
	}
	slices.SortFunc(created, binding.CompareRefs)
	objects := make([]*driver.Object[B], 0, len(refs)+len(created))
	for _, ref := range append(slices.Clip(refs), created...) {
		if object := v.Loaded(ref); object != nil {
			objects = append(objects, object)
		}
	}
	return objects, nil
}

// listed asks the Platform once for each query. An object that has been read already keeps that version.
func (v *View[B]) listed(ctx context.Context, query driver.Query) ([]diff.Ref, error) {
	if refs, ok := v.lists[query]; ok {
		return refs, nil
	}
	if err := v.forbidden[query]; err != nil {
		return nil, err
	}
	asked := query
	if v.Mode.Live || v.Mode.Full && query.Label == "" {
		asked.From = driver.Live
	}
	listing, err := v.askPlatform(ctx, asked)
	if err = v.warnIfPartial(err); err != nil {
		if errors.Is(err, router.ErrForbidden) {
			v.forbidden = record.With(v.forbidden, query, err)
		}
		return nil, err
	}
	refs, err := v.rememberNew(listing(nil))
	if err == nil {
		v.lists = record.With(v.lists, query, refs)
	}
	return refs, err
}

// askPlatform takes a nil Listing for an empty one.
func (v *View[B]) askPlatform(ctx context.Context, query driver.Query) (driver.Listing[B], error) {
	listing, err := v.Config.Platform.List(ctx, query)
	if listing == nil {
		listing = driver.ListingOf[B](nil)
	}
	return listing, err
}

// warnIfPartial turns ErrPartialList into a warning, and returns any other error.
func (v *View[B]) warnIfPartial(err error) error {
	if partial := (*router.Error)(nil); errors.As(err, &partial) && errors.Is(err, driver.ErrPartialList) {
		v.Warn(router.Warning{Kind: router.WarningCannotRead, Message: partial.Message})
		return nil
	}
	return err
}

func (v *View[B]) rememberNew(objects []*driver.Object[B]) ([]diff.Ref, error) {
	refs := make([]diff.Ref, len(objects))
	for i, object := range objects {
		if refs[i] = object.Ref; v.entries[object.Ref] != nil {
			continue
		}
		if err := v.remember(object.Ref, object, false); err != nil {
			return nil, err
		}
	}
	return refs, nil
}

// Lookup reads objects that describe the cluster. They are kept apart from the others, since nothing writes them.
func (v *View[B]) Lookup(ctx context.Context, ref diff.Ref) ([]*driver.Object[B], error) {
	query := driver.Query{Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name, Lookup: true}
	if v.Mode.Live {
		query.From = driver.Live
	} else if v.Mode.Full && v.Config.Cached {
		query.From = driver.CompleteCache
	}
	found, known := v.lookups[query]
	if !known {
		listing, err := v.askPlatform(ctx, query)
		found = lookup[B]{listing(nil), err}
		v.lookups = record.With(v.lookups, query, found)
	}
	return found.objects, found.err
}

type lookup[B any] struct {
	objects []*driver.Object[B]
	err     error
}
