package app

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trafficshift/trafficshift/owned"
)

// finalizer holds an App until its objects are gone. No garbage collector sees to those that are remote or shared.
const finalizer = "example.com/objects"

type reconciler struct {
	client client.Client
	setOf  func(*App) (owned.Set, error)
}

func (r *reconciler) Reconcile(ctx context.Context, app *App) (reconcile.Result, error) {
	set, err := r.setOf(app)
	switch {
	case err != nil:
	case app.DeletionTimestamp != nil:
		if _, err = set.Finalize(ctx); err == nil && controllerutil.RemoveFinalizer(app, finalizer) {
			err = r.client.Update(ctx, app)
		}
	case controllerutil.AddFinalizer(app, finalizer):
		err = r.client.Update(ctx, app) // That brings another reconcile.
	default:
		_, err = set.Apply(ctx, app.objects()...)
	}
	return reconcile.Result{}, err
}
