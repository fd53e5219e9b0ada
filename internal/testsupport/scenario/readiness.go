package scenario

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/trafficshift/trafficshift/router"
)

func readinessScenarios() []func(*World, Mesh) {
	return []func(*World, Mesh){
		trafficWaitsForPods, onlyTheGainingSideIsAsked, abortWaitsForStable, abortKeepsAMatchWhileStableIsEmpty,
		anEmptiedShareIsDivertedAndReturns, divertingCanBeTurnedOff, anUnseenBackendKeepsItsShare, aFailedCheckIsNotEmpty,
		aReadinessMayAskForCapacity, forceSkipsTheGuard, externalNamesDoNotBlock, doneMeansSafeToScaleDown,
		finalizeWaitsForTheOriginal, finalizeNeverHangsWhereNothingServes, anEmptiedCanaryLosesItsMatchAndMirror,
	}
}

func trafficWaitsForPods(w *World, m Mesh) {
	plain(w, m, "web")
	w.Scale("v2", 0)
	want := Hosts(10, toCanary())
	want.Canaries[0].Mirror = &router.Mirror{Percent: 5}
	result := w.Try(w.Router(m), want, router.ReasonNotReady)
	w.Check(result.Backend.Service == "web-canary" && !result.Settled, "got %+v", result)
	w.Expect("v1=100", Get("/"), marked("/"))
	w.Check(len(w.Route("web", Get("/")).Mirrors) == 0, "an empty backend gets a mirror")
	w.Scale("v2", 1)
	w.Shift(w.Router(m), want)
	w.Expect("v1=90 v2=10")
}

func onlyTheGainingSideIsAsked(w *World, m Mesh) {
	plain(w, m, "web")
	w.Scale("v1", 0)
	w.Shift(w.Router(m), Hosts(100))
	w.Expect("v2=100")
}

func abortWaitsForStable(w *World, m Mesh) {
	plain(w, m, "web")
	w.Shift(w.Router(m), Hosts(100))
	w.Scale("v1", 0)
	for _, abort := range []router.Traffic{Hosts(0), only("web")} {
		w.Try(w.Router(m), abort, router.ReasonNotReady)
		w.Expect("v2=100")
	}
	w.Scale("v1", 1)
	w.Shift(w.Router(m), only("web"))
	w.Expect("v1=100")
}

func abortKeepsAMatchWhileStableIsEmpty(w *World, m Mesh) {
	plain(w, m, "web")
	w.Shift(w.Router(m), Hosts(0, toCanary()))
	w.Scale("v1", 0)
	w.Try(w.Router(m), only("web"), router.ReasonNotReady)
	w.Expect("v2=100", marked("/"))
	w.Scale("v1", 1)
	w.Shift(w.Router(m), only("web"))
	w.Expect("v1=100", marked("/"))
}

func anEmptiedShareIsDivertedAndReturns(w *World, m Mesh) {
	plain(w, m, "web")
	w.Shift(w.Router(m), Hosts(30))
	w.Scale("v2", 0)
	result := w.Try(w.Router(m), Hosts(30), router.ReasonDiverted)
	w.Check(result.Settled && !result.Done && result.Backend.Service == "web-canary", "got %+v", result)
	w.Expect("v1=100")
	w.Scale("v2", 1)
	w.Restart()
	result, err := w.Router(m).Apply(w.Context(), Hosts(30))
	w.Check(err == nil && result.Reason == router.ReasonSettling, "got %+v, %v", result, err)
	w.Expect("v1=100")
	w.Shift(w.Router(m), Hosts(30))
	w.Expect("v1=70 v2=30")
}

func divertingCanBeTurnedOff(w *World, m Mesh) {
	plain(w, m, "web")
	r := w.Router(m, func(s *Setup) { s.Settings.NoDivert = true })
	w.Shift(r, Hosts(30))
	w.Scale("v2", 0)
	w.Try(r, Hosts(30), router.ReasonEmptied)
	w.Expect("none=30 v1=70")
}

func anUnseenBackendKeepsItsShare(w *World, m Mesh) {
	plain(w, m, "web")
	w.Scale("v1", 0)
	w.Try(w.Router(m), Hosts(30), router.ReasonUnserved)
	w.Expect("none=70 v2=30")
}

func readiness(check router.ReadinessFunc) func(*Setup) {
	return func(s *Setup) { s.Settings.Readiness = check }
}

func aFailedCheckIsNotEmpty(w *World, m Mesh) {
	plain(w, m, "web")
	w.Shift(w.Router(m), Hosts(30))
	cause := errors.New("the check failed")
	r := w.Router(m, readiness(func(context.Context, router.Probe) (router.Health, error) { return router.Empty, cause }))
	w.Refuses(r, Hosts(30), cause)
}

