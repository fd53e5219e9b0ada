package scenarios

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/router"
)

// grant gives a user just some rights.
func grant(w *scenario.World, user string, rights []router.Right) {
	for i, right := range rights {
		kind, metadata := "ClusterRole", fmt.Sprintf("name: %s-%d", user, i)
		if right.Namespace != "" {
			kind, metadata = "Role", metadata+", namespace: "+right.Namespace
		}
		w.Create(fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: %s, metadata: {%s}, rules: [{apiGroups: [%q], resources: [%s], verbs: [%s]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: %[1]sBinding, metadata: {%[2]s},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: %[1]s, name: %[6]s-%[7]d}, subjects: [{kind: User, name: %[6]s}]}`,
			kind, metadata, right.APIGroup, right.Resource, strings.Join(right.Verbs, ", "), user, i))
	}
}

func TestWhatThePreflightAsksForCarriesAWholeRollout(t *testing.T) {
	for _, m := range append(scenario.Meshes(), scenario.Nginx(), scenario.Traefik()) {
		t.Run(m.Name, func(t *testing.T) {
			t.Parallel()
			user := "preflight-" + strings.ToLower(m.Name)
			w := scenario.NewWorld(t, cp.Platform(), user).Through(m)
			w.Create(m.Object("web", m.Rule("all", "", "shared")))
			before, step := w.Snapshot(), scenario.Clones
			if m.Name == "Istio" {
				step = scenario.Subsets
			}
			most := step("v1", "v2", 10, scenario.Header("version", "canary"))
			if m != scenario.Nginx() {
				most.Canaries[0].Mirror = &router.Mirror{Percent: 5}
			}
			actAs(w, cp, user)
			report, err := router.Preflight(t.Context(), w.Router(m), most)
			w.Check(err == nil && errors.Is(report.Refusal, router.ErrForbidden) && len(report.MissingRights) > 0, "got %+v, %v", report, err)
			grant(w, user, report.MissingRights)
			w.Eventually("the roles apply", func() bool {
				report, err = router.Preflight(t.Context(), w.Router(m), most)
				return err == nil && report.OK()
			})
			for _, want := range []router.Traffic{most, step("v1", "", 0), step("v1", "v2", 50), step("v1", "v2", 100), step("v2", "", 0)} {
				result := w.Shift(w.Router(m), want)
				w.Check(len(result.Warnings) == 0, "the warnings are %v", result.Warnings)
			}
			w.Expect("v2=100")
			w.Restores(w.Router(m), before)
		})
	}
}
