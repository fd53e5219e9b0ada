package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/internal/wait"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

// A gateway that rejects a route may drop all of it. So a gain that it rejects is taken back, and not tried
// again at once. This file has all that records and stages need for that.

// The backoff after a rejection doubles each time, from the first to the longest.
const (
	firstBackoff   = 2 * time.Minute
	longestBackoff = time.Hour
)

// maxRejectionText keeps what a gateway said from filling the record.
const maxRejectionText = 300

func trafficDigest(t *router.Traffic) record.Digest {
	text, _ := json.Marshal(t) // A valid Traffic always encodes.
	return record.DigestOf(jsontree.Seed.Text(string(text)))
}

// backoff returns how long a Traffic is not to be tried on the object that has a record, which may be nil.
func backoff(mine *record.Record, want *router.Traffic, timer wait.Timer) time.Duration {
	if mine == nil || mine.Rejected == nil || mine.Rejected.Traffic != trafficDigest(want) || timer.IsAhead(mine.Rejected.Since) {
		return 0
	}
	timer.Landings, timer.Settle = nil, min(firstBackoff<<min(max(mine.Rejected.Count-1, 0), 8), longestBackoff)
	return timer.Remaining(mine.Rejected.Since)
}

// checkBackoff refuses a Traffic that was taken back lately.
func checkBackoff[B any](snap *snapshot[B]) error {
	if g := snap.goal; g.alone != nil || g.force || g.isPlan() {
		return nil
	}
	for _, o := range snap.routeObjects {
		if remaining := backoff(o.claims.Mine, snap.goal.traffic, snap.timer); remaining > 0 && o.configured() {
			return &router.Error{Kind: router.ErrRejected, Object: o.ref, Message: fmt.Sprintf(
				"%s; the step has been taken back, and is tried again in %v", o.claims.Mine.Rejected.Message, remaining.Round(time.Second))}
		}
	}
	return nil
}

// rejectionOf returns what to record if a gateway has rejected our last gain on an object, and otherwise nil.
func (e *engine[B]) rejectionOf(live *driver.Object[B], mine *record.Record, timer wait.Timer) *record.Rejection {
	if e.config.StatusReporter == nil || mine == nil || mine.Gain == nil || mine.Gain.Generation != live.Generation {
		return nil
	}
	_, err := e.config.Status(live)
	var refusal *router.Error
	isTyped := errors.As(err, &refusal)
	if !isTyped || !errors.Is(refusal.Kind, router.ErrRejected) {
		return nil
	}
	message := strings.ToValidUTF8(refusal.Message[:min(len(refusal.Message), maxRejectionText)], "")
	rejection := &record.Rejection{Traffic: trafficDigest(mine.Asked), Since: timer.Start(), Count: 1, Message: message}
	if last := mine.Rejected; last != nil && last.Traffic == rejection.Traffic {
		rejection.Count += last.Count
	}
	return rejection
}

// withGain fills in what the next record of snap.routeObjects[i] says of gains and rejections.
func withGain[B any](snap *snapshot[B], decided decisions[B], i int, recorded, next *record.Record) {
	o, alone := snap.routeObjects[i], snap.goal.alone
	if snap.config.StatusReporter == nil || !o.configured() || o.live == nil || o.live.Generation == 0 {
		return
	}
	if alone != nil || recorded.Rejected != nil && recorded.Rejected.Traffic == trafficDigest(next.Asked) {
		next.Rejected = recorded.Rejected
	}
	if alone != nil && alone.rejection != nil {
		next.Rejected = alone.rejection
		return
	}
	if sameEffect(recorded, next) {
		next.Gain = recorded.Gain
		return
	}
	var before router.Traffic
	switch status, err := snap.config.Status(o.live); {
	case snap.promoting:
		return
	case err == nil && status.Done:
		before = inEffect(snap, o, recorded, func(route int) []int64 {
			return o.managed[route].LiveShares(len(snap.backends.All), snap.backends.Wanted.Limits)
		})
	case recorded.Gain != nil && recorded.Gain.Generation == o.live.Generation:
		before = recorded.Gain.Before
	default:
		return // Nothing is known that the gateway would accept.
	}
	after := inEffect(snap, o, next, func(route int) []int64 { return decided.routings[i].Safe.Routes[route].Shares })
	if !after.Aborts(before) || addsEdits(after, before) {
		next.Gain = &record.Gain{Before: before, Generation: o.live.Generation + 1}
	}
}

// inEffect returns a record's Traffic with each canary at no more than the least share that a route gives it.
func inEffect[B any](snap *snapshot[B], o *routeObject[B], r *record.Record, sharesOf func(route int) []int64) router.Traffic {
	traffic := router.Traffic{Stable: snap.goal.traffic.Stable}
	if r.Asked != nil {
		traffic.Sticky = r.Asked.Sticky
	}
	for _, canary := range r.CanariesInEffect() {
		backend := slices.IndexFunc(snap.backends.All, func(b router.Backend) bool { return snap.backends.Wanted.Limits.SameAddress(b, canary.Backend()) })
		if backend <= 0 {
			continue
		}
		for i, route := range o.managed {
			if route.Selected {
				canary.Percent = min(canary.Percent, float64(sharesOf(i)[backend])/100)
			}
		}
		traffic.Canaries = append(traffic.Canaries, canary)
	}
	return traffic
}
