// Package kubelet runs the Pods that a ReplicaSet creates, as backends of package load. It works under testbed.Isolate.
package kubelet

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trafficshift/trafficshift/test/internal/load"
)

const (
	// nodeName is the testbed's Node.
	nodeName = "testbed"
	// syncInterval is also how long a death goes unnoticed.
	syncInterval = 200 * time.Millisecond
)

// Kubelet runs the Pods of one namespace. The tag of a Pod's image is its version. A Pod that is
// deleted drops its connections at once, with none of the grace that a real one would have.
type Kubelet struct {
	client    client.Client
	namespace string

	mu       sync.Mutex
	backends map[types.UID]*load.Backend
	dead     string
}

// New returns a Kubelet. An empty namespace means all.
func New(c client.Client, namespace string) *Kubelet {
	return &Kubelet{client: c, namespace: namespace, backends: map[types.UID]*load.Backend{}}
}

// Run returns when ctx ends, or at the first error that another try would not cure.
func (k *Kubelet) Run(ctx context.Context) error {
	defer k.stop(func(types.UID, *load.Backend) bool { return true })
	for {
		err := k.sync(ctx)
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(syncInterval):
		}
		if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return err
		}
	}
}

// Crash stops a version's Pods unannounced, and keeps them down until it is called again. With "" all run.
func (k *Kubelet) Crash(version string) {
	k.mu.Lock()
	k.dead = version
	k.mu.Unlock()
	k.stop(func(_ types.UID, backend *load.Backend) bool { return backend.Version == version })
}

// Running counts the Pods of a version that serve.
func (k *Kubelet) Running(version string) (count int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, backend := range k.backends {
		if backend.Version == version {
			count++
		}
	}
	return count
}

func (k *Kubelet) stop(chosen func(types.UID, *load.Backend) bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for uid, backend := range k.backends {
		if chosen(uid, backend) {
			backend.Stop()
			delete(k.backends, uid)
		}
	}
}

func (k *Kubelet) sync(ctx context.Context) error {
	var pods corev1.PodList
	err := k.client.List(ctx, &pods, client.InNamespace(k.namespace))
	for _, pod := range pods.Items {
		switch {
		case pod.DeletionTimestamp != nil:
			k.stop(func(uid types.UID, _ *load.Backend) bool { return uid == pod.UID })
			err = errors.Join(err, k.client.Delete(ctx, &pod, client.GracePeriodSeconds(0)))
		case pod.Spec.NodeName == "":
			binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Name: nodeName}}
			err = errors.Join(err, k.client.SubResource("binding").Create(ctx, &pod, binding))
		default:
			err = errors.Join(err, k.run(ctx, &pod))
		}
	}
	return err
}

// run starts a Pod that should be running, and reports its state.
func (k *Kubelet) run(ctx context.Context, pod *corev1.Pod) (err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	_, version, _ := strings.Cut(pod.Spec.Containers[0].Image, ":")
	if k.backends[pod.UID] == nil && version != k.dead {
		backend, err := load.StartBackend(version)
		if err != nil {
			return err
		}
		k.backends[pod.UID] = backend
	}
	ready, ip := corev1.ConditionFalse, pod.Status.PodIP
	if backend := k.backends[pod.UID]; backend != nil {
		ready, ip = corev1.ConditionTrue, backend.IP
	}
	if ip == "" || ip == pod.Status.PodIP && pod.Status.Conditions[0].Status == ready {
		return nil
	}
	pod.Status.Phase, pod.Status.PodIP, pod.Status.PodIPs = corev1.PodRunning, ip, []corev1.PodIP{{IP: ip}}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: ready, LastTransitionTime: metav1.Now()}}
	return k.client.Status().Update(ctx, pod)
}
