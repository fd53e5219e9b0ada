package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/binding"
	"github.com/trafficshift/trafficshift/internal/pool"
	"github.com/trafficshift/trafficshift/internal/view"
	"github.com/trafficshift/trafficshift/internal/wait"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

const (
	// maxConflicts is how often one call reads and builds again before it gives up.
	maxConflicts = 8
	// maxEvaluations stops a provider that never reads back what it wrote.
	maxEvaluations = 32
)

// call is one Apply, Finalize or Plan. It evaluates, writes the batch that is due, and evaluates
// again, until nothing more is due. The stages cannot reach it, so it is the only place that writes.
type call[B any] struct {
	engine  *engine[B]
	goal    goal
	lookups *lookups[B]
	// refused is set if the Traffic may only take requests from canaries. isHedge is set for a call that runs beside the caller's.
	refused, isHedge bool
	// skipped is how far a plan has moved the clock ahead.
	skipped time.Duration
	// writeFailed is set if a write has failed since the View was made. It may have landed all the same.
	writeFailed bool
	// wroteUnannounced is set by a write that was made while a route object did not exist, so that no
	// record could announce it. Another process may have done likewise, so the call searches once more.
	wroteUnannounced, searchedAgain bool

	locked []diff.Ref
	unlock func()

	changes   diff.Plan
	drift     []router.Drift
	conflicts int
	// left says what Finalize has left different from how the user wrote it.
	left []string
}

func newCall[B any](e *engine[B], g goal) *call[B] {
	return &call[B]{engine: e, goal: g, lookups: &lookups[B]{config: &e.config, goal: g, began: time.Now()}}
}

// converge makes the call. Whatever stops it, each route object then gets what can be done for it alone.
func (c *call[B]) converge(ctx context.Context) (router.Result, error) {
	var mode view.Mode
	if c.goal.mode != modeApply || c.goal.isPlan() && !c.goal.beforeApply {
		mode = c.engine.carefulRead()
	}
	result, err := c.attemptUntilFresh(ctx, c.goal, c.engine.newView(c.goal, mode))
	if err != nil && c.goal.mode != modeKeep && !c.goal.dryRun && !errors.Is(err, diff.ErrLiveMutated) {
		err = withRetry(err, c.convergeAlone(ctx))
	}
	return result, err
}

// withRetry adds to an error that another call may get further, unless it says so already.
func withRetry(err, retry error) error {
	if retry == nil || errors.Is(err, router.ErrRetry) {
		return err
	}
	return errors.Join(err, retry)
}

// attemptUntilFresh tries again, with more careful reads, whenever an attempt may have rested on too few or on stale ones.
func (c *call[B]) attemptUntilFresh(ctx context.Context, g goal, view *view.View[B]) (router.Result, error) {
	for conflicts := 0; ; {
		result, err := c.attempt(ctx, g, view)
		next, mayHelp := view.NextMode(err)
		switch {
		case err == nil && c.wroteUnannounced && !c.searchedAgain:
			c.searchedAgain, view = true, view.Afresh(c.engine.carefulRead())
		case err == nil:
			return result, nil
		case errors.Is(err, driver.ErrConflict):
			c.conflicts++
			if conflicts++; conflicts >= maxConflicts {
				return router.Result{}, &router.Error{Kind: router.ErrRetry, Message: fmt.Sprintf("others got in first %d times", conflicts), Cause: err}
			}
			next.Live, c.lookups.metConflict, c.writeFailed = true, true, false
			view = view.Afresh(next)
		case !mayHelp:
			return router.Result{}, err
		case next.Live == view.Mode.Live:
			view.Widen(next)
		default:
			view = view.Afresh(next)
		}
	}
}

// attempt goes as far as it can on one View.
func (c *call[B]) attempt(ctx context.Context, g goal, view *view.View[B]) (router.Result, error) {
	c.lookups.readThrough(view)
	for range maxEvaluations {
		snap, next, err := c.step(ctx, view, g)
		switch {
		case err != nil:
			return router.Result{}, err
		case len(next.batch) > 0 && !next.lastBatch:
		case g.alone != nil:
			return router.Result{}, nil // The call's error is its result.
		case !g.isPlan() || !c.skipWaits(next.waits, snap.reportedAs()):
			return report(ctx, snap, next)
		}
	}
	return router.Result{}, &router.Error{Kind: router.ErrInvalid, Message: "the desired state keeps changing; a provider must read back what it wrote"}
}

