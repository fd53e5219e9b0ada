package wait_test

import (
	"strings"
	"testing"
	"time"

	"github.com/trafficshift/trafficshift/internal/wait"
	"github.com/trafficshift/trafficshift/router"
)

func TestReport(t *testing.T) {
	web := router.Backend{Service: "web"}
	for name, tc := range map[string]struct {
		waits         []wait.Wait
		call          wait.Call
		reason        router.Reason
		done, settled bool
		requeue       time.Duration
		says          string
	}{
		"nothing to wait for": {reason: router.ReasonDone, done: true, settled: true, says: "as asked"},
		"finalized":           {call: wait.Call{Finalize: true}, reason: router.ReasonDone, done: true, settled: true, says: "handed back"},
		"an unserved backend holds a step up": {
			waits: []wait.Wait{wait.For(router.ReasonUnserved, web, "none")}, reason: router.ReasonUnserved, settled: true, requeue: wait.Poll,
		},
		"an unserved backend holds no abort up": {
			waits: []wait.Wait{wait.For(router.ReasonUnserved, web, "none")}, call: wait.Call{AtRest: true}, reason: router.ReasonUnserved, done: true, settled: true,
		},
		"a diversion is settled, and polled": {
			waits: []wait.Wait{wait.For(router.ReasonDiverted, web, "away")}, reason: router.ReasonDiverted, settled: true, requeue: wait.Poll,
		},
		"the most urgent reason, and the earliest end": {
			waits: []wait.Wait{wait.Draining(web, 3*time.Second), wait.Settling(web, 5*time.Second)}, reason: router.ReasonSettling, requeue: 3 * time.Second,
		},
		"a wait for pods shortens a timed one": {
			waits: []wait.Wait{wait.Settling(web, time.Minute), wait.Pods(web, router.Limited)}, reason: router.ReasonNotReady, requeue: wait.Poll, says: "capacity",
		},
		"a missing Service gets the provider's hint": {
			waits: []wait.Wait{wait.Pods(web, router.Missing)}, call: wait.Call{MissingHint: "Set CloneOf."},
			reason: router.ReasonServiceMissing, requeue: wait.Poll, says: "exist. Set CloneOf.",
		},
		"Finalize names the way around a wait for pods": {
			waits: []wait.Wait{wait.Pods(web, router.Empty)}, call: wait.Call{Finalize: true}, reason: router.ReasonNotReady, requeue: wait.Poll, says: "router.Keep",
		},
	} {
		got := wait.Report(tc.waits, tc.call)
		if got.Reason != tc.reason || got.Done != tc.done || got.Settled != tc.settled || got.RequeueAfter != tc.requeue || !strings.Contains(got.Message, tc.says) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestRemaining(t *testing.T) {
	timer := wait.Timer{Now: 100_000, Settle: 5 * time.Second}
	for since, want := range map[int64]time.Duration{0: 0, 1: 0, 95_000: 0, 98_000: 3 * time.Second, timer.Start(): 5 * time.Second} {
		if got := timer.Remaining(since); got != want {
			t.Errorf("since %d: got %v, want %v", since, got, want)
		}
	}
	if atEpoch := (wait.Timer{Settle: time.Second}); atEpoch.Remaining(atEpoch.Start()) != time.Second {
		t.Error("a period that starts at the epoch must still be waited for")
	}
}
