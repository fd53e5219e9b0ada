package driver

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/wait"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// snapshot is our objects at one instant, with our edits told from the user's. read makes it,
// and no later stage changes it.
type snapshot[B any] struct {
	config *Config[B]
	view   *View[B]
	goal   goal
	timer  wait.Timer
	// afterWrite is set if the call has written something already.
	afterWrite bool

	// routeObjects are the configured ones, and then those to hand back.
	routeObjects []*routeObject[B]
	// destinations are the other objects that bear our mark, highest layer first.
	destinations []*Object[B]
	backends     pool.Backends
}

// routeObject is an object that holds routes, such as a VirtualService.
type routeObject[B any] struct {
	ref diff.Ref
	// live is nil for an object that is yet to be generated.
	live   *Object[B]
	claims record.Claims
	// selection is nil for an object that is being handed back.
	selection *Selection

	// liveRoutes are all of the live object's, and reading says which of them are ours.
	liveRoutes []Route
	reading    pool.Reading
	// copyTargets get requests through our generated routes. targets adds those in the pools.
	copyTargets, targets []pool.Target

	// base is what edits are made to: the live object, or what its template gives. baseRoutes are
	// all of its routes, and managed are those to edit.
	base       *Object[B]
	baseRoutes []Route
	managed    []*pool.Managed
}

func (o *routeObject[B]) configured() bool { return o.selection != nil }

func (o *routeObject[B]) generated() bool { return o.base != o.live }

// read finds the configured objects and every other that bears our mark, and undoes our edits on a copy.
func read[B any](ctx context.Context, view *View[B], g goal, timer wait.Timer, afterWrite bool) (*snapshot[B], error) {
	config := &view.engine.config
	routeObjects, destinations, err := findObjects(ctx, view, g)
	if err != nil {
		return nil, err
	}
	wanted := pool.Wanted{
		Traffic: g.traffic, Backends: record.Backends(g.traffic),
		Namespace: config.Namespace, Aliases: config.Settings.Aliases, Limits: config.Limits.forPool(),
	}
	for _, d := range destinations {
		wanted.Parts = append(wanted.Parts, view.claims(d.Ref).Mine.GetParts()...)
	}
	snap := &snapshot[B]{
		config: config, view: view, goal: g, timer: timer, afterWrite: afterWrite,
		destinations: destinations, backends: pool.NewBackends(wanted),
	}
	for _, found := range routeObjects {
		o, err := readRouteObject(ctx, view, found, wanted)
		if err != nil {
			return nil, err
		}
		untouched := o.claims.ID == "" && !o.reading.RecordLost
		if !o.configured() && untouched {
			continue // Finalize has nothing to undo here.
		}
		snap.routeObjects = append(snap.routeObjects, o)
		snap.backends.AddRoutes(o.managed)
		if o.generated() {
			snap.backends.AddRoutes(o.reading.Managed)
		}
		snap.backends.AddTargets(o.copyTargets)
	}
	return snap, nil
}

// foundObject is a route object whose routes have not been read yet.
type foundObject struct {
	ref       diff.Ref
	selection *Selection
}

// findObjects starts from the config and follows the records, which name each other. A full read
// also searches by label.
func findObjects[B any](ctx context.Context, view *View[B], g goal) (routeObjects []foundObject, destinations []*Object[B], err error) {
	e := view.engine
	refs, err := startingRefs(ctx, view)
	if err != nil {
		return nil, nil, err
	}
	for i := 0; i < len(refs); i++ { // refs grows as records name more
		found := foundObject{ref: refs[i]}
		inConfig := i < len(e.config.Objects)
		if inConfig && g.mode == modeApply {
			found.selection = &e.config.Objects[i]
		}
		object, claims, err := getClaimed(ctx, view, g, found.ref)
		switch {
		case err != nil:
			return nil, nil, err
		case inConfig && claims.Mine == nil && !view.mode.full:
			return nil, nil, errNeedsFullRead
		case !inConfig && (claims.ID == "" || claims.Copied), object == nil && g.mode != modeApply:
			continue
		}
		if mine := claims.Original(); mine != nil {
			if mine.Namespace != e.config.Namespace {
				return nil, nil, &router.Error{Kind: router.ErrInvalid, Object: found.ref, Field: "Namespace",
					Message: fmt.Sprintf("it was claimed for backends in %q; Finalize with that namespace first", mine.Namespace)}
			}
			for _, related := range mine.Related {
				refs = pool.AppendNew(refs, related)
			}
		}
		if e.holdsRoutes(found.ref.Kind) {
			routeObjects = append(routeObjects, found)
		} else {
			destinations = append(destinations, object)
		}
	}
	slices.SortStableFunc(destinations, func(a, b *Object[B]) int { return e.layer(b.Ref.Kind) - e.layer(a.Ref.Kind) })
	return routeObjects, destinations, nil
}

