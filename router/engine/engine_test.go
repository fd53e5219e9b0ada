package engine_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
	"github.com/trafficshift/trafficshift/router/engine"
)

// call is one Apply, and what is to come of it.
type call struct {
	before func(*balancer)
	want   router.Traffic
	// outcome is the result's Reason, or the kind of the error.
	outcome, weights string
}

func canaryEmpties(b *balancer) { b.health["next"] = router.Empty }

// judged is a provider whose gateway rejects any weight of 50.
type judged struct{ *balancer }

func (judged) Status(object *routeObject) (router.Result, error) {
	if object.Body[0].Weight == 50 {
		return router.Result{}, &router.Error{Kind: router.ErrRejected, Message: "no halves"}
	}
	return router.Result{Done: true}, nil
}

func TestCalls(t *testing.T) {
	ten := call{nil, canaryAt(10), "Done", "web=90 next=10"}
	abort := router.Traffic{Stable: canaryAt(0).Stable}
	for name, calls := range map[string][]call{
		"an abort drains":               {ten, {nil, abort, "Draining", "web=100"}, {nil, abort, "Done", "web=100"}},
		"an empty canary gains nothing": {{canaryEmpties, canaryAt(10), "NotReady", "web=100"}},
		"an emptied one is diverted": {
			ten, {canaryEmpties, canaryAt(10), "Diverted", "web=100"}, {func(b *balancer) { clear(b.health) }, canaryAt(10), "Settling", "web=100"}, ten,
		},
		"also on the way to 100%":      {ten, {canaryEmpties, canaryAt(100), "Diverted", "web=100"}},
		"also under a refused Traffic": {ten, {canaryEmpties, canaryAt(120), "invalid", "web=100"}},
		"a step settles where it must": {
			{func(b *balancer) { b.proxy.Steps = driver.StepsSettle }, canaryAt(10), "Settling", "web=90 next=10"}, ten,
		},
		"a share that is too fine": {{func(b *balancer) { b.proxy.Weights.PercentStep = 1 }, canaryAt(0.5), "unsupported", "web=100"}},
		"a rejected gain is taken back, and not tried again at once": {
			ten, {nil, canaryAt(50), "rejected", "web=90 next=10"}, {nil, canaryAt(50), "rejected", "web=90 next=10"}, {nil, canaryAt(60), "Done", "web=40 next=60"},
		},
		"a conflict is tried again": {{func(b *balancer) {
			b.admit = func(*routeObject) error { b.admit = nil; return driver.ErrConflict }
		}, canaryAt(10), "Done", "web=90 next=10"}},
		"a write that the server undoes": {ten, {func(b *balancer) {
			b.admit = func(o *routeObject) error { o.Body[1].Weight, o.Altered = 10, true; return nil }
		}, canaryAt(20), "rejected", "web=80 next=10"}},
		"a slow write begins its drain when it lands": {ten, {func(b *balancer) {
			b.admit = func(*routeObject) error { b.admit = nil; b.clock.Advance(time.Minute); return nil }
		}, abort, "Draining", "web=100"}},
		"the record goes first where there are no versions": {
			{func(b *balancer) { b.traits.Unversioned = true }, canaryAt(10), "Done", "web=90 next=10"}, {nil, canaryAt(20), "Done", "web=80 next=20"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBalancer(t, "web")
			for i, c := range calls {
				if c.before != nil {
					c.before(b)
				}
				result, err := b.router(judged{b}).Apply(t.Context(), c.want)
				outcome := string(result.Reason)
				if failure := new(router.Error); errors.As(err, &failure) {
					outcome = failure.Kind.Error()
				}
				if outcome != c.outcome || b.weights() != c.weights {
					t.Fatalf("call %d: got %s (%s%v) and %s, want %s and %s", i, outcome, result.Message, err, b.weights(), c.outcome, c.weights)
				}
				b.clock.Advance(result.RequeueAfter)
			}
		})
	}
}