// step writes the batch that is due, if the gate lets it through.
func (c *call[B]) step(ctx context.Context, view *view.View[B], g goal) (snap *snapshot[B], next evaluation[B], err error) {
	if snap, next, err = c.prepare(ctx, view, g); err != nil || len(next.batch) == 0 {
		return snap, next, err
	}
	if snap.routesPending() && !g.dryRun && !snap.config.Unversioned {
		c.wroteUnannounced = true
	}
	err = c.write(ctx, snap, next.needed, next.batch)
	next.lastBatch = next.lastBatch && !slices.ContainsFunc(next.batch, func(w write[B]) bool { return view.WasAltered(w.step.Object) })
	return snap, next, cmp.Or(err, c.retime(ctx, snap, next.batch))
}

// retime has the waits that a slow batch has begun start now. Their records say when it was built, and it has only just landed.
func (c *call[B]) retime(ctx context.Context, snap *snapshot[B], batch []write[B]) error {
	now := c.engine.timer(snap.goal, c.skipped)
	if snap.goal.dryRun || !snap.timer.IsStaleAt(now.Now) {
		return nil
	}
	var objects []desired[B]
	for _, w := range batch {
		ref := w.step.Object
		isListed := slices.ContainsFunc(objects, func(d desired[B]) bool { return d.ref == ref })
		if mine := snap.view.ClaimsOn(ref).Original(); mine != nil && snap.view.Wrote(ref) && !isListed {
			objects = append(objects, desired[B]{ref: ref, body: snap.view.Loaded(ref).Body, record: mine.Retimed(snap.timer.Start(), now.Start())})
		}
	}
	writes, err := compare(snap, objects)
	if err = cmp.Or(err, c.write(ctx, snap, nil, writes)); err != nil {
		c.engine.noteUnanswered(snap.timer.Start())
	}
	return err
}

// prepare evaluates once, and checks the batch that is due.
func (c *call[B]) prepare(ctx context.Context, view *view.View[B], g goal) (snap *snapshot[B], next evaluation[B], err error) {
	if err := binding.CheckContext(ctx); err != nil {
		return nil, next, err
	}
	timer := c.engine.timer(g, c.skipped)
	evaluateOnce := func() (*snapshot[B], evaluation[B], error) {
		snap, err := read(ctx, view, c.lookups, g, timer, c.changedContent())
		if err != nil {
			return nil, evaluation[B]{}, err
		}
		c.left = pool.AppendNew(c.left, snap.left()...)
		next, err := evaluate(ctx, snap, c.lookups)
		return snap, next, err
	}
	if snap, next, err = evaluateOnce(); err != nil {
		return nil, next, err
	}
	if !view.Mode.Full && !onlyWeights(next.batch) {
		return nil, next, view.RequireFull()
	}
	if !onlyWeights(next.batch) || slices.ContainsFunc(next.waits, func(w wait.Wait) bool { return w.Reason == router.ReasonServiceMissing }) {
		if err := view.ConfirmMissing(ctx, next.writes); err != nil {
			return nil, next, err
		}
	}
	if err := checkAdditions(ctx, snap, c.lookups, next); err != nil || len(next.batch) == 0 {
		return snap, next, err
	}
	for _, w := range next.batch {
		if err := c.lookups.confirmHealth(ctx, w.reliesOn); err != nil {
			return nil, next, err
		}
	}
	if mayNeverSettle(next.all, c.changes) {
		_, again, err := evaluateOnce()
		if err = cmp.Or(err, checkRepeatable(next.all, again.all)); err != nil {
			return nil, next, err
		}
	}
	if err := checkBatch(ctx, snap, c.lookups, next.batch); err != nil {
		return nil, next, err
	}
	return snap, next, nil
}

// changedContent reports whether the call has written more than records.
func (c *call[B]) changedContent() bool {
	return slices.ContainsFunc(c.changes, func(step diff.Step) bool { return step.Action != diff.Update || step.Note != recordOnly })
}

