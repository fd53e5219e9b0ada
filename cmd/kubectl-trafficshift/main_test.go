package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/trafficshift/trafficshift/examples/provider"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/routing"

	encoding "golang.org/x/text/encoding/unicode"

	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/kube/kubetest"
)

// shell runs the program on an in-memory cluster that has the VirtualService web, in the kubeconfig's namespace.
type shell struct {
	*scenario.World
	mesh            scenario.Mesh
	dir, kubeconfig string
	stdin           string
}

func newShell(t *testing.T) *shell {
	s := &shell{World: scenario.NewWorld(t, scenario.InMemory(), "shop"), mesh: scenario.Meshes()[0], dir: t.TempDir()}
	s.Create(s.mesh.Object("web", s.mesh.Rule("", "", "web")))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		response, err := s.Server.RoundTrip(request)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		defer response.Body.Close()
		maps.Copy(w.Header(), response.Header)
		w.WriteHeader(response.StatusCode)
		_, _ = io.Copy(w, response.Body)
	}))
	t.Cleanup(server.Close)
	s.kubeconfig = s.file("kubeconfig", fmt.Sprintf(`{kind: Config, apiVersion: v1, current-context: a, clusters: [{name: a, cluster: {server: %q}}],
	  contexts: [{name: a, context: {cluster: a, namespace: shop}}, {name: b, context: {cluster: a, namespace: other}}]}`, server.URL))
	return s
}

func (s *shell) file(name, text string) string {
	path := filepath.Join(s.dir, name)
	s.Must(os.WriteFile(path, []byte(text), 0o600))
	return path
}

// exits returns both streams, after checking the exit code and that they have some words.
func (s *shell) exits(want int, line string, words ...string) string {
	s.Helper()
	var out strings.Builder
	args := append([]string{"--kubeconfig", s.kubeconfig, "--settle", "0s"}, strings.Fields(line)...)
	if code := run(s.Context(), args, strings.NewReader(s.stdin), &out, &out); code != want {
		s.Fatalf("%s exited with %d:\n%s", line, code, &out)
	}
	for _, word := range words {
		s.Check(strings.Contains(out.String(), word), "%s does not say %q:\n%s", line, word, &out)
	}
	return out.String()
}

// writesNothing is exits for a command that must leave the cluster alone.
func (s *shell) writesNothing(want int, line string, words ...string) string {
	s.Helper()
	s.Server.ResetRequests()
	out := s.exits(want, line, words...)
	for _, request := range s.Server.Requests() {
		s.Check(!request.Write, "%s made the request %+v", line, request)
	}
	return out
}

const tenPercent = " --route vs/web --stable web --canary web-canary --percent 10"

func TestTrafficIsShiftedByHandAndHandedBack(t *testing.T) {
	s := newShell(t)
	before := s.Snapshot()
	s.writesNothing(0, "status", "No claims found in namespace shop")
	s.writesNothing(0, "plan"+tenPercent, "update VirtualService shop/web", "web-canary")
	s.writesNothing(0, "plan -o json"+tenPercent, `"action": "update"`)
	s.exits(0, "apply --header x-beta=a=b"+tenPercent, "VirtualService shop/web updated", "Done.", "██░░░░░░░░░░░░░░░░░░    10%   web-canary")
	s.Expect("v1=90 v2=10")
	s.Expect("v2=100", scenario.Get("/", "x-beta", "a=b"))
	s.writesNothing(0, "status", "Manual shop/web (istio, claim ", "90% web, 10% web-canary plus the requests that match", "(generated, for", "Done. ")
	s.writesNothing(0, "--context b status", "No claims found in namespace other")
	s.writesNothing(0, "status --context b -A", "Manual shop/web")
	s.writesNothing(1, "apply --name mine"+tenPercent, "pass --name web")

	s.writesNothing(1, "apply --route vs/web --stable web --canary web-canry --percent 20", "there is no Service web-canry")
	s.writesNothing(1, "apply --dry-run=maybe"+tenPercent, "client, server or none")
	for _, flag := range []string{"--dry-run", "--dry-run=client", "--dry-run=server"} {
		s.writesNothing(0, "apply "+flag+" --route vs/web --stable web", "update VirtualService shop/web")
	}
	s.writesNothing(0, "__complete finalize m", "manual/web")
	out := s.writesNothing(0, "finalize vs/web --dry-run", "update VirtualService shop/web")
	s.Check(!strings.Contains(out, "still exists"), "work by hand has no controller:\n%s", out)
	s.writesNothing(1, "finalize web", "[y/N]", "--yes")
	s.stdin = "n\n"
	s.writesNothing(1, "finalize manual/web", "nothing was written")
	s.stdin = "Y\r\n"
	s.exits(0, "finalize manual/web", "Everything is handed back")
	s.Check(s.Snapshot() == before, "left:\n%s", s.Snapshot())
}