func TestAFeatureIsRefusedUnlessTheProxyHasIt(t *testing.T) {
	for feature, use := range map[router.Feature]func(*router.Canary){
		router.QueryMatch: func(c *router.Canary) {
			c.Match = []router.Match{{Query: map[string]router.StringMatch{"a": {Exact: "b"}}}}
		},
		router.Mirroring:                          func(c *router.Canary) { c.Mirror = &router.Mirror{Percent: 1} },
		router.Subsets:                            func(c *router.Canary) { c.Service, c.Revision = "web", map[string]string{"a": "b"} },
		router.ServiceEditing:                     func(c *router.Canary) { c.CloneOf, c.Revision = "web", map[string]string{"a": "b"} },
		router.HeaderEditing | router.HostRewrite: func(c *router.Canary) { c.RequestHeaders.Set = map[string]string{"HOST": "a"} },
	} {
		b, want := newBalancer(t, "web"), canaryAt(10)
		want.Stable.Revision = map[string]string{"a": "a"}
		use(&want.Canaries[0])
		lacked := b.router(b).Validate(want)
		b.proxy.Features |= feature
		if had := b.router(b).Validate(want); !errors.Is(lacked, router.ErrUnsupported) || had != nil {
			t.Errorf("without %s it gives %v, and with it %v", feature, lacked, had)
		}
	}
}

// editsInPlace is the provider that many routers have shipped: it changes the live object.
type editsInPlace struct{ *balancer }

func (d editsInPlace) Render(ctx context.Context, view driver.View[oneRoute], object *routeObject, edits []driver.Edit) (oneRoute, error) {
	object.Body[0].Weight = edits[0].Targets[0].Weight
	return d.balancer.Render(ctx, view, object, edits)
}

func TestAProviderThatChangesTheLiveObjectIsRefused(t *testing.T) {
	b := newBalancer(t, "web")
	b.traits.Cached = true
	_, err := b.router(editsInPlace{b}).Apply(t.Context(), canaryAt(10))
	if !errors.Is(err, router.ErrInvalid) || !errors.Is(err, diff.ErrLiveMutated) || b.writes > 0 {
		t.Errorf("got %v after %d writes", err, b.writes)
	}
}

// Two routers that list the same objects in different orders would deadlock if each locked them in its own.
func TestLocksAreTakenInOneOrder(t *testing.T) {
	b := newBalancer(t, "c", "b", "a")
	if result, err := b.router(b).Apply(t.Context(), canaryAt(10)); err != nil || !result.Done || b.writes != 3 || len(b.held) > 0 {
		t.Errorf("got %+v and %v after %d writes, holding %v", result, err, b.writes, b.held)
	}
}

func TestAClaimIsJudgedAbortedAndSweptWithoutItsConfig(t *testing.T) {
	b := newBalancer(t, "web")
	b.config.Owner.Installation = "ours"
	setup := func(ownership.Owner, string) engine.Setup[oneRoute] { return b.setup(b) }
	if _, err := b.router(b).Apply(t.Context(), canaryAt(10)); err != nil {
		t.Fatal(err)
	}
	claims, err := engine.Claims(t.Context(), router.ClaimQuery{}, setup)
	if err != nil || len(claims) != 1 || !claims[0].Result.Done || !claims[0].Observation.Asked.Equal(canaryAt(10)) {
		t.Fatalf("got %+v, %v", claims, err)
	}
	if others := engine.Describe(slices.Collect(maps.Values(b.objects)), nil, router.ClaimQuery{}); len(others) != 1 || !errors.Is(others[0].Err, router.ErrUnsupported) {
		t.Errorf("without its provider it is %+v", others)
	}
	_, more := claims[0].Handle.Apply(t.Context(), canaryAt(20))
	if _, less := claims[0].Handle.Apply(t.Context(), canaryAt(5)); !errors.Is(more, router.ErrUnsupported) || less != nil || b.weights() != "web=95 next=5" {
		t.Errorf("a gain gives %v, and a loss %v and %s", more, less, b.weights())
	}
	gone := func(context.Context, ownership.Owner) (bool, error) { return true, nil }
	swept, err := engine.Sweep(t.Context(), router.Sweep{Installation: "ours", Gone: gone, Settings: router.Settings{Settle: -1}}, setup)
	if err != nil || len(swept) != 1 || !swept[0].Result.Done || b.weights() != "web=100" {
		t.Errorf("a sweep gives %+v and %v, and leaves %s", swept, err, b.weights())
	}
}
