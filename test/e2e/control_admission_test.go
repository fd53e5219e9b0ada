//go:build e2e && !noistiod

package e2e

import (
	"encoding/json"
	"os"
	"testing"

	"pgregory.net/rapid"

	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
)

// Unit tests rely on meshsim for istiod's verdict, so hold it to the real one.
func TestMeshsimRefusesWhatIstiodRefuses(t *testing.T) {
	istiod, err := sharedIstiod()
	must(t, err)
	ctx := t.Context()
	compare := func(t rapid.TB, kind, spec any) {
		object := map[string]any{
			"apiVersion": "networking.istio.io/v1",
			"kind":       kind,
			"metadata":   map[string]any{"namespace": "control-admission", "name": "web"},
			"spec":       spec,
		}
		if got, want := meshsim.IstiodRefuses(object), istiod.Admit(ctx, object); (got == nil) != (want == nil) {
			t.Errorf("%v\nmeshsim: %v\nistiod: %v", spec, got, want)
		}
	}

	data, err := os.ReadFile("../../internal/testsupport/meshsim/testdata/admission.json")
	must(t, err)
	var cases []map[string]any
	must(t, json.Unmarshal(data, &cases))
	for _, c := range cases {
		compare(t, c["kind"], c["spec"])
	}

	rapid.Check(t, func(t *rapid.T) {
		value := rapid.StringOfN(rapid.RuneFrom([]rune("a%%% ;=\t\né")), 0, 8, -1).Draw(t, "header value")
		compare(t, "VirtualService", map[string]any{"http": []any{map[string]any{
			"route":   []any{map[string]any{"destination": map[string]any{"host": "web"}}},
			"headers": map[string]any{"response": map[string]any{"add": map[string]any{"set-cookie": value}}},
		}}})
	})
}
