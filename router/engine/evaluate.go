package engine

import (
	"context"
	"slices"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/internal/wait"
	"github.com/trafficshift/trafficshift/router"
)

// evaluation is what is to be done about one snapshot.
type evaluation[B any] struct {
	// batch is the writes that are due now, in order.
	batch []write[B]
	// lastBatch is set when another evaluation, after the batch, would find nothing new.
	lastBatch bool
	waits     []wait.Wait
	// rejected is a gateway's refusal of the routes as they were read. It is reported only once
	// nothing is left to write, since a write may be the cure.
	rejected error
	// all is every write that was built, in this batch or for a later one.
	all []write[B]
	// needed names the destinations that must exist.
	needed []neededObject[B]
	// shifted is as in built, and gainers as in decisions.
	shifted []shifted[B]
	gainers []int
}

// writes reports whether an object is to be written, now or in a later batch.
func (e evaluation[B]) writes(ref diff.Ref) bool {
	return slices.ContainsFunc(e.all, func(w write[B]) bool { return w.step.Object == ref })
}

// evaluate runs the stages. It builds every object before it picks a batch, so that bad input is
// refused before any write.
func evaluate[B any](ctx context.Context, snap *snapshot[B], look *lookups[B]) (evaluation[B], error) {
	if snap.goal.mode == modeKeep {
		objects, err := buildWithoutClaims(snap)
		if err != nil {
			return evaluation[B]{}, err
		}
		batch, err := compare(snap, objects)
		return evaluation[B]{batch: batch}, err
	}
	decided, waits, err := decide(ctx, snap, look)
	if err != nil {
		return evaluation[B]{}, err
	}
	built, err := build(ctx, snap, decided)
	if err != nil {
		return evaluation[B]{}, err
	}
	writes, err := compare(snap, built.objects)
	if err != nil {
		return evaluation[B]{}, err
	}
	next := evaluation[B]{
		batch: renewed(snap, decided, nextBatch(writes)), all: writes, waits: append(waits, built.waits...), rejected: decided.status.rejected,
		needed: decided.destinations.needed, shifted: built.shifted, gainers: decided.gainers,
	}
	if snap.goal.alone != nil {
		worthIt, err := isWorthAWrite(ctx, snap, decided, look, writes)
		if next.batch = announced(snap, next.batch); !worthIt {
			next.batch = nil
		}
		return next, err
	}

	// A route object that does not exist yet is waiting for its destinations, and all else waits for it.
	switch {
	case snap.routesPending() && (len(next.batch) == 0 || next.batch[0].phase == afterRoutes):
		next.batch = nil
		return next, nil
	case len(next.batch) == len(writes) && len(writes) > 0 && onlyWeights(writes) && nothingFollowsWeights(snap, decided):
		next.lastBatch, next.waits = true, append(next.waits, backendWaits(snap, decided)...)
		return next, nil
	case len(next.batch) > 0:
		next.batch = announced(snap, claimedFirst(snap, built.objects, next.batch))
		return next, nil
	case built.awaitsCompanions:
		return next, nil
	}

	// Everything that is wanted is in place, so what is no longer wanted may go.
	removals, waits, err := buildRemovals(ctx, snap, decided, look)
	if err != nil {
		return evaluation[B]{}, err
	}
	next.waits = slices.Concat(next.waits, backendWaits(snap, decided), waits)
	next.batch, err = compare(snap, removals)
	return next, err
}

// isWorthAWrite reports whether an evaluation of one object alone is to write, although the call has failed.
// It has to change more than records, and be urgent or get requests off a backend that has emptied.
func isWorthAWrite[B any](ctx context.Context, snap *snapshot[B], decided decisions[B], look *lookups[B], writes []write[B]) (bool, error) {
	// What the server has altered is noted in a record, or the next call would try to undo that again.
	if slices.ContainsFunc(writes, func(w write[B]) bool { return len(w.step.Changes) == 0 && w.notesServerChanges }) {
		return true, nil
	}
	changesContent := func(w write[B]) bool { return len(w.step.Changes) > 0 || w.after == nil }
	isUrgent := snap.goal.alone.urgent || snap.goal.alone.repeats && len(decided.gainers) == 0
	if changes := slices.ContainsFunc(writes, changesContent); !changes || isUrgent {
		return changes, nil
	}
	// In an outage there is nowhere to go, unless a destination that is about to be made will serve.
	makesDestination := slices.ContainsFunc(writes, func(w write[B]) bool { return w.phase == beforeRoutes && changesContent(w) })
	if (makesDestination || !decided.guard.States.Outage()) && decided.guard.Stranded(decided.guard.Destinations(snap.routeObjects[0].targets)) {
		return true, nil
	}
	// Of a Service that is about to be retargeted, the guard knows only the pods that it would select then.
	stable := snap.goal.traffic.Stable
	if inPlace, err := selectsRevision(ctx, snap, stable); inPlace || err != nil || !snap.goal.alone.movesStable {
		return false, err
	}
	health, err := look.Health(ctx, router.Probe{Backend: router.Backend{Service: stable.Service}})
	return health == router.Empty, err
}

