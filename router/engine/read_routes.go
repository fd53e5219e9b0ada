package engine

import (
	"context"
	"maps"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/binding"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/view"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// routeObject is an object that holds routes, such as a VirtualService.
type routeObject[B any] struct {
	ref diff.Ref
	// live is nil for an object that is yet to be generated.
	live   *driver.Object[B]
	claims record.Claims
	// isReportedOn is set if its gateway says when it has accepted a change.
	isReportedOn bool
	// selection is nil for an object that is being handed back.
	selection *driver.Selection

	// liveRoutes are all of the live object's, and reading says which of them are ours.
	liveRoutes []driver.Route
	reading    pool.Reading
	// copyTargets get requests through our generated routes and our mirrors. targets adds those in the pools.
	copyTargets, targets []pool.Target
	// companions are those that exist, and that we have not let go of.
	companions []diff.Ref

	// base is what edits are made to: the live object, or what its template gives. baseRoutes are
	// all of its routes, and managed are those to edit.
	base       *driver.Object[B]
	baseRoutes []driver.Route
	managed    []*pool.Managed
}

func (o *routeObject[B]) configured() bool { return o.selection != nil }

func (o *routeObject[B]) generated() bool { return o.base != o.live }

// copiesAsRecorded reports whether our generated routes are those that the record was written for.
func (o *routeObject[B]) copiesAsRecorded() bool {
	return o.claims.Mine != nil && pool.CopiesDigest(o.reading.Copies, o.reading.InPlace) == o.claims.Mine.Copies
}

// readRouteObject tells our edits from the user's, and selects the routes to shift.
func readRouteObject[B any](ctx context.Context, view *view.View[B], look *lookups[B], found foundObject, wanted pool.Wanted) (o *routeObject[B], err error) {
	config, ref := view.Config, found.ref
	o = &routeObject[B]{ref: ref, live: view.Loaded(ref), claims: view.ClaimsOn(ref), isReportedOn: found.proxy.Steps == driver.StepsReported}
	if found.shift {
		o.selection = found.inConfig
	}
	hasTemplate := o.configured() && o.selection.Generate && !view.IsAlone()
	if hasTemplate && view.Created(ref) && len(o.claims.Others) > 0 {
		return nil, pool.OwnedBy(ref, o.claims.Others[0], "it is generated")
	}
	generates := hasTemplate && view.Generates(ref)
	if o.live == nil && !generates {
		return nil, &router.Error{Kind: router.ErrNoRoute, Object: ref, Message: "it does not exist"}
	}
	if o.live != nil {
		if o.liveRoutes, o.reading, err = readLiveRoutes(ctx, view, look, found, generates, wanted); err != nil {
			return nil, err
		}
		for _, c := range view.Companions(ref) {
			if isLetGo := c.Deleting || view.Adopted(c.Ref) && view.ClaimsOn(c.Ref).ID == ""; !isLetGo {
				o.companions = append(o.companions, c.Ref)
			}
		}
		if o.claims.ID == "" && len(o.companions) == 0 && slices.ContainsFunc(view.Companions(ref), func(c *driver.Object[B]) bool { return view.Adopted(c.Ref) }) {
			o.reading.RecordLost = false // That work is a predecessor's.
		}
		o.copyTargets = append(pool.CopyTargets(o.reading.Copies, o.claims.Mine, wanted), pool.AddedMirrors(o.reading.InPlace)...)
		o.targets = append(slices.Clip(o.copyTargets), pool.LiveTargets(o.reading.Managed, wanted.Limits)...)
	}
	if !generates {
		o.base, o.baseRoutes, o.managed = o.live, o.liveRoutes, o.reading.Managed
		return o, nil
	}
	o.base = &driver.Object[B]{Ref: ref}
	if o.base.Body, err = config.Template(ref, o.live, *wanted.Traffic); err != nil {
		return nil, err
	}
	if o.baseRoutes, err = config.Provider.Routes(ctx, view, o.base); err != nil {
		return nil, err
	}
	routes := binding.PoolRoutes(o.baseRoutes)
	if wanted.HoldStable, err = subsetsHoldingStable(ctx, look, routes, wanted); err != nil {
		return nil, err
	}
	o.managed, err = pool.ReadTemplate(ref, routes, o.selection.Routes, o.reading.Managed, wanted)
	return o, err
}

func readLiveRoutes[B any](ctx context.Context, view *view.View[B], look *lookups[B], found foundObject, generated bool, wanted pool.Wanted) ([]driver.Route, pool.Reading, error) {
	live := view.Loaded(found.ref)
	routes, err := view.Config.Provider.Routes(ctx, view, live)
	if err != nil {
		return nil, pool.Reading{}, err
	}
	object := pool.Object{Ref: found.ref, Routes: binding.PoolRoutes(routes), Marks: live.Marks, Claims: view.ClaimsOn(found.ref), ClaimID: view.Config.Identity.ID}
	if found.inConfig != nil {
		object.Configured, object.Names = true, found.inConfig.Routes
	}
	var selection *pool.Selection
	if found.shift {
		selection = &pool.Selection{Generated: generated, RecordedOnly: found.recordedOnly}
		if wanted.HoldStable, err = subsetsHoldingStable(ctx, look, object.Routes, wanted); err != nil {
			return nil, pool.Reading{}, err
		}
	}
	reading, err := pool.Read(object, selection, wanted)
	return routes, reading, err
}

// subsetsHoldingStable returns the labels of the user's subsets that have pods of stable's revision,
// although the labels do not say so, as with a subset for a tier or a zone.
func subsetsHoldingStable[B any](ctx context.Context, look *lookups[B], routes []pool.Route, wanted pool.Wanted) (holding []map[string]string, _ error) {
	stable := wanted.Backends[0]
	if len(stable.Revision) == 0 {
		return nil, nil
	}
	var asked []map[string]string
	for _, route := range routes {
		for _, target := range route.Targets {
			labels := target.Backend.Revision
			if !wanted.MayHoldStable(target) || slices.ContainsFunc(asked, func(other map[string]string) bool { return maps.Equal(other, labels) }) {
				continue
			}
			asked = append(asked, labels)
			holds, err := look.hasReadyPods(ctx, router.Backend{Service: stable.Service, Revision: pool.Merged(labels, stable.Revision)})
			if err != nil {
				return nil, err
			}
			if holds {
				holding = append(holding, labels)
			}
		}
	}
	return holding, nil
}
