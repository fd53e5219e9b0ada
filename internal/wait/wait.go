// Package wait holds the reasons why a call is not Done, times them, and turns them into a
// router.Result.
package wait

import (
	"fmt"
	"slices"
	"time"

	"github.com/trafficshift/trafficshift/router"
)

// Poll is the RequeueAfter of a wait whose end cannot be foreseen.
const Poll = 2 * time.Second

// Wait is one reason why traffic is not yet as asked.
type Wait struct {
	Reason  router.Reason
	Backend router.Backend
	Message string
	// Remaining is how long it will last, or 0 if that is not known.
	Remaining time.Duration
	// forPods marks a wait that the caller can end, to which Report adds advice on how.
	forPods bool
}

// For returns a wait whose end cannot be foreseen.
func For(reason router.Reason, backend router.Backend, format string, args ...any) Wait {
	return Wait{Reason: reason, Backend: backend, Message: fmt.Sprintf(format, args...)}
}

// Lasting returns w with a known end.
func (w Wait) Lasting(remaining time.Duration) Wait {
	w.Remaining = remaining
	return w
}

// Draining is the wait for proxies to stop using a backend.
func Draining(backend router.Backend, remaining time.Duration) Wait {
	return For(router.ReasonDraining, backend, "Waiting for proxies to stop using %s.", backend).Lasting(remaining)
}

// Settling is the wait for proxies to learn of a backend.
func Settling(backend router.Backend, remaining time.Duration) Wait {
	return For(router.ReasonSettling, backend, "Waiting for proxies to learn of %s.", backend).Lasting(remaining)
}

// Pods is the wait for a backend that cannot take traffic for want of pods.
func Pods(backend router.Backend, health router.Health) Wait {
	var w Wait
	switch health {
	case router.Missing:
		w = For(router.ReasonServiceMissing, backend, "Backend %s does not exist.", backend.Service)
	case router.Limited:
		w = For(router.ReasonNotReady, backend, "Waiting for %s to have the capacity for its share.", backend)
	default:
		w = For(router.ReasonNotReady, backend, "Waiting for %s to have a ready endpoint.", backend)
	}
	w.forPods = true
	return w
}

// urgency orders reasons, so that a Result gives the one that a person could act on. A reason that
// has no place here, such as a provider's own, counts as ReasonPending.
func urgency(reason router.Reason) int {
	rank := slices.Index([]router.Reason{
		"", router.ReasonDone, router.ReasonUnserved, router.ReasonEmptied, router.ReasonDiverted, router.ReasonDraining,
		router.ReasonSettling, router.ReasonPending, router.ReasonNoStatus, router.ReasonNotReady, router.ReasonServiceMissing,
	}, reason)
	if rank < 0 {
		return urgency(router.ReasonPending)
	}
	return rank
}

// Shortest returns what is left of the shortest wait whose end is known, or 0 if there is none.
func Shortest(waits []Wait) (shortest time.Duration) {
	for _, w := range waits {
		if w.Remaining > 0 && (shortest == 0 || w.Remaining < shortest) {
			shortest = w.Remaining
		}
	}
	return shortest
}

// NeedsPolling reports whether a wait with no known end keeps the call from being Done.
func NeedsPolling(waits []Wait) bool {
	return slices.ContainsFunc(waits, func(w Wait) bool {
		return w.Remaining == 0 && urgency(w.Reason) >= urgency(router.ReasonUnserved)
	})
}

// Call is what Report needs to know of the call, to judge it and to word its message.
type Call struct {
	Finalize bool
	// AtRest is set if stable is kept and no canary is to get requests. Nothing could then be gained by
	// waiting for stable's pods, which may have been scaled to zero.
	AtRest bool
	// MissingHint names the setting that would create a missing backend.
	MissingHint string
}

// Report gives the most urgent wait as the reason, and the earliest end as RequeueAfter.
func Report(waits []Wait, call Call) router.Result {
	var worst Wait
	for _, w := range waits {
		if urgency(w.Reason) > urgency(worst.Reason) {
			worst = w
		}
	}
	result := router.Result{
		Done:    urgency(worst.Reason) < urgency(router.ReasonUnserved) || worst.Reason == router.ReasonUnserved && (call.AtRest || call.Finalize),
		Settled: urgency(worst.Reason) <= urgency(router.ReasonDiverted),
		Reason:  worst.Reason, Backend: worst.Backend, Message: worst.Message,
		RequeueAfter: Shortest(waits),
	}
	if !result.Done && NeedsPolling(waits) && (result.RequeueAfter == 0 || result.RequeueAfter > Poll) {
		result.RequeueAfter = Poll
	}
	switch {
	case worst.Reason == "" && call.Finalize:
		result.Reason, result.Message = router.ReasonDone, "Everything is handed back."
	case worst.Reason == "":
		result.Reason, result.Message = router.ReasonDone, "Traffic is as asked."
	case worst.forPods && call.Finalize:
		result.Message += " To leave the routing as it is, pass the option router.Keep."
	case worst.forPods && worst.Reason == router.ReasonServiceMissing && call.MissingHint != "":
		result.Message += " " + call.MissingHint
	}
	return result
}
