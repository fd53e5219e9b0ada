package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/trafficshift/trafficshift/internal/hedge"
	"github.com/trafficshift/trafficshift/internal/view"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// convergeAlone evaluates each route object by itself, after the call as a whole has failed or been refused. It
// returns only a failure that is worth another call. Any other has been met already, or will be by the next.
func (c *call[B]) convergeAlone(ctx context.Context) (retry error) {
	if c.lookups.view == nil {
		c.lookups.readThrough(c.engine.newView(c.goal, view.Mode{}))
	}
	for _, selection := range c.routeObjects(ctx) {
		if err := c.convergeObject(ctx, selection); errors.Is(err, router.ErrRetry) {
			retry = err
		}
	}
	return retry
}

// hedge has each route object take the way out by itself, beside a call that is slow. A request that hangs, or a lock that another
// call holds, then delays no other object. Only the objects' versions keep the two apart.
func (c *call[B]) hedge(ctx context.Context) (stop func()) {
	objects := c.engine.config.Objects
	if c.goal.mode == modeKeep || c.engine.config.Unversioned {
		objects = nil
	}
	hedges := make([]*call[B], len(objects))
	stopAll := hedge.Start(ctx, len(objects), func(ctx context.Context, i int) {
		h := newCall(c.engine, c.goal)
		hedges[i], h.refused, h.isHedge = h, c.refused, true
		h.lookups.readThrough(c.engine.newView(c.goal, view.Mode{}))
		_ = h.convergeObject(ctx, objects[i]) // The call itself meets and reports whatever lasts.
	})
	return func() {
		stopAll()
		for _, h := range hedges {
			if h != nil {
				c.changes, c.drift = append(c.changes, h.changes...), append(c.drift, h.drift...)
			}
		}
	}
}

// routeObjects returns the configured route objects, and any others that bear our label.
func (c *call[B]) routeObjects(ctx context.Context) []driver.Selection {
	view, selections := c.currentView(c.goal), slices.Clone(c.engine.config.Objects)
	refs, _ := observedRefs(ctx, view) // If a read fails, the config is all that is known.
	if slices.ContainsFunc(selections, func(s driver.Selection) bool { return !namesAllOurObjects(view, s.Ref) }) {
		view.Mode.Search = true
		refs, _ = observedRefs(ctx, view)
	}
	for _, ref := range refs[min(len(selections), len(refs)):] {
		if c.engine.config.HoldsRoutes(ref.Kind) && !view.IsCompanion(ref) {
			selections = append(selections, driver.Selection{Ref: ref})
		}
	}
	return selections
}

// currentView returns the View that the call has got to, set for a goal. After a write that failed, which
// may have landed all the same, it is a new one.
func (c *call[B]) currentView(g goal) *view.View[B] {
	if c.writeFailed {
		c.writeFailed = false
		c.lookups.readThrough(c.engine.newView(g, c.engine.carefulRead()))
	}
	c.lookups.view.AimAt(g.aim())
	return c.lookups.view
}

func (c *call[B]) convergeObject(ctx context.Context, selection driver.Selection) error {
	live, claims, err := getClaimed(ctx, c.currentView(c.goal), c.goal, selection.Ref)
	mine := claims.Original()
	if err != nil || mine != nil && mine.Namespace != c.engine.config.Namespace {
		return err
	}
	isWayOut := c.goal.mode != modeApply || mine != nil && mine.Asked != nil && c.goal.traffic.Aborts(*mine.Asked)
	if c.isHedge && !isWayOut && !c.refused {
		return nil // It could take back what the call itself is writing.
	}
	for _, alternatives := range c.engine.goalsAlone(c.goal, c.refused, selection, live, mine, c.engine.timer(c.goal, 0)) {
		// Once the object has taken the wanted Traffic, there is no going back to an earlier one.
		now := c.lookups.view.ClaimsOn(selection.Ref).Original()
		if now != nil && mine != nil && now.Asked != nil && alternatives[0].traffic == mine.Asked && !now.Asked.Equal(*mine.Asked) {
			continue
		}
		err = c.firstThatBuilds(ctx, alternatives)
	}
	return err
}

// firstThatBuilds follows the first of some goals that can be built. If the object no longer allows a generated
// route, it has gone stale, and is withdrawn. Any other failure shows nothing, and withdraws one only if a way out needs that.
func (c *call[B]) firstThatBuilds(ctx context.Context, goals []goal) (err error) {
	var otherFailure error
	for _, g := range goals {
		if g.alone.ifUnsafe && !c.lookups.foundUnsafe {
			continue
		}
		if errors.Is(err, router.ErrUnsupported) {
			g.alone.urgent = g.alone.urgent || otherFailure == nil
		} else {
			otherFailure = cmp.Or(otherFailure, err)
		}
		if _, err = c.attemptUntilFresh(ctx, g, c.currentView(g)); err == nil || c.writeFailed {
			break
		}
	}
	return cmp.Or(err, otherFailure)
}