func TestSubsetsFromFlags(t *testing.T) {
	s := newShell(t)
	s.Create(s.mesh.Object("web", s.mesh.Rule("", "", "shared")))
	s.exits(0, "apply --route virtualservices.networking.istio.io/web --stable shared --stable-revision version=v1 --canary-revision version=v2 --percent 12.5%")
	s.Expect("v1=87.5 v2=12.5")
}

func TestAWaitEndsAtTheTimeoutAndStatusSaysWhy(t *testing.T) {
	s := newShell(t)
	s.Scale("v2", 0)
	s.exits(1, "apply --timeout 1ms"+tenPercent, "error: timed out after 1ms", "Waiting for web-canary to have a ready endpoint")
	s.Expect("v1=100")
	s.writesNothing(0, "plan"+tenPercent, "web-canary has no ready pod")
	s.writesNothing(0, "status", "run the command again")
	var got report
	s.Must(json.Unmarshal([]byte(s.writesNothing(0, "status -o json")), &got))
	item := got.Items[0]
	s.Check(!item.Done && item.Reason == "NotReady" && item.Asked.Canaries[0].Percent == 10 && item.Routes[0].Shares[0].Percent == 100, "got %+v", item)
	s.exits(0, "apply --force"+tenPercent, "10%   web-canary")
}

func TestWhatAControllerOwnsIsRefused(t *testing.T) {
	s := newShell(t)
	s.CreateOwner()
	s.Shift(s.Router(s.mesh), scenario.Hosts(50))
	for _, verb := range []string{"plan", "apply", "apply --force"} {
		s.writesNothing(1, verb+tenPercent, "owned by someone else", "finalize -n shop rollout/web")
	}
	s.writesNothing(0, "finalize web --dry-run=server", "Rollout shop/web still exists")
	s.exits(0, "finalize web --yes --keep")
	s.Expect("v1=50 v2=50")

	s.Edit("VirtualService", "web", func(object kube.Tree) {
		jsontree.Map(object, "metadata")["ownerReferences"] = []any{kube.Tree{"apiVersion": "acme.io/v1", "kind": "Rollout", "name": "web", "uid": s.Owner.UID, "controller": true}}
	})
	s.writesNothing(1, "apply"+tenPercent, "is controlled by Rollout web")
}

func TestFinalizeTakesOneOwnerWithAllItsProviders(t *testing.T) {
	s, gateway := newShell(t), scenario.Meshes()[1]
	s.Create(gateway.Object("web", gateway.Rule("", "", "web")) + scenario.Ingress("web", "", "shop/=web"))
	s.Shift(s.Router(s.mesh), scenario.Hosts(100))
	s.Shift(s.Router(gateway), scenario.Hosts(100))
	s.exits(0, "apply --route ing/web --stable web")
	s.writesNothing(1, "finalize web --yes", "several owners", s.Owner.UID+" for Rollout shop/web")
	s.writesNothing(0, "finalize --dry-run "+s.Owner.UID, "VirtualService", "HTTPRoute", "no telling from here")
	s.Scale("v1", 0)
	s.exits(1, "finalize rollout/web --yes --timeout 1ms", "finalize with --keep")
	s.writesNothing(0, "status rollout/web", "It is gone", "to hand everything back")
	s.Scale("v1", 1)
	s.exits(0, "finalize rollout/web --yes")
	out := s.writesNothing(0, "status", "Manual shop/web")
	s.Check(!strings.Contains(out, "Rollout"), "left:\n%s", out)
}

