package manual

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/router"
)

func page(w *scenario.World, name string) string {
	data, err := os.ReadFile("../../../docs/" + name)
	w.Must(err)
	return string(data)
}

// beforeAndAfter returns the two halves of the first example that follows some words of a page.
func beforeAndAfter(w *scenario.World, name, words string) (before, after string) {
	_, rest, _ := strings.Cut(page(w, name), words)
	_, rest, _ = strings.Cut(rest, "# before")
	block, _, _ := strings.Cut(rest, "```")
	before, after, found := strings.Cut("#"+block, "# after\n")
	w.Check(found, "%s has no example after %q", name, words)
	return before, after
}

func fromYAML(w *scenario.World, text string) (value any) {
	w.Must(yaml.Unmarshal([]byte(text), &value))
	return value
}

func TestTheManualsWeightsAreThoseThatAreWritten(t *testing.T) {
	w, m := scenario.NewWorld(t, scenario.InMemory(), "shop"), scenario.Meshes()[1]
	before, after := beforeAndAfter(w, "traffic.md", "## What a percentage")
	asRefs := strings.NewReplacer("}\n", ", port: 80}\n    ")
	w.Create("apiVersion: gateway.networking.k8s.io/v1\nkind: HTTPRoute\nmetadata: {name: web, namespace: $NS}\nspec:\n  rules:\n  - backendRefs:\n    " +
		asRefs.Replace(strings.TrimPrefix(before, "#\n")))
	weights := func(refs []any) (all []string) {
		for _, ref := range refs {
			all = append(all, fmt.Sprint(jsontree.Get(ref, "weight")))
		}
		return all
	}
	shift := func(percent float64) []string {
		w.Shift(w.Router(m), scenario.Hosts(percent))
		return weights(jsontree.List(jsontree.List(w.Get("HTTPRoute", "web"), "spec", "rules")[0], "backendRefs"))
	}
	got := shift(10)
	w.Check(fmt.Sprint(got) == fmt.Sprint(weights(jsontree.List(fromYAML(w, after)))), "at 10%%: %v", got)
	got = shift(0.5)
	w.Check(strings.Contains(page(w, "traffic.md"), fmt.Sprintf("%s, %s and %s,", got[0], got[1], got[2])), "at 0.5%%: %v", got)
}

func TestTheManualsCopyIsTheOneThatIsMade(t *testing.T) {
	w := scenario.NewWorld(t, scenario.InMemory(), "shop")
	before, after := beforeAndAfter(w, "traffic.md", "## Matches")
	w.Create("apiVersion: networking.istio.io/v1\nkind: VirtualService\nmetadata: {name: web, namespace: $NS}\nspec:\n  hosts: [web]\n  http:\n" +
		strings.ReplaceAll(before, "\n", "\n  "))
	w.Shift(w.Istio(), scenario.Hosts(10, scenario.Header("x-beta", "1")))
	routes := jsontree.List(w.Get("VirtualService", "web"), "spec", "http")
	routes[0] = jsontree.With(jsontree.Map(routes[0]), "trafficshift-…", "name")
	w.Check(fmt.Sprint(routes) == fmt.Sprint(fromYAML(w, after)), "got %v", routes)
}

func TestTheManualsTimelineIsTheOneThatIsRun(t *testing.T) {
	w, m := scenario.NewWorld(t, scenario.InMemory(), "shop"), scenario.Meshes()[0]
	w.Create(m.Object("web", m.Rule("", "", "shared")))
	w.Shift(w.Router(m), scenario.Subsets("v1", "", 0))
	start := w.Now()
	for _, call := range []struct {
		second int
		want   router.Traffic
	}{
		{0, scenario.Subsets("v1", "v2", 10)}, {5, scenario.Subsets("v1", "v2", 10)}, {60, scenario.Subsets("v1", "v2", 50)},
		{90, scenario.Subsets("v1", "", 0)}, {95, scenario.Subsets("v1", "", 0)},
	} {
		w.Advance(start.Add(time.Duration(call.second) * time.Second).Sub(w.Now()))
		result, err := w.Router(m).Apply(t.Context(), call.want)
		_, row, _ := strings.Cut(page(w, "traffic.md"), fmt.Sprintf("| %d s |", call.second))
		row, _, _ = strings.Cut(row, "\n")
		w.Check(err == nil && len(result.Changes) > 0 && strings.Contains(row, "| `"+string(result.Reason)+"`"), "at %d s: %s, %v", call.second, result.Reason, err)
	}
}
