package scenarios

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/trafficshift/trafficshift/internal/attachment"
	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/test/internal/testbed"
)

const operatorsRole = "../../examples/operator/config/rbac-traffic.yaml"

// actAs has the world's routers make their requests as a user.
func actAs(w *scenario.World, plane *testbed.ControlPlane, user string) {
	config, err := plane.ConfigFor(user)
	w.Must(err)
	w.Config = config
	w.Restart()
}

func TestARoleInOneNamespaceIsEnough(t *testing.T) {
	w := scenario.NewWorld(t, cp.Platform(), "rbac")
	w.CreateOwner()
	before := w.Snapshot()
	actAs(w, cp, "controller")
	exportedTo := func(namespaces string) router.Router {
		return w.Istio(w.Template("spec: {hosts: [shared], exportTo: ["+namespaces+"]}"), func(c *istio.Config) { c.RootNamespace = w.Namespace })
	}
	r := exportedTo(".")
	w.Refuses(r, scenario.Hosts(10), router.ErrForbidden, `"virtualservices"`, `"get"`)

	w.Create(`
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: controller, namespace: $NS}, rules: [
  {apiGroups: [networking.istio.io], resources: [virtualservices, destinationrules], verbs: [get, list, create, update, delete]},
  {apiGroups: [networking.istio.io], resources: [envoyfilters], verbs: [list]},
  {apiGroups: [""], resources: [namespaces], verbs: [get]},
  {apiGroups: ["", discovery.k8s.io], resources: [services, pods, endpointslices], verbs: [get, list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: controller, namespace: $NS},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: controller}, subjects: [{kind: User, name: controller}]}`)
	w.Eventually("the role applies", func() bool { _, err := r.Observe(t.Context()); return err == nil })
	// A gateway in another namespace may have a rule of its own, which would lack the canary's subset.
	for _, namespaces := range []string{"", "., gateways"} {
		w.Refuses(exportedTo(namespaces), scenario.Subsets("v1", "v2", 10), router.ErrForbidden, `"list"`)
	}
	w.Shift(r, scenario.Subsets("v1", "v2", 10))
	w.Check(!strings.Contains(w.Snapshot(), w.Owner.UID), "there is an owner reference without a proof:\n%s", w.Snapshot())
	w.Shift(exportedTo(""), scenario.Hosts(10))
	w.Restores(r, before)
}

func TestTheShippedRolesCoverEveryVendor(t *testing.T) {
	for _, file := range []string{operatorsRole, "../../plugins/argo/rbac.yaml"} {
		text, err := os.ReadFile(file)
		var role rbacv1.ClusterRole
		if err = errors.Join(err, yaml.Unmarshal(text, &role)); err != nil {
			t.Fatal(err)
		}
		for group := range attachment.Vendors() {
			if !slices.ContainsFunc(role.Rules, func(rule rbacv1.PolicyRule) bool {
				return slices.Contains(rule.APIGroups, group) && slices.Contains(rule.Resources, "*") && slices.Contains(rule.Verbs, "list")
			}) {
				t.Errorf("%s may not list %s", file, group)
			}
		}
	}
}

func TestTheOperatorsRoleIsEnoughAmongKindsThatGuardNothing(t *testing.T) {
	targetRef := []string{"targetRef"}
	plane, err := testbed.Start(t.Context(), vendorsPolicies(), testbed.WithStandIns(
		testbed.StandIn{APIVersion: "autoscaling.k8s.io/v1", Kind: "VerticalPodAutoscaler", SpecFields: targetRef},
		testbed.StandIn{APIVersion: "flagger.app/v1beta1", Kind: "Canary", SpecFields: targetRef},
		testbed.StandIn{APIVersion: "keda.sh/v1alpha1", Kind: "ScaledObject", SpecFields: []string{"scaleTargetRef"}},
		testbed.StandIn{APIVersion: "kyverno.io/v1", Kind: "Policy", SpecFields: []string{"rules"}},
		testbed.StandIn{APIVersion: "kyverno.io/v1", Kind: "ClusterPolicy", SpecFields: []string{"rules"}, ClusterScoped: true},
		testbed.StandIn{APIVersion: "acme.io/v1", Kind: "Guard", SpecFields: targetRef},
	))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := plane.Stop(); err != nil {
			t.Error(err)
		}
	})
	w, m := scenario.NewWorld(t, plane.Platform(), "shop"), scenario.Meshes()[1]
	role, err := os.ReadFile(operatorsRole)
	w.Must(err)
	w.Create(string(role) + m.Object("web", m.Rule("members", "", "shared")))
	before, want := w.Snapshot(), scenario.Clones("v1", "v2", 10, scenario.Header("version", "canary"))
	actAs(w, plane, "system:serviceaccount:rollout-system:rollout-operator")
	w.Eventually("the role applies", func() bool { _, err := w.Gateway().Observe(t.Context()); return err == nil })
	result := w.Shift(w.Gateway(), want)
	w.Check(len(result.Warnings) == 0, "the warnings are %v", result.Warnings)
	w.Restores(w.Gateway(), before)

	w.Create("{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: login, namespace: $NS}, spec: {targetRefs: [{kind: Service, name: shared}]}}")
	w.Refuses(w.Gateway(), want, router.ErrUnsupported, "AuthorizationPolicy/login")

	// A kind of no vendor's has to be listable once its CRD says that it is a policy.
	crd := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": map[string]any{"name": "guards.acme.io"}}}
	w.Must(plane.Client.Patch(t.Context(), crd, client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"labels": {"gateway.networking.k8s.io/policy": "Direct"}}}`))))
	w.Restart()
	w.Refuses(w.Router(m, func(s *scenario.Setup) { s.Settings.IgnorePolicies = []string{"AuthorizationPolicy/login"} }), want, router.ErrForbidden, `"guards"`)
}
