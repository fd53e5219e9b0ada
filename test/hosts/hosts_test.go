// Package hosts_test runs the kubectl plugin and the tutorial's controller as programs, on a real control
// plane, with the manual's own files.
package hosts_test

import (
	"context"
	"errors"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/test/internal/testbed"
)

const tutorial = "../../ctrlkit/internal/tutorial"

var cp *testbed.ControlPlane

func TestMain(m *testing.M) {
	var err error
	if cp, err = testbed.Start(context.Background(), testbed.WithCRDs(tutorial+"/crd.yaml")); err != nil {
		log.Fatal(err)
	}
	status := m.Run()
	if err := cp.Stop(); err != nil {
		log.Fatal(err)
	}
	os.Exit(status)
}

func build(t *testing.T, dir string) string {
	program := filepath.Join(t.TempDir(), "program")
	command := exec.CommandContext(t.Context(), "go", "build", "-o", program, ".")
	command.Dir = dir
	if out, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return program
}

func read(w *scenario.World, path string) string {
	data, err := os.ReadFile(path)
	w.Must(err)
	return strings.ReplaceAll(string(data), "namespace: shop", "namespace: "+w.Namespace)
}

// viewer has the rights that the manual gives for status, in one namespace.
const viewer = `
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: viewer, namespace: $NS}, rules: [
  {apiGroups: [networking.istio.io, gateway.networking.k8s.io, networking.k8s.io, discovery.k8s.io, traefik.io], resources: ["*"], verbs: [get, list]},
  {apiGroups: [""], resources: [services, pods], verbs: [get, list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: viewer, namespace: $NS},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: viewer}, subjects: [{kind: User, name: viewer}]}
`

func TestTheKubectlPlugin(t *testing.T) {
	program, w := os.Getenv("TRAFFICSHIFT_KUBECTL_PLUGIN"), scenario.NewWorld(t, cp.Platform(), "on-call")
	if program == "" { // "make consumer" gives the released one.
		program = build(t, "../../cmd/kubectl-trafficshift")
	}
	istio, gateway := scenario.Meshes()[0], scenario.Meshes()[1]
	w.Create(viewer + gateway.Object("web", gateway.Rule("", "", "web")) + istio.Object("mesh", istio.Rule("", "", "shared")))
	before := w.Snapshot()
	run := func(code int, line, stdin string, words ...string) {
		t.Helper()
		command := exec.CommandContext(t.Context(), program, append(strings.Fields(line), "--settle=200ms", "-n", w.Namespace)...)
		command.Env, command.Stdin = []string{"KUBECONFIG=" + cp.Kubeconfig}, strings.NewReader(stdin)
		out, _ := command.CombinedOutput()
		w.Check(command.ProcessState.ExitCode() == code, "%s ended with %s:\n%s", line, command.ProcessState, out)
		for _, word := range words {
			w.Check(strings.Contains(string(out), word), "%s does not say %q:\n%s", line, word, out)
		}
	}
	file := regexp.MustCompile("(?s)# traffic.yaml\n(.*?)```").FindStringSubmatch(read(w, "../../docs/kubectl.md"))[1]

	w.Scale("v2", 0)
	run(0, "plan -f -", file, "update HTTPRoute")
	run(1, "apply -f - --timeout 1s", file, "timed out")
	run(0, "status --as viewer", "", "NotReady. Waiting for web-canary")
	w.Scale("v2", 1)
	run(0, "status", "", "Waiting for the owner to update HTTPRoute")
	run(1, "apply -f - --as viewer", file, `it takes the verb "update" on "httproutes"`)
	run(0, "apply -f -", file, "Done.")
	w.Expect("v1=90 v2=10")
	w.Expect("v2=100", scenario.Get("/", "cookie", "beta=1"))

	w.CreateOwner()
	w.Advance(time.Since(w.Now()) - time.Hour) // The program has the real clock.
	w.Shift(w.Router(istio, func(s *scenario.Setup) { s.Objects = []string{"mesh"} }), scenario.Subsets("v1", "v2", 50))
	run(1, "apply --route vs/mesh --stable shared", "", "owned by someone else")
	run(0, "status -A -o json", "", `"ownerLookup": "Present"`, `"kind": "Manual"`)
	run(1, "status -A --as viewer", "", "forbidden")
	w.Delete("Rollout", "web")
	run(0, "status rollout/web", "", "It is gone", "50%   shared{version=v2}")
	run(0, "finalize rollout/web", "y\n", "delete DestinationRule", "Everything is handed back")
	run(0, "finalize manual/web --yes", "")
	w.Check(w.Snapshot() == before, "left:\n%s", w.Snapshot())
}

func TestTheTutorialsController(t *testing.T) {
	w := scenario.NewWorld(t, cp.Platform(), "tutorial")
	w.Scale("v2", 0)
	// No gateway runs here, so the route has no parent to wait for.
	shop := strings.Replace(read(w, tutorial+"/shop.yaml"), "parentRefs: [{name: edge}]", "", 1)
	w.Create(shop)
	before := w.Snapshot()

	var logged strings.Builder
	command := exec.Command(build(t, tutorial))
	command.Env, command.Stderr = []string{"KUBECONFIG=" + cp.Kubeconfig}, &logged
	w.Must(command.Start())
	defer func() {
		if err := errors.Join(command.Process.Signal(os.Interrupt), command.Wait()); err != nil || t.Failed() {
			t.Errorf("the controller ended with %v:\n%s", err, &logged)
		}
	}()

	split := &unstructured.Unstructured{Object: jsontree.Tree{"apiVersion": "example.com/v1", "kind": "Split"}}
	await := func(reason, where string) {
		t.Helper()
		w.Eventually("it is "+reason, func() bool {
			w.Must(cp.Client.Get(t.Context(), client.ObjectKey{Namespace: w.Namespace, Name: "web"}, split))
			conditions := jsontree.List(split.Object, "status", "conditions")
			return len(conditions) > 0 && jsontree.String(conditions[0], "reason") == reason && w.Where(scenario.Get("/")) == where
		})
	}
	w.Create(read(w, tutorial+"/split.yaml"))
	await("NotReady", "v1=100")
	w.Scale("v2", 1)
	await("Done", "v1=90 v2=10")

	// A result that is Done asks for no requeue, so only the kit's watches can lead to what follows.
	w.Create(shop)
	await("Done", "v1=90 v2=10")
	w.Scale("v2", 0)
	await("Diverted", "v1=100")
	w.Eventually("there is an Event", func() bool {
		var events eventsv1.EventList
		w.Must(cp.Client.List(t.Context(), &events, client.InNamespace(w.Namespace), client.MatchingFields{"reason": "Diverted"}))
		return len(events.Items) > 0
	})
	w.Must(cp.Client.Delete(t.Context(), split))
	w.Eventually("the route is handed back", func() bool { return w.Snapshot() == before })
}
