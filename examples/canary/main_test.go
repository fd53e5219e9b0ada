package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func write(t *testing.T, text string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "manifests")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

const tcpOnly = `{"apiVersion": "networking.istio.io/v1", "kind": "VirtualService", "metadata": {"name": "db"},
 "spec": {"hosts": ["db"], "tcp": [{"route": [{"destination": {"host": "db"}}]}]}}`

const (
	twoServices = `{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: web},
 spec: {rules: [{backendRefs: [{name: web, port: 80}, {name: web-next, port: 8080}]}]}}`
	idleService = `{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: web},
 spec: {hosts: [web], http: [{route: [{destination: {host: web-next}, weight: 0}, {destination: {host: web}, weight: 100}]}]}}`
	twoSubsets = `{apiVersion: networking.istio.io/v1, kind: VirtualService, metadata: {name: web},
 spec: {hosts: [web], http: [{route: [{destination: {host: web, subset: a}, weight: 90}, {destination: {host: web, subset: b}, weight: 10}]}]}}`
	ingress = `{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web}, spec: {ingressClassName: nginx, rules: [{host: shop.example,
 http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {name: http}}}}]}}]}}`
	ingressRoute = `{apiVersion: traefik.io/v1alpha1, kind: IngressRoute, metadata: {name: web}, spec: {routes: [{kind: Rule, match: 'Host("shop")', services: [{name: web, port: 8080}]}]}}`
	weighted     = `{apiVersion: traefik.io/v1alpha1, kind: TraefikService, metadata: {name: web}, spec: {weighted: {services: [{name: web, port: 80, weight: 3}, {name: next, port: 80, weight: 1}]}}}`
	theirRule    = `{apiVersion: networking.istio.io/v1, kind: DestinationRule, metadata: {name: web},
 spec: {host: web, subsets: [{name: a, labels: {rev: one}}, {name: b, labels: {rev: two}}]}}`
)

func TestARolloutRunsToItsEnd(t *testing.T) {
	folder := t.TempDir()
	for name, text := range map[string]string{"route.yaml": twoSubsets, "rule.yml": theirRule, "kustomization.yaml": "resources: []", "README.md": "# Web"} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for name, test := range map[string]struct{ args, want []string }{
		"demo":                 {nil, []string{"in-memory", "NotReady", "(x-canary)", "25%  web{version=v2}"}},
		"kubectl's list":       {[]string{"-f", "testdata/bookshop.yaml"}, []string{"4%  reviews{release=r41-next}", "20%  archive.example"}},
		"HTTPRoute":            {[]string{"-f", "testdata/httproute.yaml"}, []string{"25%  store-canary", "delete Service shop/store-canary"}},
		"CRLF and a BOM":       {[]string{"-f", write(t, "\ufeff"+strings.ReplaceAll("---\n# nothing\n---\n"+string(demo), "\n", "\r\n"))}, nil},
		"Argo's subsets":       {[]string{"-f", "testdata/argo.yaml"}, []string{"25%  demo{version=v2}"}},
		"an Ingress":           {[]string{"-f", write(t, ingress)}, []string{"canary-weight", "25%  web-canary"}},
		"an IngressRoute":      {[]string{"-f", write(t, ingressRoute)}, []string{"(x-canary)", "25%  web-canary"}},
		"a TraefikService":     {[]string{"-f", write(t, weighted)}, []string{"left out", "100%  next"}},
		"a canary Service":     {[]string{"-f", write(t, twoServices)}, []string{" 25%  web-next", "100%  web-next"}},
		"an idle canary":       {[]string{"-f", write(t, idleService)}, []string{" 25%  web-next", "100%  web-next"}},
		"no rule":              {[]string{"-f", write(t, twoSubsets)}, []string{"subset b of web, so it is made up", "100%  web{subset=b}"}},
		"a rule apart":         {[]string{"-f", write(t, twoSubsets), "-f", write(t, theirRule)}, []string{"100%  web{rev=two}"}},
		"a shell's list":       {[]string{"-f", write(t, twoSubsets), write(t, theirRule)}, []string{"100%  web{rev=two}"}},
		"a folder":             {[]string{"-f", folder}, []string{"100%  web{rev=two}"}},
		"JSON":                 {[]string{"-f", write(t, tcpOnly)}, []string{"left out", "no Service default/db", "50%  db{version=v2}"}},
		"a last line of 4 KiB": {[]string{"-f", write(t, fmt.Sprintf("%-4096s", strings.ReplaceAll(twoServices, "\n", "")))}, []string{"100%  web-next"}},
		"a stream of JSON":     {[]string{"-f", write(t, `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}`+"\n"+strings.Replace(tcpOnly, "/", `\/`, 1))}, []string{"50%  db{version=v2}"}},
	} {
		t.Run(name, func(t *testing.T) {
			var out strings.Builder
			err := run(t.Context(), test.args, &out)
			for _, want := range append(test.want, "Everything is handed back") {
				if err != nil || !strings.Contains(out.String(), want) {
					t.Fatalf("%v; want %q in\n%s", err, want, &out)
				}
			}
		})
	}
}

func TestADryRunOnlyPlans(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), []string{"-dry-run"}, &out); err != nil || !strings.Contains(out.String(), `"weight":5`) || strings.Contains(out.String(), "Done") {
		t.Fatalf("%v\n%s", err, &out)
	}
}

func TestAnUnusableFileNamesTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"": "no VirtualService",
		"{apiVersion: apps/v1, kind: Deployment}":                     "[Deployment.apps]",
		"{apiVersion: networking.x-k8s.io/v1alpha1, kind: HTTPRoute}": "[HTTPRoute.networking.x-k8s.io]",
		"kind: {{ .Values.kind }}":                                    "Helm",
		strings.Replace(twoSubsets, "90", `"90"`, 1):                  "without quotes",
		strings.Replace(ingress, "nginx", "alb", 1):                   `the class "alb"`,
		strings.Replace(ingress, "/v1", "/v1beta1", 1):                "1.22",
		"replicas: 2":              "lacks a kind",
		"hello":                    "not a Kubernetes object",
		string(demo) + "---\na: [": "document 3",
		strings.Replace(tcpOnly, `"host": "db"`, `"host": "db.example"`, 1): "other hosts",
	} {
		if err := run(t.Context(), []string{"-f", write(t, text)}, new(strings.Builder)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
}

func Example() {
	var out strings.Builder
	err := run(context.Background(), nil, &out)
	for line := range strings.Lines(out.String()) {
		if strings.HasPrefix(line, "==") {
			fmt.Print(line)
		}
	}
	fmt.Println(err)
	// Output:
	// == Requests with x-canary: always
	// == 5%
	// == 25%
	// == 50%
	// == 100%
	// == Promote
	// == Finalize
	// <nil>
}
