package driver_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
	"github.com/trafficshift/trafficshift/router/routertest"
)

// balancer is a router over one route, with a clock, and backends whose health can be set.
type balancer struct {
	*testing.T
	config driver.Config[oneRoute]
	store  *lockedStore
	clock  routertest.Clock
	health map[string]router.Health
}

func newBalancer(t *testing.T) *balancer {
	b := &balancer{T: t, health: map[string]router.Health{"web": router.Ready, "web-canary": router.Ready}}
	b.config, b.store = oneObject(t)
	b.config.Settings.Clock = &b.clock
	b.config.Check = func(_ context.Context, probe router.Probe, _ bool) (router.Health, error) {
		return b.health[probe.Backend.Service], nil
	}
	return b
}

// expect makes one call, checks its reason and the route's weights, and lets the time pass that it asks for.
func (b *balancer) expect(want router.Traffic, reason router.Reason, weights string) router.Result {
	b.Helper()
	r, err := driver.New(b.config)
	if err != nil {
		b.Fatal(err)
	}
	result, err := r.Apply(b.Context(), want)
	var got []string
	for _, target := range b.store.objects[b.config.Objects[0].Ref].Body {
		got = append(got, fmt.Sprint(target.Backend.Service, "=", target.Weight))
	}
	if err != nil || result.Reason != reason || strings.Join(got, " ") != weights {
		b.Fatalf("got %v, %s (%s) and %v; want %s and %s", got, result.Reason, result.Message, err, reason, weights)
	}
	b.clock.Advance(result.RequeueAfter)
	return result
}

func TestABackendIsListedAndConfirmedAheadOfItsTraffic(t *testing.T) {
	b, confirmed := newBalancer(t), false
	b.config.Limits.ListsAhead = true
	b.config.Confirm = func(context.Context, *driver.View[oneRoute], *routeObject) (router.Result, error) {
		return router.Result{Done: confirmed, Reason: router.ReasonPending}, nil
	}
	b.health["web-canary"] = router.Missing
	b.expect(tenPercent(), router.ReasonServiceMissing, "web=100")
	b.health["web-canary"] = router.Ready
	for range 5 {
		b.expect(tenPercent(), router.ReasonPending, "web=100 web-canary=0")
	}
	confirmed = true
	b.expect(tenPercent(), router.ReasonSettling, "web=90 web-canary=10")
	b.expect(tenPercent(), router.ReasonDone, "web=90 web-canary=10")
	b.expect(router.Traffic{Stable: tenPercent().Stable}, router.ReasonSettling, "web=100")
}

func TestAListedBackendSettlesBeforeItGains(t *testing.T) {
	b := newBalancer(t)
	b.config.Limits.ListsAhead = true
	b.clock.Advance(-b.expect(tenPercent(), router.ReasonSettling, "web=100 web-canary=0").RequeueAfter / 2)
	b.expect(tenPercent(), router.ReasonSettling, "web=100 web-canary=0")
	b.expect(tenPercent(), router.ReasonSettling, "web=90 web-canary=10")
}

func TestAFailedConfirmationHoldsNoWriteUp(t *testing.T) {
	b, failure := newBalancer(t), &router.Error{Kind: router.ErrRetry, Message: "the load balancer does not answer"}
	b.expect(tenPercent(), router.ReasonDone, "web=90 web-canary=10")
	b.config.Confirm = func(context.Context, *driver.View[oneRoute], *routeObject) (router.Result, error) {
		return router.Result{}, failure
	}
	r, _ := driver.New(b.config)
	result, err := r.Apply(t.Context(), router.Traffic{Stable: tenPercent().Stable})
	if left := b.store.objects[b.config.Objects[0].Ref].Body; !errors.Is(err, failure) || result.Done || len(left) != 1 {
		t.Errorf("an abort gives %v, and leaves %v", err, left)
	}
}

func TestAStepSettlesWhereNothingReportsOnIt(t *testing.T) {
	b := newBalancer(t)
	b.config.Limits.SettlesSteps = true
	b.expect(router.Traffic{Stable: tenPercent().Stable}, router.ReasonDone, "web=100")
	b.expect(tenPercent(), router.ReasonSettling, "web=90 web-canary=10")
	b.expect(tenPercent(), router.ReasonDone, "web=90 web-canary=10")
}

// needsItsFirst is a dialect whose proxy fails a route whose first target has no pods.
type needsItsFirst struct{ *lockedStore }

func (needsItsFirst) Routes(_ context.Context, _ *driver.View[oneRoute], object *routeObject) ([]driver.Route, error) {
	targets := slices.Clone(object.Body)
	targets[0].Required = true
	return []driver.Route{{Name: "main", Targets: targets}}, nil
}

func TestAStableThatMustKeepItsPodsIsReported(t *testing.T) {
	b, all := newBalancer(t), tenPercent()
	b.config.Dialect, all.Canaries[0].Percent = needsItsFirst{b.store}, 100
	b.expect(all, router.ReasonDraining, "web=0 web-canary=100")
	if result := b.expect(all, router.ReasonStillNeeded, "web=0 web-canary=100"); !result.Done || result.Backend.Service != "web" {
		t.Errorf("got %+v", result)
	}
	b.health["web"] = router.Empty
	b.expect(all, router.ReasonNotReady, "web=0 web-canary=100")
}
