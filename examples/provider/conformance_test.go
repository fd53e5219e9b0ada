package provider_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/trafficshift/trafficshift/diff"
	"github.com/trafficshift/trafficshift/examples/provider"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/kubetest"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
	"github.com/trafficshift/trafficshift/router/routertest"
)

func TestConformance(t *testing.T) {
	routertest.Run(t, routertest.Harness{
		New:      newMesh,
		Features: router.Weights | router.ServiceEditing,
	})
}

const namespace = "shop"

// mesh has a TraefikService for each of the suite's routes.
type mesh struct {
	server *kubetest.Server
	// ingress stands in for the IngressRoute that leads to them.
	ingress []routertest.Route
}

// emptyMesh has the Services and pods that the suite expects, and no routes.
func emptyMesh(t testing.TB) *mesh {
	m := &mesh{server: kubetest.New()}
	err := m.addService("web", "app: web")
	for _, version := range []string{"v1", "v2", "v3"} {
		err = errors.Join(err, m.addService(version, "app: web, version: "+version), m.setReady(version, true))
	}
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func newMesh(t testing.TB) routertest.Mesh {
	m := emptyMesh(t)
	return routertest.Mesh{
		Router: m.router, AddRoute: m.addRoute, SetTimeout: m.setTimeout, SetReady: m.setReady,
		EditRecords: m.editRecords, Send: m.send, Destinations: m.destinations, Objects: m.objects,
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func (m *mesh) router(config routertest.Config) (router.Router, error) {
	restConfig := m.server.Config()
	restConfig.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			if request.Method != http.MethodGet {
				if err := config.BeforeWrite(); err != nil {
					return nil, err
				}
			}
			return next.RoundTrip(request)
		})
	})
	cluster, err := kube.Connect(restConfig)
	if err != nil {
		return nil, err
	}
	names := config.Routes
	if len(names) == 0 {
		for _, route := range m.ingress {
			names = append(names, route.Name)
		}
	}
	own := driver.Config{Owner: config.Owner, Namespace: namespace, Settings: config.Settings}
	for _, name := range names {
		own.Objects = append(own.Objects, driver.Selection{Ref: diff.Ref{Kind: "TraefikService", Namespace: namespace, Name: name}})
	}
	return kube.NewRouter(cluster, provider.Setup(own))
}

func (m *mesh) addService(name, selector string) error {
	return m.server.Apply(fmt.Sprintf(`
apiVersion: v1
kind: Service
metadata: {name: %s, namespace: shop}
spec: {selector: {%s}, ports: [{port: 80}]}`, name, selector))
}

func (m *mesh) setReady(version string, ready bool) error {
	return m.server.SetPods(namespace, version, map[string]string{"app": "web", "version": version}, map[bool]int{true: 1}[ready])
}

func (m *mesh) addRoute(route routertest.Route) error {
	m.ingress = slices.Insert(m.ingress, 0, route)
	var entries []string
	for _, service := range slices.Sorted(maps.Keys(route.To)) {
		weight := ""
		if len(route.To) > 1 {
			weight = fmt.Sprint(", weight: ", route.To[service])
		}
		entries = append(entries, fmt.Sprintf("{name: %s, port: 80, passHostHeader: true%s}", service, weight))
	}
	err := m.server.Apply(fmt.Sprintf(`
apiVersion: traefik.io/v1alpha1
kind: TraefikService
metadata: {name: %s, namespace: shop, labels: {team: shop}, annotations: {acme.io/note: kept}}
spec: {weighted: {services: [%s]}}`, route.Name, strings.Join(entries, ", ")))
	if err != nil {
		return err
	}
	return m.setTimeout(route.Name, route.Timeout)
}

func services(object *unstructured.Unstructured) (entries []kube.Tree) {
	found, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "weighted", "services")
	for _, entry := range found.([]any) {
		entries = append(entries, entry.(kube.Tree))
	}
	return entries
}

// setTimeout uses another duration, of each entry, because a TraefikService has no timeout.
func (m *mesh) setTimeout(route string, timeout time.Duration) error {
	object := m.server.Object("TraefikService", namespace, route)
	for _, entry := range services(object) {
		entry["responseForwarding"] = kube.Tree{"flushInterval": timeout.String()}
	}
	return m.server.Update(object)
}

func (m *mesh) written() []*unstructured.Unstructured {
	return append(m.server.Objects("Service", namespace), m.server.Objects("TraefikService", namespace)...)
}

func (m *mesh) editRecords(edit func(string) string) (err error) {
	for _, object := range m.written() {
		annotations := object.GetAnnotations()
		for key, value := range annotations {
			if strings.HasPrefix(key, ownership.KeyPrefix) {
				annotations[key] = edit(value)
			}
		}
		object.SetAnnotations(annotations)
		err = errors.Join(err, m.server.Update(object))
	}
	return err
}

func (m *mesh) send(request routertest.Request) (reply routertest.Reply, err error) {
	at := slices.IndexFunc(m.ingress, func(route routertest.Route) bool { return strings.HasPrefix(request.Path, route.Path) })
	if at < 0 {
		return reply, nil
	}
	entries, total := services(m.server.Object("TraefikService", namespace, m.ingress[at].Name)), 0.0
	for _, entry := range entries {
		reply.Needs = append(reply.Needs, entry["name"].(string))
		weight, written := entry["weight"].(int64)
		if !written {
			weight = 1
		}
		if total += float64(weight); weight > 0 {
			reply.Shares = append(reply.Shares, routertest.Share{Destination: entry["name"].(string), Percent: 100 * float64(weight)})
		}
	}
	for i := range reply.Shares {
		reply.Shares[i].Percent /= total
	}
	interval, _, _ := unstructured.NestedString(entries[0], "responseForwarding", "flushInterval")
	reply.Timeout, err = time.ParseDuration(interval)
	return reply, err
}

func (m *mesh) destinations() (map[string]string, error) {
	all := map[string]string{}
	for _, service := range m.server.Objects("Service", namespace) {
		all[service.GetName()], _, _ = unstructured.NestedString(service.Object, "spec", "selector", "version")
	}
	return all, nil
}

func (m *mesh) objects() (map[string]string, error) {
	all := map[string]string{}
	for _, object := range m.written() {
		unstructured.RemoveNestedField(object.Object, "spec", "clusterIP")
		unstructured.RemoveNestedField(object.Object, "spec", "clusterIPs")
		data, err := json.Marshal([]any{object.GetLabels(), object.GetAnnotations(), object.GetOwnerReferences(), object.Object["spec"]})
		if err != nil {
			return nil, err
		}
		all[object.GetKind()+" "+object.GetName()] = string(data)
	}
	return all, nil
}
