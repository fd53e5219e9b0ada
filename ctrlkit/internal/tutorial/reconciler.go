package main

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trafficshift/trafficshift/ctrlkit"
	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
)

const finalizer = "example.com/traffic"

type reconciler struct {
	client   client.Client
	cluster  *kube.Cluster
	reporter *ctrlkit.Reporter // nil reports nothing
	clock    router.Clock      // nil is the system's
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	split := &Split{}
	if err := r.client.Get(ctx, request.NamespacedName, split); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	deleting := split.DeletionTimestamp != nil
	if !deleting && controllerutil.AddFinalizer(split, finalizer) {
		if err := r.client.Update(ctx, split); err != nil {
			return reconcile.Result{}, err
		}
	}

	result, err := r.shift(ctx, split)

	if deleting && result.Done {
		controllerutil.RemoveFinalizer(split, finalizer)
		return reconcile.Result{}, client.IgnoreNotFound(r.client.Update(ctx, split))
	}
	if meta.SetStatusCondition(&split.Status.Conditions, ctrlkit.Condition("TrafficReady", split.Generation, result, err)) {
		err = errors.Join(err, r.client.Status().Update(ctx, split))
	}
	return ctrlkit.Requeue(result, err)
}

func (r *reconciler) shift(ctx context.Context, split *Split) (router.Result, error) {
	traffic, err := gatewayapi.New(r.cluster, gatewayapi.Config{
		Owner:     ownership.OwnerOf(split, splitKind.GroupVersion().String(), splitKind.Kind),
		Namespace: split.Namespace,
		Routes:    []gatewayapi.Route{{Kind: "HTTPRoute", Name: split.Spec.Route}},
		Settings:  router.Settings{Clock: r.clock, Observer: r.reporter.Observer(split)},
	})
	if err != nil {
		return router.Result{}, err
	}
	if split.DeletionTimestamp != nil {
		return traffic.Finalize(ctx)
	}
	return traffic.Apply(ctx, router.Traffic{
		Stable:   router.Backend{Service: split.Spec.Stable},
		Canaries: []router.Canary{{Service: split.Spec.Canary, Percent: float64(split.Spec.Percent)}},
	})
}
