package scenarios

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/jsontree"
)

// applier is a tool that applies manifests on the server.
type applier struct {
	manager string
	force   bool
}

func (a applier) apply(w *scenario.World, manifest string) error {
	object := &unstructured.Unstructured{}
	w.Must(yaml.Unmarshal([]byte(strings.ReplaceAll(manifest, "$NS", w.Namespace)), &object.Object))
	options := []client.ApplyOption{client.FieldOwner(a.manager)}
	if a.force {
		options = append(options, client.ForceOwnership)
	}
	return cp.Client.Apply(w.Context(), client.ApplyConfigurationFromUnstructured(object), options...)
}

func managersOf(w *scenario.World, kind, name, field string) (managers []string) {
	for _, entry := range jsontree.List(w.Get(kind, name), "metadata", "managedFields") {
		if jsontree.Get(entry, "fieldsV1", "f:spec", "f:"+field) != nil {
			managers = append(managers, jsontree.String(entry, "manager"))
		}
	}
	return managers
}

func TestFieldsGoBackToTheirApplier(t *testing.T) {
	for i, tool := range []applier{{"helm", false}, {"kustomize-controller", true}, {"argocd-controller", true}} {
		m := scenario.Meshes()[i%2]
		t.Run(tool.manager, func(t *testing.T) {
			t.Parallel()
			w := scenario.NewWorld(t, cp.Platform(), fmt.Sprint("applier-", i))
			manifest := func(prefix string) string { return m.Object("web", m.Rule("", prefix, "applied")) }
			belongsToTool := func(kind, name, field string) {
				t.Helper()
				got := managersOf(w, kind, name, field)
				w.Check(slices.Equal(got, []string{tool.manager}), "%s of %s belongs to %v", field, kind, got)
			}
			w.Must(tool.apply(w, "{apiVersion: v1, kind: Service, metadata: {name: applied, namespace: $NS}, spec: {selector: {app: web}, ports: [{port: 80}]}}"))
			w.Must(tool.apply(w, manifest("/")))
			before, want := w.Snapshot(), scenario.Clones("v1", "v2", 10)
			want.Stable.Service, want.Canaries[0].CloneOf = "applied", "applied"
			w.Shift(w.Router(m), want)

			err := tool.apply(w, manifest("/"))
			w.Check(apierrors.IsConflict(err) != tool.force, "in mid-rollout, an apply gives %v", err)
			w.Check(tool.force == (w.Where(scenario.Get("/")) == "v1=100"), "after that apply, requests go to %s", w.Where(scenario.Get("/")))
			w.Check(len(w.Shift(w.Router(m), want).Drift) > 0 == tool.force, "only a forced apply is drift")

			aborted := want
			aborted.Canaries = nil
			w.Shift(w.Router(m), aborted)
			belongsToTool(m.Kind, "web", m.Section)

			w.Shift(w.Router(m), want)
			w.Restores(w.Router(m), before)
			belongsToTool(m.Kind, "web", m.Section)
			belongsToTool("Service", "applied", "selector")
			w.Must(tool.apply(w, manifest("/new")))
		})
	}
}
