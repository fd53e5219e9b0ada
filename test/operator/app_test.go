package operator_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/trafficshift/trafficshift/examples/operator/api/v1alpha1"
	"github.com/trafficshift/trafficshift/examples/operator/controller"
	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/test/internal/testbed"
)

const (
	service = `
apiVersion: v1
kind: Service
metadata: {namespace: %s, name: web}
spec: {selector: {app: web}, ports: [{name: http, port: 80, targetPort: http}]}`
	virtualService = `
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {namespace: %s, name: web}
spec: {hosts: [web], http: [{timeout: 1m, route: [{destination: {host: web}}]}]}`
	httpRoute = `
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {namespace: %s, name: web}
spec: {rules: [{backendRefs: [{name: web, port: 80}]}]}`
)

// app is a Service, a route and pods in one namespace of a cluster, and their Rollout at home.
type app struct {
	t         testing.TB
	cluster   *testbed.ControlPlane
	namespace string
	provider  v1alpha1.Provider
	rollouts  client.Client
	original  map[string]any
}

// newApp starts from the example's sample, whose steps are a header, 10% and 50%.
func newApp(t testing.TB, namespace string, cluster *testbed.ControlPlane, provider v1alpha1.Provider) *app {
	a := &app{t: t, cluster: cluster, provider: provider, namespace: namespace}
	var err error
	a.rollouts, err = client.New(home.Config, client.Options{Scheme: controller.NewScheme(), FieldValidation: "Strict"})
	must(t, err)
	must(t, home.Apply(t.Context(), "{apiVersion: v1, kind: Namespace, metadata: {name: "+a.namespace+"}}"))
	must(t, cluster.Apply(t.Context(), fmt.Sprintf(service, a.namespace)))
	a.applyRoute()
	a.scale("v1", 1)
	a.original = a.configuration()

	sample, err := os.ReadFile(filepath.Join(example, "sample.yaml"))
	must(t, err)
	var rollout v1alpha1.Rollout
	must(t, yaml.UnmarshalStrict(sample, &rollout))
	rollout.Namespace, rollout.Spec.Provider = a.namespace, provider
	if cluster == remote {
		rollout.Spec.Cluster = "east"
	}
	must(t, a.rollouts.Create(t.Context(), &rollout))
	return a
}

// applyRoute writes the user's route as a chart would, over whatever is there.
func (a *app) applyRoute() {
	route := virtualService
	if a.provider == v1alpha1.GatewayAPI {
		route = httpRoute
	}
	must(a.t, a.cluster.Apply(a.t.Context(), fmt.Sprintf(route, a.namespace)))
}

// editWeight changes the weight of the route's first destination, and leaves the rest.
func (a *app) editWeight() {
	apiVersion, kind, path := "networking.istio.io/v1", "VirtualService", "/spec/http/0/route/0/weight"
	if a.provider == v1alpha1.GatewayAPI {
		apiVersion, kind, path = "gateway.networking.k8s.io/v1", "HTTPRoute", "/spec/rules/0/backendRefs/0/weight"
	}
	patch := fmt.Appendf(nil, `[{"op": "replace", "path": %q, "value": 7}]`, path)
	must(a.t, a.cluster.Client.Patch(a.t.Context(), &a.list(apiVersion, kind)[0], client.RawPatch(types.JSONPatchType, patch)))
}

func (a *app) scale(version string, pods int) {
	must(a.t, a.cluster.SetPods(a.t.Context(), a.namespace, version, map[string]string{"app": "web", "version": version}, pods))
}

func (a *app) key() client.ObjectKey { return client.ObjectKey{Namespace: a.namespace, Name: "web"} }

func (a *app) rollout() *v1alpha1.Rollout {
	var rollout v1alpha1.Rollout
	must(a.t, a.rollouts.Get(a.t.Context(), a.key(), &rollout))
	return &rollout
}

// set merges JSON into the spec.
func (a *app) set(spec string) {
	must(a.t, a.rollouts.Patch(a.t.Context(), a.rollout(), client.RawPatch(types.MergePatchType, []byte(`{"spec":`+spec+`}`))))
}

// setPause changes the pause of a step.
func (a *app) setPause(step, seconds int) {
	patch := fmt.Appendf(nil, `[{"op": "add", "path": "/spec/steps/%d/pauseSeconds", "value": %d}]`, step, seconds)
	must(a.t, a.rollouts.Patch(a.t.Context(), a.rollout(), client.RawPatch(types.JSONPatchType, patch)))
}

