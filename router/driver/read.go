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
	// afterWrite is set if the call has already written more than records.
	afterWrite bool

	// routeObjects are the configured ones, and then those to hand back.
	routeObjects []*routeObject[B]
	// destinations are the other objects that bear our mark, highest layer first.
	destinations []*Object[B]
	// companions are those that bear our mark.
	companions []*Object[B]
	backends   pool.Backends
}

// routesPending reports whether a route object has yet to be generated.
func (s *snapshot[B]) routesPending() bool {
	return slices.ContainsFunc(s.routeObjects, func(o *routeObject[B]) bool { return o.live == nil })
}

// read finds the configured objects and every other that bears our mark, and undoes our edits on a copy.
func read[B any](ctx context.Context, view *View[B], look *lookups[B], g goal, timer wait.Timer, afterWrite bool) (*snapshot[B], error) {
	routeObjects, destinations, err := findObjects(ctx, view, g)
	if err != nil {
		return nil, err
	}
	var companions []*Object[B]
	destinations = slices.DeleteFunc(destinations, func(d *Object[B]) bool {
		if view.IsCompanion(d.Ref) {
			companions = append(companions, d)
		}
		return view.IsCompanion(d.Ref)
	})
	wanted, err := readWanted(ctx, view, g, routeObjects, destinations)
	if err != nil {
		return nil, err
	}
	snap := &snapshot[B]{
		config: &view.engine.config, view: view, goal: g, timer: timer, afterWrite: afterWrite,
		destinations: destinations, companions: companions, backends: pool.NewBackends(wanted),
	}
	for _, found := range routeObjects {
		o, err := readRouteObject(ctx, view, look, found, wanted)
		if err != nil {
			return nil, err
		}
		untouched := o.claims.ID == "" && !o.reading.RecordLost
		if !o.configured() && untouched {
			continue // Finalize has nothing to undo here.
		}
		if err := checkWork(o, g); err != nil {
			return nil, err
		}
		snap.routeObjects = append(snap.routeObjects, o)
		snap.backends.AddRoutes(o.managed)
		if o.generated() {
			snap.backends.AddRoutes(o.reading.Managed)
		}
		snap.backends.SetAsideReplaced(o.managed)
		snap.backends.AddTargets(o.copyTargets, o.managed)
	}
	return snap, nil
}

// readWanted adds to the Traffic what it takes to say which of its backends a target leads to.
func readWanted[B any](ctx context.Context, view *View[B], g goal, routeObjects []foundObject, destinations []*Object[B]) (pool.Wanted, error) {
	config := &view.engine.config
	wanted := pool.Wanted{
		Traffic: g.traffic, Backends: record.Backends(g.traffic),
		Namespace: config.Namespace, Aliases: config.Settings.Aliases, Limits: config.Limits.forPool(),
	}
	for _, d := range destinations {
		wanted.Parts = append(wanted.Parts, view.claims(d.Ref).Mine.GetParts()...)
	}
	records := make([]*record.Record, 0, 4)
	for _, found := range routeObjects {
		if mine := view.claims(found.ref).Mine; mine != nil {
			records = append(records, mine)
		}
		var err error
		if wanted.Limits, err = withLimitsOf(view, g, found, wanted.Limits); err != nil {
			return wanted, err
		}
	}
	for _, b := range wanted.Backends {
		_, known := wanted.Services[b.Service]
		pinned := slices.ContainsFunc(wanted.Parts, func(part record.Part) bool { return part.IsPin() && part.Backend.Service == b.Service })
		if matters := wanted.Limits.HasSubsets && (len(b.Revision) > 0 || pinned); known || !matters || config.Resolve == nil {
			continue
		}
		service, err := view.service(ctx, b.Service)
		if err != nil {
			return wanted, err
		}
		if wanted.Services == nil {
			wanted.Services = map[string]pool.Selectors{}
		}
		wanted.Services[b.Service] = pool.Selectors{Now: service.Selector, Users: service.UserSelector}
	}
	return wanted.WithRecords(records), nil
}

