package kubeharness

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/trafficshift/trafficshift/internal/testsupport/meshsim"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/nginx"
	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/routertest"
	"github.com/trafficshift/trafficshift/traefik"
)

// ingress is a provider whose routes have no names. Each of the suite's routes is therefore an object of that name.
type ingress struct {
	dialect
	// spec is that of a route's object. nth counts the routes before it. host is the mesh's own, since an
	// ingress controller merges the routes of all namespaces.
	spec        func(route routertest.Route, nth int, host string) tree
	withTimeout func(object tree, timeout string) tree
	judge       func(objects []tree, request meshsim.Request) (_ meshsim.Outcome, timeout string, _ error)
	router      func(cluster *kube.Cluster, namespace string, names []string, config routertest.Config) (router.Router, error)
}

// Nginx returns the harness of package nginx. Each route has a port of its own, since a split reaches every
// path that has the same Service and port.
func Nginx(cluster func() Cluster) routertest.Harness {
	const timeoutKey = "acme.io/timeout"
	i := ingress{
		dialect: dialect{kinds: nginx.Kinds(), morePorts: 5, sweep: func(ctx context.Context, cluster *kube.Cluster, sweep router.Sweep) ([]router.Swept, error) {
			return nginx.Sweep(ctx, cluster, nginx.Scope{}, sweep)
		}},
		spec: func(route routertest.Route, nth int, host string) tree {
			service := tree{"name": slices.Collect(maps.Keys(route.To))[0], "port": tree{"number": 80 + nth}}
			path := tree{"path": route.Path, "pathType": "Prefix", "backend": tree{"service": service}}
			return tree{"ingressClassName": "nginx", "tls": []any{tree{"secretName": "shop"}}, "rules": []any{tree{"host": host, "http": tree{"paths": []any{path}}}}}
		},
		withTimeout: func(object tree, timeout string) tree {
			return jsontree.With(object, timeout, "metadata", "annotations", timeoutKey)
		},
		judge: func(objects []tree, request meshsim.Request) (meshsim.Outcome, string, error) {
			outcome := meshsim.Nginx(objects, request)
			return outcome, jsontree.String(outcome.Route, "metadata", "annotations", timeoutKey), nil
		},
		router: func(cluster *kube.Cluster, namespace string, names []string, c routertest.Config) (router.Router, error) {
			// The suite has a match beside a narrower path, which only ingress-nginx keeps apart.
			config := nginx.Config{Owner: c.Owner, Namespace: namespace, Settings: c.Settings, Controller: nginx.IngressNginx}
			for _, name := range names {
				config.Ingresses = append(config.Ingresses, nginx.Ingress{Name: name})
			}
			return nginx.New(cluster, config)
		},
	}
	return routertest.Harness{
		New:          func(t testing.TB) routertest.Mesh { return i.newMesh(t, cluster()) },
		Features:     router.Weights | router.ServiceEditing | router.HeaderMatch | router.HeaderPattern | router.CookieMatch,
		SingleCanary: true,
	}
}

// Traefik returns the harness of package traefik, on IngressRoutes. The name of a middleware stands for the
// timeout. The suite edits headers on one side of a split, which the provider refuses.
func Traefik(cluster func() Cluster) routertest.Harness {
	i := ingress{
		dialect: dialect{kinds: traefik.Kinds(), sweep: func(ctx context.Context, cluster *kube.Cluster, sweep router.Sweep) ([]router.Swept, error) {
			return traefik.Sweep(ctx, cluster, traefik.Scope{}, sweep)
		}},
		spec: func(route routertest.Route, _ int, host string) tree {
			var services []any
			for _, service := range slices.Sorted(maps.Keys(route.To)) {
				entry := tree{"name": service, "port": 80, "passHostHeader": true}
				if len(route.To) > 1 {
					entry["weight"] = route.To[service]
				}
				services = append(services, entry)
			}
			return tree{"routes": []any{tree{"kind": "Rule", "match": "Host(`" + host + "`) && PathPrefix(`" + route.Path + "`)", "services": services}}}
		},
		withTimeout: func(object tree, timeout string) tree {
			routes := jsontree.List(object, "spec", "routes") // Generated ones come before the user's.
			jsontree.Map(routes[len(routes)-1])["middlewares"] = []any{tree{"name": timeout + "@file"}}
			return object
		},
		judge: func(objects []tree, request meshsim.Request) (meshsim.Outcome, string, error) {
			outcome, err := meshsim.Traefik(objects, request)
			if middlewares := jsontree.List(outcome.Route, "middlewares"); len(middlewares) > 0 {
				return outcome, strings.TrimSuffix(jsontree.String(middlewares[0], "name"), "@file"), err
			}
			return outcome, "", err
		},
		router: func(cluster *kube.Cluster, namespace string, names []string, c routertest.Config) (router.Router, error) {
			config := traefik.Config{Owner: c.Owner, Namespace: namespace, Settings: c.Settings}
			for _, name := range names {
				config.Routes = append(config.Routes, traefik.Route{Name: name})
			}
			return traefik.New(cluster, config)
		},
	}
	return routertest.Harness{
		New:      func(t testing.TB) routertest.Mesh { return i.newMesh(t, cluster()) },
		Features: ^(router.Subsets | router.SourceLabelMatch | router.HeaderEditing | router.HostRewrite | router.OtherKinds | router.OtherNamespaces),
	}
}