// startingRefs returns the configured objects and then, if a search is called for, those that bear our label.
func startingRefs[B any](ctx context.Context, view *View[B]) (refs []diff.Ref, _ error) {
	e := view.engine
	for _, selection := range e.config.Objects {
		refs = append(refs, selection.Ref)
	}
	if !view.mode.full && len(refs) > 0 {
		return refs, nil
	}
	for _, kind := range e.config.Kinds {
		found, err := view.list(ctx, Query{Kind: kind.Name, Label: ownership.KeyPrefix + e.identity.ID})
		if err != nil {
			return nil, err
		}
		for _, object := range found {
			refs = pool.AppendNew(refs, object.Ref)
		}
	}
	return refs, nil
}

func getClaimed[B any](ctx context.Context, view *View[B], g goal, ref diff.Ref) (*Object[B], record.Claims, error) {
	object, err := view.Get(ctx, ref)
	// A kind that has been uninstalled leaves nothing to hand back.
	uninstalled := g.mode != modeApply && errors.Is(err, router.ErrUnsupported)
	if err != nil && !uninstalled {
		return nil, record.Claims{}, err
	}
	claims, err := view.readClaims(ref)
	return object, claims, err
}

// readRouteObject tells our edits from the user's, and selects the routes to shift.
func readRouteObject[B any](ctx context.Context, view *View[B], found foundObject, wanted pool.Wanted) (o *routeObject[B], err error) {
	config, ref := &view.engine.config, found.ref
	o = &routeObject[B]{ref: ref, live: view.loaded(ref), claims: view.claims(ref), selection: found.selection}
	hasTemplate := o.configured() && o.selection.Generate
	if hasTemplate && view.Created(ref) && len(o.claims.Others) > 0 {
		return nil, pool.OwnedBy(ref, o.claims.Others[0], "it is generated")
	}
	generates := hasTemplate && view.Generates(ref)
	if o.live == nil && !generates {
		return nil, &router.Error{Kind: router.ErrNoRoute, Object: ref, Message: "it does not exist"}
	}
	if o.live != nil {
		if o.liveRoutes, err = config.Dialect.Routes(ctx, view, o.live); err != nil {
			return nil, err
		}
		var selection *pool.Selection
		if o.configured() {
			selection = &pool.Selection{Names: o.selection.Routes, Generated: generates}
		}
		object := pool.Object{Ref: ref, Routes: poolRoutes(o.liveRoutes), Marks: o.live.Marks, Claims: o.claims, ClaimID: view.engine.identity.ID}
		if o.reading, err = pool.Read(object, selection, wanted); err != nil {
			return nil, err
		}
		o.copyTargets = pool.CopyTargets(o.reading.Copies, o.claims.Mine, wanted)
		o.targets = append(slices.Clip(o.copyTargets), pool.LiveTargets(o.reading.Managed, wanted.Limits)...)
	}
	if !generates {
		o.base, o.baseRoutes, o.managed = o.live, o.liveRoutes, o.reading.Managed
		return o, nil
	}
	o.base = &Object[B]{Ref: ref}
	if o.base.Body, err = config.Template(ref, o.live, *wanted.Traffic); err != nil {
		return nil, err
	}
	if o.baseRoutes, err = config.Dialect.Routes(ctx, view, o.base); err != nil {
		return nil, err
	}
	o.managed, err = pool.ReadTemplate(ref, poolRoutes(o.baseRoutes), o.selection.Routes, o.reading.Managed, wanted)
	return o, err
}