func TestADamagedRecordAndAMissingRightAreShown(t *testing.T) {
	s := newShell(t)
	s.Shift(s.Router(s.mesh), scenario.Hosts(10))
	s.Server.Intercept(func(r kubetest.Request) kubetest.Fault {
		if r.Kind == "HTTPRoute" {
			return kubetest.Fault{Status: http.StatusForbidden}
		}
		return kubetest.Fault{}
	})
	s.writesNothing(1, "status -A", "Rollout shop/web", `error: forbidden: HTTPRoute: it takes the verb "list"`)
	s.Server.Intercept(nil)

	id := s.Owner.ClaimID("istio")
	s.Edit("VirtualService", "web", func(object kube.Tree) { jsontree.Map(object, "metadata", "annotations")["trafficshift.dev/"+id] = "{" })
	s.writesNothing(0, "status", "An unknown owner (claim "+id+")", "it is damaged", "Holds:  VirtualService shop/web")
	s.writesNothing(0, "status -o json", `"error": "unreadable record`)
	s.writesNothing(1, "finalize --yes "+id, "it is damaged")
}

func TestTheClustersTextWritesNoControlCode(t *testing.T) {
	const hostile = "a\x1b[2J\u009b\r\nFORGED\t\u202e\u2028\x7f"
	s := newShell(t)
	s.Unwatch() // istiod would refuse such a header, but the API server stores it.
	s.Edit("VirtualService", "web", func(object kube.Tree) {
		route := jsontree.Map(jsontree.List(object, "spec", "http")[0])
		route["name"], route["headers"] = hostile, kube.Tree{"request": kube.Tree{"set": kube.Tree{hostile: hostile}}}
	})
	s.Owner.Name = hostile
	s.Shift(s.Router(s.mesh), scenario.Hosts(10, scenario.Header("a", "b")))
	for line, code := range map[string]int{"status": 0, "status -o json": 0, "apply" + tenPercent: 1, "finalize " + s.Owner.ClaimID("istio"): 1} {
		out := s.exits(code, line, `a\u001b[2J\u009b`)
		unsafe := strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) })
		s.Check(!unsafe && !strings.Contains(out, "\nFORGED"), "%s printed %q", line, out)
	}
	var got report
	s.Must(json.Unmarshal([]byte(s.exits(0, "status -o json")), &got))
	s.Check(got.Items[0].Owner.Name == hostile, "JSON has %q", got.Items[0].Owner.Name)
}

const tenPercentFile = `# A tenth goes to the canary.
routes:
- {kind: VirtualService, name: web}
traffic:
  stable: {service: web}
  canaries:
  - {service: web-canary, percent: 10}
`

func TestAFileIsReadHoweverItWasSaved(t *testing.T) {
	s := newShell(t)
	want := s.exits(0, "plan"+tenPercent)
	windows := strings.ReplaceAll(tenPercentFile, "\n", "\r\n")
	utf16, err := encoding.UTF16(encoding.LittleEndian, encoding.UseBOM).NewEncoder().String(windows)
	s.Must(err)
	for name, text := range map[string]string{
		"plain": tenPercentFile, "notepad": "\ufeff" + windows, "powershell": utf16, "mac": strings.ReplaceAll(tenPercentFile, "\n", "\r"),
		"markers": "# note\n---\n" + tenPercentFile + "---\n", "latin1": "# caf\xe9\n" + tenPercentFile,
		"long-last-line": strings.TrimSuffix(tenPercentFile, "\n") + strings.Repeat(" ", 4096-len("  - {service: web-canary, percent: 10}")),
		"leading-zero":   strings.Replace(tenPercentFile, "10", "010", 1), "sign": strings.Replace(tenPercentFile, "10", "10 %", 1),
		"nulls": tenPercentFile + "namespace: null\nname: ~\nassumeReady: 'false'\n", "merged": strings.Replace(tenPercentFile, "percent: 10", "<<: {percent: 010}", 1),
		"quoted": strings.Replace(tenPercentFile, "10", `"10"`, 1), "lower-case": strings.Replace(tenPercentFile, "VirtualService", "virtualservice", 1),
		"json": "{\n\t\"routes\": [{\"kind\": \"VirtualService\", \"name\": \"web\"}],\n\t\"traffic\": " +
			`{"stable": {"service": "web"}, "canaries": [{"service": "web-canary", "percent": 10}]}}`,
	} {
		got := s.exits(0, "plan -f "+s.file(name, text))
		s.Check(got == want, "%s gave\n%s", name, got)
	}
	s.stdin = tenPercentFile
	s.exits(0, "apply -f -")
	s.Expect("v1=90 v2=10")
}