// ingressMesh is a mesh with an object for each route.
type ingressMesh struct {
	*mesh
	provider ingress
	routes   []routertest.Route
}

func (i ingress) newMesh(t testing.TB, cluster Cluster) routertest.Mesh {
	t.Helper()
	m := &ingressMesh{provider: i}
	i.dialect.router = func(cluster *kube.Cluster, namespace string, c routertest.Config) (router.Router, error) {
		return i.router(cluster, namespace, m.namesFor(c), c)
	}
	m.mesh = i.deployed(t, cluster)
	all := m.forSuite()
	all.AddRoute, all.SetTimeout, all.Send, all.AttachPolicy = m.addRoute, m.setTimeout, m.reply, nil
	return all
}

// namesFor returns the routes that a router names. By default they are those that lead to stable, or else all.
func (m *ingressMesh) namesFor(c routertest.Config) []string {
	var toStable, all []string
	for _, route := range m.routes {
		if all = append(all, route.Name); route.To["v1"]+route.To["web"] > 0 {
			toStable = append(toStable, route.Name)
		}
	}
	switch {
	case len(c.Routes) > 0:
		return c.Routes
	case len(toStable) > 0:
		return toStable
	}
	return all
}

func (m *ingressMesh) addRoute(route routertest.Route) error {
	clear(m.listed)
	manifest, err := json.Marshal(m.provider.withTimeout(tree{
		"apiVersion": m.kinds[0].GroupVersion().String(), "kind": m.kinds[0].Kind, "spec": m.provider.spec(route, len(m.routes), m.namespace),
		"metadata": tree{"name": route.Name, "namespace": m.namespace, "labels": tree{"team": "shop"}, "annotations": tree{"acme.io/note": "the user's"}},
	}, route.Timeout.String()))
	if m.routes = append(m.routes, route); err != nil {
		return err
	}
	return m.cluster.Apply(m.ctx, string(manifest))
}

func (m *ingressMesh) setTimeout(route string, timeout time.Duration) error {
	object, err := m.api(m.kinds[0]).Get(m.ctx, route, metav1.GetOptions{})
	if err != nil {
		return err
	}
	object.Object = m.provider.withTimeout(object.Object, timeout.String())
	return m.update(m.kinds[0], object)
}

func (m *ingressMesh) reply(r routertest.Request) (reply routertest.Reply, _ error) {
	var objects []tree
	if err := m.each(m.kinds, func(_ kube.Kind, object *unstructured.Unstructured) error {
		objects = append(objects, object.Object)
		return nil
	}); err != nil {
		return reply, err
	}
	outcome, timeout, err := m.provider.judge(objects, meshsim.Request{Host: m.namespace, Method: r.Method, Path: r.Path, Headers: r.Headers, Query: r.Query})
	if err != nil || !outcome.Matched {
		return reply, err
	}
	reply = routertest.Reply{Shares: shares(outcome.Destinations), Mirrors: shares(outcome.Mirrors), Needs: outcome.Needs}
	if reply.Timeout, err = time.ParseDuration(timeout); err != nil {
		return reply, fmt.Errorf("the route has lost its timeout: %w", err)
	}
	return reply, nil
}