// skipWaits moves a plan past the next wait, and reports whether there was one to move past. It
// lets time pass first, and supposes that pods are ready only when that is not enough.
func (c *call[B]) skipWaits(waits []wait.Wait, as wait.Call) bool {
	if shortest := wait.Shortest(waits); shortest > 0 {
		c.skipped += shortest
		return true
	}
	if c.lookups.assumeReady || wait.Report(waits, as).Done || !wait.NeedsPolling(waits) {
		return false
	}
	c.lookups.assumeReady = true
	c.lookups.forgetHealth()
	return true
}

// write puts each result in the View, so that the next evaluation needs no new read.
func (c *call[B]) write(ctx context.Context, snap *snapshot[B], needed []neededObject[B], batch []write[B]) error {
	view, look := snap.view, *c.lookups // The purpose of a write is by what was known before the batch.
	for _, w := range batch {
		if err := c.engine.wouldBeUndone(view.Loaded(w.step.Object), func() jsontree.Hash { return purposeOf(snap, &look, w) }); err != nil {
			return err
		}
	}
	if err := c.takeLocks(ctx, batch); err != nil {
		return err
	}
	for _, w := range batch {
		// The View has the object's newest version, even if this batch has written it once already.
		ref, before := w.step.Object, view.Loaded(w.step.Object)
		stored, err := c.store(ctx, snap.timer, before, w)
		if err != nil {
			return err
		}
		c.changes = append(c.changes, w.step)
		saidOfItsRouteObject := view.IsCompanion(ref) && slices.ContainsFunc(c.drift, func(d router.Drift) bool { return d.Message == w.drift })
		if w.drift != "" && !saidOfItsRouteObject {
			c.drift = append(c.drift, router.Drift{Object: ref, Message: w.drift})
		}
		if err = view.Put(w.step, w.after, stored); err == nil && stored != nil && stored.Altered {
			if err = checkStored(ctx, snap, needed, w); errors.Is(err, router.ErrRejected) {
				c.writeFailed = true
				c.engine.noteUndone(before, stored, purposeOf(snap, &look, w), err)
			}
		}
		if err != nil {
			return err
		}
		if !c.engine.config.HoldsRoutes(ref.Kind) {
			c.lookups.forgetHealth() // A Service may select other pods now.
		}
	}
	c.lookups.forgetReferences()
	return nil
}

// store is the only function that writes to the Platform. built is the timer that the write was built with.
func (c *call[B]) store(ctx context.Context, built wait.Timer, before *driver.Object[B], w write[B]) (*driver.Object[B], error) {
	if c.goal.dryRun {
		return w.after, nil
	}
	stored, err := c.engine.config.Platform.Write(ctx, before, w.after)
	if errors.Is(err, router.ErrRetry) && !errors.Is(err, driver.ErrConflict) {
		c.engine.noteUnanswered(built.Start())
	}
	if stored != nil && stored.Overwrote {
		c.drift = append(c.drift, router.Drift{Object: w.step.Object, Message: "someone wrote between our read and our write, and their change was overwritten"})
	}
	if err != nil {
		c.writeFailed = true
	} else if log := logr.FromContextOrDiscard(ctx); log.Enabled() {
		c.engine.logWrite(log, w.step)
	}
	return stored, err
}

// takeLocks holds on until the call ends, so that a write which lost a race within this process
// wins the next time. All locks are taken at once and in order, so routers cannot deadlock.
func (c *call[B]) takeLocks(ctx context.Context, batch []write[B]) (err error) {
	if c.goal.dryRun || c.isHedge || c.engine.config.SharedPlatform == nil {
		return nil
	}
	held := len(c.locked)
	for _, w := range batch {
		c.locked = pool.AppendNew(c.locked, w.step.Object)
	}
	if len(c.locked) == held {
		return nil
	}
	c.releaseLocks()
	slices.SortFunc(c.locked, binding.CompareRefs)
	c.unlock, err = c.engine.config.Lock(ctx, c.locked)
	return err
}

func (c *call[B]) releaseLocks() {
	if c.unlock != nil {
		c.unlock()
		c.unlock = nil
	}
}