func aReadinessMayAskForCapacity(w *World, m Mesh) {
	plain(w, m, "web")
	r := w.Router(m, readiness(func(_ context.Context, probe router.Probe) (router.Health, error) {
		if probe.Backend.Service == "web-canary" && probe.Percent > 20 {
			return router.Limited, nil
		}
		return router.Ready, nil
	}))
	w.Shift(r, Hosts(20))
	w.Try(r, Hosts(50), router.ReasonNotReady)
	w.Expect("v1=80 v2=20")
}

func forceSkipsTheGuard(w *World, m Mesh) {
	plain(w, m, "shared")
	w.Unwatch()
	w.Scale("v2", 0)
	result, err := w.Router(m).Apply(w.Context(), Clones("v1", "v2", 10), router.Force())
	w.Check(err == nil && result.Done, "got %+v, %v", result, err)
	w.Expect("none=10 v1=90")
	result, err = w.Router(m).Finalize(w.Context(), router.Force())
	w.Check(err == nil && result.Done && w.Get("Service", "shared-canary") == nil, "got %+v, %v", result, err)
}

func externalNamesDoNotBlock(w *World, m Mesh) {
	plain(w, m, "web")
	w.Unwatch()
	w.Create("{apiVersion: v1, kind: Service, metadata: {name: far, namespace: $NS}, spec: {type: ExternalName, externalName: far.example}}")
	want := Hosts(10)
	want.Canaries[0].Service = "far"
	w.Shift(w.Router(m), want)
	w.Check(w.Route("web", Get("/")).Destinations[1].Service == "far", "got\n%s", w.Snapshot())
}

func doneMeansSafeToScaleDown(w *World, m Mesh) {
	plain(w, m, "web")
	w.Shift(w.Router(m), Hosts(50))
	for _, left := range []time.Duration{5 * time.Second, 2 * time.Second} {
		w.Restart()
		result, err := w.Router(m).Apply(w.Context(), Hosts(100))
		w.Check(err == nil && result.Reason == router.ReasonDraining && result.RequeueAfter == left, "got %+v, %v", result, err)
		w.Advance(3 * time.Second)
	}
	result, err := w.Router(m).Apply(w.Context(), Hosts(100))
	w.Check(err == nil && result.Done && len(result.Changes) == 0, "got %+v, %v", result, err)
}

func finalizeWaitsForTheOriginal(w *World, m Mesh) {
	before := plain(w, m, "web")
	w.Shift(w.Router(m), Hosts(100))
	w.Scale("v1", 0)
	result := w.Run(func() (router.Result, error) { return w.Router(m).Finalize(w.Context()) })
	w.Check(!result.Done && result.Backend.Service == "web" && strings.Contains(result.Message, "Keep"), "got %+v", result)
	w.Expect("v2=100")
	w.Scale("v1", 1)
	w.Restores(w.Router(m), before)
}

func finalizeNeverHangsWhereNothingServes(w *World, m Mesh) {
	before := plain(w, m, "shared")
	w.Shift(w.Router(m), Clones("v1", "v2", 50, toCanary()))
	for _, version := range []string{"v1", "v2", "old"} {
		w.Scale(version, 0)
	}
	w.Restores(w.Router(m), before)

	plain(w, m, "web")
	w.Try(w.Router(m), Hosts(50), router.ReasonNotReady)
	w.Delete("Service", "web")
	w.Delete("Service", "web-canary")
	result, err := w.Router(m).Finalize(w.Context())
	w.Check(err == nil && result.Done, "got %+v, %v", result, err)
	w.Delete(m.Kind, "web")
	result, err = w.Router(m).Finalize(w.Context())
	w.Check(err == nil && result.Done, "got %+v, %v", result, err)
}

func anEmptiedCanaryLosesItsMatchAndMirror(w *World, m Mesh) {
	plain(w, m, "web")
	want := Hosts(0, toCanary())
	want.Canaries[0].Mirror = &router.Mirror{Percent: 5}
	w.Shift(w.Router(m), want)
	w.Scale("v2", 0)
	w.Try(w.Router(m), want, router.ReasonDiverted)
	w.Expect("v1=100", marked("/"))
	w.Check(len(w.Route("web", Get("/")).Mirrors) == 0, "the mirror stays")
	w.Scale("v2", 1)
	w.Shift(w.Router(m), want)
	w.Expect("v2=100", marked("/"))
}
