// Package kruise takes the place of the traffic routing manager in a fork of Kruise Rollouts v0.6.2. docs/kruise.md says what the fork has to change.
//
// Kruise works in small tasks: pin the stable Service, route, unpin, unroute. A router takes the whole Traffic at once. So each
// task amends the Traffic that was last recorded, and gives it to a keeper, which holds it while Kruise makes no call.
package kruise

import (
	"context"
	"sync/atomic"

	"github.com/openkruise/rollouts/api/v1beta1"
	"github.com/openkruise/rollouts/pkg/trafficrouting"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/trafficshift/trafficshift/keeper"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/routing"
)

// installation is stored in every record, so it must never change.
const installation = "kruise-rollouts"

// Tasks is the type for the fields in which Kruise's controllers hold their manager.
type Tasks interface {
	InitializeTrafficRouting(c *trafficrouting.TrafficRoutingContext) error
	PatchStableService(c *trafficrouting.TrafficRoutingContext) (retry bool, err error)
	DoTrafficRouting(c *trafficrouting.TrafficRoutingContext) (done bool, err error)
	RouteAllTrafficToNewVersion(c *trafficrouting.TrafficRoutingContext) (retry bool, err error)
	RestoreStableService(c *trafficrouting.TrafficRoutingContext) (retry bool, err error)
	RestoreGateway(c *trafficrouting.TrafficRoutingContext) (retry bool, err error)
	RemoveCanaryService(c *trafficrouting.TrafficRoutingContext) (retry bool, err error)
	FinalisingTrafficRouting(c *trafficrouting.TrafficRoutingContext) (done bool, err error)
}

var _, _ Tasks = (*trafficrouting.Manager)(nil), (*Manager)(nil)

// Options configures New. The zero value works.
type Options struct {
	// Spec has the settings that a Rollout has no field for, such as the kind of gateway. Its Routes are ignored.
	Spec  routing.Spec
	Scope routing.Scope
	// Namespace is that of the manager, if it watches only one.
	Namespace string
}

// Manager does Kruise's tasks with a router. A Rollout that no router can express goes to Kruise's own manager.
type Manager struct {
	options Options
	stock   *trafficrouting.Manager
	keeper  *keeper.Keeper
	client  client.Client
	// live reads past the cache.
	live   client.Reader
	events record.EventRecorder
	queue  atomic.Pointer[workqueue.RateLimitingInterface]
}

// New returns a Manager, and adds its keeper to a controller manager, which runs it while it is the leader.
func New(mgr manager.Manager, options Options) (_ *Manager, err error) {
	m := &Manager{
		options: options, stock: trafficrouting.NewTrafficRoutingManager(mgr.GetClient()),
		client: mgr.GetClient(), live: mgr.GetAPIReader(), events: mgr.GetEventRecorderFor("trafficshift"),
	}
	m.keeper, err = keeper.New(mgr.GetConfig(), keeper.Config{
		Namespace: options.Namespace, Scope: options.Scope, Gone: m.hasEnded, Changed: m.changed,
		Recover: router.ClaimQuery{
			Namespace: options.Namespace, Settings: options.Spec.Settings(router.Settings{}),
			Match: func(owner ownership.Owner) bool { return owner.Installation == installation },
		},
	})
	if err != nil {
		return nil, err
	}
	return m, mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		m.keeper.Run(ctx)
		return nil
	}))
}

// Source is for the Watch of the Rollout controller, with any handler. It wakes a Rollout as soon as a task could end.
func (m *Manager) Source() source.Source {
	return source.Func(func(_ context.Context, _ handler.EventHandler, queue workqueue.RateLimitingInterface, _ ...predicate.Predicate) error {
		m.queue.Store(&queue)
		return nil
	})
}

func keyOf(owner ownership.Owner) client.ObjectKey {
	return client.ObjectKey{Namespace: owner.Namespace, Name: owner.Name}
}

// hasEnded notices the endings for which Kruise calls no task, such as a deletion between two revisions.
func (m *Manager) hasEnded(ctx context.Context, owner ownership.Owner) (bool, error) {
	var rollout v1beta1.Rollout
	if err := m.client.Get(ctx, keyOf(owner), &rollout); err != nil {
		return apierrors.IsNotFound(err), client.IgnoreNotFound(err)
	}
	return rollout.Status.Phase == v1beta1.RolloutPhaseHealthy || rollout.Status.Phase == v1beta1.RolloutPhaseDisabled, nil
}

// changed wakes the Rollout, and tells its user what Kruise has no status for.
func (m *Manager) changed(owner ownership.Owner, result router.Result, err error) {
	if queue := m.queue.Load(); queue != nil {
		(*queue).Add(reconcile.Request{NamespacedName: keyOf(owner)})
	}
	about := &corev1.ObjectReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: owner.Namespace, Name: owner.Name, UID: types.UID(owner.UID)}
	for _, drift := range result.Drift {
		m.events.Event(about, corev1.EventTypeWarning, "TrafficDrift", drift.Object.String()+": "+drift.Message)
	}
	isOnlyWaiting := result.Reason == router.ReasonSettling || result.Reason == router.ReasonDraining || result.Reason == router.ReasonPending
	if err != nil {
		m.events.Event(about, corev1.EventTypeWarning, "TrafficRoutingError", routing.Reword(err.Error()))
	} else if !result.Done && !isOnlyWaiting {
		m.events.Event(about, corev1.EventTypeWarning, "Traffic"+string(result.Reason), routing.Reword(result.Message))
	}
}
