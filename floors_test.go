package trafficshift_test

import (
	"go/build"
	"slices"
	"strings"
	"testing"
)

// floors are those of docs/architecture.md, from the ground. A package may import only from its own floor and below.
var floors = [][]string{
	{"jsontree", "ownership", "diff", "internal/delta", "internal/ptr", "internal/hedge", "internal/member"},
	{"router"},
	{"router/driver"},
	{"internal/record", "internal/match", "internal/wait", "router/matching"},
	{"internal/pool", "internal/safety", "internal/gate"},
	{"internal/binding", "internal/view"},
	{"router/engine"},
	{"internal/kubeclient", "kube/manifest", "internal/attachment"},
	{"kube", "kube/istiomesh"},
	{"istio", "gatewayapi", "nginx", "traefik", "appmesh", "examples/provider", "owned"},
	{"routing", "keeper", "plugins/kruise", "ctrlkit", "plugins/argo", "cmd/kubectl-trafficshift"},
}

const (
	module = "github.com/trafficshift/trafficshift/"
	// providers is the first floor that has only the public API. Below kubernetes, nothing imports k8s.io.
	kubernetes, providers = 7, 9
)

func floorOf(name string) int {
	return slices.IndexFunc(floors, func(floor []string) bool { return slices.Contains(floor, name) })
}

func TestNoImportRunsUpward(t *testing.T) {
	for floor, names := range floors {
		for _, name := range names {
			found, err := build.ImportDir(name, 0)
			if err != nil {
				t.Fatal(err)
			}
			for _, path := range found.Imports {
				imported, isOurs := strings.CutPrefix(path, module)
				switch at := floorOf(imported); {
				case !isOurs && floor < kubernetes && strings.Contains(path, "k8s.io/"):
					t.Errorf("%s imports %s, and is below Kubernetes", name, path)
				case isOurs && (at < 0 || at > floor):
					t.Errorf("%s imports %s, which is on no floor at or below its own", name, imported)
				case isOurs && floor >= providers && strings.HasPrefix(imported, "internal/"):
					t.Errorf("%s imports %s, which a provider or a host of one's own could not", name, imported)
				}
			}
		}
	}
}