// renewed puts the renewals ahead of the first write that may route to their destinations. The creation of a companion,
// which may be refused call after call, is never the first. An object that has no room holds nothing up.
func renewed[B any](snap *snapshot[B], decided decisions[B], batch []write[B]) []write[B] {
	at := slices.IndexFunc(batch, func(w write[B]) bool {
		return w.step.Action != diff.Create || !snap.view.IsCompanion(w.step.Object)
	})
	if at < 0 || batch[0].phase != withRoutes {
		return batch
	}
	renewals, _ := compare(snap, buildRenewals(snap, decided.revived))
	return slices.Insert(batch, at, renewals...)
}

// claimedFirst has each untouched route object name its destinations before they are written. Another process of
// this owner could otherwise give it a record that does not, and a pin would be forgotten.
func claimedFirst[B any](snap *snapshot[B], objects []desired[B], batch []write[B]) []write[B] {
	claimsDestination := func(w write[B]) bool { return w.phase == beforeRoutes && snap.view.ClaimsOn(w.step.Object).ID == "" }
	if snap.config.Unversioned || !slices.ContainsFunc(batch, claimsDestination) {
		return batch
	}
	for _, o := range snap.routeObjects {
		if at := slices.IndexFunc(objects, func(d desired[B]) bool { return d.ref == o.ref }); at >= 0 && o.configured() {
			claim, _ := compare(snap, firstClaim(snap, o, objects[at]))
			batch = append(claim, batch...)
		}
	}
	return batch
}

// announced puts a batch's announcements ahead of it. One that cannot be stored holds nothing up.
func announced[B any](snap *snapshot[B], batch []write[B]) []write[B] {
	announcements, _ := compare(snap, buildAnnouncements(snap, batch))
	return append(announcements, batch...)
}

// nothingFollowsWeights reports whether a change of weights leaves no status to read and nothing to
// remove. That spares the most common write a second evaluation.
func nothingFollowsWeights[B any](snap *snapshot[B], decided decisions[B]) bool {
	config := snap.config
	if config.StatusReporter != nil || config.Accompanier != nil || config.Unversioned || snap.goal.dryRun {
		return false
	}
	for _, o := range snap.routeObjects {
		if !o.configured() || o.generated() {
			return false
		}
	}
	for _, d := range snap.destinations {
		if !decided.destinations.needs(d.Ref) || len(unwantedParts(snap, decided, d)) > 0 {
			return false
		}
	}
	return true
}

// report turns the last evaluation into the call's result. It is Done only if the live objects agree.
func report[B any](ctx context.Context, snap *snapshot[B], last evaluation[B]) (result router.Result, err error) {
	if last.rejected != nil {
		return router.Result{}, last.rejected
	}
	result = wait.Report(last.waits, snap.reportedAs())
	if snap.goal.mode != modeApply || snap.goal.dryRun {
		return result, nil
	}
	if result.Done {
		if err := checkDone(ctx, snap, last.needed); err != nil {
			return router.Result{}, err
		}
	}
	result.Warnings = hostWarnings(ctx, snap)
	return result, nil
}

// reportedAs says what kind of call this is, to the package that turns waits into a result.
func (s *snapshot[B]) reportedAs() wait.Call {
	want := s.goal.traffic
	isAtRest := want != nil && !s.promoting && want.Aborts(router.Traffic{Stable: want.Stable})
	return wait.Call{Finalize: s.goal.mode != modeApply, AtRest: isAtRest, MissingHint: s.config.MissingHint}
}