func TestBadInputNamesItsCauseAndWritesNothing(t *testing.T) {
	s := newShell(t)
	edited := func(from, to string) string { return strings.Replace(tenPercentFile, from, to, 1) }
	for text, want := range map[string]string{
		"# nothing\n": "it is empty",
		tenPercentFile + "---\n" + tenPercentFile:   "more than one YAML document",
		tenPercentFile + "routes: []\n":             `"routes" already defined`,
		tenPercentFile + "namespace: other\n":       `--namespace is "shop"`,
		"{apiVersion: v1, kind: Service}":           "a manifest of kind Service",
		"```yaml\n" + tenPercentFile:                "Markdown fence",
		edited("  stable: ", "\tstable: "):          "indented with tabs",
		edited("stable: ", "stable:\u00a0"):         "no-break space",
		"r\x00o\x00":                                "save it as UTF-8",
		edited("percent: 10", "weight: 10"):         "traffic.canaries[0].weight: there is no such field",
		edited("percent: 10", "percent: ten"):       `line 7: traffic.canaries[0].percent is "ten"`,
		edited("percent: 10", "percent: "):          "traffic.canaries[0].percent has no value",
		edited("percent: 10", "percent: null"):      "write a number",
		edited("percent: 10", "percent: 0x10"):      "write a number",
		edited("percent: 10", "matchPercent: 10"):   "traffic.canaries[0].matchPercent",
		edited("percent: 10", "percent: 110"):       "traffic.canaries[0].percent: ",
		edited("name: web", "name: gone"):           `"gone" not found`,
		edited("kind: VirtualService", "kind: Pod"): "routes[0].kind",
	} {
		s.writesNothing(1, "apply -n shop -f "+s.file("bad", text), "error: ", want)
	}
	for line, want := range map[string]string{
		"shift":                          `unknown command "shift"`,
		"status --wide":                  "unknown flag: --wide",
		"status -o xml":                  "the only format is json",
		"status nobody":                  `"nobody" has no claim in namespace shop`,
		"apply":                          "--route and --stable",
		"apply traffic.yaml":             "name a file with -f",
		"apply -f missing":               "missing",
		"apply -f a --percent 5":         "and not both",
		"apply --route web --stable web": "KIND/NAME",
		"apply --route a/b --stable web": `"a" is not one of VirtualService`,
		"apply" + tenPercent + "x":       "--percent",
		"apply --header a" + tenPercent:  "NAME=VALUE",
		"finalize":                       "name one owner",
		"finalize web --dry-run=perhaps": "client, server or none",
		"status --context missing":       "missing",
		"apply --route vs/web --stable web --canary web-canary": "needs --percent",
		"apply --route vs/web --stable web --percent 5":         "need --canary",
	} {
		s.writesNothing(1, line, "error: ", want)
	}
}

func TestEveryCommandHasHelp(t *testing.T) {
	s := newShell(t)
	for _, c := range []command{statusCommand(), checkCommand(), planCommand(), applyCommand(), finalizeCommand()} {
		s.exits(0, "--help", c.summary)
		s.exits(0, c.name+" -h", "Examples:", "Usage:\n  kubectl trafficshift "+c.name)
		s.exits(0, "help "+c.name, "Usage:\n  kubectl trafficshift "+c.name)
	}
	s.exits(0, "options", "-n, --namespace", "--as ", "--request-timeout")
}

func Example() {
	fmt.Println(run(context.Background(), []string{"apply", "--route", "web", "--stable", "web"}, nil, os.Stdout, os.Stdout))
	// Output:
	// error: --route is "web"; write it as KIND/NAME, such as httproute/web
	// 1
}