// withLimitsOf adds what a live object reveals of its proxy, and refuses a Traffic that the proxy cannot carry.
func withLimitsOf[B any](view *View[B], g goal, found foundObject, limits pool.Limits) (pool.Limits, error) {
	config, live := &view.engine.config, view.loaded(found.ref)
	if config.LimitsOf == nil || live == nil {
		return limits, nil
	}
	own := config.LimitsOf(live)
	if own.MaxWeight > 0 && (limits.MaxWeight == 0 || own.MaxWeight < limits.MaxWeight) {
		limits.MaxWeight = own.MaxWeight
	}
	limits.FirstMatchWins = limits.FirstMatchWins || own.FirstMatchWins
	if own.Lacks == 0 || !found.shift || g.wayOut != nil {
		return limits, nil
	}
	if missing := trafficFeatures(*g.traffic) & own.Lacks; missing != 0 {
		return limits, &router.Error{Kind: router.ErrUnsupported, Object: found.ref, Message: fmt.Sprintf("the gateway that its status names does not support %s", missing)}
	}
	return limits, nil
}

// foundObject is a route object whose routes have not been read yet.
type foundObject struct {
	ref diff.Ref
	// inConfig is its entry in the config, if it has one. shift is set if its routes are to be shifted.
	inConfig *Selection
	shift    bool
	// recordedOnly shifts just the routes that we have edited before.
	recordedOnly bool
}

// findObjects starts from the config and follows the records, which name each other. Companions are
// among the destinations that it returns.
func findObjects[B any](ctx context.Context, view *View[B], g goal) (routeObjects []foundObject, destinations []*Object[B], err error) {
	if g.wayOut != nil {
		return findOneObject(ctx, view, g)
	}
	e := view.engine
	refs, err := startingRefs(ctx, view)
	if err != nil {
		return nil, nil, err
	}
	for i := 0; i < len(refs); i++ { // refs grows as records name more
		found := foundObject{ref: refs[i], recordedOnly: e.recordedOnly}
		inConfig := i < len(e.config.Objects)
		if inConfig {
			found.inConfig, found.shift = &e.config.Objects[i], g.mode == modeApply
		}
		object, claims, err := getClaimed(ctx, view, g, found.ref)
		if err == nil && inConfig && !view.mode.search && !namesAllOurObjects(view, found.ref) {
			var origin diff.Ref
			origin, err = originOfPending(ctx, view, g, *found.inConfig)
			refs = pool.AppendNew(refs, origin)
		}
		switch {
		case err != nil:
			return nil, nil, err
		case !inConfig && claims.ID == "" && mayHaveLeftCompanions(view, found.ref):
			return nil, nil, errNeedsSearch
		case !inConfig && (claims.ID == "" || claims.Copied), object == nil && g.mode != modeApply:
			continue
		}
		if mine := claims.Original(); mine != nil {
			if mine.Namespace != e.config.Namespace {
				return nil, nil, &router.Error{Kind: router.ErrInvalid, Object: found.ref, Field: "Namespace",
					Message: fmt.Sprintf("it was claimed for backends in %q; Finalize with that namespace first", mine.Namespace)}
			}
			for _, related := range mine.Related {
				if e.writesKind(related.Kind) {
					refs = pool.AppendNew(refs, related)
				}
			}
		}
		if found.shift && claims.ID == "" && e.config.companionsActAlone() {
			// Finalize with Keep leaves a companion in effect and without a mark, so no search finds it.
			refs = pool.AppendNew(refs, view.CompanionRef(found.ref, found.ref.Kind, ""))
		}
		if e.holdsRoutes(found.ref.Kind) && (inConfig || !view.IsCompanion(found.ref)) {
			routeObjects = append(routeObjects, found)
		} else {
			destinations = append(destinations, object)
		}
	}
	slices.SortStableFunc(destinations, func(a, b *Object[B]) int { return e.layer(b.Ref.Kind) - e.layer(a.Ref.Kind) })
	return routeObjects, destinations, nil
}

// mayHaveLeftCompanions reports whether an object that has lost our record may have had companions, which only that record named.
func mayHaveLeftCompanions[B any](view *View[B], ref diff.Ref) bool {
	isRouteObject := view.engine.holdsRoutes(ref.Kind) && !view.IsCompanion(ref)
	return view.engine.config.Companions != nil && isRouteObject && !view.mode.search && !view.wrote(ref)
}

// startingRefs returns the configured objects and then, if a search is called for, those that bear our label.
func startingRefs[B any](ctx context.Context, view *View[B]) (refs []diff.Ref, _ error) {
	e := view.engine
	for _, selection := range e.config.Objects {
		refs = append(refs, selection.Ref)
	}
	if !view.mode.search && len(refs) > 0 {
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
