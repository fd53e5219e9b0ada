package keeper_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/keeper"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// The in-memory cluster has no watch, so these tests go by the keeper's timers. test/argo and plugins/kruise have real events.

type world struct {
	*scenario.World
	t *testing.T
}

func newWorld(t *testing.T) world {
	t.Parallel()
	w, mesh := scenario.NewWorld(t, scenario.InMemory(), "shop"), scenario.Meshes()[0]
	w.Create(mesh.Object("web", mesh.Rule("", "", "web")))
	return world{w, t}
}

func (w world) start(config keeper.Config) (_ *keeper.Keeper, stop func()) {
	k, err := keeper.New(w.Config, config)
	w.Must(err)
	ctx, cancel := context.WithCancel(w.Context())
	stopped := make(chan struct{})
	go func() { k.Run(ctx); close(stopped) }()
	return k, func() { cancel(); <-stopped }
}

func (w world) goal(k *keeper.Keeper, percent float64) keeper.Goal {
	r, err := istio.New(k.Cluster(), istio.Config{
		Owner: w.Owner, Namespace: w.Namespace, VirtualServices: []istio.VirtualService{{Name: "web"}}, Settings: router.Settings{Settle: time.Millisecond},
	})
	w.Must(err)
	return keeper.Goal{Owner: w.Owner, Router: r, Traffic: scenario.Hosts(percent), Kinds: istio.Kinds()}
}

func (w world) await(where string) {
	w.t.Helper()
	w.Eventually("requests go to "+where, func() bool { return w.Where(scenario.Get("/")) == where })
}

func TestAWaitEndsAndTheHostIsWoken(t *testing.T) {
	w, isDone := newWorld(t), new(atomic.Bool)
	k, stop := w.start(keeper.Config{Changed: func(_ ownership.Owner, result router.Result, _ error) { isDone.Store(result.Done) }})
	defer stop()
	w.Scale("v2", 0)
	result, err := k.Apply(t.Context(), w.goal(k, 20))
	w.Check(err == nil && result.Reason == router.ReasonNotReady, "got %v, %v", result, err)
	w.Scale("v2", 1)
	w.await("v1=80 v2=20")
	w.Eventually("the host is told", isDone.Load)
}

func TestTheNextProcessGoesOnFromTheRecords(t *testing.T) {
	for _, isGone := range []bool{false, true} {
		t.Run(fmt.Sprint("gone=", isGone), func(t *testing.T) {
			w := newWorld(t)
			before := w.Snapshot()
			k, stop := w.start(keeper.Config{})
			_, err := k.Apply(t.Context(), w.goal(k, 20))
			w.Must(err)
			w.await("v1=80 v2=20")
			stop()
			w.Scale("v2", 0)
			_, stop = w.start(keeper.Config{
				Recover: router.ClaimQuery{Match: func(owner ownership.Owner) bool { return owner == w.Owner }},
				Gone:    func(context.Context, ownership.Owner) (bool, error) { return isGone, nil },
			})
			defer stop()
			w.await("v1=100")
			w.Eventually("only a gone owner's routes are handed back", func() bool { return (w.Snapshot() == before) == isGone })
		})
	}
}

// stuck fails at first, and then answers only when its context ends.
type stuck struct {
	router.Router
	calls   atomic.Int32
	hanging chan struct{}
}

func (s *stuck) Apply(ctx context.Context, _ router.Traffic, _ ...router.Option) (router.Result, error) {
	if s.calls.Add(1) == 2 {
		close(s.hanging)
		<-ctx.Done()
		if !errors.Is(ctx.Err(), context.Canceled) {
			panic("the abort has waited for a step's timeout")
		}
	}
	return router.Result{}, router.ErrRetry
}

func TestAnAbortCutsAStepShort(t *testing.T) {
	w := newWorld(t)
	k, stop := w.start(keeper.Config{})
	defer stop()
	step, hangs := w.goal(k, 20), &stuck{hanging: make(chan struct{})}
	step.Router = hangs
	_, err := k.Apply(t.Context(), step)
	w.Check(errors.Is(err, router.ErrRetry), "got %v", err)
	<-hangs.hanging
	result, err := k.Apply(t.Context(), w.goal(k, 0))
	w.Check(err == nil && result.Done, "got %v, %v", result, err)
}

// Kruise finalizes in every reconcile of a step that has no traffic.
func TestFinalizingNothingWakesNobody(t *testing.T) {
	w, wakes := newWorld(t), new(atomic.Int32)
	k, stop := w.start(keeper.Config{Changed: func(ownership.Owner, router.Result, error) { wakes.Add(1) }})
	goal := w.goal(k, 0)
	goal.Finalize = true
	result, err := k.Apply(t.Context(), goal)
	w.Check(err == nil && result.Done && wakes.Load() == 0, "got %v, %v, and %d wakes", result, err, wakes.Load())
	stop()
	_, err = k.Apply(t.Context(), w.goal(k, 20))
	w.Check(errors.Is(err, router.ErrRetry), "once it has stopped: %v", err)
}

func TestALatePolicyIsNoticedWithoutACall(t *testing.T) {
	w, mesh := newWorld(t), scenario.Meshes()[0]
	w.Create(mesh.Object("web", mesh.Rule("", "", "shared")))
	k, stop := w.start(keeper.Config{})
	defer stop()
	goal := w.goal(k, 0)
	goal.Traffic = scenario.Clones("v1", "v2", 20)
	w.Eventually("the step is done", func() bool {
		result, err := k.Apply(t.Context(), goal)
		return err == nil && result.Done
	})
	w.await("v1=80 v2=20")
	w.Create(scenario.FilterOnShared)
	w.await("v1=100")
}
