package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/kubetest"
	"github.com/trafficshift/trafficshift/router"
)

// stage is the cluster that the rollout runs on, and what stands in for its workloads.
type stage struct {
	cluster *kube.Cluster
	client  dynamic.Interface
	// memory is nil for a real cluster.
	memory *kubetest.Server
	// existing is set when the routes were on a real cluster already, so its pods are real too.
	existing bool
	created  []object
	// ready holds the revisions whose pods we pretend to have started.
	ready   []map[string]string
	skipped time.Duration
}

func newStage(ctx context.Context, o options, objects []object, out io.Writer) (*stage, error) {
	s := new(stage)
	if o.kubeconfig != "" {
		config, err := clientcmd.BuildConfigFromFlags("", o.kubeconfig)
		if err == nil {
			config.QPS = -1
			err = s.connect(config)
		}
		for _, object := range objects {
			if err == nil && object.isRoute() && !s.existing {
				s.existing, err = s.has(ctx, object)
			}
		}
		switch {
		case err != nil:
			return nil, err
		case s.existing:
			_, _ = fmt.Fprintf(out, "Running on the cluster at %s, with its own routes and pods.\n", config.Host)
		case o.dryRun:
			_, _ = fmt.Fprintln(out, "The cluster does not have these routes, and a dry run creates nothing.")
			o.kubeconfig = ""
		default:
			_, _ = fmt.Fprintf(out, "Running on the cluster at %s. No pods are started: their readiness is pretended.\n", config.Host)
		}
	}
	if o.kubeconfig == "" {
		_, _ = fmt.Fprintln(out, "Running on an in-memory cluster, with made-up pods and a clock that skips the waits.")
		s.memory = kubetest.New()
		s.memory.SetGateway(func(*unstructured.Unstructured) []metav1.Condition {
			return []metav1.Condition{{Type: "Accepted", Status: "True"}, {Type: "ResolvedRefs", Status: "True"}}
		})
		if err := s.connect(s.memory.Config()); err != nil {
			return nil, err
		}
	}
	for _, object := range objects {
		if s.existing && o.dryRun {
			break
		}
		if err := s.create(ctx, object); err != nil {
			return s, err
		}
	}
	return s, nil
}

func (s *stage) connect(config *rest.Config) (err error) {
	if s.cluster, err = kube.Connect(config); err == nil {
		s.client, err = dynamic.NewForConfig(config)
	}
	return err
}

func (s *stage) resource(o object) dynamic.ResourceInterface {
	return s.client.Resource(o.kind.GroupVersionResource()).Namespace(o.GetNamespace())
}

func (s *stage) has(ctx context.Context, o object) (bool, error) {
	_, err := s.resource(o).Get(ctx, o.GetName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

func coreObject(kind, resource, namespace, name string) object {
	o := object{new(unstructured.Unstructured), kube.Kind{GroupVersionKind: schema.GroupVersionKind{Version: "v1", Kind: kind}, Resource: resource}}
	o.SetGroupVersionKind(o.kind.GroupVersionKind)
	o.SetNamespace(namespace)
	o.SetName(name)
	return o
}

// create leaves an object that exists as it is.
func (s *stage) create(ctx context.Context, o object) error {
	if has, err := s.has(ctx, o); has || err != nil {
		return err
	}
	if o.GetNamespace() != "" {
		if err := s.create(ctx, coreObject("Namespace", "namespaces", "", o.GetNamespace())); err != nil {
			return err
		}
	}
	if err := s.store(ctx, o); apierrors.IsNotFound(err) {
		return fmt.Errorf("the cluster lacks the CRD of %s: %w", o, err)
	} else if err != nil {
		return fmt.Errorf("cannot create %s: %w", o, err)
	}
	// A namespace is left: deleting it would take whatever others have put there since.
	if o.GetNamespace() != "" {
		s.created = append(s.created, o)
	}
	return nil
}

func (s *stage) store(ctx context.Context, o object) error {
	if s.memory == nil {
		_, err := s.resource(o).Create(ctx, o.Unstructured, metav1.CreateOptions{})
		return err
	}
	manifest, err := o.MarshalJSON()
	if err != nil {
		return err
	}
	return s.memory.Apply(string(manifest)) // That installs its kind, if need be.
}

func (s *stage) clear(ctx context.Context) (err error) {
	for _, o := range slices.Backward(s.created) {
		err = errors.Join(err, s.resource(o).Delete(ctx, o.GetName(), metav1.DeleteOptions{}))
	}
	return err
}

// selector returns a Service's. It makes up a Service that the manifests only refer to.
func (s *stage) selector(ctx context.Context, namespace, name string, ports []any) (map[string]string, error) {
	service := coreObject("Service", "services", namespace, name)
	service.Object["spec"] = map[string]any{"selector": map[string]any{"app": name}, "ports": ports}
	if !s.existing {
		if err := s.create(ctx, service); err != nil {
			return nil, err
		}
	}
	live, err := s.resource(service).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	selector, _, err := unstructured.NestedStringMap(live.Object, "spec", "selector")
	return selector, err
}

// start makes a revision's pods ready, unless they are real.
func (s *stage) start(namespace string, selector, revision map[string]string) error {
	if s.ready = append(s.ready, revision); s.memory == nil {
		return nil
	}
	return s.memory.SetPods(namespace, fmt.Sprint("pods", len(s.ready)), labels.Merge(selector, revision), 2)
}

func (s *stage) settings(settle time.Duration) router.Settings {
	settings := router.Settings{Name: "canary-example", Settle: settle, Clock: s}
	if s.memory == nil && !s.existing {
		settings.Readiness = router.ReadinessFunc(func(_ context.Context, probe router.Probe) (router.Health, error) {
			if revision := probe.Backend.Revision; len(revision) > 0 && !slices.ContainsFunc(s.ready, func(r map[string]string) bool { return maps.Equal(r, revision) }) {
				return router.Empty, nil
			}
			return router.Ready, nil
		})
	}
	return settings
}

// Now is the routers' clock.
func (s *stage) Now() time.Time { return time.Now().Add(s.skipped) }

func (s *stage) wait(ctx context.Context, d time.Duration) error {
	if s.memory != nil {
		s.skipped += d
		return ctx.Err()
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
