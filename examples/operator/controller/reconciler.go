package controller

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trafficshift/trafficshift/ctrlkit"
	"github.com/trafficshift/trafficshift/examples/operator/api/v1alpha1"
	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

// Finalizer keeps a Rollout until its routes are handed back.
const Finalizer = "example.trafficshift.dev/traffic"

type reconciler struct {
	client   client.Client
	events   events.EventRecorder
	reporter *ctrlkit.Reporter
	options  Options
	// clusters has the operator's own under "".
	clusters map[string]*kube.Cluster
}

// Reconcile implements reconcile.Reconciler.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	stored := &v1alpha1.Rollout{}
	if err := r.client.Get(ctx, request.NamespacedName, stored); err != nil {
		if apierrors.IsNotFound(err) {
			r.reporter.Forget(request.NamespacedName)
		}
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	rollout, deleting := stored.DeepCopy(), stored.DeletionTimestamp != nil

	traffic, err := r.routerFor(rollout)
	var result router.Result
	var pause time.Duration
	switch {
	case deleting && !controllerutil.ContainsFinalizer(rollout, Finalizer):
		return reconcile.Result{}, nil
	case err != nil:
	case deleting:
		var opts []router.Option
		if rollout.Spec.KeepRouting {
			opts = append(opts, router.Keep())
		}
		if result, err = traffic.Finalize(ctx, opts...); err == nil && result.Done {
			controllerutil.RemoveFinalizer(rollout, Finalizer)
			return reconcile.Result{}, r.saveFinalizers(ctx, stored, rollout)
		}
	case controllerutil.AddFinalizer(rollout, Finalizer):
		return reconcile.Result{}, r.saveFinalizers(ctx, stored, rollout) // the write wakes us again
	default:
		if result, err = traffic.Apply(ctx, decide(rollout)); err == nil {
			pause = advance(rollout, result, time.Now())
		}
	}

	meta.SetStatusCondition(&rollout.Status.Conditions, ctrlkit.Condition(v1alpha1.TrafficReady, rollout.Generation, result, err))
	result.RequeueAfter = max(result.RequeueAfter, pause)
	return ctrlkit.Requeue(result, errors.Join(err, r.saveStatus(ctx, stored, rollout)))
}

// routerFor does no I/O.
func (r *reconciler) routerFor(rollout *v1alpha1.Rollout) (router.Router, error) {
	cluster, ok := r.clusters[rollout.Spec.Cluster]
	if !ok {
		return nil, &router.Error{Kind: router.ErrInvalid, Field: "spec.cluster", Message: fmt.Sprintf("the operator has no remote named %q", rollout.Spec.Cluster)}
	}
	owner := ownership.OwnerOf(rollout, v1alpha1.GroupVersion.String(), v1alpha1.Kind)
	owner.Installation = r.options.Installation
	settings := router.Settings{Settle: r.options.Settle, Observer: r.reporter.Observer(rollout)}
	if rollout.Spec.Provider == v1alpha1.GatewayAPI {
		return gatewayapi.New(cluster, gatewayapi.Config{Owner: owner, Namespace: rollout.Namespace, Settings: settings,
			Routes: []gatewayapi.Route{{Kind: "HTTPRoute", Name: rollout.Spec.Route}}})
	}
	return istio.New(cluster, istio.Config{Owner: owner, Namespace: rollout.Namespace, Settings: settings,
		VirtualServices: []istio.VirtualService{{Name: rollout.Spec.Route}}})
}

func (r *reconciler) saveFinalizers(ctx context.Context, stored, rollout *v1alpha1.Rollout) error {
	return ignoreStale(r.client.Patch(ctx, rollout, client.MergeFromWithOptions(stored, client.MergeFromWithOptimisticLock{})))
}

func (r *reconciler) saveStatus(ctx context.Context, stored, rollout *v1alpha1.Rollout) error {
	if equality.Semantic.DeepEqual(stored.Status, rollout.Status) {
		return nil
	}
	if err := r.client.Status().Update(ctx, rollout); err != nil {
		return ignoreStale(err)
	}
	if phase := rollout.Status.Phase; phase != stored.Status.Phase {
		r.events.Eventf(rollout, nil, corev1.EventTypeNormal, string(phase), "Reconcile", "Revision %s is %s", rollout.Spec.Revision, phase)
	}
	return nil
}

// ignoreStale drops the error of a write to an outdated Rollout, whose newer version will wake us.
func ignoreStale(err error) error {
	if apierrors.IsConflict(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}
