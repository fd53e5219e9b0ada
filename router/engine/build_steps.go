package engine

import (
	"slices"

	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/safety"
	"github.com/trafficshift/trafficshift/internal/wait"
	"github.com/trafficshift/trafficshift/router"
)

// A proxy that reports no status can only be given time. This file decides when that time begins.

// stepStart returns when the routes that next describes came into effect, or 0 if there is nothing to wait for.
func stepStart[B any](snap *snapshot[B], decided decisions[B], o *routeObject[B], rewrite safety.Rewrite, next *record.Record) int64 {
	nothingToSave := !o.configured() && decided.guard.States.Outage()
	// A companion that acts alone and has yet to be written looks like drift, and has a time of its own.
	mendsDrift := rewrite.Drifted && !snap.view.Wrote(o.ref) && !snap.config.CompanionsActAlone()
	switch {
	case !snap.config.TimesSteps() || nothingToSave:
		return 0
	case mendsDrift || !sameEffect(rewrite.Recorded, next) || snap.timer.IsAhead(rewrite.Recorded.Changed):
		return settlingStart(snap.timer)
	}
	return rewrite.Recorded.Changed
}

// sameEffect reports whether two records describe routes that treat requests alike. Content cannot say
// so, since a webhook may change it on every write.
func sameEffect(a, b *record.Record) bool {
	edited := func(r *record.Record) []record.Route {
		return slices.DeleteFunc(slices.Clone(r.Routes), func(route record.Route) bool { return route.Total == 0 && !route.Omits })
	}
	features := func(r *record.Record) (t router.Traffic) {
		if t.Canaries = r.CanariesInEffect(); r.Asked != nil {
			t.Sticky = r.Asked.Sticky
		}
		return t
	}
	sameCopies := a.Copies == b.Copies && (a.Copies == 0 || features(a).Equal(features(b)))
	return sameCopies && slices.EqualFunc(edited(a), edited(b), record.Route.SameWeights)
}

func stepWaits(next *record.Record, timer wait.Timer) []wait.Wait {
	if remaining := timer.Remaining(next.Changed); remaining > 0 {
		return []wait.Wait{wait.For(router.ReasonSettling, router.Backend{}, "Waiting for proxies to apply the change to %s.", next.Object).Lasting(remaining)}
	}
	return nil
}
