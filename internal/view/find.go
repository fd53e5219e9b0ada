package view

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/binding"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/safety"
	"github.com/trafficshift/trafficshift/router/driver"
)

// scan is all objects of one kind, as the call first saw them.
type scan[B any] struct {
	listing driver.Listing[B]
	partial bool
}

type findKey struct{ kind, topic string }

// Find returns the objects of a kind, in all namespaces, for whose content keep is true, oldest first.
// A call reads each kind once, and passes over the rest of its objects at the cost of keep alone.
// topic names what is looked for: one topic must always come with the same test.
func (v *View[B]) Find(ctx context.Context, kind, topic string, keep func(body B) bool) ([]*driver.Object[B], error) {
	return v.find(ctx, kind, topic, driver.Names{}, keep)
}

// FindNaming is Find among the objects that may name any of some hosts, Services or objects. Without names it is Find.
func (v *View[B]) FindNaming(ctx context.Context, kind, topic string, names []string, keep func(body B) bool) ([]*driver.Object[B], error) {
	return v.find(ctx, kind, topic, driver.Names{Spelled: names}, keep)
}

// FindServing is Find among the route objects that may serve any of some hosts. Without hosts it is Find.
func (v *View[B]) FindServing(ctx context.Context, kind, topic string, hosts []string, keep func(body B) bool) ([]*driver.Object[B], error) {
	return v.find(ctx, kind, topic, driver.Names{Served: hosts}, keep)
}

func (v *View[B]) find(ctx context.Context, kind, topic string, names driver.Names, keep func(body B) bool) ([]*driver.Object[B], error) {
	key := findKey{kind, topic}
	refs, known := v.found[key]
	if !known {
		s, err := v.scan(ctx, kind, names)
		if err == nil {
			refs, err = v.rememberNew(s.listing(keep))
		}
		if err != nil {
			return nil, err
		}
		v.found = record.With(v.found, key, refs)
	}
	// The call may have written an object since, or read a newer version of one.
	objects, listed := make([]*driver.Object[B], 0, len(refs)), make(map[diff.Ref]bool, len(refs))
	for _, ref := range refs {
		if listed[ref] = true; v.Loaded(ref) != nil && keep(v.Loaded(ref).Body) {
			objects = append(objects, v.Loaded(ref))
		}
	}
	older := len(objects)
	for ref, entry := range v.entries {
		if ref.Kind == kind && !listed[ref] && entry.object != nil && keep(entry.object.Body) {
			objects = append(objects, entry.object)
		}
	}
	slices.SortFunc(objects[older:], func(a, b *driver.Object[B]) int { return binding.CompareRefs(a.Ref, b.Ref) })
	return objects, nil
}

// FoundOnlySome reports whether Find was not allowed to look in every namespace for a kind. List may still be allowed in some.
func (v *View[B]) FoundOnlySome(kind string) bool { return v.scans[kind].partial }

func (v *View[B]) scan(ctx context.Context, kind string, names driver.Names) (s scan[B], err error) {
	if s, known := v.scans[kind]; known {
		return s, nil
	}
	query := driver.Query{Kind: kind}
	if v.Mode.Full {
		query.From = driver.CompleteCache
	}
	if len(names.Spelled)+len(names.Served) > 0 && v.Config.Index != nil {
		if listing, ok := v.Config.ListNaming(ctx, query, names); ok {
			return scan[B]{listing: listing}, nil
		}
	}
	s.listing, err = v.askPlatform(ctx, query)
	s.partial = errors.Is(err, driver.ErrPartialList)
	if err = v.warnIfPartial(err); err == nil {
		v.scans = record.With(v.scans, kind, s)
	}
	return s, err
}

// TargetsOf returns everyone's targets and mirrors that lead to one Service, or to any for "".
func (v *View[B]) TargetsOf(ctx context.Context, service string) ([]driver.Target, error) {
	references, err := v.References(ctx, service)
	targets := make([]driver.Target, len(references))
	for i, r := range references {
		targets[i] = driver.Target{Backend: r.Target.Backend, Subset: r.Target.Subset, Weight: r.Target.Weight, Undefined: r.Target.Undefined}
	}
	return targets, err
}

// References finds where anyone's routes lead to a Service, or to any for "".
func (v *View[B]) References(ctx context.Context, service string) (all []safety.Reference, _ error) {
	config := v.Config
	mayLeadThere := func(body B) bool { return service == "" || config.Prefilter == nil || config.MayLeadTo(body, service) }
	for _, kind := range config.Kinds {
		if kind.Layer != 0 {
			continue
		}
		objects, err := v.FindNaming(ctx, kind.Name, "routes to "+service, []string{service}, mayLeadThere)
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			if v.IsCompanion(object.Ref) {
				continue // Its route object speaks for it.
			}
			routes, err := config.Provider.Routes(ctx, v, object)
			if err = cmp.Or(err, binding.CheckContext(ctx)); err != nil {
				return nil, err
			}
			all = append(all, referencesIn(object.Ref, routes, config.Limits)...)
		}
	}
	return slices.DeleteFunc(all, func(r safety.Reference) bool { return service != "" && r.Target.Backend.Service != service }), nil
}

func referencesIn(ref diff.Ref, routes []driver.Route, limits pool.Limits) (references []safety.Reference) {
	for _, route := range routes {
		for _, target := range route.Targets {
			hasTraffic := limits.Effective(target.Weight, len(route.Targets)) > 0
			references = append(references, safety.Reference{Target: binding.PoolTarget(target), Object: ref, Route: route.String(), HasTraffic: hasTraffic})
		}
		for _, mirror := range route.Mirrors {
			references = append(references, safety.Reference{Target: binding.PoolTarget(mirror.Target), Object: ref, Route: route.String(), HasTraffic: mirror.Percent > 0})
		}
	}
	return references
}

// Strangers returns the route objects that Find has come up with, and that are not this router's.
func (v *View[B]) Strangers() (refs []diff.Ref) {
	for _, found := range v.found {
		for _, ref := range found {
			isConfigured := slices.ContainsFunc(v.Config.Objects, func(s driver.Selection) bool { return s.Ref == ref })
			if v.Config.WritesKind(ref.Kind) && v.Config.HoldsRoutes(ref.Kind) && !isConfigured && !v.IsCompanion(ref) {
				refs = append(refs, ref)
			}
		}
	}
	slices.SortFunc(refs, binding.CompareRefs)
	return slices.Compact(refs)
}
