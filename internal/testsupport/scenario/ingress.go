package scenario

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/nginx"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/traefik"
)

// Nginx is the provider of that name, for World.Router.
func Nginx() Mesh { return Mesh{Name: "Nginx", Kind: "Ingress"} }

// Traefik is like Nginx.
func Traefik() Mesh { return Mesh{Name: "Traefik", Kind: "IngressRoute", Section: "routes"} }

func (m Mesh) isIngress() bool { return m == Nginx() || m == Traefik() }

func (m Mesh) ingressRule(prefix string, backends []string) string {
	if m == Nginx() {
		return fmt.Sprintf("{path: %s, pathType: Prefix, backend: {service: {name: %s, port: {number: 80}}}}", cmp.Or(prefix, "/"), backends[0])
	}
	entries := make([]string, len(backends))
	for i, backend := range backends {
		entries[i] = "{port: 80, name: " + strings.Replace(backend, "=", ", weight: ", 1) + "}"
	}
	return fmt.Sprintf("{kind: Rule, match: 'Host(`$HOST`) && PathPrefix(`%s`)', services: [%s]}", cmp.Or(prefix, "/"), strings.Join(entries, ", "))
}

// ingressObject gives the object a host of its own, since a controller merges those of all namespaces.
func (m Mesh) ingressObject(name string, rules []string) string {
	if m == Traefik() {
		return strings.ReplaceAll(IngressRoute(name, rules...), "$HOST", name+".$NS")
	}
	return fmt.Sprintf("---\n{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: %s, namespace: $NS}, "+
		"spec: {ingressClassName: nginx, rules: [{host: %[1]s.$NS, http: {paths: [%s]}}]}}\n", name, strings.Join(rules, ", "))
}

// throughIngress follows a request for an object's host. One whose route needs a Service without pods reaches nobody.
func (s state) throughIngress(object kube.Tree, request meshsim.Request) (outcome meshsim.Outcome) {
	request.Host = jsontree.String(object, "metadata", "name") + "." + s.w.Namespace
	if outcome = meshsim.Nginx(s.ingresses, request); object["kind"] != "Ingress" {
		var err error
		outcome, err = meshsim.Traefik(s.ingresses, request)
		s.w.Must(err)
	}
	for _, service := range outcome.Needs {
		if s.w.versions(s, meshsim.Destination{Service: service}) == Nobody {
			for i := range outcome.Destinations {
				outcome.Destinations[i].MissingSubset = true
			}
		}
	}
	return outcome
}

// ingressKinds are what their routers write. A real cluster may lack the CRDs.
func ingressKinds() []string {
	return []string{"Ingress", "IngressRoute", "TraefikService", "Middleware"}
}

// Ingress spells one. Each path is "host/path=service", and leads to port 80.
func Ingress(name, annotations string, paths ...string) string {
	rules := make([]string, len(paths))
	for i, path := range paths {
		where, service, _ := strings.Cut(path, "=")
		host, prefix, _ := strings.Cut(where, "/")
		rules[i] = fmt.Sprintf("{host: %s, http: {paths: [{path: /%s, pathType: Prefix, backend: {service: {name: %s, port: {number: 80}}}}]}}", host, prefix, service)
	}
	return fmt.Sprintf(`---
{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: %s, namespace: $NS, annotations: {%s}},
  spec: {ingressClassName: nginx, tls: [{secretName: shop}], rules: [%s]}}
`, name, annotations, strings.Join(rules, ", "))
}

// IngressRoute spells one from its routes.
func IngressRoute(name string, routes ...string) string {
	return fmt.Sprintf("---\n{apiVersion: traefik.io/v1alpha1, kind: IngressRoute, metadata: {name: %s, namespace: $NS}, spec: {routes: [%s]}}\n", name, strings.Join(routes, ", "))
}

// TraefikRoute spells a route to port 80 of a Service. At priority 0 it has none.
func TraefikRoute(rule string, priority int, service string) string {
	return strings.Replace(fmt.Sprintf("{kind: Rule, match: '%s', priority: %d, services: [{name: %s, port: 80}]}", rule, priority, service), " priority: 0,", "", 1)
}

func (w *World) ingressRouter(m Mesh, setup Setup) router.Router {
	w.Helper()
	onNginx := nginx.Config{Owner: w.Owner, Namespace: w.Namespace, Settings: setup.Settings}
	onTraefik := traefik.Config{Owner: w.Owner, Namespace: w.Namespace, Settings: setup.Settings}
	for _, name := range setup.Objects {
		onNginx.Ingresses, onTraefik.Routes = append(onNginx.Ingresses, nginx.Ingress{Name: name}), append(onTraefik.Routes, traefik.Route{Name: name})
	}
	r, err := traefik.New(w.Cluster, onTraefik)
	if m == Nginx() {
		r, err = nginx.New(w.Cluster, onNginx)
	}
	w.Must(err)
	return r
}

const canaryAnnotation = "nginx.ingress.kubernetes.io/canary"

func isCanaryIngress(object kube.Tree) bool {
	return jsontree.Get(object, "metadata", "annotations", canaryAnnotation) != nil
}
