package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/trafficshift/trafficshift/internal/binding"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/view"
	"github.com/trafficshift/trafficshift/internal/wait"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// snapshot is our objects at one instant, with our edits told from the user's. read makes it,
// and no later stage changes it.
type snapshot[B any] struct {
	config *binding.Binding[B]
	view   *view.View[B]
	goal   goal
	timer  wait.Timer
	// afterWrite is set if the call has already written more than records.
	afterWrite bool

	// routeObjects are the configured ones, and then those to hand back.
	routeObjects []*routeObject[B]
	// destinations are the other objects that bear our mark, highest layer first.
	destinations []*driver.Object[B]
	// companions are those that bear our mark.
	companions []*driver.Object[B]
	backends   pool.Backends

	// promoting is set if stable is not the one that the routes last had, or has not served since it changed.
	promoting bool
	// home is what new records are to say of where the owner lives.
	home ownership.Proof
	// stayingPins are ours that Finalize cannot undo, each as it is to end.
	stayingPins []record.Part
}

// routesPending reports whether a route object has yet to be generated.
func (s *snapshot[B]) routesPending() bool {
	return slices.ContainsFunc(s.routeObjects, func(o *routeObject[B]) bool { return o.live == nil })
}

// read finds the configured objects and every other that bears our mark, and undoes our edits on a copy.
func read[B any](ctx context.Context, view *view.View[B], look *lookups[B], g goal, timer wait.Timer, afterWrite bool) (*snapshot[B], error) {
	routeObjects, destinations, err := findObjects(ctx, view, g)
	if err != nil {
		return nil, err
	}
	if g.mode, err = modeOfEnding(ctx, view, g, routeObjects, destinations); err != nil {
		return nil, err
	}
	if err := completeMigrations(ctx, view, routeObjects); err != nil {
		return nil, err
	}
	var companions []*driver.Object[B]
	destinations = slices.DeleteFunc(destinations, func(d *driver.Object[B]) bool {
		if view.IsCompanion(d.Ref) {
			companions = append(companions, d)
		}
		return view.IsCompanion(d.Ref)
	})
	for i := range routeObjects {
		if routeObjects[i].proxy, err = checkedProxy(ctx, view, g, routeObjects[i]); err != nil {
			return nil, err
		}
		timer.Settle = max(timer.Settle, settleOf(view.Config.Settings, g, routeObjects[i].proxy))
	}
	wanted, err := readWanted(ctx, view, g, routeObjects, destinations)
	if err != nil {
		return nil, err
	}
	snap := &snapshot[B]{
		config: view.Config, view: view, goal: g, timer: timer, afterWrite: afterWrite,
		destinations: destinations, companions: companions, backends: pool.NewBackends(wanted),
	}
	if snap.stayingPins, err = stayingPins(ctx, snap, look); err != nil {
		return nil, err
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
		if err := cmp.Or(checkWork(o, g), leaveWhatCannotBeRestored(ctx, snap, look, o)); err != nil {
			return nil, err
		}
		if mine := o.claims.Mine; mine != nil && o.configured() {
			snap.promoting = snap.promoting || mine.Promoting || mine.Asked != nil && !keepsStable(*g.traffic, *mine.Asked)
		}
		snap.routeObjects = append(snap.routeObjects, o)
		snap.backends.AddRoutes(o.managed)
		if o.generated() {
			snap.backends.AddRoutes(o.reading.Managed)
		}
		snap.backends.SetAsideReplaced(o.managed)
		snap.backends.AddTargets(o.copyTargets, o.managed)
	}
	snap.home = homeOf(ctx, snap)
	return snap, nil
}

func keepsStable(want, earlier router.Traffic) bool {
	return router.Traffic{Stable: want.Stable}.Aborts(earlier)
}

// completeMigrations gives the records of an older format the live routes that they need to be read whole.
func completeMigrations[B any](ctx context.Context, view *view.View[B], routeObjects []foundObject) error {
	for _, found := range routeObjects {
		if mine := view.ClaimsOn(found.ref).Mine; mine.NeedsLiveRoutes() {
			routes, err := view.Config.Provider.Routes(ctx, view, view.Loaded(found.ref))
			if err != nil {
				return err
			}
			mine.Complete(pool.LiveRoutes(binding.PoolRoutes(routes)))
		}
	}
	return nil
}

// homeOf looks the owner up once for a claim, so that a successor can be told from a namesake. An
// Installation does that by itself. A lookup that fails holds nothing up, and is made again by a later step.
func homeOf[B any](ctx context.Context, snap *snapshot[B]) ownership.Proof {
	for ref := range snap.view.Read() {
		if mine := snap.view.ClaimsOn(ref).Original(); mine != nil && mine.Home != "" {
			return mine.Home
		}
	}
	if g := snap.goal; g.mode != modeApply || g.dryRun || g.alone != nil || !snap.view.Mode.Full || snap.config.Owner.Installation != "" {
		return ""
	}
	home, _ := snap.view.Home(ctx)
	return home
}

// readWanted adds to the Traffic what it takes to say which of its backends a target leads to.
func readWanted[B any](ctx context.Context, view *view.View[B], g goal, routeObjects []foundObject, destinations []*driver.Object[B]) (pool.Wanted, error) {
	config := view.Config
	wanted := pool.Wanted{
		Traffic: g.traffic, Backends: record.Backends(g.traffic),
		Namespace: config.Namespace, Aliases: config.Settings.Aliases, Limits: config.Limits,
	}
	for _, d := range destinations {
		wanted.Parts = append(wanted.Parts, view.ClaimsOn(d.Ref).Mine.GetParts()...)
	}
	records := make([]*record.Record, 0, 4)
	for _, found := range routeObjects {
		if mine := view.ClaimsOn(found.ref).Mine; mine != nil {
			records = append(records, mine)
		}
		wanted.Limits = binding.Narrowed(wanted.Limits, found.proxy)
	}
	for _, b := range wanted.Backends {
		_, known := wanted.Services[b.Service]
		pinned := slices.ContainsFunc(wanted.Parts, func(part record.Part) bool { return part.IsPin() && part.Backend.Service == b.Service })
		if matters := wanted.Limits.HasSubsets && (len(b.Revision) > 0 || pinned); known || !matters || config.ServiceResolver == nil {
			continue
		}
		service, err := view.Service(ctx, b.Service)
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
