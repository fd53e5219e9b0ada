package kubeharness

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router/routertest"
)

// What the suite sees of a mesh.

// each visits copies of the objects of some kinds.
func (m *mesh) each(kinds []kube.Kind, visit func(kube.Kind, *unstructured.Unstructured) error) error {
	for _, kind := range kinds {
		if m.listed[kind] == nil {
			list, err := m.api(kind).List(m.ctx, metav1.ListOptions{})
			if err != nil {
				return err
			}
			m.listed[kind] = list
		}
		for _, object := range m.listed[kind].Items {
			if err := visit(kind, object.DeepCopy()); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *mesh) reply(r routertest.Request) (reply routertest.Reply, _ error) {
	var outcome meshsim.Outcome
	err := m.each(m.kinds[:1], func(_ kube.Kind, object *unstructured.Unstructured) (err error) {
		outcome, err = m.send(m, object.Object, meshsim.Request{Method: r.Method, Path: r.Path, Headers: r.Headers, Query: r.Query, SourceLabels: r.SourceLabels})
		return err
	})
	if err != nil {
		return reply, err
	}
	reply.Shares, reply.Mirrors = shares(outcome.Destinations), shares(outcome.Mirrors)
	reply.HasPolicy = m.guarded != "" && outcome.Name == m.guarded
	if timeout := jsontree.String(outcome.Route, m.timeout...); timeout != "" {
		reply.Timeout, err = time.ParseDuration(timeout)
	}
	return reply, err
}

func shares(destinations []meshsim.Destination) (all []routertest.Share) {
	for _, d := range destinations {
		all = append(all, routertest.Share{
			Destination: strings.TrimSuffix(d.Service+"/"+d.Subset, "/"), Percent: d.Percent,
			RequestHeaders: d.RequestHeaders, ResponseHeaders: d.ResponseHeaders,
		})
	}
	return all
}

func (m *mesh) destinations() (map[string]string, error) {
	all := map[string]string{}
	err := m.each(append([]kube.Kind{services()}, m.kinds[1:]...), func(kind kube.Kind, object *unstructured.Unstructured) error {
		if kind == services() {
			all[object.GetName()] = jsontree.String(object.Object, "spec", "selector", "version")
		}
		service, _, _ := strings.Cut(jsontree.String(object.Object, "spec", "host"), ".")
		for _, subset := range jsontree.List(object.Object, "spec", "subsets") {
			all[service+"/"+jsontree.String(subset, "name")] = jsontree.String(subset, "labels", "version")
		}
		return nil
	})
	return all, err
}

func (m *mesh) objects() (map[string]string, error) {
	all := map[string]string{}
	err := m.each(append([]kube.Kind{services()}, m.kinds...), func(kind kube.Kind, object *unstructured.Unstructured) error {
		name, spec := kind.Kind+" "+object.GetName(), jsontree.Map(object.Object, "spec")
		// A real collector would take a moment to show this.
		if len(object.GetOwnerReferences()) > 0 {
			return fmt.Errorf("%s refers to an owner that does not exist", name)
		}
		delete(spec, "clusterIP")
		delete(spec, "clusterIPs")
		data, err := json.Marshal(tree{"labels": object.GetLabels(), "annotations": object.GetAnnotations(), "spec": spec})
		// The suite compares the objects of two meshes, whose hosts are named after their namespaces.
		all[name] = strings.ReplaceAll(string(data), m.namespace, "$NS")
		return err
	})
	return all, err
}

func (m *mesh) annotations(service string) (map[string]string, error) {
	object, err := m.api(services()).Get(m.ctx, service, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return object.GetAnnotations(), nil
}