// await waits until the status is of the current spec, and reads "phase stable step n: reason".
func (a *app) await(want string) {
	a.t.Helper()
	eventually(a.t, a.namespace+": status", want, func() string {
		rollout := a.rollout()
		status := rollout.Status
		c := meta.FindStatusCondition(status.Conditions, v1alpha1.TrafficReady)
		if c == nil || c.ObservedGeneration != rollout.Generation {
			return "none for this generation"
		}
		got := fmt.Sprintf("%s %s step %d: %s", status.Phase, status.StableRevision, status.Step, c.Reason)
		if got != want || (c.Status == "True") != (c.Reason == "Done") {
			return fmt.Sprintf("%s (%s: %s)", got, c.Status, c.Message)
		}
		return got
	})
}

func (a *app) awaitEvent(reason string) {
	a.t.Helper()
	eventually(a.t, a.namespace+": there is an Event "+reason, true, func() bool {
		var events eventsv1.EventList
		must(a.t, home.Client.List(a.t.Context(), &events, client.InNamespace(a.namespace)))
		return slices.ContainsFunc(events.Items, func(e eventsv1.Event) bool { return e.Reason == reason && e.Regarding.Kind == v1alpha1.Kind })
	})
}

func (a *app) delete() { must(a.t, a.rollouts.Delete(a.t.Context(), a.rollout())) }

func (a *app) awaitGone() {
	a.t.Helper()
	eventually(a.t, "the Rollout is gone", true, func() bool {
		return apierrors.IsNotFound(a.rollouts.Get(a.t.Context(), a.key(), &v1alpha1.Rollout{}))
	})
}

func (a *app) list(apiVersion, kind string) []unstructured.Unstructured {
	list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": apiVersion, "kind": kind + "List"}}
	must(a.t, a.cluster.Client.List(a.t.Context(), list, client.InNamespace(a.namespace)))
	return list.Items
}

// traffic says which versions' pods a request reaches, such as "v1=90 v2=10". A share that
// reaches no pod is listed under "none".
func (a *app) traffic(headers map[string]string) string {
	request := meshsim.Request{Headers: headers}
	var outcome meshsim.Outcome
	if a.provider == v1alpha1.GatewayAPI {
		outcome = meshsim.Gateway(a.list("gateway.networking.k8s.io/v1", "HTTPRoute")[0].Object, request)
	} else {
		var rules []map[string]any
		for _, rule := range a.list("networking.istio.io/v1", "DestinationRule") {
			rules = append(rules, rule.Object)
		}
		outcome = meshsim.Istio(a.list("networking.istio.io/v1", "VirtualService")[0].Object, rules, request)
	}
	shares, pods := map[string]float64{}, a.list("v1", "Pod")
	for _, d := range outcome.Destinations {
		var s corev1.Service
		must(a.t, client.IgnoreNotFound(a.cluster.Client.Get(a.t.Context(), client.ObjectKey{Namespace: a.namespace, Name: d.Service}, &s)))
		var versions []string
		for _, pod := range pods {
			has := labels.Set(pod.GetLabels())
			if s.Name != "" && !d.MissingSubset && labels.SelectorFromSet(s.Spec.Selector).Matches(has) && labels.SelectorFromSet(d.Labels).Matches(has) {
				versions = append(versions, has["version"])
			}
		}
		if versions == nil {
			versions = []string{"none"}
		}
		for _, version := range versions {
			shares[version] += d.Percent / float64(len(versions))
		}
	}
	var parts []string
	for _, version := range slices.Sorted(maps.Keys(shares)) {
		parts = append(parts, fmt.Sprintf("%s=%g", version, shares[version]))
	}
	return strings.Join(parts, " ")
}

// expect awaits a status, at which the traffic must already be as wanted.
func (a *app) expect(status, traffic string) {
	a.t.Helper()
	a.await(status)
	if got := a.traffic(nil); got != traffic {
		a.t.Fatalf("%s: at %q, traffic is %q, want %q", a.namespace, status, got, traffic)
	}
}

// configuration is every object that the operator may touch or leave behind.
func (a *app) configuration() map[string]any {
	all := map[string]any{}
	for _, o := range slices.Concat(a.list("v1", "Service"), a.list("gateway.networking.k8s.io/v1", "HTTPRoute"),
		a.list("networking.istio.io/v1", "VirtualService"), a.list("networking.istio.io/v1", "DestinationRule")) {
		all[o.GetKind()+" "+o.GetName()] = []any{o.Object["spec"], o.GetLabels(), o.GetAnnotations()}
	}
	return all
}

func (a *app) expectHandedBack() {
	a.t.Helper()
	a.awaitGone()
	if difference := cmp.Diff(a.original, a.configuration()); difference != "" {
		a.t.Errorf("the operator left its mark (-before +after):\n%s", difference)
	}
}
