package main

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/argoproj/argo-rollouts/pkg/apis/rollouts/v1alpha1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"

	"github.com/trafficshift/trafficshift/jsontree"
)

// rollouts reads Rollouts, from an informer where that can be trusted.
type rollouts struct {
	options
	client   dynamic.NamespaceableResourceInterface
	informer cache.SharedIndexInformer
}

// watchRollouts calls changed for each Rollout that uses the plugin, or has stopped using it.
func watchRollouts(ctx context.Context, client dynamic.Interface, o options, changed func(cache.ObjectName)) (*rollouts, error) {
	informer := dynamicinformer.NewFilteredDynamicInformer(client, v1alpha1.RolloutGVR, o.namespace, 0, nil, nil).Informer()
	enqueue := func(item any) {
		if key, err := cache.DeletionHandlingObjectToName(item); err == nil {
			changed(key)
		}
	}
	_, err := informer.AddEventHandler(cache.FilteringResourceEventHandler{ // One that stops passing the filter counts as deleted.
		FilterFunc: func(item any) bool {
			object, isWhole := item.(*unstructured.Unstructured)
			if !isWhole {
				return true
			}
			rollout, err := decodeRollout(object)
			return err == nil && o.isOurs(rollout)
		},
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: enqueue, DeleteFunc: enqueue, UpdateFunc: func(_, after any) { enqueue(after) }},
	})
	go informer.RunWithContext(ctx)
	return &rollouts{o, client.Resource(v1alpha1.RolloutGVR), informer}, err
}

func (o options) isOurs(rollout *v1alpha1.Rollout) bool {
	return usesPlugin(rollout, o.name) && rollout.Labels[v1alpha1.LabelKeyControllerInstanceID] == o.instanceID
}

// decodeRollout leaves out the pod template, which is most of a Rollout and may be one that Argo refuses.
func decodeRollout(object *unstructured.Unstructured) (*v1alpha1.Rollout, error) {
	data, err := json.Marshal(jsontree.With(jsontree.With(object.Object, nil, "spec", "template"), nil, "metadata", "managedFields"))
	if err != nil {
		return nil, err
	}
	rollout := &v1alpha1.Rollout{}
	return rollout, json.Unmarshal(data, rollout)
}

// cached returns nil unless the informer has the Rollout as one that the plugin serves.
func (r *rollouts) cached(key cache.ObjectName) *v1alpha1.Rollout {
	item, _, _ := r.informer.GetStore().GetByKey(key.String()) // The item is nil if there is none.
	object, found := item.(*unstructured.Unstructured)
	if !found {
		return nil
	}
	rollout, err := decodeRollout(object)
	if err != nil || !r.isOurs(rollout) || rollout.DeletionTimestamp != nil {
		return nil
	}
	return rollout
}

// get returns nil if there is no such Rollout. Any answer that would lead to a cleanup is the API server's.
func (r *rollouts) get(ctx context.Context, key cache.ObjectName) (*v1alpha1.Rollout, error) {
	if rollout := r.cached(key); rollout != nil {
		return rollout, nil
	}
	return r.fetch(ctx, key)
}

func (r *rollouts) fetch(ctx context.Context, key cache.ObjectName) (*v1alpha1.Rollout, error) {
	object, err := r.client.Namespace(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return decodeRollout(object)
}

// withStoredSpec returns a Rollout that Argo has sent, with its spec as the cluster has it. Argo's calls are encoded
// with gob, which turns a pointer to 0 into nil, so a mirror's percentage of 0 would become the default of 100.
func (c *controller) withStoredSpec(ctx context.Context, sent *v1alpha1.Rollout) (_ *v1alpha1.Rollout, err error) {
	stored := c.rollouts.cached(keyOf(sent))
	if stored == nil || stored.UID != sent.UID || stored.Generation < sent.Generation {
		if stored, err = c.rollouts.fetch(ctx, keyOf(sent)); err != nil {
			return nil, err
		}
	}
	if stored == nil || stored.UID != sent.UID {
		return nil, errors.New("the Rollout has been deleted")
	}
	stored.ResourceVersion, stored.Status = sent.ResourceVersion, sent.Status
	return stored, nil
}

// service reads from the API server, since Argo has often written the Service a moment ago.
func (c *controller) service(ctx context.Context, namespace, name string) (*unstructured.Unstructured, error) {
	return c.client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "services"}).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
}
