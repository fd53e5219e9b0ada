package kubeharness

import (
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/routertest"
)

// What the user does to a mesh.

func services() kube.Kind { return kube.WorkloadKinds()[0] }

func (m *mesh) api(kind kube.Kind) dynamic.ResourceInterface {
	return m.client.Resource(kind.GroupVersionResource()).Namespace(m.namespace)
}

func (m *mesh) create(kind kube.Kind, name string, spec tree) error {
	clear(m.listed)
	_, err := m.api(kind).Create(m.ctx, &unstructured.Unstructured{Object: tree{
		"apiVersion": kind.GroupVersion().String(), "kind": kind.Kind, "spec": spec,
		"metadata": tree{"name": name, "labels": tree{"team": "shop"}, "annotations": tree{"acme.io/note": "the user's"}},
	}}, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
	return err
}

func (m *mesh) update(kind kube.Kind, object *unstructured.Unstructured) error {
	clear(m.listed)
	_, err := m.api(kind).Update(m.ctx, object, metav1.UpdateOptions{FieldValidation: metav1.FieldValidationStrict})
	return err
}

func (m *mesh) deploy() error {
	selectors := map[string]tree{"web": {"app": "web"}}
	for _, version := range []string{"v1", "v2", "v3"} {
		selectors[version] = tree{"app": "web", "version": version}
		if err := m.setReady(version, true); err != nil {
			return err
		}
	}
	ports := []any{tree{"name": "http", "port": int64(80), "targetPort": int64(8080)}}
	for i := range m.morePorts {
		ports = append(ports, tree{"name": fmt.Sprint("http-", i), "port": int64(81 + i), "targetPort": int64(8080)})
	}
	for name, selector := range selectors {
		spec := tree{"selector": selector, "ports": ports}
		if err := m.create(services(), name, spec); err != nil {
			return err
		}
	}
	return m.cluster.AwaitEndpoints(m.ctx, m.namespace)
}

func (m *mesh) setReady(version string, ready bool) error {
	pods := 0
	if ready {
		pods = 1
	}
	return m.cluster.SetPods(m.ctx, m.namespace, version, map[string]string{"app": "web", "version": version}, pods)
}

func (m *mesh) addRoute(route routertest.Route) error {
	added := []any{jsontree.With(m.route(route), route.Timeout.String(), m.timeout...)}
	object, err := m.api(m.kinds[0]).Get(m.ctx, routeObject, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return m.create(m.kinds[0], routeObject, jsontree.With(m.spec, added, m.section))
	} else if err != nil {
		return err
	}
	object.Object = jsontree.With(object.Object, append(added, jsontree.List(object.Object, "spec", m.section)...), "spec", m.section)
	object.Object = jsontree.With(object.Object, "added", "metadata", "annotations", "acme.io/"+route.Name)
	return m.update(m.kinds[0], object)
}

func (m *mesh) setTimeout(route string, timeout time.Duration) error {
	object, err := m.api(m.kinds[0]).Get(m.ctx, routeObject, metav1.GetOptions{})
	if err != nil {
		return err
	}
	routes := jsontree.List(object.Object, "spec", m.section)
	at := slices.IndexFunc(routes, func(item any) bool { return jsontree.String(item, "name") == route })
	if at < 0 {
		return fmt.Errorf("route %s is gone", route)
	}
	routes[at] = jsontree.With(jsontree.Map(routes[at]), timeout.String(), m.timeout...)
	return m.update(m.kinds[0], object)
}

func (m *mesh) attachPolicy(route string) error {
	m.guarded = route
	return m.cluster.Apply(m.ctx, strings.NewReplacer("$NS", m.namespace, "$ROUTE", route).Replace(m.policy))
}

func (m *mesh) editRecords(edit func(string) string) error {
	return m.each(append([]kube.Kind{services()}, m.kinds...), func(kind kube.Kind, object *unstructured.Unstructured) error {
		annotations := object.GetAnnotations()
		for key, value := range annotations {
			if strings.HasPrefix(key, ownership.KeyPrefix) {
				annotations[key] = edit(value)
			}
		}
		object.SetAnnotations(annotations)
		return m.update(kind, object)
	})
}

func (m *mesh) addElsewhere(feature router.Feature) (router.Backend, error) {
	if feature == router.OtherKinds {
		return m.otherKind, m.cluster.Apply(m.ctx, strings.ReplaceAll(m.otherObject, "$NS", m.namespace))
	}
	b := router.Backend{Service: "next", Namespace: m.namespace + "-next"}
	const service = "{apiVersion: v1, kind: Service, metadata: {name: next, namespace: $NS-next}, spec: {selector: {app: next}, ports: [{port: 80}]}}\n---\n"
	if err := m.cluster.Apply(m.ctx, strings.ReplaceAll(service+m.grant, "$NS", m.namespace)); err != nil {
		return b, err
	}
	return b, m.cluster.SetPods(m.ctx, b.Namespace, "next", map[string]string{"app": "next"}, 1)
}

func (m *mesh) annotate(service string, annotations map[string]string) error {
	object, err := m.api(services()).Get(m.ctx, service, metav1.GetOptions{})
	if err != nil {
		return err
	}
	object.SetAnnotations(annotations)
	return m.update(services(), object)
}
