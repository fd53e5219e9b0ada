// Package manual holds the README and the pages under docs/ to the code.
package manual

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/trafficshift/trafficshift/appmesh"
	"github.com/trafficshift/trafficshift/appmesh/appmeshtest"
	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/internal/testsupport/scenario"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/nginx"
	"github.com/trafficshift/trafficshift/ownership"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/traefik"
)

// read returns every file of the repository that has an extension, by path.
func read(t *testing.T, extension string) map[string]string {
	files := map[string]string{}
	err := filepath.WalkDir(filepath.Join("..", "..", ".."), func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != extension {
			return err
		}
		data, err := os.ReadFile(path)
		files[path] = string(data)
		return err
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d %s files: %v", len(files), extension, err)
	}
	return files
}

func TestEverySnippetIsCompiledSomewhere(t *testing.T) {
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	var source strings.Builder
	for _, text := range read(t, ".go") {
		source.WriteString(squeeze(text))
	}
	count := 0
	for path, text := range read(t, ".md") {
		for _, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(text, -1) {
			if count++; !strings.Contains(source.String(), squeeze(block[1])) {
				t.Errorf("%s has a snippet that no Go file has:\n%s", path, block[1])
			}
		}
	}
	if count < 10 {
		t.Errorf("found only %d snippets", count)
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	for path, text := range read(t, ".md") {
		for _, link := range regexp.MustCompile(`\]\(([^):#]+)[#)]`).FindAllStringSubmatch(text, -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(path), link[1])); err != nil {
				t.Errorf("%s: %v", path, err)
			}
		}
	}
}

func TestTheREADMEsSnippetShiftsTraffic(t *testing.T) {
	w, m := scenario.NewWorld(t, scenario.InMemory(), "shop"), scenario.Meshes()[0]
	w.Create(m.Object("web", m.Rule("", "", "web")))
	requeueAfter, err := shift(t.Context(), w.Cluster, "1")
	w.Check(err == nil && requeueAfter == 0, "got %v, %v", requeueAfter, err)
	w.Expect("v1=90 v2=10")
	w.Expect("v2=100", scenario.Get("/", "version", "canary"))
}

// column is a provider in the README's table. Its router has every setting that a provider must opt in to.
type column struct {
	router.Router
	sweep func(router.Sweep) ([]router.Swept, error)
}

// try uses what a row of the table names. Only a refusal counts as an error.
func (c column) try(ctx context.Context, row string, want router.Traffic) (err error) {
	switch row {
	case "A sweep that keeps the routing":
		_, err = c.sweep(router.Sweep{Installation: "a", Keep: true, Gone: func(context.Context, ownership.Owner) (bool, error) { return true, nil }})
	case "A plan of `Finalize`":
		_, err = router.PlanFinalize(ctx, c.Router)
	default:
		return c.Validate(want)
	}
	if errors.Is(err, router.ErrForbidden) {
		return nil
	}
	return err
}