func TestAnotherProvidersClaimIsShownAndNotJudged(t *testing.T) {
	s := newShell(t)
	s.Create("{apiVersion: traefik.io/v1alpha1, kind: TraefikService, metadata: {name: web, namespace: $NS}, spec: {weighted: {services: [{name: web, port: 80}]}}}")
	r, err := routing.New(s.Cluster, routing.Config{
		Owner: s.Owner, Namespace: s.Namespace, Settings: s.Settings(), Scope: routing.Scope{Providers: []routing.Provider{provider.Setup}},
		Spec: routing.Spec{Routes: []routing.Route{{Kind: "TraefikService", Name: "web"}}},
	})
	s.Must(err)
	_, err = r.Apply(s.Context(), scenario.Hosts(10))
	s.Must(err)
	t.Log(s.writesNothing(0, "status", "(acme-traefik, claim ", "90% web, 10% web-canary", "TraefikService shop/web", "cannot judge the state"))
	t.Log(s.writesNothing(1, "finalize traefikservice/web --yes", "lacks the provider"))
}

func TestAStrangersKindThatFailsOnlyWarns(t *testing.T) {
	s := newShell(t)
	s.Shift(s.Router(s.mesh), scenario.Hosts(10))
	s.Create("{apiVersion: acme.io/v1, kind: Widget, metadata: {name: a, namespace: $NS}}")
	s.Server.Intercept(func(r kubetest.Request) (fault kubetest.Fault) {
		if r.Kind == "Widget" {
			fault.Status = http.StatusInternalServerError
		}
		return fault
	})
	s.writesNothing(0, "status", "90% web", "Warning", "Widget")
}

func TestCheckPrintsWhoServesAndTheRolesThatAreMissing(t *testing.T) {
	s := newShell(t)
	gateway := scenario.Meshes()[1]
	s.Create(gateway.Object("web", gateway.Rule("", "", "web")))
	s.writesNothing(0, "check --route httproute/web --stable web --canary web-canary --percent 10", "is served by", "Nothing is in the way")
	s.writesNothing(1, "check --route httproute/absent --stable web --canary web-canary --percent 10", "does not exist")

	var out strings.Builder
	rights := []router.Right{{Resource: "namespaces", Verbs: []string{"get"}}, {Namespace: "shop", Resource: "services", Verbs: []string{"get", "update"}}}
	server := kubetest.New()
	if err := cmp.Or(printRoles(terminal{&out}, "web", "ada", rights), server.Apply(out.String())); err != nil {
		t.Fatal(err)
	}
	for _, kind := range []string{"ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"} {
		if len(server.Objects(kind, "")) != 1 {
			t.Errorf("there is no %s in\n%s", kind, &out)
		}
	}
}

func TestAHeadersValueStaysText(t *testing.T) {
	s := newShell(t)
	for _, value := range []string{"on", "y", "true", "010", "1.10", "2027-01-01"} {
		s.stdin = strings.Replace(tenPercentFile, "percent: 10", "match: [{headers: {no: {exact: "+value+"}}}]", 1) + "assumeReady: yes\n"
		s.exits(0, "apply -f -")
		s.Expect("v2=100", scenario.Get("/", "no", value))
	}
}

// lines passes on what a program prints.
type lines chan string

func (l lines) Write(text []byte) (int, error) {
	l <- string(text)
	return len(text), nil
}

func TestWatchFollowsARollout(t *testing.T) {
	s, out, code := newShell(t), make(lines, 100), make(chan int)
	ctx, interrupt := context.WithTimeout(t.Context(), time.Minute)
	defer interrupt()
	go func() { code <- run(ctx, []string{"status", "web", "-w", "--kubeconfig", s.kubeconfig}, nil, out, out) }()
	await := func(words string) {
		for text := ""; !strings.Contains(text, words); {
			select {
			case text = <-out:
			case <-ctx.Done():
				t.Fatalf("it never said %q", words)
			}
		}
	}
	await("has no claim")
	for _, percent := range []float64{10, 50} {
		s.Shift(s.Router(s.mesh), scenario.Hosts(percent))
		await(fmt.Sprintf("%v%% web-canary", percent))
	}
	interrupt()
	s.Check(<-code == 0, "an interrupt is a failure")
}

func TestItHasHelpAVersionAndCompletion(t *testing.T) {
	s := newShell(t)
	s.exits(0, "help apply", "kubectl trafficshift apply (-f FILE", "--percent")
	s.exits(0, "completion bash", "bash completion")
	version = "v1.2.3"
	s.exits(0, "version", "v1.2.3")
	s.exits(0, "--version", "v1.2.3")
}