func TestTheFeatureTableAgreesWithValidate(t *testing.T) {
	w := scenario.NewWorld(t, scenario.InMemory(), "shop")
	server := appmeshtest.NewServer()
	server.Intercept(func(appmeshtest.Call) appmeshtest.Fault { return appmeshtest.Fault{Code: "ForbiddenException"} })
	client := server.Client("111111111111")
	settings := router.Settings{DivertOnlyToStable: true, CloneAnnotations: []string{"a"}}
	onGateway := func(gateway gatewayapi.Gateway) column {
		return column{w.Gateway(func(c *gatewayapi.Config) { c.Gateway, c.Settings = gateway, settings }),
			func(s router.Sweep) ([]router.Swept, error) {
				return gatewayapi.Sweep(t.Context(), w.Cluster, gatewayapi.Scope{}, s)
			}}
	}
	onAppMesh, err := appmesh.New(client, appmesh.Config{Owner: w.Owner, Mesh: "shop", VirtualRouters: []appmesh.VirtualRouter{{Name: "web"}}, Settings: settings})
	w.Must(err)
	columns := []column{
		{w.Istio(func(c *istio.Config) { c.Settings = settings }), func(s router.Sweep) ([]router.Swept, error) {
			return istio.Sweep(t.Context(), w.Cluster, istio.Scope{}, s)
		}},
		onGateway(gatewayapi.Gateway{}), onGateway(gatewayapi.VPCLattice()),
		{w.Router(scenario.Nginx(), func(s *scenario.Setup) { s.Settings = settings }), func(s router.Sweep) ([]router.Swept, error) {
			return nginx.Sweep(t.Context(), w.Cluster, nginx.Scope{}, s)
		}},
		{w.Router(scenario.Traefik(), func(s *scenario.Setup) { s.Settings = settings }), func(s router.Sweep) ([]router.Swept, error) {
			return traefik.Sweep(t.Context(), w.Cluster, traefik.Scope{}, s)
		}},
		{onAppMesh, func(s router.Sweep) ([]router.Swept, error) {
			return appmesh.Sweep(t.Context(), client, appmesh.Scope{Mesh: "shop"}, s)
		}},
	}

	with := func(edit func(*router.Canary)) router.Traffic {
		want := scenario.Hosts(10)
		edit(&want.Canaries[0])
		return want
	}
	exact, regex := map[string]router.StringMatch{"a": {Exact: "b"}}, map[string]router.StringMatch{"a": {Regex: "b|c"}}
	sticky := scenario.Hosts(10)
	sticky.Sticky = &router.Sticky{Cookie: "side"}
	rows := map[string][]router.Traffic{
		"Whole percentages":             {scenario.Hosts(10)},
		"Fractions of a percent":        {scenario.Hosts(0.5)},
		"Subsets of one Service":        {scenario.Subsets("v1", "v2", 10)},
		"Pinned and cloned Services":    {scenario.Clones("v1", "v2", 10)},
		"Several canaries at once":      {{Stable: sticky.Stable, Canaries: []router.Canary{{Service: "a", Percent: 1}, {Service: "b", Percent: 1}}}},
		"Match: exact header":           {scenario.Hosts(0, router.Match{Headers: exact})},
		"Match: path, method":           {scenario.Hosts(0, router.Match{Path: &router.StringMatch{Prefix: "/a"}}), scenario.Hosts(0, router.Match{Method: "GET"})},
		"Match: header pattern, cookie": {scenario.Hosts(0, router.Match{Headers: regex}), scenario.Hosts(0, router.Match{Cookies: exact})},
		"Match: exact query":            {scenario.Hosts(0, router.Match{Query: exact})},
		"Match: query pattern":          {scenario.Hosts(0, router.Match{Query: regex})},
		"Match: path regex":             {scenario.Hosts(0, router.Match{Path: &router.StringMatch{Regex: "/a|/b"}})},
		"Match: source labels":          {scenario.Hosts(0, router.Match{SourceLabels: map[string]string{"a": "b"}})},
		"Mirrors, stickiness":           {with(func(c *router.Canary) { c.Mirror = &router.Mirror{Percent: 10} }), sticky},
		"Header edits, on a match": {with(func(c *router.Canary) {
			c.Percent, c.Match, c.RequestHeaders.Set = 0, []router.Match{{Headers: exact}}, map[string]string{"a": "b"}
		})},
		"Header edits, on a share":       {with(func(c *router.Canary) { c.RequestHeaders.Set = map[string]string{"a": "b"} })},
		"The sticky cookie's attributes": {{Stable: sticky.Stable, Sticky: &router.Sticky{Cookie: "side", Secure: true}}},
		"A `Host` for a canary":          {with(func(c *router.Canary) { c.RequestHeaders.Set = map[string]string{"Host": "b"} })},
		"Backends of other kinds":        {with(func(c *router.Canary) { c.Service, c.Kind = "a.example", "ServiceEntry" })},
		"Backends in other namespaces":   {with(func(c *router.Canary) { c.Namespace = "next" })},
		"Annotations on clones":          {scenario.Clones("v1", "v2", 10)},
		"Diverting only toward stable":   {scenario.Hosts(10)},
		"A sweep that keeps the routing": {{}},
		"A plan of `Finalize`":           {{}},
	}
	_, table, _ := strings.Cut(read(t, ".md")[filepath.Join("..", "..", "..", "README.md")], "| Istio | Gateway API | VPC Lattice | nginx | Traefik | App Mesh |\n")
	table, _, _ = strings.Cut(table, "\n\n")
	lines := strings.Split(table, "\n")[1:]
	// The table leaves out what every provider has.
	for _, row := range []string{"Whole percentages", "Match: exact header", "Diverting only toward stable", "A sweep that keeps the routing", "A plan of `Finalize`"} {
		lines = append(lines, row+strings.Repeat(" | yes", len(columns)))
	}
	w.Check(len(lines) == len(rows), "the table has %d rows, and the test %d", len(lines), len(rows))
	for _, line := range lines {
		cells := strings.Split(strings.Trim(line, "| "), " | ")
		w.Check(len(rows[cells[0]]) > 0 && len(cells) == 1+len(columns), "the test does not know the row %q", line)
		for i, r := range columns {
			for _, want := range rows[cells[0]] {
				if err := r.try(t.Context(), cells[0], want); cells[i+1] == "yes" && err != nil || cells[i+1] != "yes" && !errors.Is(err, router.ErrUnsupported) {
					t.Errorf("column %d of %q says %s, and Validate %v", i+1, cells[0], cells[i+1], err)
				}
			}
		}
	}
}

// What our ingress providers and our hosts do, an outsider can.
func TestSomePackagesUseThePublicAPIOnly(t *testing.T) {
	outsiders := regexp.MustCompile(`^../../../(nginx|traefik|examples/provider|routing|cmd|ctrlkit|plugins)/`)
	count := 0
	for path, text := range read(t, ".go") {
		if !outsiders.MatchString(filepath.ToSlash(path)) || strings.HasSuffix(path, "_test.go") {
			continue
		}
		if count++; strings.Contains(text, "trafficshift/internal/") {
			t.Errorf("%s imports an internal package", path)
		}
	}
	if count < 40 {
		t.Errorf("found only %d files", count)
	}
}

func TestProvidersDoNotImportEachOthersClients(t *testing.T) {
	for pkg, foreign := range map[string]string{"appmesh": "k8s.io/", "istio": "github.com/aws/", "gatewayapi": "istio.io/", "router/routertest": "k8s.io/", "nginx": "istio.io/", "traefik": "istio.io/"} {
		out, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "../../../"+pkg).Output()
		if err != nil || strings.Contains(string(out), foreign) {
			t.Errorf("%s imports %s, or cannot be listed: %v", pkg, foreign, err)
		}
	}
}
